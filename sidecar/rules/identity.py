"""Duplicates and conflicts: what to do with a record whose identity is already taken."""

from collections.abc import Iterable
from datetime import datetime
from enum import Enum
from typing import Any

from msgspec.structs import replace

from sidecar.rules import consent, quarantine, ticks
from sidecar.rules.codes import EntryStatus, Reason
from sidecar.rules.context import Context
from sidecar.rules.records import TYPE_NAMES, ConflictingRecord, Event, Outcome, R, StoredRecord, content_of, digest

_REMEMBERED_CONFLICTS = 1000


class Result(Enum):
    ACCEPTED = "accepted"
    DUPLICATE = "duplicate"
    OUTDATED = "outdated"
    """An outcome for which a version with a higher sequence is already stored."""
    CONFLICT = "conflict"
    REFUSED = "refused"
    """The record is past a limit. It has already been quarantined and counted."""


ACCEPTED = Result.ACCEPTED
"""Nearly every record needs it, and looking a member up on its enum is slow."""
_COUNTED_AS = {"accepted": "accepted", "duplicate": "duplicate", "outdated": "duplicate", "conflict": "quarantined"}
_ACCEPTED_COUNTERS = {kind: ("records", name, "accepted") for kind, name in TYPE_NAMES.items()}


def reconcile(
    context: Context,
    path: str,
    decision_id: str | None,
    old: StoredRecord[R],
    new: StoredRecord[R],
    rejected: list[int],
) -> Result:
    """Merge `new` into `old`, which has the same identity, so that `old` holds the record that was recorded first.

    If they differ, the other one is quarantined as a conflict. The result is the same whichever was read first.
    """
    content = content_of(new.record)
    if new.loaded > old.loaded:
        _wait_anew(context, old, new.loaded)
    if is_copy(context, path, old.record, new.record):
        if _sent_order(new) < _sent_order(old):
            old.record = new.record
        if new.recorded < old.recorded:
            old.recorded, old.origin = new.recorded, new.origin
        return Result.DUPLICATE
    if new.recorded >= old.recorded and digest(content) in rejected:
        return Result.DUPLICATE
    loser = new
    if new.recorded < old.recorded:
        loser = replace(old)
        # A later copy of the new record was read first and lost the conflict, so that entry is resolved.
        if digest(content) in rejected:
            rejected.remove(digest(content))
            old.conflicts = tuple(conflict for conflict in old.conflicts if conflict.digest != digest(content))
            quarantine.record_entry(
                context, path, decision_id, new, Reason.CONFLICT, EntryStatus.RESOLVED, _entry_time(context, new)
            )
        if old.reason:
            quarantine.record_entry(
                context, path, decision_id, old, old.reason, EntryStatus.RESOLVED, _entry_time(context, old)
            )
        old.record, old.recorded, old.origin, old.raw, old.reason = new.record, new.recorded, new.origin, new.raw, None
        old.withdrawn = False
    conflict = ConflictingRecord(digest(content_of(loser.record)), loser.origin, consent.withholds(loser.record))
    old.contested, old.conflicts = True, (*old.conflicts[1 - _REMEMBERED_CONFLICTS :], conflict)
    rejected.append(conflict.digest)
    del rejected[:-_REMEMBERED_CONFLICTS]
    quarantine.record_entry(
        context, path, decision_id, loser, Reason.CONFLICT, EntryStatus.OPEN, _entry_time(context, loser)
    )
    if isinstance(loser.record, Outcome):
        context.count_outcome(path, loser.record.source, "refused", loser.loaded)
    if conflict.withholds_consent:
        consent.note_withdrawal(context, path, decision_id, loser.record, _entry_time(context, loser))
    return Result.CONFLICT


def is_copy(context: Context, path: str, one: Event, other: Event) -> bool:
    """Whether two records have the same content, even if one of them has an earlier name of the source."""
    if type(one) is Outcome and type(other) is Outcome and one.source != other.source:
        name = context.rules.paths[path].source_name
        return name(one.source) == name(other.source) and content_of(replace(one, source=other.source)) == content_of(
            other
        )
    return content_of(one) == content_of(other)


def update(
    context: Context,
    path: str,
    decision_id: str | None,
    old: StoredRecord[Outcome],
    new: StoredRecord[Outcome],
    rejected: list[int],
) -> Result:
    """Like `reconcile`, for outcomes: the version with the highest sequence replaces the others.

    That closes the gap of any conflict among the replaced versions. The conflicting record's own entry stays open,
    since its producer is still at fault.
    """
    was, now = old.record, new.record
    if new.loaded > old.loaded:
        _wait_anew(context, old, new.loaded)
    if was.sequence == now.sequence:
        return reconcile(context, path, decision_id, old, new, rejected)
    is_newer = now.sequence is not None and (was.sequence is None or now.sequence > was.sequence)
    # Outcomes with no event_id share an identity only if they differ in nothing but sequence.
    if now.event_id is None:
        old.record = now if is_newer else was
        return reconcile(context, path, decision_id, old, new, rejected)
    if not is_newer:
        return Result.OUTDATED
    if old.reason:
        quarantine.record_entry(
            context, path, decision_id, old, old.reason, EntryStatus.RESOLVED, _entry_time(context, new)
        )
    old.record, old.recorded, old.origin, old.raw = now, new.recorded, new.origin, new.raw
    old.reason = old.dismissed = None
    old.contested, old.conflicts, old.consumed, old.withdrawn = False, (), False, False
    return Result.ACCEPTED


def migrate_conflicts(stored_records: Iterable[StoredRecord[Any]], rejected: list[int]) -> None:
    """Fill in `conflicts` for state of format 1, which had only the entity's one list of `rejected` digests.

    The digests can be matched to their record only when exactly one record is contested.
    """
    contested = [stored for stored in stored_records if stored.contested]
    if len(contested) == 1 and not contested[0].conflicts:
        contested[0].conflicts = tuple(ConflictingRecord(loser, contested[0].origin) for loser in rejected)


def count(context: Context, record: object, result: Result) -> None:
    if result is ACCEPTED and context.loading is None:
        context.counts[_ACCEPTED_COUNTERS[type(record)]] += 1
    else:
        context.count_record(TYPE_NAMES[type(record)], _COUNTED_AS[result._value_])


def _wait_anew(context: Context, stored: StoredRecord[Any], loaded: int) -> None:
    """If the record is an orphan, it waits from this load, whose copy may have a much earlier recorded time."""
    stored.loaded = loaded
    if stored.uncounted:
        context.note_unjoined()


def _sent_order(stored: StoredRecord[Any]) -> tuple[datetime, str]:
    return stored.record.event_time, stored.record.event_id or ""


def _entry_time(context: Context, stored: StoredRecord[Any]) -> datetime:
    return max(stored.recorded, ticks.time_of(context.tick + 1))
