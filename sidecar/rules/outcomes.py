"""The outcomes that a decision or a case stores, each with its corrections."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from sidecar.rules import identity, quarantine, ticks
from sidecar.rules.codes import EntryStatus
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Outcome, StoredRecord, insert, order
from sidecar.rules.rulebook import PathRules

OutcomeHolder = DecisionState | CaseState


class _Found(NamedTuple):
    original: StoredRecord[Outcome] | None
    """The outcome at the start of its chain of corrections, unless that has not arrived."""
    outcome: StoredRecord[Outcome] | None


_NOT_FOUND = _Found(None, None)


def time_of(stored: StoredRecord[Outcome]) -> datetime:
    return stored.record.event_time


def count(originals: Iterable[StoredRecord[Outcome]]) -> int:
    """How many records these outcomes and their corrections are."""
    return sum([1 + len(stored.corrections) for stored in originals])


def size_of(stored: StoredRecord[Outcome]) -> int:
    return len(to_json(stored))


def everything(holder: OutcomeHolder) -> Iterator[StoredRecord[Outcome]]:
    for stored in holder.outcomes:
        yield stored
        yield from stored.corrections
    yield from holder.unmatched_corrections


def find_same_identity(
    context: Context, path: PathRules, holder: OutcomeHolder, outcome: Outcome
) -> StoredRecord[Outcome] | None:
    """The stored outcome with the same identity. If it has no event_id, only a copy of it has that identity."""
    if outcome.event_id is not None:
        return _find_by_event_id(path, holder, outcome, outcome.event_id).outcome
    if outcome.corrects is not None:
        return next(
            (one for one in everything(holder) if identity.is_copy(context, path.name, one.record, outcome)), None
        )
    stored_outcomes = holder.outcomes
    for at in range(bisect_left(stored_outcomes, outcome.event_time, key=time_of), len(stored_outcomes)):
        if identity.is_copy(context, path.name, stored_outcomes[at].record, outcome):
            return stored_outcomes[at]
        if stored_outcomes[at].record.event_time != outcome.event_time:
            break
    return None


def add(path: PathRules, holder: OutcomeHolder, stored: StoredRecord[Outcome]) -> StoredRecord[Outcome] | None:
    """Store a new outcome or correction, and attach the unmatched corrections that were waiting for it.

    Return the outcome at the start of its chain of corrections, or None if that has not arrived.
    """
    outcome = stored.record
    if outcome.corrects is None:
        original = stored
        insert(holder.outcomes, stored)
    elif found := _find_by_event_id(path, holder, outcome, outcome.corrects).original:
        original = found
        original.corrections = (*original.corrections, stored)
    else:
        holder.unmatched_corrections.append(stored)
        return None
    parents = [stored] if holder.unmatched_corrections else []
    while parents:
        parent = parents.pop().record
        for correction in [
            one
            for one in holder.unmatched_corrections
            if one.record.corrects == parent.event_id and _same_series(path, one.record, parent)
        ]:
            holder.unmatched_corrections.remove(correction)
            original.corrections = (*original.corrections, correction)
            parents.append(correction)
    if len(original.corrections) > 1:
        original.corrections = tuple(sorted(original.corrections, key=order))
    return original


def regroup(path: PathRules, holder: OutcomeHolder) -> None:
    """Sort the outcomes and attach their corrections again, after a conflict or an update has replaced a record."""
    for stored in _take_all(holder):
        add(path, holder, stored)


def merge_renamed(context: Context, path: PathRules, decision_id: str | None, holder: OutcomeHolder) -> None:
    """Match the outcomes again after a source is renamed: some may now be copies, updates or corrections of others."""
    time = ticks.time_of(context.tick + 1)
    for stored in sorted(_take_all(holder), key=lambda stored: stored.recorded):
        if (other := find_same_identity(context, path, holder, stored.record)) is None:
            add(path, holder, stored)
            continue
        if stored.reason:
            quarantine.record_entry(context, path.name, decision_id, stored, stored.reason, EntryStatus.RESOLVED, time)
        result = identity.update(context, path.name, decision_id, other, stored, holder.rejected)
        if result is not identity.Result.OUTDATED:
            other.contested, other.conflicts = other.contested or stored.contested, other.conflicts + stored.conflicts
    regroup(path, holder)


def has_earlier_names(path: PathRules, holder: OutcomeHolder) -> bool:
    return bool(path.renamed) and any(stored.record.source in path.renamed for stored in everything(holder))


def _take_all(holder: OutcomeHolder) -> list[StoredRecord[Outcome]]:
    stored_outcomes = list(everything(holder))
    holder.outcomes, holder.unmatched_corrections = [], []
    for stored in stored_outcomes:
        stored.corrections = ()
    return stored_outcomes


def _find_by_event_id(path: PathRules, holder: OutcomeHolder, like: Outcome, event_id: str) -> _Found:
    """Find the outcome or correction with this event_id and the same target and source as `like`."""
    for original in holder.outcomes:
        if original.record.event_id == event_id and _same_series(path, original.record, like):
            return _Found(original, original)
        for stored in original.corrections:
            if stored.record.event_id == event_id and _same_series(path, stored.record, like):
                return _Found(original, stored)
    for stored in holder.unmatched_corrections:
        if stored.record.event_id == event_id and _same_series(path, stored.record, like):
            return _Found(None, stored)
    return _NOT_FOUND


def _same_series(path: PathRules, one: Outcome, other: Outcome) -> bool:
    return one.target == other.target and path.source_name(one.source) == path.source_name(other.source)
