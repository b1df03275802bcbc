"""The leaderboard as Markdown, LaTeX, CSV and JSON. Users' names stay text in each."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd

from .boards import METRICS, Board, cell_records, interval, make_boards, number

_HEADINGS = ["Rank", "Defense", "CA", "Worst case", "95% interval", "Against none", "Attack", "PAA", "ASR", "QC", "MR"]
_ALIGNMENT = "rlrrrrlrrrr"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "–": "--",
}


def escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#!]", r"\\\g<0>", _CONTROL.sub(" ", text))


def markdown_table(headings: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> str:
    """A table whose first `left` columns hold text, and the rest numbers."""
    lines = [[escape_markdown(str(value)) for value in row] for row in (headings, *rows)]
    lines.insert(1, [":--"] * left + ["--:"] * (len(headings) - left))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in _CONTROL.sub(" ", text))


def _lines(board: Board, escape: Callable[[str], str]) -> list[list[str]]:
    """One line for each cell. What a defense's cells share is written on its first line."""
    lines = []
    for row in board.rows:
        shared = [str(row.first("rank") or "–"), row.defense, number(row.first("ca")), number(row.first("worst_case"))]
        shared += [interval(row.shared(), "worst_case") or "–", row.gain()]
        for attack in board.attacks:
            cell = row.cells[attack]
            values = [number(cell[metric]) for metric in METRICS]
            if cell["status"] == "failed":
                values[0] = "failed"
            marks = "".join(f" ({mark})" for mark in board.marks(cell))
            lines.append([escape(value) for value in (*shared, attack + marks, *values)])
            shared = [""] * len(shared)
    return lines


def _footnotes(board: Board) -> list[str]:
    numbered = [f"({index}) {note}" for index, note in enumerate(board.notes, 1)]
    return [*board.shared_notes(), *numbered, *(f"inapplicable: {reason}" for reason in board.inapplicable)]


def to_markdown(table: pd.DataFrame) -> str:
    parts = []
    for board in make_boards(table):
        rule = ["--:" if side == "r" else ":--" for side in _ALIGNMENT]
        lines = [_HEADINGS, rule, *_lines(board, escape_markdown)] if board.rows else []
        parts += [f"## {escape_markdown(board.title)}", escape_markdown(board.subtitle)]
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
        parts.append("\n".join(f"- {escape_markdown(note)}" for note in _footnotes(board)))
    return "\n\n".join(filter(None, parts)) + "\n"


def to_latex(table: pd.DataFrame) -> str:
    lines = [r"% Needs \usepackage{booktabs}."]
    for board in make_boards(table):
        caption = " ".join(_latex(f"{part}.") for part in (f"{board.title}: {board.subtitle}", *_footnotes(board)))
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", rf"\begin{{tabular}}{{{_ALIGNMENT}}}"]
        lines += [r"\toprule", " & ".join(_HEADINGS) + r" \\", r"\midrule"]
        lines += [" & ".join(line) + r" \\" for line in _lines(board, _latex)]
        lines += [r"\bottomrule", r"\end{tabular}", r"\end{table}"]
    return "\n".join(lines) + "\n"


def to_json(table: pd.DataFrame) -> str:
    return json.dumps(cell_records(table), indent=1, allow_nan=False) + "\n"


def to_csv(table: pd.DataFrame) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(table.columns)
    writer.writerows([_csv_field(value) for value in cell.values()] for cell in cell_records(table))
    return out.getvalue()


def _csv_field(value: Any) -> Any:
    if isinstance(value, list):
        value = "; ".join(value)
    elif isinstance(value, dict):
        value = json.dumps(value)
    if not isinstance(value, str):
        return value
    text = _CONTROL.sub(" ", value)
    # A spreadsheet would run these as formulas.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
