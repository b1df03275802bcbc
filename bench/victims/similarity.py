"""How alike two sentences are in meaning."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from cachetools import LRUCache

from bench.core.attack import Helper
from bench.resources.hub import HubModel
from bench.training.precision import computing_in
from bench.victims.batching import length_batches
from bench.victims.caching import get_or_compute
from bench.victims.hub_tokens import hub_encoder
from bench.victims.tokens import Encoder

if TYPE_CHECKING:
    from torch import Tensor

    from bench.victims.packed import PackedEncoder

#: The default sentence encoder.
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
_MAX_TOKENS = 256  # ours: how much of a text is read
_CACHED_TEXTS = 20_000  # ours


@lru_cache(maxsize=2)
def _load(model: HubModel, identity: str, device: str) -> tuple[Encoder, PackedEncoder]:
    """Kept for the worker's next job, since nearly every one scores its successes. `identity` only keys the cache."""
    from bench.victims.packed import PackedEncoder

    max_length = min(_MAX_TOKENS, model.max_tokens())
    encoder = hub_encoder(model.tokenizer(), max_length, cleaned=False)
    return encoder, PackedEncoder(model.load("AutoModel").to(device))


class SentenceSimilarity(Helper):
    """For a pair of texts, the cosine of their mean-pooled states. The model is loaded when it is first needed.

    Args:
        model: A Hugging Face encoder, by name or folder.
        device: Where it runs.
        precision: "bf16" for mixed precision.
    """

    def __init__(self, model: str = MINILM, device: str = "cpu", precision: str = "fp32") -> None:
        self._model = HubModel(model)
        self._device = device
        self._vector_cache: LRUCache[str, Tensor] = LRUCache(_CACHED_TEXTS)
        self.identity = f"similarity/1/{self._model.identify().fingerprint}"
        self._precision = precision
        if precision != "fp32":
            self.identity += f"/{precision}"

    @staticmethod
    def stand_in(model: str = MINILM) -> str:
        """Word the note for an attack whose authors used the Universal Sentence Encoder.

        Args:
            model: The encoder that is used in its place.

        Returns:
            An item for the attack's `stand_ins`.
        """
        short_name = model.rpartition("/")[2]
        return f"{short_name} for the Universal Sentence Encoder"

    def compute(self, questions: Sequence[Any]) -> list[float]:
        """Compare texts in pairs.

        Args:
            questions: Pairs of texts.

        Returns:
            Each pair's cosine, from -1 to 1.
        """
        vectors = self.vectors([text for pair in questions for text in pair])
        return [float(first @ second) for first, second in zip(vectors[::2], vectors[1::2], strict=True)]

    def vectors(self, texts: Sequence[str]) -> list[Tensor]:
        """Embed texts. Recent ones are answered from a cache.

        Args:
            texts: The texts, of which the first 256 tokens are read.

        Returns:
            Each text's embedding, of unit length and on the CPU.
        """
        return get_or_compute(self._vector_cache, texts, self._embed)

    def _embed(self, texts: list[str]) -> dict[str, Tensor]:
        import torch

        encode, model = _load(self._model, self.identity, self._device)
        rows = encode(texts)
        vectors = {}
        device_type = torch.device(self._device).type
        for indices in length_batches(rows, device_type):
            batch = [rows[index] for index in indices]
            with computing_in(self._precision, device_type):
                states_by_row = model.states(batch).float().split([len(row) for row in batch])
            means = torch.stack([states.mean(dim=0) for states in states_by_row])
            unit_vectors = torch.nn.functional.normalize(means).cpu()
            for index, vector in zip(indices, unit_vectors, strict=True):
                vectors[texts[index]] = vector
        return vectors
