"""The one ranked table from which MLflow, the page and the report are made."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bench.core.errors import InputError
from bench.evaluation.cell import Cell
from bench.evaluation.ranked import COLUMNS, FLOAT_COLUMNS, INTEGER_COLUMNS, RankedCell
from bench.evaluation.ranking import rank
from bench.store.export import Export, Store
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame

Paths = str | Path | Sequence[str | Path]

#: What stands for the standard board's export, which is installed with the package.
PUBLISHED = "published"
_PUBLISHED_EXPORT = Path(__file__).parents[2] / "leaderboard" / "results" / "standard.json"


def open_store(path: str | Path) -> Store:
    """The results folder or the export at `path`, or else `PUBLISHED`. Raises `InputError` if there is none."""
    place = Path(path).expanduser()
    if str(path) == PUBLISHED and not place.exists():
        return Export(_PUBLISHED_EXPORT)
    if place.suffix != ".json" or place.is_dir():
        return Results(place).require()
    if not place.exists():
        raise InputError(f"There is no file {path}. `parry run --export` writes one.")
    return Export(place)


def listed_paths(paths: Paths) -> Sequence[str | Path]:
    """A single path as a list of one."""
    return [paths] if isinstance(paths, str | Path) else paths


def open_stores(paths: Paths) -> list[Store]:
    """`open_store` for each of one or several paths."""
    return [open_store(path) for path in listed_paths(paths)]


def rank_among(cells: Sequence[Cell], others: Sequence[Cell]) -> tuple[list[RankedCell], list[RankedCell]]:
    """The rows of `cells` when they are ranked with `others`, and the rows of those others that bear the same names.

    The names are those of the data set, split, victim, threat and seed. Of two cells alike, the one in `cells` counts.
    """
    keys = {cell.key for cell in cells}
    names = {cell.name.board_names for cell in cells}
    rivals = [cell for cell in others if cell.key not in keys and cell.name.board_names in names]
    rows = rank([*cells, *rivals])
    return rows[: len(cells)], rows[len(cells) :]


class RankedTable:
    """The cells of folders and exports, ranked together. Of two alike, a finished one wins, then the earlier.

    `choose` picks the cells to rank. By default that is all of them.
    """

    def __init__(self, stores: Sequence[Store], choose: Callable[[list[Cell]], list[Cell]] = list) -> None:
        self.stores = stores
        cells: dict[str, Cell] = {}
        self._store_by_cell: dict[str, Store] = {}
        for store in stores:
            for cell in store.cells():
                earlier = cells.get(cell.key)
                if earlier is None or (cell.is_done and not earlier.is_done):
                    cells[cell.key] = cell
                    self._store_by_cell[cell.key] = store
        self.rows = rank(choose(list(cells.values())))

    def store_of(self, cell: Cell) -> Store:
        """Where the cell's records are."""
        return self._store_by_cell[cell.key]

    def links(self) -> list[str | None]:
        """The address of each row's MLflow run, as of the last sync."""
        links = {store: store.links() for store in self.stores}
        return [links[self.store_of(row.cell)].get(row.cell.name.id) for row in self.rows]


def to_frame(rows: Sequence[RankedCell]) -> DataFrame:
    """The rows as `bench.results` gives them."""
    import pandas

    frame = pandas.DataFrame([row.flat() for row in rows], columns=COLUMNS)
    return frame.astype(dict.fromkeys(FLOAT_COLUMNS, "float64") | dict.fromkeys(INTEGER_COLUMNS, "Int64"))
