"""Model quality: how well scores rank the values (AUC), and how near they come to them (squared error)."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from sidecar.evidence.cohort import Cohort, Within
from sidecar.evidence.measures import intervals
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio

Key = tuple[Any, ...]
_MOST_CLASSES = 20
"""The AUC of a category target is the mean over this many of its commonest classes."""
_SHARES = "map_values(scores)"
_ARE_SHARES = f"list_min({_SHARES}) >= 0 AND list_sum({_SHARES}) <= 1.01"
_OF_TRUE_CLASS = "coalesce(scores[value_text], 0)"
_BRIER = f"least(2, list_sum([p * p FOR p IN {_SHARES}]) - 2 * {_OF_TRUE_CLASS} + 1)"
# A tie for the top score counts as a guess between the tied classes.
_RIGHT = f"""if(scores[value_text] = list_max({_SHARES}), 1 / len([p FOR p IN {_SHARES} IF p = scores[value_text]]),
    0)"""


class Quality(Struct, frozen=True):
    auc: Estimate
    """It needs two kinds of value. For categories it is the mean over classes, each against the rest."""
    squared_error: Ratio
    """For 0 and 1, or for categories, this is the Brier score, and needs scores that are probabilities."""
    accuracy: Ratio = NOTHING
    """For categories only: how often the class with the top score is the true one."""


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


def qualities(
    cohort: Cohort, source: str, by: Mapping[str, str] | None = None, weight: str = "stands_for"
) -> dict[Key, Quality]:
    """The quality of `score` against `value`, or of `scores` against `value_text`, in each group that has both."""
    by = by or {}
    columns = ", ".join(["case_id", f"{weight} AS weight", *(f"{sql} AS {name}" for name, sql in by.items())])
    keys = list(by)
    if cohort.values == "text":
        rows = f"(SELECT {columns}, scores, value_text FROM {source} WHERE cardinality(scores) > 0 AND has_value)"
        return _of_categories(cohort, rows, keys)
    rows = f"(SELECT {columns}, score, value FROM {source} WHERE score IS NOT NULL AND value IS NOT NULL)"
    if not cohort.rows(f"FROM {rows} LIMIT 1"):
        return {}
    if cohort.values == "number":
        return _with_errors(cohort, rows, keys, {}, Within("(score - value) ** 2", "weight"))
    aucs = _aucs(cohort, ranked(rows, keys), keys)
    rows = f"(SELECT *, bool_and(score BETWEEN 0 AND 1) {_over(keys)} AS are_shares FROM {rows})"
    error = Within("CASE WHEN are_shares THEN (score - value) ** 2 END", "weight", (0, 1))
    return _with_errors(cohort, rows, keys, aucs, error)


def _over(keys: list[str]) -> str:
    return f"OVER (PARTITION BY {', '.join(['1', *keys])})"


def _of_categories(cohort: Cohort, rows: str, keys: list[str]) -> dict[Key, Quality]:
    if not cohort.rows(f"FROM {rows} LIMIT 1"):
        return {}
    # A group whose scores never name a true class has scores for other classes, or spells them differently.
    rows = f"""(SELECT *, bool_and({_ARE_SHARES}) {_over(keys)} AS are_shares FROM {rows}
        QUALIFY bool_or(map_contains(scores, value_text)) {_over(keys)})"""
    # A class that a recommendation leaves out, as in a list of the top few, has the lowest score.
    against_rest = f"""(
        SELECT * EXCLUDE (scores, value_text), coalesce(scores[class], if(are_shares, 0, '-inf'::DOUBLE)) AS score,
            (value_text = class)::INT AS value
        FROM {rows}, (SELECT value_text AS class FROM cohort WHERE value_text IS NOT NULL
                      GROUP BY class ORDER BY count(*) DESC, class LIMIT {_MOST_CLASSES}))"""
    aucs = _aucs(cohort, ranked(against_rest, [*keys, "class"]), keys)
    error = Within(f"CASE WHEN are_shares THEN {_BRIER} END", "weight", (0, 2))
    return _with_errors(cohort, rows, keys, aucs, error, right=_RIGHT)


def _aucs(cohort: Cohort, ranks: str, keys: list[str]) -> dict[Key, Estimate]:
    terms = {
        name: (f"CASE WHEN {among} THEN auc END", "auc_weight")
        for name, among in (("_both", "true"), ("_ones", "value = 1"), ("_zeros", "value = 0"))
    }
    return {
        tuple(group[name] for name in keys): intervals.auc(group["_both"], group["_ones"], group["_zeros"])
        for group in cohort.sums(terms, by={name: name for name in keys}, source=ranks)
    }


def _with_errors(
    cohort: Cohort, rows: str, keys: list[str], aucs: dict[Key, Estimate], error: Within, right: str = "NULL"
) -> dict[Key, Quality]:
    found = {}
    for group in cohort.ratios({"_right": (right, "weight")}, {"_error": error}, by={k: k for k in keys}, source=rows):
        key = tuple(group[name] for name in keys)
        found[key] = Quality(aucs.get(key, UNKNOWN.auc), group["_error"], group["_right"])
    return found
