"""What a run prints when it is over: a table for each board, and one adversarial example."""

from collections.abc import Iterable, Mapping, Sequence

from rich.console import Console
from rich.table import Table

from bench.core.record import ExampleRecord
from bench.evaluation.cell import BASELINE, with_split
from bench.evaluation.flags import Flag
from bench.evaluation.grouping import grouped
from bench.evaluation.ranked import RankedCell
from bench.reporting.console import say, table
from bench.store.folder import Results

_LEGEND = (
    "robust: % that survive every attack; further right, each attack or radius alone.\n"
    "gain: points over none, * if significant. ms: for a batch of 32 texts."
)
_BUDGET_FLAGS = (Flag.QUERY_BUDGET, Flag.EDIT_BUDGET)
_EXAMPLE_CHARACTERS = 70  # the ideal length of the example: one line of a terminal
_MAX_EXAMPLE_CHARACTERS = 300
_UNLIMITED_WIDTH = 10_000  # characters, within which a table's natural width is measured

#: One defense's cells on one board.
_Rows = Sequence[RankedCell]
#: Short names, by their labels.
_Names = Mapping[str, str]


def show_cells(console: Console, rows: Sequence[RankedCell]) -> None:
    """The closing tables: one for each board, with a row for each defense."""
    for board in _boards(rows):
        _show_board(console, board)
    say(console, f"\n{_LEGEND}", "dim")
    completions = [row.cell.completion for row in rows]
    for reason in dict.fromkeys(completion.reason for completion in completions if completion.status == "failed"):
        say(console, f"Failed: {reason}", "red")
    console.print()


def show_example(console: Console, rows: Sequence[RankedCell], results: Results) -> None:
    """A short confirmed hit, if there is any: on the undefended victim first, and under a bounded threat first."""
    cells = [row.cell for row in rows if row.cell.is_done and row.cell.scores.paa_verified != row.cell.scores.sample_ca]
    cells.sort(key=lambda cell: (cell.name.defense != BASELINE, cell.setup.radius is None))
    for cell in cells:
        hits = [record for record in results.records(cell) if record.verified_adversarial not in (None, record.text)]
        if not hits:
            continue
        record = min(hits, key=_awkwardness)
        (defense,) = _short_names([cell.name.defense]).values()
        (attack,) = _short_names([cell.name.attack]).values()
        say(console, f"{attack} fooled {defense} on a text labelled {cell.classes[record.label]}:", "bold")
        edited = str(record.verified_adversarial)
        if record.first_text is not None:
            say(console, f"  given:    {_around(record.first_text, 0)}")
        first_edit = next((index for index, (a, b) in enumerate(zip(record.text, edited, strict=False)) if a != b), 0)
        say(console, f"  original: {_around(record.text, first_edit)}")
        say(console, f"  attacked: {_around(edited, first_edit)}\n")
        return


def _awkwardness(record: ExampleRecord) -> tuple[bool, int, int]:
    length = len(record.text)
    return length > _MAX_EXAMPLE_CHARACTERS, record.radius or record.changed_words, abs(length - _EXAMPLE_CHARACTERS)


def _around(text: str, position: int) -> str:
    """The text on one line or, if it is long, its part around the position."""
    start = 0 if len(text) <= _MAX_EXAMPLE_CHARACTERS else max(0, position - _EXAMPLE_CHARACTERS)
    end = start + _MAX_EXAMPLE_CHARACTERS
    part = f"{'… ' if start else ''}{text[start:end]}{' …' if end < len(text) else ''}"
    return part.replace("\n", " ")


def _boards(rows: Sequence[RankedCell]) -> list[list[RankedCell]]:
    """The rows of each board. An inapplicable cell has none, and goes with the first of its names."""
    boards = grouped((row for row in rows if row.standing.board), lambda row: row.standing.board)
    for row in rows:
        if not row.standing.board:
            namesakes = [board for board in boards if board[0].cell.name.board_names == row.cell.name.board_names]
            if namesakes:
                namesakes[0].append(row)
            else:
                boards.append([row])
    return boards


def _show_board(console: Console, rows: Sequence[RankedCell]) -> None:
    defenses = grouped(rows, lambda row: row.cell.name.defense)
    defenses.sort(key=lambda own: own[0].standing.rank or len(rows) + 1)
    names = _short_names(row.cell.name.defense for row in rows)
    attacks = _short_names(row.cell.name.attack for row in rows if row.cell.is_applicable)

    say(console, f"\n{_title(rows[0])}", "bold")
    console.print(_table(console, defenses, names, attacks))
    for note in dict.fromkeys(row.standing.board_note for row in rows if row.standing.board_note):
        say(console, note, "yellow")
    for first, *_ in defenses:
        if first.standing.unranked:
            say(console, f"Not ranked: {names[first.cell.name.defense]}, because {first.standing.unranked}.", "yellow")
    for flag in dict.fromkeys(flag for row in rows for flag in row.flags):
        _show_flag(console, flag, defenses, names)


def _title(row: RankedCell) -> str:
    name = row.cell.name
    examples = row.standing.compared_n or row.cell.setup.n
    dataset = with_split(name.dataset, name.split)
    return f"{name.victim} on {dataset}, threat {name.threat}, {examples:,} examples, seed {name.seed}"


def _short_names(labels: Iterable[str]) -> dict[str, str]:
    """Each label without its options, except those that tell it from another."""
    from bench.reporting.drawing import leaderboard

    return leaderboard.names.distinct_names({label: leaderboard.names.without_options(label) for label in labels})


def _table(console: Console, defenses: Sequence[_Rows], names: _Names, attacks: _Names) -> Table:
    """With a column for each attack, if there are several and they fit the terminal."""
    summaries = [_summary(own) for own in defenses]
    headings = list(dict.fromkeys(heading for summary in summaries for heading in summary))
    lines = [
        [names[own[0].cell.name.defense], *(summary.get(heading, "-") for heading in headings)]
        for own, summary in zip(defenses, summaries, strict=True)
    ]
    by_attack = [
        [*line, *(_under(own, attack) for attack in attacks)] for own, line in zip(defenses, lines, strict=True)
    ]
    wide = table(["defense", *headings, *attacks.values()], by_attack, left=1)
    unlimited = console.options.update_width(_UNLIMITED_WIDTH)
    if len(attacks) > 1 and console.measure(wide, options=unlimited).maximum <= console.width:
        return wide
    return table(["defense", *headings], lines, left=1)


def _summary(rows: _Rows) -> dict[str, str]:
    """One defense's figures, by their headings."""
    best = max(rows, key=lambda row: row.cell.is_done)
    standing = best.standing
    unfinished = next((row.cell.completion.status for row in rows if not row.cell.is_done), "-")
    gain = best.gain.worst_case_gain
    summary = {
        "rank": str(standing.rank or ("-" if standing.unranked else unfinished)),
        "clean": _number(best.cell.clean.ca),
        "robust": _number(standing.worst_case),
        "gain": "- " if gain is None else f"{gain:+.1f}{'*' if best.gain.significant else ' '}",
        "ms": _number(best.cell.defense_costs.latency_ms_32),
    }
    for radius, accuracy in list(enumerate(standing.worst_case_by_radius))[1:-1]:
        summary[f"k={radius}"] = _number(accuracy)
    if standing.worst_case_by_radius:
        summary["exact"] = "yes" if standing.exact else "no"
    return summary


def _under(rows: _Rows, attack: str) -> str:
    """Accuracy by confirmed hits, on the largest sample that the attack ran on."""
    cells = [row.cell for row in rows if row.cell.name.attack == attack]
    if not cells:
        return "-"
    cell = max(cells, key=lambda cell: cell.setup.n)
    return "failed" if cell.completion.status == "failed" else _number(cell.scores.paa_verified)


def _number(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def _show_flag(console: Console, flag: str, defenses: Sequence[_Rows], names: _Names) -> None:
    """Once for a board. Attacks are named if the flag is about their budget, or only some of them bear it."""
    from bench.reporting.drawing import leaderboard

    places = []
    for rows in defenses:
        flagged = [row for row in rows if flag in row.flags]
        if not flagged:
            continue
        place = names[rows[0].cell.name.defense]
        if len(flagged) < len(rows) or flag in _BUDGET_FLAGS:
            place += f" under {', '.join(row.cell.name.attack for row in flagged)}"
        places.append(place + _budget_shares(flag, flagged))
    say(console, f"Flag: {flag} ({' / '.join(places)}): {leaderboard.FLAGS[flag]}.", "yellow")


def _budget_shares(flag: str, rows: _Rows) -> str:
    """For a budget's flag, the share of the survivors that it held back in each flagged cell."""
    if flag not in _BUDGET_FLAGS:
        return ""
    flagged = [row.cell.scores for row in rows]
    shares = [scores.out_of_queries if flag == Flag.QUERY_BUDGET else scores.out_of_edits for scores in flagged]
    return f"; {', '.join(f'{share:.0f}%' for share in shares if share is not None)} of survivors"
