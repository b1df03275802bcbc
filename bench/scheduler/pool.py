"""Handing the backlog out to workers, wherever they are."""

import math
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import Protocol, assert_never

from bench.execution.execute import replan_and_execute
from bench.execution.kept import KeptVictim
from bench.planning.inputs import InputCache
from bench.planning.jobs import AttackJob
from bench.scheduler.backlog import Backlog, Task, Watcher
from bench.scheduler.hardware import Hardware
from bench.scheduler.messages import (
    Event,
    Exited,
    Listener,
    NodeLost,
    Order,
    Printed,
    Progressed,
    Setup,
    TaskEnded,
    Threads,
)
from bench.scheduler.process import WorkerProcess
from bench.store.folder import Results

_DEADLINE_CHECK_SECONDS = 0.5  # ours: the longest wait for an event before the deadlines are looked at again
_KILLED_STATUS = -9  # that of a process ended by SIGKILL, which Linux sends when memory runs out


class Worker(Protocol):
    """A running worker, on this machine or another."""

    def send(self, message: Order | Threads) -> None:
        """Give it a task, or other threads for its attack, without waiting."""

    def stop(self) -> int:
        """End its process, and return the exit status."""


#: A place for one worker. Calling it starts a worker there, whose events go to the listener.
Place = Callable[[Listener], Worker]


def run_here(backlog: Backlog, results: Results, device: str) -> None:
    """Run the whole backlog in this process, for components that a worker could not import."""
    inputs = InputCache()
    kept_victim = KeptVictim()
    while task := backlog.take():
        report = partial(backlog.advance, task)
        replan_and_execute(task.job.spec, task.job.key, inputs, results, device, report, task.shard, kept_victim)
        backlog.end_task(task)


def local_places(results: Results, plugins: Sequence[str], files: Sequence[str], hardware: Hardware) -> list[Place]:
    """A place on this machine for each worker of `hardware`. Each worker loads the `plugins`, and then the `files`."""
    # The driver has fetched what can be had, so a worker must come to the same stand-ins without trying.
    environment = {"PARRY_OFFLINE": "1"}
    places: list[Place] = []
    for device in hardware.devices:
        setup = Setup(out=results.path, device=device, plugins=tuple(plugins), files=tuple(files))
        places.append(partial(WorkerProcess, setup, hardware.threads, environment))
    return places


@dataclass(eq=False)
class _Slot:
    """A place, and what is running there."""

    place: Place
    worker: Worker | None = None
    #: Rises whenever a worker is stopped, so that its last events are not taken for its successor's.
    generation: int = 0
    task: Task | None = None
    deadline: float = math.inf
    #: The threads of idle workers that its task has been lent.
    lent_threads: int = 0

    def stop_worker(self) -> int:
        worker = self.worker
        self.worker = None
        self.generation += 1
        return worker.stop() if worker else 0


@dataclass(frozen=True)
class _Received:
    """An event, and the worker that it came from."""

    event: Event
    slot: _Slot
    generation: int


class Pool:
    """Keeps workers busy. One that dies, overruns or fails a job is replaced. A lost node's work goes to others.

    Args:
        backlog: The tasks.
        places: Where workers can run. One is started only when there is a task for it.
        watcher: Given the lines that workers print.
        time_limit: The seconds that each task may take, or None for no limit.
        hardware: How many threads each worker has, and how many an attack may have.
    """

    def __init__(
        self, backlog: Backlog, places: Sequence[Place], watcher: Watcher, time_limit: float | None, hardware: Hardware
    ) -> None:
        self._hardware = hardware
        self._backlog = backlog
        self._watcher = watcher
        self._time_limit = time_limit or math.inf
        self._slots = [_Slot(place) for place in places]
        self._inbox: queue.SimpleQueue[_Received] = queue.SimpleQueue()

    def run(self) -> None:
        """Return when every job is done or has failed. No worker outlives the call."""
        try:
            while True:
                self._assign_tasks()
                self._lend_idle_threads()
                busy = [slot for slot in self._slots if slot.task]
                if not busy:
                    break
                self._handle_next(first_due=min(busy, key=lambda slot: slot.deadline))
            while task := self._backlog.take():
                self._backlog.end_task(task, "no node was left to run it")
        finally:
            for slot in self._slots:
                slot.stop_worker()

    def _assign_tasks(self) -> None:
        idle = [slot for slot in self._slots if slot.task is None]
        for slot in idle:
            task = self._backlog.take()
            if task is None:
                return
            slot.task = task
            slot.lent_threads = 0
            if slot.worker is None:
                slot.worker = slot.place(self._listener_for(slot))
            slot.worker.send(Order(cell=task.job.spec, key=task.job.key, shard=task.shard))
            slot.deadline = monotonic() + self._time_limit

    def _lend_idle_threads(self) -> None:
        """Only attacks get them. With other threads a training would round otherwise, and a latency be flattered."""
        own = self._hardware.threads
        idle = own * sum(slot.task is None for slot in self._slots)
        attacking = [slot for slot in self._slots if slot.task and isinstance(slot.task.job, AttackJob)]
        for slot in attacking:
            lent = max(0, min(idle // len(attacking), self._hardware.max_threads - own))
            if slot.worker and lent != slot.lent_threads:
                slot.lent_threads = lent
                slot.worker.send(Threads(threads=own + lent))

    def _listener_for(self, slot: _Slot) -> Listener:
        generation = slot.generation
        return lambda event: self._inbox.put(_Received(event, slot, generation))

    def _handle_next(self, first_due: _Slot) -> None:
        """Deal with one event or missed deadline. Events go first, since one may say that the task ended in time."""
        if monotonic() > first_due.deadline and self._inbox.empty():
            first_due.stop_worker()
            self._end_task(first_due, f"it passed the time limit of {self._time_limit:g} s")
            return
        try:
            received = self._inbox.get(timeout=_DEADLINE_CHECK_SECONDS)
        except queue.Empty:
            return
        is_current = received.generation == received.slot.generation
        if is_current or isinstance(received.event, Printed):
            self._handle_event(received.slot, received.event)

    def _handle_event(self, slot: _Slot, event: Event) -> None:
        match event:
            case Printed():
                self._watcher.printed(event.line)
            case Progressed():
                if slot.task:
                    self._backlog.advance(slot.task, event.share)
            case TaskEnded():
                if event.failed:  # leaked memory, or a CUDA fault, would fail its next task too
                    slot.stop_worker()
                self._end_task(slot, event.error)
            case Exited():
                status = slot.stop_worker()
                hint = ", perhaps out of memory" if status == _KILLED_STATUS else ""
                self._end_task(slot, f"its worker died with status {status}{hint}")
            case NodeLost():
                slot.stop_worker()
                self._slots.remove(slot)
                self._watcher.printed(f"Lost a worker on {event.address}; {len(self._slots)} are left.")
                if slot.task:
                    self._backlog.put_first(slot.task)
            case _:
                assert_never(event)

    def _end_task(self, slot: _Slot, error: str | None) -> None:
        task = slot.task
        slot.task = None
        if task:
            self._backlog.end_task(task, error)
