"""The measures as tables for people, each with what it means."""

from collections.abc import Iterator, Sequence
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import Estimate
from sidecar.evidence.text import fraction, interval, number, paragraph, table
from sidecar.rules.codes import ObservationState
from sidecar.terminal import counted

_MOST_ROWS = 30
MEANINGS = {
    "loop_coverage": "mature labels that have a value",
    "policy_traceability": "outcomes that reached a traceable label",
    "observation_state_coverage": "labels whose state is known",
    "censored_outcome_rate": "mature labels hidden by our own action",
    "outcome_rate": "mean value, where there is one",
    "override_rate": "actions that differ from the policy's choice",
    "disagreement_rate": "actions that differ from the model's advice",
}
STATE_MEANINGS: dict[str, str] = {
    ObservationState.IMMATURE: "its window is open, or a record or feed is awaited",
    ObservationState.UNKNOWN: "a gap leaves its value in doubt",
    ObservationState.ADJUDICATED: "settled by a review",
    ObservationState.INDEPENDENT: "observed without sight of the model's output",
    ObservationState.CENSORED: "our action hid the outcome",
    ObservationState.EXPOSED: "observed after our action had its effect",
    ObservationState.PROXY: "read from a stand-in",
    ObservationState.UNOBSERVED: "nothing was reported",
}
_EVIDENCE = {"all": "all labels", "without_proxies": "without proxies", "independent_only": "independent alone"}


def describe(cohort: Cohort, measures: dict[str, Any]) -> str:
    blocks = [
        paragraph(f"{cohort.scope.describe()}: {counted(cohort.size, 'decision')} in {counted(cohort.cases, 'case')}.")
    ]
    blocks += map(paragraph, measures["notes"])
    if cohort.size:
        for section in (_headline, _sensitivity, _overrides, _strata, _reweighted):
            blocks += section(measures)
    return "\n\n".join(blocks)


def _table(headers: Sequence[str], rows: list[list[Any]]) -> str:
    """A table of the rows with the highest counts in the column `labels`, in their original order."""
    at = headers.index("labels")
    kept = sorted(sorted(range(len(rows)), key=lambda i: -rows[i][at])[:_MOST_ROWS])
    more = f"\n{len(rows) - len(kept):,} smaller rows are in --json." if len(rows) > len(kept) else ""
    return table(headers, [rows[i] for i in kept]) + more


def _headline(measures: dict[str, Any]) -> Iterator[str]:
    counts, cases = measures["states"], measures["state_cases"]
    rows = [[state, count, cases[state], STATE_MEANINGS[state]] for state, count in counts.items() if count]
    yield table(["state", "labels", "cases", "meaning"], rows)
    rows = [[n, measures[n], fraction(measures[n]), measures[n].cases, meaning] for n, meaning in MEANINGS.items()]
    yield table(["measure", "value (95% interval)", "of", "cases", "meaning"], rows)
    if measures["text_values"]:
        yield _table(["value", "labels", "cases"], [list(row.values()) for row in measures["text_values"]])


def _sensitivity(measures: dict[str, Any]) -> Iterator[str]:
    found = measures["feedback_sensitivity"]
    if not found["all"]["count"]:
        return
    yield paragraph(
        "Feedback sensitivity. If these rows differ, the figures depend on how the labels were observed. "
        "AUC is 0.5 for a model that guesses and 1 for a perfect one; a lower squared error is better."
    )
    rows = []
    for name, title in _EVIDENCE.items():
        one, quality = found[name], found[name]["model_quality"]
        rows.append([title, one["count"], one["cases"], one["outcome_rate"], quality.auc, quality.squared_error])
    yield table(["evidence", "labels", "cases", "outcome rate", "AUC", "squared error"], rows)
    if (bounds := found["bounds"])["low"] is not None and bounds["without_value"]:
        yield paragraph(
            f"Whatever the {bounds['without_value']:,} mature labels without a value really were, the outcome rate "
            f"is from {number(bounds['low'])} to {number(bounds['high'])}."
        )
    if (delta := measures["independent_sample_delta"])["pairs"]:
        text = f"Independent sample delta: routine minus independent readings is {_delta(delta)}."
        if 0 < delta["settled"]["pairs"] < delta["pairs"]:
            text += f" On mature, traceable labels alone it is {_delta(delta['settled'])}."
        yield paragraph(text + " Away from 0, routine labels are biased.")


def _delta(delta: dict[str, Any]) -> str:
    figure = interval(Estimate(delta["value"], delta["low"], delta["high"]))
    return f"{figure}, on {counted(delta['pairs'], 'pair')} in {counted(delta['cases'], 'case')}"


def _overrides(measures: dict[str, Any]) -> Iterator[str]:
    if measures["overrides"]:
        yield paragraph("Overrides, and what came of them. People choose when to override, so a gap is not an effect.")
        groups = [*measures["overrides"], measures["followed"] | {"reason": "(the policy was followed)"}]
        rows = [[g["reason"] or "(none given)", g["count"], g["cases"], g["outcome_rate"]] for g in groups]
        yield _table(["reason", "labels", "cases", "outcome rate"], rows)


def _policy(row: dict[str, Any]) -> str | None:
    return row["policy_version"] and f"{row['policy_id']} {row['policy_version']}"


def _model(row: dict[str, Any]) -> str:
    version, pool = row["model_version"], row["decisions_of"]
    return f"model {version}" + ("" if version == pool else f", where {pool} also scored")


def _strata(measures: dict[str, Any]) -> Iterator[str]:
    yield paragraph("Strata. Compare within a row's band and action: a change in the mix can pass for a gain.")
    rows = [
        [
            *(_policy(row), row["score_band"], row["action"], row["state"], row["count"], row["cases"]),
            *(row["outcome_rate"], row["model_quality"].auc.value, row["share_unobserved"].value),
        ]
        for row in measures["stratified"]
    ]
    yield _table(["policy", "score", "action", "state", "labels", "cases", "outcome rate", "AUC", "unobserved"], rows)
    if not (same := measures["same_action_rate"]):
        yield paragraph(
            "Nothing is compared at the same action rate: that takes mature labels with scores, "
            "and the path's audit.positive_actions or the target's censored_by."
        )
        return
    yield paragraph(
        f"At the same action rate: each acts on its top {same['action_rate']:.1%} by score. A higher outcome rate is "
        "a gain only if the share unobserved has not risen with it."
    )
    named = [(_model(row), row) for row in same["models"]]
    named += [(f"policy {_policy(row)}", row) for row in same["policies"]]
    rows = [[name, r["count"], r["cases"], r["outcome_rate"], r["share_unobserved"]] for name, r in named]
    yield _table(["chosen by", "labels", "cases", "outcome rate", "unobserved"], rows)


def _reweighted(measures: dict[str, Any]) -> Iterator[str]:
    if found := measures["reweighted"]:
        yield paragraph(
            f"Under the target policy, from {counted(found['labels'], 'label')} in {counted(found['cases'], 'case')}. "
            f"Reweighting was approved by {found['approved_by']}."
        )
        rows = [
            ["ipw", found["ipw_interval"], "the outcome rate it would have had"],
            ["snipw", found["snipw_interval"], "the same with weights scaled to 1: steadier, slightly biased"],
            ["effective_n", f"{found['effective_n']:,.0f}", "equally weighted cases that would tell as much"],
        ]
        yield table(["estimate", "value (95% interval)", "meaning"], rows)
        if found["warning"]:
            yield paragraph("Warning. " + found["warning"])
