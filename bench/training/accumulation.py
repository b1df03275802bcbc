"""One optimiser step's gradient, gathered over as many micro-batches as memory needs."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bench.core.dataset import Example
from bench.core.recipe import Recipe
from bench.training.objective import Objective, backpropagate, reads_loss
from bench.training.precision import computing_in, is_out_of_memory, release_gpu_memory

if TYPE_CHECKING:
    from torch import Tensor

logger = logging.getLogger(__name__)


class Accumulator:
    """Computes a batch's gradient in micro-batches, and halves them for good whenever memory runs out."""

    def __init__(self, objective: Objective, recipe: Recipe, device_type: str) -> None:
        self._objective = objective
        self._reads_loss = reads_loss(objective)
        self._precision = recipe.precision
        self._device_type = device_type
        self._micro_batch_size = recipe.micro_batch or recipe.batch_size

    def __call__(self, batch: Sequence[Example], rng: np.random.Generator) -> float | Tensor:
        """Leave the gradient of the batch's mean loss on the module, and give that loss.

        It stays on the device unless the objective reads it, so that the host can go on to the next step.
        """
        while True:
            size = min(self._micro_batch_size, len(batch))
            try:
                loss = self._accumulate(batch, rng)
                return self._objective.after_backward(float(loss)) if self._reads_loss else loss
            except (RuntimeError, MemoryError) as error:
                if size == 1 or not is_out_of_memory(error):
                    raise
            # Outside the handler, so that the traceback has let go of the failed attempt's tensors.
            release_gpu_memory()
            self._micro_batch_size = math.ceil(size / 2)
            logger.warning("Out of memory; going on in micro-batches of %d.", self._micro_batch_size)

    def _accumulate(self, batch: Sequence[Example], rng: np.random.Generator) -> float | Tensor:
        size = self._micro_batch_size
        micro_batches = [batch[start : start + size] for start in range(0, len(batch), size)]
        # Each micro-batch adds the gradient of its own mean. So the sum so far is kept divided by the size of the
        # next micro-batch, and after the last by the size of the whole batch.
        divisors = [len(micro_batch) for micro_batch in micro_batches[1:]]
        divisors.append(len(batch))

        self._objective.module.zero_grad()
        loss: float | Tensor = 0.0
        for micro_batch, divisor in zip(micro_batches, divisors, strict=True):
            share = len(micro_batch) / len(batch)
            with computing_in(self._precision, self._device_type):
                loss = loss + self._backward(micro_batch, rng) * share
            if divisor != len(micro_batch):
                self._objective.scale_gradients(len(micro_batch) / divisor)
        return loss

    def _backward(self, micro_batch: Sequence[Example], rng: np.random.Generator) -> float | Tensor:
        if self._reads_loss:
            return self._objective.backward(micro_batch, rng)
        return backpropagate(self._objective.loss_terms(micro_batch, rng))
