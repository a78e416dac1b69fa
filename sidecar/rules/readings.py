"""From the outcomes that belong to a label to its readings, and from those to its observation state."""

import math
from datetime import datetime

from msgspec import Struct

from sidecar.rules.codes import Basis, ObservationState
from sidecar.rules.ledger import OutcomeOut, Reading
from sidecar.rules.records import Outcome, StoredRecord, Value, moment
from sidecar.rules.rulebook import PathRules, Source, Target
from sidecar.rules.values import read_value

RANK: dict[str, int] = {
    ObservationState.ADJUDICATED: 0,
    ObservationState.INDEPENDENT: 1,
    ObservationState.CENSORED: 2,
    ObservationState.EXPOSED: 3,
    ObservationState.PROXY: 4,
    ObservationState.UNOBSERVED: 5,
}
"""The order in which the states of a mature label apply. A source's kind is one of them."""
# Most readings need these, and looking a member up on its enum is slow.
_STATE_OF_KIND: dict[str, ObservationState] = {state: state for state in ObservationState}
_OBSERVED, _SILENCE = Basis.OBSERVED, Basis.SILENCE


class Counted(Struct, gc=False):
    """An outcome that goes into a reading."""

    value: Value
    saw_model_output: bool
    original: Outcome
    settled: bool
    """False if its last corrections tie and differ."""


class Evidence(Struct, gc=False):
    """What the outcomes of one label show."""

    outcomes: list[OutcomeOut] = []
    counted: dict[str, list[Counted]] = {}
    undeclared_source: str | None = None
    """The first source of an outcome that the target does not declare."""
    mistyped_source: str | None = None
    """The first source with a value that does not fit the target's type."""
    contested: list[tuple[str | None, StoredRecord[Outcome]]] = []
    """The outcomes that have a conflict, each with the decision id that it names, if any."""
    consent: bool = True

    def add(
        self,
        path: PathRules,
        target: Target,
        window_end: datetime,
        stored: StoredRecord[Outcome],
        decision_id: str | None,
    ) -> None:
        """Add an outcome and its corrections. Outcomes must be added in `records.order`."""
        outcome, name = stored.record, path.source_name(stored.record.source)
        standing, settled = _standing(stored) if stored.corrections else (stored, True)
        source, value, counts = target.sources.get(name), standing.record.value, False
        if source is None:
            self.undeclared_source = self.undeclared_source or name
        elif value is not None and ((outcome.day_start or outcome.event_time) <= window_end or not source.windowed):
            value = read_value(target.type, target.classes, value)
            if value is None or (isinstance(value, str) and source.combine in ("sum", "max")):
                self.mistyped_source = self.mistyped_source or name
            else:
                counts = True
                saw = outcome.saw_model_output or standing.record.saw_model_output
                self.counted.setdefault(name, []).append(Counted(value, saw, outcome, settled))
        self._show(stored, name, decision_id, counts)
        for correction in stored.corrections:
            self._show(correction, name, decision_id, counts and correction is standing)

    def _show(self, stored: StoredRecord[Outcome], source: str, decision_id: str | None, counted: bool) -> None:
        outcome = stored.record
        shown = OutcomeOut(
            outcome.event_time,
            outcome.event_id,
            outcome.case_id,
            outcome.target,
            source,
            outcome.value,
            outcome.corrects,
            outcome.saw_model_output,
            outcome.sample_probability,
            outcome.consent,
            decision_id,
            stored.recorded,
            counted,
            outcome.sequence,
            outcome.day_start,
        )
        self.outcomes.append(shown)
        if stored.contested:
            self.contested.append((decision_id, stored))
        if outcome.consent is False or stored.withdrawn:
            self.consent = False

    def readings(self, target: Target, read_silence: bool) -> list[Reading]:
        """One reading for each source with a counted outcome or a value for silence, in the order of declaration."""
        readings = []
        for name, source in target.sources.items():
            if counted := self.counted.get(name):
                readings.append(_observed(name, source, counted))
            elif read_silence and source.silence is not None:
                readings.append(Reading(name, source.kind, source.silence, _SILENCE, False, None, source.model_derived))
        return readings

    def is_ambiguous(self, name: str, source: Source) -> bool:
        """Whether only an event id or a digest, which are arbitrary, has chosen the source's reading."""
        deciding = self.counted[name]
        if len(deciding) == 1:
            return not deciding[0].settled
        if source.combine in ("first", "last"):
            chosen = deciding[0 if source.combine == "first" else -1]
            deciding = [one for one in deciding if moment(one.original) == moment(chosen.original)]
            if any(one.value != chosen.value for one in deciding):
                return True
        return not all(one.settled for one in deciding)


def _standing(stored: StoredRecord[Outcome]) -> tuple[StoredRecord[Outcome], bool]:
    """The correction that stands, and whether all that tie with it for last have the same value.

    A correction that is itself corrected by one of those does not take part in the tie.
    """
    tied = [one for one in stored.corrections if moment(one.record) == moment(stored.corrections[-1].record)]
    corrected = {one.record.corrects for one in tied}
    tied = [one for one in tied if one.record.event_id not in corrected]
    with_value = [one for one in tied if one.record.value is not None]
    return (with_value or tied)[-1], len({one.record.value for one in tied}) == 1


def _observed(name: str, source: Source, counted: list[Counted]) -> Reading:
    chosen = counted[0 if source.combine == "first" else -1]
    value, saw = chosen.value, chosen.saw_model_output
    if len(counted) > 1:
        saw = any(one.saw_model_output for one in counted)
        if source.combine in ("sum", "max"):
            numbers = [one.value for one in counted if not isinstance(one.value, str)]
            whole = all(isinstance(number, int) for number in numbers)
            value = max(numbers) if source.combine == "max" else sum(numbers) if whole else math.fsum(numbers)
    kind = ObservationState.EXPOSED if saw and source.kind == ObservationState.INDEPENDENT else source.kind
    return Reading(name, kind, value, _OBSERVED, saw, chosen.original.sample_probability, source.model_derived)


def observe(target: Target, readings: list[Reading], blocked: bool) -> tuple[ObservationState, Reading | None]:
    """The state of a mature label with no gap, and the reading that gives its value. Missing is never negative."""
    best = _best(target, readings) if len(readings) > 1 else readings[0] if readings else None
    if blocked and (best is None or RANK[best.kind] > RANK[ObservationState.CENSORED]):
        return ObservationState.CENSORED, None
    return (_STATE_OF_KIND[best.kind], best) if best else (ObservationState.UNOBSERVED, None)


def _best(target: Target, readings: list[Reading]) -> Reading:
    sign = {"max": -1, "min": 1}.get(target.resolve or "", 0)

    def precedence(reading: Reading) -> tuple[bool, int, bool, float]:
        by_value = 0 if isinstance(reading.value, str) else sign * reading.value
        return reading.model_derived, RANK[reading.kind], reading.basis == _SILENCE, by_value

    return min(readings, key=precedence)
