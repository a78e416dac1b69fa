"""Quality by model version, live or shadow. A figure of all versions together can hide one that has failed."""

from typing import Any

from sidecar.evidence.cohort import CASES, Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities
from sidecar.evidence.measures.shadows import OF_LABEL, shadows

_KEY = {"model": "model", "model_version": "model_version"}
_SAID = f"{OF_LABEL}, model, model_version, score, scores"
_NOT_THE_LIVE_ONE = "NOT of_live_model OR model_version IS DISTINCT FROM live_version"


def independent_evidence(source: str) -> str:
    """The rows that have a value and an independent reading, with that reading and its weight in place of the value."""
    return f"""(
        SELECT * REPLACE (as_number(independent.value) AS value, as_text(independent.value) AS value_text,
            independent_weight AS stands_for)
        FROM {source} WHERE has_value AND independent IS NOT NULL)"""


def by_model(cohort: Cohort) -> list[dict[str, Any]]:
    """A row for each version, with its quality on all labels and on independent evidence alone."""
    said = f"""(
        SELECT {_SAID}, true AS live, false AS late,
            CASE WHEN independent IS NOT NULL THEN {{'value': independent.value}} END AS independent
        FROM cohort WHERE model_version IS NOT NULL
        UNION ALL
        SELECT {_SAID}, false, late, independent
        FROM {shadows(cohort, _NOT_THE_LIVE_ONE, "model, model_version", "late, event_time, score")})"""
    in_time = f"(FROM {said} WHERE NOT late)"
    on_all, on_independent = (qualities(cohort, rows, _KEY) for rows in (in_time, independent_evidence(in_time)))
    rows = cohort.rows(
        f"""SELECT model, model_version, count(*) AS decisions, {CASES} AS cases,
               count(*) FILTER (live) AS live, count(*) FILTER (late) AS scored_late,
               count(*) FILTER (has_value AND NOT late) AS labels,
               count(independent) FILTER (has_value AND NOT late) AS independent_labels
           FROM {said} GROUP BY ALL ORDER BY model, model_version"""
    )
    for row in rows:
        key = row["model"], row["model_version"]
        row |= {"model_quality": on_all.get(key, UNKNOWN), "independent_quality": on_independent.get(key, UNKNOWN)}
    return rows
