"""The fast inference path: encoders like BERT on rows packed end to end, with no padding.

Linear layers see all tokens as one matrix. Other models go through transformers unchanged. Importing this module
imports torch.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from bench.core.network import pad, to_device
from bench.core.reading import Arithmetic
from bench.victims.arithmetic import screening_arithmetic
from bench.victims.linear import autocast_arithmetic
from bench.victims.packed_layer import BERT_LAYOUT, DISTILBERT_LAYOUT, PackedLayer
from bench.victims.packed_rows import PackedRows, packed_rows
from bench.victims.token_types import TokenTypes

_LAYOUTS = {
    "BertModel": BERT_LAYOUT,
    "DistilBertModel": DISTILBERT_LAYOUT,
    "ElectraModel": BERT_LAYOUT,
    "RobertaModel": BERT_LAYOUT,
    "XLMRobertaModel": BERT_LAYOUT,
}


class PackedEncoder:
    """Inference with a transformers encoder whose weights stay fixed. It is fastest on rows sorted by length.

    It computes in the arithmetic of `screening_in`, and outside any in bf16 under mixed precision.

    Args:
        model: The encoder.
        token_types: The rule for the token types of sentence pairs. Without one, all are 0.
        given_ids: Whether it stands for the model as given ids, or as given embeddings. They differ only in RoBERTa,
            where the id of a padding token that is typed in a text takes no position.
    """

    def __init__(self, model: Any, token_types: TokenTypes | None = None, given_ids: bool = True) -> None:
        self._model = model
        self._token_types = token_types
        self._given_ids = given_ids
        self._separator_id: int | None = None
        self._device = model.get_input_embeddings().weight.device
        self._layers: list[PackedLayer] = []
        if not self.supports(model):
            return
        layout = _LAYOUTS[type(model).__name__]
        heads = model.config.num_attention_heads
        self._layers = [PackedLayer(layer, layout, heads) for layer in model.get_submodule(layout.layers)]
        self._position_embeddings = model.embeddings.position_embeddings.weight.detach()
        #: RoBERTa's positions are counted from the id of its padding token. None in other models.
        self._padding_position: int | None = model.embeddings.position_embeddings.padding_idx
        segments: nn.Embedding | None = getattr(model.embeddings, "token_type_embeddings", None)
        if segments is None:
            return
        self._separator_id = token_types.separator_id if token_types else None
        type_count = 1 if self._separator_id is None else 2
        # All positions with type 0, and for pairs all of them again with type 1.
        by_type = self._position_embeddings + segments.weight[:type_count, None].detach()
        self._position_embeddings = by_type.flatten(0, 1)

    @staticmethod
    def supports(model: Any) -> bool:
        """Whether the model can take the packed path."""
        config = model.config
        activation = getattr(config, "hidden_act", getattr(config, "activation", None))
        return (
            type(model).__name__ in _LAYOUTS
            and activation == "gelu"
            and getattr(config, "position_embedding_type", None) in (None, "absolute")
            and not getattr(config, "is_decoder", False)
        )

    @torch.no_grad()
    def states(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The last states of all tokens, row after row (tokens × width)."""
        if not self._layers:
            states, mask = self._padded_states(rows)
            return states[mask]
        arithmetic = self._arithmetic()
        with torch.autocast(self._device.type, enabled=False):
            states, _ = self._run_layers(self._layers, rows, arithmetic)
        return states

    @torch.no_grad()
    def first_states(self, rows: Sequence[Sequence[int]]) -> Tensor:
        """The last state of each row's first token (rows × width)."""
        if not self._layers:
            states, _ = self._padded_states(rows)
            return states[:, 0]
        arithmetic = self._arithmetic()
        with torch.autocast(self._device.type, enabled=False):
            states, arrangement = self._run_layers(self._layers[:-1], rows, arithmetic)
            return self._layers[-1].first_token(states, arrangement)

    def _arithmetic(self) -> Arithmetic:
        screening = screening_arithmetic()
        return autocast_arithmetic(self._device.type) if screening == "fp32" else screening

    def _run_layers(
        self, layers: Sequence[PackedLayer], rows: Sequence[Sequence[int]], arithmetic: Arithmetic
    ) -> tuple[Tensor, PackedRows]:
        lengths = [len(row) for row in rows]
        arrangement = packed_rows(lengths, self._device)
        ids = np.fromiter(chain.from_iterable(rows), dtype=np.int64, count=sum(lengths))
        distinct, inverse = self._embed_distinct(ids, self._positions(ids, np.array(lengths)))
        if not layers:
            return distinct[inverse], arrangement
        x = layers[0].all_tokens(distinct, arrangement, arithmetic, inverse)
        for layer in layers[1:]:
            x = layer.all_tokens(x, arrangement, arithmetic)
        return x, arrangement

    def _positions(self, ids: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each token's row of `_position_embeddings`."""
        row_starts = np.repeat(lengths.cumsum() - lengths, lengths)

        def earlier_in_row(is_counted: NDArray[np.bool_]) -> NDArray[np.int64]:
            earlier = is_counted.cumsum() - is_counted
            counts: NDArray[np.int64] = earlier - earlier[row_starts]
            return counts

        positions: NDArray[np.int64] = np.arange(len(ids)) - row_starts
        padding = self._padding_position
        if padding is not None:
            is_padding = (ids == padding) & self._given_ids
            positions = np.where(is_padding, padding, padding + 1 + earlier_in_row(~is_padding))
        if self._separator_id is not None:
            is_second_text = earlier_in_row(ids == self._separator_id) > 0
            positions = positions + is_second_text * (len(self._position_embeddings) // 2)
        return positions

    def _embed_distinct(self, ids: NDArray[np.int64], positions: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """The embedding of each distinct pair of id and position, and each token's index into them.

        Until the first attention, a token's state depends on that pair alone, and in an attack's texts most repeat.
        """
        max_positions = len(self._position_embeddings)
        distinct, inverse = np.unique(ids * max_positions + positions, return_inverse=True)
        distinct_ids, distinct_positions = to_device(np.stack(np.divmod(distinct, max_positions)), self._device)

        embeddings = self._model.embeddings
        x = embeddings.word_embeddings(distinct_ids) + self._position_embeddings.index_select(0, distinct_positions)
        x = embeddings.LayerNorm(x)
        if hasattr(self._model, "embeddings_project"):  # a small ELECTRA's embeddings are narrower than its layers
            x = self._model.embeddings_project(x)
        return x, to_device(inverse, self._device)

    def _padded_states(self, rows: Sequence[Sequence[int]]) -> tuple[Tensor, Tensor]:
        padding_id = getattr(self._model.config, "pad_token_id", None) or 0
        ids, mask = pad(rows, padding_id, self._device)
        types = {"token_type_ids": self._token_types.of(ids, mask)} if self._token_types else {}
        states = self._model(input_ids=ids, attention_mask=mask.long(), **types)[0]
        return states, mask
