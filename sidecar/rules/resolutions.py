"""An operator closes a quarantine entry. What its record had put in doubt is then settled."""

from collections.abc import Iterable
from typing import Any

from sidecar.rules import quarantine, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.ledger import JournalEntry, QuarantineEntry
from sidecar.rules.outcomes import everything
from sidecar.rules.records import Resolution, StoredRecord


def close(context: Context, entry: QuarantineEntry, resolution: Resolution, tick: int) -> None:
    entry.status, entry.recorded_time = "resolved", ticks.time_of(tick)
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
    """Say whether the entry is still to be closed. A gap stays on its labels: dismissing it brings no evidence."""
    if entry.subject != "gap":
        return settle_record(state, entry)
    if state.told is None:
        return True
    if entry.reason not in state.gaps or entry.reason in state.dismissed_gaps:
        return False
    state.dismissed_gaps.append(entry.reason)
    return True


def settle_record(state: DecisionState | CaseState, entry: QuarantineEntry) -> bool:
    """Say whether the entry is still to be closed. The state knows nothing of most entries, and those always are."""
    path, decision_id, wanted = entry.path or "", entry.decision_id, entry.quarantine_id
    state.unusable = [one for one in state.unusable if one.quarantine_id != wanted]
    for held in records_of(state):
        if (held.reason or held.dismissed) and quarantine.record_id(path, decision_id, held) == wanted:
            if held.reason != entry.reason:  # It was dismissed before, or is now open for another reason.
                return False
            held.reason, held.dismissed, held.raw = None, held.reason, None
        for rival in held.rivals:
            if quarantine.conflict_id(path, decision_id, rival.digest) == wanted:
                held.rivals = tuple(one for one in held.rivals if one is not rival)
                held.contested, held.withdrawn = bool(held.rivals), held.withdrawn or rival.withholds_consent
    return True


def records_of(state: DecisionState | CaseState) -> Iterable[StoredRecord[Any]]:
    """Every record that came to this decision or case itself."""
    if isinstance(state, CaseState):
        return everything(state)
    return [*state.recommendations, *filter(None, [state.decision]), *state.actions, *everything(state)]
