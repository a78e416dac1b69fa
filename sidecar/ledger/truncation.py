"""Which decisions a ledger still has whole, after a retention or a lost archive has taken its oldest records.

What is left of an earlier period is no sample of it: the labels that were revised late survive, and the others do not.

A record is dated at most a day after it was recorded. So a lost revision is of a decision that was made no later than
that, and a lost erasure, withdrawal, draw or quarantined outcome bears only on such decisions, give or take
`clock_skew`. Every decision after that has all its records.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta
from typing import TYPE_CHECKING, NamedTuple

from sidecar.ledger.finding import find_all
from sidecar.ledger.only import Only
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, JournalEntry
from sidecar.rules.limits import DATED_AHEAD

if TYPE_CHECKING:
    from sidecar.ledger.base import Ledger

_ENTRY_TYPE = "truncation"
_CLOCKS_DIFFER = timedelta(hours=1)
"""Far more than a worker's clock can be off the broker's before the worker stops."""


class Truncation(NamedTuple):
    lost_until: dict[str, datetime]
    """For each stream that has lost records, the time by which they were all written."""

    def whole_from(self, skew: timedelta) -> datetime:
        """The first decision time that the loss cannot reach. It is a midnight in UTC, so that it seldom moves."""
        last_reached = max(self.lost_until.values()) + DATED_AHEAD + _CLOCKS_DIFFER + skew
        return datetime.combine(last_reached.astimezone(UTC).date() + timedelta(days=1), time(), UTC)

    def describe(self) -> str:
        return f"the oldest records of the ledger's {' and '.join(self.lost_until)} are gone"


def read_truncation(ledger: "Ledger") -> Truncation | None:
    """None if the ledger is whole, and so was any that it was rebuilt from."""
    own = list(_own_losses(ledger))
    inherited = (
        ledger.decode(JOURNAL, line, JournalEntry)
        for _, _, line in find_all(ledger, JOURNAL, Only(types=[_ENTRY_TYPE]))
    )
    losses = [*own, *((entry.topic or LABELS, entry.until or entry.event_time) for entry in inherited)]
    return Truncation(dict(sorted(losses, key=lambda loss: loss[1]))) if losses else None


def entries_for_rebuild(ledger: "Ledger", now: datetime) -> Iterator[JournalEntry]:
    """What tells the journal of a ledger that is rebuilt from this one that it has only part of the earlier time."""
    for stream, until in _own_losses(ledger):
        yield JournalEntry(type=_ENTRY_TYPE, event_time=now, recorded_time=now, topic=stream, until=until)


def _own_losses(ledger: "Ledger") -> Iterator[tuple[str, datetime]]:
    # This opens an archive's tables. A purge commits the labels last, so they must be opened first.
    return ((stream, until) for stream in (LABELS, QUARANTINE, JOURNAL) if (until := ledger.lost_until(stream)))
