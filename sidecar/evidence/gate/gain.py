"""The gate's check that a candidate's gain is still there on labels that no model shaped."""

from enum import StrEnum
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.verdict import Finding, some
from sidecar.evidence.measures.quality import are_probabilities, ranked
from sidecar.evidence.measures.strata import RECOMMENDATIONS
from sidecar.evidence.statistics import Estimate, difference
from sidecar.evidence.text import interval, number
from sidecar.terminal import counted


class Metric(StrEnum):
    """The ways in which two models can be compared. The values are written in the gate's JSON."""

    SQUARED_ERROR = "squared error"
    AUC = "AUC"
    ACCURACY = "accuracy"


# The SQL that scores one row under each metric. Higher is better, except for squared error.
_TERMS = {
    Metric.SQUARED_ERROR: "(score - value) ** 2",
    Metric.AUC: "auc",
    Metric.ACCURACY: "CASE WHEN text IS NOT NULL THEN recommended = text ELSE positive = (value = 1) END::INT",
}
_ROUNDING = 1e-12


def gain_not_independent(cohort: Cohort, candidate: str | None, baseline: str | None) -> Finding:
    if candidate is None or baseline is None:
        return Finding("not_applicable", "No --candidate and --baseline were given.")
    versions = [
        row["v"] for row in cohort.rows(f"SELECT DISTINCT model_version AS v FROM {RECOMMENDATIONS} ORDER BY v")
    ]
    if missing := [version for version in (candidate, baseline) if version not in versions]:
        return Finding(
            "block",
            f"Model version {' and '.join(missing)} scored no decision of this cohort, which has "
            f"{some(versions) or 'none'}. Check the name, or run it as a shadow first.",
        )
    cohort.database.execute(
        f"""CREATE OR REPLACE TEMP TABLE contest AS
            SELECT line, case_id, model_version = $candidate AS is_candidate, score, recommended,
                list_contains($positive::VARCHAR[], recommended) AS positive
            FROM {RECOMMENDATIONS} WHERE has_value AND model_version IN ($candidate, $baseline)""",
        {"candidate": candidate, "baseline": baseline, "positive": list(cohort.path.audit.positive_actions)},
    )
    if (metric := _metric(cohort)) is None:
        return Finding(
            "block",
            "The two cannot be compared: on labels with a value, each needs scores, or recommended actions that are "
            "the text values or are named in audit.positive_actions.",
        )
    shared = "SELECT line FROM contest GROUP BY line HAVING count(*) = 2"
    paired = cohort.one(f"SELECT EXISTS ({shared}) AS yes")["yes"]
    routine, independent = (_compare(cohort, reading, metric, paired) for reading in ("routine", "independent"))
    figures = {"metric": metric, "paired": paired, "routine": routine, "independent": independent}
    detail = (
        f"Gain of {candidate} over {baseline} in {metric}: {_say(routine, 'routine')}; "
        f"{_say(independent, 'independent')}. "
    )
    if not paired:
        detail += "They scored different decisions, so this holds only if the split was random. "
    least, gain = cohort.path.gate.min_independent, independent["gain"]
    if independent["cases"] < least or gain.low is None:
        advice = f"There are too few independent cases to tell (min_independent is {least:,}): review a blind sample."
        return Finding("block", detail + advice, figures)
    if gain.low > _ROUNDING:
        return Finding("pass", detail + "The gain holds on independent labels.", figures)
    if (routine["gain"].low or 0) > _ROUNDING:
        advice = "The gain is not confirmed: it may have learnt how routine labels are made, and not the outcome."
    else:
        advice = "No gain is shown on either."
    return Finding("block", f"{detail}{advice} Keep the baseline, or enlarge the blind sample.", figures)


def _metric(cohort: Cohort) -> Metric | None:
    found = cohort.one(
        """SELECT count(DISTINCT is_candidate) FILTER (score IS NOT NULL) = 2 AS scores,
           count(DISTINCT is_candidate) FILTER (recommended IS NOT NULL) = 2 AS choices FROM contest"""
    )
    if found["scores"] and cohort.values != "text":
        return Metric.SQUARED_ERROR if cohort.values == "number" or are_probabilities(cohort, "contest") else Metric.AUC
    if found["choices"] and (
        cohort.values == "text" or (cohort.values == "binary" and cohort.path.audit.positive_actions)
    ):
        return Metric.ACCURACY
    return None


def _compare(cohort: Cohort, reading: str, metric: Metric, paired: bool) -> dict[str, Any]:
    """Both models against one kind of reading, on the same labels if they have any in common."""
    text = f"{reading}.value ->> '$'" if cohort.values == "text" else "NULL::VARCHAR"
    usable = f"{_TERMS[metric]} IS NOT NULL" if metric != Metric.AUC else "score IS NOT NULL AND value IN (0, 1)"
    rows = f"""(
        FROM contest JOIN (
            SELECT line, as_number({reading}.value) AS value, {text} AS text,
                1 / coalesce({reading}.sample_probability, 1) AS weight
            FROM cohort WHERE {reading} IS NOT NULL) USING (line)
        WHERE {usable} QUALIFY count(*) OVER (PARTITION BY line) = {2 if paired else 1})"""
    weight = "weight"
    if metric == Metric.AUC:
        rows, weight = ranked(rows, ["is_candidate"]), "auc_weight"
    source = f"""(
        SELECT any_value(case_id) AS case_id, any_value({weight}) AS weight,
            any_value({_TERMS[metric]}) FILTER (is_candidate) AS candidate,
            any_value({_TERMS[metric]}) FILTER (NOT is_candidate) AS baseline
        FROM {rows} GROUP BY line)"""
    better, worse = ("baseline", "candidate") if metric == Metric.SQUARED_ERROR else ("candidate", "baseline")
    terms = {"candidate": "candidate", "baseline": "baseline", "gain": f"{better} - {worse}"}
    (found,) = cohort.ratios(means={name: (term, "weight") for name, term in terms.items()}, source=source)
    gain = found["gain"] if paired else difference(found[better], found[worse])
    return {
        "labels": found["rows"],
        "cases": min(found["candidate"].cases, found["baseline"].cases),
        "candidate": found["candidate"].value,
        "baseline": found["baseline"].value,
        "gain": Estimate(gain.value, gain.low, gain.high),
    }


def _say(found: dict[str, Any], kind: str) -> str:
    if found["gain"].value is None:
        return f"no {kind} labels to compare on"
    return (
        f"{interval(found['gain'])} on {found['labels']:,} {kind} labels ({counted(found['cases'], 'case')}; "
        f"{number(found['candidate'])} against {number(found['baseline'])})"
    )
