"""Hold each screened search against the exact one, and print the table of docs/performance.md.

After `parry run scripts/screening.yaml`: python scripts/check_screening.py [RESULTS_FOLDER]
"""

import re
import sys
from collections import defaultdict
from typing import Any

import bench
from leaderboard.markdown import markdown_table

FRESH_DRAWS = 31  # of a randomised defense, as many as a verdict may take
NAMES = ["Victim", "Defense", "Threat", "Attack"]
FIGURES = ["Exact", "Screened", "Lost", "Gained", "Exact hits that hold", "Screened hits that hold"]


def records_of(cell: Any, out: str) -> list[dict[str, Any]]:
    names = {"victims": cell.victim, "defenses": cell.defense, "threats": cell.threat, "attacks": cell.attack}
    return list(bench.examples(out, **names))


def survivors(records: list[dict[str, Any]]) -> set[int]:
    return {record["id"] for record in records if record["correct"] and not record["verified"]}


def fools(classifier: bench.Classifier, record: dict[str, Any]) -> bool:
    """Whether the record's text gets more wrong answers than right ones from the defense, computed in full."""
    draws = FRESH_DRAWS if classifier.randomized else 1
    answer = classifier.predict([record["verified_adversarial"]] * draws, range(draws))
    return bool(answer.fooled(record["label"]).sum() > (answer.labels == record["label"]).sum())


def hits_that_hold(classifier: bench.Classifier, records: list[dict[str, Any]]) -> str:
    hits = [record for record in records if record["verified"]]
    return f"{sum(fools(classifier, record) for record in hits)} of {len(hits)}"


def compare(exact: Any, screened: Any, out: str) -> list[str]:
    """The robust accuracies, the examples that only one search beat, and how many of each one's hits hold."""
    both_records = [records_of(exact, out), records_of(screened, out)]
    before, after = map(survivors, both_records)
    classifier = bench.load(exact.defense, victim=exact.victim, threat=exact.threat, out=out)
    accuracies = [f"{exact.paa_verified:.1f}", f"{screened.paa_verified:.1f}"]
    differences = [str(len(after - before)), str(len(before - after))]
    return [*accuracies, *differences, *(hits_that_hold(classifier, records) for records in both_records)]


def main(out: str = "runs") -> None:
    pairs: dict[tuple[str, ...], dict[bool, Any]] = defaultdict(dict)
    for cell in bench.results(out).itertuples():
        names = cell.victim.rpartition("/")[2], cell.defense, cell.threat, re.sub(r":screen=\w+", "", cell.attack)
        pairs[names]["screened" in cell.hardware] = cell
    lines = [[*names, *compare(pair[False], pair[True], out)] for names, pair in pairs.items() if len(pair) == 2]
    print(markdown_table([*NAMES, *FIGURES], lines, text_columns=len(NAMES)))


if __name__ == "__main__":
    main(*sys.argv[1:])
