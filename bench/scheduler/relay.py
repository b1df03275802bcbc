"""What runs on a Ray node: an actor that holds one worker's resources, and passes its messages on."""

import os
import queue
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

from bench.core.plugins import load_entry_points
from bench.core.source import module_name
from bench.scheduler.process import Message, WorkerProcess
from bench.scheduler.shipping import unpack


class Relay:
    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="parry-")
        self._files: list[str] = []
        self._events: dict[int, queue.SimpleQueue[Message]] = {}

    def survey(self, paths: Sequence[str]) -> Message:
        """What the driver checks before it starts."""
        return {
            "version": version("parrybench"),
            "missing": [path for path in paths if not Path(path).exists()],
            "gpus": os.environ.get("CUDA_VISIBLE_DEVICES", ""),
        }

    def receive(self, names: Sequence[str], bundle: dict[str, bytes], folder: str) -> None:
        """Take the plug-ins, but for those that an installed package brings, and move to the driver's folder."""
        load_entry_points()
        files = unpack(names, bundle, Path(self._scratch.name).resolve())
        self._files = [file for file in files if not _is_installed(Path(file))]
        with suppress(OSError):
            os.chdir(folder)

    def start(self, turn: int, setup: Message, threads: int, environment: Mapping[str, str]) -> None:
        self._events = {turn: queue.SimpleQueue()}
        setup = setup | {"plugins": [], "files": self._files}
        self._worker = WorkerProcess(setup, threads, environment, self._events[turn].put)

    def send(self, message: Message) -> None:
        self._worker.send(message)

    def poll(self, turn: int) -> list[Message]:
        events = self._events.get(turn, queue.SimpleQueue())
        return [events.get() for _ in range(events.qsize())]

    def stop(self) -> int:
        return self._worker.stop()


def _is_installed(file: Path) -> bool:
    own = getattr(sys.modules.get(module_name(file)), "__file__", None)
    return own is not None and Path(own).read_bytes() == file.read_bytes()
