"""The open quarantine entries that the state remembers. A refused record that bears on no label leaves no trace."""

from collections.abc import Iterator, Mapping

import msgspec
from msgspec.structs import replace

from sidecar.operate.lookup.answers import OpenEntry
from sidecar.rules import quarantine
from sidecar.rules.codes import EntryStatus, Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.label_builder import defining_record
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.records import Origin
from sidecar.rules.resolutions import records_of


def of_gaps(
    context: Context, path: str, decision_id: str, state: DecisionState, derived: Mapping[str, QuarantineEntry]
) -> Iterator[OpenEntry]:
    for gap in state.gaps:
        if gap not in state.dismissed_gaps and (first := defining_record(state)):
            ids = quarantine.Ids(decision_id, None)
            entry = quarantine.gap_entry(context, path, ids, first, gap, None, EntryStatus.OPEN, context.clock)
            detail = derived[gap].detail if gap in derived else None
            yield OpenEntry(entry.quarantine_id, entry.subject, gap, detail, decision_id, entry.origin)


def of_records(
    context: Context, path: str, decision_id: str | None, state: DecisionState | CaseState
) -> Iterator[OpenEntry]:
    """Those of the records that name the decision or, with no `decision_id`, only the case."""

    def just_written() -> OpenEntry:
        _, _, line = context.outputs.pop()
        return msgspec.json.decode(line or b"", type=OpenEntry)

    def without_record(name: str, reason: Reason, origin: Origin, detail: str | None) -> OpenEntry:
        quarantine.resolve_bare(context, name, reason, path, quarantine.Ids(decision_id, None), origin, context.clock)
        return replace(just_written(), detail=detail)

    for stored in records_of(state):
        if stored.reason:
            quarantine.record_entry(context, path, decision_id, stored, stored.reason, EntryStatus.OPEN, context.clock)
            yield just_written()
        for conflict in stored.conflicts:
            name = quarantine.conflict_id(path, decision_id, conflict.digest)
            yield without_record(name, Reason.CONFLICT, conflict.origin, quarantine.RECORDS[Reason.CONFLICT])
    for one in state.unusable:
        if one.names_case == (decision_id is None):
            yield without_record(one.quarantine_id, one.reason, one.origin, None)
