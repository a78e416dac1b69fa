"""Finds the stage at which a group's rate parts from the reference's.

Rates are compared as ratios, since in a funnel every difference shrinks as the rates do. A stage's effect is the
factor by which it multiplies that ratio.
"""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

from msgspec import Struct

from sidecar.evidence.audit.flow.journeys import Journey
from sidecar.evidence.audit.matrix import bounds_of
from sidecar.evidence.audit.population import Key
from sidecar.evidence.statistics import Estimate
from sidecar.settings.flows import ChannelSettings

MEASURES = {"positive_rate": None, "fpr": 0, "tpr": 1}
"""Each measure is the share of cases whose latest choice is positive, among those with this truth or among all."""
_FEWEST = 10
"""With fewer positives than this in the two groups together, the approximation is not trusted."""

Change = Literal["grows", "shrinks", "reverses", "steady", "too_few"]


class _LogRatio(NamedTuple):
    """The logarithm of a rate or of a ratio of rates, with its variance."""

    value: float
    variance: float


class Span(Struct):
    low: float
    high: float | None
    """None when there is no limit."""


class Step(Struct):
    stage: str
    ratio: Estimate
    """The group's rate so far over the reference's."""
    factor: Estimate
    change: Change
    bounds: Span | None = None
    """For a rate that needs the truth: how far the cases without one could move the ratio."""


class Disparity(Struct):
    group: Key
    reference: Key
    measure: str
    arises_at: str | None
    grows_most_at: str | None
    stages: list[Step]


def critical_value(comparisons: int) -> float:
    """Bonferroni's critical value: in a fair system, the chance that any comparison names a stage is at most 5%."""
    return NormalDist().inv_cdf(1 - 0.025 / max(1, comparisons))


def trace(
    keys: tuple[Key, Key],
    journeys: tuple[Sequence[Journey], Sequence[Journey]],
    stages: dict[str, ChannelSettings],
    measure: str,
    z: float,
) -> Disparity:
    """Compare a group with the reference at each stage. `keys` and `journeys` each hold the group's first."""
    channels, truth = list(stages.values()), MEASURES[measure]
    steps, growth = [], {}
    for at, name in enumerate(stages):
        ours, theirs = (_moves([j for j in side if truth in (None, j.truth)], at, channels) for side in journeys)
        positives = sum(moves[before, True] for moves in (ours, theirs) for before in (True, False))
        if not ours or not theirs or positives < _FEWEST:
            steps.append(Step(name, Estimate(None, None, None), Estimate(None, None, None), "too_few"))
            continue
        level, factor = _minus(_level(ours), _level(theirs)), _minus(_factor(ours), _factor(theirs))
        change = _change(level, factor, z)
        if change in ("grows", "reverses"):
            growth[name] = abs(factor.value)
        bounds = None if truth is None else _bounds(journeys, at, channels, truth)
        steps.append(Step(name, _estimate(level, z), _estimate(factor, z), change, bounds))
    most = max(growth, key=lambda name: growth[name], default=None)
    return Disparity(*keys, measure, next(iter(growth), None), most, steps)


def _bounds(
    journeys: tuple[Sequence[Journey], Sequence[Journey]], at: int, channels: list[ChannelSettings], truth: int
) -> Span | None:
    """How far cases of unknown truth could move the ratio at this stage. None if there are no such cases."""
    limits, missing = [], 0
    for side in journeys:
        counts = Counter[tuple[float | None, bool | None]]()
        for one in side:
            counts[one.truth, one.standing(at, channels)] += one.count * one.mature
        limits.append(bounds_of(counts[truth, True], counts[truth, False], counts[None, True], counts[None, False]))
        missing += counts[None, True] + counts[None, False]
    ours, theirs = limits
    if not (ours and theirs and missing):
        return None
    return Span(ours.low / theirs.high if theirs.high else 0, ours.high / theirs.low if theirs.low else None)


def _moves(journeys: Sequence[Journey], at: int, channels: list[ChannelSettings]) -> Counter[tuple[bool, bool]]:
    """Count cases by whether they were positive before and after a stage. A case that enters here was positive."""
    moves = Counter[tuple[bool, bool]]()
    for journey in journeys:
        if (after := journey.standing(at, channels)) is not None:
            moves[not at or journey.standing(at - 1, channels) is not False, after] += journey.count
    return moves


def _level(moves: Counter[tuple[bool, bool]]) -> _LogRatio:
    """The rate after the stage. Half a case is added so that a count of 0 has a finite logarithm."""
    after, everyone = moves[True, True] + moves[False, True] + 0.5, moves.total() + 0.5
    return _LogRatio(math.log(after / everyone), (everyone - after + 0.5) / (after * everyone))


def _factor(moves: Counter[tuple[bool, bool]]) -> _LogRatio:
    """The rate after over the rate before. They are of the same cases, so only those that moved add variance."""
    kept, dropped, added = moves[True, True] + 0.5, moves[True, False], moves[False, True]
    return _LogRatio(
        math.log((kept + added) / (kept + dropped)), (dropped + added + 0.5) / ((kept + added) * (kept + dropped))
    )


def _minus(ours: _LogRatio, theirs: _LogRatio) -> _LogRatio:
    return _LogRatio(ours.value - theirs.value, ours.variance + theirs.variance)


def _clear(log: _LogRatio, z: float) -> bool:
    return abs(log.value) > z * math.sqrt(log.variance)


def _change(level: _LogRatio, factor: _LogRatio, z: float) -> Change:
    if not _clear(factor, z):
        return "steady"
    before, after = level.value - factor.value, level.value
    if before * after < 0 and _clear(level, z) and _clear(_LogRatio(before, level.variance), z):
        return "reverses"
    return "grows" if abs(after) > abs(before) else "shrinks"


def _estimate(log: _LogRatio, z: float) -> Estimate:
    reach = z * math.sqrt(log.variance)
    return Estimate(math.exp(log.value), math.exp(log.value - reach), math.exp(log.value + reach))
