"""The losses of RMLM's two training stages. Importing this module imports torch."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

import bench
from bench import Example, Victim

from .corruption import Corruptor, Tokens
from .defender import Defender
from .inference import Passes

#: Tokens in one backward pass. Each takes several vocabulary-wide vectors, so a batch is done in parts.
_TOKENS = {"cpu": 1024, "cuda": 8192}


def _parts(rows: Sequence[Sequence[int]], device: torch.device) -> Iterator[list[int]]:
    return bench.length_batches(rows, device.type, _TOKENS.get(device.type))


class Restoring(bench.Objective):
    """Stage 1: recover the original token at the selected positions, and at a share `copy` of the others."""

    def __init__(
        self,
        defender: Defender,
        encode: Callable[[Sequence[str]], Sequence[Sequence[int]]],
        corruptor: Corruptor,
        copy: float,
    ) -> None:
        super().__init__(defender)
        self._defender, self._encode, self._corruptor, self._copy = defender, encode, corruptor, copy

    def _losses(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterator[Tensor]:
        """Terms that add up to the batch's mean loss."""
        defender = self._defender
        tokens = Tokens.of(self._encode([example.text for example in batch]))
        corrupted, selected = self._corruptor(tokens, rng.random((len(tokens.ids), 3)))
        scored = defender.tensor(selected | (rng.random(len(selected)) < self._copy)) & defender.resampled(tokens)
        rows, targets, count = tokens.rows(corrupted), defender.places[defender.tensor(tokens.ids)], int(scored.sum())
        for part in _parts(rows, defender.vocabulary.device):
            positions = defender.tensor(
                np.concatenate([np.arange(tokens.bounds[i], tokens.bounds[i + 1]) for i in part])
            )
            chosen = scored[positions]
            logits = defender.logits(defender.lm.features([rows[i] for i in part])[chosen])
            yield cross_entropy(logits, targets[positions][chosen], reduction="sum") / max(1, count)

    def backward(self, batch: Sequence[Example], rng: np.random.Generator) -> float:
        return _accumulate(self._losses(batch, rng))

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        return -sum(loss.item() for loss in self._losses(examples, rng))


class Joint(bench.Objective):
    """Stage 2: classify the defender's soft tokens. The victim and the defender's head learn; its encoder does not."""

    def __init__(self, victim: Victim, defender: Defender, corruptor: Corruptor, head_rate: float) -> None:
        super().__init__(nn.ModuleDict({"victim": victim.network, "defender": defender}))
        self._victim, self._defender, self._corruptor, self._head_rate = victim, defender, corruptor, head_rate
        defender.lm.freeze_encoder()

    def rates(self, learning_rate: float) -> Iterable[tuple[nn.Module, float]]:
        return [(self._victim.network, learning_rate), (self._defender, self._head_rate)]

    def _losses(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterator[Tensor]:
        network = self._victim.network
        rows = self._victim.encode([example.text for example in batch])
        for part in _parts(rows, network.device):
            own = [rows[i] for i in part]
            tokens, (ids, mask) = Tokens.of(own), network.pad(own)
            corrupted, _ = self._corruptor(tokens, rng.random((len(tokens.ids), 3)))
            soft = self._defender.soft_embeddings(tokens, corrupted, network.embedding.weight)
            logits = network.classify(soft.new_zeros(*mask.shape, soft.shape[1]).index_put((mask,), soft), mask)
            yield cross_entropy(logits, ids.new_tensor([batch[i].label for i in part]), reduction="sum") / len(batch)

    def backward(self, batch: Sequence[Example], rng: np.random.Generator) -> float:
        return _accumulate(self._losses(batch, rng))

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """Accuracy of one pass, without detection."""
        passes = Passes(self._victim, self._corruptor, self._defender.sampler())
        with self._victim.frozen():
            probs = passes.probs([e.text for e in examples], rng.integers(2**63, size=len(examples)).tolist(), 1)
        return 100 * float(np.mean(probs[:, 0].argmax(axis=1) == [example.label for example in examples]))


def _accumulate(losses: Iterable[Tensor]) -> float:
    total = 0.0
    for loss in losses:
        loss.backward()
        total += loss.item()
    return total
