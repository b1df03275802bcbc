"""The neural part of a victim, as training-time defenses see it. Importing this module imports torch."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn


class Network(nn.Module):
    """Token ids to logits in two steps, so that a defense can work on the embeddings between them."""

    #: The id that fills short rows.
    padding_id = 0

    @property
    def embedding(self) -> nn.Embedding:
        """The table of word embeddings, without position or segment embeddings."""
        raise NotImplementedError

    @property
    def layers(self) -> Sequence[nn.Module]:
        """A transformer's layers, bottom first."""
        return ()

    @property
    def device(self) -> torch.device:
        return self.embedding.weight.device

    def classify(self, embedded: Tensor, mask: Tensor) -> Tensor:
        """Logits for word embeddings (texts × tokens × width). `mask` is true on real tokens, which come first."""
        raise NotImplementedError

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        return self.classify(self.embedding(ids), mask)

    def pad(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        """Rows of token ids as padded ids and a mask, on this network's device."""
        return pad(rows, self.padding_id, self.device)


def pad(rows: Sequence[Sequence[int]], padding_id: int, device: torch.device | str) -> tuple[Tensor, Tensor]:
    """Rows of ids as one padded tensor, and the mask of their real entries."""
    lengths = np.fromiter(map(len, rows), dtype=np.int64, count=len(rows))
    mask = np.arange(lengths.max()) < lengths[:, None]
    ids = np.full(mask.shape, padding_id, dtype=np.int64)
    ids[mask] = np.fromiter(chain.from_iterable(rows), dtype=np.int64, count=lengths.sum())
    return torch.from_numpy(ids).to(device), torch.from_numpy(mask).to(device)
