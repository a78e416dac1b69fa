"""Finds the stage at which a group's rate parts from the reference's.

Rates are compared as ratios, since in a funnel every difference shrinks as the rates do. A stage's effect is the
factor by which it multiplies that ratio.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Literal, NamedTuple

from msgspec import Struct

from sidecar.evidence.audit.flow.journeys import Journey, cells_of
from sidecar.evidence.audit.matrix import Mass, bounds_of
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


class _Moves(NamedTuple):
    """Cases by what a stage did to them. A case that enters at the stage was positive before it."""

    kept: Mass
    added: Mass
    dropped: Mass
    never: Mass

    @property
    def everyone(self) -> Mass:
        return self.kept + self.added + self.dropped + self.never

    def typical(self, mass: Mass) -> float:
        """The weight of one of these cases. Where there is none, it is that of any case."""
        mass = mass if mass.count else self.everyone
        return mass.squares / mass.weight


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
        ours, theirs = (_moves(side, at, channels, truth) for side in journeys)
        positives = sum((moves.kept + moves.added).count for moves in (ours, theirs))
        if not ours.everyone.count or not theirs.everyone.count or positives < _FEWEST:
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
    limits, missing = [], 0.0
    for side in journeys:
        matrix = cells_of((one, one.standing(at, channels)) for one in side).weighted()
        known = (matrix.tp, matrix.fn) if truth else (matrix.fp, matrix.tn)
        limits.append(bounds_of(*known, matrix.unlabelled_positive, matrix.unlabelled_negative))
        missing += matrix.unlabelled_positive + matrix.unlabelled_negative
    ours, theirs = limits
    if not (ours and theirs and missing):
        return None
    return Span(ours.low / theirs.high if theirs.high else 0, ours.high / theirs.low if theirs.low else None)


def _moves(journeys: Sequence[Journey], at: int, channels: list[ChannelSettings], truth: int | None) -> _Moves:
    """The cases with this truth, by their weights. With None it takes every case, and each counts once."""
    moves = dict.fromkeys([(True, True), (False, True), (True, False), (False, False)], Mass())
    for journey in journeys:
        if truth in (None, journey.truth) and (after := journey.standing(at, channels)) is not None:
            before = not at or journey.standing(at - 1, channels) is not False
            moves[before, after] += Mass.of(journey.count) if truth is None else journey.mass
    return _Moves(*moves.values())


def _level(moves: _Moves) -> _LogRatio:
    """The rate after the stage, with its variance by the delta method.

    Half a case is added so that a count of 0 has a finite logarithm.
    """
    positive, negative = moves.kept + moves.added, moves.dropped + moves.never
    up, down = moves.typical(positive), moves.typical(negative)
    after = positive.weight + up / 2
    everyone = after + negative.weight
    variance = (negative.weight + down / 2) * (negative.weight * up + after * down) / (after * everyone**2)
    return _LogRatio(math.log(after / everyone), variance)


def _factor(moves: _Moves) -> _LogRatio:
    """The rate after over the rate before. They are of the same cases, so it is those that moved that add variance."""
    one = moves.typical(moves.kept)
    kept, kept_squares = moves.kept.weight + one / 2, moves.kept.squares + one * one / 2
    after, before = kept + moves.added.weight, kept + moves.dropped.weight
    variance = (
        kept_squares * (1 / after - 1 / before) ** 2
        + moves.added.squares / after**2
        + moves.dropped.squares / before**2
        + moves.typical(moves.added + moves.dropped) ** 2 / 2 / (after * before)
    )
    return _LogRatio(math.log(after / before), variance)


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
