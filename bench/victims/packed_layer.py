"""One transformer layer on packed tokens. Importing this module imports torch."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.reading import Arithmetic
from bench.victims.linear import InferenceLinear
from bench.victims.packed_rows import PackedRows


class Layout(NamedTuple):
    """Where an architecture keeps its list of layers, and where a layer keeps each of its parts."""

    layers: str
    query: str
    key: str
    value: str
    attention_output: str
    attention_norm: str
    feed_forward_in: str
    feed_forward_out: str
    feed_forward_norm: str


BERT_LAYOUT = Layout(
    layers="encoder.layer",
    query="attention.self.query",
    key="attention.self.key",
    value="attention.self.value",
    attention_output="attention.output.dense",
    attention_norm="attention.output.LayerNorm",
    feed_forward_in="intermediate.dense",
    feed_forward_out="output.dense",
    feed_forward_norm="output.LayerNorm",
)
DISTILBERT_LAYOUT = Layout(
    layers="transformer.layer",
    query="attention.q_lin",
    key="attention.k_lin",
    value="attention.v_lin",
    attention_output="attention.out_lin",
    attention_norm="sa_layer_norm",
    feed_forward_in="ffn.lin1",
    feed_forward_out="ffn.lin2",
    feed_forward_norm="output_layer_norm",
)


class PackedLayer:
    """It works on the states of packed tokens (tokens × width). Residual sums and their norms stay in fp32."""

    def __init__(self, layer: Any, layout: Layout, heads: int) -> None:
        self.query = layer.get_submodule(layout.query)
        self.key = layer.get_submodule(layout.key)
        self.value = layer.get_submodule(layout.value)
        self.attention_norm = layer.get_submodule(layout.attention_norm)
        self.feed_forward_norm = layer.get_submodule(layout.feed_forward_norm)
        self.heads = heads
        self.width = self.query.weight.shape[1]
        self.head_width = self.width // heads

        def linear(path: str, gelu: bool = False) -> InferenceLinear:
            module = layer.get_submodule(path)
            return InferenceLinear(module.weight, module.bias, gelu)

        self.query_key_value = InferenceLinear(
            torch.cat([self.query.weight, self.key.weight, self.value.weight]),
            torch.cat([self.query.bias, self.key.bias, self.value.bias]),
        )
        self.attention_output = linear(layout.attention_output)
        self.feed_forward_in = linear(layout.feed_forward_in, gelu=True)
        self.feed_forward_out = linear(layout.feed_forward_out)

    def all_tokens(self, x: Tensor, rows: PackedRows, arithmetic: Arithmetic, inverse: Tensor | None = None) -> Tensor:
        """The layer's output for every token.

        With `inverse`, `x` holds each distinct input once, and `inverse` gives each token's index into it.
        """
        projected = self.query_key_value(x, arithmetic)
        if inverse is not None:
            x = x.index_select(0, inverse)
            projected = projected.index_select(0, inverse)
        attended = []
        for states, mask in rows.blocks(projected):
            by_head = states.unflatten(2, (3, self.heads, self.head_width))
            query, key, value = by_head.permute(2, 0, 3, 1, 4)  # each is rows × heads × length × head width
            output = functional.scaled_dot_product_attention(query, key, value, mask)
            attended.append(output.transpose(1, 2))
        return self._after_attention(rows.pack(attended), x, arithmetic)

    def first_token(self, x: Tensor, rows: PackedRows) -> Tensor:
        """The layer's output for each row's first token alone. That is little work, so it is done in fp32.

        With one query a row, the key matrix can be applied to the query and the value matrix after the weighted sum,
        so neither is applied to every token. The key bias shifts all scores alike and drops out.
        """
        key_matrices = self.key.weight.view(self.heads, self.head_width, self.width)
        value_matrices = self.value.weight.view(self.heads, self.head_width, self.width)
        blocks = rows.blocks(x)
        first = torch.cat([block.states[:, 0] for block in blocks])

        queries = self.query(first).view(-1, self.heads, self.head_width)
        queries = queries.transpose(0, 1) * self.head_width**-0.5  # heads × rows × head width
        queries = (queries @ key_matrices).transpose(0, 1)  # rows × heads × width
        queries_by_block = queries.split([len(block.states) for block in blocks])
        weighted_sums = []
        for block_queries, (states, mask) in zip(queries_by_block, blocks, strict=True):
            scores = block_queries @ states.transpose(1, 2)  # rows × heads × length
            if mask is not None:
                scores.masked_fill_(~mask[:, 0], -torch.inf)
            weighted_sums.append(scores.softmax(dim=2) @ states)

        values = torch.cat(weighted_sums).transpose(0, 1) @ value_matrices.transpose(1, 2)  # heads × rows × head width
        attended = values.transpose(0, 1).reshape(-1, self.width) + self.value.bias
        return self._after_attention(attended, first, "fp32")

    def _after_attention(self, attended: Tensor, residual: Tensor, arithmetic: Arithmetic) -> Tensor:
        x = self.attention_norm(_plus_residual(self.attention_output(attended, arithmetic), residual))
        fed_forward = self.feed_forward_out(self.feed_forward_in(x, arithmetic), arithmetic)
        output: Tensor = self.feed_forward_norm(_plus_residual(fed_forward, x))
        return output


def _plus_residual(update: Tensor, residual: Tensor) -> Tensor:
    """The sum in the residual's type. It overwrites `update` if it can."""
    return update.add_(residual) if update.dtype == residual.dtype else residual + update
