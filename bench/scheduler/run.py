"""`bench.run` and `bench.fetch`."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.core.plugins import load_plugin, refuse_while_loading
from bench.core.source import is_built_in, source_file
from bench.evaluation.ranking import rank
from bench.scheduler.display import make_console, say, show_cells, show_plan
from bench.scheduler.hardware import check_request, choose_hardware
from bench.scheduler.jobs import Job, Plan
from bench.scheduler.keeper import Keeper, try_sync
from bench.scheduler.matrix import Matrix
from bench.scheduler.matrix_file import make_matrix
from bench.scheduler.planner import Planner
from bench.scheduler.pool import Backlog, run_here, run_in_workers
from bench.scheduler.summary import summarise
from bench.scheduler.views import frame, write_page
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame

Named = str | Path | Mapping[str, Any]
Names = Named | Sequence[Named] | None


def run(
    matrix: str | Path | None = None,
    *,
    datasets: Names = None,
    victims: Names = None,
    defenses: Names = None,
    attacks: Names = None,
    seeds: int | Sequence[int] | None = None,
    samples: int | None = None,
    clean_samples: int | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    out: str | Path = "runs",
    device: str = "auto",
    workers: int | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> DataFrame:
    """Run a preset or matrix file, with any given list replacing its own, and give one row for each cell.

    Bad input raises `InputError` before any training. A cell that fails does not raise: see its `status`.
    """
    refuse_while_loading()
    check_request(device, workers)
    results = Results(out)
    console, output = make_console(quiet=quiet), make_console(stderr=False, quiet=quiet)
    lists = {"datasets": datasets, "victims": victims, "defenses": defenses, "attacks": attacks, "seeds": seeds}
    chosen = make_matrix(matrix, lists | {"samples": samples, "clean_samples": clean_samples, "plugins": plugins})
    plan = plan_matrix(chosen)
    pending = [job for job in plan.jobs.values() if not results.job(job.key).is_done()]
    files = _plugin_files(list(plan.jobs.values())) if pending else []
    if files is None and workers != 1:
        say(
            console,
            "Running in this process: workers cannot import a class from a script, notebook or function.",
            "yellow",
        )
    hardware = choose_hardware(device, 1 if files is None else workers) if pending else None
    show_plan(output if dry_run else console, plan, pending, hardware, detailed=dry_run)
    if dry_run:
        return frame([p.cell if set(p.jobs) & set(pending) else summarise(p, results) for p in plan.cells])

    plan.fetch(pending)
    results.create()
    with Keeper(console, plan, pending, hardware, results) as keeper:
        backlog = Backlog(pending, results, keeper)
        if hardware and files is None:
            run_here(backlog, results, hardware.devices[0], keeper)
        elif hardware:
            setup = {"out": str(results.path), "plugins": list(chosen.plugins), "files": files}
            run_in_workers(backlog, setup, hardware, keeper)
    cells = [keeper.finished[index] for index in range(len(plan.cells))]
    rank(cells)
    show_cells(output, cells)
    say(output, f"Leaderboard: {write_page(results)}")
    where = "" if Path(out) == Path("runs") else f" --out {shlex.quote(str(out))}"
    if problem := try_sync(results):
        say(console, f"{problem} The results are safe; `parry sync{where}` catches up.", "yellow")
    else:
        say(output, f"MLflow:      {_command()} ui{where}")
    return frame(cells)


def fetch(matrix: str | Path | None = None, **lists: Any) -> list[str]:
    """Download all that `run` would need with the same arguments, and give the stand-ins that it would use."""
    plan = plan_matrix(make_matrix(matrix, lists))
    plan.fetch(list(plan.jobs.values()))
    return sorted({note for planned in plan.cells for note in planned.cell.stand_ins})


def plan_matrix(matrix: Matrix) -> Plan:
    for plugin in matrix.plugins:
        load_plugin(plugin)
    return Planner().plan(matrix.cells())


def _plugin_files(jobs: Sequence[Job]) -> list[str] | None:
    """The files that define the jobs' components, or None if a worker could not import one of them."""
    used = {type(part) for job in jobs for part in (job.data.source, *job.components)}
    used |= {type(job.victim) for job in jobs if hasattr(job, "victim")}
    files = set()
    for cls in used:
        if not is_built_in(cls):
            if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__ or source_file(cls) is None:
                return None
            files.add(str(source_file(cls)))
    return sorted(files)


def _command() -> str:
    """How to call `parry` here: by its path if its environment is not active."""
    beside = Path(sys.executable).with_name("parry")
    if not beside.exists() or shutil.which("parry") == str(beside):
        return "parry"
    return shlex.quote(os.path.relpath(beside) if beside.is_relative_to(Path.cwd()) else str(beside))
