"""A truncate, or a delete or update that lacks the old row, may withdraw outcomes without saying which.

Any label of the source may then rest on a row that is gone. So it counts as a loss of input: the labels get the gap
`feed_outage` until an operator has withdrawn those outcomes and vouched for the source.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from sidecar.intake.declared import DeclaredPaths
from sidecar.rules.feeds import LONG_AGO
from sidecar.rules.records import Outage
from sidecar.settings.inputs import RecordSettings

_REASON = "Debezium reported that rows were removed or changed, without saying which decisions they had been about"


def sources_of(record: RecordSettings, declared: DeclaredPaths) -> set[tuple[str, str]]:
    """The paths and sources of the outcomes that a mapping can give."""
    path, source = record.constant("path"), record.constant("source")
    return {(name, source or one) for name, one in declared.sources if path in (None, name)}


def outages(sources: set[tuple[str, str]], time: datetime, topic: str) -> Iterator[tuple[str, Outage]]:
    """They end on the next full hour, so that a purge of many rows gives copies of one outage, and not many."""
    until = time.astimezone(UTC).replace(minute=0, second=0, microsecond=0) + timedelta(hours=1)
    for path, source in sorted(sources):
        yield path, Outage(until, None, source, LONG_AGO, _REASON, topic)
