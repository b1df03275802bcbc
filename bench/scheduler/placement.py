"""Spreading workers over the nodes of a Ray cluster."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import AliasPath, BaseModel, Field

from bench.core.errors import InputError
from bench.scheduler.hardware import DEFAULT_MAX_CPU_WORKERS

_PARTS_PER_GPU = 1000  # ours: a share of a GPU is rounded down to thousandths, so that the shares fit


class Node(BaseModel, frozen=True):
    """One entry of `ray.nodes()`."""

    id: str = Field(validation_alias="NodeID")
    address: str = Field(validation_alias="NodeManagerAddress")
    alive: bool = Field(validation_alias="Alive")
    cpus: float = Field(default=0, validation_alias=AliasPath("Resources", "CPU"))
    gpus: float = Field(default=0, validation_alias=AliasPath("Resources", "GPU"))


@dataclass(frozen=True)
class Allocation:
    """What one worker asks of a node."""

    node: Node
    threads: int
    #: Its share of one GPU, from 0 to 1.
    gpus: float

    @property
    def device(self) -> str:
        """Ray shows a worker only its own GPU."""
        return "cuda:0" if self.gpus else "cpu"


def allocate_workers(nodes: Sequence[Node], device: str, workers: int | None, per_gpu: int = 1) -> list[Allocation]:
    """Give each worker a node, threads and a share of a GPU.

    Args:
        nodes: The cluster's nodes, dead ones included.
        device: `auto`, `cpu` or `cuda`.
        workers: How many. None means `per_gpu` for each GPU or, without any, up to four on each node.
        per_gpu: It is lowered on a node that has not CPUs for so many.

    Raises:
        InputError: The cluster cannot give that. Ray itself would wait for ever.
    """
    if device.startswith("cuda:"):
        raise InputError(f"Ray assigns the GPUs, so {device} cannot be used with --ray. Use --device cuda.")
    usable = [node for node in nodes if node.alive and node.cpus >= 1]
    with_gpus = [node for node in usable if node.gpus >= 1]
    if device == "cuda" and not with_gpus:
        raise InputError("The Ray cluster has no GPU. Start its nodes with --num-gpus, or use --device cpu.")
    on_gpus = device != "cpu" and len(with_gpus) > 0

    default_workers = {node: _default_workers(node, on_gpus, per_gpu) for node in (with_gpus if on_gpus else usable)}
    openings = _fill_order(default_workers)
    if not workers:
        workers = max(1, sum(default_workers.values()))
    if workers > len(openings):
        where = " on nodes with GPUs" if on_gpus else ""
        raise InputError(
            f"The Ray cluster has {len(openings)} CPUs{where}, and each of {workers} workers needs one. "
            "Lower --workers, or add nodes."
        )

    hosts = openings[:workers]
    workers_on = Counter(hosts)
    threads = min(int(node.cpus) // count for node, count in workers_on.items())
    return [Allocation(node, threads, _gpu_share(node, workers_on[node]) if on_gpus else 0) for node in hosts]


def _default_workers(node: Node, on_gpus: bool, per_gpu: int) -> int:
    limit = per_gpu * int(node.gpus) if on_gpus else DEFAULT_MAX_CPU_WORKERS
    return min(int(node.cpus), limit)


def _fill_order(default_workers: dict[Node, int]) -> list[Node]:
    """Each node once for each of its CPUs, ordered by how full the node would be with that worker on it."""
    openings = []
    for node, default in default_workers.items():
        for count in range(1, int(node.cpus) + 1):
            openings.append((count / default, node))
    openings.sort(key=lambda opening: opening[0])
    return [node for _, node in openings]


def _gpu_share(node: Node, workers: int) -> float:
    workers_per_gpu = math.ceil(workers / int(node.gpus))
    return (_PARTS_PER_GPU // workers_per_gpu) / _PARTS_PER_GPU
