"""How a decision leaves the state: forgotten after `keep`, or erased on request."""

from msgspec.structs import astuple

from sidecar.rules import ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import DecisionState
from sidecar.rules.ledger import JOURNAL, PARTS, TRAINING, JournalEntry, to_json
from sidecar.rules.messages import Leave
from sidecar.rules.records import digest
from sidecar.rules.rulebook import Path


def due(path: Path, state: DecisionState) -> int:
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


def forget(context: Context, path: Path, decision_id: str, state: DecisionState) -> None:
    """Drop all that is on its labels. Outcomes that never belonged to it go on waiting."""
    waiting = [held for held in state.outcomes if held.due]
    _close(context, path, decision_id, state)
    _become(state, DecisionState(changed=state.changed, outcomes=waiting, strays=state.strays))


def erase(context: Context, path: Path, decision_id: str, state: DecisionState, tick: int) -> None:
    """Leave only a marker, so that a redelivery cannot bring the decision back."""
    case_id = state.told[0] if state.told else None
    _close(context, path, decision_id, state)
    _become(state, DecisionState(erased=True))
    for target in path.targets:  # Its labels stay in the training set after it is forgotten.
        context.outputs.append((TRAINING, to_json((path.name, decision_id, target)), None))
    note_erasure(context, path, decision_id, case_id, tick)


def note_erasure(context: Context, path: Path, decision_id: str | None, case_id: str | None, tick: int) -> None:
    """Tell readers of the ledger what to leave out. With a `decision_id`, the rest of its case stays."""
    time = ticks.time_of(tick)
    entry = JournalEntry(
        type="erasure", event_time=time, recorded_time=time, path=path.name, decision_id=decision_id, case_id=case_id
    )
    context.outputs.append((JOURNAL, to_json(("erasure", path.name, decision_id, case_id)), to_json(entry)))


def is_empty(state: DecisionState) -> bool:
    return not (state.told or state.erased or state.recommendations or state.actions or state.outcomes or state.strays)


def _close(context: Context, path: Path, decision_id: str, state: DecisionState) -> None:
    if state.told:
        case_id, time = state.told
        spent = [digest(held.record) for held in state.shared]
        tick = state.changed or context.tick
        context.messages.append(Leave(tick, path.name, case_id, (time, decision_id, state.era), spent))
        context.levels["open_decisions", path.name] -= 1
    for index, part in enumerate(PARTS):
        if state.awaited >> index & 1:
            context.levels["awaiting", path.name, part] -= 1


def _become(state: DecisionState, other: DecisionState) -> None:
    for name, value in zip(state.__struct_fields__, astuple(other), strict=True):
        setattr(state, name, value)
