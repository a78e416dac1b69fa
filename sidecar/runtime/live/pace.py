"""How often a partition reports its clock. Each report costs a transaction, so an idle ledger slows down."""

from typing import NamedTuple

_SLOWEST_S = 4.0
"""An idle clock is up to twice this behind, and `sidecar status` calls it late after 15 s."""
_QUICKEST_S = 0.25
_UNCHANGED_S = 2.0


class Pace(NamedTuple):
    """The least time between two reports of a partition."""

    with_work_s: float
    """When it has had work since its last report."""
    moved_s: float
    """When only time has moved."""
    unchanged_s: float
    """When there is nothing new to say."""


def pace(partitions: int, quiet_s: float, *, is_behind: bool = False) -> Pace:
    """`quiet_s` is the time since any partition was busy. The fewer the partitions, the more each can afford.

    With 6 partitions, time moves every 0.25 s while records flow, and every 2.4 s after 24 s without one. With 64 it
    moves every 2 s and every 4 s, but every 0.64 s while a partition `is_behind`.
    """
    with_work_s = min(partitions / 100, 1.0)
    busy_s = max(with_work_s if is_behind else min(partitions / 24, _UNCHANGED_S), _QUICKEST_S)
    idle_s = min(partitions / 2.5, _SLOWEST_S)
    moved_s = max(busy_s, min(quiet_s / 10, idle_s))
    return Pace(with_work_s, moved_s, max(moved_s, _UNCHANGED_S))
