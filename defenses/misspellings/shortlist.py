"""For a written word, the vocabulary words that it may stand for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

FARTHEST, LENGTH = 2, 12
#: Distance (3) × difference in length (5) × same first and last letters (2) × no foreign letter (2), and "copy".
KINDS = 61
COPY_KIND = KINDS - 1
EMPTY = -1
_AT_ONCE, _REMEMBERED, _BINS = 1024, 400_000, 32


def letter_counts(words: Sequence[str]) -> NDArray[np.int64]:
    """Words × letters. Other alphabets share the columns of the English one."""
    codes = np.frombuffer("".join(words).encode("utf-32-le"), dtype=np.uint32) % _BINS
    owners = np.repeat(np.arange(len(words)), [len(word) for word in words])
    return np.bincount(owners * _BINS + codes, minlength=len(words) * _BINS).reshape(len(words), _BINS)


def kind_costs() -> NDArray[np.int64]:
    """How unlike a typo each kind is: its edits, and one more each for a changed end and a foreign letter."""
    distance, _, ends, letters = np.unravel_index(np.arange(COPY_KIND), (3, 5, 2, 2))
    return np.append(distance + (1 - ends) + (1 - letters), FARTHEST + 1)


class _Shapes:
    def __init__(self, words: Sequence[str]) -> None:
        self.lengths = np.array([len(word) for word in words])
        self.ends = np.array([ord(word[0]) << 21 | ord(word[-1]) for word in words])
        self.letters = letter_counts(words).astype(np.int8)


class Shortlists:
    """Looks up a word's likeliest readings within two edits. The first is always "copy", numbered after the words."""

    def __init__(self, vocabulary: Sequence[str]) -> None:
        self._vocabulary, self._shapes = vocabulary, _Shapes(vocabulary)
        self._known: dict[str, NDArray[np.int32]] = {}

    def __call__(self, words: Sequence[str]) -> NDArray[np.int32]:
        """Words × (index in the vocabulary, kind of difference) × readings."""
        if len(self._known) > _REMEMBERED:
            self._known.clear()
        new = [word for word in dict.fromkeys(words) if word not in self._known]
        for start in range(0, len(new), _AT_ONCE):
            batch = new[start : start + _AT_ONCE]
            self._known.update(zip(batch, self._look_up(batch), strict=True))
        return np.array([self._known[word] for word in words])

    def _look_up(self, words: Sequence[str]) -> NDArray[np.int32]:
        from rapidfuzz.distance import OSA
        from rapidfuzz.process import cdist

        distances = cdist(words, self._vocabulary, scorer=OSA.distance, score_cutoff=FARTHEST, dtype=np.uint8)
        rows, found = np.divmod(np.flatnonzero(distances <= FARTHEST), distances.shape[1])
        own, theirs = _Shapes(words), self._shapes
        traits = (
            distances[rows, found],
            theirs.lengths[found] - own.lengths[rows] + FARTHEST,
            theirs.ends[found] == own.ends[rows],
            (theirs.letters[found] >= own.letters[rows]).all(axis=1),
        )
        kinds = np.ravel_multi_index(traits, (3, 5, 2, 2))
        # The vocabulary is in order of frequency, so among equal costs the commoner word stays.
        order = np.lexsort((found, kind_costs()[kinds], rows))
        places = 1 + np.arange(len(rows)) - np.searchsorted(rows, rows)
        kept = places < LENGTH
        lists = np.full((len(words), 2, LENGTH), EMPTY, dtype=np.int32)
        lists[:, :, 0] = len(self._vocabulary), COPY_KIND
        lists[rows[kept], :, places[kept]] = np.column_stack([found, kinds])[order][kept]
        return lists
