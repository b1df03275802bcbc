"""What a classifier answers."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

REJECTED = -1


class Prediction:
    """Probabilities (texts × classes), and for each text whether it was rejected as adversarial.

    A rejected text still has probabilities, which the attacker sees. It counts as wrong when clean, and as a miss
    when it is an attack.
    """

    def __init__(self, probs: ArrayLike, rejected: ArrayLike | None = None) -> None:
        self.probs: NDArray[np.float64] = np.asarray(probs, dtype=np.float64)
        self.rejected: NDArray[np.bool_] = (
            np.zeros(self.probs.shape[:1], dtype=bool) if rejected is None else np.asarray(rejected, dtype=bool)
        )

    @classmethod
    def from_logits(cls, logits: ArrayLike) -> "Prediction":
        scores = np.asarray(logits, dtype=np.float64)
        weights = np.exp(scores - scores.max(axis=1, keepdims=True))
        return cls(weights / weights.sum(axis=1, keepdims=True))

    @classmethod
    def empty(cls, classes: int) -> "Prediction":
        return cls(np.empty((0, classes)))

    @classmethod
    def join(cls, parts: Sequence["Prediction"]) -> "Prediction":
        return cls(np.concatenate([p.probs for p in parts]), np.concatenate([p.rejected for p in parts]))

    @property
    def labels(self) -> NDArray[np.int64]:
        """The likeliest class of each text (the lowest on a tie), or -1 where it was rejected."""
        return np.where(self.rejected, REJECTED, self.probs.argmax(axis=1))

    def fooled(self, label: int) -> NDArray[np.bool_]:
        """Which texts were accepted and given a class other than `label`."""
        wrong: NDArray[np.bool_] = self.probs.argmax(axis=1) != label
        return wrong & ~self.rejected

    def __len__(self) -> int:
        return len(self.probs)

    def __getitem__(self, rows: slice) -> "Prediction":
        return Prediction(self.probs[rows], self.rejected[rows])

    def __repr__(self) -> str:
        return f"Prediction(probs={self.probs!r}, rejected={self.rejected!r})"


def alike(first: Prediction, second: Prediction, tolerance: float = 1e-4) -> bool:
    """Whether the same texts were rejected, and no probability differs by more than `tolerance`."""
    close = np.allclose(first.probs, second.probs, rtol=0, atol=tolerance)
    return close and np.array_equal(first.rejected, second.rejected)


def checked(answer: object, texts: int, classes: int) -> Prediction:
    """`answer`, if it is a well-formed prediction. A malformed one must fail, or it would pass for robustness."""
    if not isinstance(answer, Prediction):
        raise TypeError(f"predict returned {type(answer).__name__}; return bench.Prediction(probs)")
    if answer.probs.shape != (texts, classes):
        raise ValueError(f"predict returned shape {answer.probs.shape} for {texts} texts and {classes} classes")
    if answer.rejected.shape != (texts,):
        raise ValueError(f"predict returned `rejected` of shape {answer.rejected.shape}; give one flag per text")
    if not ((answer.probs >= 0).all() and (np.abs(answer.probs.sum(axis=1) - 1) < 1e-2).all()):
        raise ValueError("predict returned rows that are not probabilities (NaN, negative, or not summing to 1)")
    return answer
