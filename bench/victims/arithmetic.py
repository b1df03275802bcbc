"""The narrow arithmetic in which an attack may search, and which kinds a device computes quickly."""

import timeit
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial

from bench.core.reading import Arithmetic

_current: ContextVar[Arithmetic] = ContextVar("arithmetic", default="fp32")

#: It is private to torch, and a later release may drop it.
_INT8_OPERATIONS = ("qlinear_prepack", "qlinear_pointwise")
_FIRST_GPU_WITH_BF16 = 8  # NVIDIA's compute capability: Ampere

#: Ours. Below this gain on one product, the texts that are computed twice cost more than int8 saves.
_MIN_INT8_GAIN = 1.4
_TIMED_ROWS = 256
_TIMED_WIDTH = 768  # BERT-base's
_TIMINGS = 7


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
    """Whether int8 products can be computed: on x86 from AVX2 on."""
    import torch

    has_operations = all(hasattr(torch.ops.onednn, name) for name in _INT8_OPERATIONS)
    return device_type == "cpu" and has_operations and torch.backends.cpu.get_cpu_capability().startswith("AVX")


@cache
def int8_is_faster() -> bool:
    """Whether the processor gains by int8. It is timed: with AVX2 alone, one gains twofold and another nothing."""
    import torch

    from bench.victims.linear import InferenceLinear

    layer = InferenceLinear(torch.ones(_TIMED_WIDTH, _TIMED_WIDTH), torch.ones(_TIMED_WIDTH))
    x = torch.ones(_TIMED_ROWS, _TIMED_WIDTH)

    def seconds(arithmetic: Arithmetic) -> float:
        return min(timeit.repeat(partial(layer, x, arithmetic), number=1, repeat=_TIMINGS))

    return seconds("fp32") >= _MIN_INT8_GAIN * seconds("int8")


def has_bf16(device_type: str) -> bool:
    """Whether the device has bf16 instructions. Without them bf16 is emulated, and slower than fp32."""
    import torch

    if device_type == "cuda":
        return torch.cuda.is_available() and torch.cuda.get_device_capability()[0] >= _FIRST_GPU_WITH_BF16
    return device_type == "cpu" and torch.cpu._is_avx512_bf16_supported()
