"""RanMASK: Zeng et al. (2021), "Certified Robustness to Text Adversarial Attacks by Randomized [MASK]"."""

from collections.abc import Mapping, Sequence
from math import comb
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bench
from bench import Context, Example, Outputs, Prediction, Recipe, Setting, Stage, Victim

_PAPER_TRAINING = {
    "learning_rate": 5e-5,
    "batch_size": 32,
    "epochs": 10,
    "weight_decay": 1e-6,
    "warmup": 0,
    "schedule": "cosine",
    "clip": 1,
}
_ROWS_AT_ONCE = 8192
_REPORTED_RADII = 5


def kept_words(words: int, rate: float) -> int:
    return max(words - round(rate * words), min(words, 2))


def read_words(text: str, victim: Victim) -> list[str]:
    """The whitespace words that are masked or kept: no more than the victim reads tokens."""
    limit = victim.max_length
    return text.split(maxsplit=limit)[:limit] if limit else text.split()


def maskings(words: Sequence[str], rate: float, count: int, rng: np.random.Generator) -> list[str]:
    """`count` copies of the text, each with its own uniform choice of words replaced by [MASK]."""
    keep = rng.random((count, len(words))).argsort(axis=1) < kept_words(len(words), rate)
    return [" ".join(row) for row in np.where(keep, np.array(words, dtype=object), "[MASK]").tolist()]


def touch_probability(words: int, kept: int, changed: int) -> float:
    """The chance that a masking keeps at least one of `changed` words."""
    return 1 - comb(words - changed, kept) / comb(words, kept)


def certified_radius(words: int, kept: int, share: float, beta: float = 1) -> int:
    """How many words may be replaced while a class with at least `share` of the votes keeps a majority; -1 for none."""
    radius = -1
    while radius < words and share - beta * touch_probability(words, kept, radius + 1) > 0.5:
        radius += 1
    return radius


def lower_bound(votes: int, draws: int) -> float:
    """The one-sided 95% Clopper–Pearson bound on a vote share."""
    from scipy.stats import beta

    return float(beta.ppf(0.05, votes, draws + 1 - votes)) if votes else 0.0


class MaskedClassification(bench.Classification):
    def __init__(self, victim: Victim, rate: float) -> None:
        super().__init__(victim)
        self._rate = rate

    def texts(self, batch: Sequence[Example], rng: np.random.Generator) -> list[str]:
        return [maskings(read_words(example.text, self.victim), self._rate, 1, rng)[0] for example in batch]


class MaskedTraining(Stage):
    rate: float
    recipe: Recipe

    def title(self) -> str:
        return f"victim on {self.rate:.0%} masked text"

    def run(self, context: Context) -> Outputs:
        victim = context.new_victim()
        bench.fit(context, MaskedClassification(victim, self.rate), self.recipe)
        return {"victim": victim}


@bench.register("ranmask")
class RanMask(bench.Defense):
    """Train on randomly masked text, and let many maskings vote (Zeng et al., 2021)."""

    randomized = True
    requires = frozenset({"trainable", "transformer"})

    class Options(Recipe):
        rate: float = Field(default=0.3, ge=0, lt=1)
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
        return setting.recipe(**_PAPER_TRAINING) | {"rate": 0.9 if setting.dataset == "agnews" else 0.3}

    def check(self) -> None:
        if self.options.certify and self.options.ensemble != "vote":
            raise bench.InputError("ranmask certifies votes only. Leave out ensemble=logit, or certify.")
        self.passes, self.measured = self.options.maskings, self.options.certify > 0

    def stages(self) -> Mapping[str, Stage]:
        return {"victim": MaskedTraining(rate=self.options.rate, recipe=self.options.recipe())}

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        count = self.options.maskings
        step = max(1, _ROWS_AT_ONCE // count)
        logits = np.concatenate(
            [self._logits(texts[i : i + step], seeds[i : i + step], count) for i in range(0, len(texts), step)]
        )
        if self.options.ensemble == "vote":
            return Prediction(np.eye(logits.shape[2])[logits.argmax(axis=2)].sum(axis=1) / count)
        return Prediction.from_logits((logits / np.linalg.norm(logits, axis=2, keepdims=True).clip(1e-12)).mean(axis=1))

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        """The median certified radius (-1 for uncertified texts), and the certified accuracy at small radii."""
        radii = np.array([self.radius(*example) for example in zip(texts, labels, seeds, strict=True)])
        name = "certified" if self.options.beta == "sound" else "heuristic"
        accuracies = {f"{name}_accuracy_{d}": 100 * float(np.mean(radii >= d)) for d in range(_REPORTED_RADII + 1)}
        return {f"{name}_radius": float(np.median(radii))} | accuracies

    def radius(self, text: str, label: int, seed: int) -> int:
        if self.predict([text], [seed]).labels[0] != label:
            return -1
        draws, words = self.options.certify, len(read_words(text, self.victim))
        votes = int((self._logits([text], [bench.derive_seed("certify", seed)], draws).argmax(axis=2) == label).sum())
        beta = 1 if self.options.beta == "sound" else votes / draws
        return certified_radius(words, kept_words(words, self.options.rate), lower_bound(votes, draws), beta)

    def _logits(self, texts: Sequence[str], seeds: Sequence[int], count: int) -> NDArray[np.float32]:
        """Texts × maskings × classes."""
        masked = [
            variant
            for text, seed in zip(texts, seeds, strict=True)
            for variant in maskings(
                read_words(text, self.victim), self.options.rate, count, np.random.default_rng(seed)
            )
        ]
        return self.victim.logits(self.victim.encode(masked)).reshape(len(texts), count, -1)
