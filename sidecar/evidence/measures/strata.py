"""Comparisons of like with like: the cohort in strata, and models and policies at the same action rate."""

from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.quality import UNKNOWN, qualities
from sidecar.evidence.measures.shadows import shadows
from sidecar.evidence.measures.teams import number_teams, with_teams

_RANKED = "line, shared_case, has_value, value, stands_for"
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
        for one in _top(cohort, of_policies, list(policy), rate, actions)
    ]
    models = _top(cohort, _contenders(cohort), ["decisions_of", "model_version"], rate)
    return {"action_rate": rate, "models": models, "policies": policies}


def _contenders(cohort: Cohort) -> str:
    """A shadow may have scored only some decisions, so the live model is also judged on just those."""
    where = "mature AND model_version IS DISTINCT FROM live_version"
    scored = f"{shadows(cohort, where, 'model_version', 'event_time, score, recommended')} WHERE score IS NOT NULL"
    common = f"SELECT {_RANKED}, true AS allowed, model_version AS decisions_of"
    return f"""
        {common}, model_version, score FROM cohort WHERE mature AND model_version IS NOT NULL AND score IS NOT NULL
        UNION ALL {common}, model_version, score FROM {scored}
        UNION ALL {common}, live_version, live_score FROM {scored}
            AND live_version IS NOT NULL AND live_score IS NOT NULL"""


def _top(
    cohort: Cohort, rows: str, by: list[str], rate: float, parameters: dict[str, Any] | None = None
) -> list[dict[str, Any]]:
    """The figures of the highest scores in each group, among the rows that are `allowed`."""
    teams = number_teams(cohort, f"({rows})", by, parameters=parameters)
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE contenders AS
            SELECT team, allowed, score, {_RANKED} FROM {with_teams(f"({rows})", by)}""",
        parameters,
    )
    cohort.database.execute(_CUTS, {"rate": rate})
    unobserved = {"share_unobserved": "NOT has_value"}
    found = cohort.outcome_rates(unobserved, by={"team": "team"}, source=_TOP, weight="stands_for", once=True)
    cohort.database.execute("DROP TABLE contenders; DROP TABLE cuts")
    return [dict(zip(by, teams[one.pop("team")], strict=True)) | with_count(one) for one in found]
