"""`bench.run`, `bench.audit` and `bench.fetch`."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.api.classes import with_names
from bench.api.runner import Runner, Workers, stopping_safely
from bench.core.component import Component
from bench.core.plugins import refuse_while_loading
from bench.core.process_state import restoring_process_state
from bench.evaluation.ranking import rank
from bench.planning.jobs import fetch_resources
from bench.planning.matrix_file import make_matrix
from bench.planning.planner import plan_matrix
from bench.reporting.closing import show_cells, show_example
from bench.reporting.console import logging_to, make_console, say
from bench.reporting.pages import write_page, write_report
from bench.reporting.publishing import Publication, publish
from bench.reporting.table import Paths, RankedTable, listed_paths, open_stores, rank_among, to_frame
from bench.scheduler.hardware import check_request
from bench.store.claims import JobClaim
from bench.store.export import Export
from bench.store.folder import Results

if TYPE_CHECKING:
    from pandas import DataFrame
    from rich.console import Console

#: A component as `NAME:key=value`, as a path, as its class, or as a matrix file's mapping.
Named = str | Path | type[Component] | Mapping[Any, Any]
Names = Named | Sequence[Named] | None


@restoring_process_state()
def run(
    matrix: str | Path | None = None,
    *,
    datasets: Names = None,
    victims: Names = None,
    defenses: Names = None,
    attacks: Names = None,
    threats: Names = None,
    seeds: int | Sequence[int] | None = None,
    samples: int | None = None,
    clean_samples: int | None = None,
    split: str | None = None,
    plugins: str | Path | Sequence[str | Path] | None = None,
    out: str | Path = "runs",
    device: str = "auto",
    workers: int | None = None,
    ray: str | None = None,
    time_limit: float | None = None,
    export: str | Path | None = None,
    audit: bool = False,
    dry_run: bool = False,
    quiet: bool = False,
    force: bool = False,
    merge: Paths = (),
) -> DataFrame:
    """Train and attack every cell of a matrix, log the results to MLflow, and render the leaderboard.

    Finished jobs are not redone, and a stopped run resumes. Each list that is given replaces the matrix's own, and
    may be a single item. A class may stand for its name, also as in `{MyDefense: {"rate": 0.1}}`.

    Args:
        matrix: A preset's name or a matrix file. Without one, `quick` supplies the lists that are not given.
        datasets: Names of data sets, or paths of files or folders.
        victims: Victims, each as `NAME` or `NAME:key=value,...`.
        defenses: Defenses, likewise. `FIRST@SECOND` stacks two.
        attacks: Attacks, likewise. Under a bounded threat the default is `standard`.
        threats: What the attacks may do, as in `words:k=2`. By default `unbounded`.
        seeds: The seeds of training, sampling and queries.
        samples: How many examples are attacked.
        clean_samples: How many examples clean accuracy is measured on. By default all.
        split: Where both come from: `train`, `validation` or, by default, `test`.
        plugins: Files or modules that register your own classes.
        out: The results folder.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        workers: How many processes run jobs. By default one for each GPU, or up to four on a CPU.
        ray: The address of a Ray cluster to run on. `local` starts one.
        time_limit: The seconds after which a job is failed.
        export: A `.json` file to which this run's cells are also written, without any text.
        audit: Whether to add the attacks that do not trust a defense's scores.
        dry_run: Whether to stop after showing the plan.
        quiet: Whether to print nothing.
        force: Whether to delete what this run's jobs have stored, training included, and do them again.
        merge: Other results folders or exports to rank this run's cells with, in the closing table and on the page.
            `published` is the standard board.

    Returns:
        One row for each of this run's cells, ranked among them and those of `merge`. A cell that fails does not raise:
        see its `status`.

    Raises:
        InputError: For bad input, before any training, or if the results folder can no longer be written.

    Example:
        ```python
        cells = bench.run(datasets="sst2", defenses=["none", "rmlm"], attacks="pwws", samples=200)
        ```
    """
    refuse_while_loading()
    check_request(device, workers, time_limit)
    results = Results(out)
    export_files = None if export is None else Export(export)
    if export_files:
        export_files.check_target()
    others = open_stores(merge)
    other_cells = [row.cell for row in RankedTable(others).rows]
    lists = {"datasets": datasets, "victims": victims, "defenses": defenses, "attacks": attacks, "threats": threats}
    sampling = {"seeds": seeds, "samples": samples, "clean_samples": clean_samples, "split": split}
    chosen = make_matrix(matrix, {**with_names(lists), **sampling, "plugins": plugins})

    log = make_console(quiet=quiet)
    output = make_console(stderr=False, quiet=quiet)
    with logging_to(log):
        plan = plan_matrix(chosen, audit)
        where = Workers(device, workers, ray, time_limit)
        if dry_run:
            return to_frame(rank(Runner(plan, chosen.plugins, results, where, log, force).preview(output)))
        with JobClaim(results, plan.jobs) as claim:
            claim.make()  # before the runner looks for what is done
            cells = Runner(plan, chosen.plugins, results, where, log, force).run(claim)

    rows, rivals = rank_among(cells, other_cells)
    show_cells(output, [*rows, *rivals])
    show_example(output, rows, results)
    with stopping_safely(results, log):
        publication = publish(results)
        if others:
            write_page(RankedTable([results, *others]))
        _show_where(publication, Path(out), merge, log, output)
        if chosen.report:
            say(output, f"Report:      {write_report(publication.table)}")
    if export_files:
        export_files.write(rank(cells) if others else rows, lambda cell: results)
        say(output, f"Export:      {export_files.path}")
    return to_frame(rows)


def audit(matrix: str | Path | None = None, **arguments: Any) -> DataFrame:
    """Run a matrix with the attacks added that do not trust a defense's scores.

    Args:
        matrix: A preset's name or a matrix file.
        **arguments: Any keyword of `run`.

    Returns:
        One row for each cell. `flags` holds the audit's findings.

    Raises:
        InputError: For bad input, before any training.
    """
    return run(matrix, **arguments, audit=True)


@restoring_process_state()
def fetch(matrix: str | Path | None = None, *, audit: bool = False, **lists: Any) -> list[str]:
    """Download all that `run` would need with the same arguments, so that it can run offline.

    Args:
        matrix: A preset's name or a matrix file.
        audit: Whether to fetch what the audit needs too.
        **lists: The lists of `run`, such as `datasets` and `defenses`, and its `plugins`.

    Returns:
        The stand-ins that the run would use.

    Raises:
        InputError: For bad input, or if something cannot be downloaded.
    """
    plan = plan_matrix(make_matrix(matrix, with_names(lists)), audit)
    fetch_resources(plan.jobs.values())
    return sorted({note for planned in plan.cells for note in planned.cell.setup.stand_ins})


def _show_where(publication: Publication, out: Path, merge: Paths, log: Console, output: Console) -> None:
    out_flag = "" if out == Path("runs") else f" --out {shlex.quote(str(out))}"
    merge_flags = "".join(f" --merge {shlex.quote(str(path))}" for path in listed_paths(merge))
    say(output, f"Leaderboard: {publication.page}")
    if publication.problem:
        say(log, f"{publication.problem} The results are safe; `parry sync{out_flag}` catches up.", "yellow")
    else:
        say(output, f"MLflow:      {_parry_command()} ui{out_flag}")
    say(output, f"Examples:    {_parry_command()} examples --outcome verified{out_flag}")
    say(output, f"For a paper: {_parry_command()} leaderboard --format latex{out_flag}{merge_flags}")


def _parry_command() -> str:
    """How to call `parry` here: by its path if its environment is not active."""
    script = Path(sys.executable).with_name("parry")
    if not script.exists() or shutil.which("parry") == str(script):
        return "parry"
    path = os.path.relpath(script) if script.is_relative_to(Path.cwd()) else str(script)
    return shlex.quote(path)
