"""Carrying out a plan: choosing the workers, running the jobs, and storing the cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.console import Console

from bench.core.errors import InputError, Stopped
from bench.core.registry import is_only_in_this_process
from bench.evaluation.cell import Cell
from bench.planning.expected_queries import QueryEstimate, estimate_queries
from bench.planning.forcing import discard_work
from bench.planning.jobs import Job, Plan, fetch_resources
from bench.planning.reuse import Reused, find_reusable
from bench.reporting.cell_writer import CellWriter
from bench.reporting.console import duration, say
from bench.reporting.progress import ProgressBars
from bench.reporting.publishing import PeriodicSync
from bench.reporting.summary import summarise
from bench.reporting.terminal import show_plan
from bench.scheduler.backlog import Backlog
from bench.scheduler.cluster import Cluster, connected
from bench.scheduler.hardware import Hardware, choose_hardware, workers_per_gpu
from bench.scheduler.pool import Pool, local_places, run_here
from bench.scheduler.shipping import plugin_files
from bench.store.claims import JobClaim
from bench.store.folder import Results


@dataclass(frozen=True)
class Workers:
    """Where the user asked for the jobs to run."""

    device: str
    count: int | None
    ray: str | None
    time_limit: float | None


class Runner:
    """Runs those of a plan's jobs that `results` lacks, or with `force` all of them."""

    def __init__(
        self, plan: Plan, plugins: Sequence[str], results: Results, workers: Workers, log: Console, force: bool = False
    ) -> None:
        self._plan = plan
        self._plugins = plugins
        self._results = results
        self._workers = workers
        self._log = log
        self._force = force
        self._pending = list(plan.jobs.values()) if force else plan.pending(results)
        #: The files that workers must load. None if they could not, and the jobs must run in this process.
        self._files = _files_for_workers(list(plan.jobs.values())) if self._pending else []
        if self._files is None:
            self._explain_own_process()

    def preview(self, output: Console) -> list[Cell]:
        """Show every job, and give the cells as far as they are done. Nothing is written."""
        with self._hardware() as (hardware, _):
            self._show_plan(output, hardware, detailed=True)
        pending = set(self._pending)
        return [
            summarise(planned, self._results) if pending.isdisjoint(planned.jobs) else planned.cell
            for planned in self._plan.cells
        ]

    def run(self, claim: JobClaim) -> list[Cell]:
        """Run the jobs under `claim`, and give the stored cells in the plan's order."""
        with self._hardware() as (hardware, cluster):
            reusable = self._show_plan(self._log, hardware, detailed=False)
            fetch_resources(self._pending)
            self._results.create()
            claim.make()
            with stopping_safely(self._results, self._log, self._force):
                if self._force:
                    self._discard_work()
                for reused in reusable:
                    self._results.job(reused.job.key).inherit(reused.records, reused.seconds)
                return self._run_jobs(hardware, cluster)

    def _discard_work(self) -> None:
        count = len(discard_work(self._plan, self._results))
        if count:
            cells = "1 other stored cell was" if count == 1 else f"{count:,} other stored cells were"
            warning = f"Warning: {cells} measured on a victim or a training that this run replaces."
            say(self._log, f"{warning} The old figures stay until a run with --force covers them too.", "yellow")

    def _run_jobs(self, hardware: Hardware, cluster: Cluster | None) -> list[Cell]:
        files = self._files or []
        if cluster:
            places = cluster.places(self._pending, files, self._results)
        else:
            places = local_places(self._results, self._plugins, files, hardware)
        writer = CellWriter(self._plan, self._pending, self._results)
        writer.store_ready_cells()
        with ProgressBars(self._log, {job.key: hardware.seconds(job) for job in self._pending}) as bars:
            watcher = _RunWatcher(bars, writer, PeriodicSync(self._results))
            backlog = Backlog(self._pending, hardware, self._results, watcher)
            if self._files is None:
                run_here(backlog, self._results, hardware.devices[0])
            else:
                Pool(backlog, places, watcher, self._workers.time_limit, hardware).run()
        return writer.cells()

    @contextmanager
    def _hardware(self) -> Iterator[tuple[Hardware, Cluster | None]]:
        workers = self._workers
        per_gpu = workers_per_gpu(self._pending)
        if not self._pending:
            yield Hardware(("cpu",), 1), None
        elif workers.ray:
            with connected(workers.ray, workers.device, workers.count, per_gpu) as cluster:
                yield cluster.hardware, cluster
        else:
            yield choose_hardware(workers.device, 1 if self._files is None else workers.count, per_gpu), None

    def _show_plan(self, console: Console, hardware: Hardware, detailed: bool) -> list[Reused]:
        """Show the plan, less the records that can be reused, and give those."""
        reusable = [] if self._force else find_reusable(self._pending, self._results)
        show_plan(console, self._plan, self._pending, hardware, detailed)
        for estimate in estimate_queries(self._pending):
            _show_estimate(console, estimate)
        count = sum(len(reused.records) for reused in reusable)
        if count:
            say(console, f"{count:,} attacked examples carry over from other samples.")
        self._warn_of_legacy_cells(console)
        return reusable

    def _warn_of_legacy_cells(self, console: Console) -> None:
        planned = [planned.cell for planned in self._plan.cells if planned.cell.is_applicable]
        stored = map(self._results.stored_version_of, planned)
        count = sum(cell is not None and cell.setup.verdict == "legacy" for cell in stored)
        if count:
            cells = "1 stored cell" if count == 1 else f"{count:,} stored cells"
            warning = (
                f"Warning: this run replaces {cells} of the legacy verdict, by attacking again under the fair one."
            )
            say(console, f"{warning} Copy the folder first to keep the old figures.", "yellow")

    def _explain_own_process(self) -> None:
        cause = "workers cannot import a class from a script, notebook or function, or one without @register"
        if self._workers.ray or self._workers.time_limit:
            raise InputError(f"Ray and time limits need workers, and {cause}. Move the class to a plug-in file.")
        if self._workers.count != 1:
            say(self._log, f"Running in this process: {cause}.", "yellow")


def _show_estimate(console: Console, estimate: QueryEstimate) -> None:
    line = f"{estimate.victim} will be sent {estimate.clean:,} clean texts and roughly {estimate.attack:,} by attacks"
    if estimate.requests:
        line += f", in {estimate.requests:,} requests or more"
    if estimate.seconds:
        line += f", which take {duration(estimate.seconds)} at its rate"
    say(console, f"{line}.", "bold")
    if estimate.blind_attacks:
        warning = (
            f"Warning: it answers with labels, which gives {', '.join(estimate.blind_attacks)} no scores to follow."
        )
        say(console, f"{warning} Use hard-label, or a threat whose texts can all be tried.", "yellow")


def _files_for_workers(jobs: Sequence[Job]) -> list[str] | None:
    components = [component for job in jobs for component in (job.data.source, *job.components)]
    if any(is_only_in_this_process(type(component)) for component in components):
        return None
    return plugin_files(jobs)


@dataclass(frozen=True)
class _RunWatcher:
    """Passes the scheduler's events on to those who act on them."""

    bars: ProgressBars
    writer: CellWriter
    mlflow: PeriodicSync

    def started(self, job: Job) -> None:
        self.bars.started(job)

    def advanced(self, job: Job, share: float) -> None:
        self.bars.advanced(job, share)

    def ended(self, job: Job, error: str | None) -> None:
        self.bars.ended(job, error)
        self.writer.job_ended(job)
        if not self.writer.is_finished:
            self.mlflow.start_if_due()

    def printed(self, line: str) -> None:
        self.bars.printed(line)


@contextmanager
def stopping_safely(results: Results, log: Console, forced: bool = False) -> Iterator[None]:
    """Say that nothing is lost if the user interrupts, or the folder cannot be written."""
    command = "same command without --force" if forced else "same command"
    try:
        yield
    except KeyboardInterrupt:
        say(log, f"Stopped. The {command} goes on from here.", "yellow")
        raise
    except OSError as error:
        raise Stopped(
            f"Cannot go on writing to {results.path}: {error.strerror or error}. Nothing finished is lost. Make room "
            f"or mend the folder, and run the {command} again."
        ) from error
