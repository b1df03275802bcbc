"""The interface of an attack: a generator that yields requests and is sent the answers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field

from bench.core.ball import Ball, Candidate
from bench.core.component import Method
from bench.core.context import Context
from bench.core.options import Options as BaseOptions
from bench.core.options import quiet_field
from bench.core.prediction import Prediction
from bench.core.reading import Screen
from bench.core.record import ExampleRecord
from bench.core.source import source_version
from bench.core.text import Edit, Text
from bench.core.threat import ROUNDING_SLACK

Access = Literal["labels", "scores", "gradients"]
"""What an attacker sees of the defense. Each level includes the earlier ones."""

_REJECTION_PENALTY = 1e4  # more than any two margins can differ by
_TYPICAL_QUERIES_PER_WORD = 3  # ours, a rough guess


@dataclass(frozen=True)
class Target:
    """The example that a search attacks. The defense has classified it correctly."""

    text: Text
    """The original text, with its words."""
    label: int
    """The index of its true class."""
    seed: int
    """The seed for all of the search's randomness. It depends on the run and the example, never on the defense."""
    randomized: bool = False
    """Whether the defense may answer the same text differently."""
    transferred: Sequence[ExampleRecord] = ()
    """What became of this example under each of the attack's `source_attacks`."""
    ball: Ball | None = None
    """The texts that the threat allows, if they can be listed."""
    allows: Callable[[Candidate], bool] = lambda candidate: True
    """Whether the threat and the attack's own edit limits allow a candidate. It costs no query, and cannot foresee
    `min_similarity`."""
    baseline: ExampleRecord | None = None
    """What became of this example under the same attack on the undefended victim, for one that `uses_baseline`."""

    def margins(self, answer: Prediction) -> NDArray[np.float64]:
        """How promising each answered text is: its margin, with a deterministic defense's rejections last."""
        margins = answer.margins(self.label)
        return margins if self.randomized else margins - _REJECTION_PENALTY * answer.rejected


@dataclass(frozen=True)
class Probe:
    """A request to score texts. They are charged as queries, but cannot win. The answer is their `Prediction`."""

    texts: Sequence[str]
    """The texts to score."""
    unread: int = 0
    """Further queries that the published algorithm makes without reading the answers. Charged, never computed."""
    candidates: bool = False
    """True if the texts try out real replacements, as opposed to, say, [UNK] variants."""
    rejections: bool = True
    """False if the search does not read which texts were rejected, which saves a defense such as RMLM a pass."""


class Proposal:
    """A request to try candidate attacks, in order, until one wins. If none does, the answer is a `ProposalAnswer`.

    A candidate that the threat or the attack's edit limits rule out is skipped, and costs no query.

    Args:
        *candidates: Each is a list of edits to the target's text, or a whole new text.
    """

    candidates: tuple[Candidate, ...]
    """The candidates, in the order in which they are tried."""

    def __init__(self, *candidates: Candidate) -> None:
        self.candidates = candidates


class ProposalAnswer(Prediction):
    """The answer to a `Proposal`, with a row for each candidate.

    An illegal candidate was never sent. Its row is a rejection with all probability on the true class, so that a
    search which takes the best row passes it over.

    Args:
        probs: Probabilities (candidates × classes).
        rejected: For each candidate, whether it was rejected.
        illegal: For each candidate, whether it was skipped.
    """

    illegal: NDArray[np.bool_]
    """For each candidate, whether it was ruled out and skipped."""

    def __init__(self, probs: ArrayLike, rejected: ArrayLike, illegal: ArrayLike) -> None:
        super().__init__(probs, rejected)
        self.illegal = np.asarray(illegal, dtype=bool)


@dataclass(frozen=True)
class Sweep:
    """A request to try every text of `Target.ball` that has exactly this many edits, until one wins.

    The harness lists them itself, a few at a time, so it knows when a result is exact. If none wins, the answer is
    a list of the `keep` best as `Scored`, best first.
    """

    edits: int
    """How many edits each text has."""
    keep: int = 0
    """How many of the best texts the answer holds."""


class Scored(NamedTuple):
    """A candidate that did not win, and how near it came."""

    margin: float
    """As `Target.margins` gives it."""
    edits: tuple[Edit, ...]
    """The candidate."""


@dataclass(frozen=True)
class Claim:
    """A request to judge a text that was probed, for attacks that know only afterwards which text they meant.

    If the probe was answered wrongly, that answer is judged at no further query. Otherwise the text is proposed.
    The answer, if the search goes on, is None.
    """

    text: str
    """A text of an earlier `Probe` with `candidates=True`."""


@dataclass(frozen=True)
class Gradient:
    """A request for first-order scores of edits, by an attack whose `access` is "gradients".

    It is counted apart from queries, and cannot win. The answer is an `EditScores`, from the defense's stand-in.
    """

    edits: Sequence[Edit]
    """Alternatives, each scored on its own, with offsets in the original text. One that overlaps an edit of `after`
    takes its place."""
    after: Sequence[Edit] = ()
    """The edits that make the text at which the gradient is taken."""
    draws: int = 8
    """Draws over which a randomised defense's gradient is averaged. Each counts as a call."""


@dataclass(frozen=True)
class GradientBatch:
    """Several `Gradient` requests, computed together. The answer is a list with an `EditScores` for each."""

    requests: Sequence[Gradient]
    """The requests, as a rule each with its own `after`."""


class Helper(ABC):
    """A model of the attacker's own. Its calls are batched across examples and cached across defenses."""

    identity: str
    """The name under which its answers are cached. It must change with its settings. A plug-in's source is hashed."""

    def __init_subclass__(cls, **arguments: Any) -> None:
        super().__init_subclass__(**arguments)
        source_version(cls, Helper)  # hash the source as it was imported, before anyone can edit it

    @abstractmethod
    def compute(self, questions: Sequence[Any]) -> Sequence[Any]:
        """Answer a batch of questions.

        Args:
            questions: JSON values, from the `Consult` requests of any number of searches.

        Returns:
            One JSON value for each question, in order.
        """


@dataclass(frozen=True)
class Consult:
    """A request to a helper model, which costs no query. The answer is a list with an item for each question."""

    helper: Helper
    """The model to ask."""
    questions: Sequence[Any]
    """JSON values, in the form that the helper's `compute` takes."""


Request = Probe | Proposal | Sweep | Claim | Gradient | GradientBatch | Consult
"""What a search may yield."""

Search = Generator[Request, Any, None]
"""What `Attack.search` returns: a generator that yields requests and is sent the answer to each."""


class Attack(Method):
    """A search for a text that fools the defense. The harness counts queries, keeps budgets and decides success.

    A subclass defines `search`. The rest is optional.
    """

    kind = "attack"
    concurrency: ClassVar[int] = 256
    """How many examples may be searched at once."""
    edit_level: Literal["word", "character"] | None = None
    """What it edits. Worst cases are also shown for each level."""
    access: Access = "scores"
    """What it may see. With "labels" every answer is one-hot. Only with "gradients" may it yield a `Gradient`."""
    audit_role: ClassVar[str | None] = None
    """For an attack that uses no scores, its name in the audit, which compares it with the attacks that do."""
    expects_candidates: ClassVar[bool] = True
    """False for a control, which is not expected to find any edit."""

    class Options(BaseOptions):
        """The options that every attack takes. The harness applies them, so a search need not."""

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
        screen: Screen = quiet_field("off")
        """Search on estimates: in bf16 or int8, and from few draws. Verdicts stay exact. auto suits the device."""

        def edit_limit(self, words: int) -> float:
            """How many words may be changed in a text that has `words`. Infinity if there is no limit."""
            limit = self.max_edits or math.inf
            if self.max_edit_rate:
                limit_by_rate = math.floor(self.max_edit_rate * words + ROUNDING_SLACK)
                return min(limit, limit_by_rate)
            return limit

    options: Options
    """The values of this attack's options."""

    def inapplicable(self) -> str | None:
        """Why this attack cannot be used with the setting's victim, or None if it can."""
        if self.access == "gradients" and not self.setting.victim.has_gradients():
            return f"{self.name} needs a victim with gradients, not {self.setting.victim.name}"
        if self.options.screen in ("bf16", "int8") and "transformer" not in self.setting.victim.traits:
            return f"screen={self.options.screen} needs a transformer victim, not {self.setting.victim.name}"
        return super().inapplicable()

    def load(self, context: Context) -> None:
        """Load dictionaries and helper models, before the first search.

        Args:
            context: The device, the seed and the setting.
        """

    def search(self, target: Target) -> Search:
        """Attack one example. Many searches are interleaved, so keep their state in local variables.

        The harness closes the generator when a hit is confirmed or a budget runs out. Return to give up.

        Args:
            target: The example.

        Yields:
            A `Probe`, `Proposal`, `Sweep`, `Claim`, `Gradient`, `GradientBatch` or `Consult`. The `yield` expression
            evaluates to its answer.

        Raises:
            NotImplementedError: Unless a subclass defines it.
        """
        raise NotImplementedError(f"{type(self).__name__} must define search(self, target)")

    def reads_scores(self) -> bool:
        """Whether the search is steered by probabilities, so that misleading ones could mislead it."""
        return self.audit_role is None

    def needs_english(self) -> bool:
        """Whether it draws on an English lexicon or model, so that its results on other text are flagged."""
        return False

    def lower_cases_text(self) -> bool:
        """Whether it lower-cases the whole text, as some libraries do. `mr` then overlooks changes of case."""
        return False

    def uses_baseline(self) -> bool:
        """Whether to run it against the undefended victim first. That record arrives in `Target.baseline`."""
        return False

    def audits_itself(self) -> bool:
        """Whether it transfers and averages of its own accord, so that the audit need not add either."""
        return False

    def source_attacks(self) -> Sequence[str]:
        """Specs of attacks to run against the undefended victim first. Their records arrive in `Target.transferred`."""
        return ()

    def fixed_candidate(self, target: Target) -> Candidate | None:
        """Give the attack that is the same for every defense, if there is one.

        The harness asks it first and does not charge it. That gives paired accuracies and detection rates on one set
        of texts.

        Args:
            target: The example, which here may also be one that the defense misclassifies.

        Returns:
            Edits or a whole text, or None if the attack depends on the defense's answers.
        """
        return None

    def expected_queries(self, words: float) -> float:
        """Roughly the queries for a text of this many words. It only feeds estimates of time."""
        return _TYPICAL_QUERIES_PER_WORD * words
