"""Records that come by `sidecar load`.

A load takes effect at one tick, which each of its records carries as `loaded`. The clock stays short of that tick until
all of them are applied, so no label is concluded from a part. They keep their own recorded times on the labels, but
whatever waits for another record waits from the load.
"""

from datetime import datetime

from msgspec import Struct

from sidecar.rules import ticks

REMEMBERED = 32
"""How many loads are kept on record, so that their commands can learn how they ended."""


class LoadCounts(Struct):
    """What has become of one load's records on one partition."""

    tick: int
    accepted: int = 0
    duplicate: int = 0
    quarantined: int = 0
    erased: int = 0
    unjoined: int = 0
    """Its new outcomes that belong to no decision so far."""
    derived: int = 0
    """How many decisions have been derived at its tick."""


def arrival_time(recorded: datetime, loaded: int) -> datetime:
    """When a record reached this ledger."""
    return max(recorded, ticks.time_of(loaded)) if loaded else recorded


def just_before(loaded: int) -> int:
    """The tick at which a load's policies take effect, which is ahead of the decisions that need them."""
    return loaded - 1
