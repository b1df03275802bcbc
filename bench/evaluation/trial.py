"""One example under attack, from its clean text to its record."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from bench.core.attack import Attack, Consult, Helper, Target
from bench.core.dataset import Example
from bench.core.hashing import derive_seed
from bench.core.pairs import split_pair
from bench.core.prediction import Prediction, alike
from bench.core.record import ExampleRecord
from bench.core.text import Text
from bench.core.threat import ThreatModel
from bench.evaluation import verdict
from bench.evaluation.gradients import Differentiate
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.queries import Query, QueryClient
from bench.evaluation.referee import Referee
from bench.evaluation.screening import NO_SCREENING, Screening
from bench.evaluation.search import SearchRun

MAX_REPLAYED_TEXTS = 3  # of the undefended victim's, each of which gets a vote; ours
RECHECK_TOLERANCE = 0.05  # between probabilities; ours, and well above what batching changes, even in bf16


class Recheck(NamedTuple):
    """Texts for a freshly loaded copy of the defense, which is sent each whole."""

    query: Query


#: What a trial can wait for.
Step = Query | Consult | Differentiate | Recheck
Steps = Generator[Step, Any, None]


@dataclass(frozen=True)
class Conditions:
    """What all the trials of one attack share."""

    attack: Attack
    threat: ThreatModel
    pipeline: Pipeline
    seed: int
    #: The model behind the threat's `min_similarity`, if it has one.
    similarity: Helper | None = None
    parts: Mapping[str, ThreatModel] = field(default_factory=dict)
    #: Whether a freshly loaded defense is at hand.
    can_recheck: bool = False
    screening: Screening = NO_SCREENING


def clean_seed(seed: int, example: Example) -> int:
    """The seed of an example's clean query, which clean accuracy and every attack share."""
    return derive_seed("clean", seed, example.id)


class Trial:
    """`steps` yields what must be computed for one example; `record` is final once it has returned.

    The papers' verdict rests on one clean draw and the first hit; the fair one on votes. An example is attacked if
    either calls it correct.

    Of a sentence pair it holds only the second text. The engine puts `first_text` back before each of its steps.
    """

    def __init__(
        self,
        example: Example,
        conditions: Conditions,
        transferred: Sequence[ExampleRecord] = (),
        baseline: ExampleRecord | None = None,
    ) -> None:
        self.first_text: str | None = None
        if conditions.pipeline.pairs:
            self.first_text, second_text = split_pair(example.text)
            example = example._replace(text=second_text)
        self._example = example
        self._conditions = conditions
        self._transferred = transferred
        self._baseline = baseline
        self._text = Text(example.text)
        self._search: SearchRun | None = None
        self.record = self._new_record(outcome="skipped", words=len(self._text.words))

    def steps(self) -> Steps:
        conditions = self._conditions
        example = self._example
        if example.label not in conditions.threat.attacked_labels():
            return
        client = self._new_client(derive_seed("query", conditions.seed, example.id))
        referee = Referee(conditions.attack, conditions.threat, self._text, conditions.similarity)
        target = self._target(referee, self._baseline)

        clean = yield from client.ask_raw([example.text], [clean_seed(conditions.seed, example)])
        first_draw_is_right = bool(clean.labels[0] == example.label)
        self.record.correct = yield from self._is_correct(first_draw_is_right)
        yield from self._ask_fixed_candidate(target, referee, client)
        if not (first_draw_is_right or self.record.correct):
            return

        yield from self._adjust_to_clean_answer(client, clean)
        self._search = search = SearchRun(conditions.attack, target, referee, client, self.record.correct)
        yield from search.steps()
        self._note_search(search)
        if first_draw_is_right:
            self._note_first_hit(search, referee)
        if not self.record.correct:
            return

        confirmed = yield from self._best_confirmed(search, referee, target, client.stream)
        if confirmed is None:
            yield from self._note_survival(search, client)
        else:
            self._note_defeat(confirmed, search, referee)
            yield from self._search_parts(confirmed, clean)

    def failed(self, message: str) -> ExampleRecord:
        """The record of a trial that an error ended."""
        queries = self._search.charged if self._search else 0
        return self._new_record(outcome="error", queries=queries, error=message)

    def _new_record(self, **fields: Any) -> ExampleRecord:
        return ExampleRecord(**self._example._asdict(), first_text=self.first_text, **fields)

    def _new_client(self, stream: int) -> QueryClient:
        conditions = self._conditions
        sampled_except = self._example.text if conditions.can_recheck else None
        draws = conditions.attack.options.eot
        label = self._example.label
        return QueryClient(conditions.pipeline, label, stream, draws, conditions.screening, sampled_except)

    def _adjust_to_clean_answer(self, client: QueryClient, clean: Prediction) -> Steps:
        if self._conditions.attack.options.calibrate:
            client.calibrate(clean)
        yield from client.gauge_screening(self._example.text, clean)

    def _target(self, referee: Referee, baseline: ExampleRecord | None) -> Target:
        return Target(
            self._text,
            self._example.label,
            seed=derive_seed("attack", self._conditions.seed, self._example.id),
            randomized=self._conditions.pipeline.randomized,
            transferred=self._transferred,
            ball=referee.ball,
            allows=referee.allows,
            baseline=baseline,
        )

    def _is_correct(self, first_draw_is_right: bool) -> verdict.Voting:
        if not self._conditions.pipeline.randomized:
            return first_draw_is_right
        # The same draws under every attack, so that a defense's cells agree on it.
        stream = derive_seed("clean vote", self._conditions.seed, self._example.id)
        return (yield from verdict.is_correct(self._example.text, self._example.label, stream))

    def _ask_fixed_candidate(self, target: Target, referee: Referee, client: QueryClient) -> Steps:
        candidate = self._conditions.attack.fixed_candidate(target)
        if candidate is not None and (yield from referee.legal_indices([candidate])):
            answer = yield from client.preview(referee.text_of(candidate))
            self.record.fixed_answer = int(answer.labels[0])

    def _best_confirmed(
        self, search: SearchRun, referee: Referee, target: Target, stream: int
    ) -> Generator[Step, Any, str | None]:
        """The search's confirmed hit or, if it has none or one of more edits, a text that fooled the bare victim.

        Noise misleads a search, and a chance rejection hides a hit. Those texts owe nothing to either, so replaying
        them is what keeps a defense from gaining by ignoring its input.
        """
        if not target.randomized:
            return search.confirmed
        records = [record for record in (target.baseline, *target.transferred) if record and record.verified]
        records.sort(key=lambda record: record.radius or 0)
        texts = list(dict.fromkeys(str(record.verified_adversarial) for record in records))
        legal = yield from referee.legal_indices(texts)
        for index in legal[:MAX_REPLAYED_TEXTS]:
            text = texts[index]
            if search.confirmed is not None and not referee.has_fewer_edits(text, than=search.confirmed):
                break
            if (yield from verdict.is_confirmed(text, target.label, derive_seed("replay", stream, index))):
                return text
        return search.confirmed

    def _search_parts(self, confirmed: str, clean: Prediction) -> Steps:
        """The result under each part of the threat. A part that does not hold the hit gets a search of its own."""
        conditions = self._conditions
        for name, part in conditions.parts.items():
            referee = Referee(conditions.attack, part, self._text, conditions.similarity)
            if referee.allows(confirmed):
                self.record.by_source[name] = confirmed
                continue
            client = self._new_client(derive_seed("part", name, conditions.seed, self._example.id))
            yield from self._adjust_to_clean_answer(client, clean)
            target = self._target(referee, _within_part(self._baseline, name, referee))
            target = replace(target, transferred=[_within_part(r, name, referee) or r for r in self._transferred])
            search = SearchRun(conditions.attack, target, referee, client, needs_confirmation=True)
            yield from search.steps()
            self.record.source_queries += search.charged
            self.record.by_source[name] = yield from self._best_confirmed(search, referee, target, client.stream)

    def _note_search(self, search: SearchRun) -> None:
        record = self.record
        sources_had_candidates = any(s.had_candidates or s.outcome == "skipped" for s in self._transferred)
        expects_none = not self._conditions.attack.expects_candidates
        record.had_candidates = search.had_candidates or sources_had_candidates or expects_none
        record.total_queries = search.charged
        record.gradient_calls = search.gradients.calls
        record.zero_gradients = search.gradients.all_zero
        record.illegal = search.illegal
        record.budget = search.budget

    def _note_first_hit(self, search: SearchRun, referee: Referee) -> None:
        record = self.record
        hit = search.first_hit
        if hit is None:
            record.outcome = "budget" if search.budget else "failure"
            record.queries = search.charged
            return
        record.outcome = "success"
        record.adversarial = hit.text
        record.predicted = hit.predicted
        record.edits = referee.edits_of(hit.candidate)
        record.changed_words = referee.changed_words(hit.candidate)
        record.queries = hit.queries

    def _note_defeat(self, confirmed: str, search: SearchRun, referee: Referee) -> None:
        record = self.record
        record.verified = True
        record.verified_adversarial = confirmed
        record.radius = referee.ball.distance(confirmed) if referee.ball else None
        record.replayed = search.confirmed is None and self._baseline is not None
        record.budget = None

    def _note_survival(self, search: SearchRun, client: QueryClient) -> Steps:
        record = self.record
        record.exact = search.swept_whole_ball and not self._conditions.pipeline.randomized
        record.by_source = dict.fromkeys(self._conditions.parts)
        sample = yield from client.sample()
        if sample is not None:
            query, answer = sample
            record.reproduced = alike(answer, (yield Recheck(query)), RECHECK_TOLERANCE)


def _within_part(record: ExampleRecord | None, name: str, referee: Referee) -> ExampleRecord | None:
    """The undefended victim's record, as if it had been attacked under one part of the threat alone."""
    text = record.by_source.get(name) if record else None
    if record is None or text is None:
        return None
    radius = referee.ball.distance(text) if referee.ball else None
    return record.model_copy(update={"adversarial": text, "verified_adversarial": text, "radius": radius})
