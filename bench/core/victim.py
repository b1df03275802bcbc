"""The classifier under attack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from bench.core.component import Component
from bench.core.gradients import EditScores, GradientQuery
from bench.core.prediction import Prediction
from bench.core.reading import Arithmetic, Screen
from bench.core.recipe import Recipe

if TYPE_CHECKING:
    from torch import Tensor

    from bench.core.context import Context
    from bench.core.network import Network

TokenIds = tuple[int, ...]

_UNKNOWN_MODEL_FLOPS = 1e7  # for one text; ours, a rough guess


class Victim(Component):
    """A text classifier. A finished one needs only `predict`; to be trained, derive from `NeuralVictim`."""

    kind = "victim"
    traits: frozenset[str] = frozenset()
    """What methods may rely on: "trainable", "transformer", "wordpiece", "small" if a CPU trains it in minutes, and
    "finished" if it is trainable but needs no training of its own."""
    max_length: int | None = None
    """Tokens read from each text, if there is a limit."""
    randomized: bool = False
    """True if the same text may get different answers. They are then never cached, and hits are put to a vote."""
    metered: bool = False
    """True if queries are slow or paid for. It is then sent none to measure latency or to check a defense."""
    keep_loaded: bool = True
    """Whether a worker may use one loaded copy for several jobs. Set it to False if queries change the victim."""
    mask_token: str = "[MASK]"
    """What stands for a masked word in the texts that it reads, once it is created or restored."""
    network: Network
    """The torch module of a neural victim, once it is created or restored."""

    def predict(self, texts: Sequence[str]) -> Prediction:
        """Classify texts. By default it takes the softmax of `logits` for what `encode` makes of them.

        Args:
            texts: A batch of texts.

        Returns:
            The probabilities of the setting's classes for each text.

        Raises:
            NotImplementedError: Unless a subclass defines either this method, or `encode` and `logits`.
        """
        return Prediction.from_logits(self.logits(self.encode(texts)))

    def encode(self, texts: Sequence[str]) -> list[TokenIds]:
        """Tokenise texts.

        Args:
            texts: A batch of texts.

        Returns:
            For each, the token ids that the network reads, without padding.

        Raises:
            NotImplementedError: If this victim does not read token ids.
        """
        raise NotImplementedError(f"{type(self).__name__} must define predict(self, texts), or encode and logits")

    def prepare_texts(self, texts: Sequence[str]) -> None:
        """Tokenise ahead the texts that a training will `encode` in every epoch. This is optional.

        Args:
            texts: The texts, which take the place of any earlier ones.
        """

    def encode_masked(self, words: Sequence[str], is_kept: NDArray[np.bool_]) -> list[TokenIds]:
        """Tokenise copies of a single text in which some words are masked.

        Args:
            words: The text's words, none of which holds white space.
            is_kept: Copies × words. Where it is false, `mask_token` takes the word's place.

        Returns:
            What `encode` makes of each copy, with its words joined by spaces.
        """
        copies = np.where(is_kept, np.array(words, dtype=object), self.mask_token)
        return self.encode([" ".join(copy) for copy in copies.tolist()])

    def logits(self, rows: Sequence[TokenIds]) -> NDArray[np.float32]:
        """Run the network in evaluation mode.

        Args:
            rows: The token ids of each text, as `encode` gives them.

        Returns:
            Logits (texts × classes).

        Raises:
            NotImplementedError: If this victim does not read token ids.
        """
        raise NotImplementedError(f"{type(self).__name__} does not read token ids")

    def edit_scores(self, queries: Sequence[GradientQuery]) -> Sequence[EditScores]:
        """Estimate from gradients how edits would change the margin. This is optional: gradient attacks need it.

        Args:
            queries: A batch of texts, each with its true class and its edits.

        Returns:
            For each, its margin and a first-order score for each edit.

        Raises:
            NotImplementedError: If this victim has no gradients.
        """
        raise NotImplementedError(f"{type(self).__name__} has no gradients")

    def has_gradients(self) -> bool:
        """Whether `edit_scores` works. It must be known before the model is loaded."""
        return type(self).edit_scores is not Victim.edit_scores

    def visible(self, text: str) -> str:
        """A prefix of `text` that holds all that the victim reads."""
        return text

    def create(self, context: Context) -> None:
        """Make or load the model, untrained if it is trainable.

        Args:
            context: The device, and the training data from which to build a vocabulary.
        """

    def train(self, context: Context) -> None:
        """Train the created model without any defense.

        Args:
            context: The training and validation data, the device and the seed.
        """

    def training_recipe(self) -> Recipe | None:
        """The settings with which defenses train it by default, or None if its options hold none."""
        return self.options.recipe() if isinstance(self.options, Recipe) else None

    def plan_warnings(self) -> Sequence[str]:
        """What the plan should say about this victim, because the user may not expect it."""
        return ()

    def state(self) -> tuple[Any, Mapping[str, Tensor]]:
        """Give what must be stored for `restore`.

        Returns:
            A JSON value, such as a vocabulary, and tensors by name.
        """
        return None, {}

    def restore(self, context: Context, value: Any, tensors: Mapping[str, Tensor]) -> None:
        """Become the model whose `state` was stored. By default it calls `create`.

        Args:
            context: The device. It may hold no data.
            value: The JSON value that `state` returned.
            tensors: The tensors that `state` returned.
        """
        self.create(context)

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """A context manager within which the weights must not change, so that they may be repacked for speed.

        Answers may be cached within it too.
        """
        yield

    def screening_arithmetic(self, screen: Screen) -> Arithmetic:
        """Choose the arithmetic in which an attack searches, once the victim is loaded.

        Args:
            screen: The attack's option of that name.

        Returns:
            "bf16" or "int8" if the victim can narrow its arithmetic so. "fp32" means that it computes as always.
        """
        return "fp32"

    def flops(self) -> float:
        """Roughly the floating-point operations of classifying one text. It only feeds estimates of time."""
        return _UNKNOWN_MODEL_FLOPS
