"""What the leaderboard reads of a cell: the result of one data set, victim, defense, threat, attack and seed.

Fields are named after the table's columns, which docs/results.md defines. Rates are in percent.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, AliasPath, Field, model_validator

from .records import Record

#: The defense that the others are tested against.
BASELINE = "none"
#: The threat that sets no limit. It is that of every cell in a table without the column `threat`.
UNBOUNDED = "unbounded"
#: The split that titles do not name. It is that of every cell in a table without the column `split`.
TEST = "test"

T = TypeVar("T")


def _if_on_the_web(address: str) -> str:
    return address if address.startswith(("http://", "https://")) else ""


#: An address that is safe to link to. One of another scheme, such as javascript:, could run code, and is dropped.
WebAddress = Annotated[str, AfterValidator(_if_on_the_web)]


class CellKey(NamedTuple):
    """What tells one cell from another."""

    study: str
    dataset: str
    victim: str
    defense: str
    attack: str
    seed: int
    sample_id: str
    threat: str
    board: str


def of_cell(by_cell: Mapping[CellKey, T], key: CellKey) -> T | None:
    """The cell's entry, also if that came from a table of examples without the column `board`."""
    return by_cell.get(key, by_cell.get(key._replace(board="")))


class CellNames(Record):
    """The columns that say which cell a row belongs to."""

    study: str = ""
    dataset: str
    victim: str
    defense: str
    attack: str
    seed: int
    sample_id: str
    threat: str = UNBOUNDED
    split: str = TEST
    #: Equal for the cells of one table on the page. Cells of equal names can be on different boards.
    board: str = ""

    @property
    def dataset_title(self) -> str:
        """The data set, with its split unless that is the test set."""
        return self.dataset if self.split == TEST else f"{self.dataset} ({self.split} split)"

    @property
    def key(self) -> CellKey:
        return CellKey._make(getattr(self, field) for field in CellKey._fields)


class ThreatOptions(Record):
    """The limits that every threat takes, and the options of the built-in ones.

    A user's threat may give the latter's names to values of any type.
    """

    max_edit_rate: float | None = None
    max_queries_per_word: float | None = None
    min_similarity: float | None = None
    classes: str | None = None
    protect: str | None = None
    k: object = None
    substitutes: object = None
    alphabet: object = None
    kinds: object = None


class Signatures(Record):
    """Hashes of what is behind each name. They tell cells of equal names apart, if that changed between runs."""

    data_at_seed_0: str = ""
    victim: str = ""
    threat: str = ""
    defense: str = ""
    attack: str = ""


class Estimate(Record):
    """A measured value with, where they are known, its 95% interval and its spread over seeds."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    mean: float | None = None
    sd: float | None = None
    seeds: int | None = None


class DefenseScores(Record):
    """The columns that describe a defense under all of its attacks, and so repeat in each of its cells."""

    defense_title: str = ""
    defense_family: str = ""
    defense_paper: WebAddress = ""
    rank: int | None = None
    rank_best: int | None = None
    rank_worst: int | None = None
    #: Why a defense with a worst case has no rank.
    unranked: str | None = None
    ca: Estimate
    balanced_accuracy: float | None = None
    recall: dict[str, float] = Field(default={})
    false_positive_rate: dict[str, float] = Field(default={})
    rejection_rate: float | None = None
    unseen_rejection_rate: float | None = None
    worst_case: Estimate
    worst_case_word: float | None = None
    worst_case_character: float | None = None
    worst_case_by_radius: tuple[float, ...] = ()
    worst_case_by_source: dict[str, float] = Field(default={})
    exact: bool | None = None
    worst_case_gain: float | None = None
    worst_case_p_value: float | None = None
    worst_case_p_holm: float | None = None
    #: Whether `worst_case_gain` is significant.
    significant: bool | None = None
    latency_ms_32: float | None = None
    passes_per_query: float | None = None
    train_seconds: float | None = None
    hardware: str | None = None
    defense_options: dict[str, object] = Field(default={}, validation_alias=AliasPath("options", "defense"))

    @property
    def machine(self) -> str:
        """`hardware` without how the attack was screened, which bears on none of the defense's own times."""
        return (self.hardware or "").partition(", screened by")[0]


class Cell(CellNames, DefenseScores):
    """One row of the table of cells."""

    attack_title: str = ""
    attack_paper: WebAddress = ""
    #: What the attack edits: word or character. None if it is both, or unknown.
    level: str | None = None
    verdict: str = "legacy"
    signatures: Signatures = Signatures()
    threat_options: ThreatOptions = Field(default=ThreatOptions(), validation_alias=AliasPath("options", "threat"))
    board_note: str | None = None
    compared_attacks: tuple[str, ...] = ()
    compared_n: int | None = None
    status: str
    reason: str | None = None
    n: int
    paa: Estimate
    paa_verified: Estimate
    asr: Estimate
    qc: float | None = None
    mr: float | None = None
    mr_positional: float | None = None
    recall_verified: dict[str, float] = Field(default={})
    out_of_queries: float | None = None
    out_of_edits: float | None = None
    p_value: float | None = None
    p_holm: float | None = None
    detection_rate: float | None = None
    mixed_accuracy: float | None = None
    ms_per_query: float | None = None
    stand_ins: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    #: Whether the attack's texts were made against another victim.
    transferred: bool = False
    mlflow_url: WebAddress = ""

    @model_validator(mode="before")
    @classmethod
    def _gather_estimates(cls, row: dict[str, Any]) -> dict[str, Any]:
        """The table spreads an estimate over the columns NAME, NAME_low, NAME_high, NAME_mean and NAME_sd."""
        estimates = {}
        for name, field in cls.model_fields.items():
            if field.annotation is Estimate:
                spread = {part: row.get(f"{name}_{part}") for part in ("low", "high", "mean", "sd")}
                estimates[name] = {"value": row.get(name), "seeds": row.get("seeds"), **spread}
        return row | estimates
