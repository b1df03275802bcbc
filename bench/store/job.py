"""One job's folder."""

import json
import math
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

from filelock import FileLock
from pydantic import BaseModel

from bench.core.errors import InputError
from bench.core.files import write_json, write_text
from bench.core.hashing import checksum
from bench.evaluation.cell import FORMAT_VERSION

Record = TypeVar("Record", bound=BaseModel)
#: Which part of a job's examples, and of how many.
Shard = tuple[int, int]


class JobResult(BaseModel):
    """`job.json`. It is written last, so a job without it is unfinished."""

    format_version: int = FORMAT_VERSION
    title: str
    status: Literal["done", "failed"]
    error: str | None = None
    seconds: float = 0
    hardware: str = ""
    versions: dict[str, str] = {}
    #: For each curve, its steps and values.
    curves: dict[str, list[tuple[int, float]]] = {}
    measures: dict[str, float] = {}
    #: A defense's latencies and passes, whether it declared randomness, and what its checks found.
    costs: dict[str, float] = {}
    randomized: bool | None = None
    flags: list[str] = []
    #: The size of each file that the job wrote, by which a damaged one is noticed.
    sizes: dict[str, int] = {}
    checksums: dict[str, int] = {}


class JobFolder:
    def __init__(self, path: Path, shard: Shard | None = None) -> None:
        self.path, self._part = path, f"-{shard[0]}-{shard[1]}" if shard else ""
        #: What an unfinished job has so far.
        self.scratch = path / "unfinished"
        self.checkpoints = self.scratch / "checkpoints"
        self._marker, self._records = path / "job.json", path / "records.jsonl"
        self._journal, self._curves = self.scratch / f"journal{self._part}.jsonl", self.scratch / "curves.jsonl"

    def lock(self) -> FileLock:
        self.path.mkdir(parents=True, exist_ok=True)
        return FileLock(self.path / f".lock{self._part}")

    def result(self) -> JobResult | None:
        """How the job ended. None if it has not, or if its files are not as it left them."""
        try:
            result = JobResult.model_validate(json.loads(self._marker.read_bytes()))
            whole = all((self.path / name).stat().st_size == size for name, size in result.sizes.items())
        except (OSError, ValueError):
            return None
        return result if whole else None

    def is_done(self) -> bool:
        result = self.result()
        return result is not None and result.status == "done"

    def verify(self) -> bool:
        """Whether it is done and every byte is as it was left. If one is not, the job is marked as still to do."""
        result = self.result()
        if result is None or result.status != "done":
            return False
        if all(checksum(self.path / name) == value for name, value in result.checksums.items()):
            return True
        with suppress(OSError):
            self._marker.unlink()
        return False

    def reopen(self) -> None:
        if not self._part:  # a shard does not hold the job's lock
            self._marker.unlink(missing_ok=True)
        self.scratch.mkdir(parents=True, exist_ok=True)

    def finish(self, result: JobResult) -> None:
        files = [path for path in self.path.glob("[!.]*") if path.is_file() and path != self._marker]
        result.sizes = {path.name: path.stat().st_size for path in files}
        result.checksums = {path.name: checksum(path) for path in files}
        write_json(self._marker, result.model_dump(mode="json"))
        if result.status == "done":
            shutil.rmtree(self.scratch, ignore_errors=True)

    def records(self, kind: type[Record]) -> list[Record]:
        if not self._records.exists():
            return []
        try:
            with self._records.open(encoding="utf-8") as lines:
                return [kind.model_validate(json.loads(line)) for line in lines]
        except ValueError:
            self._marker.unlink(missing_ok=True)
            raise InputError(f"{self._records} is damaged. Run its matrix again, or delete the file.") from None

    def save_records(self, records: Iterable[BaseModel]) -> None:
        write_text(self._records, "".join(json.dumps(record.model_dump()) + "\n" for record in records))

    def journal(self, kind: type[Record]) -> tuple[list[Record], float, float]:
        """The records that shards and earlier attempts settled; the seconds in this journal, and in the others."""
        records, seconds = [], {self._journal: 0.0}
        for path in self.scratch.glob("journal*.jsonl"):
            for line in _whole_lines(path):
                with suppress(ValueError, TypeError, LookupError):
                    records.append(kind.model_validate(line[1]))
                    seconds[path] = float(line[0])
        return records, seconds.pop(self._journal), sum(seconds.values())

    def note(self, record: BaseModel, seconds: float) -> None:
        """Add a settled record to the journal, with the job's running time."""
        _append(self._journal, [seconds, record.model_dump()])

    def inherit(self, records: Iterable[BaseModel], seconds: float) -> None:
        """Start with records that another job settled in that time."""
        lines = (json.dumps([seconds, record.model_dump()]) for record in records)
        write_text(self.scratch / "journal-inherited.jsonl", "\n".join(lines))

    def start_clock(self) -> float:
        """Note that a training starts now, and give the seconds that went into the checkpoints of earlier attempts."""
        clock, earlier = self.scratch / "clock.json", 0.0
        self.checkpoints.mkdir(exist_ok=True)
        if written := [path.stat().st_mtime for path in self.checkpoints.iterdir()]:
            with suppress(OSError, ValueError):
                earlier = json.loads(clock.read_bytes()) + max(0, max(written) - clock.stat().st_mtime)
        write_json(clock, earlier)
        return earlier

    def curves(self) -> dict[str, list[tuple[int, float]]]:
        """The training curves so far. Where a resumed run repeated a step, its value counts."""
        points: dict[str, dict[int, float]] = {}
        for name, step, value in _whole_lines(self._curves):
            if math.isfinite(value):
                points.setdefault(name, {})[step] = value
        return {name: sorted(values.items()) for name, values in points.items()}

    def log(self, name: str, step: int, value: float) -> None:
        _append(self._curves, [name, step, value])


def _append(path: Path, value: object) -> None:
    # The line break comes first, so that a line torn by a crash spoils only itself.
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" + json.dumps(value))


def _whole_lines(path: Path) -> Iterator[Any]:
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValueError):
            yield json.loads(line)
