"""Model quality: how well scores rank the values (AUC), and how near they come to them (squared error)."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio


class Quality(Struct, frozen=True):
    auc: Estimate
    """The AUC is known only if the values are 0 and 1, and there are some of each."""
    squared_error: Ratio
    """For values of 0 and 1 this is the Brier score, and needs scores that are probabilities."""


UNKNOWN = Quality(Estimate(None, None, None), NOTHING)


def ranked(source: str, keys: list[str]) -> str:
    """Add `auc` and `auc_weight` to rows with a `score`, a `value` of 0 or 1, and a `weight`.

    Within each group of `keys`, their weighted mean is the AUC and has DeLong's variance. So the AUC gets the same
    case-clustered interval as any other mean, and two models' can be subtracted row by row.
    """
    group = ", ".join(["1", *keys])
    return f"""(
        WITH placed AS (
            SELECT *, sum(weight * value) OVER whole AS ones, sum(weight * (1 - value)) OVER whole AS zeros,
                sum(weight * value) OVER below - sum(weight * value) OVER tied / 2 AS ones_below,
                sum(weight * (1 - value)) OVER below - sum(weight * (1 - value)) OVER tied / 2 AS zeros_below
            FROM {source} WHERE score IS NOT NULL AND value IS NOT NULL
            WINDOW whole AS (PARTITION BY {group}), below AS (PARTITION BY {group} ORDER BY score),
                tied AS (PARTITION BY {group} ORDER BY score RANGE BETWEEN CURRENT ROW AND CURRENT ROW)
        ), won AS (
            SELECT * EXCLUDE (ones, zeros, ones_below, zeros_below),
                if(value = 1, zeros_below / zeros, 1 - ones_below / ones) AS share_won,
                weight / if(value = 1, ones, zeros) AS auc_weight
            FROM placed WHERE ones > 0 AND zeros > 0
        )
        SELECT *, 2 * share_won - sum(share_won * auc_weight) OVER (PARTITION BY {group}) / 2 AS auc FROM won
    )"""


def are_probabilities(cohort: Cohort, source: str) -> bool:
    return bool(cohort.one(f"SELECT bool_and(score BETWEEN 0 AND 1) IS NOT FALSE AS yes FROM {source}")["yes"])


def qualities(cohort: Cohort, source: str, by: Mapping[str, str] | None = None) -> dict[tuple[Any, ...], Quality]:
    """The quality of `score` against `value` in each group that has both."""
    if cohort.values == "text":
        return {}
    by = by or {}
    columns = ", ".join(["case_id, score, value, 1 AS weight", *(f"{sql} AS {name}" for name, sql in by.items())])
    rows = f"(SELECT {columns} FROM {source} WHERE score IS NOT NULL AND value IS NOT NULL)"
    keys = {name: name for name in by}
    aucs = {}
    if cohort.values == "binary":
        for group in cohort.ratios(means={"auc": ("auc", "auc_weight")}, by=keys, source=ranked(rows, list(by))):
            aucs[tuple(group[name] for name in by)] = within_unit(group["auc"])
    error = "(score - value) ** 2" if cohort.values == "number" or are_probabilities(cohort, rows) else "NULL"
    found = {}
    for group in cohort.ratios(means={"error": error}, by=keys, source=rows):
        key = tuple(group[name] for name in by)
        found[key] = Quality(aucs.get(key, UNKNOWN.auc), group["error"])
    return found


def within_unit(figure: Ratio) -> Estimate:
    """Clip an AUC to the range 0 to 1. A ranking that is all right or all wrong has no variance, so no interval."""
    value, low, high = (x if x is None else min(1.0, max(0.0, x)) for x in (figure.value, figure.low, figure.high))
    if low is None or high is None or high - low < 1e-6:
        return Estimate(value, None, None)
    return Estimate(value, low, high)
