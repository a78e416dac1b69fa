"""The independent sample delta: how far routine readings are from independent ones, on labels that have both."""

from collections.abc import Mapping
from typing import Any

from sidecar.evidence import statistics
from sidecar.evidence.cohort import Cohort

_MOST_GROUPS = 200
"""The most actions, and the most subgroups, that are listed. Both can be free text."""
PAIRS = """(
    SELECT * REPLACE (independent_weight AS weight), said - found AS gap,
        coalesce(abs(gap) > 1e-9 * abs(found), as_text(routine.value) IS DISTINCT FROM as_text(independent.value))
            AS differ
    FROM (SELECT *, as_number(routine.value) AS said, as_number(independent.value) AS found FROM cohort
          WHERE routine IS NOT NULL AND independent IS NOT NULL))"""
_BY_ATTRIBUTE = """(
    SELECT *, entry.key AS attribute, entry.value AS subgroup
    FROM (SELECT *, unnest(attribute_entries) AS entry FROM {})
    WHERE list_contains($attributes::VARCHAR[], attribute) AND subgroup IS NOT NULL)"""


def deltas(cohort: Cohort) -> dict[str, Any]:
    """The delta of all the pairs, and in `settled` that of those whose label has a value."""
    narrow = "shared_case, has_value, action, attribute_entries, said, found, gap, differ, weight"
    cohort.database.execute(f"CREATE OR REPLACE TEMP TABLE both_readings AS SELECT {narrow} FROM {PAIRS}")
    whole = settled = _with_groups(cohort, "both_readings")
    if cohort.rows("FROM both_readings WHERE NOT has_value LIMIT 1"):
        settled = _with_groups(cohort, "(FROM both_readings WHERE has_value)")
    cohort.database.execute("DROP TABLE both_readings")
    return whole | {"settled": settled}


def _with_groups(cohort: Cohort, pairs: str) -> dict[str, Any]:
    """The delta, and the same again in `by_action` and `by_subgroup`.

    Errors in opposite directions cancel in the whole, but show in the groups and in the share that `differ`.
    """
    attributes, confidence = {"attributes": list(cohort.path.attributes)}, statistics.CONFIDENCE
    subgroup = {"attribute": "attribute", "subgroup": "subgroup"}
    (whole,) = delta_by(cohort, pairs, {}, confidence)
    whole |= {"by_action": [], "by_subgroup": []}
    if whole["pairs"]:
        whole["by_action"] = _largest(delta_by(cohort, pairs, {"action": "action"}, confidence))
    if whole["pairs"] and cohort.path.attributes:
        whole["by_subgroup"] = _largest(delta_by(cohort, _BY_ATTRIBUTE.format(pairs), subgroup, confidence, attributes))
    return whole


def _largest(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [rows[i] for i in sorted(sorted(range(len(rows)), key=lambda i: -rows[i]["pairs"])[:_MOST_GROUPS])]


def delta_by(
    cohort: Cohort, pairs: str, by: Mapping[str, str], confidence: float, parameters: Mapping[str, Any] | None = None
) -> list[dict[str, Any]]:
    binary = cohort.one(f"SELECT bool_and(said IN (0, 1) AND found IN (0, 1)) AS yes FROM {pairs}", parameters)["yes"]
    limits = (-1, 1) if binary and cohort.values == "binary" else None
    terms = {"gap": ("gap", "weight"), "differ": ("differ", "weight")}
    groups = cohort.sums(terms, by=by, source=pairs, parameters=parameters, once=True)
    rows = []
    for group in groups:
        gap = statistics.within(group["gap"], limits, confidence)
        rows.append(
            {name: group[name] for name in by}
            | {"pairs": group["rows"], "cases": group["cases"], "value": gap.value, "low": gap.low, "high": gap.high}
            | {"differ": statistics.within(group["differ"], (0, 1), confidence)}
        )
    return rows
