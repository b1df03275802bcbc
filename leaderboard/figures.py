"""Drawing one plot as an SVG that follows the reader's light or dark scheme."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

#: Paul Tol's "vibrant" and "muted" colours, those that show on both backgrounds.
COLOURS = ("#0077bb", "#ee7733", "#009988", "#cc3311", "#33bbee", "#ee3377", "#999933", "#aa4499")
GREY = "#7d8590"
_INK, _WIDTH, _HEIGHT, _KEY_LINE, _LONGEST_NAME = "#1c2128", 4.6, 3.0, 0.17, 31
_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "parrybench",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": GREY,
    "grid.alpha": 0.25,
} | dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK)
_SCHEME = f"<style>svg{{color:{_INK}}}@media(prefers-color-scheme:dark){{svg{{color:#e6edf3}}}}</style>"


@dataclass
class Plot:
    name: str
    title: str
    svg: str = ""


def _short(name: str) -> str:
    name = re.sub(r"[\x00-\x1f]", " ", name)
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 13]}…{name[-12:]}"


@contextmanager
def drawing(plot: Plot, across: str, up: str, key: Sequence[tuple[str, str, str]]) -> Iterator[Any]:
    """Axes to draw on. `key` holds a mark, a colour and a name for each series, and is set below them."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

    lines = (len(key) + 1) // 2
    below = 0.6 + lines * _KEY_LINE
    height = _HEIGHT + below
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the reader's fonts draw the text
        figure = Figure((_WIDTH, height))
        axes = figure.add_axes((0.12, below / height, 0.85, (_HEIGHT - 0.35) / height), xlabel=across, ylabel=up)
        figure.text(0.01, 1 - 0.18 / height, plot.title, weight="bold")
        for index, (mark, colour, name) in enumerate(key):
            x, y = 0.05 + 0.5 * (index // lines), (lines - index % lines - 0.6) * _KEY_LINE / height
            figure.text(x, y, mark, color=colour, weight="bold", ha="right", size=8)
            figure.text(x + 0.015, y, _short(name), size=8)
        yield axes
        if axes.get_xscale() == "log":
            low, high = axes.get_xlim()
            axes.xaxis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
        written = io.StringIO()
        figure.savefig(written, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Type")))
    svg = written.getvalue()
    svg = svg[svg.index("<svg") :].replace(f": {_INK}", ": currentColor").replace("<defs>", f"<defs>{_SCHEME}", 1)
    plot.svg = re.sub(r"\n\s*", " ", re.sub(r"'DejaVu Sans'[^;\"]*", "sans-serif", svg))
