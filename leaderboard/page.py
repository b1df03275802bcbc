"""The leaderboard as one self-contained HTML file."""

from pathlib import Path

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .boards import make_boards, number

#: For each choice of metric: the field, its label, its meaning, and whether it is a share to be shaded.
_VIEWS = [
    ("paa_verified", "PAA verified", "Accuracy after the attack, counting only hits that fresh draws confirm", True),
    ("paa", "PAA", "Accuracy after the attack by its first hit, as in the papers", True),
    ("asr", "ASR", "Share of the correctly classified examples on which the attack succeeded", False),
    ("qc", "QC", "Mean queries for each attacked example", False),
    ("mr", "MR", "Mean share of words changed by a successful attack", False),
    ("ms_per_query", "ms / query", "Attack time for each query", False),
]


def _seconds(value: float | None) -> str:
    if value is None:
        return "–"
    for unit, size in (("h", 3600), ("min", 60)):
        if value >= 2 * size:
            return f"{value / size:.1f} {unit}"
    return f"{value:.0f} s"


def to_html(table: pd.DataFrame) -> str:
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=number, seconds=_seconds)
    return environment.get_template("page.html").render(boards=make_boards(table), views=_VIEWS)
