"""Neighbours among the counter-fitted word vectors of Mrkšić et al. (2016)."""

import json
import shutil
import zipfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.hashing import file_digest
from bench.core.limits import read_bytes
from bench.core.resource import Identity, Resource
from bench.resources.download import Unavailable, explain_stand_in, missing, provided, unpacked
from bench.resources.remote import WebFile

ARCHIVE = "synonyms/counter-fitted-vectors.txt.zip"
TABLES = ("synonyms/counterfitted_top8_dne.json.gz", "synonyms/counterfitted_top8_jia.json.gz")
#: The repository's README at this commit names the file. Its checksum is not known, so `SHAPE` checks it.
OFFICIAL_FILE = WebFile(
    "https://raw.githubusercontent.com/nmrksic/counter-fitting/8cf3cf4db1074f2f80ecf728e6af68347c3b3d02/"
    "word_vectors/counter-fitted-vectors.txt.zip"
)
SHAPE = (65_713, 300)  # the official file's words and dimensions, against which a download is checked
_WORDS_PER_BLOCK = 1024  # ours: their cosines with all other words take 270 MB


class _Embedding(NamedTuple):
    row_of: dict[str, int]
    unit_vectors: NDArray[np.float32]

    def vectors_of(self, words: Sequence[str]) -> NDArray[np.float32]:
        return self.unit_vectors[[self.row_of[word] for word in words]]


@dataclass(frozen=True)
class CounterFitted(Resource):
    """The full vectors or, where they cannot be had, a table of each word's eight nearest in `PARRY_DATA`."""

    def identify(self) -> Identity:
        """Find or download the vectors.

        Returns:
            The checksum of the file in use, with a note if that is the stand-in table.

        Raises:
            InputError: Neither the vectors nor a table can be had.
        """
        stand_in = None if self._has_vectors() else "top-8 neighbour lists for the counter-fitted vectors"
        return Identity(file_digest(self._path), stand_in)

    def neighbours(
        self, words: Sequence[str], count: int, least_cosine: float, among: Collection[str] | None = None
    ) -> list[list[str] | None]:
        """Find each word's nearest other words.

        Args:
            words: The words to look up.
            count: The most neighbours to return for one word.
            least_cosine: The lowest cosine similarity of a neighbour. It does not narrow the stand-in table, which
                holds no cosines; all of its entries are above 0.75.
            among: The only words that may be neighbours. None allows all.

        Returns:
            For each word its neighbours, nearest first, or None if it has no vector.

        Raises:
            InputError: The file cannot be had, or is damaged.
        """
        if self._has_vectors():
            nearest = _nearest_by_cosine(_embedding(self._path), words, count, least_cosine, among)
        else:
            nearest = _nearest_in_table(_table(self._path), words, count, among)
        return [nearest.get(word) for word in words]

    def words(self) -> list[str]:
        """List the words that have a vector, or an entry in the stand-in table."""
        return list(_embedding(self._path).row_of if self._has_vectors() else _table(self._path))

    def vectors(self, words: Sequence[str]) -> NDArray[np.float32] | None:
        """Give a unit vector for each of some of the `words()`, or None if only the stand-in table is at hand."""
        return _embedding(self._path).vectors_of(words) if self._has_vectors() else None

    def _has_vectors(self) -> bool:
        return self._path.suffix == ".zip"

    @cached_property
    def _path(self) -> Path:
        try:
            return provided(ARCHIVE) or unpacked(ARCHIVE, OFFICIAL_FILE, _keep_if_complete)
        except Unavailable as error:
            table = provided(*TABLES)
            if table is None:
                raise missing("the counter-fitted vectors", error, f"{ARCHIVE} or {TABLES[0]}") from None
            explain_stand_in(error)
            return table


def _nearest_in_table(
    table: dict[str, list[str]], words: Sequence[str], count: int, among: Collection[str] | None
) -> dict[str, list[str]]:
    nearest = {}
    for word in words:
        if word in table:
            allowed = [other for other in table[word] if among is None or other in among]
            nearest[word] = allowed[:count]
    return nearest


def _nearest_by_cosine(
    embedding: _Embedding, words: Sequence[str], count: int, least_cosine: float, among: Collection[str] | None
) -> dict[str, list[str]]:
    if among is None:
        candidates = list(embedding.row_of)
        candidate_vectors = embedding.unit_vectors
    else:
        candidates = [word for word in embedding.row_of if word in among]
        candidate_vectors = embedding.vectors_of(candidates)

    known_words = [word for word in words if word in embedding.row_of]
    nearest = {}
    for start in range(0, len(known_words), _WORDS_PER_BLOCK):
        block = known_words[start : start + _WORDS_PER_BLOCK]
        block_cosines = embedding.vectors_of(block) @ candidate_vectors.T
        for word, cosines in zip(block, block_cosines, strict=True):
            close = np.flatnonzero(cosines >= least_cosine)
            ranked = close[np.argsort(-cosines[close], kind="stable")]
            best = [candidates[index] for index in ranked[: count + 1]]  # one more, as the word itself may be there
            nearest[word] = [other for other in best if other != word][:count]
    return nearest


def _keep_if_complete(download: Path, path: Path) -> None:
    try:
        is_complete = _read_embedding(download).unit_vectors.shape == SHAPE
    except InputError:
        is_complete = False
    if not is_complete:
        raise Unavailable(f"{OFFICIAL_FILE.url} is not the expected file, and was discarded")
    # Only its owner may read pooch's download. A copy has the usual permissions, which a shared cache needs.
    shutil.copyfile(download, path)


@cache
def _table(path: Path) -> dict[str, list[str]]:
    try:
        return dict(json.loads(read_bytes(path)))
    except (ValueError, TypeError):
        raise InputError(f"{path} is not a JSON table from words to lists of neighbours. Copy it again.") from None


def _read_embedding(path: Path) -> _Embedding:
    vector_of = {}
    try:
        with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as lines:
            for line in lines:
                word, *values = line.split()
                vector_of[word.decode()] = np.array(values, dtype=np.float32)
        vectors = np.stack(list(vector_of.values()))
    except (zipfile.BadZipFile, ValueError, IndexError) as error:
        raise InputError(f"{path} is not a zip file of word vectors ({error}). Download it again.") from None
    row_of = {word: row for row, word in enumerate(vector_of)}
    return _Embedding(row_of, vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


_embedding = cache(_read_embedding)
