"""When each source last sent a heartbeat."""

from datetime import datetime, timedelta

from sidecar.ledger.base import Ledger
from sidecar.ledger.finding import find
from sidecar.ledger.only import Only
from sidecar.rules.ledger import JOURNAL, JournalEntry
from sidecar.rules.rulebook import PathRules

_LOOKS_BACK = (timedelta(hours=6), timedelta(days=7), None)


def last_heartbeats(ledger: Ledger, path: PathRules, sources: set[str], as_of: datetime) -> dict[str, datetime]:
    """For each of these sources that has sent one. A heartbeat is dated no later than it was recorded.

    Most of a journal is heartbeats, so it looks further back only while a source has none that is recent.
    """
    last: dict[str, datetime] = {}
    for back in _LOOKS_BACK:
        since = as_of - back if back and as_of.year > 1 else None
        for _, _, line in find(ledger, JOURNAL, Only(path=path.name, types=["heartbeat"], recorded_since=since), as_of):
            beat = ledger.decode(JOURNAL, line, JournalEntry)
            time, source = min(beat.event_time, beat.recorded_time), path.source_name(beat.source or "")
            last[source] = max(time, last.get(source, time))
        if since is None or all(source in last and last[source] >= since for source in sources):
            break
    return {source: last[source] for source in sources & last.keys()}
