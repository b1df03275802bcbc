"""The losses of RMLM's two training stages. Importing this module imports torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import bench
from bench import Example, Victim

from .corruption import UNIFORMS_PER_TOKEN, Corruptor, Tokens
from .defender import Defender
from .inference import Passes

#: Tokens in one backward pass, by device; ours. Each takes several vocabulary-wide vectors, so a batch is split.
MICRO_BATCH_TOKENS = {"cpu": 1024, "cuda": 8192}
SEED_LIMIT = 2**63  # a query's seed is a non-negative 64-bit integer


def _micro_batches(rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[list[int]]:
    return bench.length_batches(rows, device.type, MICRO_BATCH_TOKENS.get(device.type))


class Restoration(bench.Objective):
    """Stage 1: recover the original token at the selected positions, and at a share `copy_share` of the others."""

    score_name = "negated loss in nats"

    def __init__(
        self,
        defender: Defender,
        encode: Callable[[Sequence[str]], Sequence[Sequence[int]]],
        corruptor: Corruptor,
        copy_share: float,
        pairs: bool = False,
    ) -> None:
        super().__init__(defender)
        self._defender = defender
        self._encode = encode
        self._corruptor = corruptor
        self._copy_share = copy_share
        self._pairs = pairs
        self._rows: dict[str, Sequence[int]] = {}

    def prepare(self, examples: Sequence[Example]) -> None:
        texts = [example.text for example in examples]
        self._rows = dict(zip(texts, self._encode(texts), strict=True))

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """The mean loss, negated so that higher is better."""
        return -sum(loss.item() for loss in self.loss_terms(examples, rng))

    def loss_terms(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterator[Tensor]:
        """A term for each micro-batch."""
        defender = self._defender
        clean_rows = [self._rows.get(example.text) or self._encode([example.text])[0] for example in batch]
        tokens = Tokens.of(clean_rows, self._pairs)
        uniforms = rng.random((len(tokens.ids), UNIFORMS_PER_TOKEN))
        corrupted, selected = self._corruptor(tokens, uniforms)
        copied = rng.random(len(selected)) < self._copy_share
        is_scored = (selected | copied) & defender.is_resampled(tokens)
        scored_count = max(1, int(is_scored.sum()))

        rows = tokens.rows(corrupted)
        for micro_batch in _micro_batches(rows, defender.device):
            positions = tokens.positions(micro_batch)
            scored = np.flatnonzero(is_scored[positions])
            features = defender.lm.features([rows[index] for index in micro_batch])
            logits = defender.logits(features[defender.to_tensor(scored)])
            targets = defender.to_tensor(defender.columns(tokens.ids[positions[scored]]))
            yield cross_entropy(logits, targets, reduction="sum") / scored_count


class Joint(bench.Objective):
    """Stage 2: classify the defender's soft tokens. The victim and the defender's head learn; its encoder does not."""

    score_name = "accuracy in percent"

    def __init__(
        self, victim: Victim, defender: Defender, corruptor: Corruptor, head_rate: float, precision: str = "fp32"
    ) -> None:
        super().__init__(nn.ModuleDict({"victim": victim.network, "defender": defender}))
        self._victim = victim
        self._precision = precision
        self._defender = defender
        self._corruptor = corruptor
        self._head_rate = head_rate
        defender.lm.freeze_encoder()

    def prepare(self, examples: Sequence[Example]) -> None:
        self._victim.prepare_texts([example.text for example in examples])

    def rates(self, learning_rate: float) -> Iterable[tuple[nn.Module, float]]:
        return [(self._victim.network, learning_rate), (self._defender, self._head_rate)]

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """Accuracy of one pass, without detection."""
        texts = [example.text for example in examples]
        labels = [example.label for example in examples]
        seeds = rng.integers(SEED_LIMIT, size=len(examples)).tolist()
        passes = Passes(self._victim, self._corruptor, self._defender.sampler(self._precision))
        with self._victim.frozen():
            probs = passes.probs(texts, seeds, 1)
        predicted = probs[:, 0].argmax(axis=1)
        return 100 * float(np.mean(predicted == labels))

    def loss_terms(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterator[Tensor]:
        """A term for each micro-batch."""
        rows = self._victim.encode([example.text for example in batch])
        for micro_batch in _micro_batches(rows, self._victim.network.device):
            logits = self._soft_token_logits([rows[index] for index in micro_batch], rng)
            labels = bench.to_device(np.array([batch[index].label for index in micro_batch]), logits.device)
            yield cross_entropy(logits, labels, reduction="sum") / len(batch)

    def _soft_token_logits(self, rows: Sequence[Sequence[int]], rng: np.random.Generator) -> Tensor:
        network = self._victim.network
        tokens = Tokens.of(rows, self._victim.setting.pairs)
        uniforms = rng.random((len(tokens.ids), UNIFORMS_PER_TOKEN))
        corrupted, _ = self._corruptor(tokens, uniforms)
        embeddings = self._defender.soft_embeddings(tokens, corrupted, network.embedding.weight)

        _, mask = network.pad(rows)
        is_real = np.arange(mask.shape[1]) < np.diff(tokens.bounds)[:, None]
        places = tuple(bench.to_device(indices, mask.device) for indices in is_real.nonzero())
        padded = embeddings.new_zeros(*mask.shape, embeddings.shape[1]).index_put(places, embeddings)
        return network.classify(padded, mask)
