"""The random transformation of token ids."""

from collections.abc import Mapping, Sequence
from itertools import chain, pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

import bench
from bench import Context, Stage

from .table import EMPTY, LookupTable

#: The shares of a table entry, [MASK], [UNK], a random token and no change among the selected tokens.
MIXES = {
    "paper": (0.5, 0.2, 0.1, 0.1, 0.1),
    "code": (0.324, 0.162, 0.09, 0.1, 0.324),
    "mlm": (0, 0.8, 0, 0.1, 0.1),
}


class Tokens(NamedTuple):
    """Rows of ids laid end to end. `inner` is false on each row's first and last token, which always stay."""

    ids: NDArray[np.int64]
    bounds: list[int]
    inner: NDArray[np.bool_]

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]]) -> "Tokens":
        bounds = np.cumsum([0, *map(len, rows)])
        inner = np.ones(bounds[-1], dtype=bool)
        inner[bounds[:-1]] = inner[bounds[1:] - 1] = False
        return cls(np.fromiter(chain.from_iterable(rows), dtype=np.int64), bounds.tolist(), inner)

    def rows(self, ids: NDArray[np.int64]) -> list[tuple[int, ...]]:
        """Other ids, cut into the same rows."""
        flat = ids.tolist()
        return [tuple(flat[start:end]) for start, end in pairwise(self.bounds)]


class Corruptor:
    def __init__(self, rate: float, mix: str, table: NDArray[np.int32] | None, tokenizer: Any) -> None:
        self._rate, self._edges, self._table = rate, np.cumsum(MIXES[mix])[:-1], table
        self._filled = None if table is None else (table != EMPTY).sum(axis=1)
        self._size, self._mask, self._unk = len(tokenizer), tokenizer.mask_token_id, tokenizer.unk_token_id

    def __call__(self, tokens: Tokens, uniforms: NDArray[np.float64]) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """The transformed ids and which were selected, from three uniform numbers a token."""
        ids, (selection, operation, pick) = tokens.ids, uniforms.T
        entry = ids
        if self._table is not None and self._filled is not None:
            entry = self._table[ids, (pick * self._filled[ids]).astype(np.int64)].astype(np.int64)
        choices = entry, self._mask, self._unk, (pick * self._size).astype(np.int64), ids
        selected = tokens.inner & (selection < self._rate)
        return np.where(selected, np.choose(np.searchsorted(self._edges, operation, "right"), choices), ids), selected


class Corruption(bench.Options):
    """The settings of the transformation."""

    rate: float
    mix: Literal["paper", "code", "mlm"]
    table: LookupTable | None

    def stages(self) -> Mapping[str, Stage]:
        return {"table": self.table} if self.table else {}

    def corruptor(self, context: Context, tokenizer: Any) -> Corruptor:
        return Corruptor(self.rate, self.mix, context.saved["table"]["table"] if self.table else None, tokenizer)
