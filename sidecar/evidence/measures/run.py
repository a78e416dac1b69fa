"""The measures of a cohort: how far is the evidence shaped by our own decisions?"""

from typing import Any

from sidecar.evidence.cohort import CASES, Cohort
from sidecar.evidence.measures.corrected import corrected_outcome_rate
from sidecar.evidence.measures.delta import deltas
from sidecar.evidence.measures.maturity import maturity
from sidecar.evidence.measures.models import by_model, independent_evidence
from sidecar.evidence.measures.other_policy import OtherPolicy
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
    # A drawn label that would otherwise have been a proxy stands for the proxies, which are left out here.
    "without_proxies": """(SELECT * REPLACE (if(routine.kind = 'proxy', weight, stands_for) AS stands_for)
        FROM cohort WHERE has_value AND observation_state <> 'proxy')""",
    "independent_only": independent_evidence("cohort"),
}


def headline(cohort: Cohort) -> dict[str, Ratio]:
    """The measures that are a single ratio."""
    (found,) = cohort.outcome_rates(_SHARES, weight="stands_for")
    found["policy_traceability"] = policy_traceability(cohort)
    return {name: found[name] for name in ("policy_traceability", "outcome_rate", *_SHARES)}


def measure(cohort: Cohort, target_policy: OtherPolicy | None = None) -> dict[str, Any]:
    estimate = reweighted(cohort, target_policy) if target_policy else None
    corrected, models = corrected_outcome_rate(cohort), by_model(cohort)
    states = {one["state"]: one for one in cohort.ratios(by={"state": "observation_state"})}
    return {
        "format": FORMAT,
        "cohort": cohort.scope,
        "at_age_seconds": cohort.age and cohort.age.total_seconds(),
        "decisions": cohort.size,
        "cases": cohort.cases,
        "states": {state: states.get(state, {}).get("rows", 0) for state in STATES},
        "state_cases": {state: states.get(state, {}).get("cases", 0) for state in STATES},
        **headline(cohort),
        "corrected_outcome_rate": corrected.rate,
        "sampling": cohort.sampling,
        "by_model": models,
        "maturity": maturity(cohort),
        "text_values": _text_values(cohort),
        "stratified": stratified(cohort),
        "same_action_rate": same_action_rate(cohort),
        "overrides": _overrides(cohort),
        "followed": _followed(cohort),
        "independent_sample_delta": deltas(cohort),
        "feedback_sensitivity": _sensitivity(cohort),
        "reweighted": estimate,
        "notes": [*_notes(cohort, models), *cohort.sampling.notes(), *filter(None, [corrected.note])],
    }


def _text_values(cohort: Cohort) -> list[dict[str, Any]]:
    rows = cohort.rows(
        f"""SELECT value_text AS value, count(*) AS count, {CASES} AS cases FROM cohort
            WHERE value_text IS NOT NULL GROUP BY value_text ORDER BY 2 DESC, 1 LIMIT {_MOST_LISTED}"""
    )
    if not rows:
        return []
    values = {f"v{i}": row["value"] for i, row in enumerate(rows)}
    shares = {name: (f"value_text = ${name}", "stands_for") for name in values}
    (found,) = cohort.ratios(shares, parameters=values)
    return [row | {"share": found[name]} for name, row in zip(values, rows, strict=True)]


def _overrides(cohort: Cohort) -> list[dict[str, Any]]:
    source = f"""(
        WITH overrides AS (
            SELECT shared_case, value, stands_for, action_reason AS reason FROM cohort WHERE overridden),
        common AS (SELECT reason FROM overrides WHERE reason IS NOT NULL
                   GROUP BY reason ORDER BY count(*) DESC, reason LIMIT {_MOST_LISTED})
        SELECT * REPLACE (if(reason NOT IN (FROM common), '(other reasons)', reason) AS reason) FROM overrides)"""
    groups = cohort.outcome_rates(by={"reason": "reason"}, source=source, weight="stands_for", once=True)
    return sorted(map(with_count, groups), key=lambda group: -group["count"])


def _followed(cohort: Cohort) -> dict[str, Any]:
    """A selection that defers to a person can be neither followed nor overridden."""
    source = "(FROM cohort WHERE NOT overridden AND NOT list_contains($defers::VARCHAR[], selected))"
    defers = {"defers": list(cohort.path.defers)}
    return with_count(cohort.outcome_rates(source=source, weight="stands_for", parameters=defers, once=True)[0])


def _sensitivity(cohort: Cohort) -> dict[str, Any]:
    result: dict[str, Any] = {
        name: with_count(cohort.outcome_rates(source=source, weight="stands_for", once=True)[0])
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


def _notes(cohort: Cohort, models: list[dict[str, Any]]) -> list[str]:
    """Say why a figure is missing."""
    if not cohort.size:
        return ["The cohort is empty: no label of this path and target was decided in the period and recorded by then."]
    found = cohort.one(
        """SELECT count(*) FILTER (has_value) AS valued, count(DISTINCT value) AS kinds, min(value) AS value,
           count(score) AS scores, count(scores) AS by_class, count(independent) AS independent,
           bool_or(map_contains(scores, value_text)) AS named,
           count(*) FILTER (source IS NOT NULL AND NOT has_value) AS derived FROM cohort"""
    )
    notes = []
    if cohort.wrong_type:
        notes.append(f"The values of {cohort.wrong_type:,} labels do not fit the target's type, {cohort.target.type}.")
    if cohort.unrevised:
        notes.append(f"The rules have changed, and {cohort.unrevised:,} decisions still follow the old ones.")
    if not found["valued"]:
        notes.append("No label has a value, so there is no outcome rate and no model quality.")
    elif cohort.values == "text":
        notes.append("Values include text, so there is no outcome rate or bound. Each value's share is given.")
    elif cohort.values == "number":
        notes.append("Values are not all 0 or 1, so the outcome rate is their mean, and there is no AUC or bound.")
    elif found["kinds"] == 1:
        notes.append(f"Every value is {found['value']:g}: with one class only, there is no AUC.")
    if found["derived"]:
        notes.append(f"{found['derived']:,} labels have only a model's word for their value, and count as having none.")
    if late := sum(row["scored_late"] for row in models):
        notes.append(f"{late:,} scores were recorded after an outcome of their label, and are left out of by_model.")
    if cohort.values == "text":
        if not found["by_class"]:
            notes.append("No live recommendation has `scores` by class, which a category's model quality needs.")
        elif found["named"] is False:
            notes.append("The classes in `scores` match no label's value, so there is no model quality.")
    elif not found["scores"]:
        notes.append("No label has a score, so there is no model quality.")
    elif cohort.values == "binary" and not are_probabilities(cohort, "cohort"):
        notes.append("Scores are not all from 0 to 1, so there is no squared error.")
    if not found["independent"]:
        notes.append("No label has an independent reading, so nothing checks the routine ones.")
    return notes + [f"No label has the attribute {name}." for name in absent_attributes(cohort)]


def absent_attributes(cohort: Cohort) -> list[str]:
    names = "SELECT DISTINCT unnest([entry.key FOR entry IN attribute_entries]) AS name FROM cohort"
    found = {row["name"] for row in cohort.rows(names)}
    return [name for name in cohort.path.attributes if name not in found]
