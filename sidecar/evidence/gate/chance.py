"""Whether a finding is beyond chance, given how many comparisons were made in looking for it."""

import math
from typing import NamedTuple

from scipy.special import bdtr, stdtrit

from sidecar.evidence.statistics import Estimate, Ratio, Z

FEW_CASES = 10
"""Fewer cases than this are not taken to stand for others."""
USUAL = 0.05
_PAST_A_MARGIN = 2 * USUAL
"""A figure that sits on its limit can cross it on one side only, so each side of its interval gets the usual level."""
STRICT = 0.01
"""The level for a test that allows no margin, so that a sound cohort sits exactly on its limit."""


def widened(
    figure: Ratio | Estimate, comparisons: int, cases: float = math.inf, level: float = _PAST_A_MARGIN
) -> Estimate:
    """Stretch a 95% interval, so that all of `comparisons` such intervals hold together (Bonferroni)."""
    if figure.value is None or figure.low is None or figure.high is None or cases < 2:
        return Estimate(figure.value, None, None)
    freedom = min(cases, 1e9) - 1
    stretch = float(stdtrit(freedom, 1 - level / (2 * comparisons)) / stdtrit(freedom, 1 - USUAL / 2))
    value = figure.value
    return Estimate(value, value - stretch * (value - figure.low), value + stretch * (figure.high - value))


def beyond(figure: Estimate, limit: float) -> bool:
    """Whether the whole interval is further from 0 than `limit`, and by more than a rounding error."""
    return figure.low is not None and figure.high is not None and max(figure.low, -figure.high) > limit + 1e-9


def too_few(found: int, among: int, rate: float, comparisons: int, level: float = STRICT) -> bool:
    """Whether finding so few is beyond chance, if each of `among` is found at this rate."""
    return bool(bdtr(found, among, rate) < level / comparisons)


class Total(NamedTuple):
    """How many decisions some randomly chosen labels stand for (Horvitz and Thompson)."""

    value: float
    variance: float

    def reaches(self, needed: float) -> bool:
        """False only if it falls short beyond chance."""
        return self.value + Z * math.sqrt(self.variance) >= needed - 1e-9
