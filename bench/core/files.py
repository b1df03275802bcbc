"""Writes that either finish or leave nothing."""

import json
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.core.errors import InputError


@contextmanager
def writing_to(folder: Path, flag: str) -> Iterator[None]:
    """A span that starts by trying the folder, or the one that it would be made in. A refusal is bad input."""
    try:
        tempfile.TemporaryFile(dir=next(up for up in (folder, *folder.parents) if up.exists())).close()
        yield
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Choose another {flag}.") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Give a scratch path for a file or folder, and move it to `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        yield scratch
        if scratch.is_file():
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        if scratch.is_dir():
            shutil.rmtree(scratch)
        else:
            scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, allow_nan=False) + "\n")
