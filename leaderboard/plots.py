"""A board's plots."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from .boards import BASELINE, NAMES, STUDY, Board, Row, cell_key
from .figures import COLOURS, GREY, Plot, drawing

_WORST = "Worst-case accuracy (%)"
_STEPS, _MOST_SWEEPS = 60, 6
#: Each cell's per-example records.
Outcomes = dict[tuple[Any, ...], pd.DataFrame]


def outcomes_by_cell(examples: pd.DataFrame) -> Outcomes:
    named = examples if STUDY in examples else examples.assign(**{STUDY: ""})
    return {tuple(key): group.set_index("id") for key, group in named.groupby([STUDY, *NAMES])}


def board_plots(board: Board, outcomes: Outcomes) -> list[Plot]:
    rows = [row for row in board.rows if row.first("worst_case") is not None]
    plots = [
        *_scatter(rows, Plot("accuracy", "Clean against worst-case accuracy"), "ca", "Clean accuracy (%)"),
        *_scatter(rows, Plot("latency", "Robustness against latency"), "latency_ms_32", "ms for a batch of 32"),
        *_scatter(rows, Plot("training", "Robustness against training cost"), "train_seconds", "Seconds of training"),
    ]
    # A transferred text's queries were spent on another victim, so it would seem to cost nothing.
    own = [Row(r.defense, {name: c for name, c in r.cells.items() if not c.get("transferred")}) for r in rows]
    recorded = [row for row in own if row.cells and all(cell_key(cell) in outcomes for cell in row.cells.values())]
    # More lines than colours could not be told apart.
    leading = [row for index, row in enumerate(recorded) if index < len(COLOURS) - 1 or row.defense == BASELINE]
    if leading:
        plots += _curves(leading, outcomes)
    return plots + list(_sweeps(rows))[:_MOST_SWEEPS]


def _scatter(rows: Sequence[Row], plot: Plot, field: str, label: str) -> Iterator[Plot]:
    points = [(str(number), GREY if r.defense == BASELINE else COLOURS[0], r) for number, r in enumerate(rows, 1)]
    points = [point for point in points if point[2].first(field) is not None]
    logarithmic = field != "ca"
    points = [point for point in points if point[2].first(field) or not logarithmic]
    if len(points) < 2:
        return
    with drawing(plot, label, _WORST, [(mark, colour, row.defense) for mark, colour, row in points]) as axes:
        x, y, low, high = (
            [row.first(name) for _, _, row in points]
            for name in (field, "worst_case", "worst_case_low", "worst_case_high")
        )
        colours = [colour for _, colour, _ in points]
        if None not in low:
            axes.vlines(x, low, high, colours, alpha=0.3, linewidth=1)
        # Where points overlap, the baseline or else the better one covers the other, number and all.
        for index, ((mark, colour, row), *place) in enumerate(zip(points, x, y, strict=True)):
            depth = 3 + (1 if row.defense == BASELINE else 1 / (2 + index))
            axes.scatter(*place, 130, colour, zorder=depth, edgecolors="white", linewidths=0.5)
            axes.text(
                *place, mark, color="white", size=7, weight="bold", ha="center", va="center_baseline", zorder=depth
            )
        axes.margins(0.08)
        if logarithmic:
            axes.set(xscale="log", xlim=(min(x) / 1.6, max(x) * 1.6))
    yield plot


def _least(row: Row, outcomes: Outcomes) -> pd.DataFrame:
    """For each example, over attacks: the fewest queries of a confirmed hit, and the least change of a first hit."""
    records = pd.concat(outcomes[cell_key(cell)] for cell in row.cells.values())
    costs = {
        "queries": records["total_queries"].where(records["verified"], np.inf).mask(records["outcome"] == "skipped", 0),
        "rate": (100 * records["changed_words"] / records["words"]).where(records["outcome"] == "success", np.inf),
    }
    return pd.DataFrame(costs).groupby(level=0).min()


def _curves(rows: Sequence[Row], outcomes: Outcomes) -> list[Plot]:
    key = [("━", GREY if row.defense == BASELINE else COLOURS[n], row.defense) for n, row in enumerate(rows)]
    least = [_least(row, outcomes) for row in rows]
    most = pd.concat(least).replace(np.inf, 0).max()
    budget, change = Plot("budget", "Accuracy against query budget"), Plot("change", "Successes by modification rate")
    with drawing(budget, "Queries allowed to each direct attack", _WORST, key) as axes:
        steps = np.geomspace(1, 1.2 * max(10, most["queries"]), _STEPS)
        for (_, colour, _), costs in zip(key, least, strict=True):
            axes.plot(steps, [100 * (costs["queries"] > step).mean() for step in steps], color=colour)
        axes.set(xscale="log", ylim=(0, None))
    with drawing(change, "Words changed, at most (%)", "Attacked examples fooled (%)", key) as axes:
        steps = np.linspace(0, min(100, 1.05 * max(10, most["rate"])), _STEPS)
        for (_, colour, _), costs in zip(key, least, strict=True):
            attacked = max(1, (costs["queries"] > 0).sum())
            axes.plot(steps, [100 * (costs["rate"] <= step).sum() / attacked for step in steps], color=colour)
        axes.set(ylim=(0, 102))
    return [budget, change]


def _sweeps(rows: Sequence[Row]) -> Iterator[Plot]:
    """One plot for each set of rows that differ in a single numeric option."""
    series: dict[tuple[str, str, str], dict[float, Row]] = {}
    for row in rows:
        options = row.first("options").get("defense", {})
        for option, value in options.items():
            if type(value) in (int, float):
                others = json.dumps({**options, option: None}, sort_keys=True)
                series.setdefault((row.defense.partition(":")[0], option, others), {})[value] = row
    swept = [(name, option, found) for (name, option, _), found in series.items() if len(found) > 1]
    for number, (name, option, found) in enumerate(swept, 1):
        plot, values = Plot(f"sweep-{number}", f"{name} by {option}"), sorted(found)
        lines = {"ca": ("━", GREY, "Clean"), "worst_case": ("━", COLOURS[0], "Worst case")}
        with drawing(plot, option, "Accuracy (%)", list(lines.values())) as axes:
            for field, (_, colour, _) in lines.items():
                middle, low, high = ([found[v].first(field + end) for v in values] for end in ("", "_low", "_high"))
                axes.plot(values, middle, "o-", color=colour)
                if None not in low:
                    axes.fill_between(values, low, high, color=colour, alpha=0.15, linewidth=0)
        yield plot
