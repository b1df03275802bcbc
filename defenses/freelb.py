"""FreeLB++: Li et al. (2021), "Searching for an Effective Defender"."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

import bench
from bench import Context, Example, Outputs, Recipe, Setting, Stage, Victim

if TYPE_CHECKING:
    from torch import Tensor

_PAPER_TRAINING = {"learning_rate": 2e-5, "batch_size": 32, "epochs": 10, "weight_decay": 1e-6, "warmup": 0, "clip": 1}
_STEPS = {"imdb": 20, "agnews": 30}


def first_perturbation(mask: Tensor, width: int, scale: float) -> Tensor:
    """Uniform noise on the real tokens, scaled so that its size does not grow with the text."""
    import torch

    noise = (2 * torch.rand(*mask.shape, width, device=mask.device) - 1) * mask[..., None]
    return noise * (scale / (width * mask.sum(dim=1)).sqrt())[:, None, None]


def ascent(gradient: Tensor, size: float) -> Tensor:
    """A step of length `size` along each text's own gradient."""
    step: Tensor = size * gradient / gradient.flatten(1).norm(dim=1).clamp(min=1e-8)[:, None, None]
    return step


class EmbeddingAscent(bench.Classification):
    """Gradients accumulate over several passes, between which the embeddings move uphill. They are never projected."""

    def __init__(self, victim: Victim, steps: int, step_size: float, start: float) -> None:
        super().__init__(victim)
        self._steps, self._step_size, self._start = steps, step_size, start

    def backward(self, batch: Sequence[Example], rng: np.random.Generator) -> float:
        from torch.nn.functional import cross_entropy

        network = self.victim.network
        ids, mask, labels = self.tensors(batch, rng)
        embedded = network.embedding(ids)
        # The lookup is the same in every pass, so its gradients are summed and sent to the table once.
        fixed = embedded.detach().requires_grad_()
        delta, total = first_perturbation(mask, embedded.shape[2], self._start), 0.0
        for _ in range(self._steps):
            delta = delta.detach().requires_grad_()
            loss = cross_entropy(network.classify(fixed + delta, mask), labels) / self._steps
            loss.backward()
            total += loss.item()
            assert delta.grad is not None
            delta = delta + ascent(delta.grad * mask[..., None], self._step_size)
        if embedded.requires_grad:
            embedded.backward(fixed.grad)
        return total


class AscentTraining(Stage):
    steps: int
    step_size: float
    start: float
    recipe: Recipe

    def title(self) -> str:
        return f"victim with {self.steps} ascent steps"

    def flops(self, setting: Setting) -> float:
        return self.steps * super().flops(setting)

    def run(self, context: Context) -> Outputs:
        victim = context.new_victim()
        bench.fit(context, EmbeddingAscent(victim, self.steps, self.step_size, self.start), self.recipe)
        return {"victim": victim}


@bench.register("freelb++")
class FreeLbPlusPlus(bench.Defense):
    """Train against many unbounded gradient steps on the word embeddings (Li et al., 2021)."""

    requires = frozenset({"trainable", "transformer"})

    class Options(Recipe):
        steps: int = Field(default=10, ge=1)
        """Passes for each batch; 20 on IMDB, 30 on AG's News."""
        step_size: float = Field(default=0.03, ge=0, allow_inf_nan=False)
        """The length of each text's step; 0.01 on bert-tiny."""
        start: float = Field(default=0.05, ge=0, allow_inf_nan=False)
        """The scale of the first, random perturbation."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        defaults = setting.recipe(**_PAPER_TRAINING, schedule="cosine") | {"steps": _STEPS.get(setting.dataset, 10)}
        # bert-tiny's embeddings are half as long as BERT's, and under the full step its loss stays at chance.
        return defaults | {"step_size": 0.01} if "small" in setting.victim.traits else defaults

    def stages(self) -> Mapping[str, Stage]:
        o = self.options
        return {"victim": AscentTraining(steps=o.steps, step_size=o.step_size, start=o.start, recipe=o.recipe())}
