"""The victims' architectures, after Wang et al. (2023)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from bench.core.network import Network


class HubNetwork(Network):
    """A network around a transformers model."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self.padding_id = getattr(model.config, "pad_token_id", None) or 0

    @property
    def embedding(self) -> nn.Embedding:
        table: nn.Embedding = self.model.get_input_embeddings()
        return table

    @property
    def layers(self) -> Sequence[nn.Module]:
        depth = self.model.config.num_hidden_layers
        lists = (list(part) for part in self.model.modules() if isinstance(part, nn.ModuleList) and len(part) == depth)
        return next(lists, ())


class EncoderClassifier(HubNetwork):
    """A linear layer on an encoder's last state of the first token. The pooler is not used."""

    def __init__(self, model: Any, classes: int, dropout: float) -> None:
        super().__init__(model)
        self.head = nn.Sequential(nn.Dropout(dropout), nn.Linear(model.config.hidden_size, classes))

    def classify(self, embedded: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.head(self.model(inputs_embeds=embedded, attention_mask=mask.long())[0][:, 0])
        return logits


class FinishedClassifier(HubNetwork):
    """A sequence classifier from the hub. `order` gives, for each class of the data set, the model's output for it."""

    def __init__(self, model: Any, order: Sequence[int]) -> None:
        super().__init__(model)
        self.order = list(order)

    def classify(self, embedded: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.model(inputs_embeds=embedded, attention_mask=mask.long()).logits
        return logits[:, self.order]

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.model(input_ids=ids, attention_mask=mask.long()).logits
        return logits[:, self.order]


class TableNetwork(Network):
    """A network with its own embedding table."""

    def __init__(self, table: nn.Embedding, features: int, classes: int, dropout: float) -> None:
        super().__init__()
        self.table = table
        self.dropout = nn.Dropout(dropout)
        self.head = nn.Linear(features, classes)

    @property
    def embedding(self) -> nn.Embedding:
        return self.table

    def features(self, embedded: Tensor, mask: Tensor) -> Tensor:
        raise NotImplementedError

    def classify(self, embedded: Tensor, mask: Tensor) -> Tensor:
        logits: Tensor = self.head(self.dropout(self.features(self.dropout(embedded), mask)))
        return logits


class LstmNetwork(TableNetwork):
    """Two forward layers of 300, read at the last real token."""

    def __init__(self, table: nn.Embedding, classes: int, dropout: float) -> None:
        super().__init__(table, 300, classes, dropout)
        self.lstm = nn.LSTM(table.embedding_dim, 300, num_layers=2, batch_first=True)

    def features(self, embedded: Tensor, mask: Tensor) -> Tensor:
        lengths = mask.sum(dim=1)
        if not self.training or mask.device.type != "cpu":
            return self._last_states(embedded, lengths)
        # A shuffled batch is two fifths padding. Running its shorter half apart saves a CPU a fifth of the time.
        order = lengths.argsort()
        halves = [self._last_states(embedded[half, : lengths[half[-1]]], lengths[half]) for half in order.chunk(2)]
        return torch.cat(halves)[order.argsort()]

    def _last_states(self, embedded: Tensor, lengths: Tensor) -> Tensor:
        states: Tensor = self.lstm(embedded)[0]
        return states[torch.arange(len(states), device=states.device), lengths - 1]


class CnnNetwork(TableNetwork):
    """100 filters each of widths 3, 4 and 5, and the maximum over time."""

    WIDTHS = (3, 4, 5)

    def __init__(self, table: nn.Embedding, classes: int, dropout: float) -> None:
        super().__init__(table, 100 * len(self.WIDTHS), classes, dropout)
        self.filters = nn.ModuleList(nn.Conv1d(table.embedding_dim, 100, width) for width in self.WIDTHS)

    def features(self, embedded: Tensor, mask: Tensor) -> Tensor:
        # Each text is zero-padded to the widest filter and no further, so that its batch does not matter.
        widest = max(self.WIDTHS)
        signal = functional.pad((embedded * mask[..., None]).transpose(1, 2), (0, max(0, widest - mask.shape[1])))
        lengths = mask.sum(dim=1).clamp(min=widest)
        pooled = []
        for width, convolve in zip(self.WIDTHS, self.filters, strict=True):
            windows = convolve(signal).relu()
            inside = torch.arange(windows.shape[2], device=mask.device) + width <= lengths[:, None]
            pooled.append((windows * inside[:, None]).max(dim=2).values)
        return torch.cat(pooled, dim=1)
