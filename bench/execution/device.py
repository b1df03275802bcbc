"""Making a device ready for a job."""

import os
import platform
from functools import partial

from bench.core.process_state import restore_later
from bench.training.precision import release_gpu_memory

_REPEATABLE_CUBLAS_WORKSPACE = ":4096:8"  # eight buffers of 4 MiB, as NVIDIA's notes on reproducibility prescribe


def prepare(device: str) -> str:
    """Set PyTorch up for `device`, and return a description of what the job runs on."""
    import torch

    if device.startswith("cuda"):
        return _prepare_gpu(device)
    threads = torch.get_num_threads()
    unit = "threads" if threads > 1 else "thread"
    return f"{platform.machine()} {device.upper()} ({_processor_name()}), {threads} {unit}"


def prepare_inference(device: str) -> None:
    """The part of `prepare` on which answers depend. It is all that is imposed on a program that loads a defense."""
    import torch

    if not device.startswith("cuda"):
        return
    # Left alone, cuDNN rounds convolutions and LSTMs to TF32 while all else is 32-bit.
    torch.backends.cudnn.allow_tf32 = _matmul_uses_tf32()
    # Its attention plans each new shape for tens of milliseconds, and an attack's batches seldom repeat one.
    torch.backends.cuda.enable_cudnn_sdp(False)


def _processor_name() -> str:
    """It tells apart the machines whose times cannot be compared. Older releases of PyTorch do not give it."""
    import torch

    capabilities = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    return str(capabilities.get("cpu_name") or "unnamed")


def _prepare_gpu(device: str) -> str:
    import torch

    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", _REPEATABLE_CUBLAS_WORKSPACE)
    torch.cuda.set_device(device)
    release_gpu_memory()
    prepare_inference(device)
    # Otherwise sums such as the embeddings' gradients are added up in any order, and no training repeats.
    torch.backends.cudnn.deterministic = True
    if not torch.are_deterministic_algorithms_enabled():  # a caller's own, stricter choice stands
        restore_later(partial(torch.use_deterministic_algorithms, False))
        torch.use_deterministic_algorithms(True, warn_only=True)
    name = torch.cuda.get_device_name(device)
    return f"{name}, TF32" if _matmul_uses_tf32() else name


def _matmul_uses_tf32() -> bool:
    import torch

    matmul = torch.backends.cuda.matmul
    # Reading `allow_tf32` raises once a program has set `fp32_precision`, which older releases of PyTorch lack.
    if hasattr(matmul, "fp32_precision"):
        return bool(matmul.fp32_precision == "tf32")
    return bool(matmul.allow_tf32)
