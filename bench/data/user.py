"""Data sets in users' files and folders."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from bench.core.dataset import DataSet, Splits
from bench.core.errors import InputError
from bench.core.options import Options as BaseOptions
from bench.core.spec import Spec
from bench.data.labels import Classes
from bench.data.sampling import hold_out
from bench.data.tables import FORMATS, Columns, decode, read_bytes, read_table, table_format

_SPLIT_NAMES = {"train": ("train",), "validation": ("validation", "valid", "val", "dev"), "test": ("test",)}


def read_splits(files: Mapping[str, Path], columns: Columns, names: Sequence[str] | None) -> Splits:
    rows = {split: read_table(path, columns) for split, path in files.items()}
    classes = Classes(rows.get("train") or rows["test"], names)
    examples = {split: classes.examples(found) for split, found in rows.items()}
    return Splits(classes.names, examples["test"], examples.get("train", ()), examples.get("validation", ()))


def read_folder(folder: Path, columns: Columns, names: Sequence[str] | None = None) -> Splits:
    """A folder with `test.*` and, optionally, `train.*`, `validation.*` and `labels.txt`."""
    tables = sorted(path for path in folder.iterdir() if path.is_file() and table_format(path))
    files = {}
    for split, stems in _SPLIT_NAMES.items():
        found = [path for path in tables if path.name.lower().partition(".")[0] in stems]
        if len(found) > 1:
            raise InputError(f"{folder} holds both {found[0].name} and {found[1].name}. Keep one {split} file there.")
        if found:
            files[split] = found[0]
    if "test" not in files:
        raise InputError(f"{folder} has no test file. Add test{FORMATS[0]} or the like, or name one file to be split.")
    if names is None and (folder / "labels.txt").is_file():
        names = [line.strip() for line in decode(read_bytes(folder / "labels.txt")).splitlines() if line.strip()]
    return read_splits(files, columns, names)


class UserData(DataSet):
    """A file, which is split by the run's seed, or a folder of splits."""

    name = "file"
    path: Path
    #: The path as the user wrote it.
    written: str

    class Options(BaseOptions):
        text: str | None = None
        """The column of texts."""
        label: str | None = None
        """The column of labels."""
        classes: str | None = None
        """The class names in order, separated by commas."""
        test_share: float = Field(default=0.2, gt=0, le=1)
        """The share of a single file that becomes the test set."""

    options: Options

    @property
    def label(self) -> str:
        return str(Spec(self.written, self.changed))

    def load(self, seed: int) -> Splits:
        columns = Columns(self.options.text, self.options.label)
        names = [name.strip() for name in self.options.classes.split(",")] if self.options.classes else None
        if self.path.is_dir():
            return read_folder(self.path, columns, names)
        whole = read_splits({"test": self.path}, columns, names)
        train, test = hold_out(whole.test, self.options.test_share, seed)
        return Splits(whole.classes, test, train)
