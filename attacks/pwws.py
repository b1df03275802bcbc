"""PWWS, the probability weighted word saliency attack."""

from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

import bench
from bench import Context, Edit, Prediction, Probe, ProposalAnswer, Resource, Search, Tagger, Target, WordNet

from .words import Sentence, WordAttack, argsort_descending, ball_edits, wordnet_synonyms

_QUERIES_PER_WORD = 5.5  # ours: a rough figure, for estimates of time
_NO_CHANGE = Edit(0, 0, "")


class Move(NamedTuple):
    """The best edit of one kind at a position, and how far it alone lowers the label's probability."""

    position: int
    edit: Edit | None
    gain: float


@bench.register("pwws")
class Pwws(WordAttack):
    """Swap in WordNet synonyms, ordered by word saliency times effect (Ren et al., 2019).

    Paper: https://www.aclweb.org/anthology/P19-1103/
    """

    title = "PWWS"
    paper = "https://www.aclweb.org/anthology/P19-1103/"
    version = 2

    def resources(self) -> Sequence[Resource]:
        return [] if self.has_word_ball else [WordNet(), Tagger()]

    def load(self, context: Context) -> None:
        if self.has_word_ball:
            return
        self._tagger = Tagger()
        # Both read their files on first use, which should not fall inside a search.
        self._tagger.parts(["ready"])
        WordNet().lemmas("ready")

    def expected_queries(self, words: float) -> float:
        return _QUERIES_PER_WORD * words

    def search(self, target: Target) -> Search:
        if self.is_futile(target):
            return
        sentence = Sentence.of(self.starting_text(target), rebuilt=self.options.copies("text"))
        original, unknowns = yield from sentence.probe_unknowns()
        saliency = original[target.label] - unknowns.probs[:, target.label]
        weights = np.exp(saliency - saliency.max())  # the softmax, up to a factor that changes no order
        moves = yield from self.moves(sentence, target, original[target.label])
        priorities = [weights[move.position] * move.gain for move in moves]

        edits: list[Edit] = []
        for index in argsort_descending(priorities):
            edit = moves[index].edit
            if edit is None:  # a word without synonyms still costs a query, as in the published algorithm
                yield sentence.proposal(edits)
                continue
            answer: ProposalAnswer = yield sentence.proposal([*edits, edit])
            if not (self.adapts and answer.illegal[0]):
                edits.append(edit)
            elif edits:  # there may be room for it in place of the last edit
                yield sentence.proposal([*edits[:-1], edit])

    def moves(self, sentence: Sentence, target: Target, original: float) -> Generator[Probe, Any, list[Move]]:
        """The best substitute of each editable word. `original` is the unedited text's probability of the label."""
        substitutions, unread = self._substitutions(sentence, target)
        probed: list[Edit] = []
        for edits in substitutions.values():
            if edits:
                # The unchanged text follows each word's synonyms, and a randomised defense answers it afresh.
                probed += [*edits, _NO_CHANGE]

        variants = sentence.text.variants(probed)
        answer: Prediction = yield Probe(variants, unread=unread, candidates=True, rejections=False)
        label_probs = answer.probs[:, target.label].tolist()

        moves = []
        start = 0
        for position, edits in substitutions.items():
            if not edits:
                moves.append(Move(position, edit=None, gain=0))
                continue
            end = start + len(edits)
            edited = label_probs[start:end]
            unchanged = label_probs[end]
            lowest = min(edited)
            moves.append(Move(position, edits[edited.index(lowest)], gain=unchanged - lowest))
            start = end + 1
        return moves

    def _substitutions(self, sentence: Sentence, target: Target) -> tuple[dict[int, list[Edit]], int]:
        """The legal edits of each editable word by position, and the queries that go to other words' synonyms."""
        ball = self.ball(target)
        if ball is not None:
            by_word = [self.legal(target, ball_edits(ball, word)) for word in sentence.words]
            return {position: edits for position, edits in enumerate(by_word) if edits}, 0

        fragments = self.options.copies("fragments")
        parts = self._tagger.parts(sentence.lowered)
        substitutions = {}
        unread = 0
        for position, word in enumerate(sentence.lowered):
            synonyms = wordnet_synonyms(word, parts[position], fragments)
            if sentence.editable(position):
                edits = [sentence.edit(position, synonym) for synonym in synonyms]
                substitutions[position] = self.legal(target, edits)
            elif synonyms:
                # The published algorithm also scores the synonyms of words that it never edits.
                unread += len(synonyms) + 1
        return substitutions, unread
