"""The outcome rate of all mature labels, from the independent sample, by prediction-powered inference.

A linear fit on the sample predicts each label's value from its score and its routine reading. The estimate is the mean
prediction over all labels, plus the weighted mean error of the predictions on the sample. So predictors that are
biased cost no accuracy, and good ones narrow the interval. Survey statisticians call this the regression estimator.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.draws import WITH_SPANS
from sidecar.evidence.measures import intervals
from sidecar.evidence.measures.representation import unrepresented
from sidecar.evidence.statistics import NOTHING, Ratio, Sums

_FEWEST_CASES = 10
"""The fewest reviewed cases for an estimate, and for each coefficient of the fit."""
_MOST_UNCOVERED = 0.1
"""Up to this share of labels that the weights miss, a rate of 0s and 1s is given with a wider interval."""
_MOST_UNDRAWN = 0.01
# A routine reading that was itself drawn would be there for the sample and not for the rest.
_MATURE = """(
    SELECT shared_case, action, band, score, routine IS NOT NULL AS has_routine,
        CASE WHEN routine.sample_probability IS NULL THEN as_number(routine.value) END AS said,
        CASE WHEN has_value THEN as_number(independent.value) END AS y,
        CASE WHEN y IS NOT NULL THEN independent_weight END AS w
    FROM cohort WHERE mature AND ({}))"""
# The share of labels that the draws of `sidecar sample` leave out. Other reviews may cover those, and then the weights
# have to show it.
_UNDRAWN = f"""
    SELECT coalesce(if(bool_or(has_value AND independent IS NOT NULL AND line NOT IN (SELECT line FROM reviews)), 0,
        avg(unreviewed)), 0) AS share
    FROM {WITH_SPANS} WHERE mature AND ({{}})"""
_PREDICTORS = ("coalesce(said, 0)", "(said IS NULL)::INT", "coalesce(score, 0)", "(score IS NULL)::INT")
_DIVISIONS = ("action", "band", "has_routine")


class Corrected(NamedTuple):
    rate: Ratio
    note: str | None = None
    """Why there is no rate, or why its interval was widened."""


def corrected_outcome_rate(cohort: Cohort, where: str = "true") -> Corrected:
    """For the mature labels that meet `where`."""
    rows = _MATURE.format(where)
    if cohort.values == "text":
        return Corrected(NOTHING)
    if cohort.sampling.unrepresented and cohort.one(_UNDRAWN.format(where))["share"] > _MOST_UNDRAWN:
        return Corrected(NOTHING, "There is no corrected rate, because the reviews do not cover the whole cohort.")
    cohort.database.execute(f"CREATE OR REPLACE TEMP TABLE predicted AS FROM {rows}")
    try:
        return _estimate(cohort)
    finally:
        cohort.database.execute("DROP TABLE predicted")


def _estimate(cohort: Cohort) -> Corrected:
    (found,) = cohort.sums({"sample": ("y", "w")}, source="predicted", once=True)
    sample, size = found["sample"], found["rows"]
    if not sample.cases:
        return Corrected(NOTHING)
    if sample.cases < _FEWEST_CASES or not all(map(math.isfinite, sample)):
        return Corrected(NOTHING, f"There is no corrected rate: it takes reviews of {_FEWEST_CASES} cases or more.")
    binary = cohort.values == "binary" and {sample.least, sample.most} <= {0, 1}
    uncovered = unrepresented(cohort, "predicted", _DIVISIONS)
    shortfall = f"the independent sample stands for only about {1 - uncovered:.0%} of the mature labels."
    if uncovered > (_MOST_UNCOVERED if binary else _MOST_UNDRAWN):
        advice = "Draw one in which every decision has a chance, with `sidecar sample`."
        return Corrected(NOTHING, f"There is no corrected rate: {shortfall} {advice}")
    prediction, fitted = _fit(cohort, sample)
    terms = {"f": prediction, "term": f"{prediction} + coalesce((y - ({prediction})) * w * $scale, 0)"}
    (sums,) = cohort.sums(terms, source="predicted", parameters={"scale": size / sample.m}, once=True)
    rate = intervals.adjusted(sums["term"], sample, (sums["f"].least, sums["f"].most), binary, fitted)
    if not binary or uncovered < 0.005:
        return Corrected(rate)
    return Corrected(intervals.widened(rate, uncovered), f"The corrected rate's interval is wider because {shortfall}")


def _fit(cohort: Cohort, sample: Sums) -> tuple[str, int]:
    """SQL for the weighted least squares prediction of `y`, and how many predictors it uses."""
    columns = ", ".join(f"({sql})::DOUBLE AS x{i}" for i, sql in enumerate(_PREDICTORS))
    data: Any = cohort.database.execute(f"SELECT y, w, {columns} FROM predicted WHERE y IS NOT NULL").fetchnumpy()
    y, w = data.pop("y"), data.pop("w")
    kept = [(sql, x) for sql, x in zip(_PREDICTORS, data.values(), strict=True) if x.min() < x.max()]
    kept = [(sql, x) for sql, x in kept if abs(x).max() < 1e100 and x.std() > 1e-100]
    kept = kept[: max(0, int(sample.size() / _FEWEST_CASES) - 1)]
    design = np.column_stack([np.ones(len(y)), *((x - x.mean()) / x.std() for _, x in kept)])
    intercept, *slopes = np.linalg.lstsq(design * np.sqrt(w)[:, None], y * np.sqrt(w), rcond=1e-8)[0]
    # A predictor is held to the range that the sample has, so one wild score cannot move the mean.
    terms = [
        f"{_sql(slope / x.std())} * (least({_sql(x.max())}, greatest({_sql(x.min())}, {sql})) - {_sql(x.mean())})"
        for slope, (sql, x) in zip(slopes, kept, strict=True)
    ]
    return " + ".join([_sql(intercept), *terms]), len(kept)


def _sql(number: float) -> str:
    return f"'{float(number)!r}'::DOUBLE"
