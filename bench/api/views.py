"""Reading a results folder or an export: cells, examples, the leaderboard, and the copy in MLflow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, suggest
from bench.core.files import writing_to
from bench.core.process_state import restoring_process_state
from bench.core.record import ExampleRecord
from bench.evaluation.cell import Cell
from bench.reporting import publishing
from bench.reporting.pages import cell_frame, draw_page, draw_report, write_page
from bench.reporting.selection import outcome_filter, select
from bench.reporting.table import Paths, RankedTable, open_store, open_stores, to_frame
from bench.store.export import TEXTLESS_FIELDS, Export
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame


def results(out: str | Path = "runs", *, merge: Paths = ()) -> DataFrame:
    """Read and rank every stored cell.

    Args:
        out: A results folder or an export.
        merge: Further folders or exports, to be ranked with it.

    Returns:
        One row for each cell, with the fields of `parry leaderboard --format json`.

    Raises:
        InputError: If a path holds no results, or damaged ones.
    """
    return to_frame(_read_table(out, merge).rows)


def render(out: str | Path = "runs", format: str = "html", *, merge: Paths = (), **filters: Any) -> str:
    """Draw the leaderboard.

    Args:
        out: A results folder or an export.
        format: `html`, `md`, `csv`, `json` or `latex`.
        merge: Further folders or exports, to be ranked with it.
        **filters: `datasets`, `victims`, `defenses`, `attacks`, `threats`, `seeds`, `samples` and `split`, as for
            `examples`. The cells that pass are ranked among themselves.

    Returns:
        The text of the leaderboard. Nothing is written.

    Raises:
        InputError: If the format is unknown, a path holds no results, or no cell passes the filters.
    """
    from bench.reporting.drawing import leaderboard

    if format not in leaderboard.RENDERERS:
        raise InputError(f"There is no format {format!r}. {suggest(format, leaderboard.RENDERERS)}")
    table = _read_table(out, merge, **filters)
    if format == "html":
        return draw_page(table)
    is_for_programs = format in ("csv", "json")
    return leaderboard.RENDERERS[format](to_frame(table.rows) if is_for_programs else cell_frame(table))


def write_leaderboard(out: str | Path, merge: Paths = (), **filters: Any) -> Path:
    """Write the page and its plots beside the results in `out`, and give the page's path."""
    table = _read_table(out, merge, **filters)
    try:
        return write_page(table, afresh=True)
    except OSError as error:
        raise InputError(
            f"Cannot write to {table.stores[0].site_path}: {error.strerror}. Copy the results to a folder that you "
            "can write to, or print the leaderboard with --format md."
        ) from None


def write_export(to: Path, out: str | Path, merge: Paths = (), **filters: Any) -> Path:
    """Write the cells that pass the filters as one export, which may replace one of its sources, and give its path."""
    export = Export(to)
    export.check_target()
    table = _read_table(out, merge, **filters)
    for cell in (row.cell for row in table.rows):
        store = table.store_of(cell)
        if isinstance(store, Results):
            store.require_records(cell)
    export.write(table.rows, table.store_of)
    return export.path


def report(out: str | Path = "runs", *, merge: Paths = ()) -> str:
    """Set each defense beside `none`, attack by attack.

    Args:
        out: A results folder or an export.
        merge: Further folders or exports, to be compared with it.

    Returns:
        Markdown: accuracy before and after each attack and with each defense, paired tests, word errors and times.

    Raises:
        InputError: If a path holds no results.
    """
    return draw_report(_read_table(out, merge))


@restoring_process_state()
def sync(out: str | Path = "runs") -> int:
    """Bring MLflow into line with a results folder.

    Args:
        out: The results folder.

    Returns:
        How many runs were added or updated.

    Raises:
        InputError: If the folder holds no results, or MLflow cannot be updated.
    """
    folder = Results(out).require()
    with writing_to(folder.path, "--out"):
        return publishing.sync(folder)


def examples(
    out: str | Path = "runs",
    *,
    datasets: str | Sequence[str] | None = None,
    victims: str | Sequence[str] | None = None,
    defenses: str | Sequence[str] | None = None,
    attacks: str | Sequence[str] | None = None,
    threats: str | Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    samples: int | None = None,
    split: str | None = None,
    outcomes: str | Sequence[str] | None = None,
) -> Iterator[dict[str, Any]]:
    """Read what became of each attacked example.

    A name matches the cells shown under exactly that name or, if there are none, those with further options too.

    Args:
        out: A results folder, or an export, whose records have no text.
        datasets: Only these data sets.
        victims: Only these victims.
        defenses: Only these defenses.
        attacks: Only these attacks.
        threats: Only these threats.
        seeds: Only these seeds.
        samples: Only cells with this many examples.
        split: Only cells of `train`, `validation` or `test`. By default all.
        outcomes: Only examples with any of these: `success`, `failure`, `budget`, `skipped`, `error`, or `verified`
            for a confirmed hit.

    Returns:
        For each example of the matching cells, its cell's names, the fields of its `ExampleRecord`, and the names
        of its classes as `class` and `predicted_class`.

    Raises:
        InputError: If no cell matches, or an outcome is unknown.
    """
    has_outcome = outcome_filter(outcomes)
    store = open_store(out)
    fields = None if store.holds_text else set(TEXTLESS_FIELDS)
    cells = select(
        store.cells(),
        datasets=datasets,
        victims=victims,
        defenses=defenses,
        attacks=attacks,
        threats=threats,
        seeds=seeds,
        samples=samples,
        split=split,
    )
    if isinstance(store, Results):
        for cell in cells:
            store.require_records(cell)
    return (
        cell.name.model_dump() | record.model_dump(include=fields) | _class_names(cell, record)
        for cell in cells
        for record in store.records(cell)
        if has_outcome(record)
    )


def _class_names(cell: Cell, record: ExampleRecord) -> dict[str, str | None]:
    classes = cell.classes
    predicted_class = None if record.predicted is None else classes[record.predicted]
    return {"class": classes[record.label], "predicted_class": predicted_class}


def _read_table(out: str | Path, merge: Paths, **filters: Any) -> RankedTable:
    return RankedTable([open_store(out), *open_stores(merge)], partial(select, **filters))
