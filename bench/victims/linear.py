"""Linear layers for inference, in fp32, bf16 and int8. Importing this module imports torch."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from bench.core.reading import Arithmetic

#: Ours, in multiplications. oneDNN takes about a millisecond to prepare each new shape, which fewer do not repay.
#: Padding batches to shapes that it has already prepared saves no measurable time.
_LARGE_PRODUCT = 2e8
_ONEDNN_BATCH_HINT = 2048  # rows: the tokens in a batch on a CPU
#: They are private to torch, and a later release may drop them.
_ONEDNN_OPERATIONS = ("_reorder_linear_weight", "_linear_pointwise")

#: Weights take 7 bits. With 8, the 16-bit sums of a processor without VNNI would overflow.
_INT8_WEIGHT_LIMIT = 63
_INT8_INPUT_LIMIT = 127
_INT8_ZERO = 128  # inputs are unsigned, and this stands for 0
_SMALLEST_RANGE = 1e-12  # keeps a row of zeros from dividing by zero


def _prefers_onednn() -> bool:
    """With AVX-512, repacked weights beat MKL, which on AMD keeps to AVX2. With AVX2 they are up to 40% slower."""
    if not torch.backends.mkldnn.is_available() or torch.backends.cpu.get_cpu_capability() != "AVX512":
        return False
    return all(hasattr(torch.ops.mkldnn, name) for name in _ONEDNN_OPERATIONS)


class _FloatLinear:
    """A linear layer in the type of its weights."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        self._weight = weight
        self._bias = bias
        self._gelu = gelu
        self._can_repack = weight.device.type == "cpu" and _prefers_onednn()

    @cached_property
    def _repacked(self) -> Any:
        return torch.ops.mkldnn._reorder_linear_weight(self._weight.contiguous(), _ONEDNN_BATCH_HINT)

    def __call__(self, x: Tensor) -> Tensor:
        x = x.to(self._weight.dtype)
        if self._can_repack and x.numel() * len(self._weight) > _LARGE_PRODUCT:
            activation, approximation = ("gelu", "none") if self._gelu else ("none", "")
            y: Tensor = torch.ops.mkldnn._linear_pointwise(x, self._repacked, self._bias, activation, [], approximation)
            return y
        y = functional.linear(x, self._weight, self._bias)
        return _gelu_in_place(y) if self._gelu else y


class _Int8Linear:
    """A linear layer on a CPU, with a scale for each output and each token. So no answer depends on its batch."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        self._bias = bias
        self._gelu = gelu
        self._scales = weight.abs().amax(dim=1).clamp(min=_SMALLEST_RANGE) / _INT8_WEIGHT_LIMIT
        self._zeros = torch.zeros(len(weight), dtype=torch.long)
        rounded = (weight / self._scales[:, None]).round().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(rounded, [_ONEDNN_BATCH_HINT, weight.shape[1]])
        self._rounding_offset = torch.tensor(_INT8_ZERO + 0.5)  # a conversion to integers rounds down

    def __call__(self, x: Tensor) -> Tensor:
        largest = torch.maximum(x.amax(dim=1, keepdim=True), -x.amin(dim=1, keepdim=True))
        steps = largest.clamp_(min=_SMALLEST_RANGE) / _INT8_INPUT_LIMIT
        rounded = torch.addcmul(self._rounding_offset, x, steps.reciprocal()).to(torch.uint8)
        inputs = (rounded, 1.0, _INT8_ZERO)
        weights = (self._packed, self._scales, self._zeros)
        outputs = (1.0, 0, torch.float32)
        y: Tensor = torch.ops.onednn.qlinear_pointwise(*inputs, *weights, None, *outputs, "none", [], "")
        torch.addcmul(self._bias, y, steps, out=y)
        return _gelu_in_place(y) if self._gelu else y


def _gelu_in_place(x: Tensor) -> Tensor:
    result: Tensor = torch.ops.aten.gelu_(x)
    return result


class InferenceLinear:
    """A linear layer whose weights stay fixed. They are converted for each arithmetic when it is first used."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool = False) -> None:
        self._weight = weight.detach()
        self._bias = bias.detach()
        self._gelu = gelu
        self._forms: dict[Arithmetic, Callable[[Tensor], Tensor]] = {}

    def __call__(self, x: Tensor, arithmetic: Arithmetic) -> Tensor:
        """The outputs for `x` (tokens × inputs), which in bf16 are of that type."""
        if arithmetic not in self._forms:
            self._forms[arithmetic] = self._convert(arithmetic)
        return self._forms[arithmetic](x)

    def _convert(self, arithmetic: Arithmetic) -> Callable[[Tensor], Tensor]:
        if arithmetic == "int8":
            return _Int8Linear(self._weight, self._bias, self._gelu)
        if arithmetic == "bf16":
            return _FloatLinear(self._weight.bfloat16(), self._bias.bfloat16(), self._gelu)
        return _FloatLinear(self._weight, self._bias, self._gelu)


def autocast_arithmetic(device_type: str) -> Arithmetic:
    """The arithmetic that mixed precision asks for at the moment."""
    is_bf16 = torch.is_autocast_enabled(device_type) and torch.get_autocast_dtype(device_type) == torch.bfloat16
    return "bf16" if is_bf16 else "fp32"


def fast_linear(weight: Tensor, bias: Tensor, gelu: bool = False) -> Callable[[Tensor], Tensor]:
    """Make a linear layer for inference.

    On a CPU with AVX-512, large products use weights that are repacked once for oneDNN. Under mixed precision the
    weights are converted to bf16 once.

    Args:
        weight: The matrix (outputs × inputs), which must not change afterwards.
        bias: One value for each output.
        gelu: Whether GELU follows.

    Returns:
        A function from inputs to outputs. It is not for training.
    """
    layer = InferenceLinear(weight, bias, gelu)
    return lambda x: layer(x, autocast_arithmetic(x.device.type))
