"""Running a plan on a Ray cluster whose nodes share the results folder."""

import itertools
import os
import threading
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from bench.core.errors import InputError
from bench.datasets.user import UserData
from bench.planning.jobs import Job
from bench.scheduler.connection import ray_session
from bench.scheduler.hardware import Hardware
from bench.scheduler.messages import Listener, NodeLost, Order, Setup, Threads, parse_event
from bench.scheduler.placement import Allocation, Node, allocate_workers
from bench.scheduler.pool import Place
from bench.scheduler.relay import Relay, Survey
from bench.scheduler.shipping import pack
from bench.store.folder import Results

_RESERVE_TIMEOUT_SECONDS = 120.0  # ours: how long Ray has to free the workers' resources
_POLL_SECONDS = 0.1  # ours: how often a relay is asked for its worker's events
_STOP_TIMEOUT_SECONDS = 10  # ours
_UNKNOWN_STATUS = -1  # stands for the exit status of a worker whose node does not answer
_FORWARDED_VARIABLES = ("PARRY_DATA", "PARRY_OFFLINE")

_worker_ids = itertools.count()


@contextmanager
def connected(address: str, device: str, workers: int | None, per_gpu: int = 1) -> Iterator["Cluster"]:
    """Give a cluster with its workers allocated, and release them afterwards.

    Args:
        address: HOST:PORT, `auto`, or `local` for a new cluster on this machine. An open connection is used instead.
        device: `auto`, `cpu` or `cuda`.
        workers: How many. None means `per_gpu` for each GPU or, without any, up to four on each node.
        per_gpu: It is lowered on a node that has not CPUs for so many.

    Raises:
        InputError: There is no such cluster, or it cannot give those workers.
    """
    with ray_session(address) as ray:
        nodes = [Node.model_validate(entry) for entry in ray.nodes()]
        cluster = Cluster(ray, allocate_workers(nodes, device, workers, per_gpu))
        try:
            yield cluster
        finally:
            cluster.release()


class Cluster:
    """The workers that a run has on a Ray cluster. Nothing is claimed until `places` is called."""

    def __init__(self, ray: Any, allocations: Sequence[Allocation]) -> None:
        self.allocations = allocations
        devices = tuple(allocation.device for allocation in allocations)
        self.hardware = Hardware(devices, allocations[0].threads, cluster="Ray")
        self._ray = ray
        #: Ray's handle on a `Relay` for each allocation, once they are reserved.
        self._relays: list[Any] = []

    def places(self, jobs: Sequence[Job], files: Sequence[str], results: Results) -> list[Place]:
        """Claim the workers' resources, send the nodes the plug-in `files`, and return a place for each worker.

        Raises:
            InputError: The resources are not free, or a node lacks this release, `results` or the jobs' data.
        """
        self._reserve_and_check(results, _data_paths(jobs))
        bundle = pack(files)
        working_folder = str(Path.cwd())
        self._ray.get(
            [relay.receive.remote(bundle.plugin_names, bundle.contents, working_folder) for relay in self._relays]
        )

        environment = {name: os.environ[name] for name in _FORWARDED_VARIABLES if os.environ.get(name)}
        places: list[Place] = []
        for relay, allocation in zip(self._relays, self.allocations, strict=True):
            setup = Setup(out=results.path, device=allocation.device)
            places.append(partial(_RayWorker, self._ray, relay, allocation, setup, environment))
        return places

    def reserve(self, paths: Sequence[str]) -> list[Survey]:
        """Claim every worker's resources, and have each node look for the paths."""
        for allocation in self.allocations:
            self._relays.append(self._start_relay(allocation))
        requests = [relay.survey.remote(paths) for relay in self._relays]
        try:
            answers = self._ray.get(requests, timeout=_RESERVE_TIMEOUT_SECONDS)
        except self._ray.exceptions.GetTimeoutError:
            raise InputError(
                f"Ray did not free {self.hardware} within {_RESERVE_TIMEOUT_SECONDS:g} s. "
                "Wait for its other work to end."
            ) from None
        except self._ray.exceptions.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            raise InputError(f"A Ray node cannot start a worker ({cause}). Install Parrybench on every node.") from None
        return [Survey.model_validate(answer) for answer in answers]

    def release(self) -> None:
        """Give back what `reserve` claimed."""
        for relay in self._relays:
            self._ray.kill(relay)

    def _start_relay(self, allocation: Allocation) -> Any:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        on_its_node = NodeAffinitySchedulingStrategy(allocation.node.id, soft=False)
        relay_class = self._ray.remote(Relay).options(
            num_cpus=allocation.threads, num_gpus=allocation.gpus, scheduling_strategy=on_its_node
        )
        return relay_class.remote()

    def _reserve_and_check(self, results: Results, data_paths: Sequence[str]) -> None:
        # A new file, because a folder of the same name on each node is not a shared one.
        probe = results.path / f".shared-{uuid.uuid4().hex}"
        probe.touch()
        try:
            surveys = self.reserve([str(probe), *data_paths])
        finally:
            probe.unlink(missing_ok=True)

        for allocation, survey in zip(self.allocations, surveys, strict=True):
            address = allocation.node.address
            if survey.version != version("parrybench"):
                raise InputError(f"The node {address} has Parrybench {survey.version}. Install this release there.")
            if survey.missing:
                unshared = results.path if str(probe) in survey.missing else survey.missing[0]
                raise InputError(
                    f"The node {address} does not share {unshared}. Keep --out and the data on storage that every "
                    "node mounts at the same path."
                )


def _data_paths(jobs: Sequence[Job]) -> list[str]:
    """The user's data sets and resources, which every node must see."""
    paths = {str(job.data.source.path) for job in jobs if isinstance(job.data.source, UserData)}
    resources = os.environ.get("PARRY_DATA")
    if resources:
        paths.add(str(Path(resources).absolute()))
    return sorted(paths)


class _RayWorker:
    """A worker behind a relay. Ray retries nothing: the pool decides what runs again, and jobs resume from disk."""

    def __init__(
        self,
        ray: Any,
        relay: Any,
        allocation: Allocation,
        setup: Setup,
        environment: Mapping[str, str],
        listener: Listener,
    ) -> None:
        self._ray = ray
        self._relay = relay
        self._id = next(_worker_ids)
        self._stopped = threading.Event()
        self._start_request = relay.start.remote(self._id, setup.to_line(), allocation.threads, environment)
        self._poller = threading.Thread(target=self._poll_events, args=(allocation.node, listener), daemon=True)
        self._poller.start()

    def send(self, message: Order | Threads) -> None:
        assert isinstance(message, Order), "Ray has reserved each worker's cores, so none can be lent"
        self._relay.send.remote(message.to_line())

    def stop(self) -> int:
        self._stopped.set()
        self._poller.join(_STOP_TIMEOUT_SECONDS)
        try:
            return int(self._ray.get(self._relay.stop.remote(), timeout=_STOP_TIMEOUT_SECONDS))
        except self._ray.exceptions.RayError:
            return _UNKNOWN_STATUS

    def _poll_events(self, node: Node, listener: Listener) -> None:
        try:
            self._ray.get(self._start_request)
            while not self._stopped.wait(_POLL_SECONDS):
                for line in self._ray.get(self._relay.poll.remote(self._id)):
                    listener(parse_event(line))
        except self._ray.exceptions.RayError:
            listener(NodeLost(address=node.address))
