"""From the outcomes that belong to a label to its readings, and from those to its observation state."""

import math
from datetime import datetime

from msgspec.structs import astuple

from sidecar.rules.ledger import OutcomeOut, Reading
from sidecar.rules.records import Held, Outcome, Value
from sidecar.rules.rulebook import Source, Target

_RANK = {"adjudicated": 0, "independent": 1, "exposed": 2, "proxy": 3}
Counted = tuple[Value, bool, Outcome]
"""The value that stands, whether whoever gave it saw the model's output, and the original outcome."""


class Evidence:
    """What the outcomes of one label show."""

    __slots__ = ("consent", "counted", "gaps", "outcomes")

    def __init__(self) -> None:
        self.outcomes: list[OutcomeOut] = []
        self.counted: dict[str, list[Counted]] = {}
        self.gaps: set[str] = set()
        self.consent = True

    def add(self, target: Target, window_end: datetime, held: Held[Outcome], decision_id: str | None) -> None:
        """Take in an outcome and its corrections. Outcomes come in order."""
        outcome = held.record
        standing = held.corrections[-1] if held.corrections else held
        value = standing.record.value
        source = target.sources.get(outcome.source)
        counts = False
        if source is None:
            self.gaps.add("unknown_source")
        elif value is not None and (outcome.event_time <= window_end or not source.windowed):
            if isinstance(value, str) and source.combine in ("sum", "max"):
                self.gaps.add("invalid")
            else:
                counts = True
                saw = outcome.saw_model_output or standing.record.saw_model_output
                self.counted.setdefault(outcome.source, []).append((value, saw, outcome))
        for one in (held, *held.corrections):
            counted = counts and (one is held or one is standing)
            *fields, sequence, day = astuple(one.record)
            self.outcomes.append(OutcomeOut(*fields, decision_id, one.recorded, counted, sequence, day))  # type: ignore[call-arg]
            if one.contested:
                self.gaps.add("conflict")
            if one.record.consent is False:
                self.consent = False

    def readings(self, target: Target, silence_speaks: bool) -> list[Reading]:
        """One for each source that has something to say, in the order in which they are declared."""
        readings = []
        for name, source in target.sources.items():
            if counted := self.counted.get(name):
                readings.append(_observed(name, source, counted))
            elif silence_speaks and source.silence is not None:
                readings.append(
                    Reading(name, source.kind, source.silence, "silence", False, None, source.model_derived)
                )
        return readings


def _observed(name: str, source: Source, counted: list[Counted]) -> Reading:
    value, saw, outcome = counted[0 if source.combine == "first" else -1]
    if len(counted) > 1:
        saw = any(one[1] for one in counted)
        if source.combine in ("sum", "max"):
            numbers = [one[0] for one in counted if not isinstance(one[0], str)]
            whole = all(isinstance(number, int) for number in numbers)
            value = max(numbers) if source.combine == "max" else sum(numbers) if whole else math.fsum(numbers)
    kind = "exposed" if saw and source.kind == "independent" else source.kind
    return Reading(name, kind, value, "observed", saw, outcome.sample_probability, source.model_derived)


def observe(readings: list[Reading], mature: bool, traceable: bool, blocked: bool) -> tuple[str, Reading | None]:
    """Say how the label became observable, and which reading gives its value. Missing is never negative."""
    if not mature:
        return "immature", None
    if not traceable:
        return "unknown", None
    best = min(readings, key=_precedence, default=None)
    if best and best.kind in ("adjudicated", "independent"):
        return best.kind, best
    if blocked:
        return "censored", None
    return (best.kind, best) if best else ("unobserved", None)


def _precedence(reading: Reading) -> tuple[bool, int, bool]:
    return reading.model_derived, _RANK[reading.kind], reading.basis == "silence"
