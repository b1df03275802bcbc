"""The result of one data set, victim, defense, attack and seed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from bench.core.errors import InputError

FORMAT_VERSION = 1
#: The defense that others are tested against, and that transferred attacks are made on.
BASELINE = "none"
#: The fields that tell one cell from another.
NAMES = ("dataset", "victim", "defense", "attack", "seed", "sample_id")


def check_version(path: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it.")


class Cell(BaseModel):
    """The fields of `parry leaderboard --format json`. docs/results.md defines each."""

    format_version: int = FORMAT_VERSION
    dataset: str
    victim: str
    defense: str
    attack: str
    seed: int
    options: dict[str, Any] = {}
    stand_ins: list[str] = []
    sample_id: str
    status: Literal["done", "failed", "inapplicable", "planned"]
    reason: str | None = None
    n: int
    clean_n: int | None = None
    ca: float | None = None
    sample_ca: float | None = None
    paa: float | None = None
    asr: float | None = None
    qc: float | None = None
    mr: float | None = None
    mr_positional: float | None = None
    similarity: float | None = None
    paa_verified: float | None = None
    worst_case: float | None = None
    rank: int | None = None
    rejection_rate: float | None = None
    measures: dict[str, float] = {}
    errors: int = 0
    flags: list[str] = []
    train_seconds: float | None = None
    attack_seconds: float | None = None
    ms_per_query: float | None = None
    hardware: str | None = None
    level: Literal["word", "character"] | None = None
    randomized: bool | None = None
    detection_rate: float | None = None
    mixed_accuracy: float | None = None
    passes_per_query: float | None = None
    latency_ms_1: float | None = None
    latency_ms_8: float | None = None
    latency_ms_32: float | None = None
    latency_ms_128: float | None = None
    versions: dict[str, str] = {}
    # From here on, like `worst_case` and `rank`, fields are worked out whenever cells are read.
    worst_case_word: float | None = None
    worst_case_character: float | None = None
    rank_best: int | None = None
    rank_worst: int | None = None
    p_value: float | None = None
    worst_case_gain: float | None = None
    worst_case_p_value: float | None = None
    ca_low: float | None = None
    ca_high: float | None = None
    paa_low: float | None = None
    paa_high: float | None = None
    asr_low: float | None = None
    asr_high: float | None = None
    paa_verified_low: float | None = None
    paa_verified_high: float | None = None
    worst_case_low: float | None = None
    worst_case_high: float | None = None
    seeds: int | None = None
    ca_mean: float | None = None
    ca_sd: float | None = None
    paa_mean: float | None = None
    paa_sd: float | None = None
    asr_mean: float | None = None
    asr_sd: float | None = None
    paa_verified_mean: float | None = None
    paa_verified_sd: float | None = None
    worst_case_mean: float | None = None
    worst_case_sd: float | None = None


_FIELDS = list(Cell.model_fields)
COMPARED_FIELDS = ["worst_case", "rank", *_FIELDS[_FIELDS.index("worst_case_word") :]]


class StoredLayer(BaseModel):
    """What it takes to load one defense of a stack again."""

    name: str
    code: str
    options: dict[str, Any]
    stages: dict[str, str]


class StoredCell(Cell):
    """A cell with the keys of the jobs behind it, and what ranking needs of its examples."""

    setting: dict[str, Any] = {}
    victim_name: str = ""
    layers: list[StoredLayer] = []
    stages: dict[str, str] = {}
    defense_key: str | None = None
    clean_key: str | None = None
    attack_key: str | None = None
    survivors: list[int] = []
    #: How the attack audits, if it does; the attacks that it is made from; and whether it reads scores.
    probe: str | None = None
    derived_from: list[str] = []
    reads_scores: bool = True

    def public(self) -> dict[str, Any]:
        return self.model_dump(include=set(Cell.model_fields))


def common_survivors(cells: Iterable[StoredCell]) -> set[int]:
    """The ids of the examples that survived every one of these cells' attacks."""
    return set.intersection(*(set(cell.survivors) for cell in cells))
