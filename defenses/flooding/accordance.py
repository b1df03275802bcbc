"""Gradient accordance, the criterion by which Flooding-X notices overfitting. The formula is our reading of it.

The paper waits for accordance to turn positive. Under this formula it need not: each class's gradient mostly shifts
all scores towards that class, so different classes' gradients stay opposed even once the training set is memorised.
Accordance does rise as overfitting begins, so the criterion fires after a share `rise` of the way from its lowest
value to zero. A share of 1 is the change of sign.
"""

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


class _Fired(Exception):
    """The rest of the run could not change the level."""


class WatchedClassification(bench.Classification):
    """Plain training that measures accordance until it has risen enough."""

    def __init__(self, victim: Victim, context: Context, recipe: Recipe, rise: float) -> None:
        super().__init__(victim)
        self._context, self._size, self._rise = context, recipe.batch_size, rise
        self._examples = bench.sample(context.train, recipe.train_rows, context.seed)
        self.notes = {"losses": [], "lowest": 0.0, "level": None}

    def after_step(self, step: int, steps: int, loss: float) -> None:
        self.notes["losses"].append(loss)
        if step % max(1, min(_INTERVAL, steps // _FEWEST_MEASUREMENTS)):
            return
        rng = np.random.default_rng(bench.derive_seed("accordance", self._context.seed, step))
        rows = rng.permutation(len(self._examples))[: _BATCHES * self._size]
        value = accordance(self, [[self._examples[row] for row in part] for part in np.array_split(rows, _BATCHES)])
        self._context.log(step, accordance=value)
        lowest = self.notes["lowest"]
        if lowest < 0 and value > (1 - self._rise) * lowest:
            self.notes["level"] = fmean(self.notes["losses"])
            raise _Fired
        self.notes.update(losses=[], lowest=min(lowest, value))


class AccordanceRun(Stage):
    """An unflooded run. Its `level` is the mean loss just before the criterion fires, or None if it never does."""

    recipe: Recipe
    rise: float

    def title(self) -> str:
        return "victim while measuring gradient accordance"

    def run(self, context: Context) -> Outputs:
        objective = WatchedClassification(context.new_victim(), context, self.recipe, self.rise)
        with suppress(_Fired):
            bench.fit(context, objective, self.recipe)
        return {"level": objective.notes["level"]}
