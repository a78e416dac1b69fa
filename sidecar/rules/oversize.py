"""What becomes of a label, a decision or a case that is too large to be written as one message.

The limits on input make this rare, and cannot rule it out: a number can take four times the bytes that it came in,
an update can be larger than what it replaces, and originals and conflicts are kept beside the records.
"""

from collections.abc import Iterable
from operator import itemgetter
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sidecar.rules import limits, outcomes, quarantine, ticks
from sidecar.rules.codes import EntryStatus, Ineligibility, ObservationState, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.ledger import LabelContent
from sidecar.rules.records import FREE_FORM, StoredRecord
from sidecar.rules.resolutions import records_of

S = TypeVar("S", bound=Struct)
_AVRO_GROWTH = 6
"""The most bytes that an item of a map or list gains in Avro: `1.0` becomes a branch number and a double."""
_SPARE_BYTES = 500_000
"""The room left in a value that is cut down, so that the next record does not fill it again."""
_encode = msgspec.msgpack.Encoder().encode


def can_be_written(content: bytes) -> bool:
    """Whether a label fits in a message both as JSON and as Avro, so that the choice of format changes no label."""
    if len(content) * (1 + _AVRO_GROWTH) <= limits.WRITTEN_BYTES:
        return True
    return len(content) + _AVRO_GROWTH * content.count(b",") <= limits.WRITTEN_BYTES


def without_evidence(label: LabelContent) -> LabelContent:
    """The label with the gap `too_large`. It keeps only the recommendation and decision, without maps and lists."""
    return replace(
        label,
        observation_state=ObservationState.IMMATURE
        if label.observation_state == ObservationState.IMMATURE
        else ObservationState.UNKNOWN,
        value=None,
        source=None,
        basis=None,
        traceable=False,
        gaps=sorted({*label.gaps, Reason.TOO_LARGE}),
        eligible=False,
        ineligible=[
            Ineligibility.NO_VALUE,
            *(reason for reason in label.ineligible if reason == Ineligibility.NO_CONSENT),
        ],
        attributes={},
        recommendation=label.recommendation and _bare(label.recommendation),
        other_recommendations=[],
        decision=label.decision and _bare(label.decision),
        actions=[],
        outcomes=[],
        readings=[],
    )


def drop_originals(state: DecisionState | CaseState) -> bool:
    """Drop the records' original bytes, and return whether the entity now fits.

    Nothing is lost, since a quarantine entry can show the parsed record instead.
    """
    for stored in records_of(state):
        stored.raw = None
    return len(_encode(state)) <= limits.WRITTEN_BYTES - _SPARE_BYTES


def cut_decision(context: Context, path: str, decision_id: str, state: DecisionState) -> None:
    """Quarantine the decision's largest records until it fits.

    The decision record and the first live recommendation stay, since they give it its time and case. They always fit.
    """
    state.overflow, state.case_outcomes = True, []
    first_live = next((stored for stored in state.recommendations if not stored.record.shadow), None)
    holders: list[list[Any]] = [state.recommendations, state.actions, state.outcomes, state.unmatched_corrections]
    _cut(context, path, decision_id, state, holders, first_live)


def cut_case(context: Context, path: str, state: CaseState) -> None:
    """Quarantine the case's largest outcomes, then drop members, until it fits.

    Call this only after the case has overflowed, when its members have their gap and need nothing more from it.
    """
    state.forgotten = None
    _cut(context, path, None, state, [state.outcomes, state.unmatched_corrections], None)
    state.size = sum(map(outcomes.size_of, (*state.outcomes, *state.unmatched_corrections)))
    excess = _excess(state)
    while excess > 0 and state.members:
        excess -= len(_encode(state.members.pop()))


def _cut(
    context: Context,
    path: str,
    decision_id: str | None,
    state: DecisionState | CaseState,
    holders: list[list[StoredRecord[Any]]],
    spared: StoredRecord[Any] | None,
) -> None:
    for stored in records_of(state):
        stored.conflicts = stored.conflicts[-1:]
    excess, dropped = _excess(state), set()
    sizes = [(len(_encode(stored)), stored) for holder in holders for stored in holder if stored is not spared]
    for size, stored in sorted(sizes, key=itemgetter(0), reverse=True):
        if excess <= 0:
            break
        excess -= size
        dropped.add(id(stored))
        _quarantine(context, path, decision_id, (stored, *stored.corrections))
    for holder in holders:
        holder[:] = [stored for stored in holder if id(stored) not in dropped]


def _quarantine(
    context: Context, path: str, decision_id: str | None, stored_records: Iterable[StoredRecord[Any]]
) -> None:
    for stored in stored_records:
        if Reason.TOO_LARGE not in (stored.reason, stored.dismissed):
            if stored.reason:
                context.levels["quarantine_open", stored.reason] -= 1
            time = max(stored.recorded, ticks.time_of(context.tick + 1))
            quarantine.record_entry(context, path, decision_id, stored, Reason.TOO_LARGE, EntryStatus.OPEN, time)


def _excess(state: DecisionState | CaseState) -> int:
    return len(_encode(state)) + _SPARE_BYTES - limits.WRITTEN_BYTES


def _bare(record: S) -> S:
    return replace(record, **dict.fromkeys(FREE_FORM.intersection(record.__struct_fields__)))
