"""Attacks that do not trust the defense's scores."""

import re
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np
from pydantic import Field

import bench
from bench import Context, Edit, Prediction, Probe, Proposal, Resource, Search, Tagger, Target, WordNet

from .words import Sentence, wordnet_synonyms

_AT_ONCE = 10


@bench.register("transfer")
class Transfer(bench.Attack):
    """Replay the texts that fooled the undefended victim."""

    audit_role = "transfer"

    class Options(bench.Attack.Options):
        sources: str = "pwws+textfooler"
        """The attacks that make the texts, joined by +."""
        tries: int = Field(default=5, ge=1)
        """How often a randomised defense is sent each text."""

    options: Options

    def source_attacks(self) -> Sequence[str]:
        return re.split(r"(?<!\+)\+(?=[^\d+])", self.options.sources)

    def expected_queries(self, words: float) -> float:
        return len(self.source_attacks())

    def fixed_candidate(self, target: Target) -> str | None:
        return next((record.adversarial for record in target.transferred if record.adversarial is not None), None)

    def search(self, target: Target) -> Search:
        # Where the victim was wrong to begin with, the clean text is what fooled it.
        found = [r.text if r.outcome == "skipped" else r.adversarial for r in target.transferred]
        edits = {r.adversarial: r.edits for r in target.transferred if target.text.apply(r.edits) == r.adversarial}
        candidates = [edits.get(text, text) for text in dict.fromkeys(found) if text is not None]
        yield Proposal(*candidates * (self.options.tries if target.randomized else 1))


@bench.register("resubmit")
class Resubmit(bench.Attack):
    """Send the clean text again and again. It is the control: whatever it wins is luck."""

    audit_role, expects_candidates = "resubmit", False

    class Options(bench.Attack.Options):
        tries: int = Field(default=100, ge=1)
        """How often the text is sent."""

    options: Options

    def expected_queries(self, words: float) -> float:
        return self.options.tries

    def search(self, target: Target) -> Search:
        yield Proposal(*[()] * self.options.tries)


@bench.register("hard-label")
class HardLabel(bench.Attack):
    """Seeing labels alone, swap in random synonyms until the label changes, then undo what is not needed."""

    edit_level, audit_role = "word", "hard-label"

    class Options(bench.Attack.Options):
        tries: int = Field(default=100, ge=1)
        """Random texts. They change more and more words, up to all that the budget allows."""

    options: Options

    def resources(self) -> Sequence[Resource]:
        return [WordNet(), Tagger()]

    def load(self, context: Context) -> None:
        self._tagger = Tagger()

    def expected_queries(self, words: float) -> float:
        return self.options.tries / 2 + words / 2

    def search(self, target: Target) -> Search:
        sentence, rng, tries = Sentence.of(target.text, False), np.random.default_rng(target.seed), self.options.tries
        tagged = enumerate(zip(sentence.lowered, self._tagger.parts(sentence.lowered), strict=True))
        choices = [(i, found) for i, pair in tagged if sentence.editable(i) and (found := wordnet_synonyms(*pair))]
        most = int(min(len(choices), self.options.edit_limit(len(sentence))))

        def scrambled(number: int) -> list[Edit]:
            picked = [choices[i] for i in rng.choice(len(choices), 1 + number * most // tries, replace=False)]
            return [sentence.edit(index, found[rng.integers(len(found))]) for index, found in picked]

        for start in range(0, tries if most else 0, _AT_ONCE):
            batch = [scrambled(number) for number in range(start, min(start + _AT_ONCE, tries))]
            answer: Prediction = yield Probe([target.text.apply(edits) for edits in batch], candidates=True)
            for index in np.flatnonzero(answer.fooled(target.label))[:1]:
                fewest = yield from _undone(target, batch[index])
                # Under a randomised defense, luck may have undone too much.
                yield Proposal(*dict.fromkeys([tuple(fewest), tuple(batch[index])]))


def _undone(target: Target, edits: list[Edit]) -> Generator[Probe, Any, list[Edit]]:
    for edit in list(edits):
        if fewer := [other for other in edits if other != edit]:
            answer: Prediction = yield Probe([target.text.apply(fewer)])
            edits = fewer if answer.fooled(target.label)[0] else edits
    return edits
