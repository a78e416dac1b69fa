"""Joins a flow's paths by case, and counts the cases that took each way through it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sidecar.evidence.audit.population import CHOICE, TRUTH, Question, check_binary, check_judgeable
from sidecar.evidence.cohort import Cohort, Scope, naive
from sidecar.rules.codes import ObservationState
from sidecar.settings.flows import ChannelSettings

_STRENGTH = [
    ObservationState.ADJUDICATED,
    ObservationState.INDEPENDENT,
    ObservationState.EXPOSED,
    ObservationState.PROXY,
]


@dataclass(frozen=True)
class Journey:
    """Cases that are alike in group, choices and truth."""

    values: tuple[str | None, ...]
    choices: tuple[bool | None, ...]
    """At each stage, whether the choice was positive. None where the case had none."""
    truth: float | None
    mature: bool
    censored: bool
    count: int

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
        self._database.execute(
            """CREATE OR REPLACE TABLE steps (stage INT, case_id VARCHAR, decision_id VARCHAR, time TIMESTAMP,
               key VARCHAR[], positive BOOLEAN, truth DOUBLE, state VARCHAR)"""
        )

    def add(self, cohort: Cohort, channel: ChannelSettings, has_truth: bool) -> None:
        """Add the next stage. All its labels are taken, since a case's later steps may fall outside the period."""
        check_judgeable(cohort)
        if has_truth:
            check_binary(cohort, "labels")
        truth = f"{TRUTH[self._question.evidence]}, observation_state" if has_truth else "NULL::DOUBLE, NULL::VARCHAR"
        rows = cohort.database.sql(
            f"""SELECT case_id, decision_id, decision_time, [attributes[name] FOR name IN $by::VARCHAR[]],
                list_contains($positive::VARCHAR[], {CHOICE[channel.stage or self._question.stage]}), {truth}
                FROM labels""",
            params={"by": list(self._question.by), "positive": list(cohort.path.audit.positive_actions)},
        ).to_arrow_table()
        self._database.from_arrow(rows).project(f"{self._stages}, *").insert_into("steps")
        self._stages += 1

    def journeys(self, scope: Scope) -> list[Journey]:
        """Count the cases that took each way through the flow.

        A case belongs to the period by its first decision. If it met a stage twice, the later choice stands. Its
        attributes are the first logged, and its truth is the strongest kind of label, from the latest stage.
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
            f"""SELECT key, choices, truth, truth IS NOT NULL OR settled, truth IS NULL AND settled AND hidden, count(*)
                FROM (
                    SELECT [{", ".join(values)}] AS key, [{", ".join(choices)}] AS choices,
                        first(truth ORDER BY list_position($strength, state), stage DESC, time DESC, decision_id)
                            FILTER (truth IS NOT NULL) AS truth,
                        count(*) FILTER (state = 'immature') = 0 AS settled,
                        count(*) FILTER (state = 'censored') > 0 AS hidden
                    FROM steps GROUP BY case_id
                    HAVING count(positive) > 0 AND coalesce(min(time) >= $start::TIMESTAMP, true)
                        AND coalesce(min(time) < $end::TIMESTAMP, true)
                ) GROUP BY ALL ORDER BY ALL""",
            {"strength": _STRENGTH, "start": scope.start and naive(scope.start), "end": scope.end and naive(scope.end)},
        ).fetchall()
        return [Journey(tuple(key), tuple(choices), *rest) for key, choices, *rest in rows]
