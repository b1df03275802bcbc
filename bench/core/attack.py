"""The interface of an attack: a generator that yields requests and is sent the answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from pydantic import Field

from bench.core.component import Method
from bench.core.context import Context
from bench.core.options import Options as BaseOptions
from bench.core.options import quiet_field
from bench.core.record import ExampleRecord
from bench.core.text import Edit, Text


@dataclass(frozen=True)
class Target:
    """A correctly classified example. `seed` depends on the run and the example, never on the defense."""

    text: Text
    label: int
    seed: int
    #: Whether the defense may answer the same text differently.
    randomized: bool = False
    #: What became of this example under each of the attack's `source_attacks`.
    transferred: Sequence[ExampleRecord] = ()


@dataclass(frozen=True)
class Probe:
    """Texts that the attack only wants scored. They can never win. The answer is a `Prediction`."""

    texts: Sequence[str]
    #: Further queries that the published algorithm makes without reading the answers. Charged, never computed.
    unread: int = 0
    #: True if the texts try out real replacements, as opposed to, say, [UNK] variants.
    candidates: bool = False


#: Edits to the target's text, or a whole new text.
Candidate = Sequence[Edit] | str


class Proposal:
    """Candidate attacks, asked in order until one wins. If none does, the answer is their `Prediction`."""

    def __init__(self, *candidates: Candidate) -> None:
        self.candidates = candidates


@dataclass(frozen=True)
class Claim:
    """Put forward a text that was probed as a candidate, for attacks that only know afterwards which one they meant.

    If the probe was answered wrongly, that answer is judged at no further query; otherwise the text is proposed.
    """

    text: str


class Helper(ABC):
    """A model of the attacker's own. Its calls are batched across examples and remembered across defenses."""

    #: Changes whenever the answers might.
    identity: str

    @abstractmethod
    def compute(self, questions: Sequence[Any]) -> Sequence[Any]:
        """One JSON value for each question, itself a JSON value."""


@dataclass(frozen=True)
class Consult:
    """Questions for a helper model. They are not queries. The answer is a list, one item for each."""

    helper: Helper
    questions: Sequence[Any]


Request = Probe | Proposal | Claim | Consult
Search = Generator[Request, Any, None]


class Attack(Method):
    """A search for a text that fools the defense. The harness counts queries, keeps budgets and decides success."""

    kind = "attack"
    #: How many examples may be searched at once.
    concurrency: ClassVar[int] = 256

    #: What it edits. Worst cases are also shown for each level.
    edit_level: Literal["word", "character"] | None = None
    #: Set by attacks that use no scores, which the audit holds against those that do.
    audit_role: ClassVar[str | None] = None
    #: False for a control, which is not expected to find any edit.
    expects_candidates: ClassVar[bool] = True

    class Options(BaseOptions):
        max_queries: int | None = Field(default=None, ge=1)
        """Queries allowed for one example."""
        max_edits: int | None = Field(default=None, ge=1)
        """Words that may be changed."""
        max_edit_rate: float | None = Field(default=None, gt=0, le=1)
        """Share of the words that may be changed."""
        eot: int = quiet_field(1, ge=1, le=1000)
        """Average this many draws for each query. All are charged."""
        calibrate: bool = quiet_field(False)
        """Soften saturated scores, by a temperature taken from the clean text's."""

        def edit_limit(self, words: int) -> float:
            """How many of a text's words may be changed."""
            by_rate = math.floor(self.max_edit_rate * words + 1e-9) if self.max_edit_rate else math.inf
            return min(self.max_edits or math.inf, by_rate)

    options: Options

    def load(self, context: Context) -> None:
        """Load dictionaries and helper models."""

    def search(self, target: Target) -> Search:
        """Yield probes and proposals; return to give up. Many searches are interleaved, so keep state in locals."""
        raise NotImplementedError(f"{type(self).__name__} must define search(self, target)")

    def reads_scores(self) -> bool:
        """Whether misleading probabilities could mislead it."""
        return self.audit_role is None

    def source_attacks(self) -> Sequence[str]:
        """Attacks to run against the undefended victim first. Their records arrive in `Target.transferred`."""
        return ()

    def fixed_candidate(self, target: Target) -> Candidate | None:
        """An attack that is the same for every defense, if there is one.

        The harness asks it first, uncharged, and even where the clean text is misclassified. That gives paired
        accuracies and detection rates on one set of texts.
        """
        return None

    def expected_queries(self, words: float) -> float:
        """Roughly the queries for a text of this length. It only feeds estimates of time."""
        return 3 * words
