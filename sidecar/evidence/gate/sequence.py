"""One model's gain over another, with an interval that stays valid however often it is looked at.

The interval is an asymptotic confidence sequence (Waudby-Smith, Arbour, Sinha, Kennedy and Ramdas, 2024): Robbins's
normal mixture boundary, with the variance estimated between cases. It does not depend on the order of the labels.
"""

import math
from collections.abc import Callable
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from sidecar.evidence.statistics import Estimate, Z

_LEVEL = 0.05
_TIGHTEST_AT_CASES = 200
"""It must be fixed before the data are seen."""

Array = NDArray[Any]


class Metric(StrEnum):
    """The ways in which two models can be compared. The values are written in the gate's JSON."""

    SQUARED_ERROR = "squared error"
    BY_CLASS = "squared error over classes"
    AUC = "AUC"
    ACCURACY = "accuracy"
    ABOVE_CHANCE = "accuracy above chance"


class Labelled(NamedTuple):
    """What one model said of some labels. Cases are numbered from 0, and so are classes."""

    case: Array
    weight: Array
    truth: Array
    said: Array
    """A score, or a class."""
    error_by_class: Array | None = None
    """For scores by class, their squared errors added up. `said` is then the class with the highest."""


class _Quality(NamedTuple):
    value: float
    shares: Array
    """Each row's part in the value."""
    residuals: Array
    """How far each row pulls the value, for each unit of its share."""


def _mean(rows: Labelled, terms: Array) -> _Quality:
    shares = rows.weight / rows.weight.sum()
    value = float(shares @ terms)
    return _Quality(value, shares, terms - value)


def _auc(rows: Labelled) -> _Quality:
    """By DeLong's placements: for each row, the share of the other class that it is rightly ranked against."""
    is_one = rows.truth == 1
    shares = rows.weight / np.where(is_one, rows.weight[is_one].sum(), rows.weight[~is_one].sum())
    rank = np.unique(rows.said, return_inverse=True)[1]
    ones, zeros = (np.bincount(rank, shares * side) for side in (is_one, ~is_one))
    won = np.where(is_one, (zeros.cumsum() - zeros / 2)[rank], 1 - (ones.cumsum() - ones / 2)[rank])
    value = float(shares @ won / 2) if is_one.any() and not is_one.all() else math.nan
    return _Quality(value, shares, won - value)


def _above_chance(rows: Labelled) -> _Quality:
    """Accuracy, less that of guessing each class as often as the model does. A constant answer has 0."""
    truth, said = rows.truth.astype(int), rows.said.astype(int)
    classes, shares = max(truth.max(), said.max()) + 1, rows.weight / rows.weight.sum()
    true, guessed = np.bincount(truth, shares, classes), np.bincount(said, shares, classes)
    return _mean(rows, (said == truth) - true[said] - guessed[truth] + true @ guessed)


_QUALITY: dict[Metric, Callable[[Labelled], _Quality]] = {
    Metric.SQUARED_ERROR: lambda rows: _mean(rows, (rows.said - rows.truth) ** 2),
    Metric.BY_CLASS: lambda rows: _mean(rows, np.asarray(rows.error_by_class)),
    Metric.AUC: _auc,
    Metric.ACCURACY: lambda rows: _mean(rows, (rows.said == rows.truth).astype(float)),
    Metric.ABOVE_CHANCE: _above_chance,
}


class Comparison(NamedTuple):
    candidate: float | None = None
    baseline: float | None = None
    gain: float | None = None
    """Above 0 if the candidate is the better."""
    standard_error: float = math.nan
    size: float = 0
    """The effective number of cases (Kish), for the model that has fewer."""
    unseen: tuple[float, float] = (0, 0)
    """How far one more case could pull the gain down and up, if it had the greatest weight and an extreme result."""

    def sequence(self) -> Estimate:
        """The 95% confidence sequence.

        Where an outcome is rare, the heavily weighted cases may not have shown it yet, and the variance is then far
        too small. So each side allows for one such case.
        """
        return self._within(boundary(self.size) if self.size else math.inf, self.unseen)

    def once(self) -> Estimate:
        """The ordinary 95% interval, which holds for a single look."""
        return self._within(Z, (0, 0))

    def _within(self, normal_errors: float, unseen: tuple[float, float]) -> Estimate:
        if self.gain is None or self.size < 2 or not math.isfinite(self.standard_error):
            return Estimate(self.gain, None, None)
        # The variance is itself estimated, so take Student's quantile at the same tail.
        errors = -float(stdtrit(self.size - 1, ndtr(-normal_errors)))
        below, above = (errors * math.hypot(self.standard_error, pull) for pull in unseen)
        return Estimate(self.gain, self.gain - below, self.gain + above)


def boundary(cases: float) -> float:
    """How many standard errors the sequence reaches to each side: about 3, where a single look needs 1.96."""
    surprise = 2 * math.log(1 / _LEVEL)
    information = cases / _TIGHTEST_AT_CASES * (surprise + math.log1p(surprise))
    return math.sqrt((1 + 1 / information) * (math.log1p(information) + surprise))


def compare(metric: Metric, candidate: Labelled, baseline: Labelled) -> Comparison:
    """The two may have scored the same cases, different ones, or some of each."""
    if not (len(candidate.case) and len(baseline.case)):
        return Comparison()
    cases = max(candidate.case.max(), baseline.case.max()) + 1
    better = -1 if metric in (Metric.SQUARED_ERROR, Metric.BY_CLASS) else 1
    values, pulls, shares = [], [], []
    with np.errstate(all="ignore"):
        for rows in (candidate, baseline):
            quality = _QUALITY[metric](rows)
            values.append(quality.value)
            pulls.append(np.bincount(rows.case, quality.shares * quality.residuals, cases))
            shares.append(np.bincount(rows.case, quality.shares, cases))
        if not all(map(math.isfinite, values)):
            return Comparison()
        size = min(float(by_case.sum() ** 2 / (by_case @ by_case)) for by_case in shares)
        pull, share = better * (pulls[0] - pulls[1]), np.maximum(*shares)
        error = math.sqrt(pull @ pull * size / (size - 1)) if size > 1 else math.nan
        at_most_weight = pull[share > 0] / share[share > 0] * share.max()
    unseen = float(at_most_weight.min()), float(at_most_weight.max())
    return Comparison(values[0], values[1], better * (values[0] - values[1]), error, size, unseen)
