"""Model quality: how well scores rank the values (AUC), and how near they come to them (squared error)."""

from collections.abc import Mapping

from msgspec import Struct

from sidecar.evidence.cohort import Cohort, Once, Within
from sidecar.evidence.measures import intervals
from sidecar.evidence.measures.teams import Key, number_teams, with_teams
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio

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


# Within each group `g`, the weighted mean of `auc` is the AUC and has DeLong's variance. So the AUC gets the same
# case-clustered interval as any other mean. `scored` has a `score`, a `value` of 0 or 1, and a `weight`.
_LEVELS = """
    CREATE OR REPLACE TEMP TABLE levels AS
    SELECT g, score, ones, zeros, sum(ones) OVER below - ones / 2 AS ones_below,
        sum(zeros) OVER below - zeros / 2 AS zeros_below
    FROM (SELECT g, score, sum(weight * value) AS ones, sum(weight * (1 - value)) AS zeros FROM scored GROUP BY ALL)
    WINDOW below AS (PARTITION BY g ORDER BY score ROWS UNBOUNDED PRECEDING)"""
_RANKED = """(
    SELECT scored.*, 2 * if(value = 1, zeros_below / all_zeros, 1 - ones_below / all_ones) - area AS auc,
        weight / if(value = 1, all_ones, all_zeros) AS auc_weight
    FROM scored JOIN levels USING (g, score) JOIN (
        SELECT g, fsum(ones) AS all_ones, fsum(zeros) AS all_zeros,
            fsum(ones * zeros_below) / all_ones / all_zeros AS area
        FROM levels GROUP BY g HAVING all_ones > 0 AND all_zeros > 0
    ) USING (g))"""


def are_probabilities(cohort: Cohort, source: str) -> bool:
    return bool(cohort.one(f"SELECT bool_and(score BETWEEN 0 AND 1) IS NOT FALSE AS yes FROM {source}")["yes"])


def qualities(
    cohort: Cohort, source: str, by: Mapping[str, str] | None = None, weight: str = "stands_for"
) -> dict[Key, Quality]:
    """The quality of `score` against `value`, or of `scores` against `value_text`, in each group that has both.

    A label has at most one row in each group of `source`.
    """
    is_text = cohort.values == "text"
    usable = "cardinality(scores) > 0 AND has_value" if is_text else "score IS NOT NULL AND value IS NOT NULL"
    groups = {f"k{i}": sql for i, sql in enumerate((by or {}).values())}
    keys = "".join(f"{sql} AS {name}, " for name, sql in groups.items())
    rows = f"(SELECT {keys} {weight} AS _weight, * FROM {source} WHERE {usable})"
    # A group whose scores never name a true class has scores for other classes, or spells them differently.
    named = "bool_or(map_contains(scores, value_text))" if is_text else "count(*) > 0"
    are_shares = f"bool_and({_ARE_SHARES if is_text else 'score BETWEEN 0 AND 1'}) AS are_shares"
    if not (teams := number_teams(cohort, rows, list(groups), are_shares, named)):
        return {}
    own = "line, scores, value_text" if is_text else "score, value"
    rows = f"(SELECT team, are_shares, shared_case, _weight AS weight, {own} FROM {with_teams(rows, list(groups))})"
    found = _of_categories(cohort, rows) if is_text else _of_numbers(cohort, rows)
    cohort.database.execute("DROP TABLE teams; DROP TABLE IF EXISTS scored; DROP TABLE IF EXISTS levels")
    return {teams[team]: quality for team, quality in found.items()}


def _of_numbers(cohort: Cohort, rows: str) -> dict[int, Quality]:
    if cohort.values == "number":
        return _with_errors(cohort, rows, {}, Within("(score - value) ** 2", "weight"))
    aucs = _aucs(cohort, f"SELECT *, team AS g FROM {rows}", once=True)
    error = Within("CASE WHEN are_shares THEN (score - value) * (score - value) END", "weight", (0, 1))
    return _with_errors(cohort, "scored", aucs, error)


def _of_categories(cohort: Cohort, rows: str) -> dict[int, Quality]:
    # A class that a recommendation leaves out, as in a list of the top few, has the lowest score.
    against_rest = f"""
        SELECT team, team * {_MOST_CLASSES} + place AS g, coalesce(shared_case, line) AS shared_case, weight,
            coalesce(scores[class], if(are_shares, 0, '-inf'::DOUBLE)) AS score, (value_text = class)::INT AS value
        FROM {rows}, (
            SELECT value_text AS class, row_number() OVER (ORDER BY count(*) DESC, value_text) - 1 AS place
            FROM cohort WHERE value_text IS NOT NULL GROUP BY value_text QUALIFY place < {_MOST_CLASSES})
        WHERE value_text IS NOT NULL"""
    error = Within(f"CASE WHEN are_shares THEN {_BRIER} END", "weight", (0, 2))
    return _with_errors(cohort, rows, _aucs(cohort, against_rest, once="marked"), error, right=_RIGHT)


def _aucs(cohort: Cohort, scored: str, once: Once) -> dict[int, Estimate]:
    """By team. It makes the table `scored` from that query."""
    cohort.database.execute(f"CREATE OR REPLACE TEMP TABLE scored AS {scored}; {_LEVELS}")
    terms = {
        name: (f"CASE WHEN {among} THEN auc END", "auc_weight")
        for name, among in (("both", "true"), ("ones", "value = 1"), ("zeros", "value = 0"))
    }
    return {
        group["team"]: intervals.auc(group["both"], group["ones"], group["zeros"])
        for group in cohort.sums(terms, by={"team": "team"}, source=_RANKED, once=once)
    }


def _with_errors(
    cohort: Cohort, rows: str, aucs: dict[int, Estimate], error: Within, right: str | None = None
) -> dict[int, Quality]:
    shares = {"right": (right, "weight")} if right else {}
    return {
        group["team"]: Quality(aucs.get(group["team"], UNKNOWN.auc), group["error"], group.get("right", NOTHING))
        for group in cohort.ratios(shares, {"error": error}, by={"team": "team"}, source=rows, once=True)
    }
