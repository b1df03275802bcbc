"""Reading a results folder: cells, examples, the leaderboard, and the copy in MLflow."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.errors import InputError, describe, suggest
from bench.core.files import write_text
from bench.core.plugins import own_package
from bench.core.record import ExampleRecord
from bench.core.spec import Spec, parse_spec, parse_stack
from bench.evaluation.cell import Cell, StoredCell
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
    stored = cells = folder.cells()
    for kind, wanted in (("dataset", datasets), ("victim", victims), ("defense", defenses), ("attack", attacks)):
        if wanted:
            labels = {
                label
                for text in ([wanted] if isinstance(wanted, str) else wanted)
                for label in _labels(stored, kind, text)
            }
            cells = [cell for cell in cells if getattr(cell, kind) in labels]
    if seeds is not None:
        cells = [cell for cell in cells if cell.seed in ([seeds] if isinstance(seeds, int) else seeds)]
    if samples is not None:
        cells = [cell for cell in cells if cell.n == samples]
    if stored and not cells:
        raise InputError("No cell matches all of those filters. `parry leaderboard --format md` shows what there is.")
    return (
        cell.model_dump(include={"dataset", "victim", "defense", "attack", "seed", "sample_id"}) | record.model_dump()
        for cell in cells
        if cell.attack_key
        for record in folder.job(cell.attack_key).records(ExampleRecord)
    )


def _labels(cells: Sequence[StoredCell], kind: str, text: str) -> set[str]:
    known = {getattr(cell, kind): cell.options.get(kind, {}) for cell in cells}
    if text in known:
        return {text}

    def parts(label: str) -> list[Spec]:
        return parse_stack(label) if kind == "defense" else [parse_spec(label)]

    def covers(label: str) -> bool:
        wanted, have = parts(text), parts(label)
        resolved = [*(part.options for part in have[:-1]), known[label]]
        return [part.name for part in wanted] == [part.name for part in have] and all(
            _same(value, options.get(key.replace("-", "_")))
            for part, options in zip(wanted, resolved, strict=True)
            for key, value in part.options.items()
        )

    if found := set(filter(covers, known)):
        return found
    raise InputError(f"There are no results for the {kind} {text!r}. {suggest(text, known)}")


def _same(typed: str, value: Any) -> bool:
    try:
        return float(typed) == float(value)
    except (TypeError, ValueError):
        return str(Spec("", {"": typed})).lower() == str(Spec("", {"": value})).lower()
