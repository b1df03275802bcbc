"""Which defenses are ranked against each other, and on which attacks and examples."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bench.core.hashing import digest
from bench.evaluation.cell import BASELINE, Cell
from bench.evaluation.grouping import grouped

BOARD_ID_LENGTH = 12  # hexadecimal digits


class AttackKey(NamedTuple):
    """An attack's label and its signature, which tells an edited attack from its earlier self."""

    label: str
    signature: str


@dataclass(frozen=True, eq=False)
class Entrant:
    """One defense in one family of cells."""

    cells: Sequence[Cell]

    @property
    def any_cell(self) -> Cell:
        """A cell from which to read what they all share. A finished one if there is any."""
        return max(self.cells, key=lambda cell: (cell.is_done, cell.setup.clean_n or 0))

    @property
    def defense(self) -> str:
        return self.cells[0].name.defense

    @cached_property
    def by_attack(self) -> dict[AttackKey, Cell]:
        """Its cell under each attack. Of several, the one with the most examples, since samples extend each other."""
        smallest_first = sorted(self.cells, key=lambda cell: cell.setup.n)
        return {attack_key(cell): cell for cell in smallest_first}

    @property
    def is_complete(self) -> bool:
        """Whether it has a result. One with a failed cell has none: a crash is never robustness."""
        cells = self.by_attack.values()
        return all(cell.is_done for cell in cells) and any(cell.is_scored for cell in cells)


@dataclass(frozen=True, eq=False)
class Board:
    """Defenses that are compared on the attacks and examples that all the complete ones share."""

    entrants: Sequence[Entrant]
    attacks: Sequence[AttackKey]
    #: The undefended victim's cells, which need not be on this board.
    baseline: Entrant | None

    @property
    def any_cell(self) -> Cell:
        return self.entrants[0].any_cell

    @property
    def id(self) -> str:
        defenses = sorted(entrant.any_cell.setup.signatures.defense for entrant in self.entrants)
        return digest([self.any_cell.family, self.attacks, defenses[:1]])[:BOARD_ID_LENGTH]

    @cached_property
    def complete(self) -> list[Entrant]:
        return [entrant for entrant in self.entrants if entrant.is_complete]

    @cached_property
    def examples(self) -> set[int] | None:
        """The ids of the shared examples. None where cells list none; all are then on one sample."""
        return shared_examples(cell for entrant in self.complete for cell in self.compared_cells(entrant))

    @property
    def n(self) -> int:
        return self.any_cell.setup.n if self.examples is None else len(self.examples)

    def compared_cells(self, entrant: Entrant) -> list[Cell]:
        return [entrant.by_attack[attack] for attack in self.attacks]

    def common(self, id_lists: Iterable[Iterable[int]]) -> set[int]:
        """The shared examples that are in every one of these lists."""
        ids = set.intersection(*map(set, id_lists))
        return ids if self.examples is None else ids & self.examples

    def survivors(self, cells: Iterable[Cell]) -> set[int]:
        """The shared examples that survived every one of these cells' attacks."""
        return self.common(cell.scores.survivors for cell in cells)


def attack_key(cell: Cell) -> AttackKey:
    return AttackKey(cell.name.attack, cell.setup.signatures.attack)


def shared_examples(cells: Iterable[Cell]) -> set[int] | None:
    """The ids that all the cells attacked, or None if they list none."""
    samples = {cell.name.sample_id: cell.setup.example_ids for cell in cells}
    if not samples or not all(samples.values()):
        return None
    return set.intersection(*map(set, samples.values()))


def make_boards(cells: Sequence[Cell]) -> list[Board]:
    """The boards of applicable cells. Only cells of equal data, split, victim, threat, seed and verdict share one."""
    boards = []
    for family in grouped(cells, lambda cell: cell.family):
        by_defense = grouped(family, lambda cell: (cell.name.defense, cell.setup.signatures.defense))
        entrants = [Entrant(defense_cells) for defense_cells in by_defense]
        baseline = next((entrant for entrant in entrants if entrant.defense == BASELINE), None)
        is_legacy = family[0].setup.verdict == "legacy"
        for members in _by_equal_attacks(entrants) if is_legacy else _by_shared_attacks(entrants):
            deciding = [entrant for entrant in members if entrant.is_complete] or members
            attacks = set.intersection(*(set(entrant.by_attack) for entrant in deciding))
            boards.append(Board(members, sorted(attacks), baseline))
    return boards


def _by_equal_attacks(entrants: Sequence[Entrant]) -> list[list[Entrant]]:
    """Cells of the legacy verdict stay on the boards that they were stored on, and so keep their figures."""
    return grouped(entrants, lambda entrant: frozenset(entrant.by_attack))


def _by_shared_attacks(entrants: Sequence[Entrant]) -> list[list[Entrant]]:
    """One group, unless no attack has scored them all. Then those that faced the commonest come first."""
    groups: list[list[Entrant]] = []
    waiting = [entrant for entrant in entrants if entrant.is_complete]
    while waiting:
        faced = Counter(attack for entrant in waiting for attack in _scored_attacks(entrant))
        commonest = max(sorted(faced), key=faced.__getitem__)
        members: dict[str, Entrant] = {}
        for entrant in waiting:
            if commonest in _scored_attacks(entrant):
                members.setdefault(entrant.defense, entrant)  # two versions of a defense never share a board
        groups.append(list(members.values()))
        waiting = [entrant for entrant in waiting if entrant not in groups[-1]]
    for entrant in entrants:
        if not entrant.is_complete:
            _join_first_group(groups, entrant)
    return groups


def _scored_attacks(entrant: Entrant) -> list[AttackKey]:
    return [attack for attack, cell in entrant.by_attack.items() if cell.is_scored]


def _join_first_group(groups: list[list[Entrant]], entrant: Entrant) -> None:
    for group in groups:
        if all(other.defense != entrant.defense for other in group):
            group.append(entrant)
            return
    groups.append([entrant])


def describe(board: Board, boards: Sequence[Board]) -> str | None:
    """What a reader must know: what the board leaves out, and why others of the same names stand apart."""
    sentences = [*_left_out(board), *dict.fromkeys(_why_apart(board, other) for other in boards if other is not board)]
    return " ".join(filter(None, sentences)) or None


def _left_out(board: Board) -> list[str]:
    sentences = []
    faced = {attack for entrant in board.complete for attack in entrant.by_attack}
    unshared = sorted({_name_unshared(attack, faced) for attack in faced if attack not in board.attacks})
    if unshared:
        shared = ", ".join(attack.label for attack in board.attacks)
        sentences.append(f"Ranked on the attacks that all faced ({shared}), without {', '.join(unshared)}.")
    most = max((cell.setup.n for entrant in board.complete for cell in board.compared_cells(entrant)), default=0)
    if most > board.n:
        sentences.append(f"Ranked on the {board.n:,} examples that all faced; some cells have {most:,}.")
    return sentences


def _name_unshared(attack: AttackKey, faced: Iterable[AttackKey]) -> str:
    has_changed = any(other.label == attack.label and other != attack for other in faced)
    return f"{attack.label} (which changed between the runs)" if has_changed else attack.label


def _why_apart(board: Board, other: Board) -> str | None:
    ours = board.any_cell
    theirs = other.any_cell
    if ours.name.board_names != theirs.name.board_names:
        return None
    if ours.setup.verdict != theirs.setup.verdict:
        return f"Judged by the {ours.setup.verdict} verdict, and so not ranked with results judged by the other."
    if ours.setup.verdict == "legacy":
        return None
    changed = _what_changed(board, other)
    reason = f"{', '.join(changed)} changed between the runs" if changed else "no attack has scored them all"
    return f"Not ranked with other results of these names: {reason}."


def _what_changed(board: Board, other: Board) -> list[str]:
    """What has one name but two signatures on two boards."""
    ours = board.any_cell.setup.signatures
    theirs = other.any_cell.setup.signatures
    parts = [f"the {part}" for part in ("data", "victim", "threat") if getattr(ours, part) != getattr(theirs, part)]
    defenses = {entrant.defense for entrant in board.entrants} & {entrant.defense for entrant in other.entrants}
    signatures = dict(other.attacks)
    attacks = [label for label, signature in board.attacks if signatures.get(label, signature) != signature]
    return parts or sorted(defenses) or attacks
