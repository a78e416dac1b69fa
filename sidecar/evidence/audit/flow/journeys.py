"""Joins a flow's paths by case, and counts the cases that took each way through it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sidecar.evidence.audit.evidence import ROUTINE, TRUTH, Evidence, Truth
from sidecar.evidence.audit.matrix import Cells, Mass
from sidecar.evidence.audit.population import CHOICE, Question, check_binary, check_judgeable
from sidecar.evidence.cohort import Cohort, naive
from sidecar.rules.codes import ObservationState
from sidecar.settings.flows import ChannelSettings

_STRENGTH = [
    ObservationState.ADJUDICATED,
    ObservationState.INDEPENDENT,
    ObservationState.EXPOSED,
    ObservationState.PROXY,
]
_TRUTHS: dict[str, Truth] = {"all": TRUTH["all"], "independent": TRUTH["independent"], "routine": ROUTINE}
_IN_PERIOD = """count(positive) > 0 AND coalesce(min(time) >= $start::TIMESTAMP, true)
    AND coalesce(min(time) < $end::TIMESTAMP, true)"""


@dataclass(frozen=True)
class Journey:
    """Cases that are alike in group, choices and truth."""

    values: tuple[str | None, ...]
    choices: tuple[bool | None, ...]
    """At each stage, whether the choice was positive. None where the case had none."""
    truth: float | None
    mature: bool
    censored: bool
    mass: Mass
    """The cases, with the weights of the readings that gave their truth."""

    @property
    def count(self) -> int:
        return self.mass.count

    def left_at(self, channels: Sequence[ChannelSettings]) -> int | None:
        """The stage at which the case left the flow. None if it is still on its way, or its next record was lost."""
        last = self._last()
        side = "positive" if self.choices[last] else "negative"
        return last if last == len(channels) - 1 or channels[last].ends_on in (side, "either") else None

    def standing(self, stage: int, channels: Sequence[ChannelSettings]) -> bool | None:
        """The case's latest choice up to a stage. None before it entered, or if it is unfinished and not yet there."""
        if stage > self._last() and self.left_at(channels) is None:
            return None
        return next((choice for choice in reversed(self.choices[: stage + 1]) if choice is not None), None)

    def _last(self) -> int:
        return max(at for at, choice in enumerate(self.choices) if choice is not None)


class Steps:
    """Gathers each stage's decisions in the database of `host`."""

    def __init__(self, host: Cohort, question: Question) -> None:
        self._database, self._question, self._stages = host.database, question, 0
        scope, truths = host.scope, ", ".join(f"{name}_truth DOUBLE, {name}_weight DOUBLE" for name in _TRUTHS)
        self._period = {"start": scope.start and naive(scope.start), "end": scope.end and naive(scope.end)}
        self._database.execute(
            f"""CREATE OR REPLACE TABLE steps (stage INT, case_id VARCHAR, decision_id VARCHAR, time TIMESTAMP,
                key VARCHAR[], positive BOOLEAN, {truths}, state VARCHAR)"""
        )

    def add(self, cohort: Cohort, channel: ChannelSettings, has_truth: bool) -> None:
        """Add the next stage. Give it all its labels, since a case's later steps may fall outside the period."""
        check_judgeable(cohort)
        if has_truth:
            check_binary(cohort)
        columns = [*(sql for truth in _TRUTHS.values() for sql in truth), "observation_state"]
        truth = ", ".join(sql if has_truth else "NULL" for sql in columns)
        rows = cohort.database.sql(
            f"""SELECT case_id, decision_id, decision_time, [attributes[name] FOR name IN $by::VARCHAR[]],
                list_contains($positive::VARCHAR[], {CHOICE[channel.stage or self._question.stage]}), {truth}
                FROM cohort""",
            params={"by": list(self._question.by), "positive": list(cohort.path.audit.positive_actions)},
        ).to_arrow_table()
        self._database.from_arrow(rows).project(f"{self._stages}, *").insert_into("steps")
        self._stages += 1

    def independent_cases(self) -> int:
        cases = f"SELECT case_id FROM steps GROUP BY case_id HAVING {_IN_PERIOD} AND count(independent_truth) > 0"
        count: int = self._database.execute(f"SELECT count(*) FROM ({cases})", self._period).fetchall()[0][0]
        return count

    def journeys(self, kind: Evidence | Literal["routine"]) -> list[Journey]:
        """Count the cases that took each way through the flow.

        A case belongs to the period by its first decision. If it met a stage twice, the later choice stands. Its
        attributes are the first logged, and its truth is the strongest kind of label, from the latest stage. Its
        weight is the least among its labels, since any one of them would have made its truth known.
        """
        values = [
            f"first(key[{at}] ORDER BY stage, time, decision_id) FILTER (key[{at}] IS NOT NULL)"
            for at in range(1, len(self._question.by) + 1)
        ]
        choices = [
            f"last(positive ORDER BY time, decision_id) FILTER (stage = {stage} AND positive IS NOT NULL)"
            for stage in range(self._stages)
        ]
        rows = self._database.execute(
            f"""SELECT key, choices, truth, truth IS NOT NULL OR settled, truth IS NULL AND settled AND hidden,
                    count(*), fsum(weight), fsum(weight * weight)
                FROM (
                    SELECT [{", ".join(values)}] AS key, [{", ".join(choices)}] AS choices,
                        first({kind}_truth ORDER BY list_position($strength, state), stage DESC, time DESC, decision_id)
                            FILTER ({kind}_truth IS NOT NULL) AS truth,
                        coalesce(min({kind}_weight) FILTER ({kind}_truth IS NOT NULL), 1) AS weight,
                        count(*) FILTER (state = 'immature') = 0 AS settled,
                        count(*) FILTER (state = 'censored') > 0 AS hidden
                    FROM steps GROUP BY case_id HAVING {_IN_PERIOD}
                ) GROUP BY ALL ORDER BY ALL""",
            {"strength": _STRENGTH, **self._period},
        ).fetchall()
        return [
            Journey(tuple(key), tuple(choices), truth, mature, censored, Mass(*mass))
            for key, choices, truth, mature, censored, *mass in rows
        ]


def cells_of(choices: Iterable[tuple[Journey, bool | None]]) -> Cells:
    """The mature cases that have a choice."""
    cells = Cells()
    for journey, positive in choices:
        if positive is not None and journey.mature:
            cells.add(positive, journey.truth, journey.mass)
    return cells
