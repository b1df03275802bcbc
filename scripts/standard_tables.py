"""The tables of the standard board, and of the studies that follow up its leaders, as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import fmean

from leaderboard.boards import Board, DefenseRow
from leaderboard.cells import BASELINE, DefenseScores, Estimate
from leaderboard.markdown import markdown_table
from leaderboard.names import without_options
from leaderboard.seeds import RepeatedRow, make_experiments
from leaderboard.text import MISSING, duration, interval, number, signed

#: Each study's boards, by the study's name.
Studies = Mapping[str, Sequence[Board]]
#: A defense's row under each threat that it faced.
_ByThreat = Mapping[str, DefenseRow]

#: The cells of the standard board that have its larger sample, ranked among themselves.
LARGE_STUDY = "standard-1000"
LARGE_SAMPLE = 1000

SYNONYMS = "words:k=2"
TYPOS = "typos:k=1"
_THREATS = (SYNONYMS, TYPOS)
_HEADLINE_ROWS = 5


def headline(studies: Studies) -> str:
    """The best few under each threat, side by side, above the undefended victim. Stacks are left out."""
    halves = []
    for threat in _THREATS:
        (board,) = (board for board in studies[LARGE_STUDY] if board.first.threat == threat)
        assert board.baseline is not None
        single = [row for row in board.rows if "@" not in row.defense]
        shown = [*single[:_HEADLINE_ROWS], board.baseline]
        halves.append(
            [[row.defense, number(row.scores.ca.value), number(row.scores.worst_case.value)] for row in shown]
        )
    lines = [[*left, *right] for left, right in zip(*halves, strict=True)]
    headings = ["Against two synonyms", "Clean", "Robust", "Against one typo", "Clean", "Robust"]
    return markdown_table(headings, lines)


def deterministic(studies: Studies) -> str:
    """The defenses that faced the larger sample."""
    return _ranking(_by_defense(studies[LARGE_STUDY]).values())


def randomised(studies: Studies) -> str:
    """The other defenses and the undefended victim, with their ranks among all."""
    on_large_sample = _by_defense(studies[LARGE_STUDY])
    everyone = _by_defense(studies["standard"])
    return _ranking(rows for name, rows in everyone.items() if name == BASELINE or name not in on_large_sample)


def seeds(studies: Studies) -> str:
    """The leaders' means over the seeds, and their rank under each."""
    by_threat = {experiment.first.first.threat: experiment for experiment in make_experiments(studies["seeds"])}
    under_typos = {row.defense: row for row in by_threat[TYPOS].rows}
    lines = [[row.defense, *_repeated(row), *_repeated(under_typos[row.defense])] for row in by_threat[SYNONYMS].rows]
    return markdown_table(["Defense", "Synonyms", "Gain", "Ranks", "Typos", "Gain", "Ranks"], lines)


def datasets(studies: Studies) -> str:
    """A line for each data set and threat, and a column for each defense."""
    boards = studies["datasets"]
    names = [without_options(row.defense) for board in boards for row in board.rows]
    columns = [BASELINE, *sorted(set(names) - {BASELINE})]
    lines = []
    for board in boards:
        entries = {without_options(row.defense): _robust_and_clean(row.scores) for row in board.rows}
        setting = [board.first.dataset, board.first.threat, str(board.n)]
        lines.append([*setting, *(entries.get(name, MISSING) for name in columns)])
    return markdown_table(["Data", "Threat", "Examples", *columns], lines, text_columns=2)


def llm(studies: Studies) -> str:
    """The undefended language model, before and after the attack."""
    (board,) = studies["llm"]
    scores = board.rows[0].scores
    line = [with_interval(scores.ca), number(scores.worst_case_by_radius[0]), with_interval(scores.worst_case)]
    return markdown_table(["CA", "Before the attack", "After one synonym"], [line], text_columns=0)


def with_interval(estimate: Estimate) -> str:
    """The value, and its 95% interval in brackets."""
    return f"{number(estimate.value)} ({interval(estimate)})"


#: The function that writes each table, by the name that marks its place in the manual.
TABLES: dict[str, Callable[[Studies], str]] = {
    table.__name__: table for table in (headline, deterministic, randomised, seeds, datasets, llm)
}


def _by_defense(boards: Iterable[Board]) -> dict[str, _ByThreat]:
    rows: dict[str, dict[str, DefenseRow]] = {}
    for board in boards:
        for row in board.rows:
            rows.setdefault(row.defense, {})[board.first.threat] = row
    return dict(rows)


def _ranking(defenses: Iterable[_ByThreat]) -> str:
    """Both threats in one table, with the highest mean gain first."""
    headings = ["Defense", "CA", "Synonyms", "Gain", "Rank", "Typos", "Gain", "Rank", "Training", "ms / 32 texts"]
    return markdown_table(headings, [_line(rows) for rows in sorted(defenses, key=_mean_gain, reverse=True)])


def _mean_gain(rows: _ByThreat) -> float:
    return fmean(row.scores.worst_case_gain or 0 for row in rows.values())


def _line(rows: _ByThreat) -> list[str]:
    faced = [rows[threat] for threat in _THREATS]
    return [
        faced[0].defense,
        _each_training(number(row.scores.ca.value) for row in faced),
        *_under_threat(rows[SYNONYMS]),
        *_under_threat(rows[TYPOS]),
        _each_training(duration(row.scores.train_seconds) for row in faced),
        number(faced[0].scores.latency_ms_32, decimals=0),
    ]


def _each_training(figures: Iterable[str]) -> str:
    """One figure, or two for a defense that was trained for each threat."""
    return " / ".join(dict.fromkeys(figures))


def _under_threat(row: DefenseRow) -> list[str]:
    scores = row.scores
    return [
        with_interval(scores.worst_case),
        signed(scores.worst_case_gain) + _star(scores),
        f"{scores.rank} ({scores.rank_best}–{scores.rank_worst})",
    ]


def _repeated(row: RepeatedRow) -> list[str]:
    gain = row.score(lambda scores: scores.worst_case_gain)
    return [
        _mean_and_sd(row.score(lambda scores: scores.worst_case.value)),
        MISSING if gain.value is None else f"{signed(gain.value)} ± {number(gain.sd)}",
        ", ".join(str(seed_row.scores.rank) for seed_row in row.rows),
    ]


def _mean_and_sd(estimate: Estimate) -> str:
    return f"{number(estimate.value)} ± {number(estimate.sd)}"


def _robust_and_clean(scores: DefenseScores) -> str:
    return f"{number(scores.worst_case.value)}{_star(scores)} ({number(scores.ca.value)})"


def _star(scores: DefenseScores) -> str:
    return "*" if scores.significant else ""
