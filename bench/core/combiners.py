"""The ways in which an ensemble makes one answer of its draws."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bench.core.errors import InputError, suggest
from bench.core.prediction import Prediction

#: The name of a way to combine draws. `combine_draws` describes each.
Combiner = Literal["vote", "vote-or-mean", "winner", "probability", "mean-logit", "unit-logit", "confidence"]
#: Those under which a class with the most votes wins.
VOTING_COMBINERS = ("vote", "vote-or-mean", "winner")

_Scores = NDArray[np.floating]

MIN_LOGIT_NORM = 1e-12  # avoids a division by zero
CONFIDENCE_POWER = 3  # as in DNE's code
MIN_CONFIDENCE_WEIGHT = 1e-6  # as in DNE's code


def combine_draws(logits: ArrayLike, combiner: Combiner) -> Prediction:
    """Make one answer of each text's draws.

    Args:
        logits: Texts × draws × classes. Log-probabilities serve as well, except for "unit-logit".
        combiner: "vote" gives each class's share of the votes. "vote-or-mean" gives the same, but the mean
            probabilities on a tie, and "winner" gives the likeliest class of that as a one-hot vector. "probability"
            gives the mean probabilities, and "confidence" their mean weighted by the cubed lead of each draw's
            likeliest class. "mean-logit" gives the softmax of the mean logits, and "unit-logit" does so after scaling
            each draw's logits to unit length.

    Returns:
        The probabilities of the classes for each text.

    Raises:
        InputError: If there is no such combiner.
    """
    if combiner not in _COMBINERS:
        raise InputError(f"There is no combiner {combiner!r}. {suggest(combiner, _COMBINERS)}")
    return Prediction(_COMBINERS[combiner](np.asarray(logits)))


def _softmax(logits: _Scores) -> _Scores:
    rows = logits.reshape(-1, logits.shape[-1])
    return Prediction.from_logits(rows).probs.reshape(logits.shape)


def _one_hot_argmax(scores: _Scores) -> _Scores:
    one_hot: _Scores = np.eye(scores.shape[-1])[scores.argmax(axis=-1)]
    return one_hot


def _mean_over_draws(scores: _Scores) -> _Scores:
    means: _Scores = scores.mean(axis=1)
    return means


def _vote_shares(logits: _Scores) -> _Scores:
    return _mean_over_draws(_one_hot_argmax(logits))


def _mean_probabilities(logits: _Scores) -> _Scores:
    return _mean_over_draws(_softmax(logits))


def _vote_shares_unless_tied(logits: _Scores) -> _Scores:
    shares = _vote_shares(logits)
    is_leading = shares == shares.max(axis=1, keepdims=True)
    is_tied = is_leading.sum(axis=1, keepdims=True) > 1
    return np.where(is_tied, _mean_probabilities(logits), shares)


def _winner(logits: _Scores) -> _Scores:
    return _one_hot_argmax(_vote_shares_unless_tied(logits))


def _mean_logits(logits: _Scores) -> _Scores:
    return _softmax(_mean_over_draws(logits))


def _mean_unit_logits(logits: _Scores) -> _Scores:
    norms = np.linalg.norm(logits, axis=2, keepdims=True).clip(MIN_LOGIT_NORM)
    return _mean_logits(logits / norms)


def _confidence_weighted(logits: _Scores) -> _Scores:
    probs = _softmax(logits)
    leads = probs.max(axis=2, keepdims=True) - probs
    weights = MIN_CONFIDENCE_WEIGHT + (leads**CONFIDENCE_POWER).sum(axis=2, keepdims=True)
    return _mean_over_draws(weights * probs) / _mean_over_draws(weights)


_COMBINERS: dict[str, Callable[[_Scores], _Scores]] = {
    "vote": _vote_shares,
    "vote-or-mean": _vote_shares_unless_tied,
    "winner": _winner,
    "probability": _mean_probabilities,
    "mean-logit": _mean_logits,
    "unit-logit": _mean_unit_logits,
    "confidence": _confidence_weighted,
}
