"""Sentence pairs under attack. A search works on the second text alone, and here the first is put back."""

from collections.abc import Sequence

from bench.core.gradients import GradientQuery
from bench.core.pairs import join_pair
from bench.core.record import ExampleRecord
from bench.core.text import Edit
from bench.evaluation.gradients import Differentiate
from bench.evaluation.queries import Query
from bench.evaluation.trial import Recheck, Step


def with_first_text(step: Step, first_text: str | None) -> Step:
    """The step with `first_text` before each text that it sends to the defense. None leaves it as it is."""
    if first_text is None:
        return step
    prefix = join_pair(first_text, "")
    if isinstance(step, Query):
        return _prefixed_query(step, prefix)
    if isinstance(step, Recheck):
        return Recheck(_prefixed_query(step.query, prefix))
    if isinstance(step, Differentiate):
        return Differentiate([_prefixed_gradient_query(query, prefix) for query in step.queries])
    return step  # a question to the attacker's own helper


def with_whole_texts(record: ExampleRecord) -> ExampleRecord:
    """A pair's record with whole pairs for texts, which a victim can be trained on. Others stay as they are."""
    if record.first_text is None:
        return record
    prefix = join_pair(record.first_text, "")

    def whole(text: str | None) -> str | None:
        return None if text is None else prefix + text

    changes = {
        "first_text": None,
        "text": record.whole_text,
        "adversarial": whole(record.adversarial),
        "verified_adversarial": whole(record.verified_adversarial),
        "by_source": {name: whole(text) for name, text in record.by_source.items()},
        "edits": _shifted(record.edits, len(prefix)),
    }
    return record.model_copy(update=changes)


def _prefixed_query(query: Query, prefix: str) -> Query:
    return query._replace(texts=[prefix + text for text in query.texts])


def _prefixed_gradient_query(query: GradientQuery, prefix: str) -> GradientQuery:
    return query._replace(text=prefix + query.text, edits=_shifted(query.edits, len(prefix)))


def _shifted(edits: Sequence[Edit], offset: int) -> list[Edit]:
    return [Edit(start + offset, end + offset, new) for start, end, new in edits]
