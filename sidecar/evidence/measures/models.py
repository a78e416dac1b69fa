"""Quality by model version, live or shadow. A figure of all versions together can hide one that has failed."""

from datetime import timedelta
from typing import Any

from sidecar.evidence.cohort import CASES, Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities
from sidecar.evidence.measures.said import said

_KEY = {"model": "model", "model_version": "model_version"}
# A score that the policy did not use may have been made with knowledge of the answer.
_SAID = said(
    """shared_case, has_value, value, value_text, stands_for, independent_weight,
        CASE WHEN independent IS NOT NULL THEN {'value': independent.value} END AS independent""",
    "model, model_version, score, scores, true AS live, false AS late, decision_time AS time",
    """o.model, o.model_version, o.score, o.scores, false,
        coalesce(o.recorded_time > decision_time + to_microseconds($wait)
            AND o.recorded_time > list_min([one.recorded_time FOR one IN outcomes]), false), o.event_time""",
    "PARTITION BY line, model, model_version ORDER BY live DESC, late, time, score",
)


def independent_evidence(source: str) -> str:
    """The rows that have a value and an independent reading, with that reading and its weight in place of the value."""
    return f"""(
        SELECT * REPLACE (as_number(independent.value) AS value, as_text(independent.value) AS value_text,
            independent_weight AS stands_for)
        FROM {source} WHERE has_value AND independent IS NOT NULL)"""


def by_model(cohort: Cohort) -> list[dict[str, Any]]:
    """A row for each version, with its quality on all labels and on independent evidence alone."""
    wait = {"wait": cohort.path.link_wait // timedelta(microseconds=1)}
    cohort.database.execute(f"CREATE OR REPLACE TEMP TABLE said AS SELECT * EXCLUDE (time) FROM {_SAID}", wait)
    in_time = "(FROM said WHERE NOT late)"
    on_all, on_independent = (qualities(cohort, rows, _KEY) for rows in (in_time, independent_evidence(in_time)))
    rows = cohort.rows(
        f"""SELECT model, model_version, count(*) AS decisions, {CASES} AS cases,
               count(*) FILTER (live) AS live, count(*) FILTER (late) AS scored_late,
               count(*) FILTER (has_value AND NOT late) AS labels,
               count(independent) FILTER (has_value AND NOT late) AS independent_labels
           FROM said GROUP BY ALL ORDER BY model, model_version"""
    )
    cohort.database.execute("DROP TABLE said")
    for row in rows:
        key = row["model"], row["model_version"]
        row |= {"model_quality": on_all.get(key, UNKNOWN), "independent_quality": on_independent.get(key, UNKNOWN)}
    return rows
