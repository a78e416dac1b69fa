"""Records as the rules hold them: checked, with ids as text and times in UTC.

They are stored as arrays, so the order of fields is part of the stored format: add new ones last, with a default.
`path` and `decision_id` travel beside a record, since the key it is stored under already says them.

Code that runs for every record tells them apart with `type(...) is`: on a `Struct`, `isinstance` is six times slower.
"""

from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar, final

import msgspec
from msgspec import Struct
from msgspec.structs import astuple, replace
from xxhash import xxh3_64_intdigest

from sidecar.rules.codes import Holder, Reason
from sidecar.rules.ticks import EPOCH

Number = int | float
Value = int | float | str

FREE_FORM = frozenset(["scores", "reasons", "features", "attributes", "candidates", "details", "definition", "entry"])
"""The fields that hold a map or list of anything."""


class Event(Struct, gc=False):
    event_time: datetime
    event_id: str | None


class RecommendationFields(Event):
    case_id: str | None
    model: str
    model_version: str
    score: Number | None
    recommended: str | None
    reasons: list[Any] | None
    features: dict[str, Any] | None
    features_ref: str | None
    shadow: bool
    variant: str | None
    attributes: dict[str, Any] | None
    consent: bool | None


class DecisionFields(Event):
    case_id: str | None
    selected: str
    policy_id: str | None
    policy_version: str | None
    candidates: list[Any] | None
    position: int | None
    intensity: Value | None
    threshold: Number | None
    assignment: str | None
    propensity: Number | None
    attributes: dict[str, Any] | None
    consent: bool | None


class ActionFields(Event):
    action: str
    actor: str | None
    reason: str | None
    position: int | None
    saw_model_output: bool | None
    details: dict[str, Any] | None
    consent: bool | None


class OutcomeFields(Event):
    case_id: str | None
    target: str
    source: str
    value: Value | None
    corrects: str | None
    saw_model_output: bool
    sample_probability: Number | None
    consent: bool | None


@final
class Recommendation(RecommendationFields, array_like=True, tag=1):
    scores: dict[str, Number] | None = None
    """The model's score for each class."""


@final
class Decision(DecisionFields, array_like=True, tag=2): ...


@final
class Action(ActionFields, array_like=True, tag=3):
    sequence: int | None = None


@final
class Outcome(OutcomeFields, array_like=True, tag=4):
    sequence: int | None = None
    day_start: datetime | None = None
    """If it was dated by a day alone: that day's first moment. Its `event_time` is then the day's last."""


OPERATOR_VOUCH = "vouch-"
"""The prefix of the `event_id` of a heartbeat that `sidecar vouch` sends."""


def is_operators_vouch(event_id: str | None) -> bool:
    return event_id is not None and event_id.startswith(OPERATOR_VOUCH)


@final
class Heartbeat(Event, array_like=True, tag=5):
    source: str
    since: datetime | None = None
    """If set, the source vouches that it has reported everything from this time to `event_time`."""
    reason: str | None = None


@final
class Outage(Event, array_like=True, tag=9):
    """Outcomes that happened from `since` to `event_time` may be lost."""

    source: str
    since: datetime
    reason: str | None = None
    topic: str | None = None
    """Set when the sidecar declares it: the input topic in which records were lost."""


@final
class Policy(Event, array_like=True, tag=6):
    policy_id: str
    policy_version: str
    definition: dict[str, Any]


@final
class Erasure(Event, array_like=True, tag=7):
    """Asks that a decision, or else a case, be removed and stay removed."""

    case_id: str | None


@final
class Resolution(Event, array_like=True, tag=8):
    """Closes a quarantine entry whose record has been sent through again or, with a `reason`, dismissed."""

    entry: dict[str, Any]
    reason: str | None = None


@final
class Draw(Event, array_like=True, tag=10):
    """A sample of labels that was drawn for review by `source`. Its `event_id` names it. Only the journal gets it."""

    target: str
    source: str
    definition: dict[str, Any]


class HoldFields(Event):
    target: str
    since: datetime | None
    until: datetime | None
    """The order is about the decisions made from `since` and before `until`. None leaves that end open."""
    by: Holder
    as_of: datetime | None
    """For the gate's: the time as of which it read the ledger."""
    reason: str


@final
class Hold(HoldFields, array_like=True, tag=11):
    """Keeps a period's labels out of training."""


@final
class Release(HoldFields, array_like=True, tag=12):
    """Lifts the holds on a period. The gate lifts only its own."""


@final
class Retraction(Event, array_like=True, tag=13):
    """Takes a forgotten label out of training, if it is held."""

    target: str
    decision_time: datetime


@final
class Restoration(Event, array_like=True, tag=14):
    """Puts a forgotten label back in training, unless it is held or has changed after `as_of`."""

    target: str
    decision_time: datetime
    label_case: str
    """The case id as the label has it, which may be a pseudonym already."""
    as_of: datetime
    label: str
    """Its last revision, as JSON."""


HoldRecord = Hold | Release | Retraction | Restoration
ControlRecord = Erasure | Resolution | Draw | HoldRecord
"""Only an operator may send these: through the control topic, or the control route of an embedded sidecar."""
Record = Recommendation | Decision | Action | Outcome | Heartbeat | Outage | Policy | ControlRecord
ON_EVERY_PARTITION = (Policy, Hold, Release)
FOR_EVERY_LEDGER = (Erasure, Draw)
"""A ledger and one that was rebuilt from it share these. Any other control record is about one of them."""
TYPE_NAMES: dict[type, str] = {kind: kind.__name__.lower() for kind in Record.__args__}
R = TypeVar("R", bound=Event)


class Origin(Struct, array_like=True, frozen=True, gc=False):
    """Where a record was read. For a file, `partition` is -1 and `offset` is the line."""

    source: str | int
    """A file or topic. To keep the state small, a native topic is its number in `NATIVE_TOPICS`."""
    partition: int
    offset: int
    item: int = 0
    """Which record of the message, when one gives several."""


NATIVE_TOPICS = ("recommendations", "decisions", "actions", "outcomes", "policies", "control")


class ConflictingRecord(NamedTuple):
    """A record that lost a conflict, while its quarantine entry is open."""

    digest: int
    origin: Origin
    withholds_consent: bool = False


class Unusable(Struct, array_like=True, frozen=True, gc=False):
    """An outcome or action that was refused, while its quarantine entry is open."""

    quarantine_id: str
    reason: Reason
    recorded: datetime
    """When it was recorded. It cannot belong to a decision that was made later."""
    origin: Origin
    target: str | None
    """None if it may affect any target."""
    names_case: bool
    """It names only a case, and no decision."""
    loaded: int = 0


class StoredRecord(Struct, Generic[R], array_like=True, gc=False):
    """A record in the state."""

    record: R
    recorded: datetime
    origin: Origin
    raw: bytes | None = None
    """The original bytes, kept while the record may still be quarantined."""
    uncounted: bool = False
    """It is an outcome that the metrics have not yet counted as joined or as orphaned."""
    due: int = 0
    """While it belongs to no decision: the tick at which to quarantine or drop it."""
    reason: Reason | None = None
    """The reason of its open quarantine entry."""
    contested: bool = False
    """A different record has the same identity. `conflicts` lists those records."""
    consumed: bool = False
    """It is a case's outcome that reached a label of a decision now forgotten, so it never becomes an orphan."""
    corrections: "tuple[StoredRecord[Outcome], ...]" = ()
    conflicts: tuple[ConflictingRecord, ...] = ()
    dismissed: Reason | None = None
    """The reason of its quarantine entry, if an operator has dismissed that."""
    withdrawn: bool = False
    """Consent was withdrawn, by this record or one of the same identity, while that record was on no label."""
    loaded: int = 0
    """The tick of the last load that brought it, or 0."""


_canonical = msgspec.msgpack.Encoder(order="sorted").encode
_FIELDS_IN_FORMAT_1: dict[type, int] = {Recommendation: 14, Action: 9, Outcome: 10, Heartbeat: 3}
_NO_SEQUENCE = -(1 << 64)


def digest(value: Any) -> int:
    """A digest of content, in which the order of a map's keys plays no part.

    Digests are stored, and make quarantine ids. So a field that a later format added counts only when it is set.
    """
    if count := _FIELDS_IN_FORMAT_1.get(type(value)):
        fields = astuple(value)
        if all(added is None for added in fields[count:]):
            value = (value.__struct_config__.tag, *fields[:count])
    return xxh3_64_intdigest(_canonical(value))


def content_of(record: R) -> R:
    """The record without the fields in which a duplicate may differ.

    A retried recommendation, decision or policy may have another `event_time` and `event_id`. Actions or outcomes at
    different times are different events.
    """
    if type(record) is Outcome:
        return (
            record if record.event_id or getattr(record, "sequence", None) is None else replace(record, sequence=None)
        )
    return record if type(record) is Action else replace(record, event_time=EPOCH, event_id=None)


def moment(record: Any) -> tuple[datetime, int]:
    """The record's event time and sequence. If two records tie in these, nothing says which happened first."""
    sequence = getattr(record, "sequence", None)
    return record.event_time, _NO_SEQUENCE if sequence is None else sequence


def order(stored: StoredRecord[Any]) -> tuple[tuple[datetime, int], str, str, int]:
    """The sort key behind "first" and "last". After the `moment` it is arbitrary, but the same on every worker."""
    record = stored.record
    return moment(record), record.event_id or "", getattr(record, "action", ""), digest(record)


def insert(stored_records: list[StoredRecord[R]], stored: StoredRecord[R]) -> None:
    """Insert a record into a list that is sorted by `order`, searching from the end, where most records belong."""
    time, at = stored.record.event_time, len(stored_records)
    while at:
        other = stored_records[at - 1]
        if other.record.event_time < time or (other.record.event_time == time and order(other) <= order(stored)):
            break
        at -= 1
    stored_records.insert(at, stored)
