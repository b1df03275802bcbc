"""The manual's tables of published results, as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from leaderboard.boards import Board, Cell, Row, interval, number, seconds
from leaderboard.formats import markdown_table
from leaderboard.published import published_row

#: Each export's boards.
Studies = Mapping[str, Sequence[Board]]
#: How far an undefended row may lie from the published one: points of CA and PAA, and percent of QC.
_TOLERANCES = {"ca": 3, "paa": 6, "qc": 15}
_HEADLINE = "none spellcheck corrector-luong scrnn at sem amda freelb++ flooding-x ranmask rmlm".split()


def _within(cell: Cell, field: str) -> str:
    return f"{number(cell[field])} ({interval(cell, field)})"


def _costs(row: Row) -> list[str]:
    return [seconds(row.first("train_seconds")), f"{row.first('latency_ms_32'):,.0f}"]


def _name(row: Row) -> str:
    return row.defense + " †" * ("unaudited" in row.flags())


def headline(studies: Studies) -> str:
    rows = [
        [_name(row), number(row.first("ca")), _within(row.shared(), "worst_case"), row.gain(), *_costs(row)]
        for row in studies["cpu"][0].rows
        if row.defense in _HEADLINE
    ]
    return markdown_table(["Defense", "Clean", "Worst case", "Against none", "Training", "ms / 32 texts"], rows)


def ranking(studies: Studies) -> str:
    rows = [
        [
            _name(row),
            f"{row.first('rank')} ({row.first('rank_best')}–{row.first('rank_worst')})",
            number(row.first("ca")),
            number(row.first("rejection_rate") or None),
            _within(row.shared(), "worst_case"),
            row.gain(),
            *(number(row.first(f"worst_case_{level}")) for level in ("word", "character")),
            *_costs(row),
        ]
        for row in studies["cpu"][0].rows
    ]
    scores = ["CA", "Rejected", "Worst case", "Against none", "Words", "Typos"]
    return markdown_table(["Defense", "Rank", *scores, "Training", "ms / 32 texts"], rows)


def audit(studies: Studies) -> str:
    before = {row.defense: row for row in studies["cpu"][0].rows}
    rows = []
    for row in studies["audit"][0].rows:
        plain, pwws = before[row.defense], row.cells["pwws"]
        assert plain.first("sample_id") == row.first("sample_id"), "audit.yaml and cpu.yaml need the same samples"
        verified = (row.cells[name]["paa_verified"] for name in ("pwws", "pwws:calibrate=true,eot=8", "hard-label"))
        worst = (text for own in (plain, row) for text in (_within(own.shared(), "worst_case"), own.gain()))
        rows.append([row.defense, *map(number, (pwws["paa"], *verified)), *worst, ", ".join(row.flags()) or "–"])
    attacks = ["PWWS, first hit", "PWWS", "PWWS, averaged", "Hard-label"]
    return markdown_table(["Defense", *attacks, "Worst case", "Against none", "Audited", "Against none", "Flags"], rows)


def _beside_published(boards: Iterable[Board]) -> str:
    """The published row is that of the same names without their options."""
    rows = []
    for cell in (cell for board in boards for row in board.rows for cell in row.cells.values()):
        paper = published_row(cell | {kind: cell[kind].partition(":")[0] for kind in ("victim", "attack")})
        assert paper is not None, f"nothing is published for {cell['victim']} under {cell['attack']}"
        off = {field: abs(cell[field] - paper[field]) for field in _TOLERANCES}
        off["qc"] *= 100 / paper["qc"]
        rates = (text for field in ("ca", "paa") for text in (_within(cell, field), number(paper[field])))
        missed = ", ".join(field.upper() for field, most in _TOLERANCES.items() if off[field] > most)
        rows.append([cell["victim"], cell["attack"], *rates, f"{cell['qc']:.0f}", f"{paper['qc']:.0f}", missed or "–"])
    return markdown_table(["Victim", "Attack", "CA", "Paper", "PAA", "Paper", "QC", "Paper", "Outside"], rows, left=2)


def undefended(studies: Studies) -> str:
    return _beside_published([*studies["bert"], *studies["classic"]])


def causes(studies: Studies) -> str:
    return _beside_published(studies["causes"])


def sweep(studies: Studies) -> str:
    rows = [
        [
            cell["defense"],
            *(number(cell[field]) for field in ("ca", "rejection_rate", "paa")),
            _within(cell, "paa_verified"),
        ]
        for cell in sorted((row.cells["pwws"] for row in studies["sweep"][0].rows), key=lambda cell: cell["defense"])
    ]
    return markdown_table(["Defense", "CA", "Rejected", "PAA", "PAA verified"], rows)


TABLES: dict[str, Callable[[Studies], str]] = {
    table.__name__: table for table in (headline, ranking, audit, sweep, undefended, causes)
}
