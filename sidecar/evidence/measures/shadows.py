"""What other model versions said of each decision, beside the recommendation that the policy used."""

from datetime import timedelta

from sidecar.evidence.cohort import Cohort

OF_LABEL = "line, shared_case, has_value, value, value_text, stands_for, independent_weight"
# A variant is a score for some other input, such as a twin, and is left out.
# A score that the policy did not use may have been made with knowledge of the answer, and is then `late`.
_SHADOWS = f"""
    CREATE TEMP TABLE IF NOT EXISTS shadows AS
    SELECT * EXCLUDE (o, decision_time, first_outcome, live_model),
        o.model, o.model_version, o.score, o.scores, o.recommended,
        o.model IS NOT DISTINCT FROM live_model AS of_live_model,
        o.event_time, coalesce(o.recorded_time > decision_time + to_microseconds($wait)
            AND o.recorded_time > first_outcome, false) AS late
    FROM (
        SELECT {OF_LABEL}, mature, decision_time, first_outcome,
            CASE WHEN independent IS NOT NULL THEN {{'value': independent.value}} END AS independent,
            model AS live_model, model_version AS live_version, score AS live_score,
            CASE WHEN len(other_recommendations) < 2 THEN false ELSE len(other_recommendations)
                > list_unique([coalesce(o.variant, '') || o.model_version FOR o IN other_recommendations])
            END AS repeats,
            unnest(other_recommendations) AS o
        FROM cohort)
    WHERE o.variant IS NULL"""


def shadows(cohort: Cohort, where: str, key: str, order: str) -> str:
    """SQL for the shadows that meet `where`. Of those with one `key` on a decision, it takes the first by `order`.

    The key includes the model version. Ranking is slow, so it sees only decisions on which a version spoke twice.
    """
    cohort.database.execute(_SHADOWS, {"wait": cohort.path.link_wait // timedelta(microseconds=1)})
    return f"""(
        FROM shadows WHERE NOT repeats AND ({where}) UNION ALL
        FROM shadows WHERE repeats AND ({where})
        QUALIFY row_number() OVER (PARTITION BY line, {key} ORDER BY {order}) = 1)"""
