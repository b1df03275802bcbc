"""TextFooler: Jin et al. (2020), "Is BERT Really Robust?", in the form that OpenAttack gives it."""

from collections.abc import Generator, Sequence
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from pydantic import Field

import bench
from bench import MINILM, Consult, Context, Edit, HubModel, Prediction, Probe, Resource, Search, Tagger, Target

from .words import Sentence, WordOptions, by_falling, importance, openattack_tokens, wordnet_synonyms

WINDOW = 15
#: What a text shorter than the window must reach.
SHORT_THRESHOLD = 0.1
_TAGGED_AROUND, _TAGGED_WHOLE = 4, 10
_NEIGHBOURS, _LEAST_COSINE = 50, 0.5


def window(index: int, length: int, wraps: bool = False) -> slice:
    """Fifteen tokens centred on `index`, shifted inwards at the edges.

    In a shorter text OpenAttack's start can be negative and wrap around to the end, which `wraps` reproduces.
    """
    half = WINDOW // 2
    start = min(max(index - half, 0), length - WINDOW)
    if start < 0 and not (wraps and index >= half):
        return slice(0, length)
    return slice(start, length if start < 0 else start + WINDOW)


@bench.register("textfooler")
class TextFooler(bench.Attack):
    """Replace important words with synonyms that keep meaning and part of speech (Jin et al., 2020)."""

    edit_level = "word"

    class Options(WordOptions):
        synonyms: Literal["wordnet", "counter-fitted"] = "wordnet"
        """WordNet, as behind the published tables, or the 50 counter-fitted neighbours of the original."""
        encoder: str = MINILM
        """The sentence encoder, whose states are mean-pooled."""
        threshold: float = Field(default=0.5, ge=-1, le=1)
        """The least cosine of the 15 tokens around an edit, before and after it."""

    options: Options

    def resources(self) -> Sequence[Resource]:
        source = bench.WordNet() if self.options.synonyms == "wordnet" else bench.CounterFitted()
        return [source, Tagger(), HubModel(self.options.encoder)]

    def stand_ins(self) -> Sequence[str]:
        return [bench.SentenceSimilarity.stand_in(self.options.encoder)]

    def load(self, context: Context) -> None:
        self._tagger, self._vectors = Tagger(), bench.CounterFitted()
        self._similarity = bench.SentenceSimilarity(self.options.encoder, context.device)
        self._synonyms = lru_cache(maxsize=100_000)(self._look_up)
        self._synonyms("ready", self._tagger.parts(["ready"])[0])

    def _look_up(self, word: str, part: str) -> list[str]:
        if self.options.synonyms == "wordnet":
            return wordnet_synonyms(word, part, self.options.copies("fragments"))
        return self._vectors.neighbours([word], _NEIGHBOURS, _LEAST_COSINE)[0] or []

    def search(self, target: Target) -> Search:
        sentence, label = Sentence.of(target.text, self.options.copies("text")), target.label
        if not sentence.words:
            return
        original, unknowns = yield from sentence.probe_unknowns()
        scores, parts = importance(original, unknowns, label), self._tagger.parts(sentence.lowered)
        tokens = list(sentence.lowered)
        edits: list[Edit] = []
        for index in by_falling(scores):
            if scores[index] <= -1 or not sentence.editable(index):
                continue
            if not (synonyms := self._synonyms(sentence.lowered[index], parts[index])):
                continue
            tries = [sentence.edit(index, new) for new in synonyms]
            answer: Prediction = yield Probe(sentence.text.variants(tries, after=edits), candidates=True)
            flips = np.flatnonzero(answer.probs.argmax(axis=1) != label).tolist()
            chosen = yield from self._best(sentence, tokens, index, parts[index], {i: synonyms[i] for i in flips})
            flipped = chosen is not None
            # A failed test adds 1 to a candidate's probability, which rules it out. So the likeliest are tested
            # one by one, and most need no test at all.
            for i in by_falling(-answer.probs[:, label]):
                if chosen is not None or answer.probs[i, label] >= original[label]:
                    break
                chosen = yield from self._best(sentence, tokens, index, parts[index], {i: synonyms[i]})
            if chosen is not None:
                tokens[index] = synonyms[chosen]
                edits.append(tries[chosen])
            if flipped:
                yield sentence.proposal(edits)

    def _best(
        self, sentence: Sentence, tokens: list[str], index: int, part: str, synonyms: dict[int, str]
    ) -> Generator[Consult, Any, int | None]:
        """The key of the synonym that keeps the text most similar, among those that pass both tests."""
        span = window(index, len(tokens), self.options.copies("window"))
        texts = {key: [*tokens[:index], new, *tokens[index + 1 :]] for key, new in synonyms.items()}
        fitting = [key for key, text in texts.items() if self._fits(text, index, part, sentence.rebuilt)]
        if not fitting:
            return None
        before = " ".join(tokens[span])
        cosines: list[float] = yield Consult(
            self._similarity, [(before, " ".join(texts[key][span])) for key in fitting]
        )
        # From its first short text on, OpenAttack keeps the short texts' threshold.
        short = len(tokens) < WINDOW or self.options.copies("threshold")
        least = min(SHORT_THRESHOLD, self.options.threshold) if short else self.options.threshold
        return fitting[cosines.index(max(cosines))] if max(cosines) >= least else None

    def _fits(self, tokens: list[str], index: int, part: str, rebuilt: bool) -> bool:
        """Whether the new word is tagged as the old one was. Nouns and verbs may stand for each other."""
        if len(tokens) > _TAGGED_WHOLE:
            start = max(index - _TAGGED_AROUND, 0)
            tokens, index = tokens[start : index + _TAGGED_AROUND + 1], index - start
        new = self._tagger.parts(openattack_tokens(" ".join(tokens)) if rebuilt else tokens)[index]
        return new == part or {new, part} <= {"noun", "verb"}
