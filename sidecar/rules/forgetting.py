"""How a decision leaves the state: forgotten after `keep`, or erased on request."""

from msgspec.structs import astuple

from sidecar.rules import quarantine, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.label_builder import anchor
from sidecar.rules.ledger import PARTS, TRAINING, JournalEntry, to_json
from sidecar.rules.messages import Leave
from sidecar.rules.records import digest
from sidecar.rules.resolutions import records_of
from sidecar.rules.rulebook import PathRules


def due(path: PathRules, state: DecisionState) -> int:
    """The tick at which the decision's last target has been mature for `keep`."""
    latest = ticks.BEGINNING
    for written in state.labels:
        if written.matured is None:
            return ticks.NEVER
        if written.matured > latest:
            latest = written.matured
    if path.keep is None:
        return ticks.NEVER
    return latest + (latest & 1) + ticks.span(path.keep)


def forget(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    """Drop all that is on its labels. Outcomes that never belonged to it go on waiting."""
    waiting = [held for held in state.outcomes if held.due]
    _close(context, path, decision_id, state)
    _become(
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
    case_id = state.told[0] if state.told else None
    ids = quarantine.Ids(decision_id, case_id)
    resolve_entries(context, path, ids, state, tick)
    for gap in state.gaps:
        if gap not in state.dismissed_gaps and (first := anchor(state)):
            entry = quarantine.gap_entry(context, path.name, ids, first, gap, None, "resolved", ticks.time_of(tick))
            entry.record = entry.record_encoding = None
            quarantine.write(context, entry)
    _close(context, path, decision_id, state)
    _become(state, DecisionState(erased=True))
    for target in path.targets:  # Its labels stay in the training set after it is forgotten.
        context.outputs.append((TRAINING, to_json((path.name, decision_id, target)), None))
    note_erasure(context, path, decision_id, case_id, tick)


def resolve_entries(
    context: Context, path: PathRules, ids: quarantine.Ids, state: DecisionState | CaseState, tick: int
) -> None:
    """Resolve the open entries of the records that are about to be erased, without showing them again."""
    time = ticks.time_of(tick)
    for held in records_of(state):
        if held.reason:
            identity = quarantine.record_id(path.name, ids.decision_id, held)
            quarantine.resolve_bare(context, identity, held.reason, path.name, ids, held.origin, time)
        for rival in held.rivals:
            identity = quarantine.conflict_id(path.name, ids.decision_id, rival.digest)
            quarantine.resolve_bare(context, identity, "conflict", path.name, ids, rival.origin, time)
    for one in state.unusable:
        if one.names_case == (ids.decision_id is None):
            quarantine.resolve_bare(context, one.quarantine_id, one.reason, path.name, ids, one.origin, time)


def note_erasure(context: Context, path: PathRules, decision_id: str | None, case_id: str | None, tick: int) -> None:
    """Tell readers of the ledger what to leave out. With a `decision_id`, the rest of its case stays."""
    time = ticks.time_of(tick)
    entry = JournalEntry(
        type="erasure", event_time=time, recorded_time=time, path=path.name, decision_id=decision_id, case_id=case_id
    )
    context.journal(entry, path.name, decision_id, case_id)


def is_empty(state: DecisionState) -> bool:
    holds = state.recommendations or state.actions or state.outcomes or state.unmatched_corrections or state.unusable
    return not (state.told or state.erased or holds)


def _close(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    if state.told:
        case_id, time = state.told
        spent = [digest(held.record) for held in state.shared]
        tick = state.changed or context.tick
        context.messages.append(Leave(tick, path.name, case_id, (time, decision_id, state.window_version), spent))
        context.levels["open_decisions", path.name] -= 1
    for index, part in enumerate(PARTS):
        if state.awaited >> index & 1:
            context.levels["awaiting", path.name, part] -= 1


def _become(state: DecisionState, other: DecisionState) -> None:
    for name, value in zip(state.__struct_fields__, astuple(other), strict=True):
        setattr(state, name, value)
