"""A dictionary spell checker in front of the victim, the baseline of Nighojkar (2021)."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version

import numpy as np

from bench import Context, Defense, Identity, Resource, register

from .rewriting import WordRewriter, visible_before

_FARTHEST = 2


def _letter_bits(words: Iterable[str]) -> list[int]:
    return [sum({1 << (ord(letter) % 32) for letter in word}) for word in words]


class Speller:
    """Finds the commonest dictionary word at the least Damerau–Levenshtein distance, up to 2; ties go alphabetically.

    These are pyspellchecker's candidates. It generates every string two edits away, which takes up to seconds a
    word; this compares only with dictionary words of about the same length and letters.
    """

    def __init__(self, counts: Mapping[str, int]) -> None:
        self._known = counts
        self._words = sorted(counts, key=lambda word: (len(word), word))
        self._lengths = np.array([len(word) for word in self._words])
        self._letters = np.array(_letter_bits(self._words), dtype=np.uint32)

    def correct(self, word: str) -> str:
        from rapidfuzz import process
        from rapidfuzz.distance import DamerauLevenshtein

        if word in self._known:
            return word
        start, end = np.searchsorted(self._lengths, [len(word) - _FARTHEST, len(word) + _FARTHEST + 1])
        own, theirs = np.uint32(_letter_bits([word])[0]), self._letters[start:end]
        # An edit brings in at most one new letter and removes at most one.
        near = (np.bitwise_count(theirs & ~own) <= _FARTHEST) & (np.bitwise_count(~theirs & own) <= _FARTHEST)
        shortlist = [self._words[index] for index in (start + np.flatnonzero(near)).tolist()]
        found = process.extract(word, shortlist, scorer=DamerauLevenshtein.distance, score_cutoff=_FARTHEST, limit=None)
        return min(((distance, -self._known[other], other) for other, distance, _ in found), default=(0, 0, word))[2]


@dataclass(frozen=True)
class EnglishDictionary(Resource):
    """The word counts that ship with pyspellchecker."""

    def identify(self) -> Identity:
        return Identity(f"pyspellchecker-{version('pyspellchecker')}")


@cache
def english_speller() -> Speller:
    from spellchecker import SpellChecker

    return Speller(SpellChecker(language="en").word_frequency.dictionary)


@register("spellcheck")
class Spellcheck(Defense):
    """Replace each unknown word with the commonest dictionary word within two edits."""

    def resources(self) -> Sequence[Resource]:
        return [EnglishDictionary()]

    def load(self, context: Context) -> None:
        self._rewriter = WordRewriter(english_speller().correct)

    def rewrite(self, texts: Sequence[str], seeds: Sequence[int]) -> list[str]:
        return self._rewriter(texts)

    def visible(self, text: str) -> str:
        return visible_before(self.victim, text)
