"""The fast inference path: BERT and DistilBERT on rows packed end to end, with no padding.

Linear layers see all tokens as one matrix, and attention runs on each run of rows of equal length. Other models go
through transformers unchanged. Importing this module imports torch.
"""

from collections.abc import Callable, Sequence
from functools import cache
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

#: oneDNN takes about a millisecond to prepare each new shape, which fewer multiplications than this do not repay.
_LARGE_PRODUCT = 2e8

#: Rows and their common length.
Runs = list[tuple[int, int]]


def fast_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """A linear layer for inference. On a CPU, large products use weights that are repacked once for oneDNN."""
    weight, bias = weight.detach(), bias.detach()
    repacks = weight.device.type == "cpu" and torch.backends.mkldnn.is_available()
    packed = cache(lambda: torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), 2048))

    def apply(x: Tensor) -> Tensor:
        if repacks and x.numel() * len(weight) > _LARGE_PRODUCT and not torch.is_autocast_enabled("cpu"):
            activation, algorithm = ("gelu", "none") if gelu else ("none", "")
            fused: Tensor = torch.ops.mkldnn._linear_pointwise(x, packed(), bias, activation, [], algorithm)
            return fused
        y = functional.linear(x, weight, bias)
        return functional.gelu(y) if gelu else y

    return apply


class _Layer:
    def __init__(self, parts: Sequence[Any], heads: int) -> None:
        self.query, self.key, self.value, output, self.first_norm, widen, narrow, self.second_norm = parts
        self.heads, self.width = heads, self.query.weight.shape[1]
        self.qkv = fast_linear(torch.cat([p.weight for p in parts[:3]]), torch.cat([p.bias for p in parts[:3]]))
        self.output = fast_linear(output.weight, output.bias)
        self.widen = fast_linear(widen.weight, widen.bias, gelu=True)
        self.narrow = fast_linear(narrow.weight, narrow.bias)

    def all_tokens(self, x: Tensor, runs: Runs, places: Tensor | None = None) -> Tensor:
        """With `places`, `x` holds each distinct input once, and `places` says where each token's is."""
        attended, projected = [], self.qkv(x)
        if places is not None:
            x, projected = x.index_select(0, places), projected.index_select(0, places)
        for block, (rows, length) in zip(_blocks(projected, runs), runs, strict=True):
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
        return self._through(self._layers, rows)[0]

    @torch.no_grad()
    def first_states(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The last state of each row's first token (rows × width)."""
        if not self._layers:
            return self._plain(rows)[0][:, 0]
        return self._layers[-1].first_token(*self._through(self._layers[:-1], rows))

    def _through(self, layers: Sequence[_Layer], rows: Sequence[Sequence[int]]) -> tuple[Tensor, Runs]:
        """Until the first attention, a token's state depends on its id and position alone, and most pairs repeat."""
        runs = [(len(list(same)), length) for length, same in groupby(map(len, rows))]
        ids, longest = np.fromiter(chain.from_iterable(rows), dtype=np.int64), len(self._positions)
        positions = np.concatenate([np.tile(np.arange(length), count) for count, length in runs])
        pairs, places = (
            torch.from_numpy(a).to(self._device) for a in np.unique(ids * longest + positions, return_inverse=True)
        )
        embeddings = self._model.embeddings
        x = embeddings.LayerNorm(embeddings.word_embeddings(pairs // longest) + self._positions[pairs % longest])
        for depth, layer in enumerate(layers):
            x = layer.all_tokens(x, runs, None if depth else places)
        return x if layers else x[places], runs

    def _plain(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        ids, mask = pad(rows, getattr(self._model.config, "pad_token_id", None) or 0, self._device)
        return self._model(input_ids=ids, attention_mask=mask.long())[0], mask
