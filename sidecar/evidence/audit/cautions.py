"""What a reader must know before trusting an audit's figures."""

from collections.abc import Iterator

from sidecar.evidence.audit.groups import Group
from sidecar.evidence.audit.population import COMPARED, Population


def cautions(population: Population, groups: list[Group]) -> list[str]:
    """What a reader must know before trusting the figures."""
    if not groups:
        return ["The cohort is empty."]
    cohort, question = population.cohort, population.question
    found = cohort.one(
        """SELECT count(*) FILTER (list_contains($defers::VARCHAR[], choice) AND NOT positive) AS deferred,
           count(*) FILTER (positive) AS positives, count(positive) AS choices FROM population""",
        {"defers": list(cohort.path.defers)},
    )

    def total(*names: str) -> int:
        return sum(getattr(group, name) for group in groups for name in names)

    notes = []
    if found["choices"] and not found["positives"]:
        actions = ", ".join(population.settings.positive_actions)
        notes.append(f"No {question.stage} is one of positive_actions ({actions}): check their spelling.")
    if count := total("no_choice"):
        notes.append(f"{count:,} decisions have no {question.stage} to judge, and are in no rate that needs one.")
    if count := found["deferred"]:
        notes.append(f"{count:,} choices only handed the case to a person. They count as negative at this stage.")
    for side, cells in (("positive", ("tp", "fp")), ("negative", ("tn", "fn"))):
        if total(f"unlabelled_{side}") and not total(*cells):
            notes.append(
                f"No label has a value after a {side} choice, so the error rates describe what could be seen, not "
                "the system. Read their bounds, and log an independent sample of those cases."
            )
    if count := total("immature"):
        notes.append(f"{count:,} labels are immature. They count toward scores and positive rates only.")
    notes += _of_evidence(population, groups)
    if count := sum(population.small):
        notes.append(f"Groups of under {population.settings.min_group} cases are flagged as small: {count:,} here.")
    if len(groups) > COMPARED:
        notes.append(f"Of {len(groups):,} groups, the {COMPARED} largest are compared with the reference.")
    preferred, reference = population.settings.reference, population.keys[population.reference]
    if not question.reference and any(preferred.get(name, value) != value for name, value in reference.items()):
        notes.append("The reference in the settings is no group of this cohort, so the largest group stands in.")
    return notes


def _of_evidence(population: Population, groups: list[Group]) -> Iterator[str]:
    found = population.cohort.one(
        """SELECT count(truth) AS labelled, count(truth) FILTER (observation_state = 'proxy') AS proxies,
           count(truth) FILTER (observation_state = 'exposed') AS exposed FROM population"""
    )
    if population.evidence == "independent":
        matrices = [group.weighted or group for group in groups]
        if count := round(sum(one.unlabelled_positive + one.unlabelled_negative for one in matrices)):
            yield (
                f"No independent reading stands for about {count:,} mature decisions, so the rates may not hold for "
                "them. The bounds allow for that. A random sample with its sample_probability would cover them."
            )
        return
    if count := found["proxies"]:
        yield f"{count:,} of {found['labelled']:,} values are proxies, which may fit some groups less well."
    if count := found["exposed"]:
        yield f"{count:,} of {found['labelled']:,} values were observed after our own action, and may echo it."
    if found["proxies"] or found["exposed"]:
        least, cases = population.settings.min_group, population.independent_cases
        if cases >= least:
            advice = "To leave them out, use --evidence independent."
        else:
            advice = f"With {least:,} cases of independent evidence, that would lead; there are {cases:,}."
        yield f"The bounds take those values to be right, so the true rates can lie outside them. {advice}"
