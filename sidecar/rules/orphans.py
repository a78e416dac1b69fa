"""Records that belong to no decision: they wait for `link_wait`, are quarantined, and heal or go after `keep`."""

from datetime import datetime
from typing import Any

from sidecar.rules import quarantine, ticks
from sidecar.rules.context import Context
from sidecar.rules.records import StoredRecord, Unusable
from sidecar.rules.rulebook import PathRules


def review(
    context: Context,
    path: PathRules,
    decision_id: str | None,
    held: StoredRecord[Any],
    why: str | None,
    tick: int,
    *,
    stays: bool = False,
) -> bool:
    """Note that a record is placed, or `why` it is not. Return False when it has waited long enough to be dropped.

    One that `stays` is never dropped: it is the cause of a gap, which must not close by mere waiting.
    """
    if why is None:
        _release(context, path, decision_id, held, tick)
        _count(context, path, held, "joined")
    elif held.reason or held.dismissed or context.clock > held.recorded + path.link_wait:
        if why not in (held.reason, held.dismissed):
            if held.reason:
                context.levels["quarantine_open", held.reason] -= 1
            held.reason, held.dismissed = why, None
            quarantine.record_entry(context, path.name, decision_id, held, why, "open", _time(held, tick))
        _count(context, path, held, "orphaned")
        keep = None if stays else path.keep
        held.due = ticks.NEVER if keep is None else ticks.passed(held.recorded + path.link_wait + keep)
    else:
        held.due = ticks.passed(held.recorded + path.link_wait)
    for correction in held.corrections:  # They share the fate of their outcome, and have no entry of their own.
        _release(context, path, decision_id, correction, tick)
        if not held.uncounted:
            _count(context, path, correction, "orphaned" if why else "joined")
    return why is None or held.due > context.tick


def expire(context: Context, path: PathRules, unusable: list[Unusable]) -> int:
    """Drop the refused records whose decision would by now be too late. Return the tick at which the next one is."""
    if path.late_after is None:
        return ticks.NEVER
    unusable[:] = [one for one in unusable if context.clock <= one.recorded + path.late_after]
    return min((ticks.passed(one.recorded + path.late_after) for one in unusable), default=ticks.NEVER)


def _release(context: Context, path: PathRules, decision_id: str | None, held: StoredRecord[Any], tick: int) -> None:
    if held.reason:
        quarantine.record_entry(context, path.name, decision_id, held, held.reason, "resolved", _time(held, tick))
    held.raw, held.reason, held.dismissed, held.due = None, None, None, 0


def _count(context: Context, path: PathRules, held: StoredRecord[Any], result: str) -> None:
    if held.uncounted:
        held.uncounted = False
        context.count_outcome(path.name, held.record.source, result)


def _time(held: StoredRecord[Any], tick: int) -> datetime:
    return max(held.recorded, ticks.time_of(tick))
