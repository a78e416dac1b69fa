"""Formats figures and tables for a terminal. Text that comes from records is escaped."""

import textwrap
from collections.abc import Iterable, Sequence

from tabulate import tabulate

from sidecar.evidence.statistics import Estimate, Ratio
from sidecar.terminal import WIDTH, escaped

_UNITS = ((86_400, "d"), (3_600, "h"), (60, "m"))


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:.3f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.4g}"


def interval(figure: Ratio | Estimate) -> str:
    """Such as `0.362 (0.351 to 0.374)`."""
    if figure.low is None:
        return number(figure.value)
    return f"{number(figure.value)} ({number(figure.low)} to {number(figure.high)})"


def fraction(figure: Ratio) -> str:
    """Large sums of weights are rounded to whole numbers."""
    parts = (figure.numerator, figure.denominator)
    return " / ".join(number(round(part) if 100 <= abs(part) < 1e15 else part) for part in parts)


def duration(seconds: float) -> str:
    """Such as `1.5d`."""
    length, unit = next((one for one in _UNITS if seconds >= one[0]), (1, "s"))
    return f"{round(seconds / length, 1):g}{unit}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A cell may be text, a number, None, a `Ratio` or an `Estimate`."""
    cells = [list(row) for row in rows]
    counts = [all(isinstance(cell, int) for cell in column) for column in zip(*cells, strict=True)]
    return tabulate(
        [[_cell(cell) for cell in row] for row in cells],
        [escaped(header) for header in headers],
        disable_numparse=True,
        colalign=["right" if count else "left" for count in counts],
    )


def paragraph(text: str, indent: str = "") -> str:
    return textwrap.fill(escaped(text), WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False)


def _cell(cell: object) -> str:
    if isinstance(cell, Ratio | Estimate):
        return interval(cell)
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    return number(cell) if cell is None or isinstance(cell, int | float) else escaped(cell)
