"""The release gate: may this cohort be trained on?"""

from collections.abc import Callable

from sidecar.errors import SidecarError
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.gate import checks, feeds, gain
from sidecar.evidence.gate.verdict import GAIN, Check, Evidence, Finding, Verdict

_EMPTY = "The cohort is empty, so there is nothing to trace: check --path, --target, --from, --to and --as-of."


def _checks(candidate: str | None, baseline: str | None) -> dict[str, Callable[[Cohort], Finding]]:
    return {
        "action_path_incomplete": checks.action_path_incomplete,
        "label_window_open": checks.label_window_open,
        "policy_not_reconstructable": checks.policy_not_reconstructable,
        "subgroup_without_exposure": checks.subgroup_without_exposure,
        GAIN: lambda cohort: gain.gain_not_independent(cohort, candidate, baseline),
        "selective_observation": checks.selective_observation,
        "outcome_feed_silent": feeds.outcome_feed_silent,
        "revision_pending": checks.revision_pending,
        "wrong_value_type": checks.wrong_value_type,
    }


CHECKS = tuple(_checks(None, None))


def judge(
    cohort: Cohort, candidate: str | None = None, baseline: str | None = None, evidence: Evidence = "all"
) -> Verdict:
    if evidence != "all":
        raise SidecarError("the gate cannot yet judge independent labels alone")
    if (candidate is None) != (baseline is None):
        raise SidecarError("give both --candidate and --baseline, or neither")
    if candidate is not None and candidate == baseline:
        raise SidecarError("--candidate and --baseline are the same model version")
    results = []
    for name, check in _checks(candidate, baseline).items():
        if cohort.size:
            finding = check(cohort)
        else:
            finding = Finding("block", _EMPTY) if name == CHECKS[0] else Finding("not_applicable", "No labels.")
        results.append(Check(name, finding.verdict, finding.detail, finding.figures or {}))
    fit = not any(check.verdict == "block" for check in results if check.name != GAIN)
    better = any(check.verdict == "pass" for check in results if check.name == GAIN)
    claim = "These labels may be trained on." if fit else "Do not train on these labels."
    if candidate:
        claim += f" {candidate} is {'' if better else 'not '}shown to be better than {baseline}."
    return Verdict(
        verdict="pass" if fit and (better or candidate is None) else "block",
        labels_verdict="pass" if fit else "block",
        candidate_verdict=None if candidate is None else "pass" if better else "block",
        claim=claim,
        evidence=evidence,
        checks=results,
        cohort=cohort.scope,
        decisions=cohort.size,
        cases=cohort.cases,
    )
