"""Orphans are records that belong to no decision.

An orphan waits for `link_wait` and is then quarantined. Its entry is resolved if its decision comes, and otherwise it
is dropped from the state after `keep`. A loaded record waits from its load.
"""

from datetime import datetime
from typing import Any

from sidecar.rules import quarantine, ticks
from sidecar.rules.codes import EntryStatus, Reason
from sidecar.rules.context import Context
from sidecar.rules.loads import arrival_time
from sidecar.rules.records import StoredRecord, Unusable
from sidecar.rules.rulebook import PathRules


def review(
    context: Context,
    path: PathRules,
    decision_id: str | None,
    stored: StoredRecord[Any],
    why: Reason | None,
    tick: int,
    *,
    stays: bool = False,
) -> bool:
    """Update a record's quarantine entry and deadline. `why` is the reason that it is an orphan, or None.

    Return False if it has waited long enough to be dropped. A record that `stays` is never dropped, because it is the
    cause of a gap, and a gap must not close by mere waiting.
    """
    if why is None:
        _release(context, path, decision_id, stored, tick)
        _count(context, path, stored, "joined")
    elif stored.reason or stored.dismissed or context.clock > _wait_ends(path, stored):
        if why not in (stored.reason, stored.dismissed):
            if stored.reason:
                context.levels["quarantine_open", stored.reason] -= 1
            stored.reason, stored.dismissed = why, None
            quarantine.record_entry(context, path.name, decision_id, stored, why, EntryStatus.OPEN, _time(stored, tick))
        _count(context, path, stored, "orphaned")
        keep = None if stays else path.keep
        stored.due = ticks.NEVER if keep is None else ticks.passed(_wait_ends(path, stored) + keep)
    else:
        stored.due = ticks.passed(_wait_ends(path, stored))
    # Corrections share the fate of their outcome, and have no entry of their own.
    for correction in stored.corrections:
        _release(context, path, decision_id, correction, tick)
        if not stored.uncounted:
            _count(context, path, correction, "orphaned" if why else "joined")
    return why is None or stored.due > context.tick


def expire(context: Context, path: PathRules, unusable: list[Unusable]) -> int:
    """Drop the refused records whose decision would by now be `too_late`. Return the tick when the next expires."""
    if path.late_after is None:
        return ticks.NEVER
    ends = [(arrival_time(one.recorded, one.loaded) + path.late_after, one) for one in unusable]
    unusable[:] = [one for end, one in ends if context.clock <= end]
    return min((ticks.passed(end) for end, _ in ends if context.clock <= end), default=ticks.NEVER)


def _wait_ends(path: PathRules, stored: StoredRecord[Any]) -> datetime:
    return arrival_time(stored.recorded, stored.loaded) + path.link_wait


def _release(context: Context, path: PathRules, decision_id: str | None, stored: StoredRecord[Any], tick: int) -> None:
    """Mark the record as no orphan, and resolve its entry if it has one."""
    if stored.reason:
        quarantine.record_entry(
            context, path.name, decision_id, stored, stored.reason, EntryStatus.RESOLVED, _time(stored, tick)
        )
    stored.raw, stored.reason, stored.dismissed, stored.due = None, None, None, 0


def _count(context: Context, path: PathRules, stored: StoredRecord[Any], result: str) -> None:
    if stored.uncounted:
        stored.uncounted = False
        context.count_outcome(path.name, stored.record.source, result, stored.loaded)


def _time(stored: StoredRecord[Any], tick: int) -> datetime:
    return max(stored.recorded, ticks.time_of(tick))
