"""The release gate: may this cohort be trained on, and is a candidate better than the model that it would replace?"""

from collections.abc import Callable

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate import bias, checks, disparity, feeds, gain, lost_outcomes, observation
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import GAIN, Check, Evidence, Finding, Verdict
from sidecar.terminal import counted

_OF_LABELS: dict[str, Callable[[TrainingSet], Finding]] = {
    "action_path_incomplete": lost_outcomes.action_path_incomplete,
    "label_window_open": checks.label_window_open,
    "policy_not_reconstructable": checks.policy_not_reconstructable,
    "outcome_feed_silent": feeds.outcome_feed_silent,
    "nothing_to_learn": observation.nothing_to_learn,
    "selective_observation": observation.selective_observation,
    "heavy_censoring": observation.heavy_censoring,
    "subgroup_without_exposure": observation.subgroup_without_exposure,
    "routine_labels_biased": bias.routine_labels_biased,
    "leakage": checks.leakage,
    "settings_mismatch": checks.settings_mismatch,
    "disparity": disparity.disparity,
    "revision_pending": checks.revision_pending,
    "wrong_value_type": checks.wrong_value_type,
}
CHECKS = (*_OF_LABELS, GAIN)
_EMPTY = "The cohort is empty, so there is nothing to trace: check --path, --target, --from, --to and --as-of."
_NONE_REVIEWED = "No label has an independent reading: have a random sample reviewed (`sidecar sample`)."


def judge(
    cohort: Cohort, candidate: str | None = None, baseline: str | None = None, evidence: Evidence = "all"
) -> Verdict:
    return judge_set(TrainingSet(cohort, evidence), candidate, baseline)


def judge_set(training: TrainingSet, candidate: str | None, baseline: str | None) -> Verdict:
    if (candidate is None) != (baseline is None):
        raise SidecarError("give both --candidate and --baseline, or neither")
    if candidate is not None and candidate == baseline:
        raise SidecarError("--candidate and --baseline are the same model version")
    cohort, findings = training.cohort, _judge_labels(training)
    fit = all(finding.verdict != "block" for finding in findings.values())
    claims = _claims(training, findings) if fit else ["Do not train on these labels."]
    findings[GAIN] = gain.gain_not_independent(cohort, candidate, baseline)
    better = findings[GAIN].verdict == "pass"
    if candidate is not None:
        claims.append(findings[GAIN].claim if better else f"{candidate} is not shown to be better than {baseline}.")
    return Verdict(
        verdict="pass" if fit and (better or candidate is None) else "block",
        labels_verdict="pass" if fit else "block",
        candidate_verdict=None if candidate is None else "pass" if better else "block",
        claim=" ".join(claims),
        evidence=training.evidence,
        checks=[Check(name, found.verdict, found.detail, found.figures or {}) for name, found in findings.items()],
        cohort=cohort.scope,
        decisions=cohort.size,
        cases=cohort.cases,
    )


def _judge_labels(training: TrainingSet) -> dict[str, Finding]:
    if training.judged:
        return {name: check(training) for name, check in _OF_LABELS.items()}
    name, why = ("nothing_to_learn", _NONE_REVIEWED) if training.cohort.size else ("action_path_incomplete", _EMPTY)
    return dict.fromkeys(_OF_LABELS, Finding("not_applicable", "No labels.")) | {name: Finding("block", why)}


def _claims(training: TrainingSet, findings: dict[str, Finding]) -> list[str]:
    """What a pass says of the labels."""
    labels = counted(training.rows, "independent label" if training.alone else "eligible label")
    decisions = f"the cohort's {counted(training.cohort.size, 'decision')}"
    if training.stands_for == training.rows:
        reach = f"They cover {training.rows:,} of {decisions}."
    else:
        about = min(training.stands_for, training.cohort.size)
        reach = f"With their weights they stand for about {about:,} of {decisions}."
    rest = ["This says nothing of the routine labels."] if training.alone else []
    rest += training.cohort.sampling.notes()
    return [f"The {labels} may be trained on.", reach, *rest, *(one.claim for one in findings.values() if one.claim)]
