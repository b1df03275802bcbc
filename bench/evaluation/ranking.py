"""All that comes of comparing cells: worst cases, ranks, paired tests, and the spread over seeds."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from statistics import fmean, stdev
from typing import TypeVar

from bench.evaluation.audit import compare_attacks
from bench.evaluation.cell import BASELINE, COMPARED_FIELDS, StoredCell, common_survivors
from bench.evaluation.statistics import ALPHA, mcnemar, wilson

T = TypeVar("T")
#: One defense's cells on one sample.
Row = list[StoredCell]


def grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def sample_of(cell: StoredCell) -> tuple[object, ...]:
    """What cells must share to be compared example by example."""
    return cell.dataset, cell.victim, cell.seed, cell.sample_id


def rank(cells: Sequence[StoredCell]) -> None:
    """Fill in the fields that depend on other cells.

    An example counts only if it survived every attack. Defenses are ranked only against those that faced the same
    attacks on the same examples, and one with a failed cell is not ranked at all.
    """
    for cell in cells:
        vars(cell).update(dict.fromkeys(COMPARED_FIELDS))
    rows = grouped((c for c in cells if c.status != "inapplicable"), lambda c: (sample_of(c), c.defense))
    baselines = {sample_of(row[0]): row for row in rows if row[0].defense == BASELINE}
    for row in rows:
        compare_attacks(row)
        if row[0].defense != BASELINE:
            _against_baseline(row, baselines.get(sample_of(row[0]), []))
    for board in grouped(filter(_is_whole, rows), lambda row: (sample_of(row[0]), _attacks(row))):
        _rank_board(board)
    for cell in cells:
        _intervals(cell)
    for same in grouped(rows, lambda row: (row[0].dataset, row[0].victim, row[0].defense, row[0].n, _attacks(row))):
        for repeats in grouped((cell for row in same for cell in row), lambda cell: cell.attack):
            _over_seeds(repeats)


def _attacks(row: Row) -> frozenset[str]:
    return frozenset(cell.attack for cell in row)


def _is_whole(row: Row) -> bool:
    return all(cell.status == "done" for cell in row) and any(cell.paa is not None for cell in row)


def _rank_board(board: Sequence[Row]) -> None:
    """A rank's range leaves out only the defenses that a paired test tells apart from this one."""
    survived = [common_survivors(row) for row in board]
    for row, own in zip(board, survived, strict=True):
        apart = [len(other) for other in survived if mcnemar(own, other) < ALPHA]
        found: dict[str, float] = {
            "worst_case": 100 * len(own) / row[0].n,
            "rank": 1 + sum(len(other) > len(own) for other in survived),
            "rank_best": 1 + sum(other > len(own) for other in apart),
            "rank_worst": len(board) - sum(other < len(own) for other in apart),
        }
        for level in ("word", "character"):
            if _is_whole(part := [cell for cell in row if cell.level == level]):
                found[f"worst_case_{level}"] = 100 * len(common_survivors(part)) / row[0].n
        for cell in row:
            vars(cell).update(found)


def _against_baseline(row: Row, baseline: Row) -> None:
    theirs = {cell.attack: cell for cell in baseline if cell.status == "done"}
    for cell in row:
        if cell.attack in theirs and cell.paa is not None and theirs[cell.attack].paa is not None:
            cell.p_value = mcnemar(set(cell.survivors), set(theirs[cell.attack].survivors))
    if _is_whole(row) and _attacks(row) <= theirs.keys():
        own, other = common_survivors(row), common_survivors([theirs[cell.attack] for cell in row])
        gain, p_value = 100 * (len(own) - len(other)) / row[0].n, mcnemar(own, other)
        for cell in row:
            cell.worst_case_gain, cell.worst_case_p_value = gain, p_value


def _intervals(cell: StoredCell) -> None:
    attacked = round((cell.sample_ca or 0) * cell.n / 100)
    counts = {"ca": cell.clean_n, "asr": attacked} | dict.fromkeys(("paa", "paa_verified", "worst_case"), cell.n)
    for name, count in counts.items():
        if count and getattr(cell, name) is not None:
            vars(cell).update(zip((f"{name}_low", f"{name}_high"), wilson(getattr(cell, name), count), strict=True))


def _over_seeds(repeats: Sequence[StoredCell]) -> None:
    done = list({cell.seed: cell for cell in repeats if cell.status == "done"}.values())
    found: dict[str, float] = {"seeds": len(done)}
    for name in ("ca", "paa", "asr", "paa_verified", "worst_case"):
        values = [getattr(cell, name) for cell in done]
        if len(values) > 1 and None not in values:
            found |= {f"{name}_mean": fmean(values), f"{name}_sd": stdev(values)}
    for cell in repeats:
        vars(cell).update(found)
