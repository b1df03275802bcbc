"""A loaded defense, or a stack of them, as the engine asks it."""

from collections.abc import Callable, Sequence

from bench.core.defense import Defense
from bench.core.hashing import derive_seed
from bench.core.prediction import Prediction, checked


class Pipeline:
    """Defenses that only rewrite, followed by one that predicts."""

    def __init__(self, parts: Sequence[Defense]) -> None:
        self.parts = parts
        *self.fronts, self.last = parts
        self.randomized = any(part.randomized for part in parts)
        self.classes = len(self.last.setting.classes)
        #: Told how many texts each call is about to answer.
        self.on_call: Callable[[int], None] = lambda count: None

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        self.on_call(len(texts))
        return checked(self.last.predict(self._past_fronts(texts, seeds), list(seeds)), len(texts), self.classes)

    def only_rewrites(self) -> bool:
        return not self.last.defines("predict")

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> Sequence[str]:
        """What the victim reads, if the defenses do no more than rewrite."""
        return self.last.rewrite(self._past_fronts(texts, seeds), list(seeds))

    def _past_fronts(self, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        texts = list(texts)
        for depth, front in enumerate(self.fronts):
            own = [derive_seed(seed, depth) for seed in seeds] if front.randomized else list(seeds)
            texts = list(front.rewrite(texts, own))
        return texts

    def visible(self, text: str) -> str:
        return text if self.fronts else self.last.visible(text)
