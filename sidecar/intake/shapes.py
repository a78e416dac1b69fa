"""Native records as producers write them, and how each becomes the record that the rules hold.

A null is the same as an absent field, and unknown fields are ignored.
"""

from datetime import datetime, tzinfo
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from sidecar.intake.times import parse_time
from sidecar.rules import limits, records
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.quarantine import REASONS

Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARACTERS)] | int
Number = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[float, Meta(ge=-1e300, le=1e300)]
Probability = Annotated[float, Meta(gt=0, le=1)]
Position = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Sequence = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
Time = str | int | float
Map = dict[str, Any]


class TooDeep(ValueError): ...


def _text(value: str | int | None) -> str | None:
    return value if value is None or value.__class__ is str else str(value)


def _checked(value: Any, depth: int = 2) -> Any:
    """A map or list that is carried along, once it is known that it can be stored."""
    if value:
        if depth > limits.NESTING:
            raise TooDeep
        for item in value.values() if value.__class__ is dict else value:
            kind = item.__class__
            if kind is dict or kind is list:
                _checked(item, depth + 1)
            elif kind is int and not -(2**63) <= item < 2**64:
                raise ValueError("a map or list holds an integer of over 64 bits: send it as text")
    return value


def _since(value: Time, until: datetime, zone: tzinfo | None) -> datetime:
    if (since := parse_time(value, zone, "since")) > until:
        raise ValueError("since is after event_time, which is the end of the span")
    return since


class Shape(Struct, kw_only=True, tag_field="type", tag=str.lower, gc=False):
    event_time: Time
    event_id: Id | None = None
    recorded_time: Any = None


class Recommendation(Shape, kw_only=True):
    path: Id
    decision_id: Id
    case_id: Id | None = None
    model: Id
    model_version: Id
    score: Number | None = None
    recommended: Id | None = None
    reasons: list[Any] | None = None
    features: Map | None = None
    features_ref: str | int | None = None
    shadow: bool | None = None
    variant: str | int | None = None
    attributes: Map | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        return records.Recommendation(
            time,
            _text(self.event_id),
            _text(self.case_id),
            str(self.model),
            str(self.model_version),
            self.score,
            _text(self.recommended),
            _checked(self.reasons),
            _checked(self.features),
            _text(self.features_ref),
            self.shadow or False,
            _text(self.variant),
            _checked(self.attributes),
            self.consent,
        )


class Decision(Shape, kw_only=True):
    path: Id
    decision_id: Id
    case_id: Id | None = None
    selected: Id
    policy_id: Id | None = None
    policy_version: Id | None = None
    candidates: list[Any] | None = None
    position: Position | None = None
    intensity: Number | str | None = None
    threshold: Number | None = None
    assignment: str | None = None
    propensity: Probability | None = None
    attributes: Map | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        candidates = self.candidates and [str(one) if one.__class__ is int else one for one in self.candidates]
        return records.Decision(
            time,
            _text(self.event_id),
            _text(self.case_id),
            str(self.selected),
            _text(self.policy_id),
            _text(self.policy_version),
            _checked(candidates),
            self.position,
            self.intensity,
            self.threshold,
            self.assignment,
            self.propensity,
            _checked(self.attributes),
            self.consent,
        )


class Action(Shape, kw_only=True):
    path: Id
    decision_id: Id
    action: Id
    actor: str | int | None = None
    reason: str | int | None = None
    position: Position | None = None
    saw_model_output: bool | None = None
    details: Map | None = None
    sequence: Sequence | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        return records.Action(
            time,
            _text(self.event_id),
            str(self.action),
            _text(self.actor),
            _text(self.reason),
            self.position,
            self.saw_model_output,
            _checked(self.details),
            self.consent,
            self.sequence,
        )


class Outcome(Shape, kw_only=True):
    path: Id
    decision_id: Id | None = None
    case_id: Id | None = None
    target: Id
    source: Id
    value: Number | bool | str | None = None
    corrects: Id | None = None
    day_start: Time | None = None
    sequence: Sequence | None = None
    saw_model_output: bool | None = None
    sample_probability: Probability | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if self.decision_id is None and self.case_id is None:
            raise ValueError("an outcome needs decision_id or case_id")
        value = self.value
        if value is None and self.corrects is None and (self.event_id is None or self.sequence is None):
            raise ValueError("an outcome needs a value: it can be null only with corrects, or event_id and sequence")
        if isinstance(value, bool) or (isinstance(value, float) and value.is_integer() and abs(value) < 2**53):
            value = int(value)
        return records.Outcome(
            time,
            _text(self.event_id),
            _text(self.case_id),
            str(self.target),
            str(self.source),
            value,
            _text(self.corrects),
            self.saw_model_output or False,
            self.sample_probability,
            self.consent,
            self.sequence,
        )


class Heartbeat(Shape, kw_only=True):
    path: Id
    source: Id
    since: Time | None = None
    reason: str | int | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        since = None if self.since is None else _since(self.since, time, zone)
        return records.Heartbeat(time, _text(self.event_id), str(self.source), since, _text(self.reason))


class Outage(Shape, kw_only=True):
    path: Id
    source: Id
    since: Time
    reason: str | int | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        since = _since(self.since, time, zone)
        return records.Outage(time, _text(self.event_id), str(self.source), since, _text(self.reason))


class Policy(Shape, kw_only=True):
    policy_id: Id
    policy_version: Id
    definition: Map

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        definition = _checked(self.definition)
        return records.Policy(time, _text(self.event_id), str(self.policy_id), str(self.policy_version), definition)


class Erasure(Shape, kw_only=True):
    path: Id
    decision_id: Id | None = None
    case_id: Id | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if (self.decision_id is None) == (self.case_id is None):
            raise ValueError("an erasure needs either decision_id or case_id")
        return records.Erasure(time, _text(self.event_id), _text(self.case_id))


class Resolution(Shape, kw_only=True):
    entry: Map
    reason: Annotated[str, Meta(min_length=1)] | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if msgspec.convert(_checked(self.entry), QuarantineEntry).reason not in REASONS:
            raise ValueError("the entry has no known reason")
        return records.Resolution(time, _text(self.event_id), self.entry, self.reason)


Native = Recommendation | Decision | Action | Outcome | Heartbeat | Outage | Policy | Erasure | Resolution


def required(shape: type[Shape]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(shape) if field.required]
