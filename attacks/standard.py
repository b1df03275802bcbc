"""The one attack that every defense faces under a bounded threat."""

from collections.abc import Generator, Sequence
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

import bench
from bench import Context, Proposal, Resource, Scored, Search, Setting, Sweep, Target

from .ball_search import AVERAGING_ROUNDS, BallSearch, average, ball_of, extend, propose, try_single_edits
from .beam import BeamOptions
from .characters.charmer import Charmer
from .characters.deepwordbug import DeepWordBug
from .characters.disguises import Homoglyph, Invisible, Leetspeak
from .characters.rounds import charmer_rounds
from .characters.textbugger import TextBugger
from .gradient import FirstOrder
from .gradient_search import Edits, GradientOptions, shortlist
from .pwws import Pwws
from .textfooler import TextFooler
from .typos import SwapDrop2

TRANSFER_TRIES = 3  # how often a randomised defense is sent the undefended victim's text; ours


@bench.register("standard")
class Standard(BallSearch):
    """A cascade: every text of the ball while that is affordable, then gradient, beam, transfer and averaging searches.

    It is ours, after AutoAttack (Croce and Hein, 2020): https://arxiv.org/abs/2003.01690
    """

    title = "Standard cascade"
    paper = "https://arxiv.org/abs/2003.01690"
    version = 2

    class Options(BeamOptions, GradientOptions):
        checks: int = Field(default=50, ge=1)
        """The gradient search's candidates that are tried by real queries at each radius."""
        parents: int = Field(default=3, ge=1)
        """Its best texts of one radius, at which the next takes gradients, and as many of the other searches'."""
        affordable: int = Field(default=50_000, ge=1)
        """The most texts of one ball that are tried one by one on a deterministic defense."""
        affordable_randomized: int = Field(default=2000, ge=1)
        """The same on a randomised defense, where trying every text proves nothing."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        return {"screen": "auto"}

    @cached_property
    def _fallbacks(self) -> list[bench.Attack]:
        """The searches for a threat whose texts cannot be listed. Under a ball there are none.

        They share any query budget, so the cheap ones come first, and among those the ones that edit whole words.
        """
        setting = self.setting
        if isinstance(setting.threat, bench.BallThreat):
            return []
        white_box = [FirstOrder.make(setting)] if self.access == "gradients" else []
        by_words = [kind.make(setting) for kind in (Pwws, TextFooler)]
        by_typos = [DeepWordBug.make(setting), TextBugger.make(setting), SwapDrop2.make(setting, {"search": "worst"})]
        by_rounds = [kind.make(setting) for kind in (Leetspeak, Invisible, Homoglyph, Charmer)]
        return [*white_box, *by_words, *by_typos, *by_rounds]

    @property
    def access(self) -> Literal["scores", "gradients"]:  # type: ignore[override]
        return "gradients" if self.setting.victim.has_gradients() else "scores"

    def inapplicable(self) -> str | None:
        return bench.Attack.inapplicable(self)  # unlike the other searches of a ball, it suits every threat

    def resources(self) -> Sequence[Resource]:
        return [resource for attack in self._fallbacks for resource in attack.resources()]

    def stand_ins(self) -> Sequence[str]:
        return list(dict.fromkeys(note for attack in self._fallbacks for note in attack.stand_ins()))

    def needs_english(self) -> bool:
        return any(attack.needs_english() for attack in self._fallbacks)

    def uses_baseline(self) -> bool:
        return True

    def audits_itself(self) -> bool:
        return not self._fallbacks

    def load(self, context: Context) -> None:
        for attack in self._fallbacks:
            attack.load(context)

    def expected_queries(self, words: float) -> float:
        if self._fallbacks:
            return sum(attack.expected_queries(words) for attack in self._fallbacks) / 2
        return min(sum(self.typical_layers(words)), self.options.affordable) / 2

    def search(self, target: Target) -> Search:
        ball = target.ball
        if ball is None:
            for attack in self._fallbacks:
                yield from attack.search(target)
            yield from _transfer(target)
            return

        # One radius at a time, so that a hit has the fewest edits that any of the searches needs.
        options = self.options
        affordable = options.affordable_randomized if target.randomized else options.affordable
        keep = max(options.width, AVERAGING_ROUNDS[0][0])
        guided: list[Edits] = [()]
        if ball.size(1) > affordable:
            guided = yield from self._follow_gradients(target, 1, guided, [])
        singles = best = yield from try_single_edits(target, affordable)
        for edits in range(1, ball.radius + 1):
            affordable -= ball.size(edits)
            is_swept = affordable >= 0
            if edits > 1 and is_swept:
                best = yield Sweep(edits, keep)
            elif edits > 1:
                guided = yield from self._follow_gradients(target, edits, guided, best)
                best = yield from extend(target, best[: options.width], singles, options.breadth)
            needs_transfer = target.randomized or not is_swept
            if needs_transfer and target.baseline and target.baseline.radius == edits:
                yield from _transfer(target)
            if target.randomized:
                best = yield from average(target, best)
            if edits == 1:
                singles = best
        if affordable < 0 and self._edits_characters:
            yield from charmer_rounds(target, ball)

    @property
    def _edits_characters(self) -> bool:
        threat = self.setting.threat
        return isinstance(threat, bench.BallThreat) and threat.edit_level == "character"

    def _follow_gradients(
        self, target: Target, edits: int, guided: list[Edits], best: Sequence[Scored]
    ) -> Generator[Any, Any, list[Edits]]:
        """Try texts of this many edits, and return the best of them.

        Their parents are the other searches' `best`, and also this search's own, `guided`, which owe nothing to scores
        that may be hidden. Those are brought through the radii that were swept without any query.
        """
        if self.access != "gradients":
            return []
        options = self.options
        single_edits = ball_of(target).single_edits()
        while guided and len(guided[0]) < edits - 1:
            guided = (yield from shortlist(target, single_edits, guided, options))[: options.parents]
        parents = dict.fromkeys([*guided, *(candidate.edits for candidate in best[: options.parents])])
        children = yield from shortlist(target, single_edits, list(parents), options)
        tried = yield from propose(target, children)
        return [candidate.edits for candidate in tried[: options.parents]]


def _transfer(target: Target) -> Search:
    """The text that fooled the undefended victim."""
    text = target.baseline.verified_adversarial if target.baseline else None
    if text is not None:
        yield Proposal(*[text] * (TRANSFER_TRIES if target.randomized else 1))
