"""An attack job: attack a sample of examples, or one shard of it."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import ExitStack

from bench.core.dataset import Example
from bench.core.errors import describe
from bench.core.record import ExampleRecord
from bench.evaluation.engine import consult, run_attack
from bench.evaluation.flags import Flag
from bench.evaluation.language import is_english
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.screening import Screening
from bench.execution.context import LoadContext, frozen_pipeline, load_attack
from bench.execution.records import Progress, collect_records
from bench.execution.workspace import Workspace
from bench.planning.jobs import AttackJob
from bench.store.folder import Results
from bench.store.job import JobResult
from bench.victims.similarity import SentenceSimilarity

_SIMILARITY_DECIMALS = 4  # ours

logger = logging.getLogger(__name__)


def attack_examples(job: AttackJob, workspace: Workspace) -> JobResult:
    """Save a record for each attacked example. A shard leaves its records in the journal, for the whole job to save."""
    seed = job.spec.seed
    shard = workspace.shard
    examples = job.examples if shard is None else shard.select(job.examples)
    progress = Progress(job, workspace)
    with frozen_pipeline(job, workspace) as pipeline, ExitStack() as fresh_pipelines:
        pipeline.on_call = progress.start_queries
        context = LoadContext(job.attack.setting, seed, workspace.device, workspace.results, stage_keys={})
        load_attack(job.attack, context)
        sources = [_records_by_id(source, workspace.results) for source in job.sources]
        baseline = _records_by_id(job.baseline, workspace.results) if job.baseline else None
        rechecks = not pipeline.is_bare_victim() and not pipeline.last.victim.metered

        def load_afresh() -> Pipeline:
            return fresh_pipelines.enter_context(frozen_pipeline(job, workspace, afresh=True))

        def compute(remaining: Sequence[Example]) -> Iterable[ExampleRecord]:
            return run_attack(
                job.attack,
                pipeline,
                remaining,
                seed,
                workspace.helper_cache,
                sources,
                baseline=baseline,
                load_afresh=load_afresh if rechecks else None,
                device=workspace.device,
            )

        screening = Screening.choose(job.attack.options.screen, pipeline)
        attacked = collect_records(ExampleRecord, examples, compute, workspace.folder, progress)

    if shard is None:
        if job.spec.similarity:
            _add_similarity(attacked.records, workspace)
        workspace.folder.save_records(attacked.records)
    return JobResult(
        title=job.title,
        status="failed" if attacked.error else "done",
        error=attacked.error,
        seconds=attacked.seconds,
        hardware=str(screening),
        flags=_language_flags(job),
    )


def _language_flags(job: AttackJob) -> list[str]:
    attacks = [job.attack, *(source.attack for source in job.sources)]
    needs_english = any(attack.needs_english() for attack in attacks) or job.attack.setting.threat.needs_english()
    if needs_english and not is_english(example.text for example in job.examples):
        return [Flag.NOT_ENGLISH]
    return []


def _records_by_id(job: AttackJob, results: Results) -> dict[int, ExampleRecord]:
    return {record.id: record for record in results.job(job.key).records(ExampleRecord)}


def _add_similarity(records: Sequence[ExampleRecord], workspace: Workspace) -> None:
    hits = [record for record in records if record.adversarial is not None]
    pairs = [(record.text, record.adversarial) for record in hits]
    try:
        (scores,) = consult(SentenceSimilarity(device=workspace.device), workspace.helper_cache, [pairs])
    except Exception as error:  # whatever befalls this one column, the attack is finished
        logger.warning("The column similarity stays empty, since its model failed: %s", describe(error))
        return
    for record, score in zip(hits, scores, strict=True):
        record.similarity = round(score, _SIMILARITY_DECIMALS)
