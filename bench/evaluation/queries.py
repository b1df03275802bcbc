"""How an attack's queries reach the defense: cached, screened, averaged over draws, or calibrated."""

import hashlib
import heapq
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.core.hashing import seed_series
from bench.core.prediction import Prediction
from bench.core.reading import EVERYTHING, Arithmetic, Reading
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.screening import NO_SCREENING, Screening

CALIBRATED_MARGIN = 2.0  # the log-odds that calibration brings the clean text down to; ours
SAMPLED_QUERIES = 4  # of one example, which are put to a freshly loaded defense; ours


class Query(NamedTuple):
    """Texts for the defense, each with its seed."""

    texts: Sequence[str]
    seeds: Sequence[int]
    reading: Reading = EVERYTHING
    arithmetic: Arithmetic = "fp32"


#: A generator that yields queries to the engine, is sent their answers, and returns a prediction.
Asking = Generator[Query, Any, Prediction]


def text_key(text: str) -> bytes:
    """Sixteen bytes that stand for a text of any length."""
    return hashlib.blake2s(text.encode(errors="surrogatepass"), digest_size=16).digest()


class _Answered(NamedTuple):
    seed: int
    text: str
    answer: Prediction


class QueryClient:
    """One example's queries to the defense. A query's seeds follow from `stream` and its position."""

    def __init__(
        self,
        pipeline: Pipeline,
        label: int,
        stream: int,
        draws: int,
        screening: Screening = NO_SCREENING,
        sampled_except: str | None = None,
    ) -> None:
        """With `sampled_except`, which is the clean text, a sample of the other texts and their answers is kept."""
        self._pipeline = pipeline
        self._label = label
        self.stream = stream
        self.screening = screening
        #: Whether any answer so far was less than the defense's own.
        self._took_shortcuts = False
        #: By how much an estimate's margin has been seen to differ from the exact one.
        self._largest_error = 0.0
        self._sampled_except = sampled_except
        self._sample: list[_Answered] = []
        self._draws = draws if pipeline.randomized else 1
        self._temperature = 1.0
        self._hides_scores = False
        self._previewed: tuple[Query, Prediction] | None = None
        #: A deterministic defense's answers: each text's probabilities, followed by whether it was rejected.
        self._cache: dict[bytes, list[float]] = {}

    def calibrate(self, clean: Prediction) -> None:
        """Soften all later scores by the temperature that the clean text's call for. No label changes."""
        runner_up, best = np.sort(clean.log_probs()[0])[-2:]
        self._temperature = max(1.0, (best - runner_up) / CALIBRATED_MARGIN)

    def gauge_screening(self, text: str, clean: Prediction) -> Generator[Query, Any, None]:
        """See how far narrow arithmetic takes a deterministic defense from `clean`, its answer to `text`."""
        if self.screening.is_on and not self._pipeline.randomized:
            estimate = yield Query([text], [self.stream], Reading(exact=False), self.screening.arithmetic)
            self._note_error(estimate.margins(self._label), clean)

    def hide_scores(self) -> None:
        """Make all later answers one-hot. Draws are put to a vote, and a rejected text shows the true label."""
        self._hides_scores = True

    def preview(self, text: str) -> Asking:
        """One draw under the first query's seed. If that query is this text, it is not computed again."""
        seeds = seed_series(self.stream, 0, 1).tolist()
        answer = yield from self.ask_raw([text], seeds)
        self._previewed = Query([text], seeds), answer
        return answer

    def ask(self, texts: Sequence[str], position: int, remember: bool = True, rejections: bool = True) -> Asking:
        """The answers as the attacker sees them, to the queries from number `position` on.

        Without `remember`, they are not added to the cache. Without `rejections`, a randomised defense may leave out
        that it rejects a text which it classifies rightly.
        """
        draws = self._draws
        seeds = seed_series(self.stream, position * draws, len(texts) * draws).tolist()
        sent = texts if draws == 1 else [text for text in texts for _ in range(draws)]
        answer = yield from self.ask_raw(sent, seeds, remember, self._reading(rejections))
        if self._sampled_except is not None:
            self._update_sample(sent, seeds, answer)
        if self._hides_scores:
            return _labels_only(answer, draws, self._label)
        if draws > 1:
            answer = _average(answer, draws)
        if self._temperature > 1:
            softened = Prediction.from_logits(answer.log_probs() / self._temperature)
            answer = Prediction(softened.probs, answer.rejected)
        return answer

    def ask_raw(
        self, texts: Sequence[str], seeds: Sequence[int], remember: bool = True, reading: Reading = EVERYTHING
    ) -> Asking:
        """The defense's own answers, as far as `reading` asks. A deterministic one is asked for each text only once."""
        if self._previewed and self._previewed[0] == Query(texts, seeds):
            return self._previewed[1]
        if not self._pipeline.randomized:
            return (yield from self._ask_cached(texts, seeds, remember, reading))
        return (yield from self._ask_defense(texts, seeds, reading))

    def sample(self) -> Generator[Query, Any, tuple[Query, Prediction] | None]:
        """A few of the attack's queries, and the defense's own answers to them. None if there were none."""
        if not self._sample:
            return None
        query = Query([item.text for item in self._sample], [item.seed for item in self._sample])
        if self._took_shortcuts:
            return query, (yield query)
        return query, Prediction.join([item.answer for item in self._sample])

    def _reading(self, rejections: bool) -> Reading:
        """What a search needs of the answers."""
        is_screened = self.screening.is_on
        # Rejections are part of what is cached, averaged or put to a vote.
        is_passed_on = self._pipeline.randomized and self._draws == 1 and not self._hides_scores
        may_omit = is_passed_on and self._pipeline.has_shortcuts and (is_screened or not rejections)
        return Reading(rejections=not may_omit, exact=not is_screened)

    def _ask_defense(self, texts: Sequence[str], seeds: Sequence[int], reading: Reading) -> Asking:
        """After a shortcut, the texts that are or might be hits are asked again in full."""
        if reading == EVERYTHING:
            answer: Prediction = yield Query(texts, seeds)
            return answer
        self._took_shortcuts = True
        estimate: Prediction = yield Query(texts, seeds, reading, self.screening.arithmetic)
        is_doubtful = self.screening.doubtful(estimate, self._label, self._pipeline.randomized, self._largest_error)
        rows = np.flatnonzero(is_doubtful).tolist()
        if not rows:
            return estimate
        exact: Prediction = yield Query([texts[row] for row in rows], [seeds[row] for row in rows])
        self._note_error(estimate.margins(self._label)[rows], exact)
        answer = Prediction(estimate.probs.copy(), estimate.rejected.copy())
        answer.probs[rows] = exact.probs
        answer.rejected[rows] = exact.rejected
        return answer

    def _note_error(self, estimated_margins: NDArray[np.float64], exact: Prediction) -> None:
        errors = np.abs(estimated_margins - exact.margins(self._label))
        self._largest_error = max(self._largest_error, float(errors.max()))

    def _update_sample(self, texts: Sequence[str], seeds: Sequence[int], answer: Prediction) -> None:
        """Keep the queries with the lowest seeds: a random sample that does not depend on batching."""
        for index in heapq.nsmallest(SAMPLED_QUERIES, range(len(seeds)), key=seeds.__getitem__):
            if texts[index] != self._sampled_except:
                row = Prediction(answer.probs[[index]], answer.rejected[[index]])
                self._sample.append(_Answered(seeds[index], texts[index], row))
        self._sample = heapq.nsmallest(SAMPLED_QUERIES, self._sample, key=lambda item: item.seed)

    def _ask_cached(self, texts: Sequence[str], seeds: Sequence[int], remember: bool, reading: Reading) -> Asking:
        texts = [self._pipeline.visible(text) for text in texts]
        keys = [text_key(text) for text in texts]
        missing = {key: index for index, key in enumerate(keys) if key not in self._cache}
        computed = self._cache if remember else {}
        if missing:
            new_texts = [texts[index] for index in missing.values()]
            new_seeds = [seeds[index] for index in missing.values()]
            answer = yield from self._ask_defense(new_texts, new_seeds, reading)
            for key, probs, rejected in zip(missing, answer.probs.tolist(), answer.rejected.tolist(), strict=True):
                computed[key] = [*probs, rejected]
            if len(missing) == len(keys):
                return answer
        rows = np.array([computed.get(key) or self._cache[key] for key in keys])
        return Prediction(rows[:, :-1], rows[:, -1])


def _average(answer: Prediction, draws: int) -> Prediction:
    """The mean of each text's consecutive draws. A text is rejected if most of them are."""
    count = len(answer) // draws
    probs = answer.probs.reshape(count, draws, -1).mean(axis=1)
    rejected = answer.rejected.reshape(count, draws).mean(axis=1) > 0.5
    return Prediction(probs, rejected)


def _labels_only(answer: Prediction, draws: int, true_label: int) -> Prediction:
    """For each text, the commonest label of its accepted draws. Which class a rejected one would get stays hidden."""
    one_hot = np.eye(answer.probs.shape[1])
    ballots = one_hot[answer.probs.argmax(axis=1)] * ~answer.rejected[:, None]
    votes = _average(Prediction(ballots, answer.rejected), draws)
    labels = np.where(votes.rejected, true_label, votes.probs.argmax(axis=1))
    return Prediction(one_hot[labels], votes.rejected)
