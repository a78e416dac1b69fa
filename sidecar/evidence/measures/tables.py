"""The measures as tables for people, each with what it means."""

from collections.abc import Iterator, Sequence
from typing import Any

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import Estimate
from sidecar.evidence.text import duration, fraction, interval, number, paragraph, table
from sidecar.rules.codes import ObservationState
from sidecar.terminal import counted

_MOST_ROWS = 30
MEANINGS = {
    "loop_coverage": "mature labels that have a value",
    "policy_traceability": "outcomes that reached a traceable label",
    "observation_state_coverage": "labels whose state is known",
    "censored_outcome_rate": "mature labels hidden by our own action",
    "outcome_rate": "weighted mean value, where there is one",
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
    if cohort.age:
        blocks.append(paragraph(f"Each label is judged on its first {duration(cohort.age.total_seconds())} alone."))
    blocks += map(paragraph, measures["notes"])
    if cohort.size:
        for section in (_headline, _reweighted, _sensitivity, _deltas, _models, _maturity, _overrides, _strata):
            blocks += section(measures)
    return "\n\n".join(blocks)


def _table(headers: Sequence[str], rows: list[list[Any]], count: str = "labels") -> str:
    """A table of the rows with the highest counts in the column `count`, in their original order."""
    at = headers.index(count)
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
        yield _table(["value", "labels", "cases", "share"], [list(row.values()) for row in measures["text_values"]])
    if (corrected := measures["corrected_outcome_rate"]).value is not None:
        yield paragraph(
            f"Corrected outcome rate: {interval(corrected)}. It stands for all {number(corrected.denominator)} mature "
            f"labels, censored ones included, and rests on independent reviews of {counted(corrected.cases, 'case')}. "
            "Where it differs from outcome_rate, believe this one."
        )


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
        first = quality.accuracy if measures["text_values"] else one["outcome_rate"]
        rows.append([title, one["count"], one["cases"], first, quality.auc, quality.squared_error])
    yield table(
        [
            "evidence",
            "labels",
            "cases",
            "accuracy" if measures["text_values"] else "outcome rate",
            "AUC",
            "squared error",
        ],
        rows,
    )
    if (bounds := found["bounds"])["low"] is not None and bounds["without_value"]:
        yield paragraph(
            f"Whatever the {bounds['without_value']:,} mature labels without a value really were, the outcome rate "
            f"is from {number(bounds['low'])} to {number(bounds['high'])}, provided that the other labels are right."
        )


def _deltas(measures: dict[str, Any]) -> Iterator[str]:
    whole = measures["independent_sample_delta"]
    if not whole["pairs"]:
        return
    text = (
        "Independent sample delta: the routine reading minus the independent one, on labels that have both. Away from "
        "0, routine labels are biased. Opposite errors cancel in the first row, but not in the share that differ."
    )
    delta = whole["settled"] if whole["settled"]["pairs"] else whole
    if left := whole["pairs"] - delta["pairs"]:
        text += f" It leaves out {counted(left, 'pair')} on labels that are immature or have a gap."
    yield paragraph(text)
    named = [("all", delta)]
    named += [(f"action {row['action']}", row) for row in delta["by_action"] if len(delta["by_action"]) > 1]
    named += [(f"{row['attribute']} {row['subgroup']}", row) for row in delta["by_subgroup"]]
    rows = [[name, r["pairs"], r["cases"], Estimate(r["value"], r["low"], r["high"]), r["differ"]] for name, r in named]
    yield _table(["among", "pairs", "cases", "delta", "share that differ"], rows, "pairs")


def _models(measures: dict[str, Any]) -> Iterator[str]:
    rows, categories = [], bool(measures["text_values"])
    for one in measures["by_model"]:
        name = f"{one['model']} {one['model_version']}" + ("" if one["live"] else " (shadow)")
        for evidence, labels, quality in (
            ("all", one["labels"], one["model_quality"]),
            ("independent", one["independent_labels"], one["independent_quality"]),
        ):
            if labels or evidence == "all":
                figures = [quality.auc, quality.squared_error, *[quality.accuracy] * categories]
                rows.append([name, one["decisions"], one["cases"], evidence, labels, *figures])
    if rows:
        yield paragraph("By model version. Versions that scored different decisions faced different cases.")
        headers = ["model", "decisions", "cases", "evidence", "labels", "AUC", "squared error"]
        yield _table(headers + ["accuracy"] * categories, rows)


def _maturity(measures: dict[str, Any]) -> Iterator[str]:
    rows = []
    for one in measures["maturity"]:
        if one["outcomes"] and all(row["share"].value is not None for row in one["by_age"]):
            ages = [(row["share"].value, row["age_seconds"]) for row in one["by_age"]] + [(1, one["horizon_seconds"])]
            by = [duration(next(age for share, age in ages if share >= part)) for part in (0.5, 0.9, 0.99)]
            cut_off = one["after_window"] if one["windowed"] else "(not windowed)"
            rows.append([one["source"], one["outcomes"], one["cases"], duration(one["horizon_seconds"]), *by, cut_off])
    if rows:
        yield paragraph(
            "Maturity: how soon after the decision each source's outcomes happen, of those that come within the "
            "horizon. Outcomes after the window are missing from the labels."
        )
        yield table(["source", "outcomes", "cases", "horizon", "50% by", "90% by", "99% by", "after the window"], rows)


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
            f"Under another policy ({found['policy']}), from {counted(found['labels'], 'label')} in "
            f"{counted(found['cases'], 'case')}. Reweighting was approved by {found['approved_by']}."
        )
        rows = [
            ["ipw", found["ipw_interval"], "outcomes for each decision; a censored one adds none"],
            ["snipw", found["snipw_interval"], "the same with weights scaled to 1: steadier, slightly biased"],
            ["doubly_robust", found["doubly_robust_interval"], "the same, helped by rates for each action and band"],
            ["rate_in_view", found["rate_in_view_interval"], "the rate among those that it would not censor"],
            ["share_censored", found["share_censored"], "decisions whose outcome it would hide"],
            ["effective_n", f"{found['effective_n']:,.0f}", "equally weighted cases that would tell as much"],
        ]
        yield table(["estimate", "value (95% interval)", "meaning"], rows)
        if found["warning"]:
            yield paragraph("Warning. " + found["warning"])
