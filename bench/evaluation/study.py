"""One attack's effect on the undefended victim and on each defense, text by text."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bench.core.record import ExampleRecord
from bench.evaluation.cell import BASELINE, StoredCell
from bench.evaluation.clean import CleanRecord
from bench.evaluation.statistics import loss_bound, mcnemar

_MOST_CLASSES = 6


def final_answers(records: Sequence[ExampleRecord], clean: Sequence[CleanRecord]) -> dict[int, int | None]:
    """The class that each example is left with. None stands for a wrong one that is not on record."""
    before = {record.id: record.predicted for record in clean}

    def answer(record: ExampleRecord) -> int | None:
        if record.fixed_answer is not None:
            return record.fixed_answer
        if record.outcome == "skipped":
            return before.get(record.id)
        return record.predicted if record.verified else record.label

    return {record.id: answer(record) for record in records}


def confusion(answers: Mapping[int, int | None], labels: Mapping[int, int], classes: int) -> list[list[int]] | None:
    """Predicted × actual, the last class first. A further row counts rejections, if there are any."""
    if classes > _MOST_CLASSES or None in answers.values():
        return None
    counts = np.zeros((classes + 1, classes), dtype=int)
    np.add.at(counts, (np.array([answers[id_] for id_ in labels]), np.array(list(labels.values()))), 1)
    return [*counts[:classes][::-1, ::-1].tolist(), *[counts[-1, ::-1].tolist()] * bool(counts[-1].any())]


def paired_rows(
    cells: Sequence[StoredCell], baseline: Sequence[ExampleRecord], answers: Mapping[str, Mapping[int, int | None]]
) -> list[dict[str, Any]]:
    """The cells of one attack on one sample, given the undefended victim's records and each defense's answers."""
    labels = {record.id: record.label for record in baseline}
    clean = {record.id for record in baseline if record.outcome != "skipped"}
    right = {name: {id_ for id_, label in labels.items() if own[id_] == label} for name, own in answers.items()}
    return [
        cell.public()
        | {
            "clean": 100 * len(clean) / cell.n,
            "accuracy": 100 * len(right[cell.defense]) / cell.n,
            "p_clean": mcnemar(clean, right[cell.defense]),
            "p_values": {name: mcnemar(right[cell.defense], other) for name, other in right.items()},
            "loss_bound": loss_bound(clean, right[cell.defense], cell.n),
            "confusion": confusion(answers[cell.defense], labels, len(cell.setting["classes"])),
        }
        for cell in sorted(cells, key=lambda cell: cell.defense != BASELINE)
    ]
