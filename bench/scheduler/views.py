"""Reading a results folder: cells, examples, the leaderboard, and the copy in MLflow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, describe, suggest
from bench.core.files import write_text
from bench.core.plugins import own_package
from bench.core.record import ExampleRecord
from bench.evaluation.cell import Cell, StoredCell
from bench.scheduler.selection import select
from bench.store import tracking
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame


def frame(cells: Sequence[StoredCell]) -> DataFrame:
    import pandas

    table = pandas.DataFrame([cell.public() for cell in cells], columns=list(Cell.model_fields))
    kinds: dict[Any, str] = {float | None: "float64", int | None: "Int64"}
    return table.astype({name: kinds[f.annotation] for name, f in Cell.model_fields.items() if f.annotation in kinds})


def results(out: str | Path = "runs") -> DataFrame:
    """Every cell in a results folder, ranked."""
    return frame(Results(out).require().cells())


def render(out: str | Path = "runs", format: str = "html") -> str:
    """A results folder's leaderboard as html, md, csv, json or latex."""
    renderers = own_package("leaderboard").RENDERERS
    if format not in renderers:
        raise InputError(f"There is no format {format!r}. {suggest(format, renderers)}")
    return str(renderers[format](results(out)))


def write_page(folder: Results) -> Path:
    path = folder.path / "leaderboard" / "index.html"
    write_text(path, render(folder.path))
    return path


def sync(out: str | Path = "runs") -> int:
    """Bring MLflow into line with a results folder, and give the number of runs that were added or updated."""
    folder = Results(out).require()
    try:
        return tracking.sync(folder).written
    except InputError:
        raise
    except Exception as error:  # MLflow passes on the errors of whichever store and driver it uses
        cause = describe(error).splitlines()[0][:300]
        raise InputError(f"MLflow could not be updated ({cause}). Check MLFLOW_TRACKING_URI or mlflow.db.") from error


def examples(
    out: str | Path = "runs",
    *,
    datasets: str | Sequence[str] | None = None,
    victims: str | Sequence[str] | None = None,
    defenses: str | Sequence[str] | None = None,
    attacks: str | Sequence[str] | None = None,
    seeds: int | Sequence[int] | None = None,
    samples: int | None = None,
) -> Iterator[dict[str, Any]]:
    """The per-example records of the matching cells.

    A name matches the cells shown under exactly that name or, if there are none, those with further options too.
    """
    folder = Results(out).require()
    cells = select(folder.cells(), datasets, victims, defenses, attacks, seeds, samples)
    return (
        cell.model_dump(include={"dataset", "victim", "defense", "attack", "seed", "sample_id"}) | record.model_dump()
        for cell in cells
        if cell.attack_key
        for record in folder.job(cell.attack_key).records(ExampleRecord)
    )
