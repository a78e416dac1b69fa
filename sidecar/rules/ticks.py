"""The clock, counted in half microseconds.

Tick `2t` is the start of microsecond t: deadlines before t have passed, and records of t may still come.
Tick `2t + 1` is its end: every record of t has been read. One integer thus orders deadlines and records.
"""

from datetime import UTC, datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
BEGINNING = 2 * ((datetime(1, 1, 2, tzinfo=UTC) - EPOCH) // MICROSECOND)
NEVER = 1 << 61
PER_SECOND = 2_000_000


def micros(time: datetime) -> int:
    # Dividing the timedelta by one microsecond is simpler, but takes nearly twice as long.
    since = time - EPOCH
    return (since.days * 86_400 + since.seconds) * 1_000_000 + since.microseconds


def from_micros(time_us: int) -> datetime:
    return EPOCH + MICROSECOND * time_us


def reached(time: datetime) -> int:
    """The tick at which everything recorded up to `time` has been read."""
    return 2 * micros(time) + 1


def passed(deadline: datetime) -> int:
    """The first tick at which `deadline` has passed."""
    return 2 * micros(deadline) + 2


@lru_cache(maxsize=256)
def span(duration: timedelta) -> int:
    """A duration as a number of ticks."""
    return 2 * (duration // MICROSECOND)


def time_of(tick: int) -> datetime:
    return EPOCH + MICROSECOND * (tick >> 1)
