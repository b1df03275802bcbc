"""Running one job in this process, and recording how it ended."""

import traceback
from contextlib import closing, suppress
from importlib.metadata import version

from bench.core.errors import PLUGIN_ERRORS, InputError, format_with_location
from bench.core.files import write_text
from bench.execution.attacking import attack_examples
from bench.execution.device import prepare
from bench.execution.kept import KeptVictim
from bench.execution.scoring import score_clean_examples
from bench.execution.seeding import seed_global_generators
from bench.execution.training import train_stage
from bench.execution.workspace import ReportProgress, Workspace
from bench.planning.inputs import InputCache
from bench.planning.jobs import AttackJob, CleanJob, Job, StageJob
from bench.planning.matrix import CellSpec
from bench.planning.planner import Planner
from bench.store.folder import Results
from bench.store.helpers import HelperCache
from bench.store.job import JobResult, Shard

_RECORDED_PACKAGES = ("parrybench", "torch", "transformers")


def execute(
    job: Job,
    results: Results,
    device: str,
    report: ReportProgress,
    shard: Shard | None = None,
    kept_victim: KeptVictim | None = None,
) -> bool:
    """Run a job unless it is done, and record how it ended. If another run is working on it, wait for that one.

    Args:
        job: The job. Those that it needs must be done.
        results: The folder that holds its inputs and takes its outputs.
        device: A PyTorch device, such as `cpu` or `cuda:0`.
        report: Called with the share of the work that is done.
        shard: A part of an attack's examples. A shard only adds to the job's journal. Whatever it fails at is tried
            again, and recorded, by the job itself.
        kept_victim: Holds a loaded victim from one job to the next. Without it the job loads its own.

    Returns:
        Whether the job or shard succeeded.

    Raises:
        OSError: The result cannot be written. An error in the job itself is recorded, not raised.
    """
    folder = results.job(job.key, shard)
    kept_victim = kept_victim or KeptVictim()
    with folder.lock():
        if folder.is_done():
            return True
        folder.reopen()
        with closing(HelperCache(results.helper_cache_path)) as helper_cache:
            workspace = Workspace(results, folder, shard, device, helper_cache, report, kept_victim)
            result = _run_catching_errors(job, workspace)
        if result.status == "failed":  # the victim may be to blame, or have been left in any state
            kept_victim.release()
        if shard is None:
            folder.finish(result)
    return result.status == "done"


def replan_and_execute(
    spec: CellSpec,
    key: str,
    inputs: InputCache,
    results: Results,
    device: str,
    report: ReportProgress,
    shard: Shard | None,
    kept_victim: KeptVictim,
) -> bool:
    """Plan a cell again and `execute` its job with this key, so that jobs share no object but the kept victim.

    Raises:
        InputError: The cell has no such job, because one of its inputs has changed.
    """
    job = Planner(inputs).plan([spec]).jobs.get(key)
    if job is None:
        raise InputError(
            "a plug-in, data file, model or stand-in is not as it was when the run was planned; start again in a new "
            "process, with the same ones on every node"
        )
    return execute(job, results, device, report, shard, kept_victim)


def _run_catching_errors(job: Job, workspace: Workspace) -> JobResult:
    hardware = ""
    versions = {}
    try:
        hardware = prepare(workspace.device)
        versions = {package: version(package) for package in _RECORDED_PACKAGES}
        seed_global_generators(job.spec.seed)
        result = _run(job, workspace)
    except PLUGIN_ERRORS as error:
        result = JobResult(title=job.title, status="failed", error=format_with_location(error))
        with suppress(OSError):
            write_text(workspace.folder.scratch / "traceback.txt", traceback.format_exc())
    if result.hardware:  # how the job used it
        hardware += f", {result.hardware}"
    return result.model_copy(update={"hardware": hardware, "versions": versions})


def _run(job: Job, workspace: Workspace) -> JobResult:
    if isinstance(job, StageJob):
        return train_stage(job, workspace)
    if isinstance(job, CleanJob):
        return score_clean_examples(job, workspace)
    if isinstance(job, AttackJob):
        return attack_examples(job, workspace)
    raise TypeError(f"there is no way to run a {type(job).__name__}")
