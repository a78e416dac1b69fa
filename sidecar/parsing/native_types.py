"""Native records as producers write them, and how each becomes the record that the rules hold.

A null is the same as an absent field, and unknown fields are ignored.
"""

from datetime import datetime, tzinfo
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from sidecar.parsing.times import Day, parse_day, parse_time
from sidecar.rules import limits, records
from sidecar.rules.codes import Holder
from sidecar.rules.ledger import Label, QuarantineEntry, to_json
from sidecar.rules.quarantine import REASONS

EXACT_FLOAT_LIMIT = 2**53
"""Below this, a float holds every integer exactly. From here on, different integers round to the same float."""
Whole = Annotated[float, Meta(multiple_of=1, gt=-EXACT_FLOAT_LIMIT, lt=EXACT_FLOAT_LIMIT)]
Id = Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARACTERS)] | int | Whole
Number = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[float, Meta(ge=-1e300, le=1e300)]
Probability = Annotated[float, Meta(gt=0, le=1)]
Position = Annotated[int, Meta(ge=1, le=2**31 - 1)]
Sequence = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Whole
Time = str | int | float
Map = dict[str, Any]


class TooDeep(ValueError): ...


def int_if_whole(value: Any) -> Any:
    """Turn 7.0 into 7. A data frame turns a column of integers into floats as soon as one is missing."""
    return int(value) if value.__class__ is float and value.is_integer() and abs(value) < EXACT_FLOAT_LIMIT else value


def id_as_text(value: object) -> str | None:
    """The text of an id in a record that failed its checks. None if the value cannot be an id."""
    value = int_if_whole(value)
    return (str(value)[: limits.ID_CHARACTERS] or None) if type(value) in (str, int) else None


def _id(value: str | int | float) -> str:
    return value if value.__class__ is str else str(int(value))


def _text(value: str | int | float | None) -> str | None:
    return value if value is None or value.__class__ is str else str(int(value))


def _attributes(given: Map | None) -> Map | None:
    return _checked(given) and {name: int_if_whole(value) for name, value in given.items()}  # type: ignore[union-attr]


def _checked(value: Any, depth: int = 2) -> Any:
    """Return a free-form map or list unchanged, or raise if it is too deep or holds an integer too large to store."""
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


class NativeRecord(Struct, kw_only=True, tag_field="type", tag=str.lower, gc=False):
    event_time: Time
    event_id: Id | None = None
    recorded_time: Any = None


class Recommendation(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id
    case_id: Id | None = None
    model: Id
    model_version: Id
    score: Number | None = None
    scores: dict[str, Number] | None = None
    recommended: Id | None = None
    reasons: list[Any] | None = None
    features: Map | None = None
    features_ref: str | int | Whole | None = None
    shadow: bool | None = None
    variant: str | int | Whole | None = None
    attributes: Map | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        return records.Recommendation(
            time,
            _text(self.event_id),
            _text(self.case_id),
            _id(self.model),
            _id(self.model_version),
            self.score,
            _text(self.recommended),
            _checked(self.reasons),
            _checked(self.features),
            _text(self.features_ref),
            self.shadow or False,
            _text(self.variant),
            _attributes(self.attributes),
            self.consent,
            self.scores or None,
        )


class Decision(NativeRecord, kw_only=True):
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
        candidates = self.candidates and [
            str(one).lower() if isinstance(one, int) else one for one in map(int_if_whole, self.candidates)
        ]
        return records.Decision(
            time,
            _text(self.event_id),
            _text(self.case_id),
            _id(self.selected),
            _text(self.policy_id),
            _text(self.policy_version),
            _checked(candidates),
            self.position,
            self.intensity,
            self.threshold,
            self.assignment,
            self.propensity,
            _attributes(self.attributes),
            self.consent,
        )


class Action(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id
    action: Id
    actor: str | int | Whole | None = None
    reason: str | int | Whole | None = None
    position: Position | None = None
    saw_model_output: bool | None = None
    details: Map | None = None
    sequence: Sequence | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        return records.Action(
            time,
            _text(self.event_id),
            _id(self.action),
            _text(self.actor),
            _text(self.reason),
            self.position,
            self.saw_model_output,
            _checked(self.details),
            self.consent,
            int_if_whole(self.sequence),
        )


class Outcome(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id | None = None
    case_id: Id | None = None
    target: Id
    source: Id
    value: Number | bool | str | UnsetType | None = UNSET
    corrects: Id | None = None
    day_start: Time | None = None
    sequence: Sequence | None = None
    saw_model_output: bool | None = None
    sample_probability: Probability | None = None
    consent: bool | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if self.decision_id is None and self.case_id is None:
            raise ValueError("an outcome needs decision_id or case_id")
        if self.value is UNSET and self.corrects is None:  # A misspelt key, or an omitted zero, must not delete.
            raise ValueError('an outcome needs a value: to delete one, write "value": null')
        value = None if self.value is UNSET else self.value
        if value is None and self.corrects is None and (self.event_id is None or self.sequence is None):
            raise ValueError("an outcome needs a value: it can be null only with corrects, or event_id and sequence")
        day = self._day(time, zone)
        return records.Outcome(
            day.last if day else time,
            _text(self.event_id),
            _text(self.case_id),
            _id(self.target),
            _id(self.source),
            int(value) if value.__class__ is bool else int_if_whole(value),
            _text(self.corrects),
            self.saw_model_output or False,
            self.sample_probability,
            self.consent,
            int_if_whole(self.sequence),
            day.first if day else None,
        )

    def _day(self, time: datetime, zone: tzinfo | None) -> Day | None:
        """The day that dates this outcome, if it has no time of day.

        A record that was checked before, and is read again, gives its day as `day_start` and `event_time`, so that it
        no longer needs a time zone.
        """
        day = parse_day(self.event_time, zone)
        if self.day_start is None:
            return day
        given = Day(parse_time(self.day_start, zone, "day_start"), day.last if day else time)
        if not given.is_whole() or (day and day != given):
            raise ValueError("day_start must be the first moment of a day, and event_time its last microsecond")
        return given


class Heartbeat(NativeRecord, kw_only=True):
    path: Id
    source: Id
    since: Time | None = None
    reason: str | int | Whole | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        """A heartbeat with only a date may have been sent early that day, so it is dated at the day's start."""
        since = None if self.since is None else _since(self.since, time, zone)
        return records.Heartbeat(time, _text(self.event_id), _id(self.source), since, _text(self.reason))


class Outage(NativeRecord, kw_only=True):
    path: Id
    source: Id
    since: Time
    reason: str | int | Whole | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if day := parse_day(self.event_time, zone):
            time = day.last
        since = _since(self.since, time, zone)
        return records.Outage(time, _text(self.event_id), _id(self.source), since, _text(self.reason))


class Policy(NativeRecord, kw_only=True):
    policy_id: Id
    policy_version: Id
    definition: Map

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        definition = _checked(self.definition)
        return records.Policy(time, _text(self.event_id), _id(self.policy_id), _id(self.policy_version), definition)


class Erasure(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id | None = None
    case_id: Id | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if (self.decision_id is None) == (self.case_id is None):
            raise ValueError("an erasure needs either decision_id or case_id")
        return records.Erasure(time, _text(self.event_id), _text(self.case_id))


class Resolution(NativeRecord, kw_only=True):
    entry: Map
    reason: Annotated[str, Meta(min_length=1)] | None = None

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if msgspec.convert(_checked(self.entry), QuarantineEntry).reason not in REASONS:
            raise ValueError("the entry has no known reason")
        return records.Resolution(time, _text(self.event_id), self.entry, self.reason)


class Draw(NativeRecord, kw_only=True):
    path: Id
    target: Id
    source: Id
    definition: Map

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        if self.event_id is None:
            raise ValueError("a draw needs an event_id")
        return records.Draw(time, _id(self.event_id), _id(self.target), _id(self.source), _checked(self.definition))


class _HoldOrRelease(NativeRecord, kw_only=True):
    path: Id
    target: Id
    since: Time | None = None
    until: Time | None = None
    by: Holder
    as_of: Time | None = None
    reason: Annotated[str, Meta(min_length=1, max_length=limits.REASON_CHARACTERS)]

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        given = {"since": self.since, "until": self.until, "as_of": self.as_of}
        since, until, as_of = (None if one is None else parse_time(one, zone, name) for name, one in given.items())
        if since and until and since >= until:
            raise ValueError("since is not before until, so the period is empty")
        if (self.by == Holder.GATE) != (as_of is not None):
            raise ValueError("the gate gives as_of, and an operator does not")
        kind = records.Hold if isinstance(self, Hold) else records.Release
        return kind(time, _text(self.event_id), _id(self.target), since, until, self.by, as_of, self.reason)


class Hold(_HoldOrRelease, kw_only=True): ...


class Release(_HoldOrRelease, kw_only=True): ...


class Retraction(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id
    target: Id
    decision_time: Time

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        decided = parse_time(self.decision_time, zone, "decision_time")
        return records.Retraction(time, _text(self.event_id), _id(self.target), decided)


class Restoration(NativeRecord, kw_only=True):
    path: Id
    decision_id: Id
    as_of: Time
    label: str

    def record(self, time: datetime, zone: tzinfo | None) -> records.Record:
        label = msgspec.json.decode(self.label, type=Label)
        if (label.path, label.decision_id) != (_id(self.path), _id(self.decision_id)) or not label.eligible:
            raise ValueError("label is not an eligible label of this decision")
        decided, as_of = parse_time(label.decision_time.isoformat(), None), parse_time(self.as_of, zone, "as_of")
        names = label.target, decided, label.case_id
        return records.Restoration(time, _text(self.event_id), *names, as_of, to_json(label).decode())


_Control = Erasure | Resolution | Draw | Hold | Release | Retraction | Restoration
Native = Recommendation | Decision | Action | Outcome | Heartbeat | Outage | Policy | _Control


def required(native_type: type[NativeRecord]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(native_type) if field.required]
