"""The result of one data set, victim, defense, attack and seed."""

from typing import Any, Literal

from pydantic import BaseModel

FORMAT_VERSION = 1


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

    def public(self) -> dict[str, Any]:
        return self.model_dump(include=set(Cell.model_fields))
