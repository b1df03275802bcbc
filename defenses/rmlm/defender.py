"""The defender: a masked LM that resamples every token. Importing this module imports torch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

import bench

from .corruption import Tokens
from .sampling import HeadSampler, gumbel_noise

Sampler = Callable[[Tokens, NDArray[np.int64], NDArray[np.float64]], NDArray[np.int64]]


class Defender(nn.Module):
    """`vocabulary` limits the head to some tokens. An input token outside it then passes through."""

    vocabulary: Tensor
    places: Tensor

    def __init__(self, name: str, vocabulary: Sequence[int] | None = None) -> None:
        super().__init__()
        self.lm = bench.MaskedLM(name)
        size = len(self.lm.tokenizer)
        ids = torch.arange(size) if vocabulary is None else torch.tensor(sorted(vocabulary))
        self.register_buffer("vocabulary", ids)
        #: Each token's column in the head, or -1.
        self.register_buffer("places", torch.full((size,), -1).index_put((ids,), torch.arange(len(ids))))

    @classmethod
    def restored(cls, name: str, state: Mapping[str, Any], device: str) -> "Defender":
        defender = cls(name, state["vocabulary"].tolist())
        defender.load_state_dict(state)
        return defender.to(device).eval()

    def rows_of(self, table: Tensor) -> Tensor:
        """The rows of a vocabulary-wide table that the head covers."""
        return table if len(table) == len(self.vocabulary) else table.index_select(0, self.vocabulary)

    def logits(self, features: Tensor) -> Tensor:
        decoder = self.lm.decoder
        return nn.functional.linear(features, self.rows_of(decoder.weight), self.rows_of(decoder.bias))

    def tensor(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.vocabulary.device)

    def resampled(self, tokens: Tokens) -> Tensor:
        """The positions whose token the defender chooses."""
        return self.tensor(tokens.inner) & (self.places[self.tensor(tokens.ids)] >= 0)

    def soft_embeddings(self, tokens: Tokens, corrupted: NDArray[np.int64], table: Tensor) -> Tensor:
        """Each position's Gumbel-softmax mixture of the victim's embeddings in `table` (tokens × width)."""
        chosen = self.resampled(tokens)
        logits = self.logits(self.lm.features(tokens.rows(corrupted))[chosen])
        soft = logits.add_(gumbel_noise(len(logits), logits.shape[1], logits.device)).softmax(dim=1) @ self.rows_of(
            table
        )
        return nn.functional.embedding(self.tensor(tokens.ids), table).index_put((chosen,), soft.to(table.dtype))

    @torch.no_grad()
    def sampler(self) -> Sampler:
        """A function from tokens, their corrupted ids and a uniform number for each, to hard tokens.

        It is valid until the weights change.
        """
        features, device = self.lm.frozen_features(), self.vocabulary.device
        head = HeadSampler(self.rows_of(self.lm.decoder.weight), self.rows_of(self.lm.decoder.bias))

        @torch.no_grad()
        def sample(tokens: Tokens, corrupted: NDArray[np.int64], uniforms: NDArray[np.float64]) -> NDArray[np.int64]:
            rows, result = tokens.rows(corrupted), tokens.ids.copy()
            resampled = self.resampled(tokens).cpu().numpy()
            for batch in bench.length_batches(rows, device.type):
                positions = np.concatenate([np.arange(tokens.bounds[i], tokens.bounds[i + 1]) for i in batch])
                chosen = resampled[positions]
                if chosen.any():
                    states = features([rows[i] for i in batch])[self.tensor(chosen)]
                    columns = head(states, self.tensor(uniforms[positions[chosen]]))
                    result[positions[chosen]] = self.vocabulary[columns].cpu().numpy()
            return result

        return sample
