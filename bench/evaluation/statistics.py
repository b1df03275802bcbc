"""Intervals and paired tests for counts of examples."""

import math
from collections.abc import Set

import numpy as np

#: The level below which a p-value counts as significant.
ALPHA = 0.05
_Z, _RESAMPLES = 1.959964, 10_000


def wilson(percent: float, count: int) -> tuple[float, float]:
    """The 95% Wilson score interval around a rate among `count`, in percent."""
    share, spread = percent / 100, _Z**2 / count
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4)
    low, high = (100 * (share + spread / 2 + side * half) / (1 + spread) for side in (-1, 1))
    return max(0.0, min(low, percent)), min(100.0, max(high, percent))


def mcnemar(first: Set[int], second: Set[int]) -> float:
    """The exact two-sided p-value that two treatments are right equally often, given the ids that each gets right."""
    from scipy.special import bdtr

    only_first, only_second = len(first - second), len(second - first)
    if only_first == only_second:
        return 1.0
    return min(1.0, 2 * float(bdtr(min(only_first, only_second), only_first + only_second, 0.5)))


def loss_bound(before: Set[int], after: Set[int], count: int) -> float:
    """The upper end of the paired bootstrap's 95% interval for the points of accuracy lost among `count` examples."""
    lost, gained = len(before - after), len(after - before)
    shares = np.array([lost, gained, count - lost - gained]) / count
    resampled = np.random.default_rng(0).multinomial(count, shares, _RESAMPLES)
    return 100 * float(np.percentile(resampled[:, 0] - resampled[:, 1], 97.5)) / count
