"""A worker's program. It reads orders from standard input, runs each, and writes events to standard output."""

import ctypes
import gc
import json
import logging
import os
import queue
import signal
import sys
import threading
import time
from collections import deque
from pathlib import Path
from typing import TextIO

from bench.core.errors import PLUGIN_ERRORS, describe
from bench.core.plugins import load_file, load_plugin
from bench.execution.execute import replan_and_execute
from bench.execution.kept import KeptVictim
from bench.planning.inputs import InputCache
from bench.scheduler.messages import Event, Order, Progressed, Setup, TaskEnded, Threads
from bench.store.folder import Results

_MIN_SECONDS_BETWEEN_REPORTS = 0.2  # ours
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
_STDIN_FD = 0
_STDOUT_FD = 1
_STDERR_FD = 2


def main() -> None:
    """Serve the driver until it closes standard input."""
    _die_with_parent()
    from_driver, to_driver = _take_over_pipes()
    _log_to_stderr()
    lines: queue.SimpleQueue[str] = queue.SimpleQueue()
    threading.Thread(target=_read_until_closed, args=(from_driver, lines), daemon=True).start()
    runner = _OrderRunner(Setup.from_line(lines.get()), to_driver, lines)
    while True:
        line = lines.get()
        if "threads" not in json.loads(line):  # else it was meant for a task that has just ended
            runner.run(line)


class _OrderRunner:
    def __init__(self, setup: Setup, to_driver: TextIO, lines: queue.SimpleQueue[str]) -> None:
        self._setup = setup
        self._lines = lines
        #: The worker's own number of threads, while it has another.
        self._own_threads: int | None = None
        self._to_driver = to_driver
        self._inputs = InputCache()
        self._kept_victim = KeptVictim()
        self._unloaded_plugins = deque(setup.plugins)
        self._unloaded_files = deque(setup.files)
        self._last_report_time = 0.0

    def run(self, line: str) -> None:
        """Run the order that a line holds, and tell the driver that it has ended."""
        try:
            self._load_plugins()
            succeeded = self._execute(Order.from_line(line))
            ended = TaskEnded(failed=not succeeded)
        except PLUGIN_ERRORS as exception:
            ended = TaskEnded(error=describe(exception), failed=True)
        self._give_back_threads()
        gc.collect()  # frees this job's models, but for the kept victim, before the next one loads its own
        self._send(ended)

    def _load_plugins(self) -> None:
        """Each is loaded once. One that raises stays in line, so that every order fails with its message."""
        while self._unloaded_plugins:
            load_plugin(self._unloaded_plugins[0])
            self._unloaded_plugins.popleft()
        while self._unloaded_files:
            load_file(Path(self._unloaded_files[0]))
            self._unloaded_files.popleft()

    def _execute(self, order: Order) -> bool:
        results = Results(self._setup.out)
        device = self._setup.device
        report = self._report_progress
        return replan_and_execute(
            order.cell, order.key, self._inputs, results, device, report, order.shard, self._kept_victim
        )

    def _report_progress(self, share: float) -> None:
        while not self._lines.empty():  # during a task the driver sends nothing else
            self._use_threads(Threads.from_line(self._lines.get()).threads)
        now = time.monotonic()
        if now - self._last_report_time > _MIN_SECONDS_BETWEEN_REPORTS:
            self._last_report_time = now
            self._send(Progressed(share=share))

    def _use_threads(self, count: int) -> None:
        """OpenMP keeps the number for each calling thread, so the one that computes must set it."""
        import torch

        self._own_threads = self._own_threads or torch.get_num_threads()
        torch.set_num_threads(count)

    def _give_back_threads(self) -> None:
        if self._own_threads:
            self._use_threads(self._own_threads)
            self._own_threads = None

    def _send(self, event: Event) -> None:
        self._to_driver.write(event.to_line() + "\n")
        self._to_driver.flush()


def _die_with_parent() -> None:
    """A worker that is stuck in native code would not notice its pipe closing."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _take_over_pipes() -> tuple[TextIO, TextIO]:
    """Private copies of standard input and output, so that a plug-in that reads or prints cannot disturb them."""
    from_driver = os.fdopen(os.dup(_STDIN_FD))
    to_driver = os.fdopen(os.dup(_STDOUT_FD), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN_FD)
    os.dup2(_STDERR_FD, _STDOUT_FD)
    return from_driver, to_driver


def _log_to_stderr() -> None:
    """The driver shows the user each line of standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("%(message)s"))
    logger = logging.getLogger("bench")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False  # a plug-in that calls `logging.basicConfig` would show each notice twice


def _read_until_closed(from_driver: TextIO, lines: queue.SimpleQueue[str]) -> None:
    for line in from_driver:
        lines.put(line)
    # The driver is done or dead. Every write is atomic, so stopping at once loses nothing finished.
    sys.stderr.flush()
    os._exit(0)
