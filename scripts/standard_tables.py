"""The tables of the standard board, as Markdown."""

from collections.abc import Callable, Mapping, Sequence

from leaderboard.boards import Board, DefenseRow
from leaderboard.cells import BASELINE
from leaderboard.markdown import markdown_table
from leaderboard.text import MISSING, duration, interval, number, signed

#: Each export's boards, by the export's name.
Studies = Mapping[str, Sequence[Board]]

SYNONYMS = "words:k=2"
TYPOS = "typos:k=1"
_HEADLINE_ROWS = 5


def standard_board(studies: Studies, threat: str) -> Board:
    """The standard study's board under a threat."""
    (board,) = (board for board in studies["standard"] if board.first.threat == threat)
    return board


def headline(studies: Studies) -> str:
    """The best few under each threat, side by side, above the undefended victim."""
    halves = []
    for threat in (SYNONYMS, TYPOS):
        rows = standard_board(studies, threat).rows
        shown = [*rows[:_HEADLINE_ROWS], *(row for row in rows if row.defense == BASELINE)]
        halves.append(
            [[row.defense, number(row.scores.ca.value), number(row.scores.worst_case.value)] for row in shown]
        )
    lines = [[*left, *right] for left, right in zip(*halves, strict=True)]
    headings = ["Against two synonyms", "Clean", "Robust", "Against one typo", "Clean", "Robust"]
    return markdown_table(headings, lines)


def synonyms(studies: Studies) -> str:
    """Every defense against two synonyms."""
    return _ranking(standard_board(studies, SYNONYMS))


def typos(studies: Studies) -> str:
    """Every defense against one typo."""
    return _ranking(standard_board(studies, TYPOS))


#: The function that writes each table, by the name that marks its place in the manual.
TABLES: dict[str, Callable[[Studies], str]] = {table.__name__: table for table in (headline, synonyms, typos)}


def _ranking(board: Board) -> str:
    headings = ["Defense", "Rank", "CA", "Robust", "Gain", "Exact", "Training", "ms / 32 texts"]
    return markdown_table(headings, [_line(row) for row in board.rows])


def _line(row: DefenseRow) -> list[str]:
    scores = row.scores
    return [
        row.defense,
        f"{scores.rank} ({scores.rank_best}–{scores.rank_worst})",
        number(scores.ca.value),
        f"{number(scores.worst_case.value)} ({interval(scores.worst_case)})",
        signed(scores.worst_case_gain) + ("*" if scores.significant else ""),
        "yes" if scores.exact else MISSING,
        duration(scores.train_seconds),
        number(scores.latency_ms_32, decimals=0),
    ]
