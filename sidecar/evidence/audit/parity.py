"""The notions that compare a rate or a mean between groups."""

import math
from collections.abc import Iterator

from sidecar.evidence.audit.groups import Group
from sidecar.evidence.audit.notions import NEEDS_LABELS, NEEDS_SCORE, Gap, Notion, compare, needs_choice, notion
from sidecar.evidence.audit.population import Population, name_of
from sidecar.evidence.statistics import NOTHING, Estimate, Ratio

_STRATA_LISTED = 8
_RATES = {
    "benchmark_test": ("positive_rate",),
    "equalized_odds": ("fpr", "fnr"),
    "predictive_parity": ("ppv", "npv"),
    "accuracy": ("accuracy",),
}


def statistical_parity(population: Population) -> Notion:
    scores = {g: row["score"] for (g, _), row in population.ratios({}, {"score": "score"}).items()}
    if not any(score.denominator for score in scores.values()):
        return notion("statistical_parity", [], NEEDS_SCORE)
    gaps = [compare(population, g, "mean_score", (scores[g], scores[population.reference])) for g in population.others]
    return notion("statistical_parity", gaps)


def rate_parity(name: str, population: Population, groups: list[Group]) -> Notion:
    if not any(group.positive_rate.denominator for group in groups):
        return notion(name, [], needs_choice(population))
    if name != "benchmark_test" and not any(group.accuracy.denominator for group in groups):
        return notion(name, [], NEEDS_LABELS)
    reference = groups[population.reference]
    gaps = [
        compare(
            population,
            g,
            rate,
            (getattr(groups[g], rate), getattr(reference, rate)),
            (groups[g].bounds.get(rate), reference.bounds.get(rate)),
        )
        for rate in _RATES[name]
        for g in population.others
    ]
    return notion(name, gaps)


def conditional_parity(population: Population) -> Notion:
    given = population.question.given
    if given is None:
        return notion("conditional_parity", [], "Name an attribute that describes a case's situation, with --given.")
    largest = "SELECT stratum FROM population WHERE stratum IS NOT NULL GROUP BY ALL ORDER BY count(*) DESC, stratum"
    strata = [row["stratum"] for row in population.cohort.rows(largest)]
    if not strata:
        return notion("conditional_parity", [], f"Log the attribute {given}.")
    found = population.ratios({"positive_rate": "positive"}, {"mean_score": "score"}, within="stratum")
    gaps: list[Gap] = []
    for measure in ("positive_rate", "mean_score"):
        for g in population.others:
            pairs = {
                stratum: (found[g, stratum][measure], found[population.reference, stratum][measure])
                for stratum in strata
                if (g, stratum) in found and (population.reference, stratum) in found
            }
            gaps += _stratified(population, g, measure, pairs)
    needs = [] if gaps or not population.others else [f"Choose a coarser --given: no value of {given} has two groups."]
    return notion("conditional_parity", gaps, *needs, given=given, strata=len(strata))


def _stratified(population: Population, g: int, measure: str, pairs: dict[str, tuple[Ratio, Ratio]]) -> Iterator[Gap]:
    """The gap over all strata, by Mantel and Haenszel's weights, then in each of the largest."""
    pairs = {name: pair for name, pair in pairs.items() if all(one.low is not None for one in pair)}
    if not pairs:
        return
    weights = [ours.cases * theirs.cases / (ours.cases + theirs.cases) for ours, theirs in pairs.values()]
    pooled = _pool([pair[0] for pair in pairs.values()], weights), _pool([pair[1] for pair in pairs.values()], weights)
    yield compare(population, g, measure, pooled)
    for name in list(pairs)[:_STRATA_LISTED]:
        yield compare(population, g, measure, pairs[name], within=name_of({"": name}))


def _pool(figures: list[Ratio], weights: list[float]) -> Estimate:
    """A weighted mean, whose interval is recovered from those of its parts."""
    total = sum(weights)
    parts = [(w / total, f.value or 0, f.low or 0, f.high or 0) for f, w in zip(figures, weights, strict=True)]
    value = sum(share * value for share, value, _, _ in parts)
    below = math.hypot(*(share * (value - low) for share, value, low, _ in parts))
    above = math.hypot(*(share * (high - value) for share, value, _, high in parts))
    return Estimate(value, value - below, value + above)


def calibration(population: Population) -> Notion:
    cohort = population.cohort
    found = population.ratios({"outcomes": ("truth = 1", "weight")}, within="band", where="score IS NOT NULL")
    if not found:
        return notion("calibration", [], NEEDS_SCORE)
    if not cohort.path.score_bands:
        return notion("calibration", [], f"Set paths.{cohort.scope.path}.score_bands.")
    if not any(row["outcomes"].denominator for row in found.values()):
        return notion("calibration", [], NEEDS_LABELS)
    gaps, absent, cells = [], {"outcomes": NOTHING}, population.cells("band")
    for g in population.others:
        for band, name in enumerate(cohort.bands):
            ours, theirs = found.get((g, band), absent), found.get((population.reference, band), absent)
            if ours is not absent or theirs is not absent:
                limits = cells[g, band].outcome_bounds(), cells[population.reference, band].outcome_bounds()
                figures = ours["outcomes"], theirs["outcomes"]
                gaps.append(compare(population, g, "outcome_rate", figures, limits, name))
    return notion("calibration", gaps, bands=cohort.bands)
