"""The results folder."""

import json
import tempfile
import uuid
from pathlib import Path

from filelock import FileLock

from bench.core.errors import InputError
from bench.core.files import write_json
from bench.core.hashing import digest
from bench.evaluation.cell import COMPARED_FIELDS, FORMAT_VERSION, StoredCell
from bench.evaluation.ranking import rank
from bench.store.job import JobFolder, Shard


class Results:
    """`format.json`, a folder for each job under `jobs/`, and a file for each cell under `cells/`."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser().absolute()
        self._marker = self.path / "format.json"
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
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it."
            )
        return header

    @property
    def id(self) -> str:
        """A name that stays with the folder when it is moved."""
        return str(self._header()["id"])

    def create(self) -> None:
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            with self.lock("format"):
                if not self._marker.exists():
                    write_json(self._marker, {"format_version": FORMAT_VERSION, "id": uuid.uuid4().hex})
        except OSError as error:
            raise InputError(f"Cannot write to {self.path}: {error.strerror}. Choose another --out.") from None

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


def cell_id(cell: StoredCell) -> str:
    return digest([cell.dataset, cell.victim, cell.defense, cell.attack, cell.seed, cell.sample_id])
