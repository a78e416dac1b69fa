"""A record that withholds consent takes effect even if it reaches no label, as when its decision is forgotten."""

from datetime import datetime
from typing import Any

from sidecar.rules.context import Context
from sidecar.rules.ledger import TRAINING, JournalEntry, Output, to_json
from sidecar.rules.records import Outcome
from sidecar.rules.rulebook import PathRules


def withholds(record: Any) -> bool:
    return getattr(record, "consent", None) is False and not getattr(record, "shadow", False)


def note_withdrawal(context: Context, path: str, decision_id: str | None, record: Any, time: datetime) -> None:
    """Tell readers of the ledger to leave the labels out of exports, as of any time."""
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


def retract(context: Context, path: PathRules, decision_id: str, record: Any) -> None:
    """The decision is not in the state. If it once was, its labels are still in the training set."""
    for target in [record.target] if type(record) is Outcome else path.targets:
        context.outputs.append(Output(TRAINING, to_json((path.name, decision_id, target)), None))
