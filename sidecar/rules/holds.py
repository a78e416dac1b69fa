"""Holds: the periods of decision time whose labels are kept out of the training stream.

A hold changes no label. The gate's holds and an operator's are kept apart, since a pass of the gate must not lift what
an operator has placed. The join and the readers of the journal both find the holds by folding `after` over the orders.
"""

from bisect import bisect_right
from datetime import datetime
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from sidecar.rules import limits, ticks
from sidecar.rules.codes import Holder
from sidecar.rules.ledger import JournalEntry
from sidecar.rules.records import Hold, Release


class HeldPeriod(Struct, array_like=True, frozen=True, order=True, gc=False):
    """The decisions made from `start` and before `end`, in Unix microseconds. An open end is at `ticks.NEVER`."""

    start: int
    end: int
    by: Holder
    judged: int
    """For the gate's: the time as of which it last blocked. A pass as of an earlier time does not release it."""
    placed: datetime
    reason: str

    def has(self, time: datetime) -> bool:
        return self.start <= ticks.micros(time) < self.end

    @property
    def since(self) -> datetime | None:
        return None if self.start == -ticks.NEVER else ticks.from_micros(self.start)

    @property
    def until(self) -> datetime | None:
        return None if self.end == ticks.NEVER else ticks.from_micros(self.end)


def period_of(order: Hold | Release) -> HeldPeriod:
    start = -ticks.NEVER if order.since is None else ticks.micros(order.since)
    end = ticks.NEVER if order.until is None else ticks.micros(order.until)
    judged = 0 if order.as_of is None else ticks.micros(order.as_of)
    return HeldPeriod(start, end, order.by, judged, order.event_time, order.reason)


def after(periods: list[HeldPeriod], order: Hold | Release) -> list[HeldPeriod]:
    """The held periods once an order is carried out, sorted by their start."""
    given = period_of(order)
    gates = [one for one in periods if one.by == Holder.GATE]
    operators = [one for one in periods if one.by == Holder.OPERATOR]
    if type(order) is Hold and order.by == Holder.GATE:
        # Hourly blocks of a sliding period thus make one hold, which grows.
        touching = [one for one in gates if one.start <= given.end and given.start <= one.end]
        gates = [*(one for one in gates if one not in touching), _joined([*touching, given])]
    elif type(order) is Hold:
        operators = [*_without(operators, given), given]
    elif order.by == Holder.GATE:
        newer = [one for one in gates if one.judged > given.judged]
        gates = [*newer, *_without([one for one in gates if one.judged <= given.judged], given)]
    else:
        gates, operators = _without(gates, given), _without(operators, given)
    return sorted([*_bounded(gates), *_bounded(operators)])


def _without(periods: list[HeldPeriod], cut: HeldPeriod) -> list[HeldPeriod]:
    before = [replace(one, end=min(one.end, cut.start)) for one in periods if one.start < cut.start]
    return before + [replace(one, start=max(one.start, cut.end)) for one in periods if one.end > cut.end]


def _joined(periods: list[HeldPeriod]) -> HeldPeriod:
    """One period that spans them all, with the reason of the last."""
    return replace(
        periods[-1],
        start=min(one.start for one in periods),
        end=max(one.end for one in periods),
        judged=max(one.judged for one in periods),
        placed=min(one.placed for one in periods),
    )


def _bounded(periods: list[HeldPeriod]) -> list[HeldPeriod]:
    """Past the limit, the two that are closest become one. That holds too much, and never too little."""
    while len(periods) > limits.HOLDS_PER_TARGET:
        closest = min(pairwise(sorted(periods)), key=lambda pair: pair[1].start - pair[0].end)
        periods = [*(one for one in periods if one not in closest), _joined(list(closest))]
    return periods


def edges(periods: list[HeldPeriod]) -> list[int]:
    """The times at which being held begins and ends, by turns."""
    found: list[int] = []
    for one in periods:
        if found and one.start <= found[-1]:
            found[-1] = max(found[-1], one.end)
        else:
            found += [one.start, one.end]
    return found


def within(found: list[int], time: datetime) -> bool:
    """Whether the time is in one of the periods that have these `edges`."""
    return bool(bisect_right(found, ticks.micros(time)) % 2)


def journal_entry(path: str, order: Hold | Release, recorded: datetime) -> JournalEntry:
    return JournalEntry(
        type="hold" if type(order) is Hold else "release",
        event_time=order.event_time,
        recorded_time=recorded,
        path=path,
        target=order.target,
        since=order.since,
        until=order.until,
        by=order.by,
        as_of=order.as_of,
        reason=order.reason,
        event_id=order.event_id,
    )


def order_in(entry: JournalEntry) -> Hold | Release:
    """The reverse of `journal_entry`."""
    kind = Hold if entry.type == "hold" else Release
    period = entry.target or "", entry.since, entry.until
    return kind(entry.event_time, entry.event_id, *period, Holder(entry.by or ""), entry.as_of, entry.reason or "")


def sequence(tick: int, order: Hold | Release) -> tuple[int, datetime, bool, str]:
    """The sort key by which orders are carried out. Of two that tie in time, the hold stands."""
    return tick, order.event_time, type(order) is Hold, order.event_id or ""
