"""What the training loop minimises. Defenses hook into the loop by overriding these methods."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.core.context import Outputs
from bench.core.dataset import Example
from bench.core.victim import Victim

if TYPE_CHECKING:
    from torch import Tensor, nn


class Objective:
    """A module and its loss, for `fit`. A subclass defines `loss` and `validate`.

    Draw from `rng` or from torch's generator: the loop seeds both for each epoch.

    Args:
        module: What is trained.

    Attributes:
        module: What is trained.
        notes: JSON values that are saved with each checkpoint and come back on resuming.
        score_name: What `validate` measures, with its unit. It names a training curve.
    """

    score_name = ""

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.notes: dict[str, Any] = {}

    def attach(self, part: nn.Module) -> None:
        """Add a module of the objective's own to `module`, before training starts.

        It then moves to the device, survives a resume, and ends with the best epoch's values. Those of its parameters
        that require a gradient are trained.

        Args:
            part: A critic, a table or other state.
        """
        from torch import nn

        self.module = nn.ModuleList([self.module, part])

    def prepare(self, examples: Sequence[Example]) -> None:
        """Do once what every epoch would repeat, such as tokenising. It is called before the first step.

        Args:
            examples: What will be trained on.
        """

    def outputs(self) -> Outputs:
        """What a `RetrainingDefense` stores beside the victim once training is over, by name. By default nothing."""
        return {}

    def loss(self, batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        """Compute the loss to minimise.

        Args:
            batch: The examples of a batch or micro-batch.
            rng: The epoch's random generator.

        Returns:
            The mean loss over the examples, as a scalar.
        """
        raise NotImplementedError

    def loss_terms(self, batch: Sequence[Example], rng: np.random.Generator) -> Iterable[Tensor]:
        """Compute the loss in parts, if the whole would take too much memory. By default `loss` is the only one.

        Args:
            batch: The examples of a batch or micro-batch.
            rng: The epoch's random generator.

        Returns:
            Scalars that add up to the mean loss. Each is back-propagated before the next is asked for.
        """
        return [self.loss(batch, rng)]

    def backward(self, batch: Sequence[Example], rng: np.random.Generator) -> float:
        """Add the gradient of the mean loss to the module's. Override it for a loss that takes several passes.

        Args:
            batch: The examples of a batch or micro-batch.
            rng: The epoch's random generator.

        Returns:
            The mean loss.
        """
        return float(backpropagate(self.loss_terms(batch, rng)))

    def after_backward(self, loss: float) -> float:
        """Change the whole batch's gradient, if need be. It is called once a step, before clipping.

        Args:
            loss: The mean loss over the step's micro-batches.

        Returns:
            The loss to report.
        """
        return loss

    def scale_gradients(self, factor: float) -> None:
        """Multiply the module's gradients in place.

        Args:
            factor: What to multiply them by.
        """
        for parameter in self.module.parameters():
            if parameter.grad is not None:
                parameter.grad.mul_(factor)

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """Score the module after an epoch. It is in evaluation mode, and gradients are off.

        Args:
            examples: The validation set.
            rng: A generator that makes the same draws after every epoch.

        Returns:
            A score. The weights that score highest are kept.
        """
        raise NotImplementedError

    def rates(self, learning_rate: float) -> Iterable[tuple[nn.Module, float]]:
        """Choose the parts of the module to update. By default it is all of it.

        Args:
            learning_rate: The recipe's peak learning rate.

        Returns:
            Each part, with its peak learning rate.
        """
        return [(self.module, learning_rate)]

    def after_step(self, step: int, steps: int, loss: float) -> None:
        """React to an optimiser step that has just been made. By default it does nothing.

        Args:
            step: The step's number, counted from 1.
            steps: The number of steps in the whole training.
            loss: What `after_backward` returned.
        """


def backpropagate(terms: Iterable[Tensor]) -> Tensor | float:
    """Back-propagate each term before the next is computed. Their sum stays on the device."""
    total: Tensor | float = 0.0
    for term in terms:
        term.backward()
        total = total + term.detach()
    return total


def reads_loss(objective: Objective) -> bool:
    """Whether it has a hook that takes or gives a step's loss as a number, for which the host must wait."""
    hooks = ("backward", "after_backward", "after_step")
    return any(getattr(getattr(objective, name), "__func__", None) is not getattr(Objective, name) for name in hooks)


class Classification(Objective):
    """The cross-entropy of a victim, validated by accuracy.

    Args:
        victim: A created victim, whose network is trained.

    Attributes:
        victim: That victim.
    """

    score_name = "accuracy in percent"

    def __init__(self, victim: Victim) -> None:
        super().__init__(victim.network)
        self.victim = victim

    def prepare(self, examples: Sequence[Example]) -> None:
        """Have the victim tokenise the examples' own texts.

        Args:
            examples: What will be trained on.
        """
        self.victim.prepare_texts([example.text for example in examples])

    def texts(self, batch: Sequence[Example], rng: np.random.Generator) -> Sequence[str]:
        """Choose what the victim is shown, in training and in validation. Override it to augment the data.

        Args:
            batch: The examples.
            rng: The generator to draw from.

        Returns:
            One text for each example. By default it is the example's own.
        """
        return [example.text for example in batch]

    def tensors(self, batch: Sequence[Example], rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Encode the batch's `texts` on the network's device.

        Args:
            batch: The examples.
            rng: The generator that `texts` draws from.

        Returns:
            The padded token ids, the mask that is true at real tokens, and the labels.
        """
        from bench.core.network import to_device

        rows = self.victim.encode(self.texts(batch, rng))
        ids, mask = self.victim.network.pad(rows)
        labels = to_device(np.array([example.label for example in batch], dtype=np.int64), ids.device)
        return ids, mask, labels

    def loss(self, batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        """Compute the victim's cross-entropy on the batch's `texts`.

        Args:
            batch: The examples of a batch or micro-batch.
            rng: The epoch's random generator.

        Returns:
            The mean over the examples, as a scalar.
        """
        from torch.nn.functional import cross_entropy

        ids, mask, labels = self.tensors(batch, rng)
        logits = self.victim.network(ids, mask)
        return cross_entropy(logits, labels)

    def validate(self, examples: Sequence[Example], rng: np.random.Generator) -> float:
        """Measure the victim's accuracy on the examples' `texts`.

        Args:
            examples: The validation set.
            rng: A generator that makes the same draws after every epoch.

        Returns:
            The accuracy, in percent.
        """
        with self.victim.frozen():
            predicted = self.victim.predict(self.texts(examples, rng)).labels
        expected = [example.label for example in examples]
        return 100 * float(np.mean(predicted == expected))
