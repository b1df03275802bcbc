"""RMLM's passes and its detection rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench import Prediction, Victim

from .corruption import UNIFORMS_PER_TOKEN, Corruptor, Tokens

if TYPE_CHECKING:
    from .defender import Sampler

DETECTION_PASSES = 2  # whose disagreement marks a text as adversarial (Wang et al., 2023)
TEXTS_PER_BATCH = 1024  # ours
MIN_PROBABILITY = 1e-300  # keeps the logarithm finite


class PassTokens(NamedTuple):
    """The tokens at each step of a pass."""

    original: Tokens
    #: The ids after the transformation.
    corrupted: NDArray[np.int64]
    #: The ids after the defender, which the victim reads.
    final: NDArray[np.int64]


@dataclass(frozen=True)
class Passes:
    """Transform, resample, classify. Either of the first two steps may be absent."""

    victim: Victim
    corruptor: Corruptor | None
    sampler: Sampler | None
    #: Whether all passes over a text start from one transformation of it.
    shared: bool = False
    #: Whether the defender's draws must be its own, or may be estimates of them.
    exact: bool = True

    def tokens(self, texts: Sequence[str], seeds: Sequence[int], count: int, first: int = 0) -> PassTokens:
        """The tokens of `count` passes over each text, text after text, from the pass numbered `first` on."""
        rows = self.victim.encode(texts)
        draws = [self._draw_uniforms(seed, first, count, len(row)) for row, seed in zip(rows, seeds, strict=True)]
        uniforms = np.concatenate(draws)
        original = Tokens.of([row for row in rows for _ in range(count)], self.victim.setting.pairs)

        corrupted = original.ids
        if self.corruptor is not None:
            corrupted, _ = self.corruptor(original, uniforms[:, :UNIFORMS_PER_TOKEN])
        final = corrupted
        if self.sampler is not None:
            final = self.sampler(original, corrupted, uniforms[:, -1], self.exact)
        return PassTokens(original, corrupted, final)

    def probs(self, texts: Sequence[str], seeds: Sequence[int], count: int, first: int = 0) -> NDArray[np.float64]:
        """The victim's probabilities in those passes: texts × passes × classes."""
        logits = []
        for start in range(0, len(texts), TEXTS_PER_BATCH):
            batch = slice(start, start + TEXTS_PER_BATCH)
            tokens = self.tokens(texts[batch], seeds[batch], count, first)
            rows = tokens.original.rows(tokens.final)
            logits.append(self.victim.logits(rows))
        probs = Prediction.from_logits(np.concatenate(logits)).probs
        return probs.reshape(len(texts), count, -1)

    def changed_shares(self, texts: Sequence[str], seeds: Sequence[int]) -> dict[str, float]:
        """The percentage of tokens that have changed after the transformation, and when the victim reads them."""
        original, corrupted, final = self.tokens(texts, seeds, 1)
        inner_count = max(1, int(original.inner.sum()))
        corrupted_count = int((corrupted != original.ids).sum())
        changed_count = int((final != original.ids).sum())
        return {
            "corrupted_tokens": 100 * corrupted_count / inner_count,
            "changed_tokens": 100 * changed_count / inner_count,
        }

    def _draw_uniforms(self, seed: int, first: int, count: int, length: int) -> NDArray[np.float64]:
        """A row for each token of each pass: the transformation's numbers, and then one for the defender."""
        width = UNIFORMS_PER_TOKEN + 1
        uniforms = np.random.default_rng(seed).random((first + count, length, width))
        if self.shared:
            uniforms[1:, :, :UNIFORMS_PER_TOKEN] = uniforms[0, :, :UNIFORMS_PER_TOKEN]
        return uniforms[first:].reshape(-1, width)


def _entropies(probs: NDArray[np.float64]) -> NDArray[np.float64]:
    """Texts × passes, in nats."""
    log_probs = np.log(probs.clip(min=MIN_PROBABILITY))
    entropies: NDArray[np.float64] = -(probs * log_probs).sum(axis=2)
    return entropies


def _passes_disagree(probs: NDArray[np.float64]) -> NDArray[np.bool_]:
    labels = probs.argmax(axis=2)
    disagree: NDArray[np.bool_] = labels[:, 0] != labels[:, 1]
    return disagree


def detect(probs: NDArray[np.float64], threshold: float) -> Prediction:
    """Judge two passes (texts × 2 × classes). It is *confident* disagreement that marks a text as adversarial.

    The answer is the first pass's, unless the passes disagree, the text is accepted, and the second is more confident.
    """
    entropies = _entropies(probs)
    disagree = _passes_disagree(probs)
    both_confident = entropies.max(axis=1) <= threshold
    rejected = disagree & both_confident
    second_is_surer = entropies[:, 1] < entropies[:, 0]
    use_second = disagree & ~rejected & second_is_surer
    answers = np.where(use_second[:, None], probs[:, 1], probs[:, 0])
    return Prediction(answers, rejected)


def needs_second_pass(first_pass: NDArray[np.float64], threshold: float) -> NDArray[np.bool_]:
    """From one pass (texts × 1 × classes), where a second could change more than whether the text is rejected.

    After a confident pass, a second that disagrees is either confident too, and rejects the text, or less sure.
    """
    is_unsure: NDArray[np.bool_] = _entropies(first_pass)[:, 0] > threshold
    return is_unsure


def mean_disagreeing_entropy(probs: NDArray[np.float64]) -> float:
    """The threshold, from two passes over clean texts. It is 0 if they never disagree."""
    disagree = _passes_disagree(probs)
    if not disagree.any():
        return 0.0
    return float(_entropies(probs)[disagree].mean())
