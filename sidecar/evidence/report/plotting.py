"""What every chart shares. Series differ in marker, line or hatching, so that colour is never needed."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sidecar.evidence.audit.matrix import Bounds
from sidecar.evidence.audit.tables import short
from sidecar.evidence.statistics import Estimate, Ratio
from sidecar.terminal import escaped

INK, PALE = "#17324d", "#c9d3dc"
WIDTH = 9.0
_COLOURS = (INK, "#c8570b", "#1b8a6b", "#8a4fa0", "#2f7fc1", "#8c6d1f", "#c2185b", "#666666")
_MARKERS = "os^Dv<>P"
_LINES = ("-", "--", ":", "-.")
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#777777",
    "axes.axisbelow": True,
    "grid.color": "#e4e7ea",
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
}


@dataclass(frozen=True)
class Chart:
    source: str
    """A data URL. As an image, an SVG can neither run a script nor fetch anything."""
    caption: str


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        # The browser draws the text with its own fonts, so it does not matter what Matplotlib's lack.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def label(words: str, length: int = 26) -> str:
    return short(escaped(words), length)


def series(at: int) -> dict[str, Any]:
    return {"color": _COLOURS[at % 8], "marker": _MARKERS[at % 8], "linestyle": _LINES[at % 4], "markersize": 4.5}


def panels(
    count: int, height: float, *, left: float = 0.6, right: float = 0.2, bottom: float = 0.35, gap: float = 0.3
) -> tuple[Figure, list[Axes]]:
    """Make a figure with `count` panels side by side. Margins are in inches, and fixed since that draws faster."""
    figure = Figure((WIDTH, total := height + bottom + 0.3))
    width = (WIDTH - left - right - gap * (count - 1)) / count
    boxes = [
        ((left + at * (width + gap)) / WIDTH, bottom / total, width / WIDTH, height / total) for at in range(count)
    ]
    return figure, [figure.add_axes(box) for box in boxes]


def legend(figure: Figure, handles: Sequence[Any], names: Sequence[str], columns: int = 4) -> None:
    """Add a legend. Names are passed explicitly, since Matplotlib drops a label that begins with an underscore."""
    figure.legend(handles, names, loc="lower center", ncols=columns, handlelength=2.6, borderaxespad=0.1)


def dots(
    axes: Axes,
    title: str,
    names: Sequence[str] | None,
    figures: Sequence[Ratio | Estimate],
    bounds: Sequence[Bounds | None] = (),
    shares: bool = True,
) -> None:
    """A row for each figure: a dot, a line for its interval, and a pale bar for its bounds."""
    known = [(row, one) for row, one in enumerate(figures) if one.value is not None]
    ranged = [(row, one.low, one.high) for row, one in known if one.low is not None]
    wide = [(row, one.low, one.high) for row, one in enumerate(bounds) if one and one.low < one.high]
    for spans, colour, width in ((wide, PALE, 9), (ranged, INK, 1.6)):
        if spans:
            rows, lows, highs = zip(*spans, strict=True)
            axes.hlines(rows, lows, highs, colors=colour, linewidth=width)
    axes.plot([one.value or 0 for _, one in known], [row for row, _ in known], "o", color=INK, ms=5, clip_on=False)
    axes.set(title=title, ylim=(len(figures) - 0.4, -0.6))
    axes.set_yticks(range(len(names or ())), names or [])
    axes.tick_params(axis="y", length=0, pad=7)
    axes.grid(axis="x")
    if shares:
        axes.set(xlim=(0, 1), xticks=(0, 0.5, 1))
        axes.xaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5))


def finish(figure: Figure, caption: str) -> Chart:
    figure.savefig(drawing := io.BytesIO(), format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    return Chart("data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode(), caption)
