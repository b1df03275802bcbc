"""How much of an answer its caller reads, so that a defense can leave the rest uncomputed."""

from dataclasses import dataclass
from typing import Literal

Arithmetic = Literal["fp32", "bf16", "int8"]
Screen = Literal["off", "auto", "bf16", "int8"]


@dataclass(frozen=True)
class Reading:
    """What the caller of `Defense.predict_for` needs. By default it is everything, as `predict` gives it."""

    scores: bool = True
    """Whether probabilities are read. If not, only each text's likeliest class must be right."""
    rejections: bool = True
    """Whether rejections are read. If not, a text that `predict` rejects may be given as accepted."""
    exact: bool = True
    """Whether the answer must be `predict`'s own. If not, it only steers a search, and may be a close estimate."""


#: The whole of an answer.
EVERYTHING = Reading()
