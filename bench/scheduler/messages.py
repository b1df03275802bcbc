"""What the driver and a worker tell each other, each message as one line of JSON.

The driver sends one `Setup`, and then an `Order` whenever the worker is idle. During an attack it may send
`Threads`. Events go the other way.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, TypeAdapter

from bench.planning.matrix import CellSpec
from bench.store.job import Shard


class Message(BaseModel, frozen=True):
    """It goes through `json`, because pydantic's own writer and parser refuse a text with a lone surrogate."""

    def to_line(self) -> str:
        return json.dumps(self.model_dump(mode="json"))

    @classmethod
    def from_line(cls, line: str) -> Self:
        return cls.model_validate(json.loads(line))


class Setup(Message, frozen=True):
    """What holds for all of a worker's tasks."""

    #: The results folder.
    out: Path
    device: str
    #: The plug-ins, as the matrix names them.
    plugins: tuple[str, ...] = ()
    #: The files that define the jobs' components.
    files: tuple[str, ...] = ()


class Order(Message, frozen=True):
    """A task. The worker plans `cell` again, and runs its job with this key."""

    cell: CellSpec
    key: str
    shard: Shard | None = None


class Threads(Message, frozen=True):
    """The attack that the worker is running should go on with so many threads."""

    threads: int


class Progressed(Message, frozen=True):
    """The share of the current task that is done, from 0 to 1."""

    kind: Literal["progressed"] = "progressed"
    share: float


class TaskEnded(Message, frozen=True):
    """The worker is idle again."""

    kind: Literal["task-ended"] = "task-ended"
    #: A failure that the job could not record in its own folder.
    error: str | None = None
    #: Whether the task failed, however that was recorded.
    failed: bool = False


class Printed(Message, frozen=True):
    """A line that the worker logged or printed."""

    kind: Literal["printed"] = "printed"
    line: str


class Exited(Message, frozen=True):
    """The worker's process has ended."""

    kind: Literal["exited"] = "exited"


class NodeLost(Message, frozen=True):
    """Ray cannot reach the worker's node."""

    kind: Literal["node-lost"] = "node-lost"
    address: str


Event = Annotated[Progressed | TaskEnded | Printed | Exited | NodeLost, Field(discriminator="kind")]
#: Takes a worker's events. It is called from other threads.
Listener = Callable[[Event], None]

_EVENT: TypeAdapter[Event] = TypeAdapter(Event)


def parse_event(line: str) -> Event:
    """The event that a line holds. Raises ValueError if it holds none."""
    return _EVENT.validate_python(json.loads(line))
