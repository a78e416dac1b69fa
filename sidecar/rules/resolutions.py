"""Applies a `Resolution`, by which an operator closes a quarantine entry and the gap that its record had caused."""

from collections.abc import Iterable
from typing import Any

from sidecar.rules import quarantine, ticks
from sidecar.rules.codes import EntryStatus, EntrySubject, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.ledger import JournalEntry, QuarantineEntry
from sidecar.rules.outcomes import everything
from sidecar.rules.records import Resolution, StoredRecord


def close(context: Context, entry: QuarantineEntry, resolution: Resolution, tick: int) -> None:
    entry.status, entry.recorded_time = EntryStatus.RESOLVED, ticks.time_of(tick)
    quarantine.write(context, entry)
    if resolution.reason is not None:
        dismissal = JournalEntry(
            type="dismissal",
            event_time=resolution.event_time,
            recorded_time=entry.recorded_time,
            path=entry.path,
            decision_id=entry.decision_id,
            case_id=None if entry.decision_id else entry.case_id,
            quarantine_id=entry.quarantine_id,
            reason=resolution.reason,
        )
        context.journal(dismissal, entry.quarantine_id)


def settle_at_decision(state: DecisionState, entry: QuarantineEntry) -> bool:
    """Apply a resolution to a decision, and return whether the entry still has to be closed.

    Dismissing a gap's entry leaves the gap on the labels, since a dismissal brings no evidence.
    """
    if entry.subject != EntrySubject.GAP:
        return settle_record(state, entry)
    if state.membership is None:
        return True
    if entry.reason not in state.gaps or entry.reason in state.dismissed_gaps:
        return False
    state.dismissed_gaps.append(Reason(entry.reason))
    return True


def settle_record(state: DecisionState | CaseState, entry: QuarantineEntry) -> bool:
    """Apply the resolution of a record's entry, and return whether the entry still has to be closed.

    Most entries are about records that the state does not store, and those are always closed.
    """
    path, decision_id, wanted = entry.path or "", entry.decision_id, entry.quarantine_id
    state.unusable = [one for one in state.unusable if one.quarantine_id != wanted]
    for stored in records_of(state):
        if (stored.reason or stored.dismissed) and quarantine.record_id(path, decision_id, stored) == wanted:
            if stored.reason != entry.reason:  # It was dismissed before, or is now open for another reason.
                return False
            stored.reason, stored.dismissed, stored.raw = None, stored.reason, None
        for conflict in stored.conflicts:
            if quarantine.conflict_id(path, decision_id, conflict.digest) == wanted:
                stored.conflicts = tuple(one for one in stored.conflicts if one is not conflict)
                stored.contested, stored.withdrawn = (
                    bool(stored.conflicts),
                    stored.withdrawn or conflict.withholds_consent,
                )
    return True


def records_of(state: DecisionState | CaseState) -> Iterable[StoredRecord[Any]]:
    """Every record that names this decision or case. The outcomes that a case has assigned are not among them."""
    if isinstance(state, CaseState):
        return everything(state)
    return [*state.recommendations, *filter(None, [state.decision]), *state.actions, *everything(state)]
