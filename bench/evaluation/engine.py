"""The query engine: many searches in flight, their queries merged into large batches."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import accumulate, pairwise
from typing import Any, Protocol, TypeVar

from bench.core.attack import Attack, Consult, Helper
from bench.core.dataset import Example
from bench.core.errors import VictimUnavailable, format_with_location
from bench.core.prediction import Prediction
from bench.core.reading import EVERYTHING, Arithmetic, Reading
from bench.core.record import ExampleRecord
from bench.core.source import source_version
from bench.evaluation.gradients import Differentiate, answer_gradients
from bench.evaluation.pairs import with_first_text
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.queries import Query
from bench.evaluation.screening import Screening
from bench.evaluation.trial import Conditions, Recheck, Step, Trial
from bench.victims.similarity import SentenceSimilarity

#: Raise it when a change to queries, seeds or verdicts changes results.
ENGINE_VERSION = 2
ROUND_TEXTS = 4096  # no further example is admitted while about this many texts wait for the defense

Request = TypeVar("Request")
Answer = TypeVar("Answer")


class HelperMemory(Protocol):
    """Helpers' earlier answers, by the helper's identity and the question as JSON."""

    def recall(self, helper: str, questions: Sequence[str]) -> Mapping[str, Any]: ...

    def keep(self, helper: str, answers: Mapping[str, Any]) -> None: ...


def map_isolating_errors(
    compute: Callable[[Sequence[Request]], Sequence[Answer]], requests: Sequence[Request]
) -> list[Answer | Exception]:
    """Answer all requests in one call. If that raises, halve them until the exception belongs to one request."""
    if not requests:
        return []
    try:
        return list(compute(requests))
    except VictimUnavailable:
        raise
    except Exception as error:
        if len(requests) == 1:
            return [error]
    middle = len(requests) // 2
    return map_isolating_errors(compute, requests[:middle]) + map_isolating_errors(compute, requests[middle:])


def answer_queries(pipeline: Pipeline, queries: Sequence[Query]) -> list[Prediction]:
    """The defense's answer to each query, from one call. All are answered in the first one's way."""
    texts = [text for query in queries for text in query.texts]
    seeds = [seed for query in queries for seed in query.seeds]
    answer = pipeline.predict_for(texts, seeds, *_way_of(queries[0], pipeline))
    bounds = accumulate((len(query.texts) for query in queries), initial=0)
    return [answer[start:end] for start, end in pairwise(bounds)]


def _way_of(query: Query, pipeline: Pipeline) -> tuple[Reading, Arithmetic]:
    """What queries must share to be answered in one call."""
    return query.reading if pipeline.has_shortcuts else EVERYTHING, query.arithmetic


def consult(helper: Helper, memory: HelperMemory | None, lists: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """The helper's answers to lists of questions, each distinct one computed at most once."""
    key_lists = [[json.dumps(question) for question in questions] for questions in lists]
    distinct = list(dict.fromkeys(key for keys in key_lists for key in keys))
    identity = helper.identity + source_version(type(helper), Helper)
    answers = dict(memory.recall(identity, distinct)) if memory else {}
    missing = [key for key in distinct if key not in answers]
    if missing:
        questions = [json.loads(key) for key in missing]
        computed = dict(zip(missing, helper.compute(questions), strict=True))
        answers |= computed
        if memory:
            memory.keep(identity, computed)
    return [[answers[key] for key in keys] for keys in key_lists]


class _RunningTrial:
    """A trial's generator, with the step that it waits for or else its final record."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.steps = trial.steps()
        self.waiting_for: Step | None = None
        self.record: ExampleRecord | None = None

    def advance(self, answer: Any) -> None:
        """Hand over an answer, or the exception that computing it raised."""
        try:
            if isinstance(answer, Exception):
                self.steps.close()
                self.record = self.trial.failed(format_with_location(answer))
            else:
                self.waiting_for = with_first_text(self.steps.send(answer), self.trial.first_text)
        except StopIteration:
            self.record = self.trial.record
        except Exception as error:
            self.record = self.trial.failed(format_with_location(error))


def run_attack(
    attack: Attack,
    pipeline: Pipeline,
    examples: Iterable[Example],
    seed: int,
    memory: HelperMemory | None = None,
    sources: Sequence[Mapping[int, ExampleRecord]] = (),
    *,
    baseline: Mapping[int, ExampleRecord] | None = None,
    load_afresh: Callable[[], Pipeline] | None = None,
    device: str = "cpu",
) -> Iterator[ExampleRecord]:
    """Attack examples under the threat of the attack's setting.

    Args:
        attack: The attack, loaded.
        pipeline: The defense, loaded.
        examples: What to attack.
        seed: The run's seed.
        memory: Where helpers' answers are kept.
        sources: The records of the attack's `source_attacks`, by example.
        baseline: The records of this attack on the undefended victim, by example.
        load_afresh: Loads another copy of the defense, against which survivors' answers are checked.
        device: Where the threat's similarity is measured.

    Yields:
        Each example's record, as soon as it is final.
    """
    threat = attack.setting.threat
    similarity = None if threat.options.min_similarity is None else SentenceSimilarity(device=device)
    screening = Screening.choose(attack.options.screen, pipeline)
    can_recheck = load_afresh is not None
    conditions = Conditions(attack, threat, pipeline, seed, similarity, threat.parts(), can_recheck, screening)
    fresh_pipeline = cache(load_afresh) if load_afresh else None
    waiting = iter(examples)
    running: list[_RunningTrial] = []
    try:
        while True:
            # Admitting a few at a time keeps a round's size bounded: a trial's first probe is its largest.
            load = sum(len(trial.waiting_for.texts) for trial in running if isinstance(trial.waiting_for, Query))
            while len(running) < attack.concurrency and load < ROUND_TEXTS:
                example = next(waiting, None)
                if example is None:
                    break
                transferred = [source[example.id] for source in sources]
                admitted = _RunningTrial(
                    Trial(example, conditions, transferred, baseline[example.id] if baseline else None)
                )
                admitted.advance(None)
                if admitted.record:
                    yield admitted.record
                else:
                    running.append(admitted)
                    load += 1 + admitted.trial.record.words
            if not running:
                return
            answers = _answer_round(running, pipeline, memory)
            answers |= _answer_gradients(running, pipeline)
            if fresh_pipeline:
                answers |= _answer_rechecks(running, fresh_pipeline)
            for trial in running:
                trial.advance(answers[trial])
            finished = [trial.record for trial in running if trial.record]
            running = [trial for trial in running if not trial.record]
            yield from finished
    finally:
        for trial in running:
            trial.steps.close()


def _answer_round(
    running: Sequence[_RunningTrial], pipeline: Pipeline, memory: HelperMemory | None
) -> dict[_RunningTrial, Any]:
    """One call of the defense for each way of answering, and one of each helper, for all that the trials wait for."""
    queries: dict[tuple[Reading, Arithmetic], dict[_RunningTrial, Query]] = defaultdict(dict)
    questions: dict[Helper, dict[_RunningTrial, Sequence[Any]]] = defaultdict(dict)
    for trial in running:
        step = trial.waiting_for
        if isinstance(step, Query):
            queries[_way_of(step, pipeline)][trial] = step
        elif isinstance(step, Consult):
            questions[step.helper][trial] = step.questions

    answers: dict[_RunningTrial, Any] = {}
    for alike in queries.values():
        predictions = map_isolating_errors(partial(answer_queries, pipeline), list(alike.values()))
        answers.update(zip(alike, predictions, strict=True))
    for helper, by_trial in questions.items():
        replies = map_isolating_errors(partial(consult, helper, memory), list(by_trial.values()))
        answers.update(zip(by_trial, replies, strict=True))
    return answers


def _answer_gradients(running: Sequence[_RunningTrial], pipeline: Pipeline) -> dict[_RunningTrial, Any]:
    steps = {trial: trial.waiting_for for trial in running if isinstance(trial.waiting_for, Differentiate)}
    answers = map_isolating_errors(partial(answer_gradients, pipeline), list(steps.values()))
    return dict(zip(steps, answers, strict=True))


def _answer_rechecks(
    running: Sequence[_RunningTrial], fresh_pipeline: Callable[[], Pipeline]
) -> dict[_RunningTrial, Any]:
    queries = {trial: trial.waiting_for.query for trial in running if isinstance(trial.waiting_for, Recheck)}
    if not queries:
        return {}
    predictions = map_isolating_errors(partial(answer_queries, fresh_pipeline()), list(queries.values()))
    return dict(zip(queries, predictions, strict=True))
