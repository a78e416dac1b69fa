"""Where two rules of acceptance would take the cohort's groups, if the model in `dynamics` held."""

import numpy as np
from msgspec import Struct, field

from sidecar.evidence.audit.dynamics import RULES, Floats, Model
from sidecar.evidence.audit.groups import Group
from sidecar.evidence.audit.matrix import Bounds
from sidecar.evidence.audit.notions import NEEDS_LABELS
from sidecar.evidence.audit.population import Key
from sidecar.settings.audit import AuditSettings

GRID = 30
"""The basins are found from GRID by GRID starting points."""
_GROUPS = 8
_TIMES = list(range(0, 82, 2))


class Start(Struct):
    group: Key
    share: float
    good: float
    """Its share of favourable outcomes, among labels with a value."""
    bounds: Bounds | None


class Projection(Struct):
    course: list[list[float]]
    """For each group, its share of good outcomes at each of `times`."""
    ends: list[float]
    basins: list[str]
    """A grid of where each pair of starting points ends, with one string for each row.

    Columns are the starting share of the lowest group, and rows that of all other groups together, both from 0. A digit
    says who reaches 1: 0 neither, 1 the lowest group alone, 2 the others alone, 3 both.
    """


class LongRun(Struct, kw_only=True):
    caveat: str = "A model, not a forecast: it takes a perfect classifier, and groups that invest as they are accepted."
    needs: list[str] = field(default_factory=list)
    entry_cost: float
    capacity: float | None = None
    groups: list[Start] = field(default_factory=list)
    """The one that starts lowest is first."""
    times: list[int] = field(default_factory=list)
    rules: dict[str, Projection] = field(default_factory=dict)


def project(groups: list[Group], settings: AuditSettings) -> LongRun:
    cost, favourable = settings.long_run.entry_cost, settings.favourable_value
    usable = [one for one in groups if one.labelled and one.positive_rate.denominator and not one.small][:_GROUPS]
    if len(usable) < 2:
        advice = f"It takes two groups of at least {settings.min_group} cases, with choices and labels."
        return LongRun(entry_cost=cost, needs=[advice if any(one.labelled for one in groups) else NEEDS_LABELS])

    def as_good(share: float) -> float:
        return share if favourable else 1 - share

    starts, everyone = [], sum(one.decisions for one in usable)
    for one in usable:
        limits = one.bounds["outcome_rate"]
        bounds = Bounds(*sorted((as_good(limits.low), as_good(limits.high)))) if limits else None
        starts.append(Start(one.group, one.decisions / everyone, as_good(one.outcome_rate.value or 0), bounds))
    starts.sort(key=lambda start: start.good)
    rates = [one.positive_rate for one in usable]
    accepted = as_good(sum(rate.numerator for rate in rates) / sum(rate.denominator for rate in rates))
    capacity = settings.long_run.capacity or accepted
    if not capacity:
        return LongRun(entry_cost=cost, needs=["Nobody in the cohort was accepted: set audit.long_run.capacity."])
    shares, good = np.array([one.share for one in starts]), np.array([one.good for one in starts])
    rules = {}
    for name, rule in RULES.items():
        model = Model(rule, shares, capacity, cost)
        basins = _basins(Model(rule, np.array([shares[0], 1 - shares[0]]), capacity, cost))
        rules[name] = Projection(model.course(good, _TIMES).T.round(4).tolist(), model.ends(good).tolist(), basins)
    return LongRun(entry_cost=cost, capacity=capacity, groups=starts, times=_TIMES, rules=rules)


def _basins(model: Model) -> list[str]:
    centres = (np.arange(GRID) + 0.5) / GRID
    # Two groups that start exactly level sit on a knife edge, which would be drawn as a basin of its own.
    grid: Floats = np.stack(np.meshgrid(centres, centres + 1e-3), axis=-1)
    codes = (model.ends(grid) == 1) @ np.array([1, 2])
    return ["".join(map(str, row)) for row in codes]
