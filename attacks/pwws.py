"""PWWS, the probability weighted word saliency attack of Ren et al. (2019)."""

from collections.abc import Generator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

import bench
from bench import Context, Edit, Prediction, Probe, Resource, Search, Tagger, Target, WordNet

from .words import Sentence, WordOptions, by_falling, wordnet_synonyms


class Move(NamedTuple):
    """The best edit of one kind at a position, and how far it alone lowers the label's probability."""

    position: int
    edit: Edit | None
    gain: float


@bench.register("pwws")
class Pwws(bench.Attack):
    """Swap in WordNet synonyms, ordered by word saliency times effect (Ren et al., 2019)."""

    edit_level = "word"
    Options = WordOptions
    options: WordOptions

    def resources(self) -> Sequence[Resource]:
        return [WordNet(), Tagger()]

    def load(self, context: Context) -> None:
        self._tagger = Tagger()
        self._tagger.parts(["ready"])
        WordNet().lemmas("ready")

    def expected_queries(self, words: float) -> float:
        return 5.5 * words

    def search(self, target: Target) -> Search:
        sentence = Sentence.of(target.text, self.options.copies("text"))
        if not sentence.words:
            return
        original, unknowns = yield from sentence.probe_unknowns()
        saliency = original[target.label] - unknowns.probs[:, target.label]
        weights = np.exp(saliency - saliency.max())
        moves = yield from self.moves(sentence, target.label, original[target.label])
        edits: list[Edit] = []
        for index in by_falling([weights[move.position] * move.gain for move in moves]):
            # A word without synonyms still costs a query, as in the published algorithm.
            edits += filter(None, [moves[index].edit])
            yield sentence.proposal(edits)

    def moves(self, sentence: Sentence, label: int, original: float) -> Generator[Probe, Any, list[Move]]:
        """The best synonym of each editable word."""
        parts, fragments = self._tagger.parts(sentence.lowered), self.options.copies("fragments")
        synonyms = [wordnet_synonyms(w, part, fragments) for w, part in zip(sentence.lowered, parts, strict=True)]
        editable = [index for index in range(len(sentence)) if sentence.editable(index)]
        # Each word's synonyms are followed by the unchanged text, which a randomised defense answers afresh.
        groups = [
            [*(sentence.edit(i, new) for new in synonyms[i]), Edit(0, 0, "")] if synonyms[i] else [] for i in editable
        ]
        # The published algorithm also scores the synonyms of words that it never edits.
        unread = sum(len(found) + 1 for index, found in enumerate(synonyms) if found and not sentence.editable(index))
        variants = sentence.text.variants([edit for group in groups for edit in group])
        answer: Prediction = yield Probe(variants, unread=unread, candidates=True)
        moves = []
        for position, group, end in zip(editable, groups, accumulate(map(len, groups)), strict=True):
            if group:
                *scores, unchanged = answer.probs[end - len(group) : end, label].tolist()
                moves.append(Move(position, group[scores.index(min(scores))], unchanged - min(scores)))
            else:
                moves.append(Move(position, None, 0))
        return moves
