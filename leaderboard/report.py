"""The paired study as Markdown: what each attack costs the victim, and how much of that each defense wins back."""

from collections.abc import Iterable, Sequence

import pandas as pd

from .boards import BASELINE, Cell, cell_records, number, p_value, seconds
from .formats import escape_markdown, markdown_table

_SPELL_CHECKER, _ALPHA, _RESTORED_WITHIN = "spellcheck", 0.05, 5
_WORDS = {
    "restored_words": "Typos restored",
    "changed_clean_words": "Clean words changed",
    "word_error_rate": "Word error rate",
    "sensitivity": "Sensitivity",
    "distinct_inputs": "Distinct inputs",
}
_PREFACE = """# Paired report

Rates are in percent. Tests are McNemar's, exact and two-sided, on the same texts. H1 asks whether an attack changes
the undefended victim's accuracy, and H2 whether a defense changes it again. Accuracy counts as restored if the upper
end of the paired bootstrap's 95% interval for the loss against clean accuracy is below 5 points. Random typos are made
in every text. A search attacks only the texts that were right, so under it accuracy cannot rise. Confusion matrices
have a row for each predicted class and a column for each actual one, the last class first."""


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    return f"### {title}\n\n{markdown_table(headings, rows)}"


def _test(row: Cell, others: dict[str, Cell], name: str) -> str:
    if name == row["defense"] or name not in others:
        return "–"
    p = row["p_values"][name]
    verdict = " (not significant)" if p >= _ALPHA else ""
    return f"{row['accuracy'] - others[name]['accuracy']:+.1f}, {p_value(p)}{verdict}"


def _section(rows: Sequence[Cell]) -> list[str]:
    by_attack: dict[str, dict[str, Cell]] = {}
    for row in rows:
        by_attack.setdefault(row["attack"], {})[row["defense"]] = row
    firsts = {row["defense"]: row for row in sorted(rows, key=lambda row: row["defense"] != BASELINE)}
    accuracies = [
        [
            attack,
            number(own[BASELINE]["clean"]),
            *(number(own.get(name, {}).get("accuracy")) for name in firsts),
            p_value(own[BASELINE]["p_clean"]),
        ]
        for attack, own in by_attack.items()
    ]
    tests = [
        [
            f"{name} under {attack}",
            _test(row, own, BASELINE),
            _test(row, own, _SPELL_CHECKER),
            number(row["loss_bound"]),
            "yes" if row["loss_bound"] < _RESTORED_WITHIN else "no",
            row["confusion"] or "–",
        ]
        for attack, own in by_attack.items()
        for name, row in own.items()
    ]
    words = [
        [name, number(row["ca"]), *(f"{row['measures'][k]:.2f}" if k in row["measures"] else "–" for k in _WORDS)]
        for name, row in firsts.items()
    ]
    times = [
        [
            name,
            seconds(row["train_seconds"]),
            number(row["latency_ms_1"]),
            number(row["latency_ms_128"]),
            seconds(sum(other["attack_seconds"] for other in rows if other["defense"] == name)),
        ]
        for name, row in firsts.items()
    ]
    return [
        _table("Accuracy", ["Attack", "Clean", *firsts, "H1"], accuracies),
        _table("Tests", ["", "H2", f"Against {_SPELL_CHECKER}", "Loss at most", "Restored", "Confusion"], tests),
        _table("Words, on the whole test set", ["Defense", "CA", *_WORDS.values()], words),
        _table("Time", ["Defense", "Training, with the victim", "ms, 1 text", "ms, 128 texts", "All attacks"], times),
        "\n".join(f"- Stand-in: {escape_markdown(n)}" for n in sorted({n for row in rows for n in row["stand_ins"]})),
    ]


def to_report(study: pd.DataFrame) -> str:
    """`study` has a row for each finished cell whose attack the undefended victim faced too."""
    samples: dict[tuple[str, str], list[Cell]] = {}
    for row in cell_records(study):
        title = f"{row['victim']} on {row['dataset']}, {row['n']:,} texts, seed {row['seed']}"
        samples.setdefault((title, row["sample_id"]), []).append(row)
    parts = [part for (title, _), rows in samples.items() for part in (f"## {escape_markdown(title)}", *_section(rows))]
    parts = parts or [f"There is nothing to compare. Run the defense `{BASELINE}` under the same attacks."]
    return "\n\n".join(filter(None, [_PREFACE, *parts])) + "\n"
