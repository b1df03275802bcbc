"""The narrow arithmetic in which an attack may search, and which kinds a device computes quickly."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from bench.core.reading import Arithmetic

_current: ContextVar[Arithmetic] = ContextVar("arithmetic", default="fp32")

#: It is private to torch, and a later release may drop it.
_INT8_OPERATIONS = ("qlinear_prepack", "qlinear_pointwise")
_FIRST_GPU_WITH_BF16 = 8  # NVIDIA's compute capability: Ampere


@contextmanager
def screening_in(arithmetic: Arithmetic) -> Iterator[None]:
    """A context manager in which transformer layers use `arithmetic` at inference. "fp32" leaves them as they are."""
    token = _current.set(arithmetic)
    try:
        yield
    finally:
        _current.reset(token)


def screening_arithmetic() -> Arithmetic:
    """The arithmetic of the innermost `screening_in`, and "fp32" outside any."""
    return _current.get()


def has_int8(device_type: str) -> bool:
    """Whether int8 products are faster than fp32 ones: on x86 from AVX2 on, and most with VNNI or AMX."""
    import torch

    has_operations = all(hasattr(torch.ops.onednn, name) for name in _INT8_OPERATIONS)
    return device_type == "cpu" and has_operations and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def has_bf16(device_type: str) -> bool:
    """Whether the device has bf16 instructions. Without them bf16 is emulated, and slower than fp32."""
    import torch

    if device_type == "cuda":
        return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= _FIRST_GPU_WITH_BF16
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
