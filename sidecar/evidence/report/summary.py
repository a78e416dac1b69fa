"""The findings that the report leads with, each a sentence or two from the best evidence that there is."""

from collections.abc import Iterator
from enum import IntEnum, auto
from typing import Any, NamedTuple

from sidecar.evidence.audit.flow.disparity import critical_value
from sidecar.evidence.audit.flow.run import FlowAudit
from sidecar.evidence.audit.flow.tables import no_disparity_note
from sidecar.evidence.audit.notions import Gap
from sidecar.evidence.audit.population import name_of
from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.audit.run import Audit
from sidecar.evidence.audit.tables import measure_name, short
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.statistics import Estimate, Ratio, Z
from sidecar.terminal import counted

MOST = 5
_CUT_OFF = 0.05
"""A window that surely cuts off more than this share of a source's outcomes is worth a finding."""
_ERRORS = ("fpr", "fnr")


class Rank(IntEnum):
    """The kinds of finding, the most important first."""

    RATE = auto()
    MODELS = auto()
    ERRORS = auto()
    WINDOW = auto()
    CHOICES = auto()
    FEATURES = auto()
    NOTHING = auto()


class Finding(NamedTuple):
    rank: Rank
    lead: str
    """The finding itself, which is set in bold."""
    rest: str = ""


def _percent(figure: Ratio | Estimate, interval: bool = False) -> str:
    return rounded(figure, percent=True, interval=interval)


def of_measures(cohort: Cohort, measures: dict[str, Any]) -> Iterator[Finding]:
    yield from _outcome_rate(cohort, measures)
    yield from _models(measures["by_model"])
    for row in measures["maturity"]:
        if row["windowed"] and (row["after_window"].low or 0) > _CUT_OFF:
            lead = (
                f"The window cuts off {_percent(row['after_window'], True)} of the outcomes of {short(row['source'])}."
            )
            yield Finding(Rank.WINDOW, lead, "They came too late to count.")


def _outcome_rate(cohort: Cohort, measures: dict[str, Any]) -> Iterator[Finding]:
    binary, found = cohort.values == "binary", measures["feedback_sensitivity"]
    corrected, reviewed = measures["corrected_outcome_rate"], found["independent_only"]
    what = f"The {'rate' if binary else 'mean'} of {short(cohort.scope.target)}"
    (routine,) = cohort.outcome_rates(
        source="(SELECT case_id, value FROM cohort WHERE observation_state IN ('exposed', 'proxy') AND has_value)"
    )
    usual = routine["outcome_rate"]
    said = rounded(usual, percent=binary, interval=False)
    beside = f" Routine labels cover {counted(routine['rows'], 'decision')}, and say {said}."
    beside = "" if usual.value is None else beside

    def say(figure: Ratio) -> str:
        return rounded(figure, percent=binary)

    if corrected.value is not None:
        rest = f"That is for all mature decisions, from independent evidence on {counted(reviewed['cases'], 'case')}."
        yield Finding(Rank.RATE, f"{what} is {say(corrected)}.", rest + beside)
    elif reviewed["outcome_rate"].value is not None:
        cases = counted(reviewed["cases"], "case")
        rest = "They are too few, or too narrowly chosen, to stand for all decisions."
        lead = f"{what} is {say(reviewed['outcome_rate'])} in the {cases} with independent evidence."
        yield Finding(Rank.RATE, lead, rest + beside)
    elif not reviewed["count"] and found["all"]["count"]:
        rate = found["all"]["outcome_rate"]
        known = "" if rate.value is None else f"{what} is {say(rate)} among those with a value. "
        rest = f"{known}They may only echo our own choices: draw a blind review with sidecar sample."
        yield Finding(Rank.RATE, "Nothing independent has checked these labels.", rest)


def _models(rows: list[dict[str, Any]]) -> Iterator[Finding]:
    """The live versions, if one is no better than guessing or is far behind another."""
    live = [row for row in rows if row["live"]]
    independent = bool(live) and all(row["independent_quality"].auc.low is not None for row in live)
    key = "independent_quality" if independent else "model_quality"
    aucs = sorted(((row[key].auc, row) for row in live if row[key].auc.low is not None), key=lambda one: one[0].value)
    if not aucs:
        return
    (worst, loser), (best, winner) = aucs[0], aucs[-1]
    names = [short(f"{row['model']} {row['model_version']}") for row in (loser, winner)]
    basis = "independent evidence" if independent else "all labels with a value"
    if worst.high < best.low:
        lead = f"The live model {names[0]} has an AUC of {rounded(worst)}, and {names[1]} has {rounded(best)}."
        yield Finding(Rank.MODELS, lead, f"That is on {basis}, each for the decisions that it scored.")
    elif worst.low <= 0.5 <= worst.high < 0.6:
        lead = f"The live model {names[0]} is little or no better than guessing."
        yield Finding(Rank.MODELS, lead, f"Its AUC is {rounded(worst)}, on {basis}.")


def _stands_out(gap: Gap, comparisons: int) -> bool:
    """Whether a gap is clear even as the widest of so many."""
    value, low, high = gap.gap.value, gap.gap.low, gap.gap.high
    if gap.verdict not in ("gap", "gap_among_labelled") or value is None or low is None or high is None:
        return False
    return abs(value) > (value - low if value > 0 else high - value) * critical_value(comparisons) / Z


def of_audit(audit: Audit) -> Iterator[Finding]:
    """The widest clear gap in each kind of error and in who is chosen, and a feature that gives the group away."""
    gaps = [*audit.notions["benchmark_test"].gaps, *audit.notions["equalized_odds"].gaps]
    gaps, by = [gap for gap in gaps if gap.verdict != "too_few"], f"By {short(', '.join(audit.by))}"
    if not gaps:
        yield Finding(Rank.NOTHING, f"{by}, there are not two groups large enough to compare.")
        return
    clear = [gap for gap in gaps if _stands_out(gap, len(gaps))]
    for measure in (*_ERRORS, "positive_rate"):
        if found := [gap for gap in clear if gap.measure == measure]:
            yield _of_gap(audit, by, max(found, key=lambda one: (one.verdict == "gap", abs(one.gap.value or 0))))
    if not any(gap.measure in _ERRORS for gap in clear):
        errors = [gap for gap in gaps if gap.measure in _ERRORS]
        if not errors or any(gap.verdict in ("cannot_tell", "gap_among_labelled") for gap in errors):
            yield Finding(Rank.NOTHING, f"{by}, too many labels lack a value to say who bears the errors.")
        else:
            rest = f"{_basis(audit)} A gap that is smaller than the intervals would not show."
            yield Finding(Rank.NOTHING, f"{by}, no gap in the error rates stands out from chance.", rest)
    if proxies := audit.notions["process_fairness"].details.get("proxies"):
        others = f"So do {len(proxies) - 1:,} more. " if len(proxies) > 1 else ""
        lead = f"The logged feature {short(proxies[0])} reveals the {short(', '.join(audit.by))}."
        yield Finding(Rank.FEATURES, lead, f"{others}The log does not show whether the model uses it.")


def _basis(audit: Audit) -> str:
    if audit.evidence == "independent":
        return "That is on independent evidence."
    return "That takes every label to be right, though routine ones may echo the choice."


def _of_gap(audit: Audit, by: str, gap: Gap) -> Finding:
    keys = gap.group, audit.reference or {}
    ours, theirs = (short(name_of(key)) for key in keys)
    figures = f"is {_percent(gap.figure, True)} for {ours}, and {_percent(gap.reference, True)} for {theirs}."
    if gap.measure not in _ERRORS:
        return Finding(Rank.CHOICES, f"{by}, the share given {short(' or '.join(audit.positive_actions))} {figures}")
    rest = _basis(audit)
    beside = [getattr(one.routine, gap.measure, None) for key in keys for one in audit.groups if one.group == key]
    if all(one and one.value is not None for one in beside):
        rest += " Routine readings say {} and {}.".format(*map(_percent, filter(None, beside)))
    rest += "" if gap.verdict == "gap" else " Missing labels could close the gap."
    return Finding(Rank.ERRORS, f"{by}, the {measure_name(gap.measure)} {figures}", rest)


def of_flow(audit: FlowAudit) -> Iterator[Finding]:
    yield from (Finding(Rank.ERRORS, note) for note in no_disparity_note(audit))
    for one in audit.findings:
        lead, stop, rest = short(one.detail, 600).partition(". ")
        rank = Rank.ERRORS if one.kind in ("disparity", "false_positives") else Rank.FEATURES
        yield Finding(rank, lead + stop.strip(), rest)
