"""The manual's tables of published results, as Markdown."""

from collections.abc import Callable, Iterable, Mapping, Sequence

from bench.evaluation.statistics import ALPHA
from leaderboard.boards import BASELINE, Board, Cell, Row, interval, number, seconds
from leaderboard.formats import markdown_table
from leaderboard.published import published_row

#: Each export's boards.
Studies = Mapping[str, Sequence[Board]]
#: How far an undefended row may lie from the published one: points of CA and PAA, and percent of QC.
_TOLERANCES = {"ca": 3, "paa": 6, "qc": 15}
_HEADLINE = "none spellcheck corrector-luong scrnn at sem amda freelb++ flooding-x ranmask rmlm".split()
_COSTS = ("Training", "ms / 32 texts")
_BESIDE_PAPER = ("CA", "Paper", "PAA", "Paper", "QC", "Paper")


def _within(cell: Cell, field: str) -> str:
    return f"{number(cell[field])} ({interval(cell, field)})"


def _costs(row: Row) -> list[str]:
    return [seconds(row.first("train_seconds")), f"{row.first('latency_ms_32'):,.0f}"]


def _mark(row: Row) -> str:
    return " †" * ("unaudited" in row.flags())


def headline(studies: Studies) -> str:
    rows = [
        [
            row.defense + _mark(row),
            number(row.first("ca")),
            _within(row.shared(), "worst_case"),
            row.gain(),
            *_costs(row),
        ]
        for row in studies["cpu"][0].rows
        if row.defense in _HEADLINE
    ]
    return markdown_table(["Defense", "Clean", "Worst case", "Against none", *_COSTS], rows)


def ranking(studies: Studies) -> str:
    rows = [
        [
            row.defense + _mark(row),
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
    return markdown_table(["Defense", "Rank", *scores, *_COSTS], rows)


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


def _cells(boards: Iterable[Board]) -> list[Cell]:
    return [cell for board in boards for row in board.rows for cell in row.cells.values()]


def _bare(name: str) -> str:
    return name.partition(":")[0]


def _paper(cell: Cell) -> Cell:
    """The published row of the same names without their options."""
    paper = published_row(cell | {kind: _bare(cell[kind]) for kind in ("victim", "defense", "attack")})
    assert paper is not None, f"nothing is published for {cell['defense']} on {cell['victim']} under {cell['attack']}"
    return paper


def _beside_paper(cell: Cell) -> list[str]:
    paper = _paper(cell)
    rates = (text for field in ("ca", "paa") for text in (_within(cell, field), number(paper[field])))
    return [*rates, f"{cell['qc']:.0f}", f"{paper['qc']:.0f}"]


def _checked(cells: Iterable[Cell]) -> str:
    rows = []
    for cell in cells:
        paper = _paper(cell)
        off = {field: abs(cell[field] - paper[field]) for field in _TOLERANCES}
        off["qc"] *= 100 / paper["qc"]
        missed = ", ".join(field.upper() for field, most in _TOLERANCES.items() if off[field] > most)
        rows.append([cell["victim"], cell["attack"], *_beside_paper(cell), missed or "–"])
    return markdown_table(["Victim", "Attack", *_BESIDE_PAPER, "Outside"], rows, left=2)


def undefended(studies: Studies) -> str:
    cells = [cell for cell in _cells(studies["classic"]) if cell["defense"] == BASELINE]
    most = max(cell["n"] for cell in cells)
    return _checked([*_cells(studies["bert"]), *(cell for cell in cells if cell["n"] == most)])


def causes(studies: Studies) -> str:
    return _checked(_cells(studies["causes"]))


def defended(studies: Studies) -> str:
    rows = [
        [cell["victim"], _bare(cell["defense"]), cell["attack"], *_beside_paper(cell)]
        for cell in sorted(_cells(studies["classic"]), key=lambda cell: (cell["victim"], cell["defense"]))
        if cell["defense"] != BASELINE
    ]
    return markdown_table(["Victim", "Defense", "Attack", *_BESIDE_PAPER], rows, left=3)


def _compared(boards: Sequence[Board], by: str, heading: str) -> str:
    """Boards of the same attacks, told apart by the field `by`. An attack's column holds its verified verdict."""
    attacks = list(boards[0].rows[0].cells)

    def marked(cell: Cell) -> str:
        return number(cell["paa_verified"]) + "*" * (cell["p_value"] is not None and cell["p_value"] < ALPHA)

    rows = [
        [
            f"{row.first(by)}, {row.first('n'):,}",
            _bare(row.defense) + _mark(row),
            number(row.first("ca")),
            *(marked(row.cells[attack]) for attack in attacks),
            _within(row.shared(), "worst_case"),
            row.gain(),
            *_costs(row),
        ]
        for board in sorted(boards, key=lambda board: board.rows[0].first(by))
        for row in board.rows
    ]
    scores = ["CA", *attacks, "Worst case", "Against none"]
    return markdown_table([f"{heading}, examples", "Defense", *scores, *_COSTS], rows, left=2)


def classic(studies: Studies) -> str:
    return _compared(studies["classic"], "victim", "Victim")


def longer(studies: Studies) -> str:
    return _compared([*studies["agnews"], *studies["imdb"]], "dataset", "Data")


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
    table.__name__: table for table in (headline, ranking, audit, sweep, classic, longer, undefended, causes, defended)
}
