"""Results that can be shared: `NAME.json` with the cells, and beside it each example's outcome, without any text."""

import gzip
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import TypeAdapter, ValidationError, model_validator

from bench.core.encoding import decode
from bench.core.errors import InputError
from bench.core.files import atomic, write_text, writing_to
from bench.core.limits import read_bytes
from bench.core.prediction import REJECTED
from bench.core.record import ExampleRecord, Outcome
from bench.evaluation.cell import FORMAT_VERSION, Cell, CellName, Credit, Frozen, check_version
from bench.evaluation.flags import COMPARED_FLAGS
from bench.evaluation.metrics import survivors
from bench.evaluation.ranked import COLUMNS, RankedCell
from bench.evaluation.study import Answers
from bench.store.folder import Results

#: The fields of an example's record that quote nothing.
TEXTLESS_FIELDS = (
    "id",
    "label",
    "outcome",
    "verified",
    "queries",
    "total_queries",
    "words",
    "changed_words",
    "correct",
    "predicted",
)
#: What ranking needs of a cell beyond the table's columns.
_RANKING_FIELDS = {
    "probe",
    "derived_from",
    "reads_scores",
    "audits_itself",
    "radius",
    "replayed",
    "hit_radii",
    "swept",
    "survivors_by_source",
}
_WITHHELD = "the message is not exported, since it may quote a text"


class _Outcomes(Frozen):
    """A cell's line of the outcomes file, after its names. Each list from `id` on has an item for each example."""

    classes: list[str]
    probe: str | None
    derived_from: list[str]
    reads_scores: bool
    audits_itself: bool = False
    radius: int | None = None
    replayed: list[int] = []
    hit_radii: dict[int, int] = {}
    swept: bool = False
    survivors_by_source: dict[str, list[int]] = {}
    credit: Credit = Credit()
    id: list[int]
    label: list[int]
    outcome: list[Outcome]
    verified: list[bool]
    queries: list[int]
    total_queries: list[int]
    words: list[int]
    changed_words: list[int]
    correct: list[bool | None]
    predicted: list[int | None]
    answer: list[int | None]

    @model_validator(mode="before")
    @classmethod
    def _add_missing_lists(cls, fields: Any) -> Any:
        """Format version 1 has neither `correct` nor `predicted`."""
        if isinstance(fields, dict) and isinstance(fields.get("id"), list):
            unknown = [None] * len(fields["id"])
            return {"correct": unknown, "predicted": unknown} | fields
        return fields

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        lengths = {len(getattr(self, field)) for field in (*TEXTLESS_FIELDS, "answer")}
        if lengths != {len(set(self.id))}:
            raise ValueError("its lists do not have one item for each id")
        classes = set(range(len(self.classes)))
        if not (set(self.label) <= classes and set(self.answer) <= {REJECTED, None, *classes}):
            raise ValueError("a label or answer is not one of its classes")
        if not set(self.predicted) <= {None, *classes}:
            raise ValueError("a prediction is not one of its classes")
        return self

    @classmethod
    def of(cls, cell: Cell, store: "Store") -> Self:
        records = store.records(cell)
        answers = store.answers(cell)
        fields: dict[str, Any] = {field: [getattr(record, field) for record in records] for field in TEXTLESS_FIELDS}
        fields |= {name: value for name, value in cell.flat().items() if name in _RANKING_FIELDS}
        fields["answer"] = [answers[record.id] for record in records]
        return cls(**fields, classes=cell.classes, credit=cell.credit)

    def records(self) -> list[ExampleRecord]:
        rows = zip(*(getattr(self, field) for field in TEXTLESS_FIELDS), strict=True)
        return [ExampleRecord(text="", **dict(zip(TEXTLESS_FIELDS, row, strict=True))) for row in rows]


class Export:
    """It reads like a results folder whose examples have no text."""

    holds_text = False

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        if self.path.suffix != ".json" or self.path.is_dir():
            raise InputError(f"{path} cannot be an export. Give a file's name that ends in .json.")
        self.outcomes_path = self.path.with_suffix(".outcomes.jsonl.gz")
        self.site_path = self.path.with_name(f"{self.path.stem}-leaderboard")
        self._outcomes: dict[str, _Outcomes] = {}

    def check_target(self) -> None:
        """Raise `InputError` if the export cannot be written, or would replace a file of the user's."""
        with writing_to(self.path.parent, "--export"):
            if self.path.exists() and not self.outcomes_path.exists():
                raise InputError(f"{self.path} exists, and is not an earlier export. Choose another --export.")

    def write(self, rows: Sequence[RankedCell], store_of: Callable[[Cell], "Store"]) -> None:
        """Write both files. `store_of` tells where a cell's records are.

        Raises `InputError` if two of the cells bear the same names.
        """
        finished = [row.cell for row in rows if row.cell.is_done]
        _require_distinct_names(finished)
        lines = []
        for cell in finished:
            fields = cell.name.model_dump() | _Outcomes.of(cell, store_of(cell)).model_dump()
            lines.append(json.dumps(fields) + "\n")
        table = json.dumps([_shareable(row) for row in rows], indent=1, allow_nan=False) + "\n"
        with writing_to(self.path.parent, "--export"):
            with atomic(self.outcomes_path) as scratch:
                scratch.write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
            write_text(self.path, table)

    def cells(self) -> list[Cell]:
        """The exported cells without their ranks, tests and compared flags, which readers work out anew."""
        if not self.outcomes_path.exists():
            raise InputError(
                f"{self.path} has no {self.outcomes_path.name} beside it. `parry run --export` writes both files."
            )
        cells = self._read_cells()
        self._outcomes = self._read_outcomes()
        return [self._restore(cell) for cell in cells]

    def records(self, cell: Cell) -> list[ExampleRecord]:
        """What became of each of the cell's examples. Their texts are empty."""
        outcomes = self._outcomes.get(cell.name.id)
        return outcomes.records() if outcomes else []

    def answers(self, cell: Cell) -> Answers:
        """The class that each example of a finished cell is left with."""
        outcomes = self._outcomes[cell.name.id]
        return dict(zip(outcomes.id, outcomes.answer, strict=True))

    def links(self) -> dict[str, str]:
        """An export has no MLflow runs."""
        return {}

    def _read_cells(self) -> list[Cell]:
        cells = []
        try:
            for fields in TypeAdapter(list[dict[str, Any]]).validate_json(decode(read_bytes(self.path))):
                version = TypeAdapter(int).validate_python(fields.get("format_version", FORMAT_VERSION))
                check_version(self.path, version)
                cells.append(Cell.from_flat({name: value for name, value in fields.items() if name in COLUMNS}))
        except ValidationError as error:
            raise _damaged(self.path, error) from None
        return cells

    def _read_outcomes(self) -> dict[str, _Outcomes]:
        lines = read_bytes(self.outcomes_path).splitlines()
        try:
            return {CellName.model_validate_json(line).id: _Outcomes.model_validate_json(line) for line in lines}
        except ValidationError as error:
            raise _damaged(self.outcomes_path, error) from None

    def _restore(self, cell: Cell) -> Cell:
        """The cell as it was stored, as far as the two files tell."""
        fields = cell.flat()
        fields["flags"] = [flag for flag in cell.completion.flags if flag not in COMPARED_FLAGS]
        if not cell.is_done:
            return Cell.from_flat(fields)
        outcomes = self._outcomes.get(cell.name.id)
        if outcomes is None or not 0 < len(outcomes.id) == cell.setup.n:
            raise self._mismatch(cell)
        surviving = survivors(outcomes.records())
        if cell.scores.paa_verified not in (None, 100 * len(surviving) / cell.setup.n):
            raise self._mismatch(cell)
        fields |= outcomes.model_dump(include=_RANKING_FIELDS)
        fields |= outcomes.credit.model_dump()
        if cell.setup.verdict == "fair":
            fields["example_ids"] = outcomes.id
        return Cell.from_flat(fields | {"survivors": surviving, "setting": {"classes": outcomes.classes}})

    def _mismatch(self, cell: Cell) -> InputError:
        return InputError(
            f"{self.outcomes_path} does not match {self.path.name} for {cell.name.defense} under {cell.name.attack}. "
            "Export the run again, or copy both files again."
        )


#: Where cells and their records are read from.
Store = Results | Export


def _require_distinct_names(cells: Sequence[Cell]) -> None:
    """The outcomes file finds a cell's line by its names."""
    seen = set()
    for cell in cells:
        if cell.name.id in seen:
            raise InputError(
                f"Two results of {cell.name.defense} under {cell.name.attack} come from different code or resources, "
                "and an export can hold only one. Export them apart, or remove one with `parry rm`."
            )
        seen.add(cell.name.id)


def _shareable(row: RankedCell) -> dict[str, Any]:
    fields = row.flat()
    if row.cell.completion.status == "failed":
        fields["reason"] = _WITHHELD
    return fields


def _damaged(path: Path, error: ValidationError) -> InputError:
    first = error.errors()[0]
    # A cell's parts are not in the file, which is flat.
    location = ".".join(str(step) for step in first["loc"] if step not in Cell.model_fields)
    cause = f"{location}: {first['msg']}" if location else first["msg"]
    return InputError(f"{path} is not an export, or is damaged ({cause}). `parry run --export` writes one.")
