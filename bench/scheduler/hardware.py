"""Where jobs run, and roughly how long they take there."""

import logging
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench.core.errors import InputError
from bench.core.source import is_built_in
from bench.core.victim import Victim
from bench.planning.jobs import Job
from bench.resources.hub import BERT_BASE, HubModel
from bench.victims.neural import NeuralVictim

logger = logging.getLogger(__name__)

DEFAULT_MAX_CPU_WORKERS = 4  # ours, for each machine
#: Ours. With a small model the host is the bottleneck, and one worker leaves most of a GPU idle.
SMALL_MODEL_WORKERS_PER_GPU = 4

_SMALL_MODEL_WIDTH = 384  # ours: MiniLM's

# The names under /dev by which Linux shows a GPU's driver: NVIDIA's, AMD's (kfd) and that of WSL (dxg).
_GPU_DRIVER_FILES = ("nvidia*", "nvgpu*", "nvhost*", "kfd", "dxg")

_PROBE = "import sys, torch; x = torch.ones(2, 2, device=sys.argv[1]); (x @ x).sum().item()"
_PROBE_SECONDS = 120  # ours; importing torch from a network drive can take a minute
_working_gpus: set[str] = set()  # those that have passed the probe in this process

# Our rough figures for sustained rates and fixed costs. They are only meant to tell minutes from hours.
_THREAD_FLOPS_PER_SECOND = 4e10
_GPU_FLOPS_PER_SECOND = 1e13
_SECONDS_PER_QUERY = 4e-5
_SECONDS_PER_JOB = 2


@dataclass(frozen=True)
class Hardware:
    """The workers of a run."""

    #: The device of each worker.
    devices: tuple[str, ...]
    #: The CPU threads that each may use.
    threads: int
    #: What runs the workers, if not this machine.
    cluster: str | None = None
    #: The most threads that an attack may have once other workers are idle. 0 if it keeps its own.
    max_threads: int = field(default=0, compare=False)

    def seconds(self, job: Job) -> float:
        """A rough estimate of how long the job takes one worker."""
        on_cpu = self.devices[0] == "cpu"
        flops_per_second = _THREAD_FLOPS_PER_SECOND * self.threads if on_cpu else _GPU_FLOPS_PER_SECOND
        return _SECONDS_PER_JOB + job.flops / flops_per_second + job.queries * _SECONDS_PER_QUERY

    def __str__(self) -> str:
        if self.cluster:
            device_type = self.devices[0].partition(":")[0]
            where = f"{self.cluster} ({device_type})"
        else:
            where = ", ".join(dict.fromkeys(self.devices))
        return f"{_with_noun(len(self.devices), 'worker')} of {_with_noun(self.threads, 'thread')} on {where}"


def _with_noun(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def check_request(device: str, workers: int | None, time_limit: float | None = None) -> None:
    """Raise InputError for a device, number of workers or time limit in seconds that no machine could give."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
        raise InputError(f"There is no device {device!r}. Choose auto, cpu, cuda or cuda:N.")
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {workers}.")
    if time_limit is not None and not time_limit > 0:  # unlike `<= 0`, this refuses NaN
        raise InputError(f"The time limit must be a number of seconds above 0, not {time_limit}.")


def workers_per_gpu(jobs: Sequence[Job]) -> int:
    """How many workers share a GPU by default: several, if every model of the jobs is small."""
    return SMALL_MODEL_WORKERS_PER_GPU if all(map(_has_only_small_models, jobs)) else 1


def _has_only_small_models(job: Job) -> bool:
    """Nothing is known of what a plug-in or a black box loads."""
    chosen = [component.setting.chosen_victim for component in job.components]
    victims = [part for part in (*job.components, *chosen) if isinstance(part, Victim)]
    if not all(isinstance(victim, NeuralVictim) for victim in victims):
        return False
    if not all(is_built_in(type(component)) for component in (*job.components, *victims)):
        return False
    resources = [*job.resources, *(resource for victim in victims for resource in victim.resources())]
    return all(_is_small(model) for model in resources if isinstance(model, HubModel) and model.weights)


def _is_small(model: HubModel) -> bool:
    return model.name != BERT_BASE and model.width() <= _SMALL_MODEL_WIDTH


def choose_hardware(device: str, workers: int | None, per_gpu: int = 1) -> Hardware:
    """Share out this machine's GPUs and cores.

    Args:
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        workers: How many. None means `per_gpu` for each GPU or, without any, up to four.
        per_gpu: It is lowered if there are not cores for so many.

    Returns:
        Workers that take the GPUs in turn, and share the cores equally. None has more threads than OMP_NUM_THREADS.

    Raises:
        InputError: A GPU was asked for that PyTorch does not see, or cannot compute on.
    """
    cores = _usable_cores()
    gpus = _gpus(device)
    if not workers:
        on_gpus = max(len(gpus), min(per_gpu * len(gpus), cores))
        workers = on_gpus if gpus else min(cores, DEFAULT_MAX_CPU_WORKERS)
    choices = gpus or ["cpu"]
    devices = tuple(choices[index % len(choices)] for index in range(workers))
    most = min(cores, _thread_limit() or cores)
    return Hardware(devices, threads=min(max(1, cores // workers), most), max_threads=0 if gpus else most)


def _usable_cores() -> int:
    """The cores that this process's affinity and its container's CPU quota allow."""
    import joblib

    return int(joblib.cpu_count())


def _thread_limit() -> int | None:
    """OpenMP takes a list, whose first number is for the outermost level, and ignores anything else."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(outermost) if outermost.isdecimal() else None


def _gpus(device: str) -> list[str]:
    if device == "cpu":
        return []
    # Importing torch takes seconds, so a machine that plainly has no GPU is spared it.
    if device == "auto" and "torch" not in sys.modules and _lacks_gpu_driver():
        return []
    import torch

    visible = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    chosen = [name for name in visible if device in ("auto", "cuda", name)]
    if device != "auto" and not chosen:
        raise InputError(
            f"PyTorch sees {len(visible)} GPUs, so {device} cannot be used. Use --device cpu, or install CUDA."
        )
    return _usable_gpus(chosen, may_use_cpu=device == "auto") if chosen else []


def _usable_gpus(gpus: list[str], may_use_cpu: bool) -> list[str]:
    """Those that compute. PyTorch also counts cards that it cannot use, as under a driver that is too old for it."""
    with ThreadPoolExecutor() as pool:
        faults = {gpu: fault for gpu, fault in zip(gpus, pool.map(_gpu_fault, gpus), strict=True) if fault}
    usable = [gpu for gpu in gpus if gpu not in faults]
    if not faults:
        return usable
    cause = "PyTorch cannot compute on " + ", ".join(f"{gpu} ({fault})" for gpu, fault in faults.items())
    if not usable and not may_use_cpu:
        raise InputError(f"{cause}. Use --device cpu, or install a PyTorch that suits the card and its driver.")
    logger.warning("%s. Going on with %s.", cause, ", ".join(usable) or "the CPU")
    return usable


def _gpu_fault(gpu: str) -> str | None:
    """Why one small product fails, if it does. It runs in another process, so that this one holds no GPU memory."""
    if gpu in _working_gpus:
        return None
    command = [sys.executable, "-P", "-c", _PROBE, gpu]
    try:
        probe = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=_PROBE_SECONDS)
    except subprocess.TimeoutExpired:
        return f"no answer in {_PROBE_SECONDS} seconds"
    if probe.returncode == 0:
        _working_gpus.add(gpu)
        return None
    errors = re.findall(r"^[\w.]+Error: (.+)", probe.stderr, re.MULTILINE)
    return errors[-1].rstrip(".") if errors else f"exit status {probe.returncode}"


def _lacks_gpu_driver() -> bool:
    """False wherever it cannot tell."""
    driver_files = [path for pattern in _GPU_DRIVER_FILES for path in Path("/dev").glob(pattern)]
    return sys.platform == "linux" and not driver_files
