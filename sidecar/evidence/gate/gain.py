"""The gate's check that a candidate's gain is there on labels that no model shaped."""

from typing import Any, NamedTuple

import numpy as np

from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.balance import check_balance
from sidecar.evidence.gate.chance import FEW_CASES
from sidecar.evidence.gate.contest import Contest, Unfair
from sidecar.evidence.gate.sequence import Labelled, Metric, compare
from sidecar.evidence.gate.verdict import Finding, some
from sidecar.evidence.statistics import Estimate
from sidecar.evidence.text import interval, number
from sidecar.terminal import counted

_ROUNDING = 1e-12


class Obstacle(NamedTuple):
    """Why some labels do not confirm a gain."""

    says: str
    is_no_gain: bool = False
    """The labels are enough to judge by, and the gain's sequence is not above 0."""


def obstacle(metric: Metric, candidate: Labelled, baseline: Labelled, binary: bool, least: int) -> Obstacle | None:
    """None if the labels confirm a gain. `least` is the fewest cases that each model needs."""
    if min(_cases(candidate), _cases(baseline)) < least:
        return Obstacle(f"There are too few independent cases to tell (min_independent is {least:,}).")
    if binary:
        rarest = min(_cases(rows, rows.truth == value) for rows in (candidate, baseline) for value in (0, 1))
        if rarest < FEW_CASES:
            return Obstacle(f"It takes {FEW_CASES} independent cases of each value, and the rarer has {rarest}.")
    if not _above_zero(compare(metric, candidate, baseline).sequence()):
        return Obstacle("No gain is shown beyond chance.", is_no_gain=True)
    if metric == Metric.AUC:
        return None
    # A constant can beat a badly calibrated model in squared error or accuracy, and yet tell no two cases apart.
    ranking = Metric.AUC if metric == Metric.SQUARED_ERROR else Metric.ABOVE_CHANCE
    if ranking == Metric.AUC and not binary:
        amounts = np.concatenate([candidate.truth, baseline.truth])
        middle = min(np.median(amounts), np.nextafter(amounts.max(), -np.inf))
        candidate, baseline = (rows._replace(truth=rows.truth > middle) for rows in (candidate, baseline))
    found = compare(ranking, candidate, baseline)
    if ((change := found.once()).high or 0) < -_ROUNDING:
        return Obstacle(f"But it tells cases apart less well: its {ranking} changes by {interval(change)}.")
    return None


def gain_not_independent(cohort: Cohort, candidate: str | None, baseline: str | None) -> Finding:
    if candidate is None or baseline is None:
        return Finding("not_applicable", "No --candidate and --baseline were given.")
    try:
        contest = Contest(cohort, candidate, baseline)
    except Unfair as reason:
        return Finding("block", str(reason))
    metric, reviewed = contest.metric, contest.labelled("independent")
    routine, independent = _figures(contest, *contest.labelled("routine")), _figures(contest, *reviewed)
    figures = {"metric": metric, "paired": contest.paired, "routine": routine, "independent": independent}
    detail = (
        f"Gain of {candidate} over {baseline} in {metric}: {_say(routine, 'routine')}; "
        f"{_say(independent, 'independent')}. "
    )
    try:
        check_balance(contest)
    except Unfair as reason:
        return Finding("block", f"{detail}{reason}", figures)
    if found := obstacle(metric, *reviewed, cohort.values == "binary", cohort.path.gate.min_independent):
        detail += found.says
        if found.is_no_gain and _above_zero(routine["gain"]):
            detail += " The routine gain is not confirmed: it may have learnt how routine labels are made."
        return Finding("block", f"{detail} Keep the baseline, or have more cases reviewed (`sidecar sample`).", figures)
    claim = (
        f"{candidate} is better than {baseline} in {metric}, on {counted(independent['labels'], 'independent label')} "
        f"from the {counted(contest.decisions, 'decision')} that {'both' if contest.paired else 'either'} scored."
    )
    caveat = "" if contest.paired else " They ran side by side, so this holds only if the split was random."
    if unreviewed := contest.unreviewed_actions():
        caveat += f" Nothing is shown for decisions under {some(unreviewed)}, which have no independent label."
    return Finding("pass", f"{detail}The gain holds on independent labels.{caveat}", figures, claim + caveat)


def _cases(rows: Labelled, which: Any = slice(None)) -> int:
    return int(np.count_nonzero(np.bincount(rows.case[which])))


def _above_zero(gain: Estimate) -> bool:
    return gain.low is not None and gain.low > _ROUNDING


def _figures(contest: Contest, candidate: Labelled, baseline: Labelled) -> dict[str, Any]:
    found = compare(contest.metric, candidate, baseline)
    return {
        "labels": len(candidate.case) + (0 if contest.paired else len(baseline.case)),
        "cases": min(_cases(candidate), _cases(baseline)),
        "candidate": found.candidate,
        "baseline": found.baseline,
        "gain": found.sequence(),
    }


def _say(found: dict[str, Any], kind: str) -> str:
    if found["gain"].value is None:
        return f"no {kind} labels to compare on"
    return (
        f"{interval(found['gain'])} on {found['labels']:,} {kind} labels ({counted(found['cases'], 'case')}; "
        f"{number(found['candidate'])} against {number(found['baseline'])})"
    )
