"""How often a partition reports its clock. Each report costs a transaction, so an idle ledger slows down."""

from typing import NamedTuple

_SLOWEST_S = 4.0
"""An idle clock is up to twice this behind, and `sidecar status` calls it late after 15 s."""
_QUICKEST_S = 0.25
_UNCHANGED_S = 2.0


class Pace(NamedTuple):
    """The least time between two reports of a partition."""

    with_work_s: float
    """When it commits anyway, or its inputs are behind."""
    moved_s: float
    """When only time has moved."""
    unchanged_s: float
    """When there is nothing new to say."""


def pace(partitions: int, quiet_s: float) -> Pace:
    """`quiet_s` is the time since any partition was busy. The fewer the partitions, the more each can afford.

    With 6 partitions, time moves every 0.25 s while records flow, and every 2.4 s after 24 s without one.
    """
    busy_s = min(max(partitions / 24, _QUICKEST_S), 1.0)
    idle_s = min(partitions / 2.5, _SLOWEST_S)
    moved_s = max(busy_s, min(quiet_s / 10, idle_s))
    return Pace(min(partitions / 100, busy_s), moved_s, max(moved_s, _UNCHANGED_S))
