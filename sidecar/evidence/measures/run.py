"""The measures of a cohort: how far is the evidence shaped by our own decisions?"""

from pathlib import Path
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.quality import UNKNOWN, are_probabilities, qualities
from sidecar.evidence.measures.reweighting import reweighted
from sidecar.evidence.measures.strata import same_action_rate, stratified, with_count
from sidecar.evidence.measures.traceability import policy_traceability
from sidecar.evidence.statistics import Ratio
from sidecar.rules.ledger import STATES

FORMAT = 1
_MOST_LISTED = 100
"""The most override reasons or text values that are listed. Both can be free text."""
_SHARES = {
    "loop_coverage": "CASE WHEN mature THEN has_value END",
    "observation_state_coverage": "observation_state <> 'unknown'",
    "censored_outcome_rate": "CASE WHEN mature THEN observation_state = 'censored' END",
    "override_rate": "overridden",
    "disagreement_rate": "CASE WHEN recommended IS NOT NULL THEN disagrees END",
}
_EVIDENCE = {
    "all": "(FROM cohort WHERE has_value)",
    "without_proxies": "(FROM cohort WHERE has_value AND observation_state <> 'proxy')",
    # An adjudicator who saw the model's output settles the label, but is no independent evidence.
    "independent_only": """(
        SELECT case_id, score, if([r FOR r IN readings IF r.source = cohort.source][1].saw_model_output IS TRUE,
            as_number(independent.value), value) AS value
        FROM cohort WHERE has_value AND independent IS NOT NULL)""",
}


def headline(cohort: Cohort) -> dict[str, Ratio]:
    """The measures that are a single ratio."""
    (found,) = cohort.outcome_rates(_SHARES)
    found["policy_traceability"] = policy_traceability(cohort)
    return {name: found[name] for name in ("policy_traceability", "outcome_rate", *_SHARES)}


def measure(cohort: Cohort, target_policy: Path | None = None) -> dict[str, Any]:
    estimate = reweighted(cohort, target_policy) if target_policy else None
    states = {one["state"]: one for one in cohort.ratios(by={"state": "observation_state"})}
    return {
        "format": FORMAT,
        "cohort": cohort.scope,
        "decisions": cohort.size,
        "cases": cohort.cases,
        "states": {state: states.get(state, {}).get("rows", 0) for state in STATES},
        "state_cases": {state: states.get(state, {}).get("cases", 0) for state in STATES},
        **headline(cohort),
        "text_values": _text_values(cohort),
        "stratified": stratified(cohort),
        "same_action_rate": same_action_rate(cohort),
        "overrides": _overrides(cohort),
        "followed": _followed(cohort),
        "independent_sample_delta": _delta(cohort, "true") | {"settled": _delta(cohort, "has_value")},
        "feedback_sensitivity": _sensitivity(cohort),
        "reweighted": estimate,
        "notes": _notes(cohort),
    }


def _text_values(cohort: Cohort) -> list[dict[str, Any]]:
    return cohort.rows(
        f"""SELECT value_text AS value, count(*) AS count, count(DISTINCT case_id) AS cases FROM cohort
            WHERE value_text IS NOT NULL GROUP BY value_text ORDER BY 2 DESC, 1 LIMIT {_MOST_LISTED}"""
    )


def _overrides(cohort: Cohort) -> list[dict[str, Any]]:
    source = f"""(
        WITH overrides AS (SELECT case_id, value, last_action.reason AS reason FROM cohort WHERE overridden),
        common AS (SELECT reason FROM overrides WHERE reason IS NOT NULL
                   GROUP BY reason ORDER BY count(*) DESC, reason LIMIT {_MOST_LISTED})
        SELECT case_id, value, if(reason NOT IN (FROM common), '(other reasons)', reason) AS reason FROM overrides)"""
    groups = cohort.outcome_rates(by={"reason": "reason"}, source=source)
    return sorted(map(with_count, groups), key=lambda group: -group["count"])


def _followed(cohort: Cohort) -> dict[str, Any]:
    """A selection that defers to a person can be neither followed nor overridden."""
    source = "(FROM cohort WHERE NOT overridden AND NOT list_contains($defers::VARCHAR[], selected))"
    return with_count(cohort.outcome_rates(source=source, parameters={"defers": list(cohort.path.defers)})[0])


def _delta(cohort: Cohort, condition: str) -> dict[str, Any]:
    gap = "as_number(routine.value) - as_number(independent.value)"
    weight = "1 / coalesce(independent.sample_probability, 1)"
    source = f"(FROM cohort WHERE {condition} AND {gap} IS NOT NULL)"
    (found,) = cohort.ratios(means={"delta": (gap, weight)}, source=source)
    delta = found["delta"]
    return {"pairs": found["rows"], "cases": found["cases"], "value": delta.value, "low": delta.low, "high": delta.high}


def _sensitivity(cohort: Cohort) -> dict[str, Any]:
    result: dict[str, Any] = {
        name: with_count(cohort.outcome_rates(source=source)[0])
        | {"model_quality": qualities(cohort, source).get((), UNKNOWN)}
        for name, source in _EVIDENCE.items()
    }
    errors = "(score - coalesce(value, 0)) ** 2, (score - coalesce(value, 1)) ** 2"
    binary = cohort.values == "binary"
    brier = binary and are_probabilities(cohort, "cohort")
    result["bounds"] = cohort.one(
        f"""SELECT count(*) FILTER (NOT has_value) AS without_value,
                avg(coalesce(value, 0)) FILTER ({binary}) AS low, avg(coalesce(value, 1)) FILTER ({binary}) AS high,
                avg(least({errors})) FILTER ({brier}) AS squared_error_low,
                avg(greatest({errors})) FILTER ({brier}) AS squared_error_high
            FROM cohort WHERE mature"""
    )
    return result


def _notes(cohort: Cohort) -> list[str]:
    """Say why a figure is missing."""
    if not cohort.size:
        return ["The cohort is empty: no label of this path and target was decided in the period and recorded by then."]
    found = cohort.one(
        """SELECT count(*) FILTER (has_value) AS valued, count(DISTINCT value) AS kinds, min(value) AS value,
           count(score) AS scores, count(independent) AS independent FROM cohort"""
    )
    notes = []
    if cohort.wrong_type:
        notes.append(f"The values of {cohort.wrong_type:,} labels do not fit the target's type, {cohort.target.type}.")
    if cohort.unrevised:
        notes.append(f"The rules have changed, and {cohort.unrevised:,} decisions still follow the old ones.")
    if not found["valued"]:
        notes.append("No label has a value, so there is no outcome rate and no model quality.")
    elif cohort.values == "text":
        notes.append("Values include text, so there is no outcome rate, model quality or bound. They are with_count.")
    elif cohort.values == "number":
        notes.append("Values are not all 0 or 1, so the outcome rate is their mean, and there is no AUC or bound.")
    elif found["kinds"] == 1:
        notes.append(f"Every value is {found['value']:g}: with one class only, there is no AUC.")
    if not found["scores"]:
        notes.append("No label has a score, so there is no model quality.")
    elif cohort.values == "binary" and not are_probabilities(cohort, "cohort"):
        notes.append("Scores are not all from 0 to 1, so there is no squared error.")
    if not found["independent"]:
        notes.append("No label has an independent reading, so nothing checks the routine ones.")
    return notes + [f"No label has the attribute {name}." for name in absent_attributes(cohort)]


def absent_attributes(cohort: Cohort) -> list[str]:
    found = {row["name"] for row in cohort.rows("SELECT DISTINCT unnest(map_keys(attributes)) AS name FROM cohort")}
    return [name for name in cohort.path.attributes if name not in found]
