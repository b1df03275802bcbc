"""RanMASK: Zeng et al. (2021), "Certified Robustness to Text Adversarial Attacks by Randomized [MASK]"."""

from collections.abc import Sequence
from functools import cached_property, partial
from math import ceil, comb
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bench
from bench import Certificate, Combiner, Context, Objective, Recipe, Setting, Victim

#: The optimiser's settings for BERT, from the authors' code.
BERT_TRAINING = {
    "learning_rate": 5e-5,
    "batch_size": 32,
    "epochs": 10,
    "weight_decay": 1e-6,
    "warmup": 0,
    "schedule": "cosine",
    "clip": 1,
}
MASK_RATES = {"agnews": 0.9}  # share of the words, as published
DEFAULT_MASK_RATE = 0.3  # as published for IMDB and SST-2
MIN_KEPT_WORDS = 2  # whatever the rate, as in the published method
MIN_CERTIFYING_RATE = 0.5  # below it a masking keeps at least half of the words, and one edit could turn any vote
GRADIENT_SIGHTINGS = 2  # maskings that keep a given word, on average, in one draw of a gradient; ours


def kept_count(words: int, rate: float) -> int:
    """How many of a text's `words` a masking leaves as they are."""
    masked = round(rate * words)
    return max(words - masked, min(words, MIN_KEPT_WORDS))


def maskable_words(text: str, victim: Victim) -> list[str]:
    """The whitespace words that are masked or kept: no more than the victim reads tokens."""
    limit = victim.max_length
    if not limit:
        return text.split()
    return text.split(maxsplit=limit)[:limit]


def kept_words(words: int, rate: float, count: int, rng: np.random.Generator) -> NDArray[np.bool_]:
    """For each of `count` maskings, its own uniform choice of the words that stay (maskings × words)."""
    permutations = rng.random((count, words)).argsort(axis=1)
    return permutations < kept_count(words, rate)


def maskings(
    words: Sequence[str], rate: float, count: int, rng: np.random.Generator, mask: str = "[MASK]"
) -> list[str]:
    """`count` copies of the text, each with its own uniform choice of words replaced by `mask`."""
    is_kept = kept_words(len(words), rate, count, rng)
    rows = np.where(is_kept, np.array(words, dtype=object), mask)
    return [" ".join(row) for row in rows.tolist()]


def masked_texts(victim: Victim, rate: float, text: str, count: int, rng: np.random.Generator) -> list[str]:
    """`maskings` of a single text, with the victim's own mask token."""
    return maskings(maskable_words(text, victim), rate, count, rng, victim.mask_token)


def touch_probability(words: int, kept: int, changed: int) -> float:
    """The chance that a masking keeps at least one of `changed` words."""
    return 1 - comb(words - changed, kept) / comb(words, kept)


def vacuous_certificate_notes(name: str, rate: float) -> list[str]:
    """A note for `stand_ins`, if no text can have a positive radius at this rate of masking."""
    if rate >= MIN_CERTIFYING_RATE:
        return []
    return [
        f"{name}: at rate {rate:g} a masking keeps at least half of the words, so no certified "
        "radius can be positive. Correct texts are given 0, and no votes are drawn"
    ]


@bench.register("ranmask")
class RanMask(bench.EnsembleDefense, bench.RetrainingDefense):
    """Train on randomly masked text, and let many maskings vote (Zeng et al., 2021).

    Paper: https://arxiv.org/pdf/2105.03743.pdf
    """

    version = 2
    title = "RanMASK"
    family = "randomised smoothing"
    paper = "https://arxiv.org/abs/2105.03743"
    requires = frozenset({"trainable", "transformer"})
    paper_recipe = BERT_TRAINING
    inference_options = frozenset({"maskings", "ensemble", "certify", "beta"})

    class Options(Recipe):
        rate: float = Field(default=DEFAULT_MASK_RATE, ge=0, lt=1)
        """Share of the words that are masked; 0.9 on AG's News."""
        maskings: int = Field(default=100, ge=1)
        """Maskings behind each prediction."""
        ensemble: Literal["vote", "logit"] = "vote"
        """Answer with vote shares, or with the softmax of the mean unit-length logits."""
        certify: int = Field(default=0, ge=0)
        """Fresh maskings for each sampled text's certificate. The paper uses 5000; 0 computes none."""
        beta: Literal["sound", "heuristic"] = "sound"
        """The certificate's β: 1, or the authors' estimate from the votes, which guarantees nothing."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return super().defaults(setting) | {"rate": MASK_RATES.get(setting.dataset, DEFAULT_MASK_RATE)}

    @property
    def draws(self) -> int:
        return self.options.maskings

    @property
    def combiner(self) -> Combiner:
        return "vote" if self.options.ensemble == "vote" else "unit-logit"

    @property
    def gradient_draws(self) -> int:
        return min(self.draws, ceil(GRADIENT_SIGHTINGS / (1 - self.options.rate)))

    @cached_property
    def measured(self) -> bool:  # type: ignore[override]
        return self.options.certify > 0

    def check(self) -> None:
        if self.options.certify and self.options.ensemble != "vote":
            raise bench.InputError("ranmask certifies votes only. Leave out ensemble=logit, or certify.")

    def stand_ins(self) -> Sequence[str]:
        return vacuous_certificate_notes(self.name, self.options.rate) if self.options.certify else ()

    def objective(self, victim: Victim, context: Context) -> Objective:
        return bench.PerturbedClassification(victim, partial(masked_texts, victim, self.options.rate))

    def perturb(self, text: str, count: int, rng: np.random.Generator) -> list[str]:
        return masked_texts(self.victim, self.options.rate, text, count, rng)

    def draw_rows(self, texts: Sequence[str], seeds: Sequence[int], count: int) -> list[tuple[int, ...]]:
        """The maskings that `perturb` would draw, made from token ids."""
        masks_otherwise = type(self).perturb is not RanMask.perturb or type(self).copies is not RanMask.copies
        if self.setting.pairs or masks_otherwise:
            return super().draw_rows(texts, seeds, count)
        rows = []
        for text, seed in zip(texts, seeds, strict=True):
            words = maskable_words(text, self.victim)
            is_kept = kept_words(len(words), self.options.rate, count, np.random.default_rng(seed))
            rows += self.victim.encode_masked(words, is_kept)
        return rows

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        """The median certified radius (-1 for uncertified texts), and the certified accuracy at small radii."""
        certificates = [self.certify(*example) for example in zip(texts, labels, seeds, strict=True)]
        return bench.certified_measures(certificates, "certified" if self.options.beta == "sound" else "heuristic")

    def certify(self, text: str, label: int, seed: int) -> Certificate:
        """How many of the text's words may be replaced, by any words, while `label` keeps the vote."""
        attacked_text = bench.split_pair(text)[1] if self.setting.pairs else text
        words = len(maskable_words(attacked_text, self.victim))
        kept = kept_count(words, self.options.rate)
        shift = partial(touch_probability, words, kept)
        is_heuristic = self.options.beta == "heuristic"
        return self.certify_votes(
            text, label, seed, draws=self.options.certify, words=words, shift=shift, heuristic=is_heuristic
        )

    def radius(self, text: str, label: int, seed: int) -> int:
        """The radius of the text's certificate; -1 if it has none."""
        return self.certify(text, label, seed).radius
