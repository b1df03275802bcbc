"""TextFooler, in the form that OpenAttack gives it."""

from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

import bench
from bench import (
    MINILM,
    Consult,
    Context,
    Edit,
    HubModel,
    Prediction,
    Probe,
    Proposal,
    ProposalAnswer,
    Resource,
    Search,
    Tagger,
    Target,
)

from .words import (
    Sentence,
    WordAttack,
    WordOptions,
    argsort_descending,
    ball_edits,
    importance,
    openattack_tokens,
    wordnet_synonyms,
)

WINDOW = 15  # tokens whose similarity is measured, as in OpenAttack
SHORT_THRESHOLD = 0.1  # the cosine that a text shorter than the window must reach, as in OpenAttack
_IMPORTANCE_FLOOR = -1  # words at or below it are skipped, as in OpenAttack
_TAGGING_RADIUS = 4  # tokens tagged on each side of a new word, as in OpenAttack
_MAX_TOKENS_TAGGED_WHOLE = 10  # as in OpenAttack
_NEIGHBOURS = 50  # counter-fitted neighbours of a word, as in the authors' code
_MIN_NEIGHBOUR_COSINE = 0.5  # as in the authors' code
_CACHED_WORDS = 100_000  # ours


def window(index: int, length: int, wraps: bool = False) -> slice:
    """Fifteen of a text's `length` tokens, centred on `index` and shifted inwards at the edges.

    In a shorter text OpenAttack's start can be negative and wrap around to the end, which `wraps` reproduces.
    """
    half = WINDOW // 2
    last_start = length - WINDOW
    if length >= WINDOW:
        start = min(max(index - half, 0), last_start)
        return slice(start, start + WINDOW)
    if wraps and index >= half:
        return slice(last_start, length)
    return slice(0, length)


class _Slot(NamedTuple):
    """The word that is being replaced."""

    #: The text's lower-cased tokens, with the edits made so far.
    tokens: list[str]
    position: int
    part_of_speech: str
    synonyms: list[str]

    def tokens_with(self, choice: int) -> list[str]:
        """The tokens, with synonym number `choice` in the word's place."""
        tokens = self.tokens.copy()
        tokens[self.position] = self.synonyms[choice]
        return tokens


@bench.register("textfooler")
class TextFooler(WordAttack):
    """Replace important words with synonyms that keep meaning and part of speech (Jin et al., 2020).

    Paper: https://arxiv.org/abs/1907.11932
    """

    title = "TextFooler"
    paper = "https://arxiv.org/abs/1907.11932"
    version = 2

    class Options(WordOptions):
        synonyms: Literal["wordnet", "counter-fitted"] = "wordnet"
        """WordNet, as behind the published tables, or the 50 counter-fitted neighbours of the original."""
        encoder: str = MINILM
        """The sentence encoder, whose states are mean-pooled."""
        threshold: float = Field(default=0.5, ge=-1, le=1)
        """The least cosine of the 15 tokens around an edit, before and after it."""
        precision: Literal["fp32", "bf16"] = bench.quiet_field("fp32")
        """Of the sentence encoder. bf16 is faster where the device has it."""

    options: Options

    def resources(self) -> Sequence[Resource]:
        if self.has_word_ball:
            return [Tagger(), HubModel(self.options.encoder)]
        source = bench.WordNet() if self.options.synonyms == "wordnet" else bench.CounterFitted()
        return [source, Tagger(), HubModel(self.options.encoder)]

    def stand_ins(self) -> Sequence[str]:
        return [bench.SentenceSimilarity.stand_in(self.options.encoder)]

    def load(self, context: Context) -> None:
        self._tagger = Tagger()
        self._vectors = bench.CounterFitted()
        self._similarity = bench.SentenceSimilarity(self.options.encoder, context.device, self.options.precision)
        self._synonyms = lru_cache(maxsize=_CACHED_WORDS)(self._look_up_synonyms)
        # The tagger and the synonyms read their files on first use, which should not fall inside a search.
        (part,) = self._tagger.parts(["ready"])
        if not self.has_word_ball:
            self._synonyms("ready", part)

    def _look_up_synonyms(self, word: str, part: str) -> list[str]:
        if self.options.synonyms == "wordnet":
            return wordnet_synonyms(word, part, self.options.copies("fragments"))
        (neighbours,) = self._vectors.neighbours([word], _NEIGHBOURS, _MIN_NEIGHBOUR_COSINE)
        return neighbours or []

    def search(self, target: Target) -> Search:
        if self.is_futile(target):
            return
        sentence = Sentence.of(self.starting_text(target), rebuilt=self.options.copies("text"))
        original, unknowns = yield from sentence.probe_unknowns()
        # A randomised defense may answer this query wrongly. RMLM's copy then searches away from the wrong label.
        label = int(original.argmax()) if self.options.copies("drawn-label") else target.label
        importances = importance(original, unknowns, label)
        parts = self._tagger.parts(sentence.lowered)

        kept: dict[int, Edit] = {}
        for position in argsort_descending(importances):
            if importances[position] <= _IMPORTANCE_FLOOR:
                continue
            substitutions = self._substitutions(sentence, target, position, parts[position])
            if substitutions and self.adapts:
                substitutions = yield from _make_room(target, kept, substitutions)
            if not substitutions:
                continue
            edits = list(kept.values())
            tokens = [kept[index].new.lower() if index in kept else word for index, word in enumerate(sentence.lowered)]
            slot = _Slot(tokens, position, parts[position], [edit.new.lower() for edit in substitutions])
            variants = sentence.text.variants(substitutions, after=edits)
            answer: Prediction = yield Probe(variants, candidates=True, rejections=False)

            flipping = np.flatnonzero(answer.probs.argmax(axis=1) != label).tolist()
            choice = yield from self._most_similar(slot, flipping)
            flipped = choice is not None
            if not flipped:
                choice = yield from self._most_damaging(slot, answer.probs[:, label].tolist(), original[label])
            if choice is None:
                continue
            # Only a proposal shows whether the whole text is still similar enough to build on.
            if flipped or self._min_similarity is not None:
                proposed: ProposalAnswer = yield sentence.proposal([*edits, substitutions[choice]])
                if self.adapts and proposed.illegal[0]:
                    continue
            kept[position] = substitutions[choice]

    @property
    def _min_similarity(self) -> float | None:
        return self.setting.threat.options.min_similarity if self.adapts else None

    def _substitutions(self, sentence: Sentence, target: Target, position: int, part: str) -> list[Edit]:
        """The edits of one word that are legal on their own."""
        ball = self.ball(target)
        if ball is not None:
            return self.legal(target, ball_edits(ball, sentence.words[position]))
        if not sentence.editable(position):
            return []
        synonyms = self._synonyms(sentence.lowered[position], part)
        return self.legal(target, [sentence.edit(position, synonym) for synonym in synonyms])

    def _most_damaging(
        self, slot: _Slot, label_probs: list[float], original: float
    ) -> Generator[Consult, Any, int | None]:
        """The synonym that lowers the label's probability furthest below `original`, among those that pass both tests.

        OpenAttack adds 1 to the probability for each failed test, which rules a synonym out. So the most damaging
        are tested one by one, and most need no test at all.
        """
        for choice in sorted(range(len(label_probs)), key=label_probs.__getitem__):
            if label_probs[choice] >= original:
                break
            passing = yield from self._most_similar(slot, [choice])
            if passing is not None:
                return passing
        return None

    def _most_similar(self, slot: _Slot, choices: list[int]) -> Generator[Consult, Any, int | None]:
        """Among the `choices` that pass the part-of-speech and similarity tests, the one that changes least."""
        choices = [choice for choice in choices if self._keeps_part_of_speech(slot, choice)]
        if not choices:
            return None
        around = window(slot.position, len(slot.tokens), wraps=self.options.copies("window"))
        before = " ".join(slot.tokens[around])
        pairs = [(before, " ".join(slot.tokens_with(choice)[around])) for choice in choices]
        cosines: list[float] = yield Consult(self._similarity, pairs)
        highest = max(cosines)
        if highest >= self._min_cosine(len(slot.tokens)):
            return choices[cosines.index(highest)]
        return None

    def _min_cosine(self, length: int) -> float:
        threshold = self.options.threshold
        # From its first short text on, OpenAttack keeps the short texts' threshold.
        if length < WINDOW or self.options.copies("threshold"):
            threshold = min(SHORT_THRESHOLD, threshold)
        floor = self._min_similarity
        return threshold if floor is None else max(threshold, floor)

    def _keeps_part_of_speech(self, slot: _Slot, choice: int) -> bool:
        """Whether the synonym is tagged as the word was. Nouns and verbs may stand for each other."""
        tokens = slot.tokens_with(choice)
        start = 0
        if len(tokens) > _MAX_TOKENS_TAGGED_WHOLE:
            start = max(slot.position - _TAGGING_RADIUS, 0)
            tokens = tokens[start : slot.position + _TAGGING_RADIUS + 1]
        if self.options.copies("text"):
            tokens = openattack_tokens(" ".join(tokens))
        part = self._tagger.parts(tokens)[slot.position - start]
        return part == slot.part_of_speech or {part, slot.part_of_speech} == {"noun", "verb"}


def _make_room(target: Target, kept: dict[int, Edit], edits: list[Edit]) -> Generator[Proposal, Any, list[Edit]]:
    """Those of `edits` that may join the kept ones. If none may, the last edit is first taken out of `kept`."""
    fitting = [edit for edit in edits if target.allows([*kept.values(), edit])]
    if fitting:
        return fitting
    yield Proposal([*kept.values(), edits[0]])  # skipped for free, but the record then shows which limit was met
    if kept:
        kept.popitem()
    return [edit for edit in edits if target.allows([*kept.values(), edit])]
