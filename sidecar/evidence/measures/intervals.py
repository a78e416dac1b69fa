"""95% intervals for the figures that are not plain means: AUC, and estimates that a prediction adjusts."""

import math

from msgspec.structs import replace

from sidecar.evidence.statistics import NOTHING, Estimate, Ratio, Sums, Z, reach, student


def auc(both: Sums, ones: Sums, zeros: Sums) -> Estimate:
    """Newcombe's score interval at each class's effective size, widened where DeLong's variance is larger.

    DeLong's alone is far too narrow when one class is small or the ranking is nearly perfect.
    """
    from scipy.optimize import brentq  # It is slow to import, and the gate seldom needs it.

    if not all(map(math.isfinite, both)) or not (ones.mm and zeros.mm and ones.ww and zeros.ww):
        return Estimate(None, None, None)
    value = min(1.0, max(0.0, both.y / both.m))
    if both.cases < 2:
        return Estimate(value, None, None)
    n1, n0 = ones.size(), zeros.size()

    def expected(x: float) -> float:
        return x * (1 - x) * (1 + ((n1 + n0) / 2 - 1) * ((1 - x) / (2 - x) + x / (1 + x))) / (n1 * n0)

    scale = max(1.0, both.variance() / expected(value)) if 1e-9 < value < 1 - 1e-9 else 1.0

    def end(limit: float) -> float:
        start = value + (limit - value) * 1e-9

        def excess(x: float) -> float:
            return (x - value) ** 2 - Z * Z * scale * expected(x)

        return float(brentq(excess, start, limit)) if excess(start) < 0 < excess(limit) else limit

    return Estimate(value, end(0.0), end(1.0))


def adjusted(terms: Sums, sample: Sums, predictions: tuple[float, float], binary: bool, fitted: int = 0) -> Ratio:
    """The mean of `terms`, each a prediction plus the weighted error that the `sample` shows in it.

    The interval allows for errors that are too rare to be in the sample. Their size follows from the least and the
    most of the `predictions`. `fitted` is the number of slopes that were fitted on the sample itself.
    """
    if not all(map(math.isfinite, terms)):
        return NOTHING
    value, size = terms.y / terms.m, sample.size()
    least, most = (0, 1) if binary else (sample.least, sample.most)
    if binary:
        value = min(1.0, max(0.0, value))
    found = Ratio(value * terms.m, int(terms.m), value, None, None, sample.cases)
    if sample.cases < 2 or least == most:
        return found
    half = student(max(1.0, size - fitted - 1)) * math.sqrt(terms.variance() * size / max(1.0, size - fitted))
    below = reach(max(value, predictions[1]) - least, (half / Z) ** 2, size)
    above = reach(most - min(value, predictions[0]), (half / Z) ** 2, size)
    if binary:
        return replace(found, low=max(0.0, value - below), high=min(1.0, value + above))
    return replace(found, low=value - max(half, below), high=value + max(half, above))


def widened(rate: Ratio, unknown: float) -> Ratio:
    """A rate of 0s and 1s, allowing for a share of the population that could be all 0 or all 1."""
    if rate.low is None or rate.high is None:
        return rate
    return replace(rate, low=rate.low * (1 - unknown), high=rate.high * (1 - unknown) + unknown)
