"""Individual fairness: cases that are alike should get scores that are alike."""

import numpy as np
from numpy.typing import NDArray

from sidecar.evidence.audit.features import Features
from sidecar.evidence.audit.notions import NEEDS_FEATURES, Notion, compare, notion
from sidecar.evidence.audit.population import Population
from sidecar.evidence.statistics import NOTHING, Ratio, wilson

PAIRED = 1500
"""Every pair among this many cases is examined."""
_ROUNDING = 1e-9
_NAME = "individual_fairness"


def individual_fairness(population: Population, features: Features) -> Notion:
    settings, key = population.settings, f"paths.{population.cohort.scope.path}.audit"
    if not settings.distance:
        return notion(_NAME, [], f"Declare {key}.distance, a weight for each feature that may move the score.")
    if not features.size:
        return notion(_NAME, [], NEEDS_FEATURES)
    if absent := [name for name in settings.distance if name not in features.names]:
        return notion(_NAME, [], f"Log the features that {key}.distance names: {', '.join(absent)}.")
    columns = {name: features.column(name) for name in settings.distance}
    whole = ~np.isnan([features.scores, *(column.values for column in columns.values())]).any(axis=0)
    if not len(used := np.flatnonzero(whole)[:PAIRED]):
        return notion(_NAME, [], f"Log `score` on recommendations, together with every feature of {key}.distance.")

    distance = np.zeros((len(used), len(used)))
    for name, column in columns.items():
        apart = np.abs(np.subtract.outer(column.values[used], column.values[used]))
        distance += settings.distance[name] * (apart if column.numeric else apart > 0)
    scores, versions = features.scores[used], features.versions[used]
    near = np.triu((distance <= settings.near + _ROUNDING) & np.equal.outer(versions, versions), 1)
    first, second = np.nonzero(near)
    if not len(first):
        return notion(_NAME, [], f"Raise {key}.near: no two cases are within {settings.near:g} of each other.")
    broken = np.abs(scores[first] - scores[second]) > distance[first, second] + _ROUNDING
    left, right = features.groups[used][first], features.groups[used][second]

    def share(among: NDArray[np.bool_]) -> Ratio:
        """The share of these pairs that break the rule.

        Pairs that share a case are not independent, so the interval counts only as many as could be disjoint.
        """
        if not (pairs := int(among.sum())):
            return NOTHING
        hits, cases = int(broken[among].sum()), len(np.union1d(first[among], second[among]))
        size = min(cases // 2, len(np.unique(first[among])), len(np.unique(second[among])))
        return Ratio(hits, pairs, hits / pairs, *wilson(hits / pairs, size), cases)

    reference = share((left == population.reference) & (right == population.reference))
    gaps = [
        compare(population, g, "unlike_scores", (share((left == g) | (right == g)), reference))
        for g in population.others
    ]
    overall = {
        "all_pairs": share(left >= 0),
        "across_groups": share(left != right),
        "within_groups": share(left == right),
    }
    return notion(_NAME, gaps, sampled=len(used), near=settings.near, **overall)
