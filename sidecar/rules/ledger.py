"""The records that the ledger is made of. `schemas/` describes the same ones in Avro.

A release may add a reason without a new `FORMAT`, so fields that hold reasons are typed as text, and a reader takes one
that it does not know. Compare such a field with the enums of `codes` by `==`, never by `is`.
"""

from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.rules.codes import Basis, EntrySubject, ObservationState
from sidecar.rules.records import ActionFields, DecisionFields, Number, OutcomeFields, RecommendationFields, Value

FORMAT = 1
LABELS, TRAINING, QUARANTINE, JOURNAL = STREAMS = ("labels", "training", "quarantine", "journal")
STATES = tuple(state.value for state in ObservationState)
"""Every observation state as plain text, for SQL parameters, JSON keys and metric labels."""
PARTS = ("decision", "recommendation", "policy", "action")

to_json = msgspec.json.Encoder().encode


Output = tuple[str, bytes, bytes | None]
"""A record for the ledger: one of `STREAMS`, its key, and its JSON. In the training stream, None retracts the label."""


class RecommendationOut(RecommendationFields, omit_defaults=True):
    decision_id: str
    recorded_time: datetime
    scores: dict[str, Number] | None = None
    """Left out of the JSON when there are none, so that labels from before it existed keep their bytes."""


class DecisionOut(DecisionFields):
    decision_id: str
    recorded_time: datetime


class ActionOut(ActionFields):
    decision_id: str
    recorded_time: datetime
    sequence: int | None = None


class OutcomeOut(OutcomeFields):
    decision_id: str | None
    """Null when the outcome named only its case."""
    recorded_time: datetime
    counted: bool
    """Whether it went into a reading, as a counted outcome that is not withdrawn or as the correction that stands."""
    sequence: int | None = None
    day_start: datetime | None = None


class PolicyRef(Struct, gc=False):
    id: str
    version: str
    digest: str | None


class Reading(Struct, gc=False):
    source: str
    kind: str
    value: Value
    basis: Basis
    saw_model_output: bool = False
    sample_probability: float | None = None
    model_derived: bool = False


class LabelContent(Struct, gc=False):
    """What a label says. A change in any of it is a new revision."""

    path: str
    decision_id: str
    case_id: str
    target: str
    observation_state: ObservationState
    value: Value | None
    source: str | None
    basis: Basis | None
    traceable: bool
    gaps: list[str]
    eligible: bool
    ineligible: list[str]
    decision_time: datetime
    window_end: datetime
    action: str | None
    overridden: bool
    disagrees: bool
    attributes: dict[str, Any]
    recommendation: RecommendationOut | None
    other_recommendations: list[RecommendationOut]
    decision: DecisionOut | None
    policy: PolicyRef | None
    actions: list[ActionOut]
    outcomes: list[OutcomeOut]
    readings: list[Reading]


class Label(LabelContent):
    revision: int
    recorded_time: datetime
    rules: str
    format: int = FORMAT


def label_json(content: bytes, revision: int, recorded_time: datetime, rules: str) -> bytes:
    """The JSON of a `Label`. It reuses the JSON of the content, which was encoded to see whether it had changed."""
    tail = b',"revision":%d,"recorded_time":%b,"rules":"%b","format":%d}'
    return content[:-1] + tail % (revision, to_json(recorded_time), rules.encode(), FORMAT)


class OriginOut(Struct, omit_defaults=True):
    topic: str | None = None
    partition: int | None = None
    offset: int | None = None
    file: str | None = None
    line: int | None = None
    item: int | None = None


class QuarantineEntry(Struct, kw_only=True):
    """A record that cannot be used, or a decision's gap.

    An entry also comes back as input, inside a `Resolution`, where any text is accepted as its status or subject.
    """

    quarantine_id: str
    status: str
    """An `EntryStatus`."""
    reason: str
    """A `Reason`."""
    detail: str
    path: str | None = None
    case_id: str | None = None
    decision_id: str | None = None
    origin: OriginOut
    record: str | None = None
    record_encoding: str | None = None
    """`text`, `base64`, or null when the original is left out."""
    recorded_time: datetime
    subject: str = EntrySubject.RECORD.value
    """An `EntrySubject`."""
    record_type: str | None = None
    target: str | None = None
    source: str | None = None
    policy_id: str | None = None
    policy_version: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    """With `since`, for the gap `feed_outage`: the span that `source` has to vouch for."""
    format: int = FORMAT


class JournalEntry(Struct, kw_only=True):
    """A record that belongs to no label.

    It is a `policy`, `heartbeat`, `outage`, `erasure`, `withdrawal`, `dismissal`, `draw`, `hold`, `release`, `load`
    or `truncation`.
    """

    type: str
    event_time: datetime
    recorded_time: datetime
    path: str | None = None
    source: str | None = None
    policy_id: str | None = None
    policy_version: str | None = None
    definition: dict[str, Any] | None = None
    digest: str | None = None
    decision_id: str | None = None
    case_id: str | None = None
    target: str | None = None
    since: datetime | None = None
    quarantine_id: str | None = None
    reason: str | None = None
    """In the words of whoever vouched, declared the outage, dismissed the entry, or held or released the labels."""
    event_id: str | None = None
    topic: str | None = None
    """For an outage that `sidecar accept-loss` declared: the input topic in which records were lost."""
    until: datetime | None = None
    by: str | None = None
    """A `Holder`."""
    as_of: datetime | None = None
    """These three, with `since`, are those of a hold or a release."""
    format: int = FORMAT
