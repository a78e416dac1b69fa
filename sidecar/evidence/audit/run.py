"""The audit of one path."""

from msgspec import Struct

from sidecar.evidence.audit import parity
from sidecar.evidence.audit.causal import causal_fairness
from sidecar.evidence.audit.cautions import cautions
from sidecar.evidence.audit.evidence import Evidence
from sidecar.evidence.audit.features import Features
from sidecar.evidence.audit.groups import Group, count_groups
from sidecar.evidence.audit.individual import individual_fairness
from sidecar.evidence.audit.long_run import LongRun, project
from sidecar.evidence.audit.notions import Notion
from sidecar.evidence.audit.population import Key, Population, Question, check_binary
from sidecar.evidence.audit.process import process_fairness
from sidecar.evidence.audit.thresholds import threshold_fairness
from sidecar.evidence.cohort import Cohort, Scope


class Audit(Struct, kw_only=True):
    format: int = 1
    scope: Scope
    by: tuple[str, ...]
    stage: str
    evidence: Evidence
    """The evidence that was used."""
    positive_actions: tuple[str, ...]
    favourable_value: int
    reference: Key | None
    warnings: list[str]
    groups: list[Group]
    notions: dict[str, Notion]
    long_run: LongRun


def audit(cohort: Cohort, question: Question) -> Audit:
    population = Population(cohort, question)
    check_binary(cohort)
    groups, features = count_groups(population), Features(population)
    notions = {
        "statistical_parity": parity.statistical_parity(population),
        "benchmark_test": parity.rate_parity("benchmark_test", population, groups),
        "conditional_parity": parity.conditional_parity(population),
        "equalized_odds": parity.rate_parity("equalized_odds", population, groups),
        "predictive_parity": parity.rate_parity("predictive_parity", population, groups),
        "accuracy": parity.rate_parity("accuracy", population, groups),
        "calibration": parity.calibration(population),
        "threshold_fairness": threshold_fairness(population),
        "individual_fairness": individual_fairness(population, features),
        "process_fairness": process_fairness(population, features),
        "causal_fairness": causal_fairness(population, features),
    }
    warnings = cautions(population, groups)
    if len(groups) == 1:
        warnings.append(f"There is one group, so nothing to compare: log {', '.join(question.by)} in `attributes`.")
    return Audit(
        scope=cohort.scope,
        by=question.by,
        stage=question.stage,
        evidence=population.evidence,
        positive_actions=population.settings.positive_actions,
        favourable_value=population.settings.favourable_value,
        reference=population.keys[population.reference] if groups else None,
        warnings=warnings,
        groups=groups,
        notions=notions,
        long_run=project(groups, population.settings),
    )
