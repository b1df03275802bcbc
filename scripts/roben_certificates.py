"""Hold each of RobEn's certificates against what `exhaustive` found, as docs/rewriting-defenses.md reports it.

After `parry run scripts/roben.yaml`: python scripts/roben_certificates.py [RESULTS_FOLDER]
"""

import sys
from collections import Counter

import bench

TYPOS = 1  # words, as in scripts/roben.yaml
THREAT = f"typos:k={TYPOS}"


def main(out: str = "runs") -> None:
    cells = bench.results(out)
    is_checked = cells.defense.str.startswith("roben") & (cells.attack == "exhaustive") & (cells.threat == THREAT)
    for cell in cells[is_checked].itertuples():
        filters = {"defenses": cell.defense, "attacks": cell.attack, "threats": cell.threat}
        defense = bench.load(cell.defense, dataset=cell.dataset, victim=cell.victim, out=out)._pipeline.last
        outcomes = Counter()
        for record in bench.examples(out, **filters):
            is_certified = defense.certificate(record["text"], record["label"]).covers(TYPOS)
            attacked = "falls" if record["verified"] else "survives"
            outcomes["certified" if is_certified else "uncertified", attacked if record["correct"] else "wrong"] += 1
        print(cell.defense, "under", cell.threat)
        for outcome, count in sorted(outcomes.items()):
            print(f"  {', '.join(outcome)}: {count}")


if __name__ == "__main__":
    main(*sys.argv[1:])
