"""The fair verdict on a randomised defense. docs/results.md gives the reasons for it.

The clean text and the attack's texts are held to one standard: a vote among fresh draws.
"""

from collections.abc import Generator
from typing import Any, NamedTuple

from bench.core.hashing import derive_seed, seed_series
from bench.core.reading import Reading
from bench.evaluation.queries import Query
from bench.evaluation.screening import NO_SCREENING, Screening

# All of these are ours. A text that errs on 30% of its draws wins one vote in a hundred.
MAX_DRAWS = 31  # in one vote
DECISIVE_LEAD = 8  # a vote ends early once one side leads by this many draws
MAX_CONFIRMATIONS = 4  # texts of one search that get a vote
FIRST_SCREENING_LEAD = 4  # of wrong draws over right ones, which a hit needs in order to get a vote
SCREENING_LEAD_STEP = 2  # added after each vote that a text of this search has lost
SCREENING_DEFICIT = 2  # of wrong draws behind right ones, at which a hit is dropped

Voting = Generator[Query, Any, bool]


class _Tally(NamedTuple):
    """The draws of one text. `against` holds the wrong ones, and rejections too where they do not abstain."""

    right: int = 0
    against: int = 0
    drawn: int = 0

    @property
    def lead(self) -> int:
        """How far the draws against the true class are ahead."""
        return self.against - self.right


def is_correct(text: str, label: int, stream: int) -> Voting:
    """Whether most draws of a clean text are right. A rejection is not right."""
    tally = yield from _draw(text, label, stream, -DECISIVE_LEAD, DECISIVE_LEAD, rejections_abstain=False)
    return tally.lead < 0


def is_confirmed(text: str, label: int, stream: int) -> Voting:
    """Whether wrong draws outnumber right ones. Rejections abstain. No draw of `stream` may have chosen the text."""
    tally = yield from _draw(text, label, stream, -DECISIVE_LEAD, DECISIVE_LEAD, rejections_abstain=True)
    return tally.lead > 0


class Confirmer:
    """Judges the hits of one search. Few get a vote, since among many votes luck would win one.

    A hit is screened first, on draws of its own. Screening is part of choosing the text, so its draws never count
    in the vote, and may be estimates if the search's own are.
    """

    def __init__(self, label: int, stream: int, screening: Screening = NO_SCREENING) -> None:
        self._screening = screening
        self._label = label
        self._stream = stream
        self._outvoted: set[str] = set()

    @property
    def has_votes_left(self) -> bool:
        return len(self._outvoted) < MAX_CONFIRMATIONS

    def confirm(self, text: str, position: int) -> Voting:
        """Whether the hit at query number `position` is confirmed."""
        if text in self._outvoted or not self.has_votes_left:
            return False
        if not (yield from self._passes_screening(text, position)):
            return False
        if (yield from is_confirmed(text, self._label, derive_seed("confirm", self._stream, position))):
            return True
        self._outvoted.add(text)
        return False

    def _passes_screening(self, text: str, position: int) -> Voting:
        stream = derive_seed("screen", self._stream, position)
        needed_lead = FIRST_SCREENING_LEAD + SCREENING_LEAD_STEP * len(self._outvoted)
        tally = yield from _draw(
            text, self._label, stream, -SCREENING_DEFICIT, needed_lead, rejections_abstain=True, means=self._screening
        )
        # A text that is mostly rejected runs out of draws before it can build up a lead.
        is_mostly_wrong = tally.drawn == MAX_DRAWS and tally.against > 2 * tally.right
        return tally.lead >= needed_lead or is_mostly_wrong


def _draw(
    text: str,
    label: int,
    stream: int,
    lowest_lead: int,
    highest_lead: int,
    rejections_abstain: bool,
    means: Screening = NO_SCREENING,
) -> Generator[Query, Any, _Tally]:
    """Draw until the lead reaches either bound, or `MAX_DRAWS` are made."""
    reading = Reading(scores=False, exact=not means.is_on)
    tally = _Tally()
    while lowest_lead < tally.lead < highest_lead and tally.drawn < MAX_DRAWS:
        # The fewest draws that could end the vote, so that none is wasted.
        count = min(tally.lead - lowest_lead, highest_lead - tally.lead, MAX_DRAWS - tally.drawn)
        seeds = seed_series(stream, tally.drawn, count).tolist()
        answer = yield Query([text] * count, seeds, reading, means.arithmetic)
        right = int((answer.labels == label).sum())
        against = int(answer.fooled(label).sum()) if rejections_abstain else count - right
        tally = _Tally(tally.right + right, tally.against + against, tally.drawn + count)
    return tally
