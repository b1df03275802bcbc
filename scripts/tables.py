"""The manual's tables of the studies that follow the papers' protocol, as Markdown."""

from collections.abc import Callable, Iterable

from bench.evaluation.statistics import ALPHA
from leaderboard.boards import Board, DefenseRow
from leaderboard.cells import BASELINE, Cell, Estimate
from leaderboard.markdown import markdown_table
from leaderboard.names import without_options
from leaderboard.published import PublishedResult, published_result
from leaderboard.text import MISSING, interval, number, signed
from scripts.standard_tables import Studies, with_interval

# How far an undefended cell may lie from the published one. The tolerances are ours.
_CA_TOLERANCE_POINTS = 3
_PAA_TOLERANCE_POINTS = 6
_QC_TOLERANCE_PERCENT = 15

#: The attacks of Wang et al. (2023), tables 2 to 4, with their headings.
_MAIN_ATTACKS = {"pwws": "PWWS", "textfooler": "TextFooler", "bert-attack": "BERT-Attack"}
_ALL_ATTACKS = _MAIN_ATTACKS | {"trigger-pwws": "Trigger-PWWS", "swap-drop-2": "Swap/drop"}
_ONE_SYNONYM = "words:k=1"


def bert_base(studies: Studies) -> str:
    """RMLM on BERT-base under the attacks of its authors' code: beside the paper's, and by the fair verdict."""
    (board,) = (board for board in studies["bert-base"] if board.first.threat != _ONE_SYNONYM)
    lines = []
    for row in _baseline_first(board):
        by_attack = _by_attack(row)
        cells = [by_attack["pwws"], by_attack["textfooler"]]
        lines.append(
            [
                without_options(row.defense),
                _with_paper(cells[0].ca, _paper(cells[0]).ca),
                *(_with_paper(cell.paa, _paper(cell).paa) for cell in cells),
                *(_verified_accuracy(cell) for cell in cells),
                _worst_case(row),
            ]
        )
    headings = ["Defense", "CA", "PWWS", "TextFooler", "PWWS, fair", "TextFooler, fair", "Worst case"]
    return markdown_table(headings, lines)


def one_synonym(studies: Studies) -> str:
    """BERT-base under each defense, before and after `standard`."""
    (board,) = (board for board in studies["bert-base"] if board.first.threat == _ONE_SYNONYM)
    lines = [
        [
            without_options(row.defense),
            number(row.scores.ca.value),
            number(row.scores.worst_case_by_radius[0]),
            _worst_case(row),
            signed(row.scores.worst_case_gain),
        ]
        for row in _baseline_first(board)
    ]
    headings = ["Defense", "CA", "Before the attack", "After one synonym", "Gain"]
    return markdown_table(headings, lines)


def papers(studies: Studies) -> str:
    """Each defense of bert-tiny under each of the papers' attacks, by the fair verdict."""
    (board,) = studies["papers"]
    lines = [
        [
            row.defense,
            number(row.scores.ca.value),
            *(_verified_accuracy(row.cells[attack]) for attack in _ALL_ATTACKS),
            _worst_case(row),
        ]
        for row in board.rows
    ]
    return markdown_table(["Defense", "CA", *_ALL_ATTACKS.values(), "Worst case"], lines)


def gains(studies: Studies) -> str:
    """What each defense gains on bert-tiny by the first hit, beside what it gains on the paper's BERT-base."""
    (board,) = studies["papers"]
    assert board.baseline is not None
    lines = [
        [row.defense, *(_gain_beside_paper(row.cells[name], board.baseline.cells[name]) for name in _MAIN_ATTACKS)]
        for row in board.rows
        if row is not board.baseline and published_result("sst2", "bert", row.defense, "pwws")
    ]
    return markdown_table(["Defense", *_MAIN_ATTACKS.values()], lines)


def sweep(studies: Studies) -> str:
    """Each setting of the sweep under PWWS."""
    cells = [row.cells["pwws"] for row in studies["sweep"][0].rows]
    lines = [
        [
            cell.defense,
            number(cell.ca.value),
            number(cell.rejection_rate),
            number(cell.paa.value),
            with_interval(cell.paa_verified),
        ]
        for cell in sorted(cells, key=lambda cell: cell.defense)
    ]
    return markdown_table(["Defense", "CA", "Rejected", "PAA", "PAA verified"], lines)


def undefended(studies: Studies) -> str:
    """The undefended victims beside the paper's."""
    boards = [*studies["bert"], *studies["classic"]]
    lines = [
        [
            without_options(cell.victim),
            cell.attack,
            *_beside_paper(cell),
            ", ".join(_outside_tolerance(cell)) or MISSING,
        ]
        for board in boards
        for cell in board.cells
        if cell.defense == BASELINE
    ]
    headings = ["Victim", "Attack", "CA", "Paper", "PAA", "Paper", "QC", "Paper", "Outside"]
    return markdown_table(headings, lines, text_columns=2)


def classic(studies: Studies) -> str:
    """AT and SEM on the LSTM and WordCNN, beside the paper's."""
    return _classic_victims(studies["classic"])


def authors(studies: Studies) -> str:
    """Flooding-X and RMLM on the LSTM and WordCNN, with the settings of the paper's code, beside the paper's."""
    return _classic_victims(studies["authors"])


#: The function that writes each table, by the name that marks its place in the manual.
TABLES: dict[str, Callable[[Studies], str]] = {
    table.__name__: table for table in (bert_base, one_synonym, papers, gains, sweep, undefended, classic, authors)
}


def _baseline_first(board: Board) -> list[DefenseRow]:
    return sorted(board.rows, key=lambda row: (row is not board.baseline, row.defense))


def _by_attack(row: DefenseRow) -> dict[str, Cell]:
    """The row's cells, by their attacks' names without options."""
    return {without_options(attack): cell for attack, cell in row.cells.items()}


def _classic_victims(boards: Iterable[Board]) -> str:
    lines = []
    for board in sorted(boards, key=lambda board: board.first.victim):
        lines += [_classic_line(row) for row in _baseline_first(board)]
    return markdown_table(["Victim", "Defense", "CA", *_MAIN_ATTACKS.values(), "Worst case"], lines, text_columns=2)


def _classic_line(row: DefenseRow) -> list[str]:
    by_attack = _by_attack(row)
    cells = [by_attack[attack] for attack in _MAIN_ATTACKS]
    first = cells[0]
    reads_wordpieces = "wordpieces=" in first.victim
    victim = without_options(first.victim) + (", WordPieces" if reads_wordpieces else "")
    if reads_wordpieces and row.defense == BASELINE:  # the paper has no such row
        figures = [number(first.ca.value), *(number(cell.paa.value) for cell in cells)]
    else:
        figures = [
            _with_paper(first.ca, _paper(first).ca),
            *(_with_paper(cell.paa, _paper(cell).paa) for cell in cells),
        ]
    return [victim, without_options(row.defense), *figures, _worst_case(row)]


def _with_paper(ours: Estimate, published: float | None) -> str:
    """With a dagger if the published figure lies outside our interval."""
    assert ours.low is not None and ours.high is not None and published is not None
    dagger = "" if ours.low <= published <= ours.high else "†"
    return f"{number(ours.value)} / {number(published)}{dagger}"


def _gain_beside_paper(cell: Cell, baseline: Cell) -> str:
    ours = _difference(cell.paa.value, baseline.paa.value)
    published = _difference(_paper(cell).paa, _paper(baseline).paa)
    return f"{signed(ours)} / {signed(published)}"


def _worst_case(row: DefenseRow) -> str:
    """With a star if it differs significantly from the baseline's."""
    worst_case = row.scores.worst_case
    star = "*" if row.scores.significant else ""
    return f"{number(worst_case.value)}{star} ({interval(worst_case)})"


def _verified_accuracy(cell: Cell) -> str:
    """With a star if, after Holm's correction, it differs from the baseline's under the same attack."""
    is_significant = cell.p_holm is not None and cell.p_holm < ALPHA
    star = "*" if is_significant else ""
    return number(cell.paa_verified.value) + star


def _paper(cell: Cell) -> PublishedResult:
    """The published result of the same names without their options. That of bert-tiny is BERT-base's."""
    victim = without_options(cell.victim).removesuffix("-tiny")
    paper = published_result(cell.dataset, victim, without_options(cell.defense), without_options(cell.attack))
    assert paper is not None, f"nothing is published for {cell.defense} on {cell.victim} under {cell.attack}"
    return paper


def _beside_paper(cell: Cell) -> list[str]:
    paper = _paper(cell)
    return [
        with_interval(cell.ca),
        number(paper.ca),
        with_interval(cell.paa),
        number(paper.paa),
        number(cell.qc, decimals=0),
        number(paper.qc, decimals=0),
    ]


def _outside_tolerance(cell: Cell) -> list[str]:
    paper = _paper(cell)
    assert paper.qc is not None
    metrics = []
    if abs(_difference(cell.ca.value, paper.ca)) > _CA_TOLERANCE_POINTS:
        metrics.append("CA")
    if abs(_difference(cell.paa.value, paper.paa)) > _PAA_TOLERANCE_POINTS:
        metrics.append("PAA")
    if abs(_difference(cell.qc, paper.qc)) * (100 / paper.qc) > _QC_TOLERANCE_PERCENT:
        metrics.append("QC")
    return metrics


def _difference(first: float | None, second: float | None) -> float:
    assert first is not None and second is not None, "only figures that both sides have can be compared"
    return first - second
