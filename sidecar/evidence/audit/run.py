"""The audit of one path."""

from msgspec import Struct

from sidecar.evidence.audit import parity
from sidecar.evidence.audit.causal import causal_fairness
from sidecar.evidence.audit.features import Features
from sidecar.evidence.audit.groups import Group, cautions, count_groups
from sidecar.evidence.audit.individual import individual_fairness
from sidecar.evidence.audit.long_run import LongRun, project
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import Key, Question, Subjects, check_binary
from sidecar.evidence.audit.process import process_fairness
from sidecar.evidence.audit.thresholds import threshold_fairness
from sidecar.evidence.cohort import Cohort, Scope


class Audit(Struct, kw_only=True):
    format: int = 1
    scope: Scope
    by: tuple[str, ...]
    stage: str
    evidence: str
    positive_actions: tuple[str, ...]
    favourable_value: int
    reference: Key | None
    warnings: list[str]
    groups: list[Group]
    notions: dict[str, Notion]
    long_run: LongRun


def audit(cohort: Cohort, question: Question) -> Audit:
    subjects = Subjects(cohort, question)
    check_binary(cohort)
    groups, features = count_groups(subjects), Features(subjects)
    notions = {
        "statistical_parity": parity.statistical_parity(subjects),
        "benchmark_test": parity.rate_parity("benchmark_test", subjects, groups),
        "conditional_parity": parity.conditional_parity(subjects),
        "equalized_odds": parity.rate_parity("equalized_odds", subjects, groups),
        "predictive_parity": parity.rate_parity("predictive_parity", subjects, groups),
        "accuracy": parity.rate_parity("accuracy", subjects, groups),
        "calibration": parity.calibration(subjects),
        "threshold_fairness": threshold_fairness(subjects),
        "individual_fairness": individual_fairness(subjects, features),
        "process_fairness": process_fairness(subjects, features),
        "causal_fairness": causal_fairness(subjects, features),
    }
    warnings = cautions(subjects, groups)
    if len(groups) == 1:
        warnings.append(f"There is one group, so nothing to compare: log {', '.join(question.by)} in `attributes`.")
    return Audit(
        scope=cohort.scope,
        by=question.by,
        stage=question.stage,
        evidence=question.evidence,
        positive_actions=subjects.settings.positive_actions,
        favourable_value=subjects.settings.favourable_value,
        reference=subjects.keys[subjects.reference] if groups else None,
        warnings=warnings,
        groups=groups,
        notions=notions,
        long_run=project(groups, subjects.settings),
    )
