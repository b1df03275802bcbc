"""Answering for an ensemble without classifying all of its draws."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from bench.core.combiners import Combiner, combine_draws
from bench.core.prediction import Prediction

#: From the indices of some texts and a range of draws to the logits of those draws (texts × draws × classes).
Draw = Callable[[Sequence[int], int, int], NDArray[np.floating]]
#: From each text's lead in votes and the number of its draws so far to whether it needs no more.
_Stop = Callable[[NDArray[np.int64], int], NDArray[np.bool_]]

FIRST_ESTIMATE_DRAWS = 5  # ours; their number doubles until the vote is clear
#: Ours: the lead that makes a vote clear, in standard deviations of a tied one. Five draws that agree just have it.
CLEAR_LEAD = 2.2
_SETTLING_STEPS = 5  # in which the second half of a vote is classified; ours


def vote_until_settled(draw: Draw, texts: int, draws: int, combiner: Combiner) -> Prediction:
    """An answer with the labels of the whole vote. A text gets no further draw once none could change its label."""
    majority = draws // 2 + 1
    stages = [*range(majority, draws, math.ceil(majority / _SETTLING_STEPS)), draws]
    answer, _ = _draw_in_stages(draw, texts, stages, lambda leads, drawn: leads > draws - drawn, combiner)
    return answer


def estimate_by_few_draws(draw: Draw, texts: int, draws: int, combiner: Combiner) -> tuple[Prediction, list[int]]:
    """An estimate from at most half of the `draws`, and the indices of the texts whose vote was unclear even then."""
    stages = [FIRST_ESTIMATE_DRAWS]
    while 4 * stages[-1] <= draws:
        stages.append(2 * stages[-1])
    return _draw_in_stages(draw, texts, stages, lambda leads, drawn: leads >= CLEAR_LEAD * math.sqrt(drawn), combiner)


def _draw_in_stages(
    draw: Draw, texts: int, stages: Sequence[int], may_stop: _Stop, combiner: Combiner
) -> tuple[Prediction, list[int]]:
    """The combination of each text's draws, and the texts that had not stopped after the last stage."""
    going_on = np.arange(texts)
    logits = draw(going_on.tolist(), 0, stages[0])
    probs = np.empty((texts, logits.shape[2]))
    for drawn, following in zip(stages, [*stages[1:], None], strict=True):
        probs[going_on] = combine_draws(logits, combiner).probs
        is_open = ~may_stop(_leads(logits), drawn)
        going_on = going_on[is_open]
        if following is None or not len(going_on):
            break
        logits = np.concatenate([logits[is_open], draw(going_on.tolist(), drawn, following)], axis=1)
    return Prediction(probs), going_on.tolist()


def _leads(logits: NDArray[np.floating]) -> NDArray[np.int64]:
    """For each text, by how many votes its first class is ahead of its second."""
    ballots = logits.argmax(axis=2)[..., None] == np.arange(logits.shape[2])
    votes = np.sort(ballots.sum(axis=1), axis=1)
    leads: NDArray[np.int64] = votes[:, -1] - votes[:, -2]
    return leads
