"""Ratios with 95% intervals. Where cases repeat, the case is the unit of evidence and the row is not."""

import math
from typing import NamedTuple

from msgspec import Struct
from scipy.special import ndtri, stdtrit

_TAIL = 0.975
Z = float(ndtri(_TAIL))


class Ratio(Struct, frozen=True):
    numerator: float
    denominator: float
    value: float | None
    """None when the denominator is 0."""
    low: float | None
    high: float | None
    cases: int = 0
    """The distinct cases in the denominator."""


class Estimate(Struct, frozen=True):
    value: float | None
    low: float | None
    high: float | None


class Sums(NamedTuple):
    """The sums over cases from which a mean and its variance are computed.

    For one case, `y` is the total of its values and `m` is the number of its rows, or the sum of their weights. `yy`,
    `ym` and `mm` are the sums of their products.
    """

    cases: int
    y: float
    m: float
    yy: float
    ym: float
    mm: float

    def variance(self) -> float:
        """The cluster-robust variance of y / m. It needs at least two cases."""
        mean = self.y / self.m
        spread = max(0.0, self.yy - 2 * mean * self.ym + mean * mean * self.mm)
        return self.cases / (self.cases - 1) * spread / (self.m * self.m)


NOTHING = Ratio(0, 0, None, None, None)


def wilson(share: float, size: float) -> tuple[float, float]:
    """Wilson's interval. Unlike SciPy's, it takes an effective size that is not a whole number."""
    centre = (share + Z * Z / (2 * size)) / (1 + Z * Z / size)
    half = Z * math.sqrt(share * (1 - share) / size + Z * Z / (4 * size * size)) / (1 + Z * Z / size)
    return 0.0 if share == 0 else centre - half, 1.0 if share == 1 else centre + half


def ratio(numerator: int, denominator: int) -> Ratio:
    """A share of rows that each come from a different case."""
    if not denominator:
        return NOTHING
    return Ratio(
        numerator, denominator, numerator / denominator, *wilson(numerator / denominator, denominator), denominator
    )


def share(sums: Sums) -> Ratio:
    """A share of rows, with Wilson's interval at the effective size of Korn and Graubard (1998)."""
    if sums.cases == sums.m:
        return ratio(int(sums.y), int(sums.m))
    value = sums.y / sums.m
    if sums.cases > 1 and 0 < value < 1:
        variance = sums.variance()
        size = min(sums.m, value * (1 - value) / variance) if variance else sums.m
        size = max(1.0, size * float(stdtrit(sums.m - 1, _TAIL) / stdtrit(sums.cases - 1, _TAIL)) ** 2)
    else:  # The data cannot say how alike a case's rows are, so take them to be the same.
        size = sums.m * sums.m / sums.mm
    return Ratio(int(sums.y), int(sums.m), value, *wilson(value, size), sums.cases)


def mean(sums: Sums) -> Ratio:
    """A mean of any numbers, with Student's interval. One case gives no interval, and nor do sums that overflow."""
    if not sums.m or not (math.isfinite(sums.y) and math.isfinite(sums.m)):
        return NOTHING
    value, low, high = sums.y / sums.m, None, None
    if sums.cases > 1 and all(map(math.isfinite, sums)):
        half = float(stdtrit(sums.cases - 1, _TAIL)) * math.sqrt(sums.variance())
        low, high = value - half, value + half
    return Ratio(_plain(sums.y), _plain(sums.m), value, low, high, sums.cases)


def difference(one: Ratio | Estimate, other: Ratio | Estimate) -> Estimate:
    """`one` minus `other`, for separate groups of cases, with Newcombe's interval."""
    if one.value is None or other.value is None:
        return Estimate(None, None, None)
    gap = one.value - other.value
    if one.low is None or one.high is None or other.low is None or other.high is None:
        return Estimate(gap, None, None)
    below = math.hypot(one.value - one.low, other.high - other.value)
    above = math.hypot(one.high - one.value, other.value - other.low)
    return Estimate(gap, gap - below, gap + above)


def _plain(number: float) -> float:
    return int(number) if abs(number) < 2**53 and number == int(number) else number
