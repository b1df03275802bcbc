"""The results folder."""

import json
import uuid
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from bench.core.errors import InputError
from bench.core.files import write_json, writing_to
from bench.core.hashing import digest
from bench.core.record import ExampleRecord
from bench.evaluation.cell import COMPARED_FIELDS, FORMAT_VERSION, NAMES, StoredCell, check_version
from bench.evaluation.clean import CleanRecord
from bench.evaluation.ranking import rank
from bench.evaluation.study import final_answers
from bench.store.job import JobFolder, Shard


class Results:
    """`format.json`, a folder for each job under `jobs/`, and a file for each cell under `cells/`."""

    holds_text = True

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        self._marker, self.site_path = self.path / "format.json", self.path / "leaderboard"
        if self.path.exists() and not self.path.is_dir():
            raise InputError(f"{self.path} is a file. Give a folder with --out.")
        if self._marker.exists():
            self._header()

    def _header(self) -> dict[str, object]:
        try:
            header = dict(json.loads(self._marker.read_bytes()))
            version = int(header["format_version"])
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(f"{self._marker} is not Parrybench's, or is damaged. Choose another --out.") from None
        check_version(self.path, version)
        return header

    @property
    def id(self) -> str:
        """A name that stays with the folder when it is moved."""
        return str(self._header()["id"])

    def create(self) -> None:
        with writing_to(self.path, "--out"):
            self.path.mkdir(parents=True, exist_ok=True)
            with self.lock("format"):
                if not self._marker.exists():
                    write_json(self._marker, {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex})

    def require(self) -> "Results":
        if not self._marker.exists():
            raise InputError(
                f"There are no results in {self.path}. Run `parry run` first, or give the folder with --out."
            )
        return self

    def lock(self, name: str) -> FileLock:
        return FileLock(self.path / f".{name}.lock")

    def job(self, key: str, shard: Shard | None = None) -> JobFolder:
        return JobFolder(self.path / "jobs" / key, shard)

    def links(self) -> dict[str, str]:
        """The address of each cell's MLflow run, as of the last sync."""
        try:
            return dict(json.loads((self.path / "mlflow-runs.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}

    def save_links(self, links: dict[str, str]) -> None:
        write_json(self.path / "mlflow-runs.json", links)

    def save_cell(self, cell: StoredCell) -> None:
        """Store a cell in place of any earlier one of that name and sample. The earlier one's jobs are kept."""
        write_json(self._cell_path(cell), cell.model_dump(mode="json", exclude=set(COMPARED_FIELDS)))

    def saved_at(self, cell: StoredCell) -> float:
        return self._cell_path(cell).stat().st_mtime

    def _cell_path(self, cell: StoredCell) -> Path:
        return self.path / "cells" / f"{cell_id(cell)}.json"

    def cells(self) -> list[StoredCell]:
        """Every stored cell, ranked."""
        cells = []
        for path in (self.path / "cells").glob("*.json"):
            try:
                cells.append(StoredCell.model_validate(json.loads(path.read_bytes())))
            except ValueError:
                raise InputError(f"{path} is damaged. Delete it and run its matrix again; no work is redone.") from None
        rank(cells)
        return sorted(cells, key=lambda c: (c.dataset, c.victim, c.seed, -c.n, c.sample_id, c.defense, c.attack))

    def samples(self) -> dict[str, set[str]]:
        """For each data set, the samples of the cells that can be read."""
        found: dict[str, set[str]] = {}
        for path in (self.path / "cells").glob("*.json"):
            with suppress(OSError, ValueError):
                cell = StoredCell.model_validate(json.loads(path.read_bytes()))
                found.setdefault(cell.dataset, set()).add(cell.sample_id)
        return found

    def records(self, cell: StoredCell) -> list[ExampleRecord]:
        return self.job(cell.attack_key).records(ExampleRecord) if cell.attack_key else []

    def answers(self, cell: StoredCell) -> Mapping[int, int | None]:
        """The class that each example of a finished cell is left with."""
        return final_answers(self.records(cell), self.job(str(cell.clean_key)).records(CleanRecord))


def cell_id(cell: BaseModel) -> str:
    return digest([getattr(cell, name) for name in NAMES])
