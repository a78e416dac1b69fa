"""The gate's check of the audit's gaps between groups, against the limits that the path sets."""

from sidecar.evidence.audit import parity
from sidecar.evidence.audit.groups import Group, count_groups
from sidecar.evidence.audit.notions import Gap, Notion
from sidecar.evidence.audit.population import Population, Question, check_binary, name_of
from sidecar.evidence.gate.chance import beyond, widened
from sidecar.evidence.gate.training_set import TrainingSet
from sidecar.evidence.gate.verdict import MOST_FIGURES, Finding, some
from sidecar.evidence.text import interval, number
from sidecar.settings.gate import NotionName
from sidecar.terminal import counted

_NEED_NO_LABELS = {"statistical_parity", "benchmark_test"}


def disparity(training: TrainingSet) -> Finding:
    cohort, limits = training.cohort, training.limits.max_disparity
    if not limits:
        return Finding("not_applicable", "The path sets no max_disparity.")
    if limits.keys() - _NEED_NO_LABELS:
        check_binary(cohort)
    compared: list[tuple[NotionName, str, Gap]] = []
    unchecked = []
    for attribute in cohort.path.attributes or ("",):  # With no attributes, the audit says what to set.
        question = Question((attribute,), evidence="independent") if training.alone else Question((attribute,))
        population = Population(cohort, question)
        groups, reference = count_groups(population), name_of(population.keys[population.reference])
        for name in limits:
            gaps = _notion(name, population, groups).gaps
            clear = [gap for gap in gaps if gap.verdict != "too_few" and gap.gap.low is not None]
            compared += [(name, reference, gap) for gap in clear]
            if not clear or len(clear) < len(gaps) or len(population.others) < len(groups) - 1:
                unchecked.append(f"{name} by {attribute}{', for some groups' if clear else ''}")
    claim = f"There was too little to check {some(unchecked)}." if unchecked else ""
    if not compared:
        return Finding("not_applicable", f"{claim} `sidecar audit` says what it needs.", None, claim)
    past = [one for one in compared if beyond(widened(one[2].gap, len(compared)), limits[one[0]])]
    if not past:
        detail = f"No gap is past its limit beyond chance, in {counted(len(compared), 'comparison')}. {claim}"
        return Finding("pass", detail.strip(), None, claim)
    faults = [
        f"{name}: {gap.measure}{f' in the band {gap.within}' if gap.within else ''} is {number(gap.figure.value)} for "
        f"{', '.join(gap.group)} = {name_of(gap.group)} and {number(gap.reference.value)} for {reference}, a gap of "
        f"{interval(gap.gap)} where max_disparity allows {limits[name]:g}"
        for name, reference, gap in past
    ]
    figures = {"gaps": [{"notion": name, "gap": gap} for name, _, gap in past[:MOST_FIGURES]]}
    return Finding("block", f"{some(faults)}. Run `sidecar audit` at each --stage to find where it arises.", figures)


def _notion(name: str, population: Population, groups: list[Group]) -> Notion:
    if name == "statistical_parity":
        return parity.statistical_parity(population)
    return parity.calibration(population) if name == "calibration" else parity.rate_parity(name, population, groups)
