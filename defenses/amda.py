"""AMDA: Si et al. (2021), "Better Robustness by More Coverage", in the form that Wang et al. (2023) run."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

import bench
from bench import Example, Setting, Stage, Victim

from .adversarial_training import AdversarialTraining, AugmentedTraining

if TYPE_CHECKING:
    from torch import Tensor

_PAPER_TRAINING = {"learning_rate": 3e-5, "batch_size": 16, "epochs": 5, "weight_decay": 0, "warmup": 0, "clip": 1}
_ALPHAS = {"imdb": 8.0, "agnews": 2.0}


def mixing_layers(depth: int) -> list[int]:
    """Layers 7, 9 and 12 of twelve, counted from 1, at the same heights in an encoder of any depth."""
    return [max(1, round(layer * depth / 12)) for layer in (7, 9, 12)]


def mixed_logits(
    network: bench.Network, ids: Tensor, mask: Tensor, partners: Tensor, share: float, layer: int
) -> Tensor:
    """Logits when, after `layer`, each text's [CLS] state is `share` its own and the rest its partner's."""
    import torch

    def mix(module: Any, inputs: Any, output: Any) -> Any:
        states = output[0] if isinstance(output, tuple) else output
        first = share * states[:, :1] + (1 - share) * states[partners, :1]
        mixed = torch.cat([first, states[:, 1:]], dim=1)
        return (mixed, *output[1:]) if isinstance(output, tuple) else mixed

    with network.layers[layer - 1].register_forward_hook(mix):
        logits: Tensor = network(ids, mask)
    return logits


def mixed_labels(labels: Tensor, partners: Tensor, share: float, classes: int) -> Tensor:
    from torch.nn.functional import one_hot

    own = one_hot(labels, classes).float()
    return share * own + (1 - share) * own[partners]


class Mixup(bench.Classification):
    def __init__(self, victim: Victim, alpha: float) -> None:
        super().__init__(victim)
        self._alpha = alpha

    def loss(self, batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        from torch.nn import functional

        network = self.victim.network
        ids, mask, labels = self.tensors(batch, rng)
        partners, share = ids.new_tensor(rng.permutation(len(batch))), float(rng.beta(self._alpha, self._alpha))
        mixed = mixed_logits(network, ids, mask, partners, share, int(rng.choice(mixing_layers(len(network.layers)))))
        target = mixed_labels(labels, partners, share, mixed.shape[1])
        divergence = functional.kl_div(mixed.log_softmax(dim=1), target, reduction="batchmean")
        return functional.cross_entropy(network(ids, mask), labels) + divergence


class MixupTraining(AugmentedTraining):
    alpha: float

    def title(self) -> str:
        return "victim with adversarial texts and mixup"

    def objective(self, victim: Victim) -> bench.Objective:
        return Mixup(victim, self.alpha)

    def flops(self, setting: Setting) -> float:
        return 2 * super().flops(setting)


@bench.register("amda")
class Amda(AdversarialTraining):
    """Adversarial training with mixup of [CLS] states (Si et al., 2021)."""

    requires = frozenset({"trainable", "transformer"})

    class Options(AdversarialTraining.Options):
        alpha: float = Field(default=0.4, gt=0, allow_inf_nan=False)
        """The mixing share is drawn from Beta(alpha, alpha); 8 on IMDB, 2 on AG's News."""

    options: Options

    @classmethod
    def defaults(cls, setting: Setting) -> dict[str, Any]:
        paper = setting.recipe(**_PAPER_TRAINING, schedule="linear")
        return super().defaults(setting) | paper | {"alpha": _ALPHAS.get(setting.dataset, 0.4)}

    def stages(self) -> Mapping[str, Stage]:
        options = self.options
        return {
            "victim": MixupTraining(adversarial=self.adversarial_set(), recipe=options.recipe(), alpha=options.alpha)
        }
