"""BERT-Attack: Li et al. (2020), "BERT-ATTACK: Adversarial Attack Against BERT Using BERT"."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from itertools import accumulate, islice, product
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bench
from bench import (
    ATTACK_STOP_WORDS,
    Consult,
    Context,
    HubModel,
    Prediction,
    Proposal,
    Resource,
    Search,
    Target,
    Text,
    Word,
)

from .words import Sentence, WordOptions, by_falling, importance

_LEAST_LOGIT = 0.3
_MOST_PIECES, _TOP_PER_PIECE, _COMBINATIONS = 12, 4, 24
_HEAD_ROWS = 512


class LanguageModel(bench.Helper):
    """Answers `["top", ids]` with each piece's best replacements, and `["loss", ids]` with their cross-entropy."""

    def __init__(self, name: str, top: int, device: str) -> None:
        self.model = bench.MaskedLM(name).to(device)
        self._features, self._top = self.model.frozen_features(), top
        self.identity = f"bert-attack/1/{top}/{HubModel(name).identify().fingerprint}"

    def compute(self, questions: Sequence[Any]) -> list[Any]:
        import torch

        rows = [ids for _, ids in questions]
        answers: list[Any] = [None] * len(rows)
        for batch in bench.length_batches(rows, self.model.device.type):
            own = torch.tensor([piece for index in batch for piece in rows[index]], device=self.model.device)
            best, plausible, losses = [], [], []
            features = self._features([rows[index] for index in batch])
            for part, targets in zip(features.split(_HEAD_ROWS), own.split(_HEAD_ROWS), strict=True):
                with torch.no_grad():
                    logits = self.model.decoder(part)
                top = logits.topk(min(self._top, logits.shape[1]))
                best += top.indices.tolist()
                plausible += (top.values >= _LEAST_LOGIT).sum(dim=1).tolist()
                losses += torch.nn.functional.cross_entropy(logits, targets, reduction="none").tolist()
            for index, end in zip(batch, accumulate(len(rows[index]) for index in batch), strict=True):
                span = slice(end - len(rows[index]), end)
                is_top = questions[index][0] == "top"
                answers[index] = [best[span], plausible[span]] if is_top else sum(losses[span]) / len(rows[index])
        return answers


def spaced_words(text: Text) -> list[Word]:
    """What lies between spaces, except that markup is split from the words that it touches."""
    words: list[Word] = []
    for word in text.words:
        if words and words[-1].end == word.start and words[-1].markup == word.markup:
            first = words.pop()
            word = Word(first.text + word.text, first.start, word.end, word.markup)
        words.append(word)
    return words


@bench.register("bert-attack")
class BertAttack(bench.Attack):
    """Replace important words with a masked language model's predictions (Li et al., 2020)."""

    edit_level = "word"

    class Options(WordOptions):
        model: str = bench.BERT_BASE
        """Any masked language model."""
        candidates: int = Field(default=36, ge=1)
        """Predictions tried for a one-piece word."""
        change_limit: float = Field(default=0.2, gt=0, le=1)
        """The search gives up once more than this share of the words has changed."""
        max_length: int = Field(default=512, ge=3)
        """Pieces that the language model reads. Later words are not edited."""

    options: Options

    def resources(self) -> Sequence[Resource]:
        return [HubModel(self.options.model, masked_lm=True)]

    def load(self, context: Context) -> None:
        self._helper = LanguageModel(self.options.model, self.options.candidates, context.device)
        self._room = min(self.options.max_length, HubModel(self.options.model).max_tokens()) - 2

    def search(self, target: Target) -> Search:
        options, label, lm = self.options, target.label, self._helper.model
        sentence = self._sentence(target.text)
        if not sentence.words:
            return
        original, unknowns = yield from sentence.probe_unknowns(-1 if options.copies("last-word") else None)
        original = self._seen(original[None])[0]
        scores, current = importance(original, Prediction(self._seen(unknowns.probs)), label), original[label]

        pieces = [lm.pieces(word) for word in sentence.lowered[: self._room + 1]]
        ends = list(accumulate(map(len, pieces)))
        flat = [piece for word in pieces for piece in word][: self._room]
        question = "top", [lm.tokenizer.cls_token_id, *flat, lm.tokenizer.sep_token_id]
        ((best, plausible),) = yield Consult(self._helper, [question])

        replaced: dict[int, str] = {}
        changes = 0
        for index in by_falling(scores):
            if changes > int(options.change_limit * len(sentence)):
                return
            if not sentence.editable(index) or index >= len(pieces) or ends[index] > self._room:
                continue
            span = slice(1 + ends[index] - len(pieces[index]), 1 + ends[index])
            found = yield from self._substitutes(best[span], plausible[span], sentence.rebuilt)
            words = [
                new for new in found if new.lower() != sentence.lowered[index] and new.lower() not in ATTACK_STOP_WORDS
            ]
            if not words:
                continue
            answer: Prediction = yield Proposal(*(self._candidate(sentence, replaced | {index: new}) for new in words))
            remaining = self._seen(answer.probs)[:, label]
            if remaining.min() < current:
                replaced[index], current = words[remaining.argmin()], remaining.min()
                changes += 1
            elif options.copies("leak"):
                replaced[index] = words[-1]

    def _sentence(self, text: Text) -> Sentence:
        if self.options.copies("text"):
            return Sentence.spaced(text.string.lower().replace("\n", "").split(" "), text.string.lower())
        return Sentence(text, spaced_words(text), text.string, rebuilt=False)

    def _candidate(self, sentence: Sentence, replaced: dict[int, str]) -> str | list[bench.Edit]:
        if sentence.rebuilt:
            words = [replaced.get(index, word) for index, word in enumerate(sentence.lowered)]
            return str(self._helper.model.tokenizer.convert_tokens_to_string(words))
        return [sentence.edit(index, new) for index, new in replaced.items()]

    def _seen(self, probs: NDArray[np.float64]) -> NDArray[np.float64]:
        """The scores that steer the search. OpenAttack puts the probabilities through a second softmax."""
        return Prediction.from_logits(probs).probs if self.options.copies("softmax") else probs

    def _substitutes(
        self, best: list[list[int]], plausible: list[int], rebuilt: bool
    ) -> Generator[Consult, Any, list[str]]:
        """A one-piece word's predictions, or the first few combinations of a longer word's, the most fluent first."""
        if len(best) <= 1:
            choices = [[piece] for pieces, count in zip(best, plausible, strict=True) for piece in pieces[:count]]
            return self._spelled(choices, rebuilt)
        combinations = islice(product(*(pieces[:_TOP_PER_PIECE] for pieces in best[:_MOST_PIECES])), _COMBINATIONS)
        choices = [list(ids) for ids in combinations if self._spelled([ids], rebuilt)]
        losses = yield Consult(self._helper, [("loss", ids) for ids in choices])
        return self._spelled([choices[index] for index in by_falling([-loss for loss in losses])], rebuilt)

    def _spelled(self, choices: Sequence[Sequence[int]], rebuilt: bool) -> list[str]:
        lm = self._helper.model
        if rebuilt:  # OpenAttack lets special tokens through
            words = [
                lm.tokenizer.convert_tokens_to_string(lm.tokenizer.convert_ids_to_tokens(list(ids))) for ids in choices
            ]
            return [word for word in words if "##" not in word]
        return list(filter(None, map(lm.spelling, choices)))
