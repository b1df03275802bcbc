"""Starting a worker on this machine.

It is a plain subprocess. `multiprocessing` would import the caller's script again, and pickle the jobs.
"""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import IO

from bench.core.source import ROOT
from bench.scheduler.messages import Exited, Listener, Message, Order, Printed, Setup, Threads, parse_event

# `bench` is imported from where the driver has it, before the user's folders can shadow it.
_BOOTSTRAP = (
    "import json, sys; "
    "sys.path.append(sys.argv[1]); "
    "from bench.scheduler.worker import main; "
    "sys.path[:] = json.loads(sys.argv[2]); "
    "main()"
)
# glibc otherwise hands each large tensor back to the system, and every training step faults the pages in again.
_MALLOC_SETTINGS = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),  # bytes; ours
}
# oneDNN otherwise keeps what it prepared for a thousand batch shapes, which rarely come again: half a gigabyte.
_ONEDNN_CACHE_SETTINGS = {
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "32",  # entries; ours
    "LRU_CACHE_CAPACITY": "32",
}
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_EXIT_GRACE_SECONDS = 2  # ours: how long a worker has to exit before it is killed
_LAST_EVENTS_SECONDS = 1  # ours: how long to go on reading from a worker that has exited


class WorkerProcess:
    """A worker on this machine. It stops as soon as its standard input closes, so it cannot outlive its parent.

    Args:
        setup: Its first message.
        threads: The CPU threads that it may use.
        environment: Variables to set for it, on top of this process's.
        listener: Given its events, and last of all `Exited`. Lines of its standard error may still follow that.
    """

    def __init__(self, setup: Setup, threads: int, environment: Mapping[str, str], listener: Listener) -> None:
        thread_limits = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        import_path = json.dumps([str(entry) for entry in sys.path])
        self._listener = listener
        self._process = subprocess.Popen(
            # -P keeps the current folder off the import path, and -u turns buffering off.
            [sys.executable, "-P", "-u", "-c", _BOOTSTRAP, str(ROOT), import_path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**_MALLOC_SETTINGS, **_ONEDNN_CACHE_SETTINGS, **os.environ, **thread_limits, **environment},
            encoding="utf-8",
            errors="replace",
            # Ctrl-C reaches the driver alone, which then stops its workers.
            start_new_session=True,
        )
        self._event_reader = threading.Thread(target=self._read_events, args=(self._process.stdout,), daemon=True)
        self._event_reader.start()
        threading.Thread(target=self._read_printed_lines, args=(self._process.stderr,), daemon=True).start()
        threading.Thread(target=self._report_exit, daemon=True).start()
        self._write(setup)

    def send(self, message: Order | Threads) -> None:
        self._write(message)

    def stop(self) -> int:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_GRACE_SECONDS)
        self._process.kill()
        self._kill_children()
        return self._process.wait()

    def _kill_children(self) -> None:
        """End what a plug-in has started, such as a data loader's processes, which would keep their memory."""
        if sys.platform != "win32":
            with suppress(ProcessLookupError, PermissionError):  # there are none left
                os.killpg(self._process.pid, signal.SIGKILL)

    def _report_exit(self) -> None:
        """The end of its output would not tell, since its children may keep the pipe open."""
        self._process.wait()
        self._event_reader.join(_LAST_EVENTS_SECONDS)
        self._listener(Exited())

    def _write(self, message: Message) -> None:
        assert self._process.stdin is not None
        with suppress(OSError):  # `_report_exit` tells of a dead worker
            self._process.stdin.write(message.to_line() + "\n")
            self._process.stdin.flush()

    def _read_events(self, pipe: IO[str]) -> None:
        with pipe:
            for line in pipe:
                with suppress(ValueError):  # a library printed while the worker was starting
                    self._listener(parse_event(line))

    def _read_printed_lines(self, pipe: IO[str]) -> None:
        with pipe:
            for line in pipe:
                self._listener(Printed(line=line.rstrip()))
