"""Starting a worker on this machine.

It is a plain subprocess. `multiprocessing` would import the caller's script again, and pickle the jobs.
"""

import json
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import IO, Any

from bench.core.source import ROOT

# `bench` is imported from where the driver has it, before the user's folders can shadow it.
_START = (
    "import json, sys; sys.path.append(sys.argv[1]); from bench.scheduler.worker import main; "
    "sys.path[:] = json.loads(sys.argv[2]); main()"
)
# glibc otherwise hands each large tensor back to the system, and every training step faults the pages in again.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}
# oneDNN otherwise keeps what it prepared for a thousand batch shapes, which rarely come again: half a gigabyte.
_FORGET_SHAPES = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32", "LRU_CACHE_CAPACITY": "32"}

#: An order, or one of a worker's events: `progress`, a printed `line`, a task's `error` or None, and at last `gone`.
Message = dict[str, Any]
Listener = Callable[[Message], None]


class WorkerProcess:
    """It stops as soon as its standard input closes, so it cannot outlive whoever started it."""

    def __init__(self, setup: Message, threads: int, environment: Mapping[str, str], listener: Listener) -> None:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _START, str(ROOT), json.dumps([str(entry) for entry in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**_KEEP_MEMORY, **_FORGET_SHAPES, **os.environ, **limits, **environment},
            encoding="utf-8",
            errors="replace",
            # Ctrl-C reaches the driver alone, which then stops its workers.
            start_new_session=True,
        )
        self._listener = listener
        self._follow(self._process.stdout, json.loads, {"gone": True})
        self._follow(self._process.stderr, lambda line: {"line": line.rstrip()}, None)
        self.send(setup)

    def _follow(self, pipe: IO[str] | None, read: Callable[[str], Message], last: Message | None) -> None:
        def follow() -> None:
            assert pipe is not None
            with pipe:
                for line in pipe:
                    with suppress(ValueError):
                        self._listener(read(line))
            if last:
                self._listener(last)

        threading.Thread(target=follow, daemon=True).start()

    def send(self, message: Message) -> None:
        with suppress(OSError):  # a dead worker is reported by its pipe's end
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def stop(self) -> int:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        return self._process.wait()
