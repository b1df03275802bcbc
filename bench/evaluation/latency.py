"""What one query costs: time at several batch sizes, and passes through models."""

import time
from collections.abc import Iterator, Sequence
from itertools import count, islice
from statistics import median
from typing import Any
from unittest import mock

from bench.core.hashing import seed_series
from bench.core.victim import Victim
from bench.evaluation.pipeline import Pipeline

#: For each batch size, how many batches are timed. A slow defense gets fewer.
BATCHES = {1: 9, 8: 5, 32: 3, 128: 1}
_PATIENCE = 2.0


def fresh_texts(texts: Sequence[str]) -> Iterator[str]:
    """The texts, then again and again with their words rotated, so that no cache has seen them."""
    for turn in count():
        for words in map(str.split, texts):
            cut = turn % max(1, len(words))
            yield " ".join(words[cut:] + words[:cut])


def measure_latency(pipeline: Pipeline, texts: Sequence[str]) -> dict[str, float]:
    """The median milliseconds for a batch of each size, and the model passes for each text."""
    supply, victim = fresh_texts(texts), pipeline.last.victim

    def timed(size: int) -> float:
        batch, seeds = list(islice(supply, size)), seed_series(size, 0, size).tolist()
        started = time.perf_counter()
        pipeline.predict(batch, seeds)
        return time.perf_counter() - started

    # The counted batch also warms the models up.
    entry = "predict" if type(victim).logits is Victim.logits else "logits"
    before = sum(part.own_passes for part in pipeline.parts)
    spy: Any
    with mock.patch.object(victim, entry, wraps=getattr(victim, entry)) as spy:
        timed(8)
    passes = sum(len(next(iter((*call.args, *call.kwargs.values())))) for call in spy.call_args_list)
    found = {"passes_per_query": (passes + sum(part.own_passes for part in pipeline.parts) - before) / 8}
    for size, batches in BATCHES.items():
        seconds = [timed(size)]
        while len(seconds) < batches and sum(seconds) < _PATIENCE:
            seconds.append(timed(size))
        found[f"latency_ms_{size}"] = 1000 * median(seconds)
    return found
