"""What the outcome rate would have been under another policy, from the logged propensities.

Each estimate is of the outcomes that would show, for each mature decision. A decision whose action hides the outcome
adds none, as a declined loan adds no default. One that is in view but has no value is missing, and never taken for 0.
"""

import math
from typing import Any

from sidecar.errors import SidecarError
from sidecar.evidence import statistics
from sidecar.evidence.cohort import Cohort, Term
from sidecar.evidence.measures import intervals
from sidecar.evidence.measures.other_policy import OtherPolicy, register
from sidecar.evidence.measures.representation import BEYOND_CHANCE, unrepresented
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio

_LEAST_EFFECTIVE_SHARE = 0.1
_LEAST_EFFECTIVE_SIZE = 30
_MOST_UNSEEN = 0.01
_FOLDS = 5
_PRIOR_LABELS = 10
"""A group's predicted value is drawn towards that of the wider group, as if by this many labels."""
# A propensity belongs to what the policy selected, whatever a person then did. An action that the other policy never
# takes needs none, unless it is usually logged: then keeping these rows would keep only one side of those without it.
# Within each action, the labels with a value make up the weight of those that are in view and have none.
_WEIGHTED = f"""
    CREATE OR REPLACE TEMP TABLE weighted AS
    WITH logged AS (
        SELECT case_id, shared_case, selected, slot, coalesce(band, -1) AS band, blocked,
            md5_number(case_id) % {_FOLDS} AS fold,
            if(blocked, 0, value) AS y, if(blocked, 1, stands_for) AS stands_for, probability, propensity,
            if(coalesce(probability, 0) = 0, 0, probability / propensity) AS ratio
        FROM (SELECT case_id, shared_case, selected, band, blocked, value, stands_for, propensity, {{slot}} AS slot
              FROM cohort WHERE mature AND selected IS NOT NULL AND ({{where}}))
        LEFT JOIN target_policy USING (selected, slot) WHERE slot IN (SELECT slot FROM target_policy)
        QUALIFY propensity IS NOT NULL OR count(propensity) OVER (PARTITION BY selected) = 0
            AND coalesce(max(probability) OVER (PARTITION BY selected), 0) = 0
    ), by_action AS (
        SELECT *, if(y IS NULL OR ratio = 0, 0, ratio * stands_for * sum(ratio) OVER alike
            / sum(ratio * stands_for) FILTER (y IS NOT NULL) OVER alike) AS made_up
        FROM logged WINDOW alike AS (PARTITION BY selected, blocked)
    )
    SELECT *, if(made_up = 0, 0, made_up * sum(ratio) OVER alike / sum(made_up) OVER alike) AS w
    FROM by_action WINDOW alike AS (PARTITION BY blocked)"""
# The outcome model is the mean value by action and score band. Each fold's is fitted on the other folds, so that no
# label predicts itself.
_PREDICTED = f"""
    CREATE OR REPLACE TEMP TABLE predicted AS
    WITH cells AS (
        SELECT fold, selected, band, sum(y * stands_for) AS total, sum(stands_for) AS size FROM weighted
        WHERE y IS NOT NULL GROUP BY ALL
    ), others AS (
        SELECT folds.fold, selected, band, sum(total) AS total, sum(size) AS size
        FROM range({_FOLDS}) folds(fold) JOIN cells ON cells.fold <> folds.fold GROUP BY ALL
    ), overall AS (
        SELECT fold, sum(total) / sum(size) AS q FROM others GROUP BY fold
    ), actions AS (
        SELECT fold, selected, (sum(total) + {_PRIOR_LABELS} * q) / (sum(size) + {_PRIOR_LABELS}) AS q
        FROM others JOIN overall USING (fold) GROUP BY fold, selected, overall.q
    ), wanted AS (
        SELECT fold, band, slot, selected, probability,
            coalesce((total + {_PRIOR_LABELS} * actions.q) / (size + {_PRIOR_LABELS}), actions.q, overall.q, 0) AS q
        FROM (SELECT DISTINCT fold, band, slot FROM weighted) JOIN target_policy USING (slot)
        LEFT JOIN overall USING (fold) LEFT JOIN actions USING (fold, selected)
        LEFT JOIN others USING (fold, selected, band)
    )
    SELECT weighted.*, q, direct FROM weighted LEFT JOIN wanted USING (fold, band, slot, selected)
    JOIN (SELECT fold, band, slot, sum(probability * q) AS direct FROM wanted GROUP BY ALL) USING (fold, band, slot)"""
_TERMS: dict[str, Term] = {
    "ipw": "coalesce(w * y, 0)",
    "doubly_robust": "direct + coalesce(w * (y - q), 0)",
    "sample": ("CASE WHEN w > 0 THEN y END", "w"),
    "in_view": ("CASE WHEN w > 0 AND NOT blocked THEN y END", "w"),
    "censored": ("CASE WHEN w > 0 THEN blocked END", "w"),
    "q": "q",
}


def reweighted(cohort: Cohort, policy: OtherPolicy, where: str = "true") -> dict[str, Any]:
    """For the mature decisions that meet `where`. It leaves their weights and predictions in the table `predicted`."""
    approver = cohort.path.reweighting_approved_by
    if approver is None:
        raise SidecarError(
            f"reweighting needs paths.{cohort.scope.path}.reweighting_approved_by: a logged probability alone "
            "does not make an estimate causal, so name whoever has checked that the assignment was random"
        )
    slot, title = register(cohort, policy)
    cohort.database.execute(_WEIGHTED.format(slot=slot, where=where))
    cohort.database.execute(_PREDICTED)
    (found,) = cohort.sums(_TERMS, source="predicted", once=True)
    sample, size, binary = found["sample"], found["rows"], cohort.values == "binary"
    # With no weight at all, a sum is 0 for want of evidence and not as an estimate. A tiny propensity can overflow.
    usable = cohort.values != "text" and found["in_view"].cases and sample.mm and all(map(math.isfinite, sample))
    effective = sample.m * sample.m / sample.mm if usable else 0
    figures, unsupported = dict.fromkeys(("ipw", "snipw", "doubly_robust", "rate_in_view"), NOTHING), 0.0
    if usable:
        unsupported = unrepresented(cohort, "predicted", ("band", "slot"))
        limits = (0, 1) if binary else None
        figures = {
            "ipw": intervals.adjusted(found["ipw"], sample, (0, 0), binary),
            "snipw": statistics.within(sample, limits),
            "doubly_robust": intervals.adjusted(
                found["doubly_robust"], sample, (found["q"].least, found["q"].most), binary
            ),
            "rate_in_view": statistics.within(found["in_view"], limits),
        }
    result: dict[str, Any] = {"policy": title}
    for name, figure in figures.items():
        result |= {name: figure.value, f"{name}_interval": _interval(figure, name, unsupported, binary)}
    warnings = _warnings(cohort, found["cases"], effective, unsupported, where)
    return result | {
        "share_censored": statistics.share(found["censored"]) if usable else NOTHING,
        "effective_n": effective,
        "labels": size,
        "cases": found["cases"],
        "approved_by": approver,
        "warning": " ".join(warnings) or None,
    }


def _interval(figure: Ratio, name: str, unsupported: float, binary: bool) -> Estimate:
    """Decisions on which the logs never tried what the other policy would do can have any outcome."""
    if unsupported > _MOST_UNSEEN and figure.low is not None and figure.high is not None:
        if not binary:
            return Estimate(figure.value, None, None)
        if name == "ipw":  # It has taken them all for 0.
            return Estimate(figure.value, figure.low, min(1.0, figure.high + unsupported))
        figure = intervals.widened(figure, unsupported)
    return Estimate(figure.value, figure.low, figure.high)


def _warnings(cohort: Cohort, cases: int, effective: float, unsupported: float, where: str) -> list[str]:
    if cohort.values == "text":
        return ["The values are text, so there is no rate to estimate."]
    found = cohort.one(
        f"""SELECT count(*) AS used, count(*) FILTER (y IS NULL AND ratio > 0) AS missing,
                (SELECT count(*) FROM cohort WHERE mature AND ({where})) AS mature, sum(ratio) / count(*) AS mean,
                stddev_samp(least(ratio, 1e100)) / sqrt(count(DISTINCT case_id)) AS error,
                (SELECT coalesce(max(chance), 0) FROM (
                    SELECT sum(probability) AS chance FROM target_policy
                    ANTI JOIN (FROM predicted WHERE w > 0) USING (selected, slot)
                    WHERE slot IN (SELECT slot FROM predicted) GROUP BY slot)) AS unseen
            FROM predicted"""
    )
    if not found["used"]:
        return ["No mature label has a propensity, and a position or score that the other policy covers."]
    warnings = []
    if effective < max(_LEAST_EFFECTIVE_SIZE, _LEAST_EFFECTIVE_SHARE * cases):
        warnings.append(f"Overlap is poor: {cases:,} cases weigh as much as {effective:,.0f} would.")
    if found["unseen"] > _MOST_UNSEEN:
        warnings.append(
            f"Overlap is poor: up to {found['unseen']:.0%} of a position goes to actions with no valued label."
        )
    if unsupported > _MOST_UNSEEN:
        warnings.append(
            f"Overlap is poor: for about {unsupported:.0%} of the decisions, the logs never try what the other policy "
            "would do. Their outcomes could be anything, so read the intervals and not the values."
        )
    if found["error"] is not None and found["mean"] - 1 > max(BEYOND_CHANCE * found["error"], _MOST_UNSEEN):
        warnings.append("The weights average well over 1, so the propensities are wrong, or decisions were not logged.")
    if found["missing"]:
        warnings.append(f"{found['missing']:,} labels in view have no value, and are taken to be like those that do.")
    if left := found["mature"] - found["used"]:
        warnings.append(
            f"{left:,} of {found['mature']:,} mature labels are left out for want of a propensity, a score or a listed "
            "position. The estimate holds only if they are like the rest."
        )
    return warnings
