"""Writes a figure with no more digits than its interval supports."""

import math

from sidecar.evidence.statistics import Estimate, Ratio

_EXACT = 3
"""The decimal places of a figure that has no interval."""


def places(figure: Ratio | Estimate) -> int:
    """Decimal places down to the first digit of the margin of error, or to its second if the margin is 0.1 or more.

    There is one more where rounding would otherwise turn a figure into exactly 0 or 1.
    """
    if figure.value is None or figure.low is None or figure.high is None:
        return _EXACT
    margin = (figure.high - figure.low) / 2
    if not 1e-12 < margin < math.inf:
        return _EXACT
    count = max(0, (margin >= 0.1) - math.floor(math.log10(margin)))
    ends = (figure.value, figure.low, figure.high)
    return count + any(round(one, count) == edge and abs(one - edge) > 1e-12 for one in ends for edge in (0, 1))


def rounded(figure: Ratio | Estimate, *, percent: bool = False, interval: bool = True) -> str:
    """Such as `0.36 (0.32 to 0.41)` or `36% (32% to 41%)`."""
    if figure.value is None:
        return "-"
    count = places(figure) if interval or figure.value not in (0, 1) else 0
    if percent:
        form = f"z.{max(0, count - 2)}%"
    else:
        form = f"z,.{count}f" if abs(figure.value) < 1e12 and (count != _EXACT or figure.low != figure.high) else ".4g"
    value = format(figure.value, form)
    return f"{value} ({figure.low:{form}} to {figure.high:{form}})" if interval and figure.low is not None else value
