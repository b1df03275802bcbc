"""Labelled texts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

from bench.core.component import Component
from bench.core.hashing import digest


class Example(NamedTuple):
    """A text and its class index. `id` is its row in its file, counted from 0."""

    id: int
    text: str
    label: int


@dataclass(frozen=True)
class Splits:
    """A loaded data set. `train` and `validation` are empty where there is only a test set."""

    classes: Sequence[str]
    test: Sequence[Example]
    train: Sequence[Example] = ()
    validation: Sequence[Example] = ()
    stand_ins: Sequence[str] = ()
    #: The training texts in full, where `train` holds only excerpts.
    corpus: Sequence[str] = ()

    def training_texts(self) -> Sequence[str]:
        return self.corpus or [example.text for example in self.train]

    @cached_property
    def training_fingerprint(self) -> str:
        return digest([self.classes, self.train, self.validation, *self.corpus])


class DataSet(Component):
    """A source of labelled texts."""

    kind = "dataset"
    #: Tokens that victims read by default. None derives it from the texts.
    max_length: ClassVar[int | None] = None
    #: Whether `load` depends on its seed.
    seeded: ClassVar[bool] = True

    def load(self, seed: int) -> Splits:
        """Read the data. Without a validation set, a tenth of the training set is held out afterwards."""
        raise NotImplementedError(f"{type(self).__name__} must define load(self, seed)")
