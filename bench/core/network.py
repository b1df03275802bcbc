"""The neural part of a victim, as training-time defenses see it. Importing this module imports torch."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn


class Network(nn.Module):
    """Token ids to logits in two steps, so that a defense can work on the embeddings between them.

    A subclass defines `embedding` and `classify`.
    """

    padding_id = 0
    """The token id that fills short rows."""

    @property
    def embedding(self) -> nn.Embedding:
        """The table of word embeddings, without position or segment embeddings."""
        raise NotImplementedError

    @property
    def layers(self) -> Sequence[nn.Module]:
        """A transformer's layers, bottom first. Empty for other networks."""
        return ()

    @property
    def device(self) -> torch.device:
        """The device that holds the weights."""
        return self.embedding.weight.device

    def classify(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """Classify texts that are already embedded.

        Args:
            embedded: Word embeddings (texts × tokens × width).
            mask: True on real tokens, which come before the padding (texts × tokens).

        Returns:
            Logits (texts × classes).

        Raises:
            NotImplementedError: Unless a subclass defines it.
        """
        raise NotImplementedError

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        """Embed token ids and classify them.

        Args:
            ids: Padded token ids (texts × tokens).
            mask: True on real tokens, in the same shape.

        Returns:
            Logits (texts × classes).
        """
        return self.classify(self.embedding(ids), mask)

    def pad(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Make the arguments of `forward`.

        Args:
            rows: The token ids of one text or more.

        Returns:
            The ids, padded to the longest row, and the mask of real tokens. Both are on this network's device.
        """
        return pad(rows, self.padding_id, self.device)


def pad(rows: Sequence[Sequence[int]], padding_id: int, device: torch.device | str) -> tuple[Tensor, Tensor]:
    """Rows of ids as one padded tensor, and the mask of their real entries."""
    lengths = np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, padding_id, dtype=np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(rows), dtype=np.int64, count=lengths.sum())
    return to_device(ids, device), to_device(mask, device)


def to_device(array: NDArray[Any], device: torch.device | str) -> Tensor:
    """Make a tensor of an array, without waiting for the work that a GPU has yet to do.

    Args:
        array: The values. On the CPU the tensor shares their memory.
        device: Where the tensor is wanted.

    Returns:
        The tensor.
    """
    tensor = torch.from_numpy(array)
    if torch.device(device).type == "cuda" and torch.cuda.is_initialized():
        # A copy from ordinary memory would wait. PyTorch keeps the pinned one until the GPU has read it.
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
