"""Comparisons of like with like: the cohort in strata, and models and policies at the same action rate."""

from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities

_LABEL = "line, decision_id, case_id, mature, has_value, value, stands_for"
_ALL_RECOMMENDATIONS = f"""(
    SELECT {_LABEL}, model_version, score, recommended, true AS live, decision_time AS event_time
    FROM cohort WHERE model_version IS NOT NULL
    UNION ALL
    SELECT {_LABEL}, o.model_version, o.score, o.recommended, false, o.event_time
    FROM (SELECT {_LABEL}, unnest(other_recommendations) AS o FROM cohort) WHERE o.variant IS NULL
)"""
RECOMMENDATIONS = f"""(
    FROM {_ALL_RECOMMENDATIONS} QUALIFY row_number() OVER
    (PARTITION BY line, model_version ORDER BY live DESC, event_time, score, recommended) = 1
)"""
"""What each model version said of each decision: the one that the policy used, or else its first.

A variant is a score for some other input, such as a twin, and is left out.
"""
# A shadow may have scored only some decisions, so the live model is also judged on just those.
_CONTENDERS = f"""(
    WITH said AS (
        SELECT {_LABEL}, model_version, score, live FROM {RECOMMENDATIONS}
        WHERE mature AND score IS NOT NULL)
    SELECT *, model_version AS decisions_of FROM said
    UNION ALL
    SELECT used.*, shadow.model_version FROM said used JOIN said shadow USING (line)
    WHERE used.live AND NOT shadow.live
)"""
_STRATUM = {
    "policy_id": "policy_id",
    "policy_version": "policy_version",
    "score_band": "band",
    "action": "action",
    "state": "observation_state",
}
# The drawn labels of these states have no undrawn ones beside them in their stratum.
_WEIGHT_IN_STATE = "if(observation_state IN ('adjudicated', 'independent'), weight, stands_for)"
_UNOBSERVED = {"share_unobserved": "CASE WHEN mature THEN NOT has_value END"}


def stratified(cohort: Cohort) -> list[dict[str, Any]]:
    quality = qualities(cohort, "cohort", _STRATUM, _WEIGHT_IN_STATE)
    rows = []
    for group in cohort.outcome_rates(_UNOBSERVED, by=_STRATUM, weight=_WEIGHT_IN_STATE):
        key = tuple(group[name] for name in _STRATUM)
        band = None if group["score_band"] is None else cohort.bands[group["score_band"]]
        rows.append(with_count(group) | {"score_band": band, "model_quality": quality.get(key, UNKNOWN)})
    return rows


def with_count(group: dict[str, Any]) -> dict[str, Any]:
    return {"count" if name == "rows" else name: value for name, value in group.items()}


def same_action_rate(cohort: Cohort) -> dict[str, Any] | None:
    """Give each model and policy the same share of the mature decisions to act on, its highest scores first.

    The share is the lowest that any policy version acted on. Labels with no value stay in the selection, so cases
    that age out show as unobserved and do not raise the rate. None when nothing says which actions spend attention.
    """
    positive, censoring = cohort.path.audit.positive_actions, cohort.target.censored_by
    if not (positive or censoring):
        return None
    acted = f"{'' if positive else 'NOT '}list_contains($actions, action)"
    actions = {"actions": list(positive or censoring)}
    policy = {"policy_id": "policy_id", "policy_version": "policy_version"}
    scored = "(FROM cohort WHERE mature AND score IS NOT NULL AND action IS NOT NULL AND policy_version IS NOT NULL)"
    own = cohort.ratios({"own_action_rate": acted}, by=policy, source=scored, parameters=actions)
    enough = [one for one in own if one["rows"] >= cohort.path.gate.min_group] or own
    rate = min((one["own_action_rate"].value for one in enough if one["own_action_rate"].value), default=None)
    if rate is None:
        return None

    def top(source: str, by: dict[str, str], allowed: str, **parameters: Any) -> list[dict[str, Any]]:
        group = ", ".join(by)
        chosen = f"""(
            SELECT case_id, mature, has_value, value, stands_for, {group}, {allowed} AS allowed FROM {source}
            QUALIFY allowed AND
                row_number() OVER (PARTITION BY {group} ORDER BY allowed DESC, score DESC, md5(decision_id), line)
                <= round($rate * count(*) OVER (PARTITION BY {group})))"""
        parameters["rate"] = rate
        found = cohort.outcome_rates(_UNOBSERVED, by=by, source=chosen, weight="stands_for", parameters=parameters)
        return [with_count(one) for one in found]

    rates = {(one["policy_id"], one["policy_version"]): one["own_action_rate"] for one in own}
    policies = [
        one | {"own_action_rate": rates[one["policy_id"], one["policy_version"]]}
        for one in top(scored, policy, acted, **actions)
    ]
    models = top(_CONTENDERS, {"decisions_of": "decisions_of", "model_version": "model_version"}, "true")
    return {"action_rate": rate, "models": models, "policies": policies}
