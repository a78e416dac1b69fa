"""Records that belong to no decision: they wait for `link_wait`, are quarantined, and heal or go after `keep`."""

from datetime import datetime
from typing import Any

from sidecar.rules import quarantine, ticks
from sidecar.rules.codes import EntryStatus, Reason
from sidecar.rules.context import Context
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
    """Note that a record is placed, or `why` it is not. Return False when it has waited long enough to be dropped.

    One that `stays` is never dropped: it is the cause of a gap, which must not close by mere waiting.
    """
    if why is None:
        _release(context, path, decision_id, stored, tick)
        _count(context, path, stored, "joined")
    elif stored.reason or stored.dismissed or context.clock > stored.recorded + path.link_wait:
        if why not in (stored.reason, stored.dismissed):
            if stored.reason:
                context.levels["quarantine_open", stored.reason] -= 1
            stored.reason, stored.dismissed = why, None
            quarantine.record_entry(context, path.name, decision_id, stored, why, EntryStatus.OPEN, _time(stored, tick))
        _count(context, path, stored, "orphaned")
        keep = None if stays else path.keep
        stored.due = ticks.NEVER if keep is None else ticks.passed(stored.recorded + path.link_wait + keep)
    else:
        stored.due = ticks.passed(stored.recorded + path.link_wait)
    for correction in stored.corrections:  # They share the fate of their outcome, and have no entry of their own.
        _release(context, path, decision_id, correction, tick)
        if not stored.uncounted:
            _count(context, path, correction, "orphaned" if why else "joined")
    return why is None or stored.due > context.tick


def expire(context: Context, path: PathRules, unusable: list[Unusable]) -> int:
    """Drop the refused records whose decision would by now be too late. Return the tick at which the next one is."""
    if path.late_after is None:
        return ticks.NEVER
    unusable[:] = [one for one in unusable if context.clock <= one.recorded + path.late_after]
    return min((ticks.passed(one.recorded + path.late_after) for one in unusable), default=ticks.NEVER)


def _release(context: Context, path: PathRules, decision_id: str | None, stored: StoredRecord[Any], tick: int) -> None:
    if stored.reason:
        quarantine.record_entry(
            context, path.name, decision_id, stored, stored.reason, EntryStatus.RESOLVED, _time(stored, tick)
        )
    stored.raw, stored.reason, stored.dismissed, stored.due = None, None, None, 0


def _count(context: Context, path: PathRules, stored: StoredRecord[Any], result: str) -> None:
    if stored.uncounted:
        stored.uncounted = False
        context.count_outcome(path.name, stored.record.source, result)


def _time(stored: StoredRecord[Any], tick: int) -> datetime:
    return max(stored.recorded, ticks.time_of(tick))
