"""What all victims with a torch network share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from bench.core.context import Context
from bench.core.gradients import EditScores, GradientQuery
from bench.core.reading import Arithmetic
from bench.core.recipe import Recipe
from bench.core.victim import TokenIds, Victim
from bench.training.precision import computing_in
from bench.victims.arithmetic import screening_arithmetic
from bench.victims.batching import length_batches, within_memory
from bench.victims.caching import get_or_compute
from bench.victims.tokens import Encoder, readable_prefix

if TYPE_CHECKING:
    from torch import Tensor, nn

#: A function from rows of token ids to their logits.
Scorer = Callable[[Sequence[TokenIds]], "Tensor"]

DEFAULT_MAX_TOKENS = 512  # BERT's limit, for a victim that names none
_CACHED_TOKENS = 2_000_000  # ours: in the rows whose logits are cached, if all were of full length
_ASSUMED_ROW_TOKENS = 128  # ours: sizes that cache for a victim without a limit
# Ours. On a CPU, a narrow model's activations stay in the processor's cache for more tokens than a wide one's.
_NARROW_WIDTH = 128
_NARROW_BATCH_TOKENS = 8192


class NeuralVictim(Victim):
    """A victim that the training loop can train. A subclass's `create` sets `self.network` and `self.encoder`.

    Attributes:
        encoder: A function from texts to rows of token ids, such as `hub_encoder` makes.
    """

    traits = frozenset({"trainable"})
    Options = Recipe
    encoder: Encoder
    # All three are set only inside `frozen`.
    _scorer: Scorer | None = None
    _network_modules: Sequence[nn.Module] = ()
    _logit_caches: dict[Arithmetic, MutableMapping[TokenIds, NDArray[np.float32]]] | None = None

    def encode(self, texts: Sequence[str]) -> list[TokenIds]:
        """Tokenise texts with `self.encoder`.

        Args:
            texts: The texts.

        Returns:
            Each text's token ids, unpadded.
        """
        return self.encoder(texts)

    def visible(self, text: str) -> str:
        """Cut off words that lie beyond `max_length` tokens.

        Args:
            text: Any text.

        Returns:
            A prefix of it that holds all that the victim reads.
        """
        if self.setting.pairs or not self.max_length:  # how a pair is cut is up to the encoder
            return text
        return readable_prefix(text, self.max_length)

    def train(self, context: Context) -> None:
        """Train the created network by cross-entropy, with the victim's options as the recipe.

        Args:
            context: The job's data, seed and device.
        """
        from bench.training.loop import fit
        from bench.training.objective import Classification

        assert isinstance(self.options, Recipe), "a trainable victim's Options derive from bench.Recipe"
        fit(context, Classification(self), self.options)

    def state(self) -> tuple[Any, Mapping[str, Tensor]]:
        """Give what `restore` needs.

        Returns:
            None, and the network's weights. A victim that cannot be trained has no weights to store.
        """
        if "trainable" not in self.traits:
            return None, {}
        return None, self.network.state_dict()

    def restore(self, context: Context, value: Any, tensors: Mapping[str, Tensor]) -> None:
        """Create the network, load stored weights into it, and leave it in evaluation mode.

        Args:
            context: The job, which names the device.
            value: The JSON value that `state` gave.
            tensors: The weights that `state` gave.
        """
        self.create(context)
        if tensors:
            self.network.load_state_dict(tensors)
        self.network.to(context.device).eval()

    def scorer(self) -> Scorer:
        """Prepare for inference. Override it to give a faster path than the network's own.

        Returns:
            A function from rows of token ids to logits, valid until the weights change.
        """
        return self._score_padded

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """A context manager in which the weights must not change: `logits` uses `scorer` and caches its answers."""
        is_outermost = self._scorer is None
        if is_outermost:
            self._scorer = self.scorer()
            self._network_modules = list(self.network.modules())
            self._logit_caches = defaultdict(self._new_logit_cache)
        try:
            yield
        finally:
            if is_outermost:
                self._scorer = None
                self._network_modules = ()
                self._logit_caches = None
            else:
                self._logit_caches = defaultdict(self._new_logit_cache)

    def _new_logit_cache(self) -> LRUCache[TokenIds, NDArray[np.float32]]:
        rows = _CACHED_TOKENS // min(self.max_length or _ASSUMED_ROW_TOKENS, DEFAULT_MAX_TOKENS)
        return LRUCache(max(1, rows))

    def logits(self, rows: Sequence[TokenIds]) -> NDArray[np.float32]:
        """Run the network in evaluation mode. Equal rows are computed once, so an edit that is not read costs nothing.

        While a forward hook is registered anywhere in the network, every row goes through the network itself, with no
        cache and no `scorer`, since either would skip the hook.

        Args:
            rows: Any number of rows of token ids. They are batched by length.

        Returns:
            The logits (rows × classes).
        """
        if rows and self._has_hooks():
            return self._compute_logits(rows, self._score_padded)

        def compute(distinct: list[TokenIds]) -> dict[TokenIds, NDArray[np.float32]]:
            logits = self._compute_logits(distinct, self._scorer or self._score_padded)
            return dict(zip(distinct, logits, strict=True))

        cache = {} if self._logit_caches is None else self._logit_caches[screening_arithmetic()]
        logits = get_or_compute(cache, rows, compute)
        return np.array(logits, dtype=np.float32).reshape(len(rows), len(self.setting.classes))

    def _has_hooks(self) -> bool:
        modules = self._network_modules or self.network.modules()
        # PyTorch has no public way to list them.
        return any(module._forward_hooks or module._forward_pre_hooks for module in modules)

    def _compute_logits(self, rows: Sequence[TokenIds], score: Scorer) -> NDArray[np.float32]:
        import torch

        device_type = self.network.device.type
        precision = "bf16" if screening_arithmetic() == "bf16" else getattr(self.options, "precision", "fp32")
        order = []
        outputs = []
        with evaluation_mode(self.network), torch.no_grad(), computing_in(precision, device_type):
            for indices in length_batches(rows, device_type, self._batch_tokens(device_type)):
                order += indices
                outputs += within_memory(score, [rows[index] for index in indices])
        # Nothing is read back until the last batch is queued, so a GPU works while the next is made ready.
        logits = torch.cat(outputs).float().cpu().numpy()
        return logits[np.argsort(order)]

    def _batch_tokens(self, device_type: str) -> int | None:
        if device_type == "cpu" and self.network.embedding.weight.shape[1] <= _NARROW_WIDTH:
            return _NARROW_BATCH_TOKENS
        return None

    def _score_padded(self, rows: Sequence[TokenIds]) -> Tensor:
        ids, mask = self.network.pad(rows)
        logits: Tensor = self.network(ids, mask)
        return logits

    def edit_scores(self, queries: Sequence[GradientQuery]) -> Sequence[EditScores]:
        """Score edits by the margin's gradient at the word embeddings, from one forward and backward pass a text.

        Args:
            queries: Any number of texts, each with its true class and its edits. They are batched by length.

        Returns:
            For each, its margin and a first-order score for each edit.
        """
        from bench.victims.gradients import TokenChanges, row_gradients

        askers: dict[tuple[TokenIds, int], list[int]] = {}
        for index, row in enumerate(self.encode([query.text for query in queries]) if queries else []):
            askers.setdefault((row, queries[index].label), []).append(index)
        rows = [row for row, _ in askers]
        labels = [label for _, label in askers]

        answers = {}
        with evaluation_mode(self.network):
            for batch in length_batches(rows, self.network.device.type):
                gradients = row_gradients(self.network, [rows[i] for i in batch], [labels[i] for i in batch])
                for place, (margin, gradient) in zip(batch, gradients, strict=True):
                    for index in askers[rows[place], labels[place]]:
                        variants = queries[index].variants()
                        changes = TokenChanges(rows[place], self.encode(variants) if variants else [])
                        answers[index] = EditScores(margin, changes.scores(gradient, self.network.embedding))
        return [answers[index] for index in range(len(queries))]

    def tokens(self) -> float:
        """Estimate how much of a typical text is read. It only feeds estimates of time.

        Returns:
            A number of tokens.
        """
        return self.setting.typical_tokens(self.max_length or DEFAULT_MAX_TOKENS)


@contextmanager
def evaluation_mode(network: nn.Module) -> Iterator[None]:
    """A context manager in which dropout is off."""
    if not network.training:  # switching walks through every submodule, which a small query would feel
        yield
        return
    network.eval()
    try:
        yield
    finally:
        network.train()
