"""GloVe word vectors (Pennington et al., 2014)."""

import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.errors import InputError
from bench.core.hashing import file_digest
from bench.core.resource import Identity, Resource
from bench.resources.download import Unavailable, cached, missing, provided
from bench.resources.remote import HubFile

ARCHIVE = "glove.840B.300d.zip"
#: Two other projects pin this checksum at this commit.
OFFICIAL_FILE = HubFile(
    "stanfordnlp/glove",
    "1db2080b2d94def6e5b0386a523102f9d8849e9d",
    ARCHIVE,
    sha256="f47355dd5b267bd10f08671e513790690233c76a9ffd73aa915d78f894a8912e",
)
#: Names these vectors in job keys. It is the checksum of the archive on Stanford's site, not of the hub's.
_FINGERPRINT = "c06db255e65095393609f19a4cfca20bf3a71e20cc53e892aafa490347e3849f"
_WIDTH = 300  # dimensions of the official vectors


class WordVectors(NamedTuple):
    """Some words' vectors, each of `width` dimensions."""

    width: int
    by_word: dict[str, NDArray[np.float32]]


class _StandIn(NamedTuple):
    words: list[str]
    vectors: NDArray[np.float32]


@dataclass(frozen=True)
class Glove(Resource):
    """The 840B 300-d vectors. A `.npz` file of `words` and `vectors` in `PARRY_DATA/glove` can stand in for them."""

    def identify(self) -> Identity:
        """Say which vectors will be used, without downloading them."""
        path = _stand_in_path()
        if path is None:
            return Identity(_FINGERPRINT)
        width = _read_stand_in(path).vectors.shape[1]
        return Identity(file_digest(path), f"{width}-d vectors ({path.name}) for GloVe 840B 300-d")

    def fetch(self) -> None:
        """Download the vectors, unless they or a stand-in are here."""
        if _stand_in_path() is None:
            _archive_path()

    def vectors(self, words: Collection[str]) -> WordVectors:
        """Return the vectors of those `words` that have one."""
        path = _stand_in_path()
        if path is None:
            return _read_archive(_archive_path(), words)
        stand_in = _read_stand_in(path)
        by_word = {}
        for word, vector in zip(stand_in.words, stand_in.vectors, strict=True):
            if word in words:
                by_word[word] = vector.astype(np.float32)
        return WordVectors(stand_in.vectors.shape[1], by_word)


def _stand_in_path() -> Path | None:
    folder = provided("glove")
    if folder is None or (folder / ARCHIVE).exists():
        return None
    return min(folder.glob("*.npz"), default=None)


def _archive_path() -> Path:
    relative = f"glove/{ARCHIVE}"
    try:
        return provided(relative) or cached(relative, OFFICIAL_FILE.save)
    except Unavailable as error:
        raise missing("GloVe", error, f"{relative} or a glove/*.npz of `words` and `vectors`") from None


def _read_archive(path: Path, words: Collection[str]) -> WordVectors:
    by_word: dict[str, NDArray[np.float32]] = {}
    with zipfile.ZipFile(path) as archive, archive.open(archive.namelist()[0]) as lines:
        for line in lines:
            word = line[: line.find(b" ")].decode(errors="replace")
            if word not in words or word in by_word:
                continue
            values = line.split()[1:]
            if len(values) == _WIDTH:  # a few entries are phrases, which have more fields
                by_word[word] = np.array(values, dtype=np.float32)
    return WordVectors(_WIDTH, by_word)


def _read_stand_in(path: Path) -> _StandIn:
    try:
        with np.load(path, allow_pickle=False) as arrays:
            words = arrays["words"].tolist()
            vectors = arrays["vectors"]
        if vectors.ndim != 2 or len(words) != len(vectors):
            raise ValueError("the shapes do not match")
    except (OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read {path} ({error}). It must hold string `words` and a matrix `vectors`.") from None
    return _StandIn(words, vectors)
