"""Comparisons of like with like: the cohort in strata, and models and policies at the same action rate."""

from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities
from sidecar.evidence.measures.said import said

_SAID = said(
    "shared_case, has_value, value, stands_for, model_version AS live_version, score AS live_score",
    "model_version, score, recommended, true AS live, decision_time AS event_time",
    "o.model_version, o.score, o.recommended, false, o.event_time",
    "PARTITION BY line, model_version ORDER BY live DESC, event_time, score, recommended",
    where="mature",
)
_RANKED = "line, shared_case, has_value, value, stands_for"
# A shadow may have scored only some decisions, so the live model is also judged on just those.
_CONTENDERS = f"""
    SELECT {_RANKED}, true AS allowed, model_version AS decisions_of,
        if(as_live, live_version, model_version) AS version, if(as_live, live_score, score) AS score
    FROM {_SAID} AS said, (VALUES (false), (true)) AS sides(as_live)
    WHERE said.score IS NOT NULL AND NOT (as_live AND (live OR live_version IS NULL OR live_score IS NULL))"""
# The lowest score that still gets a place, and how many places are left for it. Only its ties need to be ranked.
_CUTS = """
    CREATE OR REPLACE TEMP TABLE cuts AS
    SELECT team, min(score) AS cut, arg_min(places - above, score) AS places FROM (
        SELECT team, score, sum(size) OVER (PARTITION BY team ORDER BY score DESC ROWS UNBOUNDED PRECEDING) - size
            AS above
        FROM (SELECT team, score, count(*) AS size FROM contenders WHERE allowed GROUP BY ALL)
    ) JOIN (SELECT team, round($rate * count(*)) AS places FROM contenders GROUP BY ALL) USING (team)
    WHERE above < places GROUP BY ALL"""
_TOP = """(
    FROM contenders JOIN cuts USING (team) WHERE allowed AND score > cut
    UNION ALL BY NAME
    FROM (FROM contenders JOIN cuts USING (team) WHERE allowed AND score = cut)
    JOIN (SELECT line, decision_id FROM cohort) USING (line)
    QUALIFY row_number() OVER (PARTITION BY team ORDER BY md5(decision_id), line) <= places)"""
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
    own = cohort.ratios({"own_action_rate": acted}, by=policy, source=scored, parameters=actions, once=True)
    enough = [one for one in own if one["rows"] >= cohort.path.gate.min_group] or own
    rate = min((one["own_action_rate"].value for one in enough if one["own_action_rate"].value), default=None)
    if rate is None:
        return None

    rates = {(one["policy_id"], one["policy_version"]): one["own_action_rate"] for one in own}
    of_policies = f"SELECT {_RANKED}, {acted} AS allowed, score, policy_id, policy_version FROM {scored}"
    policies = [
        one | {"own_action_rate": rates[one["policy_id"], one["policy_version"]]}
        for one in _top(cohort, of_policies, policy, rate, actions)
    ]
    models = _top(cohort, _CONTENDERS, {"decisions_of": "decisions_of", "model_version": "version"}, rate)
    return {"action_rate": rate, "models": models, "policies": policies}


def _top(
    cohort: Cohort, rows: str, by: dict[str, str], rate: float, parameters: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """The figures of the highest scores in each group, among the rows that are `allowed`."""
    database, keys = cohort.database, ", ".join(by.values())
    team = "{" + ", ".join(f"{name}: {sql}" for name, sql in by.items()) + "}"
    database.execute(
        f"CREATE OR REPLACE TEMP TABLE contenders AS SELECT * EXCLUDE ({keys}), {team} AS team FROM ({rows})",
        parameters,
    )
    database.execute(_CUTS, {"rate": rate})
    found = cohort.outcome_rates(
        {"share_unobserved": "NOT has_value"},
        by={name: f"team.{name}" for name in by},
        source=_TOP,
        weight="stands_for",
        once=True,
    )
    database.execute("DROP TABLE contenders; DROP TABLE cuts")
    return [with_count(one) for one in found]
