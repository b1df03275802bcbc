"""Finding a file: in `PARRY_DATA`, then in the cache, then at its official address."""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from filelock import FileLock
from platformdirs import user_cache_path

from bench.core.errors import InputError
from bench.core.files import atomic

logger = logging.getLogger(__name__)


class Unavailable(InputError):
    """A file cannot be had from this machine, so a stand-in may take its place."""


class RemoteFile(Protocol):
    """A file that can be downloaded. The kinds are in `bench.resources.remote`."""

    def save(self, path: Path) -> None:
        """Download the file to `path`, or raise `InputError`."""


def offline() -> bool:
    """Whether `PARRY_OFFLINE` forbids downloads."""
    return os.environ.get("PARRY_OFFLINE", "") not in ("", "0")


def cache_folder() -> Path:
    """Say where downloads are kept.

    Returns:
        The absolute path of `PARRY_CACHE`, or else of the user's cache folder. It may not exist yet.
    """
    folder = os.environ.get("PARRY_CACHE") or user_cache_path("parrybench")
    return Path(folder).expanduser().absolute()


def provided(*relatives: str) -> Path | None:
    """Return the first of these paths that exists in the `PARRY_DATA` folder, or None."""
    setting = os.environ.get("PARRY_DATA")
    if not setting:
        return None
    folder = Path(setting).expanduser().absolute()
    if not folder.is_dir():
        raise InputError(f"PARRY_DATA is {str(folder)!r}, which is not a folder. Correct it or unset it.")
    for relative in relatives:
        if (folder / relative).exists():
            return folder / relative
    return None


def cached(relative: str, make: Callable[[Path], None]) -> Path:
    """Return a file or folder in the cache. If it is missing, `make` writes it to the path that it is given."""
    path = cache_folder() / relative
    if path.exists():
        return path
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():  # another process may have made it while this one waited
                with atomic(path) as scratch:
                    make(scratch)
    except OSError as error:
        raise InputError(
            f"Cannot write {path}: {error}. Free some space, or set PARRY_CACHE to another folder."
        ) from None
    return path


def unpacked(relative: str, remote: RemoteFile, unpack: Callable[[Path, Path], None]) -> Path:
    """Return a cached path, made once by `unpack(archive, path)` from a download that is not kept."""

    def make(path: Path) -> None:
        archive = path.with_name(f"{path.name}.download")
        try:
            remote.save(archive)
            unpack(archive, path)
        finally:
            archive.unlink(missing_ok=True)

    return cached(relative, make)


def explain_stand_in(error: Unavailable) -> None:
    """Tell the user that a download failed, and why. Offline, none was tried."""
    if not offline():
        logger.info("%s, so a stand-in takes its place", error)


def missing(what: str, error: Unavailable, relative: str) -> InputError:
    """Return the error for a resource without a stand-in. `relative` is where it would lie in `PARRY_DATA`."""
    return InputError(
        f"Cannot get {what}: {error}. Check the connection, or set PARRY_DATA to a folder that holds {relative}."
    )
