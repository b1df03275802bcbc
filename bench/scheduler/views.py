"""Reading a results folder: cells, examples, the leaderboard, and the copy in MLflow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, describe, suggest
from bench.core.files import write_text
from bench.core.plugins import own_package
from bench.core.record import ExampleRecord
from bench.scheduler.pages import NAMES, Collection, frame
from bench.scheduler.selection import select
from bench.store import tracking
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame


Folders = str | Path | Sequence[str | Path]


def _collect(out: str | Path, merge: Folders = ()) -> Collection:
    others = [merge] if isinstance(merge, str | Path) else merge
    return Collection([Results(path).require() for path in (out, *others)])


def results(out: str | Path = "runs", *, merge: Folders = ()) -> DataFrame:
    """Every cell in a results folder, and in those to `merge` with it, ranked."""
    return frame(_collect(out, merge).cells)


def render(out: str | Path = "runs", format: str = "html", *, merge: Folders = ()) -> str:
    """The leaderboard as html, md, csv, json or latex."""
    renderers = own_package("leaderboard").RENDERERS
    if format not in renderers:
        raise InputError(f"There is no format {format!r}. {suggest(format, renderers)}")
    found = _collect(out, merge)
    return found.site()["index.html"] if format == "html" else str(renderers[format](frame(found.cells)))


def report(out: str | Path = "runs", *, merge: Folders = ()) -> str:
    """As Markdown: accuracy before and after each attack and with each defense, paired tests, word errors and times."""
    return _collect(out, merge).report()


def write_page(folder: Results, merge: Folders = (), afresh: bool = False) -> Path:
    return _collect(folder.path, merge).write_site(afresh)


def write_report(folder: Results) -> Path:
    path = folder.path / "leaderboard" / "report.md"
    write_text(path, report(folder.path))
    return path


def sync(out: str | Path = "runs") -> int:
    """Bring MLflow into line with a results folder, and give the number of runs that were added or updated."""
    folder = Results(out).require()
    try:
        return tracking.sync(folder, lambda: write_page(folder)).written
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
        cell.model_dump(include=set(NAMES)) | record.model_dump()
        for cell in cells
        if cell.attack_key
        for record in folder.job(cell.attack_key).records(ExampleRecord)
    )
