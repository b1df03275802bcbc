"""The device of the CUDA tests. With PARRY_REHEARSAL=1 the CPU takes its place, which checks the tests themselves."""

import os

import pytest
import torch

from bench.core.registry import registered
from bench.core.source import is_built_in

IS_REHEARSAL = os.environ.get("PARRY_REHEARSAL") == "1"
DEVICE = "cuda" if torch.cuda.is_available() and not IS_REHEARSAL else "cpu"
needs_gpu = pytest.mark.skipif(DEVICE == "cpu" and not IS_REHEARSAL, reason="needs a CUDA GPU")

_SMALL = {"rmlm": ":head=limited,synonyms=embedding,width=2", "ranmask": ":maskings=3", "freelb++": ":steps=2"}
_SMALL |= {"flooding-x": ":judged_texts=2", "at": ":adversarial=2", "amda": ":adversarial=2"}
_SMALL |= dict.fromkeys(("scrnn", "corrector-luong", "corrector-bahdanau"), ":epochs=1")
_SMALL |= {"advfooler": ":sigma=0.5", "rsmi": ":sigma=0.01", "diffusedef": ":defense=none,copies=1,steps=2"}
_SMALL |= {"ascc": ":steps=1", "dne": ":steps=1,draws=2", "maskpure": ":epochs=1,draws=2"}
_SMALL |= {"online-at": ":threat=typos,draws=2", "hotflip": ":rounds=1", "infobert": ":steps=1", "pgd": ":steps=1"}


def small_defenses():
    """Every built-in defense but RMLM's ablations, with options that make it quick."""
    names = [name for name, cls in registered("defense").items() if is_built_in(cls) and not name.startswith("rmlm-")]
    return [name + _SMALL.get(name, "") for name in names]
