"""Threshold fairness: the bar that the policy says it sets, and the one that the choices imply."""

import math

import numpy as np
from numpy.typing import NDArray

from sidecar.evidence.audit.notions import NEEDS_SCORE, Notion, compare, needs_choice, notion
from sidecar.evidence.audit.population import Population
from sidecar.evidence.statistics import Estimate, Z

_UNKNOWN = Estimate(None, None, None)


def threshold_fairness(population: Population) -> Notion:
    gaps, needs = [], []
    logged = {g: row["threshold"] for (g, _), row in population.ratios({}, {"threshold": "threshold"}).items()}
    if any(one.denominator for one in logged.values()):
        for g in population.others:
            gaps.append(compare(population, g, "logged_threshold", (logged[g], logged[population.reference])))
    else:
        needs.append("Log `threshold` on decisions, to compare the stated bar.")
    rows = population.cohort.database.execute(
        f"""SELECT g, score, positive FROM population
            WHERE {population.compared} AND score IS NOT NULL AND choice IS NOT NULL"""
    ).fetchnumpy()
    groups, scores, positive = (np.asarray(rows[name]) for name in ("g", "score", "positive"))
    if not len(scores):
        scored = population.cohort.one("SELECT count(score) AS n FROM population")["n"]
        return notion("threshold_fairness", gaps, *needs, needs_choice(population) if scored else NEEDS_SCORE)
    mixed = positive.any() and not positive.all()
    rising = not mixed or bool(scores[positive].mean() >= scores[~positive].mean())

    def effective(g: int) -> Estimate:
        return implied_threshold(scores[groups == g], positive[groups == g], rising)

    reference = effective(population.reference)
    gaps += [compare(population, g, "effective_threshold", (effective(g), reference)) for g in population.others]
    return notion("threshold_fairness", gaps, *needs, positive_side="above" if rising else "below")


def implied_threshold(scores: NDArray[np.float64], positive: NDArray[np.bool_], rising: bool = True) -> Estimate:
    """The last score that would be chosen if as many positive choices had gone strictly by score.

    The choices that do not follow the score make that count uncertain, and so widen the interval. Even with none,
    the bar could be anywhere between that score and the next.
    """
    chosen = int(positive.sum())
    if chosen in (0, len(scores)):
        return _UNKNOWN
    order = np.lexsort((~positive, -scores if rising else scores))
    ranked, out_of_order = scores[order], 2 * int(positive[order][chosen:].sum())
    slack = math.ceil(Z * math.sqrt(out_of_order))
    ends = float(ranked[max(0, chosen - 1 - slack)]), float(ranked[min(len(ranked) - 1, chosen + slack)])
    return Estimate(float(ranked[chosen - 1]), min(ends), max(ends))
