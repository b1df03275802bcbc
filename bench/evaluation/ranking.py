"""Worst-case accuracy, and ranks by it."""

from collections import defaultdict
from collections.abc import Sequence

from bench.evaluation.cell import StoredCell


def rank(cells: Sequence[StoredCell]) -> None:
    """Fill in `worst_case` and `rank`.

    An example counts only if it survived every attack. Defenses are ranked only against those that faced the same
    attacks on the same examples, and one with a failed cell is not ranked at all.
    """
    rows: dict[tuple[object, ...], list[StoredCell]] = defaultdict(list)
    for cell in cells:
        cell.worst_case = cell.rank = None
        if cell.status != "inapplicable":
            rows[cell.dataset, cell.victim, cell.seed, cell.sample_id, cell.defense].append(cell)

    boards: dict[tuple[object, ...], list[tuple[int, list[StoredCell]]]] = defaultdict(list)
    for key, row in rows.items():
        if all(cell.status == "done" for cell in row) and any(cell.paa is not None for cell in row):
            survived = len(set.intersection(*(set(cell.survivors) for cell in row)))
            boards[*key[:-1], frozenset(cell.attack for cell in row)].append((survived, row))

    for board in boards.values():
        for survived, row in board:
            place = 1 + sum(other > survived for other, _ in board)
            for cell in row:
                cell.worst_case, cell.rank = 100 * survived / cell.n, place
