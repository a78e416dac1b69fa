"""How a decision leaves the state: forgotten after `keep`, or erased on request."""

from msgspec.structs import astuple

from sidecar.rules import parts, quarantine, ticks
from sidecar.rules.codes import EntryStatus, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState, decision_key
from sidecar.rules.label_builder import defining_record
from sidecar.rules.ledger import TRAINING, JournalEntry, to_json
from sidecar.rules.messages import LeaveCase, Member
from sidecar.rules.records import digest
from sidecar.rules.resolutions import records_of
from sidecar.rules.rulebook import PathRules


def due(path: PathRules, state: DecisionState) -> int:
    """The tick at which the decision's last target has been mature for `keep`."""
    latest = ticks.BEGINNING
    for last in state.labels:
        if last.matured is None:
            return ticks.NEVER
        if last.matured > latest:
            latest = last.matured
    if path.keep is None:
        return ticks.NEVER
    return latest + (latest & 1) + ticks.span(path.keep)


def forget(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    """Drop the decision and every record on its labels. Outcomes that never belonged to it go on waiting."""
    waiting = [stored for stored in state.outcomes if stored.due]
    written = max((last.written for last in state.labels), default=ticks.BEGINNING)
    context.facts.note_change(decision_key(path.name, decision_id), written)
    _close(context, path, decision_id, state)
    _overwrite(
        state,
        DecisionState(
            changed=state.changed,
            outcomes=waiting,
            unmatched_corrections=state.unmatched_corrections,
            version=state.version,
        ),
    )


def erase(context: Context, path: PathRules, decision_id: str, state: DecisionState, tick: int) -> None:
    """Leave only a marker, so that a redelivery cannot bring the decision back."""
    case_id = state.membership.case_id if state.membership else None
    ids = quarantine.Ids(decision_id, case_id)
    resolve_entries(context, path, ids, state, tick)
    for gap in state.gaps:
        if gap not in state.dismissed_gaps and (first := defining_record(state)):
            entry = quarantine.gap_entry(
                context, path.name, ids, first, gap, None, EntryStatus.RESOLVED, ticks.time_of(tick)
            )
            entry.record = entry.record_encoding = None
            quarantine.write(context, entry)
    _close(context, path, decision_id, state)
    _overwrite(state, DecisionState(erased=True))
    # Retract every target, even if the state has no labels: those of a forgotten decision are still in training.
    for target in path.targets:
        context.outputs.append((TRAINING, to_json((path.name, decision_id, target)), None))
    note_erasure(context, path, decision_id, case_id, tick)


def resolve_entries(
    context: Context, path: PathRules, ids: quarantine.Ids, state: DecisionState | CaseState, tick: int
) -> None:
    """Resolve the open entries of the records that are about to be erased, without showing them again."""
    time = ticks.time_of(tick)
    for stored in records_of(state):
        if stored.reason:
            identity = quarantine.record_id(path.name, ids.decision_id, stored)
            quarantine.resolve_bare(context, identity, stored.reason, path.name, ids, stored.origin, time)
        for conflict in stored.conflicts:
            identity = quarantine.conflict_id(path.name, ids.decision_id, conflict.digest)
            quarantine.resolve_bare(context, identity, Reason.CONFLICT, path.name, ids, conflict.origin, time)
    for one in state.unusable:
        if one.names_case == (ids.decision_id is None):
            quarantine.resolve_bare(context, one.quarantine_id, one.reason, path.name, ids, one.origin, time)


def note_erasure(context: Context, path: PathRules, decision_id: str | None, case_id: str | None, tick: int) -> None:
    """Write the journal entry that hides the data from readers. With a `decision_id`, the rest of the case stays."""
    time = ticks.time_of(tick)
    entry = JournalEntry(
        type="erasure", event_time=time, recorded_time=time, path=path.name, decision_id=decision_id, case_id=case_id
    )
    context.journal(entry, path.name, decision_id, case_id)


def is_empty(state: DecisionState) -> bool:
    holds = state.recommendations or state.actions or state.outcomes or state.unmatched_corrections or state.unusable
    return not (state.membership or state.erased or holds)


def _close(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    """Leave the case, and take the decision out of the gauges."""
    if state.membership:
        case_id, time = state.membership.case_id, state.membership.decision_time
        consumed = [digest(stored.record) for stored in state.case_outcomes]
        tick = state.changed or context.tick
        context.messages.append(
            LeaveCase(tick, path.name, case_id, Member(time, decision_id, state.window_version), consumed)
        )
        context.levels["open_decisions", path.name] -= 1
    if state.awaited_parts:
        for part in parts.names(state.awaited_parts):
            context.levels["awaiting", path.name, part] -= 1


def _overwrite(state: DecisionState, other: DecisionState) -> None:
    for name, value in zip(state.__struct_fields__, astuple(other), strict=True):
        setattr(state, name, value)
