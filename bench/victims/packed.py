"""The fast inference path: BERT and DistilBERT on rows packed end to end, with no padding.

Linear layers see all tokens as one matrix, and attention runs on each run of rows of equal length. Other models go
through transformers unchanged. Importing this module imports torch.
"""

from collections.abc import Callable, Sequence
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.network import pad

# Where each architecture keeps its layers and, in a layer: query, key, value, output, norm, widen, narrow, norm.
_LAYOUTS = {
    "BertModel": (
        "encoder.layer",
        "attention.self.query attention.self.key attention.self.value attention.output.dense "
        "attention.output.LayerNorm intermediate.dense output.dense output.LayerNorm",
    ),
    "DistilBertModel": (
        "transformer.layer",
        "attention.q_lin attention.k_lin attention.v_lin attention.out_lin sa_layer_norm ffn.lin1 ffn.lin2 "
        "output_layer_norm",
    ),
}

#: Rows and their common length.
Runs = list[tuple[int, int]]


def fast_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """A linear layer for inference. On a CPU its weights are repacked once for oneDNN."""
    weight, bias = weight.detach(), bias.detach()
    if weight.device.type == "cpu" and torch.backends.mkldnn.is_available():
        packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 2048)
        activation, algorithm = ("gelu", "none") if gelu else ("none", "")
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, activation, [], algorithm)
    if gelu:
        return lambda x: functional.gelu(functional.linear(x, weight, bias))
    return lambda x: functional.linear(x, weight, bias)


class _Layer:
    def __init__(self, parts: Sequence[Any], heads: int) -> None:
        self.query, self.key, self.value, output, self.first_norm, widen, narrow, self.second_norm = parts
        self.heads, self.width = heads, self.query.weight.shape[1]
        self.qkv = fast_linear(torch.cat([p.weight for p in parts[:3]]), torch.cat([p.bias for p in parts[:3]]))
        self.output = fast_linear(output.weight, output.bias)
        self.widen = fast_linear(widen.weight, widen.bias, gelu=True)
        self.narrow = fast_linear(narrow.weight, narrow.bias)

    def all_tokens(self, x: Tensor, runs: Runs) -> Tensor:
        attended = []
        for block, (rows, length) in zip(_blocks(self.qkv(x), runs), runs, strict=True):
            query, key, value = block.view(rows, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4)
            mixed = functional.scaled_dot_product_attention(query, key, value)
            attended.append(mixed.transpose(1, 2).reshape(-1, self.width))
        return self._finish(attended[0] if len(attended) == 1 else torch.cat(attended), x)

    def first_token(self, x: Tensor, runs: Runs) -> Tensor:
        """The layer's output for each row's first token alone.

        With one query a row, the key matrix can be applied to the query and the value matrix after the weighted sum,
        so neither is applied to every token. The key bias shifts all scores alike and drops out.
        """
        blocks = _blocks(x, runs)
        first = torch.cat([block[:, 0] for block in blocks])
        size = self.width // self.heads
        query = self.query(first).view(-1, self.heads, size).transpose(0, 1) * size**-0.5
        folded = (query @ self.key.weight.view(self.heads, size, self.width)).transpose(0, 1)
        queries = folded.split([rows for rows, _ in runs])
        summed = torch.cat([(q @ b.transpose(1, 2)).softmax(dim=2) @ b for q, b in zip(queries, blocks, strict=True)])
        values = summed.transpose(0, 1) @ self.value.weight.view(self.heads, size, self.width).transpose(1, 2)
        return self._finish(values.transpose(0, 1).reshape(-1, self.width) + self.value.bias, first)

    def _finish(self, attended: Tensor, x: Tensor) -> Tensor:
        x = self.first_norm(self.output(attended).add_(x))
        result: Tensor = self.second_norm(self.narrow(self.widen(x)).add_(x))
        return result


def _blocks(x: Tensor, runs: Runs) -> list[Tensor]:
    pieces = x.split([rows * length for rows, length in runs])
    return [piece.view(rows, length, -1) for piece, (rows, length) in zip(pieces, runs, strict=True)]


class PackedEncoder:
    """Inference with a transformers encoder whose weights no longer change. It is fastest on rows sorted by length."""

    def __init__(self, model: Any) -> None:
        self._model = model
        self._device = model.get_input_embeddings().weight.device
        self._layers: list[_Layer] = []
        if self.knows(model):
            stack, parts = _LAYOUTS[type(model).__name__]
            heads = model.config.num_attention_heads
            self._layers = [_Layer(attrgetter(*parts.split())(layer), heads) for layer in attrgetter(stack)(model)]
            self._positions = model.embeddings.position_embeddings.weight.detach()
            segments: nn.Embedding | None = getattr(model.embeddings, "token_type_embeddings", None)
            if segments is not None:
                self._positions = self._positions + segments.weight[0].detach()

    @staticmethod
    def knows(model: Any) -> bool:
        config = model.config
        return (
            type(model).__name__ in _LAYOUTS
            and getattr(config, "hidden_act", getattr(config, "activation", None)) == "gelu"
            and getattr(config, "position_embedding_type", None) in (None, "absolute")
            and not getattr(config, "is_decoder", False)
        )

    @torch.no_grad()
    def states(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The last states of all tokens, row after row (tokens × width)."""
        if not self._layers:
            padded, mask = self._plain(rows)
            return padded[mask]
        x, runs = self._embed(rows)
        for layer in self._layers:
            x = layer.all_tokens(x, runs)
        return x

    @torch.no_grad()
    def first_states(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The last state of each row's first token (rows × width)."""
        if not self._layers:
            return self._plain(rows)[0][:, 0]
        x, runs = self._embed(rows)
        for layer in self._layers[:-1]:
            x = layer.all_tokens(x, runs)
        return self._layers[-1].first_token(x, runs)

    def _embed(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Runs]:
        runs = [(len(list(same)), length) for length, same in groupby(map(len, rows))]
        ids = torch.from_numpy(np.fromiter(chain.from_iterable(rows), dtype=np.int64)).to(self._device)
        x = functional.embedding(ids, self._model.embeddings.word_embeddings.weight)
        for block in _blocks(x, runs):
            block += self._positions[: block.shape[1]]
        return self._model.embeddings.LayerNorm(x), runs

    def _plain(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids, mask = pad(rows, getattr(self._model.config, "pad_token_id", None) or 0, self._device)
        return self._model(input_ids=ids, attention_mask=mask.long())[0], mask
