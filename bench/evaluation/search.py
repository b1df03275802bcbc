"""Serving one search: its requests become queries, within its budgets, and its hits are judged."""

import heapq
from collections.abc import Generator, Sequence
from contextlib import closing
from itertools import islice
from typing import Any, Literal, NamedTuple

import numpy as np

from bench.core.attack import (
    Attack,
    Claim,
    Consult,
    Gradient,
    GradientBatch,
    Probe,
    Proposal,
    ProposalAnswer,
    Scored,
    Sweep,
    Target,
)
from bench.core.ball import Candidate
from bench.core.gradients import EditScores
from bench.core.prediction import Prediction
from bench.core.text import Edit
from bench.evaluation.gradients import Differentiate, GradientClient
from bench.evaluation.queries import Query, QueryClient, text_key
from bench.evaluation.referee import Referee
from bench.evaluation.verdict import Confirmer

MAX_PROBE_TEXTS = 512  # of one probe in one round
MAX_ROUND_CHARACTERS = 1_000_000  # of one probe or sweep in one round, for long texts
MAX_LOOKAHEAD = 32  # candidates of a proposal that are computed before it is known that they are needed
MIN_SWEEP_TEXTS = 16  # of one sweep in one round; the number grows as the sweep goes on
MAX_SWEEP_TEXTS = 128
#: Requests in a row in which nothing is legal. A search that proposes such for ever would spend no budget.
MAX_FUTILE_REQUESTS = 10_000

#: What a search can wait for.
Wait = Query | Consult | Differentiate
Steps = Generator[Wait, Any, None]


class Hit(NamedTuple):
    """A candidate that was answered wrongly, and the queries charged until then."""

    candidate: Candidate
    text: str
    predicted: int
    queries: int


def _best(scored: Sequence[Scored], count: int) -> list[Scored]:
    return heapq.nlargest(count, scored, key=lambda candidate: candidate.margin)


class _SearchOver(Exception):
    """The search need not, or may not, go on."""


class SearchRun:
    """One run of an attack's generator. Its public attributes are final once `steps` has returned."""

    def __init__(
        self, attack: Attack, target: Target, referee: Referee, client: QueryClient, needs_confirmation: bool
    ) -> None:
        """Without `needs_confirmation`, the search ends at its first hit, which then counts as unconfirmed."""
        self._attack = attack
        self._target = target
        self._referee = referee
        self._client = client
        if attack.access == "labels":
            client.hide_scores()
        self.gradients = GradientClient(target, client.stream)
        self._needs_confirmation = needs_confirmation
        self._confirmer = Confirmer(target.label, client.stream, client.screening)
        self._classes = len(attack.setting.classes)
        self._draws = attack.options.eot
        #: The queries of the algorithm so far. Each is charged `eot` times.
        self._queries = 0
        self._max_queries = referee.max_queries // self._draws if referee.max_queries < np.inf else np.inf
        #: The wrong class that each probed candidate got, for `Claim`.
        self._claimable: dict[bytes, int] = {}
        #: The margin of each single edit, by which later sweeps are ordered.
        self._single_margins: dict[Edit, float] = {}
        self._swept: set[int] = set()
        self._futile_requests = 0
        self.first_hit: Hit | None = None
        self.confirmed: str | None = None
        self.had_candidates = False
        self.illegal = 0
        self.budget: Literal["queries", "edits"] | None = None

    @property
    def charged(self) -> int:
        return self._queries * self._draws

    @property
    def swept_whole_ball(self) -> bool:
        ball = self._referee.ball
        if ball is None or self.budget:
            return False
        return all(edits in self._swept or not ball.size(edits) for edits in range(1, ball.radius + 1))

    def steps(self) -> Steps:
        """Run the search to its end, yielding what must be computed."""
        with closing(self._attack.search(self._target)) as search:
            answer = None
            while self._futile_requests < MAX_FUTILE_REQUESTS:
                try:
                    request = search.send(answer)
                    answer = yield from self._serve(request)
                except (StopIteration, _SearchOver):
                    return

    def _serve(self, request: object) -> Generator[Wait, Any, Any]:
        if isinstance(request, Consult):
            return (yield request)
        if isinstance(request, Probe):
            return (yield from self._probe(request))
        if isinstance(request, Claim):
            return (yield from self._claim(request.text))
        if isinstance(request, Proposal):
            return (yield from self._propose(request.candidates))
        if isinstance(request, Sweep):
            return (yield from self._sweep(request))
        if isinstance(request, Gradient):
            return (yield from self._differentiate([request]))[0]
        if isinstance(request, GradientBatch):
            return (yield from self._differentiate(request.requests))
        raise TypeError(
            f"an attack must yield a Probe, Proposal, Sweep, Claim, Gradient or Consult, not {type(request).__name__}"
        )

    def _differentiate(self, requests: Sequence[Gradient]) -> Generator[Differentiate, Any, list[EditScores]]:
        if self._attack.access != "gradients":
            raise TypeError(f'an attack that yields a Gradient must set access = "gradients" ({self._attack.name})')
        return (yield from self.gradients.ask(requests))

    def _probe(self, probe: Probe) -> Generator[Query, Any, Prediction]:
        if isinstance(probe.texts, str):
            raise TypeError("a Probe takes a list of texts, not one string")
        count = len(probe.texts)
        if probe.candidates and not self.had_candidates:
            self.had_candidates = self._has_legal_text(probe.texts)
        if self._queries + count + probe.unread > self._max_queries:
            # The algorithm would use up the budget on texts that cannot win, so there is nothing to compute.
            self._queries = int(self._max_queries)
            raise self._out_of_queries()
        size = self._texts_per_round(MAX_PROBE_TEXTS)
        answers = [Prediction.empty(self._classes)]
        for start in range(0, count, size):
            texts = probe.texts[start : start + size]
            answer = yield from self._client.ask(texts, self._queries, rejections=probe.rejections)
            answers.append(answer)
            self._queries += len(texts)
            if probe.candidates:
                for index, predicted in self._wrong_answers(answer):
                    self._claimable[text_key(texts[index])] = predicted
        self._queries += probe.unread
        if count:
            self._futile_requests = 0
        return Prediction.join(answers)

    def _claim(self, text: str) -> Steps:
        predicted = self._claimable.pop(text_key(text), None)
        if predicted is not None and (yield from self._referee.legal_indices([text])):
            self.had_candidates = True
            yield from self._judge(Hit(text, text, predicted, self.charged))
        else:
            yield from self._propose([text])

    def _propose(self, candidates: Sequence[Candidate]) -> Generator[Wait, Any, ProposalAnswer]:
        """Ask in order. A long list is computed a little ahead, but only what precedes the winner is charged."""
        probs = np.zeros((len(candidates), self._classes))
        probs[:, self._target.label] = 1
        rejected = np.ones(len(candidates), dtype=bool)
        illegal = np.ones(len(candidates), dtype=bool)
        done = 0
        while done < len(candidates):
            chunk = candidates[done : done + min(1 + done // 4, MAX_LOOKAHEAD)]
            indices, answer = yield from self._try(chunk)
            rows = [done + index for index in indices]
            probs[rows] = answer.probs
            rejected[rows] = answer.rejected
            illegal[rows] = False
            done += len(chunk)
        self._futile_requests = self._futile_requests + 1 if illegal.all() else 0
        return ProposalAnswer(probs, rejected, illegal)

    def _sweep(self, sweep: Sweep) -> Generator[Wait, Any, list[Scored]]:
        """Nothing is kept of a text once it is answered, unless it is among the best or a single edit."""
        ball = self._referee.ball
        if ball is None or not 1 <= sweep.edits <= ball.radius:
            raise ValueError("a Sweep needs a threat that is a ball, and from 1 to its radius edits")
        layer = ball.layer(sweep.edits, self._single_margins)
        best: list[Scored] = []
        size = MIN_SWEEP_TEXTS
        while chunk := list(islice(layer, self._texts_per_round(size))):
            indices, answer = yield from self._try(chunk, is_sweep=True)
            margins = self._target.margins(answer).tolist()
            scored = [Scored(margin, chunk[index]) for index, margin in zip(indices, margins, strict=True)]
            best += scored
            if len(best) > 2 * sweep.keep:  # sorting in every round would take quadratic time if many are kept
                best = _best(best, sweep.keep)
            if sweep.edits == 1 < ball.radius:
                self._single_margins.update((edits[0], margin) for margin, edits in scored)
            size = min(2 * size, MAX_SWEEP_TEXTS)
        self._swept.add(sweep.edits)
        return _best(best, sweep.keep)

    def _try(
        self, candidates: Sequence[Candidate], is_sweep: bool = False
    ) -> Generator[Wait, Any, tuple[list[int], Prediction]]:
        """Send the legal candidates and judge their hits. Gives their places and their answers.

        A sweep's answers are not cached, and only their margins are read.
        """
        legal = yield from self._referee.legal_indices(candidates)
        self._note_illegal(candidates, legal)
        if not self.had_candidates:
            self.had_candidates = any(self._referee.edits_of(candidates[index]) for index in legal)
        affordable = legal[: int(min(len(legal), self._max_queries - self._queries))]
        answer = Prediction.empty(self._classes)
        if affordable:
            texts = [self._referee.text_of(candidates[index]) for index in affordable]
            first = self._queries
            answer = yield from self._client.ask(texts, first, remember=not is_sweep, rejections=not is_sweep)
            for row, predicted in self._wrong_answers(answer):
                self._queries = first + row + 1
                yield from self._judge(Hit(candidates[affordable[row]], texts[row], predicted, self.charged))
            self._queries = first + len(texts)
        if len(affordable) < len(legal):
            self.had_candidates = True
            raise self._out_of_queries()
        return legal, answer

    def _judge(self, hit: Hit) -> Steps:
        """The first hit decides the papers' verdict. A confirmed one also ends the search."""
        self.first_hit = self.first_hit or hit
        if not self._needs_confirmation:
            raise _SearchOver
        if self._target.randomized:
            if hit.text == self._target.text.string:  # the clean text has had its vote
                return
            if not (yield from self._confirmer.confirm(hit.text, self._queries)):
                if self._confirmer.has_votes_left:
                    return
                raise _SearchOver
        self.confirmed = hit.text
        raise _SearchOver

    def _note_illegal(self, candidates: Sequence[Candidate], legal: Sequence[int]) -> None:
        self.illegal += len(candidates) - len(legal)
        if len(legal) == len(candidates) or self.budget:
            return
        if any(self._referee.is_over_edit_limit(candidate) for candidate in candidates):
            self.budget = "edits"
            self.had_candidates = True

    def _has_legal_text(self, texts: Sequence[str]) -> bool:
        if self._referee.ball is None:
            return len(texts) > 0
        return any(text != self._target.text.string and text in self._referee.ball for text in texts)

    def _wrong_answers(self, answer: Prediction) -> list[tuple[int, int]]:
        """The row and the class of each text that fooled the defense."""
        rows = np.flatnonzero(answer.fooled(self._target.label)).tolist()
        return [(row, int(answer.probs[row].argmax())) for row in rows]

    def _texts_per_round(self, most: int) -> int:
        fitting = MAX_ROUND_CHARACTERS // (len(self._target.text.string) + 1)
        return max(1, min(most, fitting) // self._draws)

    def _out_of_queries(self) -> _SearchOver:
        self.budget = "queries"
        return _SearchOver()
