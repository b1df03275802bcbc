"""The papers' figures, for cells that were run with the papers' settings."""

from functools import cache
from pathlib import Path

import pandas as pd

from .boards import Board, Cell, cell_records

_NAMES = ("dataset", "victim", "defense", "attack")


@cache
def _figures() -> dict[tuple[str, ...], Cell]:
    rows = cell_records(pd.read_csv(Path(__file__).with_name("published.csv")))
    return {tuple(row[name] for name in _NAMES): row for row in rows}


def published_row(cell: Cell) -> Cell | None:
    return _figures().get(tuple(cell[name] for name in _NAMES))


def beside_published(board: Board) -> list[tuple[Cell, Cell]]:
    """Finished cells with the published row of the same names. A changed option changes a name."""
    cells = [cell for row in board.rows for cell in row.cells.values() if cell["status"] == "done"]
    return [(cell, found) for cell in cells if (found := published_row(cell))]
