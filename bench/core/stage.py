"""Training steps whose output is stored and shared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from bench.core.component import Setting
from bench.core.context import Context, Outputs
from bench.core.options import Options
from bench.core.recipe import Recipe
from bench.core.resource import Resource


class Stage(Options):
    """One step of training. Its fields are its inputs: stages with equal fields run once, whoever asks for them."""

    version: ClassVar[int] = 1
    #: False if the output does not depend on the victim, so that every victim shares it.
    uses_victim: ClassVar[bool] = True
    #: False if it does not depend on the data set either.
    uses_data: ClassVar[bool] = True

    def run(self, context: Context) -> Outputs:
        raise NotImplementedError(f"{type(self).__name__} must define run(self, context)")

    def needs(self) -> Mapping[str, Stage]:
        """Earlier stages, whose outputs `run` finds in `context.saved`."""
        return {}

    def attacks(self) -> Sequence[str]:
        """The attacks that `run` passes to `context.attack`."""
        return ()

    def resources(self) -> Sequence[Resource]:
        return ()

    def victim_options(self) -> Mapping[str, Any]:
        """Options in which this stage's victims differ from the matrix's."""
        return {}

    def title(self) -> str:
        """What the plan and the progress bars call it."""
        return type(self).__name__

    def verb(self) -> str:
        """The word that the plan puts before the title."""
        return "train"

    def flops(self, setting: Setting) -> float:
        """Roughly the arithmetic of this stage. The default is one training of the victim."""
        recipe = getattr(self, "recipe", setting.victim.options)
        return 3 * setting.victim.flops() * recipe.texts_seen(setting.train_rows) if isinstance(recipe, Recipe) else 0

    def needs_training_data(self, setting: Setting) -> bool:
        return True


class TrainVictim(Stage):
    """The undefended victim, saved as `victim`."""

    changes: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)

    def run(self, context: Context) -> Outputs:
        victim = context.new_victim()
        victim.train(context)
        return {"victim": victim}

    def victim_options(self) -> Mapping[str, Any]:
        return self.changes

    def title(self) -> str:
        return "undefended victim" + "".join(f", with {key}" for key in self.changes)

    def needs_training_data(self, setting: Setting) -> bool:
        return "trainable" in setting.victim.traits
