"""Write the published page, and the manual's tables, from the exports and the timings: make publish.

A table stands between the comments `<!-- NAME -->` and `<!-- /NAME -->`, where NAME is a key of `TABLES` or, on the
page about performance, of `speed_tables.TABLES`.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

import leaderboard
from bench.reporting.pages import cell_frame, example_frame
from bench.reporting.selection import select
from bench.reporting.table import RankedTable
from bench.store.export import Export
from leaderboard.boards import STUDY, make_boards
from scripts import speed_tables, standard_tables, tables
from scripts.standard_tables import LARGE_SAMPLE, LARGE_STUDY, Studies

ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "leaderboard" / "results"
DOCUMENTS = (ROOT / "README.md", ROOT / "docs" / "reproduction.md")
PERFORMANCE = ROOT / "docs" / "performance.md"
TIMINGS = PERFORMANCE.with_suffix(".json")
TABLES = standard_tables.TABLES | tables.TABLES
#: The page opens on the first of these studies.
_FIRST = (LARGE_STUDY, "standard")


def ranked_tables() -> dict[str, RankedTable]:
    """Each export, ranked on its own, and the standard board once more on its larger sample."""
    ranked = {path.stem: RankedTable([Export(path)]) for path in sorted(RESULTS.glob("*.json"))}
    ranked[LARGE_STUDY] = RankedTable(ranked["standard"].stores, partial(select, samples=LARGE_SAMPLE))
    return {name: ranked[name] for name in [*_FIRST, *ranked]}


def studies(ranked: dict[str, RankedTable]) -> Studies:
    return {name: make_boards(cell_frame(table)) for name, table in ranked.items()}


def with_tables(document: str, boards: Studies) -> str:
    return _filled(document, lambda name: TABLES[name](boards))


def with_speed_tables(document: str) -> str:
    figures = json.loads(TIMINGS.read_text(encoding="utf-8"))
    return _filled(document, lambda name: speed_tables.TABLES[name](figures))


def _filled(document: str, table_named: Callable[[str], str]) -> str:
    def filled(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{table_named(match[1])}\n<!-- /{match[1]} -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", filled, document, flags=re.DOTALL)


def _joined(frames: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([frame.assign(**{STUDY: name}) for name, frame in frames.items()], ignore_index=True)


def main() -> None:
    PERFORMANCE.write_text(with_speed_tables(PERFORMANCE.read_text(encoding="utf-8")), encoding="utf-8")
    ranked = ranked_tables()
    boards = studies(ranked)
    for path in DOCUMENTS:
        path.write_text(with_tables(path.read_text(encoding="utf-8"), boards), encoding="utf-8")
    cells = _joined({name: cell_frame(table) for name, table in ranked.items()})
    examples = _joined({name: example_frame(table) for name, table in ranked.items()})
    (RESULTS / "index.html").write_text(leaderboard.to_html(cells, examples), encoding="utf-8")


if __name__ == "__main__":
    main()
