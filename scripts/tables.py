"""The manual's tables of the studies that follow the papers' protocol, as Markdown."""

from collections.abc import Callable, Iterable

from bench.evaluation.statistics import ALPHA
from leaderboard.boards import Board, DefenseRow
from leaderboard.cells import BASELINE, Cell, Estimate
from leaderboard.markdown import markdown_table
from leaderboard.names import without_options
from leaderboard.published import PublishedResult, published_result
from leaderboard.text import MISSING, duration, gain, interval, number
from scripts.standard_tables import Studies

# How far an undefended cell may lie from the published one. The tolerances are ours.
_CA_TOLERANCE_POINTS = 3
_PAA_TOLERANCE_POINTS = 6
_QC_TOLERANCE_PERCENT = 15

# This row of the study `classic` kept an epoch from before flooding began, so it is the undefended model.
_NEVER_FLOODED = ("lstm", "flooding-x")
_WORST_CASE_HEADINGS = ("Worst case", "Against none")
_COST_HEADINGS = ("Training", "ms / 32 texts")
_BESIDE_PAPER_HEADINGS = ("CA", "Paper", "PAA", "Paper", "QC", "Paper")


def ranking(studies: Studies) -> str:
    """Every defense of the study `cpu`."""
    lines = [
        [
            row.defense + _unaudited_mark(row),
            f"{row.scores.rank} ({row.scores.rank_best}–{row.scores.rank_worst})",
            number(row.scores.ca.value),
            number(row.scores.rejection_rate or None),
            *_worst_case(row),
            number(row.scores.worst_case_word),
            number(row.scores.worst_case_character),
            *_costs(row),
        ]
        for row in studies["cpu"][0].rows
    ]
    headings = ["Defense", "Rank", "CA", "Rejected", *_WORST_CASE_HEADINGS, "Words", "Typos", *_COST_HEADINGS]
    return markdown_table(headings, lines)


def audit(studies: Studies) -> str:
    """The audited defenses, with their worst cases in the main study and in the audit."""
    main_study = studies["cpu"][0]
    audit_study = studies["audit"][0]
    same_sample = main_study.cells[0].sample_id == audit_study.cells[0].sample_id
    assert same_sample, "audit.yaml and cpu.yaml need the same samples"
    unaudited = {row.defense: row for row in main_study.rows}
    lines = [
        [
            row.defense,
            number(row.cells["pwws"].paa.value),
            number(row.cells["pwws"].paa_verified.value),
            number(row.cells["pwws:calibrate=true,eot=8"].paa_verified.value),
            number(row.cells["hard-label"].paa_verified.value),
            *_worst_case(unaudited[row.defense]),
            *_worst_case(row),
            ", ".join(row.flags) or MISSING,
        ]
        for row in audit_study.rows
    ]
    attacks = ["PWWS, first hit", "PWWS", "PWWS, averaged", "Hard-label"]
    return markdown_table(["Defense", *attacks, *_WORST_CASE_HEADINGS, "Audited", "Against none", "Flags"], lines)


def sweep(studies: Studies) -> str:
    """Each setting of the sweep under PWWS."""
    cells = [row.cells["pwws"] for row in studies["sweep"][0].rows]
    lines = [
        [
            cell.defense,
            number(cell.ca.value),
            number(cell.rejection_rate),
            number(cell.paa.value),
            _with_interval(cell.paa_verified),
        ]
        for cell in sorted(cells, key=lambda cell: cell.defense)
    ]
    return markdown_table(["Defense", "CA", "Rejected", "PAA", "PAA verified"], lines)


def classic(studies: Studies) -> str:
    """The defenses of the LSTM and WordCNN."""
    boards = sorted(studies["classic"], key=lambda board: board.first.victim)
    attacks = list(boards[0].rows[0].cells)
    lines = [
        [
            f"{board.first.victim}, {board.cells[0].n:,}",
            without_options(row.defense) + _unaudited_mark(row),
            number(row.scores.ca.value),
            *(_verified_accuracy(row.cells.get(attack)) for attack in attacks),
            *_worst_case(row),
            *_costs(row),
        ]
        for board in boards
        for row in board.rows
        if (board.first.victim, row.defense) != _NEVER_FLOODED
    ]
    headings = ["Victim, examples", "Defense", "CA", *attacks, *_WORST_CASE_HEADINGS, *_COST_HEADINGS]
    return markdown_table(headings, lines, text_columns=2)


def undefended(studies: Studies) -> str:
    """The undefended victims, each on its largest sample, beside the paper's."""
    baselines = [cell for cell in _cells(studies["classic"]) if cell.defense == BASELINE]
    largest_sample = max(cell.n for cell in baselines)
    on_largest_sample = [cell for cell in baselines if cell.n == largest_sample]
    return _checked_against_paper([*_cells(studies["bert"]), *on_largest_sample])


def causes(studies: Studies) -> str:
    """The runs that look for the causes of differences from the paper."""
    return _checked_against_paper(_cells(studies["causes"]))


def defended(studies: Studies) -> str:
    """The defended LSTM and WordCNN beside the paper's."""
    cells = [cell for cell in _cells(studies["classic"]) if cell.defense != BASELINE]
    cells = [cell for cell in cells if (cell.victim, cell.defense) != _NEVER_FLOODED]
    cells.sort(key=lambda cell: (cell.victim, cell.defense))
    lines = [[cell.victim, without_options(cell.defense), cell.attack, *_beside_paper(cell)] for cell in cells]
    return markdown_table(["Victim", "Defense", "Attack", *_BESIDE_PAPER_HEADINGS], lines, text_columns=3)


#: The function that writes each table, by the name that marks its place in the manual.
TABLES: dict[str, Callable[[Studies], str]] = {
    table.__name__: table for table in (ranking, audit, sweep, classic, undefended, causes, defended)
}


def _cells(boards: Iterable[Board]) -> list[Cell]:
    return [cell for board in boards for cell in board.cells]


def _with_interval(estimate: Estimate) -> str:
    return f"{number(estimate.value)} ({interval(estimate)})"


def _unaudited_mark(row: DefenseRow) -> str:
    return " †" if "unaudited" in row.flags else ""


def _worst_case(row: DefenseRow) -> list[str]:
    return [_with_interval(row.scores.worst_case), gain(row.scores)]


def _costs(row: DefenseRow) -> list[str]:
    return [duration(row.scores.train_seconds), f"{row.scores.latency_ms_32:,.0f}"]


def _verified_accuracy(cell: Cell | None) -> str:
    """With a star if, after Holm's correction, it differs from the baseline's under the same attack."""
    if cell is None:
        return MISSING
    is_significant = cell.p_holm is not None and cell.p_holm < ALPHA
    star = "*" if is_significant else ""
    return number(cell.paa_verified.value) + star


def _paper(cell: Cell) -> PublishedResult:
    """The published result of the same names without their options."""
    paper = published_result(
        cell.dataset, without_options(cell.victim), without_options(cell.defense), without_options(cell.attack)
    )
    assert paper is not None, f"nothing is published for {cell.defense} on {cell.victim} under {cell.attack}"
    return paper


def _beside_paper(cell: Cell) -> list[str]:
    paper = _paper(cell)
    return [
        _with_interval(cell.ca),
        number(paper.ca),
        _with_interval(cell.paa),
        number(paper.paa),
        number(cell.qc, decimals=0),
        number(paper.qc, decimals=0),
    ]


def _checked_against_paper(cells: Iterable[Cell]) -> str:
    lines = [
        [cell.victim, cell.attack, *_beside_paper(cell), ", ".join(_outside_tolerance(cell)) or MISSING]
        for cell in cells
    ]
    return markdown_table(["Victim", "Attack", *_BESIDE_PAPER_HEADINGS, "Outside"], lines, text_columns=2)


def _outside_tolerance(cell: Cell) -> list[str]:
    paper = _paper(cell)
    assert paper.qc is not None
    metrics = []
    if _distance(cell.ca.value, paper.ca) > _CA_TOLERANCE_POINTS:
        metrics.append("CA")
    if _distance(cell.paa.value, paper.paa) > _PAA_TOLERANCE_POINTS:
        metrics.append("PAA")
    if _distance(cell.qc, paper.qc) * (100 / paper.qc) > _QC_TOLERANCE_PERCENT:
        metrics.append("QC")
    return metrics


def _distance(measured: float | None, published: float | None) -> float:
    assert measured is not None and published is not None, "only figures that both sides have can be checked"
    return abs(measured - published)
