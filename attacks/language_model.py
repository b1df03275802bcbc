"""The masked language model that BERT-Attack and TextGrad consult."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import bench
from bench import HubModel

_MIN_LOGIT = 0.3  # predictions below it are implausible, as in OpenAttack
_DECODER_ROWS = 512  # ours: tokens decoded at once, since each takes a row as wide as the vocabulary


class _TokenScores(NamedTuple):
    """One item for each token of a batch, row after row."""

    #: The ids of the likeliest pieces, best first.
    predictions: list[list[int]]
    #: How many of those are plausible.
    plausible: list[int]
    #: Their logits less that of the token itself.
    log_odds: list[list[float]]
    #: The cross-entropy of the token itself.
    losses: list[float]


class LanguageModel(bench.Helper):
    """Reads unmasked rows of token ids, and answers three kinds of question.

    - `("top", ids)`: for each token its `top` likeliest replacements, and for each token how many are plausible.
    - `("odds", ids)`: the same replacements, and the log-probability of each less that of the token itself.
    - `("loss", ids)`: the mean cross-entropy of the tokens themselves.
    """

    def __init__(self, name: str, top: int, device: str, precision: str = "fp32") -> None:
        self.model = bench.MaskedLM(name).to(device)
        self.identity = f"bert-attack/1/{top}/{HubModel(name).identify().fingerprint}"
        if precision != "fp32":
            self.identity += f"/{precision}"
        self._features = self.model.frozen_features(precision)
        self._top = top

    def compute(self, questions: Sequence[Any]) -> list[Any]:
        rows = [ids for _, ids in questions]
        answers: list[Any] = [None] * len(rows)
        for batch in bench.length_batches(rows, self.model.device.type):
            scores = self._score([rows[index] for index in batch])
            start = 0
            for index in batch:
                kind, ids = questions[index]
                end = start + len(ids)
                if kind == "top":
                    answers[index] = [scores.predictions[start:end], scores.plausible[start:end]]
                elif kind == "odds":
                    answers[index] = [scores.predictions[start:end], scores.log_odds[start:end]]
                else:
                    answers[index] = sum(scores.losses[start:end]) / len(ids)
                start = end
        return answers

    def _score(self, rows: Sequence[Sequence[int]]) -> _TokenScores:
        import torch

        ids = bench.to_device(np.concatenate(rows), self.model.device)
        features = self._features(rows)
        scores = _TokenScores(predictions=[], plausible=[], log_odds=[], losses=[])
        for chunk, targets in zip(features.split(_DECODER_ROWS), ids.split(_DECODER_ROWS), strict=True):
            with torch.no_grad():
                logits = self.model.decoder(chunk)
            top = logits.topk(min(self._top, logits.shape[1]))
            losses = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
            scores.predictions.extend(top.indices.tolist())
            scores.plausible.extend((top.values >= _MIN_LOGIT).sum(dim=1).tolist())
            scores.log_odds.extend((top.values - logits.gather(1, targets[:, None])).tolist())
            scores.losses.extend(losses.tolist())
        return scores
