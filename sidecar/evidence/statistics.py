"""Ratios with 95% intervals. Where cases repeat, the case is the unit of evidence and the row is not."""

import math
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace
from scipy.special import ndtri, stdtrit

CONFIDENCE = 0.95
Z = float(ndtri((1 + CONFIDENCE) / 2))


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
    ww: float
    """The sum over rows of the weight squared."""
    vv: float
    """The sum over rows of the weight times the value squared."""
    least: float
    most: float

    def variance(self) -> float:
        """The cluster-robust variance of y / m. It needs at least two cases."""
        mean = self.y / self.m
        spread = max(0.0, self.yy - 2 * mean * self.ym + mean * mean * self.mm)
        return self.cases / (self.cases - 1) * spread / (self.m * self.m)

    def size(self) -> float:
        """Kish's effective number of cases: how many of equal weight would tell as much."""
        return self.m * self.m / self.mm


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
    """A share of rows, which may have weights and may repeat cases."""
    return within(sums, (0, 1))


def within(sums: Sums, limits: tuple[float, float] | None, confidence: float = CONFIDENCE) -> Ratio:
    """A mean of values that have limits, with a score interval. For a plain share, that is Wilson's.

    Without limits it takes the extremes that were seen, and is never narrower than Student's.
    """
    found, z = mean(sums, confidence), float(ndtri((1 + confidence) / 2))
    if found.value is None or not all(map(math.isfinite, sums)) or not (sums.mm and sums.ww):
        return found
    least, most = limits or (sums.least, sums.most)
    if least == most or (limits is None and found.low is None):
        return replace(found, low=None, high=None)
    value, size = float(min(most, max(least, found.value))), sums.size()
    widest = (value - least) * (most - value) / size
    if sums.cases < 2:
        variance = widest
    elif math.isclose(sums.variance() * (1 - 1 / sums.cases), widest) and math.isclose(size, sums.cases):
        variance = widest  # Equal cases, each at one limit or the other: the variance follows from the mean.
    else:
        variance = sums.variance() * (student(sums.cases - 1, confidence) / z) ** 2
    low, high = value - reach(value - least, variance, size, z), value + reach(most - value, variance, size, z)
    if limits is None and found.low is not None and found.high is not None:
        low, high = min(low, found.low), max(high, found.high)
    return replace(found, value=value, low=low, high=high)


def reach(room: float, variance: float, size: float, z: float = Z) -> float:
    """How far a score interval reaches from a mean towards a limit that is `room` away.

    A mean that is further by d is tested with the variance that the data would have if enough of their weight were
    moved to the limit to give that mean: (1 - d / room) * (variance + d * room / size).
    """
    if room <= 0:
        return 0.0
    a, b = 1 + z * z / size, z * z * (room / size - variance / room)
    root = math.hypot(b, 2 * z * math.sqrt(a * variance))
    return min(room, (b + root) / (2 * a) if b >= 0 else 2 * z * z * variance / (root - b))


def student(degrees: float, confidence: float = CONFIDENCE) -> float:
    """How many standard errors Student's interval reaches on each side."""
    return float(stdtrit(degrees, (1 + confidence) / 2))


def mean(sums: Sums, confidence: float = CONFIDENCE) -> Ratio:
    """A mean of any numbers, with Student's interval. One case gives no interval, and nor do sums that overflow."""
    if not sums.m or not (math.isfinite(sums.y) and math.isfinite(sums.m)):
        return NOTHING
    value, low, high = sums.y / sums.m, None, None
    if sums.cases > 1 and all(map(math.isfinite, sums)):
        half = student(sums.cases - 1, confidence) * math.sqrt(sums.variance())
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
