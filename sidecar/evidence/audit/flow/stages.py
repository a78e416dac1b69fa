"""One group's matrix at each stage of a flow, and what its cases did to each stakeholder."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from sidecar.evidence.audit.flow.journeys import Journey, cells_of
from sidecar.evidence.audit.matrix import CELLS, Bounds, Cells, Matrix, sums_of, total
from sidecar.evidence.audit.population import Key
from sidecar.evidence.statistics import Ratio, ratio, within
from sidecar.settings.flows import FlowSettings, Weights


class Tally(Matrix, kw_only=True):
    cases: int
    positive_rate: Ratio
    fpr: Ratio
    fnr: Ratio
    ppv: Ratio
    npv: Ratio
    accuracy: Ratio
    censored_rate: Ratio
    bounds: dict[str, Bounds | None]
    weighted: Matrix | None
    """The cases that the cells stand for, if some labels were drawn. The rates are those of this matrix."""


class StageFigures(Struct):
    own: Tally
    """The stage's choices, on the cases that reached it."""
    so_far: Tally
    """Every case by its latest choice, as if the system ended at this stage."""
    left: Matrix
    """The cases whose way ended here."""
    routine: dict[str, Ratio] | None
    """Beside independent evidence: the rates of `so_far` if the routine readings are taken as the truth."""


class Impact(Struct):
    stakeholder: str
    impact: str
    total: float
    """Over the finished cases whose truth is known, and those that they were drawn to stand for."""
    cases: int
    per_case: float | None
    low: float | None
    high: float | None
    bounds: Bounds | None
    """Per case, over the mature cases of unknown truth as well."""
    by_stage: dict[str, float]


class FlowGroup(Struct):
    group: Key
    cases: int
    small: bool
    unfinished: int
    stages: dict[str, StageFigures]
    impacts: list[Impact]


def follow(
    flow: FlowSettings,
    stages: list[str],
    key: Key,
    journeys: Sequence[Journey],
    routine: Sequence[Journey],
    min_group: int,
) -> FlowGroup:
    """`routine` holds the same cases as `journeys` with the routine readings as their truth, or else nothing."""
    channels = [flow.channels[name] for name in stages]
    exits = [journey.left_at(channels) for journey in journeys]
    figures, left = {}, {}
    for at, name in enumerate(stages):
        left[name] = cells_of((one, one.choices[at]) for one, end in zip(journeys, exits, strict=True) if end == at)
        beside = cells_of((one, one.standing(at, channels)) for one in routine)
        figures[name] = StageFigures(
            own=_tally([(one, one.choices[at]) for one in journeys]),
            so_far=_tally([(one, one.standing(at, channels)) for one in journeys]),
            left=left[name].counted(),
            routine=beside.rates() if beside.labelled().count else None,
        )
    impacts = [
        _impact(stakeholder, impact, weights, left)
        for stakeholder, declared in flow.stakeholders.items()
        for impact, weights in declared.impacts.items()
    ]
    cases = sum(one.count for one in journeys)
    unfinished = sum(one.count for one, end in zip(journeys, exits, strict=True) if end is None)
    return FlowGroup(key, cases, cases < min_group, unfinished, figures, impacts)


def _tally(choices: list[tuple[Journey, bool | None]]) -> Tally:
    cells, judged = cells_of(choices), [journey for journey, positive in choices if positive is not None]
    cases = sum(one.count for one in judged)
    figures: dict[str, Any] = asdict(cells.counted()) | cells.rates()
    return Tally(
        cases=cases,
        positive_rate=ratio(sum(one.count for one, positive in choices if positive), cases),
        censored_rate=ratio(
            sum(one.count for one in judged if one.censored), sum(one.count for one in judged if one.mature)
        ),
        bounds=cells.weighted().rate_bounds(),
        weighted=cells.weighted() if cells.is_weighted() else None,
        **figures,
    )


def _impact(stakeholder: str, impact: str, weights: dict[str, Weights], left: dict[str, Cells]) -> Impact:
    matrices = {stage: cells.weighted() for stage, cells in left.items()}
    by_stage, least, most = {}, 0.0, 0.0
    for stage, weight in weights.items():
        matrix = matrices[stage]
        by_stage[stage] = sum(getattr(weight, cell) * getattr(matrix, cell) for cell in CELLS)
        unknown = (matrix.unlabelled_positive, weight.tp, weight.fp), (matrix.unlabelled_negative, weight.tn, weight.fn)
        least += sum(count * min(either) for count, *either in unknown)
        most += sum(count * max(either) for count, *either in unknown)
    whole, known = sum(by_stage.values()), total(cells.labelled() for cells in left.values())
    effects = [(getattr(weights.get(stage, Weights()), cell), left[stage][cell]) for stage in left for cell in CELLS]
    possible = [effect for effect, _ in effects]
    each = within(sums_of(effects), (min(possible), max(possible)))
    mature = known.weight + sum(one.unlabelled_positive + one.unlabelled_negative for one in matrices.values())
    bounds = Bounds((whole + least) / mature, (whole + most) / mature) if mature else None
    return Impact(stakeholder, impact, whole, known.count, each.value, each.low, each.high, bounds, by_stage)
