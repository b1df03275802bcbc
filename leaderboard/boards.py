"""Arranging cells into tables of defenses that can be compared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

Cell = dict[str, Any]
METRICS = ("paa", "asr", "qc", "mr")
NAMES = ("dataset", "victim", "defense", "attack", "seed", "sample_id")
#: An optional column. Cells of different studies are never put in one table.
STUDY = "study"
BASELINE = "none"
#: Each flag's cause and remedy.
FLAGS = {
    "no-candidates": "the attack found nothing to try on most examples, so its result is not scored",
    "unaudited": "it is randomised and has not faced transfer and eot, so its score may be too high; run parry audit",
    "blind-attack-wins": "an attack that ignores its scores beats those that read them (paired p < 0.05); "
    "trust only the worst case",
    "averaging-wins": "an attack does better with averaged or calibrated scores (paired p < 0.05); "
    "attack it with eot and calibrate",
    "undeclared-randomness": "the same text got different answers, so no hit was confirmed; set randomized = True",
    "constant-output": "99% of the clean texts got the same answer, which no attack can change; mend its training",
    "saturated-scores": "most clean texts score within 1e-6 of certainty, which blinds searches; "
    "return softer scores, or run parry audit",
}


def cell_records(table: pd.DataFrame) -> list[Cell]:
    """The rows as plain values, with None where one is missing."""
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    return [{str(key): value for key, value in row.items()} for row in rows]


def number(value: float | None) -> str:
    return "–" if value is None else f"{value:.1f}"


def p_value(value: float | None) -> str:
    return "–" if value is None else "p < 0.001" if value < 0.001 else f"p = {value:.3f}"


def interval(cell: Cell, field: str) -> str:
    low, high = cell.get(f"{field}_low"), cell.get(f"{field}_high")
    return "" if low is None else f"{number(low)}–{number(high)}"


def seconds(value: float | None) -> str:
    if value is None:
        return "–"
    for unit, size in (("h", 3600), ("min", 60)):
        if value >= 2 * size:
            return f"{value / size:.1f} {unit}"
    return f"{value:.0f} s"


def cell_key(cell: Cell) -> tuple[Any, ...]:
    return cell.get(STUDY) or "", *(cell[name] for name in NAMES)


@dataclass
class Row:
    """One defense, and its cell under each attack."""

    defense: str
    cells: dict[str, Cell]

    def first(self, key: str) -> Any:
        """A value that all of the defense's cells share."""
        return next((cell[key] for cell in self.cells.values() if cell.get(key) is not None), None)

    def shared(self) -> Cell:
        return {key: self.first(key) for key in next(iter(self.cells.values()))}

    def gain(self) -> str:
        """The worst case against the baseline's, with the paired test."""
        gain = self.first("worst_case_gain")
        return "–" if gain is None else f"{gain:+.1f}, {p_value(self.first('worst_case_p_value'))}"

    def flags(self) -> list[str]:
        """The flags that all of its cells bear, which are about the defense."""
        return [flag for flag in self.first("flags") if all(flag in cell["flags"] for cell in self.cells.values())]


@dataclass
class Board:
    """Defenses that faced the same attacks on the same examples, best first."""

    title: str
    subtitle: str
    attacks: list[str]
    rows: list[Row] = field(default_factory=list)
    #: Stand-ins, flags and failures. They are numbered from 1 in this order.
    notes: list[str] = field(default_factory=list)
    inapplicable: list[str] = field(default_factory=list)

    def shared_notes(self) -> list[str]:
        """The notes that hold for every cell, and so need no mark."""
        cells = [cell for row in self.rows for cell in row.cells.values()]
        return [note for note in notes_of(cells[0]) if all(note in notes_of(cell) for cell in cells)] if cells else []

    def marks(self, cell: Cell, shown: Sequence[str] = ()) -> list[int]:
        """The numbers of the cell's notes, but for the flags that are `shown` already."""
        own = notes_of(cell | {"flags": [flag for flag in cell["flags"] if flag not in shown]})
        return [index for index, note in enumerate(self.notes, 1) if note in own]

    def hardware(self) -> list[str]:
        """What the times were taken on."""
        return sorted({cell["hardware"] for row in self.rows for cell in row.cells.values() if cell.get("hardware")})

    def levels(self) -> list[str]:
        """Word and character, if the attacks were of both kinds."""
        both = ["word", "character"]
        return both * any(all(row.first(f"worst_case_{level}") is not None for level in both) for row in self.rows)


def notes_of(cell: Cell) -> list[str]:
    notes = [f"Stand-in: {note}" for note in cell["stand_ins"]]
    notes += [f"Flag {flag}: {FLAGS[flag]}" if flag in FLAGS else f"Flag {flag}" for flag in cell["flags"]]
    return [*notes, f"Failed: {cell['reason']}"] if cell["status"] == "failed" else notes


def make_boards(table: pd.DataFrame) -> list[Board]:
    groups: dict[tuple[Any, ...], list[Cell]] = {}
    for cell in cell_records(table):
        sample = cell.get(STUDY), cell["dataset"], cell["victim"], cell["n"], cell["seed"], cell["sample_id"]
        groups.setdefault(sample, []).append(cell)
    boards = []
    for (study, dataset, victim, n, seed, sample_id), cells in groups.items():
        title = f"{study}: " * bool(study) + f"{victim} on {dataset}"
        heading = title, f"{n:,} attacked examples, seed {seed}, sample {sample_id}"
        by_defense: dict[str, dict[str, Cell]] = {}
        for cell in cells:
            if cell["status"] != "inapplicable":
                by_defense.setdefault(cell["defense"], {})[cell["attack"]] = cell
        by_attacks: dict[tuple[str, ...], Board] = {}
        for defense, faced in by_defense.items():
            attacks = tuple(sorted(faced))
            by_attacks.setdefault(attacks, Board(*heading, list(attacks))).rows.append(Row(defense, faced))
        own = sorted(by_attacks.values(), key=lambda board: -len(board.attacks)) or [Board(*heading, [])]
        for board in own:
            board.rows.sort(key=lambda row: (row.first("rank") is None, row.first("rank"), row.defense))
            found = [note for row in board.rows for attack in board.attacks for note in notes_of(row.cells[attack])]
            shared = board.shared_notes()
            board.notes = [note for note in dict.fromkeys(found) if note not in shared]
        own[-1].inapplicable = list(dict.fromkeys(c["reason"] for c in cells if c["status"] == "inapplicable"))
        boards += own
    return boards
