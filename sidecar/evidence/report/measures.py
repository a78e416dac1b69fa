"""The measures, as the report's charts and tables."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from sidecar.evidence.audit.matrix import Bounds
from sidecar.evidence.audit.tables import Digits, Section, Table
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.tables import MEANINGS, STATE_MEANINGS
from sidecar.evidence.report.plotting import Chart, dots, finish, panels
from sidecar.evidence.report.timeline import timeline
from sidecar.evidence.statistics import Estimate
from sidecar.evidence.text import fraction, interval, number

Measures = dict[str, Any]

_EVIDENCE = {"all": "all labels", "without_proxies": "without proxies", "independent_only": "independent alone"}


class Part(NamedTuple):
    """A section of the page, with the charts that stand above its tables."""

    section: Section
    charts: list[Chart]


def states_part(cohort: Cohort, measures: Measures) -> Part:
    over_time, cases = timeline(cohort), measures["state_cases"]
    rows = [[state, STATE_MEANINGS[state], count, cases[state]] for state, count in measures["states"].items() if count]
    tables = [Table(["state", "meaning", "labels", "cases"], rows), over_time.table()]
    return Part(Section("states", "", [], tables), [over_time.chart()])


def measure_parts(cohort: Cohort, measures: Measures) -> Iterator[Part]:
    yield _headline(measures)
    if measures["feedback_sensitivity"]["all"]["outcome_rate"].value is not None:
        yield _sensitivity(measures, cohort.values == "binary")
    if measures["overrides"]:
        yield Part(_overrides(measures), [])
    yield Part(_strata(measures), [])
    if measures["same_action_rate"]:
        yield Part(_same_rate(measures["same_action_rate"]), [])


def _headline(measures: Measures) -> Part:
    shares = [name for name in MEANINGS if name != "outcome_rate"]
    figure, (axes,) = panels(1, 0.27 * len(shares), left=3.3, right=0.4)
    dots(axes, "Share of", [MEANINGS[name] for name in shares], [measures[name] for name in shares])
    rows = [
        [name, meaning, measures[name], Digits(fraction(measures[name])), measures[name].cases]
        for name, meaning in MEANINGS.items()
    ]
    tables = [Table(["measure", "meaning", "value (95% interval)", "of", "cases"], rows)]
    tables.append(Table(["value", "labels", "cases"], [list(row.values()) for row in measures["text_values"]]))
    return Part(
        Section("headline", "", measures["notes"], tables), [finish(figure, "Each measure with its 95% interval.")]
    )


def _sensitivity(measures: Measures, binary: bool) -> Part:
    found, delta = measures["feedback_sensitivity"], measures["independent_sample_delta"]
    kinds, limits = [found[name] for name in _EVIDENCE], found["bounds"]
    notes = ["If these rows differ, what we believe depends on how the labels came to be observed."]
    bounds = Bounds(limits["low"], limits["high"]) if limits["low"] is not None and limits["without_value"] else None
    if bounds:
        notes.append(
            f"{limits['without_value']:,} mature labels have no value. Counting them, the outcome rate could be "
            f"anything from {number(bounds.low)} to {number(bounds.high)}."
        )
    if delta["pairs"]:
        gap = interval(Estimate(delta["value"], delta["low"], delta["high"]))
        notes.append(
            f"Where both exist ({delta['pairs']:,} pairs, {delta['cases']:,} cases), the routine reading minus the "
            f"independent one is {gap}. Unbiased routine labels would give 0."
        )
    aucs = [one["model_quality"].auc for one in kinds]
    figure, axes = panels(1 if aucs[0].value is None else 2, 0.95, left=1.5, right=0.4, gap=0.6)
    dots(axes[0], "Outcome rate", list(_EVIDENCE.values()), [one["outcome_rate"] for one in kinds], [bounds], binary)
    if len(axes) > 1:
        dots(axes[1], "The model's AUC (50% is guessing)", None, aucs)
    rows = [
        [
            name,
            one["count"],
            one["cases"],
            one["outcome_rate"],
            one["model_quality"].auc,
            one["model_quality"].squared_error,
        ]
        for name, one in zip(_EVIDENCE.values(), kinds, strict=True)
    ]
    table = Table(["evidence", "labels", "cases", "outcome rate", "AUC", "squared error"], rows)
    chart = finish(figure, "The same figures on three kinds of evidence. A pale bar allows for missing labels.")
    return Part(Section("sensitivity", "Do our own decisions shape the evidence?", notes, [table]), [chart])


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
        [_policy(row), row["score_band"], row["action"], *_counted(row["state"], row), row["model_quality"].auc.value]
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
