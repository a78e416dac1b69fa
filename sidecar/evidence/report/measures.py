"""The measures, as the report's charts and tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from msgspec.structs import astuple

from sidecar.evidence.audit.matrix import Bounds
from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.audit.tables import Section, Table
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.tables import MEANINGS, STATE_MEANINGS
from sidecar.evidence.report.plotting import Chart, dots, finish, label, panels
from sidecar.evidence.report.timeline import timeline
from sidecar.evidence.statistics import Estimate, Ratio
from sidecar.evidence.text import duration

Measures = dict[str, Any]

_MODELS = 12
_EVIDENCE = {"all": "all labels", "without_proxies": "without proxies", "independent_only": "independent alone"}


class Part(NamedTuple):
    """A section of the page, with the charts that stand above its tables."""

    section: Section
    charts: list[Chart]
    status: str | None = None
    """With a status, which may be empty, the whole part is folded away behind its title and that status."""


def measure_parts(cohort: Cohort, measures: Measures) -> Iterator[Part]:
    if measures["feedback_sensitivity"]["all"]["outcome_rate"].value is not None:
        yield _sensitivity(measures, cohort.values == "binary")
    if measures["by_model"]:
        yield _models(measures["by_model"])
    yield _states(cohort, measures)
    yield _headline(measures)
    if measures["independent_sample_delta"]["settled"]["pairs"]:
        yield Part(_deltas(measures["independent_sample_delta"]["settled"]), [], "")
    if measures["maturity"]:
        yield Part(_maturity(measures["maturity"]), [], "")
    if measures["overrides"]:
        yield Part(_overrides(measures), [], "")
    yield Part(_strata(measures), [], "")
    if measures["same_action_rate"]:
        yield Part(_same_rate(measures["same_action_rate"]), [], "")


def _states(cohort: Cohort, measures: Measures) -> Part:
    over_time, cases = timeline(cohort), measures["state_cases"]
    rows = [[state, STATE_MEANINGS[state], count, cases[state]] for state, count in measures["states"].items() if count]
    tables = [Table(["state", "meaning", "labels", "cases"], rows, "What each state means"), over_time.table()]
    return Part(Section("states", "How the labels were observed", measures["notes"], tables), [over_time.chart()])


def _headline(measures: Measures) -> Part:
    shares = [name for name in MEANINGS if name != "outcome_rate"]
    figure, (axes,) = panels(1, 0.27 * len(shares), left=3.3, right=0.4)
    dots(axes, "Share of", [MEANINGS[name] for name in shares], [measures[name] for name in shares])
    rows = [[name, meaning, measures[name], measures[name].cases] for name, meaning in MEANINGS.items()]
    tables = [Table(["measure", "meaning", "value (95% interval)", "cases"], rows)]
    columns = ("value", "count", "cases", "share")
    values = [[row[column] for column in columns] for row in measures["text_values"]]
    tables.append(Table(["value", "labels", "cases", "share"], values))
    chart = finish(figure, "Each measure with its 95% interval.")
    return Part(Section("headline", "Coverage and overrides", [], tables), [chart], "")


def _sensitivity(measures: Measures, binary: bool) -> Part:
    found, corrected = measures["feedback_sensitivity"], measures["corrected_outcome_rate"]
    notes = ["If these rows differ, what we believe depends on how the labels came to be observed."]
    rows: list[list[Any]] = [
        [name, *(found[key][part] for part in ("count", "cases", "outcome_rate"))] for key, name in _EVIDENCE.items()
    ]
    if corrected.value is not None:
        rows.append(["corrected", "", corrected.cases, corrected])
        notes[0] += " The corrected rate is the best estimate: it joins the independent sample with all other labels."
    limits = found["bounds"]
    bounds = Bounds(limits["low"], limits["high"]) if limits["low"] is not None and limits["without_value"] else None
    if bounds:
        blind = found["independent_only"]["outcome_rate"] if corrected.value is None else corrected
        differ = measures["independent_sample_delta"]["settled"]["differ"]
        notes.append(_about_bounds(bounds, limits["without_value"], blind, differ))
    figure, (axes,) = panels(1, 0.27 * len(rows) + 0.1, left=2.1, right=0.4)
    dots(axes, "Outcome rate", [row[0] for row in rows], [row[-1] for row in rows], [bounds], binary)
    chart = finish(figure, "A line is a 95% interval." + (" The pale bar shows those bounds." if bounds else ""))
    table = Table(["evidence", "labels", "cases", "outcome rate"], rows)
    return Part(Section("sensitivity", "Do our own decisions shape the evidence?", notes, [table]), [chart])


def _about_bounds(bounds: Bounds, missing: int, blind: Ratio, differ: Ratio) -> str:
    low, high = (
        rounded(Estimate(end, bounds.low, bounds.high), percent=True, interval=False) for end in astuple(bounds)
    )
    words = (
        f"{missing:,} mature labels have no value. Whatever they were, the rate is from {low} to {high}, if every "
        "other label is right."
    )
    if blind.value is None or bounds.low <= blind.value <= bounds.high:
        return words
    outside = f"{words} The independent estimate lies outside those bounds"
    if differ.value:
        share = rounded(differ, percent=True, interval=False)
        return f"{outside}, and routine readings differ from independent ones on {share} of the labels that have both."
    return f"{outside}: by chance, or because routine labels are wrong, or the reviewed cases are unlike the rest."


def _models(models: list[dict[str, Any]]) -> Part:
    rows, drawn = [], []
    for one in sorted(models, key=lambda one: -one["decisions"]):
        name = f"{one['model']} {one['model_version']}" + ("" if one["live"] else " (shadow)")
        drawn.append((label(name, 30), one["independent_quality"].auc, one["model_quality"].auc))
        for evidence, labels, quality in (
            ("independent", one["independent_labels"], one["independent_quality"]),
            ("all labels", one["labels"], one["model_quality"]),
        ):
            accuracy = quality.accuracy if quality.accuracy.cases else ""
            if labels or evidence != "independent":
                rows.append([name, one["decisions"], evidence, labels, quality.auc, quality.squared_error, accuracy])
    names, *aucs = zip(*drawn[:_MODELS], strict=True)
    titled = zip(("AUC on independent evidence", "AUC on all labels"), aucs, strict=True)
    charts = []
    if shown := [(title, figures) for title, figures in titled if any(one.value is not None for one in figures)]:
        figure, axes = panels(len(shown), 0.27 * len(names) + 0.1, left=2.1, right=0.4, gap=0.6)
        for at, (title, figures) in enumerate(shown):
            dots(axes[at], title, None if at else names, figures)
        charts.append(
            finish(figure, "50% is guessing. Versions that scored different decisions faced different cases.")
        )
    table = Table(["model", "decisions", "evidence", "labels", "AUC", "squared error", "accuracy"], rows)
    return Part(Section("models", "By model version", [], [table]), charts)


def _deltas(delta: dict[str, Any]) -> Section:
    named = [("all", delta), *((f"action {row['action']}", row) for row in delta["by_action"])]
    named += [(f"{row['attribute']} {row['subgroup']}", row) for row in delta["by_subgroup"]]
    rows = [[name, r["pairs"], r["cases"], Estimate(r["value"], r["low"], r["high"]), r["differ"]] for name, r in named]
    note = "The routine reading minus the independent one, on labels that have both. Unbiased readings would give 0."
    table = Table(["among", "pairs", "cases", "delta", "share that differ"], rows)
    return Section("deltas", "Routine readings against independent ones", [note], [table])


def _maturity(sources: list[dict[str, Any]]) -> Section:
    late = [
        [
            one["source"],
            one["outcomes"],
            one["cases"],
            duration(one["horizon_seconds"]),
            one["after_window"] if one["windowed"] else "not windowed",
        ]
        for one in sources
    ]
    ages = [
        [one["source"], duration(row["age_seconds"]), row["share"], row["recorded"]]
        for one in sources
        for row in one["by_age"]
        if row["share"].value
    ]
    note = (
        "Shares are of the outcomes that come within the horizon, for decisions that are at least that old. An outcome "
        "after the window is missing from its label."
    )
    tables = [
        Table(["source", "outcomes", "cases", "horizon", "after the window"], late),
        Table(["source", "by age", "had happened", "had been recorded"], ages),
    ]
    return Section("maturity", "How soon outcomes come", [note], tables)


def _counted(name: str, row: dict[str, Any]) -> list[object]:
    return [name, row["count"], row["cases"], row["outcome_rate"]]


def _overrides(measures: Measures) -> Section:
    rows = [_counted("(not overridden)", measures["followed"])]
    rows += [_counted(row["reason"] or "(no reason given)", row) for row in measures["overrides"]]
    note = "People choose when to override, so a difference here is not the effect of overriding."
    return Section("overrides", "Overrides", [note], [Table(["reason", "labels", "cases", "outcome rate"], rows)])


def _model(row: dict[str, Any]) -> str:
    shared = f", where {row['decisions_of']} also scored" if row["decisions_of"] != row["model_version"] else ""
    return f"model {row['model_version']}{shared}"


def _policy(row: dict[str, Any]) -> str:
    return f"{row['policy_id']} {row['policy_version']}" if row["policy_version"] else "(none)"


def _strata(measures: Measures) -> Section:
    rows = [
        [_policy(row), row["score_band"], row["action"], *_counted(row["state"], row), row["model_quality"].auc]
        for row in sorted(measures["stratified"], key=lambda row: -row["count"])
    ]
    table = Table(["policy", "score", "action", "state", "labels", "cases", "outcome rate", "AUC"], rows)
    return Section("strata", "By policy, score and action", ["A change in this mix can pass for a gain."], [table])


def _same_rate(same: dict[str, Any]) -> Section:
    named = [(_model(row), row) for row in same["models"]]
    named += [(f"policy {_policy(row)}", row) for row in same["policies"]]
    rows = [[*_counted(name, row), row["share_unobserved"]] for name, row in named]
    note = (
        f"Each takes its top {same['action_rate']:.1%} by score. A higher outcome rate counts as a gain only if no "
        "more of its choices went unobserved."
    )
    table = Table(["chosen by", "labels", "cases", "outcome rate", "unobserved"], rows)
    return Section("same_rate", "At the same action rate", [note], [table])
