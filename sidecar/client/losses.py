"""Tracks each source's lost outcomes, so that the client sends an outage for them and never vouches for them.

A source takes a fixed amount of memory however much it loses, because its spans are merged into one.
"""

import uuid
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from sidecar.client import spans
from sidecar.client.encoding import as_id, decode, encode
from sidecar.client.spans import Span
from sidecar.client.transports import EncodedRecord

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
        """For each source, a span around everything that it has ever lost."""
        self._unsent: dict[str, Span] = {}
        """The losses for which no outage has been sent yet."""
        self._sending: dict[str, Span] = {}
        """The losses whose outages have been handed to the transport, and are not yet acknowledged."""
        self._noted = self._taken = self._declared = 0
        """How many losses have been noted, handed to the transport, and acknowledged."""

    def note(self, record: Mapping[str, Any]) -> None:
        """Note that an outcome, or an outage that the caller sent, has been lost."""
        source = as_id(record.get("source"))
        if source is None or len(source) > _LONGEST_NAME:
            return
        if source not in self._lost and len(self._lost) >= SOURCES_KEPT:
            source = _OTHER_SOURCES
        span = spans.lost_with(record, datetime.now(UTC))
        self._lost[source] = span.widened(self._lost.get(source))
        if source != _OTHER_SOURCES:
            self._unsent[source] = span.widened(self._unsent.get(source))
            self._noted += 1

    def mark(self) -> int:
        """A number for the losses so far. `is_declared` says whether outages for all of them have been stored."""
        return self._noted

    def is_declared(self, mark: int) -> bool:
        return self._declared >= mark

    def outages_before(self, batch: list[EncodedRecord]) -> list[EncodedRecord]:
        """The outages that must be stored before this batch is sent. They are returned again until `acknowledge`."""
        for source, span in self._unsent.items():
            self._sending[source] = span.widened(self._sending.get(source))
        self._unsent, self._taken = {}, self._noted
        due = dict(self._sending)
        if shared := self._lost.get(_OTHER_SOURCES):  # There is no room to note which of them have been declared.
            due |= {source: shared for source in _sources_in(batch) if source not in self._lost}
        return [EncodedRecord("outage", self._outage(source, span)) for source, span in due.items()]

    def undeclared(self) -> list[EncodedRecord]:
        unsent = {source: span.widened(self._sending.get(source)) for source, span in self._unsent.items()}
        return [
            EncodedRecord("outage", self._outage(source, span)) for source, span in (self._sending | unsent).items()
        ]

    def acknowledge(self) -> None:
        self._sending, self._declared = {}, self._taken

    def clipped(self, batch: list[EncodedRecord]) -> list[EncodedRecord]:
        """The batch, with the lost time cut out of the span that each heartbeat vouches for.

        Otherwise the heartbeat would end the outage, although the lost outcomes were never sent.
        """
        if not self._lost:
            return batch
        return [part for entry in batch for part in (self._clip(entry) if entry.kind == "heartbeat" else [entry])]

    def _clip(self, entry: EncodedRecord) -> list[EncodedRecord]:
        heartbeat = decode(entry.data)
        lost = self._lost.get(as_id(heartbeat.get("source")) or _OTHER_SOURCES, self._lost.get(_OTHER_SOURCES))
        start, end = spans.bounds(heartbeat.get("since")), spans.bounds(heartbeat.get("event_time"))
        if not (lost and start and end) or start.since >= lost.until or end.until <= lost.since:
            return [entry]
        before, after = min(lost.since, end.since), max(lost.until, start.until)
        parts = [heartbeat | {"event_time": before}] if start.until < before else []
        parts.append(heartbeat | {"since": after if after < end.since else None})
        return [EncodedRecord("heartbeat", encode(part)) for part in parts]

    def _outage(self, source: str, span: Span) -> bytes:
        """Encode an outage with a new `event_id`.

        Without one, losing the same outcome twice would give a duplicate of the first outage, which may have been
        vouched for since.
        """
        fields = {"type": "outage", "path": self._path, "source": source, "reason": _REASON}
        return encode(fields | {"since": span.since, "event_time": span.until, "event_id": uuid.uuid4()})


def _sources_in(batch: list[EncodedRecord]) -> Iterator[str]:
    for kind, data, _ in batch:
        if kind in ("outcome", "heartbeat"):
            source = as_id(decode(data).get("source"))
            if source is not None and len(source) <= _LONGEST_NAME:
                yield source
