"""What each source has lost: the outages that the client owes the sidecar, and the time it must never vouch for.

A source takes a fixed amount of memory however much it loses, because its spans are merged into one.
"""

import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from sidecar.client import spans
from sidecar.client.encoding import as_id, decode, encode
from sidecar.client.spans import Span
from sidecar.client.transports import Entry

SOURCES_KEPT = 1000
_OTHER_SOURCES = ""
"""The sources past `SOURCES_KEPT` share this name, which no real one can have."""
_LONGEST_NAME = 200
"""No settings can declare a source with a longer name."""
_REASON = "The client lost outcomes of this source."


class Losses:
    """The caller holds a lock around every call."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lost: dict[str, Span] = {}
        self._owed: dict[str, Span] = {}
        self._sending: dict[str, Span] = {}
        self._noted = self._taken = self._declared = 0

    def note(self, record: Mapping[str, Any]) -> None:
        """An outcome, or an outage of the caller's own, will not have its effect."""
        source = as_id(record.get("source"))
        if source is None or len(source) > _LONGEST_NAME:
            return
        if source not in self._lost and len(self._lost) >= SOURCES_KEPT:
            source = _OTHER_SOURCES
        span = spans.lost_with(record, datetime.now(UTC))
        self._lost[source] = span.widened(self._lost.get(source))
        if source != _OTHER_SOURCES:
            self._owed[source] = span.widened(self._owed.get(source))
            self._noted += 1

    def mark(self) -> int:
        """Names the losses so far, for `is_declared`."""
        return self._noted

    def is_declared(self, mark: int) -> bool:
        return self._declared >= mark

    def outages_before(self, batch: list[Entry]) -> list[Entry]:
        """What must be stored before this batch is sent. It stays owed until `acknowledge`."""
        for source, span in self._owed.items():
            self._sending[source] = span.widened(self._sending.get(source))
        self._owed, self._taken = {}, self._noted
        due = dict(self._sending)
        if shared := self._lost.get(_OTHER_SOURCES):  # There is no room to note which of them have been declared.
            due |= {source: shared for source in _sources_in(batch) if source not in self._lost}
        return [("outage", self._outage(source, span)) for source, span in due.items()]

    def undeclared(self) -> list[Entry]:
        owed = {source: span.widened(self._sending.get(source)) for source, span in self._owed.items()}
        return [("outage", self._outage(source, span)) for source, span in (self._sending | owed).items()]

    def acknowledge(self) -> None:
        self._sending, self._declared = {}, self._taken

    def clipped(self, batch: list[Entry]) -> list[Entry]:
        """The batch, with no heartbeat that vouches for lost time: it would mend the outage, and nothing was mended."""
        if not self._lost:
            return batch
        return [part for entry in batch for part in (self._clip(entry) if entry[0] == "heartbeat" else [entry])]

    def _clip(self, entry: Entry) -> list[Entry]:
        heartbeat = decode(entry[1])
        lost = self._lost.get(as_id(heartbeat.get("source")) or _OTHER_SOURCES, self._lost.get(_OTHER_SOURCES))
        start, end = spans.bounds(heartbeat.get("since")), spans.bounds(heartbeat.get("event_time"))
        if not (lost and start and end) or start.since >= lost.until or end.until <= lost.since:
            return [entry]
        before, after = min(lost.since, end.since), max(lost.until, start.until)
        parts = [heartbeat | {"event_time": before}] if start.until < before else []
        parts.append(heartbeat | {"since": after if after < end.since else None})
        return [("heartbeat", encode(part)) for part in parts]

    def _outage(self, source: str, span: Span) -> bytes:
        """Its id is fresh, or a second loss of the same outcome would pass for a copy of an outage now mended."""
        fields = {"type": "outage", "path": self._path, "source": source, "reason": _REASON}
        return encode(fields | {"since": span.since, "event_time": span.until, "event_id": uuid.uuid4()})


def _sources_in(batch: list[Entry]) -> Iterator[str]:
    for kind, data in batch:
        if kind in ("outcome", "heartbeat"):
            source = as_id(decode(data).get("source"))
            if source is not None and len(source) <= _LONGEST_NAME:
                yield source
