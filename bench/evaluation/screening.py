"""Searching on cheap estimates of a defense's answers, and telling which of them must be computed exactly."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.prediction import Prediction
from bench.core.reading import Arithmetic, Screen
from bench.evaluation.pipeline import Pipeline

#: How near the boundary an estimate must lie, in log-odds, to be computed again. Ours: over twice the largest error
#: that int8 made on DistilBERT's validation texts, and a quarter of that for bf16.
BOUNDARY_WIDTHS: dict[Arithmetic, float] = {"fp32": 0, "bf16": 0.5, "int8": 2}
#: On a model that rounds worse, the width grows to this multiple of the largest error that an example has shown. Ours.
ERROR_SAFETY_FACTOR = 3
#: The share of that width which applies to a randomised defense, whose own noise is larger than the error. Ours.
RANDOMIZED_WIDTH_SHARE = 0.25


class Screening(NamedTuple):
    """How a search's queries are answered."""

    #: Whether the defense may answer with an estimate of its own.
    estimates: bool = False
    arithmetic: Arithmetic = "fp32"

    @classmethod
    def choose(cls, screen: Screen, pipeline: Pipeline) -> "Screening":
        """What an attack's option `screen` comes to, for this defense on its device."""
        if screen == "off":
            return cls()
        return cls(pipeline.has_shortcuts, pipeline.last.victim.screening_arithmetic(screen))

    @property
    def is_on(self) -> bool:
        return self.estimates or self.arithmetic != "fp32"

    def doubtful(self, estimate: Prediction, label: int, randomized: bool, largest_error: float) -> NDArray[np.bool_]:
        """For each text, whether it seems to be misclassified, or nearly so."""
        width = BOUNDARY_WIDTHS[self.arithmetic]
        if randomized:
            return (estimate.margins(label) >= -RANDOMIZED_WIDTH_SHARE * width) & ~estimate.rejected
        return estimate.margins(label) >= -max(width, ERROR_SAFETY_FACTOR * largest_error)

    def __str__(self) -> str:
        """Empty if nothing is screened."""
        means: list[str] = [self.arithmetic] if self.arithmetic != "fp32" else []
        if self.estimates:
            means.append("the defense's estimates")
        return f"screened by {' and '.join(means)}" if means else ""


#: Every answer is the defense's own.
NO_SCREENING = Screening()
