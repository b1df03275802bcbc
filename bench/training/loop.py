"""The one training loop."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from bench.core.context import Context
from bench.core.dataset import Example
from bench.core.hashing import derive_seed, digest
from bench.core.recipe import Recipe
from bench.datasets.sampling import sample
from bench.training.accumulation import Accumulator
from bench.training.objective import Objective, reads_loss

if TYPE_CHECKING:
    from torch import Tensor
    from torch.optim import Optimizer

# A checkpoint follows each epoch, unless the work at stake is under both of these.
CHECKPOINT_SECONDS = 30.0  # ours
_CHECKPOINT_WRITE_TIMES = 10  # ours: multiples of the time that the last checkpoint took to write

_INITIAL_RATE_SHARE = 0.01  # of the peak learning rate, where the warm-up of Wang et al. (2023) starts
_LOSS_CURVE_POINTS = 100  # ours
_BATCHES_PER_POOL = 16  # ours: how many batches' examples are sorted together when grouping by length


def rate_factor(recipe: Recipe, step: int, steps: int) -> float:
    """The share of the peak learning rate at `step` of `steps`, counted from 0."""
    warmup = recipe.warmup_steps(steps)
    if step < warmup:
        return _INITIAL_RATE_SHARE + (1 - _INITIAL_RATE_SHARE) * step / warmup
    share_done = (step - warmup) / max(1, steps - warmup)
    if recipe.schedule == "linear":
        return 1 - share_done
    if recipe.schedule == "cosine":
        return (1 + math.cos(math.pi * share_done)) / 2
    return 1.0


def epoch_batches(examples: Sequence[Example], recipe: Recipe, rng: np.random.Generator) -> list[list[Example]]:
    """The examples in shuffled batches. Grouping sorts only within random pools, so batches differ between epochs."""
    order = [examples[index] for index in rng.permutation(len(examples))]
    if recipe.group_by_length:
        pools = _split(order, recipe.batch_size * _BATCHES_PER_POOL)
        order = []
        for pool in pools:
            order += sorted(pool, key=lambda example: len(example.text))
    batches = _split(order, recipe.batch_size)
    return [batches[index] for index in rng.permutation(len(batches))]


def _split(examples: list[Example], size: int) -> list[list[Example]]:
    return [examples[start : start + size] for start in range(0, len(examples), size)]


def fit(
    context: Context,
    objective: Objective,
    recipe: Recipe,
    examples: Sequence[Example] | None = None,
    *,
    name: str = "",
    validation: Sequence[Example] | None = None,
) -> float:
    """Train `objective.module` with AdamW, and leave it in evaluation mode with the weights of the kept epoch.

    That is the one that validates best, unless `recipe.keep_epoch` asks for the last.
    A training that was killed goes on from its last checkpoint, and ends with the same weights.

    Args:
        context: The job's data, seed and device. It receives the progress and the curves.
        objective: The module, its loss and its validation score.
        recipe: The epochs, batch size, learning rate and other settings.
        examples: What to train on. By default the training set, cut to `recipe.train_rows`.
        name: Keeps curves and checkpoints apart, in a stage that trains more than once.
        validation: What to validate on after each epoch. By default the validation set, cut to `recipe.train_rows`.

    Returns:
        The kept epoch's validation score.

    Raises:
        FloatingPointError: If the loss becomes infinite or NaN.
    """
    from bench.training.checkpoint import Progress, copy_weights

    if examples is None:
        examples = sample(context.train, recipe.train_rows, context.seed)
    if validation is None:
        validation = sample(context.validation, recipe.train_rows, context.seed)
    module = objective.module.to(context.device)
    objective.prepare(examples)
    trainer = _Trainer(context, objective, recipe, examples, name)

    folder = context.scratch()
    checkpoint = folder / f"{digest(name)}.safetensors" if folder else None
    progress = Progress.resume(checkpoint, module, trainer.optimizer)
    objective.notes.update(progress.notes)
    progress.notes = objective.notes

    next_save = 0.0
    for epoch in range(progress.epochs_done, recipe.epochs):
        trainer.train_epoch(epoch)
        score = trainer.validate(epoch, validation)
        if recipe.keep_epoch == "last" or progress.best_score is None or score > progress.best_score:
            progress.best_score = score
            progress.best_weights = copy_weights(module)
        progress.epochs_done = epoch + 1

        now = time.monotonic()
        if checkpoint and now >= next_save:
            progress.save(checkpoint, module, trainer.optimizer)
            write_seconds = time.monotonic() - now
            next_save = now + min(CHECKPOINT_SECONDS, _CHECKPOINT_WRITE_TIMES * write_seconds)

    module.zero_grad()
    module.load_state_dict(progress.best_weights)
    module.eval()
    assert progress.best_score is not None
    return progress.best_score


class _Trainer:
    """Runs single epochs. Each is seeded by its number, so that resuming changes no draw."""

    def __init__(
        self, context: Context, objective: Objective, recipe: Recipe, examples: Sequence[Example], name: str
    ) -> None:
        import torch

        self._context = context
        self._objective = objective
        self._recipe = recipe
        self._examples = examples
        self._curve_prefix = f"{name}/" if name else ""
        self._steps_per_epoch = math.ceil(len(examples) / recipe.batch_size)
        self._steps = recipe.epochs * self._steps_per_epoch
        self._compute_gradient = Accumulator(objective, recipe, torch.device(context.device).type)
        self.optimizer = _optimizer(objective, recipe, context.device)
        self._peak_rates = [group["lr"] for group in self.optimizer.param_groups]

    def train_epoch(self, epoch: int) -> None:
        import torch

        seed = derive_seed("epoch", self._context.seed, epoch)
        torch.manual_seed(seed)
        rng = np.random.default_rng(seed)
        self._objective.module.train()

        first_step = epoch * self._steps_per_epoch + 1
        last_step = (epoch + 1) * self._steps_per_epoch
        losses = {}
        for step, batch in enumerate(epoch_batches(self._examples, self._recipe, rng), start=first_step):
            losses[step] = self._take_step(step, batch, rng)
            if len(losses) >= self._steps / _LOSS_CURVE_POINTS or step == last_step:
                # Reading a loss waits for the device, so it is put off until the curve needs it.
                numbers = [_finite(float(loss), number) for number, loss in losses.items()]
                self._log(step, "loss", float(np.mean(numbers)))
                losses = {}

    def _take_step(self, step: int, batch: Sequence[Example], rng: np.random.Generator) -> float | Tensor:
        """Make optimiser step `step`, counted from 1, and give the batch's loss."""
        import torch

        factor = rate_factor(self._recipe, step - 1, self._steps)
        for group, peak_rate in zip(self.optimizer.param_groups, self._peak_rates, strict=True):
            group["lr"] = peak_rate * factor
        loss = self._compute_gradient(batch, rng)
        if not isinstance(loss, torch.Tensor):
            _finite(loss, step)
        if self._recipe.clip:
            torch.nn.utils.clip_grad_norm_(self._objective.module.parameters(), self._recipe.clip)
        self.optimizer.step()
        if reads_loss(self._objective):
            self._objective.after_step(step, self._steps, float(loss))
        self._context.progress(step, self._steps)
        return loss

    def validate(self, epoch: int, examples: Sequence[Example]) -> float:
        import torch

        # The same draws after every epoch, so that the scores can be compared.
        rng = np.random.default_rng(derive_seed("validate", self._context.seed))
        self._objective.module.eval()
        with torch.no_grad():
            score = self._objective.validate(examples, rng)
        step = (epoch + 1) * self._steps_per_epoch
        self._log(step, "validation", score)  # the one name that all objectives share
        if self._objective.score_name:
            self._log(step, f"validation {self._objective.score_name}", score)
        return score

    def _log(self, step: int, curve: str, value: float) -> None:
        self._context.log(step, **{self._curve_prefix + curve: value})


def _finite(loss: float, step: int) -> float:
    if not math.isfinite(loss):
        raise FloatingPointError(f"the loss became {loss} at step {step}; try a lower learning_rate")
    return loss


def _optimizer(objective: Objective, recipe: Recipe, device: str) -> Optimizer:
    import torch

    groups = []
    for part, rate in objective.rates(recipe.learning_rate):
        trained = [parameter for parameter in part.parameters() if parameter.requires_grad]
        matrices = [parameter for parameter in trained if parameter.ndim > 1]
        # Biases and the weights of normalisation layers, which do not decay.
        vectors = [parameter for parameter in trained if parameter.ndim <= 1]
        groups.append({"params": matrices, "lr": rate, "weight_decay": recipe.weight_decay})
        groups.append({"params": vectors, "lr": rate, "weight_decay": 0.0})
    can_fuse = torch.device(device).type in ("cpu", "cuda")
    return torch.optim.AdamW(groups, fused=can_fuse)
