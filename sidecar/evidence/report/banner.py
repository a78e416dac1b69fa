"""The gate's two verdicts in plain words: that on the labels, and that on a candidate."""

from typing import Literal, NamedTuple

from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.audit.tables import short
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate.run import judge
from sidecar.evidence.gate.verdict import GAIN, Check, Verdict
from sidecar.terminal import counted

PLAINLY = {
    "action_path_incomplete": "Too many labels have a gap, or too many outcomes reached no label.",
    "label_window_open": "Some outcomes have not had time to arrive.",
    "policy_not_reconstructable": "A policy that was used is not on record.",
    "outcome_feed_silent": "A feed of outcomes went quiet.",
    "nothing_to_learn": "There are no eligible labels, or they all have the same value.",
    "selective_observation": "Too few outcomes were observed.",
    "heavy_censoring": "Our own actions hid too many outcomes.",
    "subgroup_without_exposure": "Almost nothing was learned about a group under some action.",
    "routine_labels_biased": "Independent evidence shows that the routine labels are biased.",
    "leakage": "Some scores were recorded after the outcomes that they predict.",
    "settings_mismatch": "The settings do not fit these labels.",
    "disparity": "A gap between groups is past the limit in the settings.",
    "revision_pending": "The rules have changed, and some labels still follow the old ones.",
    "wrong_value_type": "Some values are not of the target's type.",
}
"""What it means when a check of the labels blocks."""


class Banner(NamedTuple):
    subject: Literal["labels", "candidate"]
    verdict: str
    title: str
    lines: list[str]
    details: list[str]
    """The gate's own words, which the page folds away."""


def banners(cohort: Cohort, verdict: Verdict, candidate: str | None, baseline: str | None) -> list[Banner]:
    found = [_of_labels(cohort, verdict)]
    if candidate is not None and baseline is not None:
        gain = next(check for check in verdict.checks if check.name == GAIN)
        found.append(_of_candidate(gain, short(candidate), short(baseline)))
    return found


def _of_labels(cohort: Cohort, verdict: Verdict) -> Banner:
    labels = "independent labels" if verdict.evidence == "independent" else "labels"
    if verdict.labels_verdict == "pass":
        lines = ["This does not say that the system is fair."]
        return Banner("labels", "pass", f"The {labels} may be trained on", lines, [verdict.claim])
    blocking = [check for check in verdict.checks if check.verdict == "block" and check.name != GAIN]
    lines = [PLAINLY[check.name] for check in blocking] if cohort.size else ["The cohort is empty."]
    if "routine_labels_biased" in verdict.blocking and judge(cohort, evidence="independent").verdict == "pass":
        lines.append("The independent labels alone may be trained on.")
    return Banner("labels", "block", f"Do not train on these {labels}", lines, [check.detail for check in blocking])


def _of_candidate(check: Check, candidate: str, baseline: str) -> Banner:
    passed, figures = check.verdict == "pass", check.figures
    title = f"Model {candidate} is {'better' if passed else 'not shown to be better'} than {baseline}"
    if "independent" not in figures:
        return Banner("candidate", check.verdict, title, [check.detail], [])
    independent, routine = figures["independent"], figures["routine"]
    if independent["gain"].value is None:
        lines = ["There are no independent labels to compare them on."]
    else:
        labels = counted(independent["labels"], "independent label")
        lines = [f"On {labels}, its gain in {figures['metric']} is {rounded(independent['gain'])}."]
    if passed:
        lines += [] if figures["paired"] else ["They scored different cases, so this holds only for a random split."]
    elif (independent["gain"].low or 0) > 0:
        lines.append("But that does not meet every condition for a gain.")
    elif (routine["gain"].low or 0) > 0:
        lines.append(f"The gain of {rounded(routine['gain'], interval=False)} on routine labels is not confirmed.")
    return Banner("candidate", check.verdict, title, lines, [check.detail])
