"""A stage's outputs on disk: `outputs.json` and `weights.safetensors`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bench.core.context import Outputs
from bench.core.files import atomic, write_text
from bench.core.victim import Victim

if TYPE_CHECKING:
    from torch import Tensor

RestoreVictim = Callable[[Mapping[str, Any], Any, Mapping[str, "Tensor"]], Victim]


def save_outputs(folder: Path, outputs: Outputs) -> None:
    import torch
    from safetensors.torch import save_file

    if not isinstance(outputs, Mapping):
        raise TypeError(f"training must return a dictionary of what to keep, not {type(outputs).__name__}")
    index: dict[str, dict[str, Any]] = {}
    tensors: dict[str, Tensor] = {}
    for number, (name, output) in enumerate(outputs.items()):
        own: Mapping[str, Tensor] = {}
        if isinstance(output, Victim):
            value, own = output.state()
            entry = {"kind": "victim", "options": output.options.plain(), "value": value}
        elif isinstance(output, torch.nn.Module):
            entry, own = {"kind": "module"}, output.state_dict()
        elif isinstance(output, torch.Tensor):
            entry, own = {"kind": "tensor"}, {"": output}
        elif isinstance(output, np.ndarray) and output.dtype.kind in "biuf":
            entry, own = {"kind": "array"}, {"": torch.tensor(output.copy())}
        else:
            entry = {"kind": "json", "value": output}
        index[name] = entry | {"prefix": f"{number}/"}
        # Copies, because safetensors refuses tied weights.
        tensors |= {f"{number}/{key}": tensor.detach().to("cpu", copy=True).contiguous() for key, tensor in own.items()}
    write_text(folder / "outputs.json", json.dumps(index, default=_plain))
    with atomic(folder / "weights.safetensors") as scratch:
        save_file(tensors, scratch)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(
        f"a {type(value).__name__} cannot be stored; return victims, modules, tensors, arrays or JSON values"
    )


class SavedOutputs(Mapping[str, Any]):
    """Reads each output when it is asked for."""

    def __init__(self, folder: Path, restore_victim: RestoreVictim) -> None:
        self._folder, self._restore_victim = folder, restore_victim
        self._index: dict[str, dict[str, Any]] = json.loads((folder / "outputs.json").read_bytes())

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def __len__(self) -> int:
        return len(self._index)

    def __contains__(self, name: object) -> bool:
        return name in self._index

    def __getitem__(self, name: str) -> Any:
        from safetensors import safe_open

        entry = self._index[name]
        if entry["kind"] == "json":
            return json.loads(json.dumps(entry["value"]))
        with safe_open(self._folder / "weights.safetensors", "pt") as file:
            keys = [key for key in file.keys() if key.startswith(entry["prefix"])]  # noqa: SIM118 (not a dictionary)
            tensors = {key.removeprefix(entry["prefix"]): file.get_tensor(key) for key in keys}
        if entry["kind"] == "victim":
            return self._restore_victim(entry["options"], entry["value"], tensors)
        if entry["kind"] == "module":
            return tensors
        return tensors[""].numpy() if entry["kind"] == "array" else tensors[""]
