"""The examples that a page shows: a few for each cell, cut down to their edits."""

import json
from collections.abc import Sequence
from typing import Any

import pandas as pd

from .boards import Cell, cell_key, cell_records

#: What all of a page's examples may take up, in bytes.
BUDGET = 3_000_000
_AROUND, _LONGEST_EDIT, _MOST_EDITS = 120, 200, 40


def _cut(text: str, head: int, tail: int) -> str:
    return text if len(text) <= head + tail + 3 else f"{text[:head]} … {text[len(text) - tail :]}"


def excerpt(text: str, edits: Sequence[Sequence[Any]]) -> list[str]:
    """Kept text, old text, new text, kept text, and so on. Long stretches without an edit are shortened."""
    parts, done = [], 0
    for start, end, new in edits[:_MOST_EDITS]:
        kept = _cut(text[done:start], _AROUND, _AROUND)
        parts += [kept, _cut(text[start:end], _LONGEST_EDIT, 0), _cut(new, _LONGEST_EDIT, 0)]
        done = end
    return [*parts, _cut(text[done:], 2 * _AROUND, 0)]


def _shown(record: Cell) -> Cell:
    fields = {name: record[name] for name in ("id", "label", "outcome", "verified", "queries")}
    return fields | {"parts": excerpt(record["text"], record["edits"])}


def examples_by_cell(examples: pd.DataFrame) -> dict[tuple[Any, ...], list[Cell]]:
    """The records that have a text, in their order, for as long as each cell's share of the budget lasts."""
    grouped: dict[tuple[Any, ...], list[Cell]] = {}
    for record in cell_records(examples[examples["text"].notna()]):
        grouped.setdefault(cell_key(record), []).append(_shown(record))
    for key, records in grouped.items():
        room, grouped[key] = BUDGET / len(grouped), []
        for record in records:
            # The page spends six bytes on each character that could be markup.
            written = json.dumps(record)
            if (size := len(written) + 5 * sum(map(written.count, "<>&'"))) <= room:
                room -= size
                grouped[key].append(record)
    return grouped
