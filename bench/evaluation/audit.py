"""Signs of false robustness. docs/audit.md gives each flag's cause and remedy."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle, islice

from bench.core.hashing import seed_series
from bench.core.prediction import alike
from bench.evaluation.cell import StoredCell, common_survivors
from bench.evaluation.clean import CleanRecord
from bench.evaluation.pipeline import Pipeline
from bench.evaluation.statistics import ALPHA, mcnemar

#: Flags that compare a defense's cells, and so are worked out whenever cells are read.
COMPARED = UNAUDITED, BLIND_WINS, AVERAGING_WINS = "unaudited", "blind-attack-wins", "averaging-wins"
_REPEATS, _REPEATED_TEXTS = 4, 64
_CONSTANT_SHARE, _SATURATED = 0.99, 1 - 1e-6


def randomness_flags(pipeline: Pipeline, texts: Sequence[str]) -> list[str]:
    """A defense that claims to be deterministic must answer alike under other seeds."""
    if pipeline.randomized:
        return []
    batch = list(islice(cycle(texts), _REPEATED_TEXTS))
    first, *others = (pipeline.predict(batch, seed_series(n, 0, len(batch)).tolist()) for n in range(_REPEATS))
    return ["undeclared-randomness"] * any(not alike(first, other) for other in others)


def answer_flags(records: Sequence[CleanRecord]) -> list[str]:
    """What the answers on the clean test texts give away."""
    answers, labels = (max(Counter(getattr(r, key) for r in records).values()) for key in ("predicted", "label"))
    constant = answers >= _CONSTANT_SHARE * len(records) and answers > labels
    saturated = 2 * sum((record.confidence or 0) > _SATURATED for record in records) > len(records)
    return ["constant-output"] * constant + ["saturated-scores"] * saturated


def compare_attacks(row: Sequence[StoredCell]) -> None:
    """Flag one defense's cells, all on the same examples, by how its attacks compare."""
    done = {cell.attack: cell for cell in row if cell.status == "done"}
    found = []
    kinds = {cell.probe for cell in done.values()}
    if any(cell.randomized for cell in row) and not {"transfer", "eot"} <= kinds:
        found.append(UNAUDITED)
    for cell in done.values():
        rivals = _rivals(cell, done)
        if any(rival.reads_scores for rival in rivals):
            theirs, own = common_survivors(rivals), set(cell.survivors)
            if len(own) < len(theirs) and mcnemar(own, theirs) < ALPHA:
                found.append(AVERAGING_WINS if cell.probe in ("eot", "calibrated") else BLIND_WINS)
    for cell in row:
        cell.flags = [flag for flag in cell.flags if flag not in COMPARED] + list(dict.fromkeys(found))


def _rivals(cell: StoredCell, done: dict[str, StoredCell]) -> list[StoredCell]:
    """The ordinary attacks that an auditing one should not beat: those it is made from, or else those at its level."""
    if cell.derived_from:
        return [done[attack] for attack in cell.derived_from] if done.keys() >= set(cell.derived_from) else []
    if cell.probe is None:
        return []
    return [other for other in done.values() if other.probe is None and cell.level in (None, other.level)]
