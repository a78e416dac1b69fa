"""Withdrawals of consent that reach no label, for example because their decision is forgotten, still take effect."""

from datetime import datetime
from typing import Any

from sidecar.rules import ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import decision_key
from sidecar.rules.ledger import TRAINING, JournalEntry, to_json
from sidecar.rules.messages import CaseWithdrawn
from sidecar.rules.records import Outcome
from sidecar.rules.rulebook import PathRules


def withholds(record: Any) -> bool:
    return getattr(record, "consent", None) is False and not getattr(record, "shadow", False)


def note_withdrawal(context: Context, path: str, decision_id: str | None, record: Any, time: datetime) -> None:
    """Write a journal entry that makes readers of the ledger leave the labels out of exports, as of any time."""
    entry = JournalEntry(
        type="withdrawal",
        event_time=record.event_time,
        recorded_time=time,
        path=path,
        decision_id=decision_id,
        case_id=None if decision_id else record.case_id,
        target=record.target if type(record) is Outcome else None,
    )
    context.journal(entry, path, decision_id, entry.case_id)
    tick = max(ticks.reached(time), context.tick + 1)
    if decision_id:
        context.facts.note_change(decision_key(path, decision_id), tick)
    elif entry.case_id:
        context.messages.append(CaseWithdrawn(tick, path, entry.case_id))


def retract(context: Context, path: PathRules, decision_id: str, record: Any) -> None:
    """Retract the labels of a decision that is not in the state. If it was forgotten, they are still in training."""
    for target in [record.target] if type(record) is Outcome else path.targets:
        context.outputs.append((TRAINING, to_json((path.name, decision_id, target)), None))
