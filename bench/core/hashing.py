"""Names and seeds derived from content, the same on every machine."""

import hashlib
import json
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Seeds = NDArray[np.int64]


def digest(value: object) -> str:
    """Twenty hexadecimal digits that name a JSON value."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def checksum(path: Path) -> int:
    """The CRC-32 of a file, which notices damage at several times SHA-256's speed."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
    return total


def derive_seed(*parts: int | str) -> int:
    """A seed in [0, 2⁶³) that depends on every part."""
    return int(digest(parts), 16) >> 17


def seed_series(base: int, first: int, count: int) -> Seeds:
    """Items `first` to `first + count` of the SplitMix64 stream that starts at `base`, cut to 63 bits."""
    state = np.uint64(base) + np.arange(first + 1, first + count + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray((state ^ (state >> np.uint64(31))) >> np.uint64(1), dtype=np.int64)
