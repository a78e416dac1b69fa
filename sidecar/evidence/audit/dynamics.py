"""A model of how a rule of acceptance changes the groups it is applied to.

A group's share p of good outcomes follows dp/dt = (a + nu) * p * (1 - p), where a is its acceptance rate and nu < 0
the cost of entry. In log-odds that is dx/dt = a + nu, which is what is integrated: p then never leaves [0, 1].
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Rule = Callable[[Floats, Floats, float], Floats]

_STEP = 1
_SETTLED = 400
"""How long the model is run before the direction of travel is taken as final."""


def equalized_odds(good: Floats, shares: Floats, capacity: float) -> Floats:
    """A perfect classifier accepts the good cases, and the same part of them in each group when room is short."""
    mean: Floats = (good @ shares)[..., None]
    return good * (capacity / np.maximum(mean, capacity))


def benchmark(good: Floats, shares: Floats, capacity: float) -> Floats:
    """Every group is accepted at the same rate."""
    return np.full_like(good, capacity)


RULES: dict[str, Rule] = {"equalized_odds": equalized_odds, "benchmark": benchmark}


@dataclass(frozen=True)
class Model:
    rule: Rule
    shares: Floats
    capacity: float
    entry_cost: float

    def course(self, start: Floats, times: list[int]) -> Floats:
        """The share of good outcomes at each of `times`. The last axis of `start` is the group."""
        with np.errstate(divide="ignore"):
            odds = np.log(start) - np.log1p(-start)
        now, seen = 0, []
        for time in times:
            for _ in range(round((time - now) / _STEP)):
                halfway = odds + _STEP / 2 * self._drift(_share(odds))
                odds = odds + _STEP * self._drift(_share(halfway))
            now = time
            seen.append(_share(odds))
        return np.array(seen)

    def ends(self, start: Floats) -> Floats:
        """The share that each group tends to: 0, 1, or its present share if nothing moves it."""
        last: Floats = self.course(start, [_SETTLED])[0]
        drift = self._drift(last)
        still = (np.abs(drift) < 1e-12) | (start == 0) | (start == 1)
        return np.where(still, last, drift > 0)

    def _drift(self, good: Floats) -> Floats:
        return self.rule(good, self.shares, self.capacity) + self.entry_cost


def _share(odds: Floats) -> Floats:
    share: Floats = (1 + np.tanh(odds / 2)) / 2
    return share
