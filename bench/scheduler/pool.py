"""Running jobs in local worker processes.

The workers are plain subprocesses. `multiprocessing` would import the caller's script again, and pickle the jobs.
"""

import json
import os
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, Protocol

from bench.core.source import ROOT
from bench.scheduler.execute import execute_afresh
from bench.scheduler.hardware import Hardware
from bench.scheduler.jobs import Job, StageJob
from bench.scheduler.sources import Sources
from bench.scheduler.worker import CELL_SPEC
from bench.store.folder import Results
from bench.store.job import JobResult

# `bench` is imported from where the driver has it, before the user's folders can shadow it.
_START = (
    "import json, sys; sys.path.append(sys.argv[1]); from bench.scheduler.worker import main; "
    "sys.path[:] = json.loads(sys.argv[2]); main()"
)
# glibc otherwise hands each large tensor back to the system, and every training step faults the pages in again.
_KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(512 << 20)}


class Watcher(Protocol):
    def started(self, job: Job) -> None: ...
    def advanced(self, job: Job, share: float) -> None: ...
    def ended(self, job: Job, error: str | None) -> None: ...
    def printed(self, line: str) -> None: ...


class Backlog:
    """The jobs that have not started. Training goes first, since other jobs wait for it; then the longest."""

    def __init__(self, jobs: Sequence[Job], results: Results, watcher: Watcher) -> None:
        self._waiting = sorted(jobs, key=lambda job: (not isinstance(job, StageJob), -job.flops))
        self._unfinished = {job.key for job in jobs}
        self._results, self._watcher = results, watcher

    def take(self) -> Job | None:
        job = next((job for job in self._waiting if all(n.key not in self._unfinished for n in job.needs)), None)
        if job is not None:
            self._waiting.remove(job)
            self._watcher.started(job)
        return job

    def settle(self, job: Job, error: str | None = None) -> None:
        """Note that a job is over. `error` is a failure that the job itself could not record."""
        folder = self._results.job(job.key)
        if error and not folder.is_done():
            with suppress(OSError):
                folder.finish(JobResult(title=job.title, status="failed", error=error))
        result = folder.result()
        error = result.error if result else error or "it left no result"
        self._unfinished.discard(job.key)
        self._watcher.ended(job, error)
        while error and (blocked := next((other for other in self._waiting if job in other.needs), None)):
            self._waiting.remove(blocked)
            self.settle(blocked, "its training failed" if isinstance(job, StageJob) else "its source attack failed")


def run_here(backlog: Backlog, results: Results, device: str, watcher: Watcher) -> None:
    sources = Sources()
    while job := backlog.take():
        execute_afresh(job.spec, job.key, sources, results, device, partial(watcher.advanced, job))
        backlog.settle(job)


Events = queue.SimpleQueue[tuple["_Worker", dict[str, Any]]]


class _Worker:
    def __init__(self, setup: dict[str, Any], threads: int, events: Events) -> None:
        limits = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(threads))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-u", "-c", _START, str(ROOT), json.dumps([str(entry) for entry in sys.path])],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            # The driver has fetched what can be had, so a worker must come to the same stand-ins without trying.
            env=_KEEP_MEMORY | dict(os.environ) | limits | {"PARRY_OFFLINE": "1"},
            encoding="utf-8",
            errors="replace",
            # Ctrl-C reaches the driver alone, which then stops its workers.
            start_new_session=True,
        )
        self.job: Job | None = None
        self._events = events
        self._follow(self._process.stdout, json.loads, {"gone": True})
        self._follow(self._process.stderr, lambda line: {"line": line.rstrip()}, None)
        self._send(setup)

    def _follow(self, pipe: IO[str] | None, read: Callable[[str], dict[str, Any]], last: dict[str, Any] | None) -> None:
        def follow() -> None:
            assert pipe is not None
            with pipe:
                for line in pipe:
                    with suppress(ValueError):
                        self._events.put((self, read(line)))
            if last:
                self._events.put((self, last))

        threading.Thread(target=follow, daemon=True).start()

    def _send(self, message: dict[str, Any]) -> None:
        with suppress(OSError):  # a dead worker is reported by its pipe's end
            print(json.dumps(message), file=self._process.stdin, flush=True)

    def start(self, job: Job) -> None:
        self.job = job
        self._send({"key": job.key, "cell": CELL_SPEC.dump_python(job.spec, mode="json")})

    def stop(self) -> int:
        assert self._process.stdin is not None
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._process.kill()
        return self._process.wait()


def run_in_workers(backlog: Backlog, setup: dict[str, Any], hardware: Hardware, watcher: Watcher) -> None:
    """Run the backlog. A worker that dies fails its job and is replaced."""
    events: Events = queue.SimpleQueue()
    workers: dict[int, _Worker] = {}
    try:
        while True:
            for slot, device in enumerate(hardware.devices):
                if (slot not in workers or workers[slot].job is None) and (job := backlog.take()):
                    if slot not in workers:
                        workers[slot] = _Worker(setup | {"device": device}, hardware.threads, events)
                    workers[slot].start(job)
            if all(worker.job is None for worker in workers.values()):
                return
            worker, event = events.get()
            if "gone" in event:
                status = worker.stop()
                workers = {slot: other for slot, other in workers.items() if other is not worker}
                event = {"error": f"its worker died with status {status}" + ", perhaps out of memory" * (status == -9)}
            if "line" in event:
                watcher.printed(event["line"])
            elif worker.job and "progress" in event:
                watcher.advanced(worker.job, event["progress"])
            elif worker.job:
                finished, worker.job = worker.job, None
                backlog.settle(finished, event["error"])
    finally:
        for worker in workers.values():
            worker.stop()
