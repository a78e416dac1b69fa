"""One group's matrix at each stage of a flow, and what its cases did to each stakeholder."""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from sidecar.evidence.audit.flow.journeys import Journey
from sidecar.evidence.audit.matrix import CELLS, Bounds, Matrix
from sidecar.evidence.audit.population import Key
from sidecar.evidence.statistics import Ratio, ratio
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


class StageFigures(Struct):
    own: Tally
    """The stage's choices, on the cases that reached it."""
    so_far: Tally
    """Every case by its latest choice, as if the system ended at this stage."""
    left: Matrix
    """The cases whose way ended here."""


class Impact(Struct):
    stakeholder: str
    impact: str
    total: float
    """Over the finished cases whose truth is known."""
    cases: int
    per_case: float | None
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


def follow(flow: FlowSettings, stages: list[str], key: Key, journeys: Sequence[Journey], min_group: int) -> FlowGroup:
    channels = [flow.channels[name] for name in stages]
    exits = [journey.left_at(channels) for journey in journeys]
    figures = {}
    for at, name in enumerate(stages):
        figures[name] = StageFigures(
            own=_tally([(one, one.choices[at]) for one in journeys]),
            so_far=_tally([(one, one.standing(at, channels)) for one in journeys]),
            left=_matrix([(one, one.choices[at]) for one, end in zip(journeys, exits, strict=True) if end == at]),
        )
    impacts = [
        _impact(stakeholder, impact, weights, {name: stage.left for name, stage in figures.items()})
        for stakeholder, declared in flow.stakeholders.items()
        for impact, weights in declared.impacts.items()
    ]
    cases = sum(one.count for one in journeys)
    unfinished = sum(one.count for one, end in zip(journeys, exits, strict=True) if end is None)
    return FlowGroup(key, cases, cases < min_group, unfinished, figures, impacts)


def _matrix(choices: list[tuple[Journey, bool | None]]) -> Matrix:
    matrix = Matrix()
    for journey, positive in choices:
        if positive is not None:
            matrix.add(positive, journey.truth, journey.mature, journey.count)
    return matrix


def _tally(choices: list[tuple[Journey, bool | None]]) -> Tally:
    matrix, judged = _matrix(choices), [journey for journey, positive in choices if positive is not None]
    cases = sum(one.count for one in judged)
    figures: dict[str, Any] = asdict(matrix) | matrix.rates()
    return Tally(
        cases=cases,
        positive_rate=ratio(sum(one.count for one, positive in choices if positive), cases),
        censored_rate=ratio(
            sum(one.count for one in judged if one.censored), sum(one.count for one in judged if one.mature)
        ),
        bounds=matrix.rate_bounds(),
        **figures,
    )


def _impact(stakeholder: str, impact: str, weights: dict[str, Weights], left: dict[str, Matrix]) -> Impact:
    by_stage, least, most = {}, 0.0, 0.0
    for stage, weight in weights.items():
        matrix = left[stage]
        by_stage[stage] = sum(getattr(weight, cell) * getattr(matrix, cell) for cell in CELLS)
        unknown = (matrix.unlabelled_positive, weight.tp, weight.fp), (matrix.unlabelled_negative, weight.tn, weight.fn)
        least += sum(count * min(either) for count, *either in unknown)
        most += sum(count * max(either) for count, *either in unknown)
    total = sum(by_stage.values())
    known = sum(getattr(matrix, cell) for matrix in left.values() for cell in CELLS)
    mature = known + sum(matrix.unlabelled_positive + matrix.unlabelled_negative for matrix in left.values())
    bounds = Bounds((total + least) / mature, (total + most) / mature) if mature else None
    return Impact(stakeholder, impact, total, known, total / known if known else None, bounds, by_stage)
