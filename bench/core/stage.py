"""Training steps whose output is stored and shared."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from bench.core.component import Setting
from bench.core.dataset import Example
from bench.core.options import Options
from bench.core.recipe import Recipe
from bench.core.resource import Resource
from bench.core.victim import Victim

if TYPE_CHECKING:
    from bench.core.record import ExampleRecord

#: A stage's output by name: victims, modules (read back as state dicts), tensors, arrays and JSON values.
Outputs = Mapping[str, Any]


class Context:
    """What the harness lends a component. Data, attacks and curves are on offer while training, not while loading."""

    setting: Setting
    seed: int
    device: str
    #: The outputs of the stages that were asked for, under the names they were given. Each read makes a new copy.
    saved: Mapping[str, Outputs]
    _part = (0, 1)

    @property
    def train(self) -> Sequence[Example]:
        """The training set. The test set is never on offer."""
        raise _only_in_training("the training set")

    @property
    def validation(self) -> Sequence[Example]:
        raise _only_in_training("the validation set")

    def new_victim(self) -> Victim:
        """An untrained victim."""
        raise NotImplementedError

    def attack(self, attack: str, victim: Victim, examples: Sequence[Example]) -> list[ExampleRecord]:
        """Run one of the attacks that the stage lists in `attacks`, and give the records in the examples' order."""
        raise _only_in_training("an attack")

    def log(self, step: int, **values: float) -> None:
        """Add points to the training curves."""

    def progress(self, done: float, total: float) -> None:
        """Move the progress bar."""
        index, count = self._part
        self.report((index + (done / total if total else 1)) / count)

    @contextmanager
    def part(self, index: int, count: int) -> Iterator[None]:
        """A span whose progress fills only part `index` of the bar's `count`."""
        self._part = index, count
        try:
            yield
        finally:
            self._part = 0, 1

    def report(self, share: float) -> None:
        """Show how much of the whole job is done."""

    def scratch(self) -> Path | None:
        """A folder that outlives a killed run and goes when the stage is done. None while loading."""
        return None


def _only_in_training(what: str) -> RuntimeError:
    return RuntimeError(f"{what} cannot be used while loading; use it in `train`, and return what is to be kept")


class Stage(Options):
    """One step of training. Its fields are its inputs: stages with equal fields run once, whoever asks for them."""

    version: ClassVar[int] = 1
    #: False if the output does not depend on the victim, so that every victim shares it.
    uses_victim: ClassVar[bool] = True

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
