"""The leaderboard as one self-contained HTML file, with its plots beside it."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from .boards import FLAGS, Board, Cell, cell_key, interval, make_boards, notes_of, number, p_value, seconds
from .examples import examples_by_cell
from .plots import board_plots, outcomes_by_cell
from .published import beside_published

#: For each choice of metric: the field, its label, its meaning, and whether it is a share to be shaded.
_VIEWS = [
    ("paa_verified", "PAA verified", "Accuracy after the attack, counting only hits that fresh draws confirm", True),
    ("paa", "PAA", "Accuracy after the attack by its first hit, as in the papers", True),
    ("asr", "ASR", "Share of the correctly classified examples on which the attack succeeded", True),
    ("qc", "QC", "Mean queries for each attacked example", False),
    ("mr", "MR", "Mean share of words changed by a successful attack", False),
    ("ms_per_query", "ms / query", "Attack time for each query", False),
]
_FACTS = {"ca": "CA"} | {field: label for field, label, _, _ in _VIEWS}
_WHEN_REJECTING = {
    "rejection_rate": "Clean texts rejected",
    "detection_rate": "Adversarial texts detected",
    "mixed_accuracy": "Accuracy on an even mix",
}


def _over_seeds(cell: Cell, field: str) -> str:
    mean = cell.get(f"{field}_mean")
    return "" if mean is None else f"{number(mean)} ± {number(cell[f'{field}_sd'])} over {cell['seeds']} seeds"


def _facts(cell: Cell) -> list[tuple[str, str]]:
    rejects = cell["rejection_rate"] or cell.get("detection_rate")
    facts = []
    for field, label in (_FACTS | _WHEN_REJECTING if rejects else _FACTS).items():
        if cell.get(field) is not None:
            extra = "; ".join(filter(None, (interval(cell, field), _over_seeds(cell, field))))
            facts.append((label, number(cell[field]) + f" ({extra})" * bool(extra)))
    return facts + [("Paired test against none", p_value(cell.get("p_value")))] * (cell.get("p_value") is not None)


def _details(boards: list[Board], examples: pd.DataFrame | None) -> dict[tuple[Any, ...], dict[str, Any]]:
    """What opens when a cell is chosen."""
    shown = {} if examples is None else examples_by_cell(examples)
    return {
        cell_key(cell): {
            "title": f"{cell['defense']} under {cell['attack']}",
            "facts": _facts(cell),
            "notes": notes_of(cell),
            "classes": cell.get("classes") or [],
            "link": link if re.match(r"https?://", link := cell.get("mlflow_url") or "") else None,
            "examples": shown.get(cell_key(cell), []),
        }
        for board in boards
        for row in board.rows
        for cell in row.cells.values()
    }


def to_site(table: pd.DataFrame, examples: pd.DataFrame | None = None) -> dict[str, str]:
    """`index.html`, which needs no other file, and each of its plots under `plots/`.

    `examples` has a row for each example of each cell. Those that have a `text` may be shown.
    """
    boards = make_boards(table)
    outcomes = {} if examples is None else outcomes_by_cell(examples)
    plots = [board_plots(board, outcomes) for board in boards]
    details = _details(boards, examples)
    places = {key: place for place, key in enumerate(details)}
    loader = FileSystemLoader(Path(__file__).with_name("templates"))
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=number, seconds=seconds, p_value=p_value, published=beside_published)
    environment.filters.update(interval=interval, over_seeds=_over_seeds, place=lambda cell: places[cell_key(cell)])
    environment.filters["address"] = lambda svg: "data:image/svg+xml," + quote(svg, safe=" =:/;,()")
    page = environment.get_template("page.html").render(
        boards=boards, plots=plots, views=_VIEWS, flags=FLAGS, details=list(details.values())
    )
    files = {
        f"plots/{place}-{re.sub(r'[^a-z0-9]+', '-', board.title.lower())[:60].strip('-')}-{plot.name}.svg": plot.svg
        for place, (board, own) in enumerate(zip(boards, plots, strict=True), 1)
        for plot in own
    }
    return files | {"index.html": page}


def to_html(table: pd.DataFrame, examples: pd.DataFrame | None = None) -> str:
    return to_site(table, examples)["index.html"]
