"""RMLM's passes and its detection rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from bench import Prediction, Victim

from .corruption import Corruptor, Tokens

if TYPE_CHECKING:
    from .defender import Sampler

_TEXTS_AT_ONCE = 1024


@dataclass(frozen=True)
class Passes:
    """Transform, resample, classify. Either of the first two steps may be absent."""

    victim: Victim
    corruptor: Corruptor | None
    sampler: Sampler | None
    #: Whether all passes over a text start from one transformation of it.
    shared: bool = False

    def tokens(
        self, texts: Sequence[str], seeds: Sequence[int], count: int
    ) -> tuple[Tokens, NDArray[np.int64], NDArray[np.int64]]:
        """Each text's tokens `count` times over; and their ids after the transformation, and after the defender."""
        rows = self.victim.encode(texts)
        # Four numbers a token: three for the transformation and one for the defender.
        draws = [
            np.random.default_rng(seed).random((count, len(row), 4)) for row, seed in zip(rows, seeds, strict=True)
        ]
        if self.shared:
            for numbers in draws:
                numbers[1:, :, :3] = numbers[0, :, :3]
        uniforms = np.concatenate([numbers.reshape(-1, 4) for numbers in draws])
        tokens = Tokens.of([row for row in rows for _ in range(count)])
        corrupted = self.corruptor(tokens, uniforms[:, :3])[0] if self.corruptor else tokens.ids
        return tokens, corrupted, self.sampler(tokens, corrupted, uniforms[:, 3]) if self.sampler else corrupted

    def probs(self, texts: Sequence[str], seeds: Sequence[int], count: int) -> NDArray[np.float64]:
        """Texts × passes × classes."""
        logits = []
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            tokens, _, final = self.tokens(texts[part], seeds[part], count)
            logits.append(self.victim.logits(tokens.rows(final)))
        return Prediction.from_logits(np.concatenate(logits)).probs.reshape(len(texts), count, -1)

    def changed_shares(self, texts: Sequence[str], seeds: Sequence[int]) -> dict[str, float]:
        """The percentage of tokens that have changed after the transformation, and when the victim reads them."""
        tokens, corrupted, final = self.tokens(texts, seeds, 1)
        inner = max(1, int(tokens.inner.sum()))
        steps = {"corrupted_tokens": corrupted, "changed_tokens": final}
        return {name: 100 * int((ids != tokens.ids).sum()) / inner for name, ids in steps.items()}


def _entropies_and_disagreement(probs: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    labels = probs.argmax(axis=2)
    return -(probs * np.log(probs.clip(min=1e-300))).sum(axis=2), labels[:, 0] != labels[:, 1]


def detect(probs: NDArray[np.float64], threshold: float) -> Prediction:
    """Judge two passes (texts × 2 × classes). It is *confident* disagreement that marks a text as adversarial."""
    entropies, disagree = _entropies_and_disagreement(probs)
    rejected = disagree & (entropies.max(axis=1) <= threshold)
    second = disagree & ~rejected & (entropies[:, 1] < entropies[:, 0])
    return Prediction(np.where(second[:, None], probs[:, 1], probs[:, 0]), rejected)


def mean_disagreeing_entropy(probs: NDArray[np.float64]) -> float:
    """The threshold, from two passes over clean texts. It is 0 if they never disagree."""
    entropies, disagree = _entropies_and_disagreement(probs)
    return float(entropies[disagree].mean()) if disagree.any() else 0.0
