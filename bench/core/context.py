"""What a component is given while it trains or loads."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.component import Setting
from bench.core.dataset import Example
from bench.core.files import write_json
from bench.core.hashing import digest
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

    @property
    def corpus(self) -> Sequence[str]:
        """The training texts, unabridged, for training that needs no labels."""
        return [example.text for example in self.train]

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

    def once(self, name: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that a stage computes on its way, kept so that a killed run need not compute it again."""
        folder = self.scratch()
        if folder is None:
            return compute()
        path = folder / f"{digest(name)}.json"
        if not path.exists():
            write_json(path, compute())
        return json.loads(path.read_bytes())


def _only_in_training(what: str) -> RuntimeError:
    return RuntimeError(f"{what} cannot be used while loading; use it in `train`, and return what is to be kept")
