"""Gradient accordance, the criterion by which Flooding-X notices overfitting. The formula is our reading of it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

import bench
from bench import Context, Example, Outputs, Recipe, Stage, Victim

if TYPE_CHECKING:
    from torch import Tensor

_BATCHES, _INTERVAL, _FEWEST_MEASUREMENTS = 8, 200, 20


def accordance(objective: bench.Classification, batches: Sequence[Sequence[Example]]) -> float:
    """The mean cosine between the loss gradients of different classes in different batches, with dropout off.

    Each gradient is compared with running sums of the earlier batches' unit gradients, so few are held at once.
    """
    import torch

    module, training = objective.module, objective.module.training
    parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
    sums: dict[int, Tensor] = {}
    counts: dict[int, int] = {}
    total, pairs = 0.0, 0

    def unit_gradient(examples: Sequence[Example]) -> Tensor:
        # cuDNN cannot differentiate a recurrent layer in evaluation mode.
        with torch.backends.cudnn.flags(enabled=False):
            gradients = torch.autograd.grad(
                objective.loss(examples, np.random.default_rng(0)), parameters, allow_unused=True
            )
        flat = torch.cat([gradient.flatten() for gradient in gradients if gradient is not None])
        return flat.div_(flat.norm().clamp(min=1e-30))

    module.eval()
    for batch in batches:
        units = {
            label: unit_gradient([e for e in batch if e.label == label]) for label in sorted({e.label for e in batch})
        }
        for label, unit in units.items():
            total += sum(float(unit @ summed) for other, summed in sums.items() if other != label)
            pairs += sum(count for other, count in counts.items() if other != label)
        for label, unit in units.items():
            sums[label] = sums[label].add_(unit) if label in sums else unit
            counts[label] = counts.get(label, 0) + 1
    module.train(training)
    return max(-1.0, min(1.0, total / pairs)) if pairs else 0.0


class _Turned(Exception):
    """The rest of the run could not change the level."""


class WatchedClassification(bench.Classification):
    """Plain training that measures accordance until it first turns from negative to positive."""

    def __init__(self, victim: Victim, context: Context, recipe: Recipe) -> None:
        super().__init__(victim)
        self._context, self._size = context, recipe.batch_size
        self._examples = bench.sample(context.train, recipe.train_rows, context.seed)
        self.notes = {"losses": [], "was_negative": False, "level": None}

    def after_step(self, step: int, steps: int, loss: float) -> None:
        self.notes["losses"].append(loss)
        if step % max(1, min(_INTERVAL, steps // _FEWEST_MEASUREMENTS)):
            return
        rng = np.random.default_rng(bench.derive_seed("accordance", self._context.seed, step))
        rows = rng.permutation(len(self._examples))[: _BATCHES * self._size]
        value = accordance(self, [[self._examples[row] for row in part] for part in np.array_split(rows, _BATCHES)])
        self._context.log(step, accordance=value)
        if value > 0 and self.notes["was_negative"]:
            self.notes["level"] = fmean(self.notes["losses"])
            raise _Turned
        self.notes.update(losses=[], was_negative=self.notes["was_negative"] or value < 0)


class AccordanceRun(Stage):
    """An unflooded run. Its `level` is the mean loss just before the turn, or None if there is no turn."""

    recipe: Recipe

    def title(self) -> str:
        return "victim while measuring gradient accordance"

    def run(self, context: Context) -> Outputs:
        objective = WatchedClassification(context.new_victim(), context, self.recipe)
        with suppress(_Turned):
            bench.fit(context, objective, self.recipe)
        return {"level": objective.notes["level"]}
