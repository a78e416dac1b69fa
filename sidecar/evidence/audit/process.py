"""Process fairness: which logged features are protected, and which give the attribute away."""

import math

import numpy as np
from numpy.typing import NDArray

from sidecar.evidence.audit.features import MAX_FEATURES, Column, Features
from sidecar.evidence.audit.notions import NEEDS_FEATURES, Gap, Notion, compare, notion
from sidecar.evidence.audit.population import Population
from sidecar.evidence.statistics import Estimate, Z

_BINS = 10
_CHANCE = Estimate(0.5, 0.5, 0.5)
_FEWEST = 5


def process_fairness(population: Population, features: Features) -> Notion:
    if not features.size:
        return notion("process_fairness", [], NEEDS_FEATURES)
    settings = population.settings
    declared = {name.casefold() for name in (*settings.protected_features, *population.question.by)}
    protected = [name for name in features.names if name.casefold() in declared]
    examined = [name for name in features.names if name not in protected][:MAX_FEATURES]
    gaps: list[Gap] = []
    for name in examined:
        bins, found = _binned(features.column(name)), []
        for g in population.others:
            rows = np.isin(features.groups, (g, population.reference))
            auc = held_out_auc(bins[rows], features.groups[rows] == g)
            found.append(compare(population, g, "auc", (auc, _CHANCE), within=name))
        if found:  # A feature is shown with the group that it most surely reveals.
            gaps.append(max(found, key=_lower_bound))
    gaps.sort(key=_lower_bound, reverse=True)
    for gap in gaps:
        if gap.verdict == "gap" and _lower_bound(gap) < 0.5:  # Worse than chance on held-out cases is no signal.
            gap.verdict = "no_clear_gap"
    return notion(
        "process_fairness",
        gaps,
        protected=protected,
        proxies=[gap.within for gap in gaps if _lower_bound(gap) >= settings.proxy_auc],
        sampled=features.size,
        not_examined=len(features.names) - len(protected) - len(examined),
    )


def _lower_bound(gap: Gap) -> float:
    return 0 if gap.verdict == "too_few" else gap.figure.low or 0


def _binned(column: Column) -> NDArray[np.int64]:
    """Each distinct value, or for many numbers their deciles. Absence is a value too."""
    values, present = column.values, ~np.isnan(column.values)
    if column.numeric and len(np.unique(values[present])) > 5 * _BINS:
        edges = np.quantile(values[present], np.linspace(0, 1, _BINS + 1)[1:-1])
        # Both sides, so that a value which fills whole deciles, as zero often does, has a bin to itself.
        place = np.searchsorted(edges, values, "left") + np.searchsorted(edges, values, "right")
        values = np.where(present, place, np.nan)
    return np.unique(values, return_inverse=True)[1]


def held_out_auc(bins: NDArray[np.int64], member: NDArray[np.bool_]) -> Estimate:
    """How well a feature's bin predicts membership of the group, as a two-fold cross-validated AUC.

    Holding out half of the cases keeps an id or a timestamp from passing for a proxy. The interval is Hanley and
    McNeil's.
    """
    members, rest = int(member.sum()), int((~member).sum())
    if min(members, rest) < _FEWEST:
        return Estimate(None, None, None)
    half = np.where(member, np.cumsum(member), np.cumsum(~member)) % 2 == 0
    size, auc = int(bins.max()) + 1, 0.0
    for learn in (half, ~half):
        hits, seen = np.bincount(bins[learn], member[learn], size), np.bincount(bins[learn], minlength=size)
        guess = ((hits + member[learn].mean()) / (seen + 1))[bins]
        ours, theirs = guess[~learn & member], np.sort(guess[~learn & ~member])
        beaten = np.searchsorted(theirs, ours, "left") + np.searchsorted(theirs, ours, "right")
        auc += float(beaten.mean()) / (2 * len(theirs)) / 2
    spread = (
        auc * (1 - auc) + (members - 1) * (auc / (2 - auc) - auc**2) + (rest - 1) * (2 * auc**2 / (1 + auc) - auc**2)
    )
    reach = Z * math.sqrt(max(0, spread) / (members * rest))
    return Estimate(auc, max(0.0, auc - reach), min(1.0, auc + reach))
