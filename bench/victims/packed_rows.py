"""How attention finds the rows among tokens that are packed end to end. Importing this module imports torch."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from bench.core.network import to_device


class Block(NamedTuple):
    """Rows that one call of attention takes."""

    #: Rows × length × width.
    states: Tensor
    #: Rows × 1 × 1 × length, true on real tokens. None if all are real.
    mask: Tensor | None


class PackedRows(Protocol):
    """The rows of one batch."""

    def blocks(self, x: Tensor) -> list[Block]:
        """Packed states (tokens × width) as blocks of rows."""

    def pack(self, blocks: Sequence[Tensor]) -> Tensor:
        """The reverse. The blocks may have further dimensions, which become the width."""


class RunsOfRows:
    """A block for each run of rows of equal length. Nothing is copied or padded, which suits a CPU."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self._runs = [(len(list(group)), length) for length, group in groupby(lengths)]

    def blocks(self, x: Tensor) -> list[Block]:
        pieces = x.split([rows * length for rows, length in self._runs])
        return [Block(piece.view(*run, -1), None) for piece, run in zip(pieces, self._runs, strict=True)]

    def pack(self, blocks: Sequence[Tensor]) -> Tensor:
        pieces = [block.flatten(2).flatten(0, 1) for block in blocks]
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)  # `cat` would copy even one


class PaddedRows:
    """One padded block, since a GPU pays for each call. The indices come from the host, so nothing waits for it."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        is_real = np.arange(max(lengths)) < np.array(lengths)[:, None]
        tokens = is_real.ravel().cumsum() - 1  # padding repeats its row's last token
        self._shape = is_real.shape
        self._mask = to_device(is_real[:, None, None, :], device)
        self._token_at_place = to_device(tokens, device)
        self._place_of_token = to_device(np.flatnonzero(is_real), device)

    def blocks(self, x: Tensor) -> list[Block]:
        return [Block(x.index_select(0, self._token_at_place).view(*self._shape, -1), self._mask)]

    def pack(self, blocks: Sequence[Tensor]) -> Tensor:
        (block,) = blocks
        return block.flatten(2).flatten(0, 1).index_select(0, self._place_of_token)


def packed_rows(lengths: Sequence[int], device: torch.device) -> PackedRows:
    """The arrangement that is fastest on the device."""
    if device.type == "cpu" or min(lengths) == max(lengths):
        return RunsOfRows(lengths)
    return PaddedRows(lengths, device)
