"""Flooded training, and the search for its level."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from pydantic import Field

import bench
from bench import Context, Outputs, Recipe, Setting, Stage, Victim

from .accordance import AccordanceRun

GRID = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
_PAPER_TRAINING = {"learning_rate": 2e-5, "epochs": 10, "weight_decay": 0.01, "warmup": 0.1, "schedule": "linear"}
_JUDGE = "textfooler"


class FloodedClassification(bench.Classification):
    """|L − b| + b of the batch's mean loss L: descent above the level b, ascent below it."""

    def __init__(self, victim: Victim, level: float) -> None:
        super().__init__(victim)
        self._level = level

    def after_backward(self, loss: float) -> float:
        if loss < self._level:
            self.scale_gradients(-1)
        return abs(loss - self._level) + self._level


class FloodedTraining(Stage):
    level: float
    recipe: Recipe

    def title(self) -> str:
        return f"victim flooded at {self.level:g}"

    def run(self, context: Context) -> Outputs:
        victim = context.new_victim()
        bench.fit(context, FloodedClassification(victim, self.level), self.recipe)
        return {"victim": victim, "level": self.level}


class LevelSearch(Stage):
    """Train at several levels. Of those within a point of the best validation accuracy, keep the most robust."""

    #: The criterion's setting, or None to search the grid.
    rise: float | None
    judged_texts: int
    recipe: Recipe

    def title(self) -> str:
        return "victims at " + ("the flood levels that accordance suggests" if self.rise else "a grid of flood levels")

    def needs(self) -> Mapping[str, Stage]:
        return {"accordance": AccordanceRun(recipe=self.recipe, rise=self.rise)} if self.rise else {}

    def attacks(self) -> Sequence[str]:
        return [_JUDGE]

    def flops(self, setting: Setting) -> float:
        return (3 if self.rise else len(GRID)) * super().flops(setting)

    def run(self, context: Context) -> Outputs:
        suggested = context.saved["accordance"]["level"] if self.rise else None
        levels = GRID if suggested is None else (suggested / 2, suggested, 2 * suggested)
        close: list[tuple[float, float, Victim]] = []
        for number, level in enumerate(levels):
            victim = context.new_victim()
            with context.part(number, len(levels)):
                accuracy = bench.fit(
                    context, FloodedClassification(victim, level), self.recipe, name=f"level {level:.3g}"
                )
            close.append((accuracy, level, victim))
            best = max(candidate[0] for candidate in close)
            close = [candidate for candidate in close if candidate[0] >= best - 1]
        texts = bench.sample(context.validation, self.judged_texts, context.seed)

        def robustness(candidate: tuple[float, float, Victim]) -> tuple[int, float]:
            accuracy, level, victim = candidate
            survived = sum(record.outcome == "failure" for record in context.attack(_JUDGE, victim, texts))
            context.log(0, **{f"level {level:.3g}/under attack": 100 * survived / len(texts)})
            return survived, accuracy

        _, level, victim = close[0] if len(close) == 1 else max(close, key=robustness)
        outputs = {"victim": victim, "level": level}
        return outputs | {"fired": suggested is not None} if self.rise else outputs


@bench.register("flooding-x")
class FloodingX(bench.Defense):
    """Keep the training loss from sinking below a flood level (Liu et al., 2022)."""

    requires = frozenset({"trainable"})
    measured = True

    class Options(Recipe):
        level: Literal["accordance", "grid"] | Annotated[float, Field(ge=0, allow_inf_nan=False)] = "accordance"
        """A number; or search around the level that gradient accordance suggests; or search a fixed grid."""
        rise: float = Field(default=0.1, gt=0, le=1)
        """How far from its lowest value to zero accordance must come. At 1 it must change sign."""
        judged_texts: int = Field(default=200, ge=1)
        """Validation texts on which TextFooler judges the searched levels."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return setting.recipe(**_PAPER_TRAINING, batch_size=16 if setting.dataset == "imdb" else 32)

    def stages(self) -> Mapping[str, Stage]:
        level, recipe = self.options.level, self.options.recipe()
        if isinstance(level, str):
            search = LevelSearch(
                rise=self.options.rise if level == "accordance" else None,
                judged_texts=self.options.judged_texts,
                recipe=recipe,
            )
            return {"victim": search}
        return {"victim": FloodedTraining(level=level, recipe=recipe)}

    def load(self, context: Context) -> None:
        saved = context.saved["victim"]
        self._found = {"flood_level": saved["level"]} | (
            {"criterion_fired": saved["fired"]} if "fired" in saved else {}
        )

    def measure(self, texts: Sequence[str], labels: Sequence[int], seeds: Sequence[int]) -> dict[str, float]:
        return self._found
