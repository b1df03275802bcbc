"""A GPU that is not there.

PyTorch's own fake and meta tensors hold no values, so a training or an attack stops at its first `item()`. Here the
values stay on the CPU, and a mode tracks where each tensor would be and refuses what CUDA would refuse.
"""

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU, CPU = torch.device("cuda:0"), torch.device("cpu")
#: A tensor on the GPU may be indexed from the CPU, and copied to or from it.
_INDEXING, _COPYING = (
    {"__getitem__", "__setitem__", "index_put", "index_put_"},
    {"copy_", "_has_compatible_shallow_copy_type"},
)


def on_gpu(tensor):
    """The mark is on the storage, which views and parameters share."""
    with torch._C.DisableTorchFunction():
        return getattr(tensor.untyped_storage(), "on_gpu", False)


def _marked(result):
    for tensor in tree_leaves(result):
        if isinstance(tensor, Tensor):
            tensor.untyped_storage().on_gpu = True
    return result


def _is_device(value):
    return isinstance(value, torch.device | str) and str(value).partition(":")[0] in ("cpu", "cuda")


class FakeGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, Tensor)]
        there = any(map(on_gpu, tensors))
        if function == Tensor.device.__get__:
            return GPU if there else function(*args)
        if name in ("to", "cpu") and tensors:
            return self._move(*args, **kwargs) if name == "to" else self._move(args[0], CPU)
        if name in ("numpy", "__array__") and there:
            raise TypeError("a tensor on the GPU cannot become an array")
        if there and name not in _COPYING | {"__set__"}:
            judged = tensors[:1] if name in _INDEXING else tensors
            judged += [value for value in args[2:3] if name in _INDEXING and isinstance(value, Tensor)]
            if any(tensor.ndim and not on_gpu(tensor) for tensor in judged):
                raise RuntimeError(f"{name} got tensors on the CPU and on the GPU")
        if _is_device(kwargs.get("device")):
            there, kwargs["device"] = str(kwargs["device"]) != "cpu", CPU
        result = function(*args, **kwargs)
        return _marked(result) if there and name not in _COPYING else result

    def _move(self, tensor, *args, **kwargs):
        wanted = [
            on_gpu(v) if isinstance(v, Tensor) else str(v) != "cpu"
            for v in (*args, *kwargs.values())
            if isinstance(v, Tensor) or _is_device(v)
        ]
        there = wanted[0] if wanted else on_gpu(tensor)
        args, kwargs = (
            [CPU if _is_device(v) else v for v in args],
            {k: CPU if _is_device(v) else v for k, v in kwargs.items()},
        )
        moved = tensor.to(*args, **kwargs)
        if there != on_gpu(moved) and moved is tensor:
            moved = moved.clone()
        return _marked(moved) if there else moved
