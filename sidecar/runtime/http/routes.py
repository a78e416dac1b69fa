"""What each route makes of a body, and what the sender is told of each record."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from sidecar.intake.left_out import Tally
from sidecar.intake.reader import Headers, Reader
from sidecar.rules import admission, limits, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import ControlRecord, Origin
from sidecar.runtime.http import bodies
from sidecar.settings import Settings

CONTROL_ROUTE = "/v1/control"
"""Served in embedded mode only. The body is a JSON array of messages, each in base64."""
_ACCEPTED = {"status": "accepted"}
_CONTROL_RECORDS = 10_000
"""Not `http.max_records`, which may be set below the batches that `sidecar.operate.submit` sends."""


class Route:
    """Takes native records."""

    def __init__(self, settings: Settings, path: str, inputs: Sequence[str] = ()) -> None:
        self.path = path
        self.max_bytes = settings.http.max_body_bytes
        self._max_records = settings.http.max_records
        self._reader = Reader(settings, inputs)
        self._rules = settings.rulebook()

    def read(self, body: bytes, headers: Headers) -> list[Item]:
        """The items to store. One call at a time."""
        now = datetime.now(UTC)
        origin = Origin(f"http:{self.path}", 0, ticks.micros(now))
        return [self._permitted(item) for item in self._items(body, headers, origin, now)]

    def take_tally(self) -> Tally:
        """What became of the inputs' messages since the last call."""
        tally = self._reader.tally.copy()
        self._reader.tally.clear()
        return tally

    def answer(self, items: list[Item]) -> bytes:
        """What to tell the sender of the items as they were stored."""
        results = [self._result(item) for item in items]
        accepted = results.count(_ACCEPTED)
        answer = {"accepted": accepted, "quarantined": len(results) - accepted, "results": results}
        return msgspec.json.encode(answer) + b"\n"

    def _items(self, body: bytes, headers: Headers, origin: Origin, now: datetime) -> list[Item]:
        messages = enumerate(self._messages(body))
        return [item for at, one in messages for item in self._reader.read(one, replace(origin, item=at), now)]

    def _messages(self, body: bytes) -> list[bytes]:
        return bodies.split(body, self._max_records)

    def _permitted(self, item: Item) -> Item:
        if isinstance(item, Arrival) and isinstance(item.record, ControlRecord):
            detail = "Producers cannot send this type: use `sidecar erase`, `quarantine`, `hold` or `sample`."
            # With no original, a redrive of the quarantine cannot carry out the order either.
            return admission.refusal(replace(item, raw=b""), Reason.INVALID, detail)
        return item

    def _result(self, item: Item) -> dict[str, Any]:
        """An arrival is passed on even so: the join, whose settings count, makes the entry."""
        refusal = item if isinstance(item, Refusal) else admission.objection(self._rules, item)
        return {"status": "quarantined", "reason": refusal.reason, "detail": refusal.detail} if refusal else _ACCEPTED


class MappedRoute(Route):
    """Takes one message of the inputs that name this route."""

    def _items(self, body: bytes, headers: Headers, origin: Origin, now: datetime) -> list[Item]:
        return self._reader.read(body, origin, now, None, headers)


class ControlRoute(Route):
    """Takes what `sidecar.operate.submit` sends."""

    def __init__(self, settings: Settings, path: str) -> None:
        super().__init__(settings, path)
        self.max_bytes = limits.DECOMPRESSED_BYTES

    def _messages(self, body: bytes) -> list[bytes]:
        try:
            if bodies.is_longer(body, _CONTROL_RECORDS):
                raise bodies.Rejected(413, f"the body has over {_CONTROL_RECORDS} records: send fewer at a time")
            return msgspec.json.decode(body, type=list[bytes])
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise bodies.Rejected(400, f"send a JSON array of records, each in base64: {error}") from None

    def _permitted(self, item: Item) -> Item:
        return item
