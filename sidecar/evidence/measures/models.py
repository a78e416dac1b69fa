"""Quality by model version, live or shadow. A figure of all versions together can hide one that has failed."""

from datetime import timedelta
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities

_KEY = {"model": "model", "model_version": "model_version"}
_LABEL = "line, case_id, has_value, value, value_text, stands_for, independent, independent_weight"
# A score that the policy did not use may have been made with knowledge of the answer.
_SAID = f"""
    CREATE OR REPLACE TEMP TABLE said AS
    FROM (
        SELECT {_LABEL}, model, model_version, score, scores, true AS live, false AS late, decision_time AS time
        FROM cohort WHERE model_version IS NOT NULL
        UNION ALL
        SELECT {_LABEL}, o.model, o.model_version, o.score, o.scores, false,
            coalesce(o.recorded_time > greatest(first_outcome, decision_time + to_microseconds($wait))
                AND first_outcome IS NOT NULL, false), o.event_time
        FROM (SELECT {_LABEL}, decision_time, unnest(other_recommendations) AS o,
                  list_min([one.recorded_time FOR one IN outcomes]) AS first_outcome FROM cohort)
        WHERE o.variant IS NULL)
    QUALIFY row_number() OVER (PARTITION BY line, model, model_version ORDER BY live DESC, late, time, score) = 1"""


def independent_evidence(source: str) -> str:
    """The rows that have a value and an independent reading, with that reading and its weight in place of the value."""
    return f"""(
        SELECT * REPLACE (as_number(independent.value) AS value, as_text(independent.value) AS value_text,
            independent_weight AS stands_for)
        FROM {source} WHERE has_value AND independent IS NOT NULL)"""


def by_model(cohort: Cohort) -> list[dict[str, Any]]:
    """A row for each version, with its quality on all labels and on independent evidence alone."""
    cohort.database.execute(_SAID, {"wait": cohort.path.link_wait // timedelta(microseconds=1)})
    in_time = "(FROM said WHERE NOT late)"
    on_all, on_independent = (qualities(cohort, rows, _KEY) for rows in (in_time, independent_evidence(in_time)))
    rows = cohort.rows(
        """SELECT model, model_version, count(*) AS decisions, count(DISTINCT case_id) AS cases,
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
