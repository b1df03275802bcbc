"""A board as its readers see it: methods by name, with their variants folded under them and their costs."""

from collections.abc import Sequence
from dataclasses import dataclass

from .boards import Board, DefenseRow
from .cells import DefenseScores
from .grouping import group_by
from .names import distinct_names, options_of

_LEAST_TRAINING_SECONDS = 1  # a victim that took less was only loaded, and is no unit of training cost; ours


@dataclass(frozen=True)
class Entry:
    """One line of the ranking."""

    row: DefenseRow
    name: str
    #: The row that stands for its method, which is its own unless it is an ablation or a sweep.
    head: DefenseRow
    #: The rows that fold under it.
    variants: Sequence[DefenseRow]
    #: Multiples of the undefended victim's time for a batch of 32 texts, and of its training.
    query_cost: float | None
    training_cost: float | None
    #: Points of clean accuracy below the undefended victim's.
    accuracy_lost: float | None

    @property
    def scores(self) -> DefenseScores:
        return self.row.scores

    @property
    def is_variant(self) -> bool:
        return self.head is not self.row

    @property
    def gains_significantly(self) -> bool:
        return bool(self.scores.significant) and (self.scores.worst_case_gain or 0) > 0


def make_entries(board: Board) -> list[Entry]:
    """An entry for each row. Methods are in the board's order, and each is followed by its variants."""
    names = distinct_names({row.defense: row.title for row in board.rows})
    places = {row.defense: place for place, row in enumerate(board.rows)}
    folds = [fold for method in group_by(board.rows, _method) for fold in _folds(method)]
    folds.sort(key=lambda fold: places[fold[0].defense])
    return [_entry(board, row, names[row.defense], fold) for fold in folds for row in fold]


def _method(row: DefenseRow) -> str:
    """An ablation's title is its method's, then a colon and what it lacks."""
    return row.title.partition(":")[0]


def _folds(rows: Sequence[DefenseRow]) -> list[list[DefenseRow]]:
    """One method's rows, led by the best of those nearest to the published method.

    A row with a rank never hides under one without.
    """
    head = min(rows, key=lambda row: (":" in row.title, bool(options_of(row.defense))))
    ranked = [row for row in rows if row.is_ranked]
    if ranked and not head.is_ranked:
        return _folds(ranked) + _folds([row for row in rows if not row.is_ranked])
    return [[head, *(row for row in rows if row is not head)]]


def _entry(board: Board, row: DefenseRow, name: str, fold: Sequence[DefenseRow]) -> Entry:
    scores = row.scores
    query_cost = training_cost = accuracy_lost = None
    if board.baseline is not None:
        baseline = board.baseline.scores
        if baseline.ca.value is not None and scores.ca.value is not None:
            accuracy_lost = baseline.ca.value - scores.ca.value
        # Times from two machines say nothing about each other.
        if scores.machine == baseline.machine:
            query_cost = _ratio(scores.latency_ms_32, baseline.latency_ms_32)
            if (baseline.train_seconds or 0) >= _LEAST_TRAINING_SECONDS:
                training_cost = _ratio(scores.train_seconds, baseline.train_seconds)
    variants = fold[1:] if row is fold[0] else []
    return Entry(row, name, fold[0], variants, query_cost, training_cost, accuracy_lost)


def _ratio(cost: float | None, unit: float | None) -> float | None:
    return cost / unit if cost is not None and unit else None
