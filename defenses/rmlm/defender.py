"""The defender: a masked LM that resamples every token. Importing this module imports torch."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import bench

from .corruption import Tokens
from .sampling import HeadSampler, gumbel_noise

NOT_IN_HEAD = -1


class Defender(nn.Module):
    """The masked LM called `name`. `vocabulary` limits its head to some tokens: any other then passes through."""

    #: The token of each column of the head.
    vocabulary: Tensor
    #: Each token's column in the head, or `NOT_IN_HEAD`.
    places: Tensor

    def __init__(self, name: str, vocabulary: Sequence[int] | None = None) -> None:
        super().__init__()
        self.lm = bench.MaskedLM(name)
        size = len(self.lm.tokenizer)
        ids = torch.arange(size) if vocabulary is None else torch.tensor(sorted(vocabulary))
        places = torch.full((size,), NOT_IN_HEAD)
        places[ids] = torch.arange(len(ids))
        self.register_buffer("vocabulary", ids)
        self.register_buffer("places", places)
        self._host_places = places.numpy().copy()  # so that no step waits for a GPU to tell them

    @classmethod
    def from_state(cls, name: str, state: Mapping[str, Any], device: str) -> "Defender":
        """A defender in evaluation mode, from its state dict."""
        defender = cls(name, state["vocabulary"].tolist())
        defender.load_state_dict(state)
        return defender.to(device).eval()

    @property
    def device(self) -> torch.device:
        return self.vocabulary.device

    def to_tensor(self, array: NDArray[Any]) -> Tensor:
        """The array on the defender's device."""
        return bench.to_device(array, self.device)

    def head_rows(self, table: Tensor) -> Tensor:
        """The rows of a vocabulary-wide table that the head covers."""
        if len(table) == len(self.vocabulary):
            return table
        return table.index_select(0, self.vocabulary)

    def logits(self, features: Tensor) -> Tensor:
        """Positions × columns of the head, from the masked LM's features."""
        weight = self.head_rows(self.lm.decoder.weight)
        bias = self.head_rows(self.lm.decoder.bias)
        return nn.functional.linear(features, weight, bias)

    def columns(self, ids: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each token's column in the head, or `NOT_IN_HEAD`."""
        columns: NDArray[np.int64] = self._host_places[ids]
        return columns

    def is_resampled(self, tokens: Tokens) -> NDArray[np.bool_]:
        """True at the positions whose token the defender chooses."""
        is_in_head: NDArray[np.bool_] = self.columns(tokens.ids) != NOT_IN_HEAD
        return tokens.inner & is_in_head

    def soft_embeddings(self, tokens: Tokens, corrupted: NDArray[np.int64], table: Tensor) -> Tensor:
        """Each position's Gumbel-softmax mixture of the victim's embeddings in `table` (tokens × width)."""
        resampled = self.to_tensor(np.flatnonzero(self.is_resampled(tokens)))
        features = self.lm.features(tokens.rows(corrupted))
        logits = self.logits(features[resampled])
        logits.add_(gumbel_noise(len(logits), logits.shape[1], logits.device))
        mixtures = logits.softmax(dim=1) @ self.head_rows(table)
        originals = nn.functional.embedding(self.to_tensor(tokens.ids), table)
        return originals.index_put((resampled,), mixtures.to(table.dtype))

    def sampler(self, precision: str = "fp32") -> "Sampler":
        """What draws hard tokens. It is valid until the weights change."""
        return Sampler(self, precision)


class Sampler:
    """The defender at inference. With `precision` bf16, its encoder and its head multiply in that type."""

    @torch.no_grad()
    def __init__(self, defender: Defender, precision: str) -> None:
        decoder = defender.lm.decoder
        dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self._defender = defender
        self._features = defender.lm.frozen_features(precision)
        self._head = HeadSampler(defender.head_rows(decoder.weight), defender.head_rows(decoder.bias), dtype)

    @torch.no_grad()
    def __call__(
        self, tokens: Tokens, corrupted: NDArray[np.int64], uniforms: NDArray[np.float64], exact: bool = True
    ) -> NDArray[np.int64]:
        """The ids that the defender draws, from the corrupted ones and a uniform number for each.

        Without `exact`, a token that it is very likely to copy is copied, and most of the head is not computed.
        """
        defender = self._defender
        rows = tokens.rows(corrupted)
        is_resampled = defender.is_resampled(tokens)
        drawn = tokens.ids.copy()
        for batch in bench.length_batches(rows, defender.device.type):
            positions = tokens.positions(batch)
            places = np.flatnonzero(is_resampled[positions])
            if not len(places):
                continue
            targets = positions[places]
            features = self._features([rows[index] for index in batch]).index_select(0, defender.to_tensor(places))
            target_uniforms = defender.to_tensor(uniforms[targets])
            if exact:
                columns = self._head(features, target_uniforms)
            else:
                # For a token outside the head any column serves: a wrong guess only costs time.
                likely = defender.columns(corrupted[targets]).clip(min=0)
                columns = self._head.estimate(features, target_uniforms, defender.to_tensor(likely))
            drawn[targets] = defender.vocabulary[columns].cpu().numpy()
        return drawn
