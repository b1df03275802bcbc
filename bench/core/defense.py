"""The interface of a defense."""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import PrivateAttr

from bench.core.component import Method
from bench.core.context import Context, Outputs
from bench.core.prediction import Prediction
from bench.core.resource import Resource
from bench.core.stage import Stage, TrainVictim
from bench.core.victim import Victim


class Defense(Method):
    """Whatever stands between a text and its label. Define `predict` or `rewrite`; the rest is optional."""

    kind = "defense"
    name = "undefended"
    #: True if answers depend on `seeds`. They are then never cached, and hits are confirmed by fresh draws.
    randomized: bool = False
    #: Passes through the victim per text. It only feeds estimates of time.
    passes: float = 1
    #: A defense with a model of its own counts here the texts that it passes through it.
    own_passes: int = 0
    #: True if `measure` has something to report.
    measured: bool = False
    #: The trained, undefended model, unless a stage saves another under the name `victim`.
    victim: Victim

    def predict(self, texts: Sequence[str], seeds: Sequence[int]) -> Prediction:
        """Classify each text, drawing any randomness from its own seed alone."""
        return self.victim.predict(self.rewrite(texts, seeds))

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> Sequence[str]:
        """Change each text before the victim sees it. A defense that does no more can stand in front of another."""
        return texts

    def train(self, context: Context) -> Outputs:
        """An optional training step. What it returns is stored, and `load` finds it in `context.saved["train"]`."""
        return {}

    def stages(self) -> Mapping[str, Stage]:
        """The training that this defense needs. Override it to share steps with other defenses."""
        stages: dict[str, Stage] = {"victim": TrainVictim()}
        if self.defines("train"):
            stages["train"] = OwnTraining.of(self)
        return stages

    def load(self, context: Context) -> None:
        """Get ready to predict. `self.victim` is set, and `context.saved` holds the stages' outputs."""

    def visible(self, text: str) -> str:
        """A prefix of `text` that alone decides a deterministic answer. Texts that share it are scored once."""
        return text if self.defines("predict") or self.defines("rewrite") else self.victim.visible(text)

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> Mapping[str, float]:
        """Further metrics of this defense on the attacked sample's clean texts."""
        return {}

    @classmethod
    def defines(cls, method: str) -> bool:
        return getattr(cls, method) is not getattr(Defense, method)


class OwnTraining(Stage):
    """A defense's `train` method as a stage."""

    defense: str
    options: dict[str, Any]
    _owner: Defense = PrivateAttr()

    @classmethod
    def of(cls, owner: Defense) -> "OwnTraining":
        stage = cls(defense=owner.name, options=owner.options.plain())
        stage._owner = owner
        return stage

    @property
    def owner(self) -> Defense:
        return self._owner

    def needs(self) -> Mapping[str, Stage]:
        return {"victim": TrainVictim()}

    def resources(self) -> Sequence[Resource]:
        return self._owner.resources()

    def title(self) -> str:
        return self._owner.label

    def run(self, context: Context) -> Outputs:
        self._owner.victim = context.saved["victim"]["victim"]
        return self._owner.train(context) or {}
