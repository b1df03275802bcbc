"""What was measured for one data set, victim, defense, threat, attack and seed. docs/results.md defines each field.

A cell is made of small frozen records. On disk and in tables it is flat: the fields of all its parts side by side.
The defaults are what a cell of format version 1 means by leaving a field out, so reading one needs no other step.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict

from bench.core.attack import Access
from bench.core.ball import EditLevel
from bench.core.errors import InputError, suggest
from bench.core.hashing import digest
from bench.core.threat import UNBOUNDED

FORMAT_VERSION = 2
#: The defense that others are tested against, and that transferred attacks are made on.
BASELINE = "none"

Status = Literal["done", "failed", "inapplicable", "planned"]
#: How hits on a randomised defense were judged. Format version 1 knew only the legacy rule.
Verdict = Literal["legacy", "fair"]
#: The part of a data set on which a cell is measured, clean and under attack.
Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
TEST: Split = "test"


def parse_split(name: object) -> Split:
    """The split of this name. Raises `InputError` if there is none."""
    for split in SPLITS:
        if name == split:
            return split
    raise InputError(f"There is no split {name!r}. {suggest(str(name), SPLITS)}")


def split_key(split: Split) -> list[str]:
    """What a split adds to a hash. `test` adds nothing, so that its ids and keys are those of stored results."""
    return [] if split == TEST else [split]


def with_split(dataset: str, split: Split) -> str:
    """A data set's name for a title, as in `sst2 (train split)`. `test` goes without saying."""
    return dataset if split == TEST else f"{dataset} ({split} split)"


def check_version(path: Path, version: int) -> None:
    """Raise `InputError` if `path` was written by a later release."""
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}. Upgrade it.")


class Frozen(BaseModel):
    """A record that never changes. Given a flat mapping, it takes its own fields and ignores the rest."""

    model_config = ConfigDict(frozen=True, extra="ignore")


class CellName(Frozen):
    """What tells one cell from another."""

    dataset: str
    victim: str
    defense: str
    attack: str
    seed: int
    sample_id: str
    threat: str = UNBOUNDED
    split: Split = TEST

    @property
    def board_names(self) -> tuple[object, ...]:
        """The names that all cells of one board bear. Other boards may bear them too."""
        return self.dataset, self.split, self.victim, self.threat, self.seed

    @property
    def id(self) -> str:
        """The name of the cell's file. An unbounded cell keeps the one that it had in format version 1."""
        names = [
            self.dataset,
            self.victim,
            self.defense,
            self.attack,
            self.seed,
            self.sample_id,
            *split_key(self.split),
        ]
        return digest(names if self.threat == UNBOUNDED else [*names, self.threat])


class Signatures(Frozen):
    """Hashes of all that is behind each name. Cells are compared by these, since a name outlives an edit."""

    #: The splits under this seed, and under seed 0, which all seeds share.
    data: str = ""
    data_at_seed_0: str = ""
    victim: str = ""
    threat: str = ""
    defense: str = ""
    attack: str = ""


class Setup(Frozen):
    """What was asked for, and what stood in for it."""

    format_version: int = 1
    verdict: Verdict = "legacy"
    options: dict[str, Any] = {}
    signatures: Signatures = Signatures()
    stand_ins: list[str] = []
    #: The sizes of the attacked sample and of the one behind clean accuracy.
    n: int
    clean_n: int | None = None
    #: The ids of the attacked sample. Format version 1 has none.
    example_ids: list[int] = []
    #: The threat's k, if it is a ball.
    radius: int | None = None


class AttackRole(Frozen):
    """What the audit needs in order to hold this attack against the others."""

    level: EditLevel | None = None
    access: Access = "scores"
    #: How the attack audits, if it does: "transfer", "eot" and so on.
    probe: str | None = None
    #: The attacks that it is made from.
    derived_from: list[str] = []
    reads_scores: bool = True
    audits_itself: bool = False


class Credit(Frozen):
    """How the defense and the attack are shown to a reader. A cell of format version 1 leaves these empty."""

    defense_title: str = ""
    defense_family: str = ""
    defense_paper: str = ""
    attack_title: str = ""
    attack_paper: str = ""


class StoredLayer(Frozen):
    """What it takes to load one defense of a stack again."""

    name: str
    code: str
    options: dict[str, Any]
    stages: dict[str, str]


class Provenance(Frozen):
    """The keys of the jobs behind a cell, and what it takes to load its defense again."""

    setting: dict[str, Any] = {}
    victim_name: str = ""
    layers: list[StoredLayer] = []
    #: The key of every training stage, by a path such as `joint/defender`.
    stages: dict[str, str] = {}
    defense_key: str | None = None
    clean_key: str | None = None
    attack_key: str | None = None
    #: The attacks on the undefended victim whose texts this one is given, and the training behind them.
    source_keys: list[str] = []

    @property
    def job_keys(self) -> set[str]:
        """The keys of all the jobs that running the cell again would look for."""
        keys = {*self.stages.values(), *self.source_keys, self.clean_key, self.attack_key}
        return {key for key in keys if key}


class Completion(Frozen):
    """How the cell's jobs ended, and what their checks found."""

    status: Status
    reason: str | None = None
    errors: int = 0
    flags: list[str] = []


class CleanScores(Frozen):
    """The defense on clean text."""

    ca: float | None = None
    rejection_rate: float | None = None
    measures: dict[str, float] = {}
    randomized: bool | None = None
    balanced_accuracy: float | None = None
    #: By the name of the class.
    recall: dict[str, float] = {}
    false_positive_rate: dict[str, float] = {}
    unseen_rejection_rate: float | None = None


class AttackScores(Frozen):
    """The defense under this attack."""

    sample_ca: float | None = None
    paa: float | None = None
    asr: float | None = None
    qc: float | None = None
    gradient_calls: float | None = None
    mr: float | None = None
    mr_positional: float | None = None
    similarity: float | None = None
    paa_verified: float | None = None
    detection_rate: float | None = None
    mixed_accuracy: float | None = None
    #: The ids of the examples that were classified correctly and had no confirmed hit.
    survivors: list[int] = []
    recall_verified: dict[str, float] = {}
    out_of_queries: float | None = None
    out_of_edits: float | None = None
    #: The ids of the examples that fell only to the undefended victim's text.
    replayed: list[int] = []
    #: Under a ball: the edits of each confirmed hit by its example's id, and whether each survivor's ball was swept.
    hit_radii: dict[int, int] = {}
    swept: bool = False
    #: The ids that survived under each part of the threat alone.
    survivors_by_source: dict[str, list[int]] = {}


class DefenseCosts(Frozen):
    """What the defense costs to train and to ask."""

    train_seconds: float | None = None
    passes_per_query: float | None = None
    latency_ms_1: float | None = None
    latency_ms_8: float | None = None
    latency_ms_32: float | None = None
    latency_ms_128: float | None = None


class AttackCosts(Frozen):
    """How long the attack took, and on what."""

    attack_seconds: float | None = None
    ms_per_query: float | None = None
    hardware: str | None = None
    versions: dict[str, str] = {}


class Cell(Frozen):
    """One cell on its own. All that depends on other cells is in `RankedCell`."""

    name: CellName
    setup: Setup
    completion: Completion
    role: AttackRole = AttackRole()
    credit: Credit = Credit()
    provenance: Provenance = Provenance()
    clean: CleanScores = CleanScores()
    scores: AttackScores = AttackScores()
    defense_costs: DefenseCosts = DefenseCosts()
    attack_costs: AttackCosts = AttackCosts()

    @classmethod
    def from_flat(cls, fields: Mapping[str, Any]) -> Self:
        """The cell with these fields, in any order. Raises pydantic's `ValidationError` if they make none."""
        return cls.model_validate(dict.fromkeys(cls.model_fields, fields))

    def flat(self) -> dict[str, Any]:
        """The fields of all parts side by side, as JSON values."""
        fields: dict[str, Any] = {}
        for part in self.model_dump(mode="json").values():
            fields |= part
        return fields

    @property
    def is_done(self) -> bool:
        return self.completion.status == "done"

    @property
    def is_applicable(self) -> bool:
        return self.completion.status != "inapplicable"

    @property
    def is_scored(self) -> bool:
        """Whether its attack measured anything. One that had nothing to try did not."""
        return self.scores.paa is not None

    @property
    def classes(self) -> list[str]:
        """The names of the classes. An inapplicable cell has none."""
        return list(self.provenance.setting.get("classes", ()))

    @property
    def family(self) -> tuple[object, ...]:
        """What cells must share to be compared at all. Without signatures, only the sample vouches for the data."""
        name = self.name
        signatures = self.setup.signatures
        data = signatures.data or name.sample_id
        names = name.dataset, name.victim, name.threat, name.seed, *split_key(name.split)
        return *names, self.setup.verdict, data, signatures.victim, signatures.threat

    @property
    def sample(self) -> tuple[object, ...]:
        """What cells share if they are of one family and on the very same examples."""
        return *self.family, self.name.sample_id

    @property
    def key(self) -> str:
        """A name that tells the cell from all others, also from one of the same `name` in another folder."""
        signatures = self.setup.signatures
        return digest([self.name.id, self.family, signatures.defense, signatures.attack])
