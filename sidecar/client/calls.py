"""A typed call for each type of record."""

import time
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime
from typing import Any, Self
from uuid import UUID

from sidecar.client import spans
from sidecar.client.encoding import as_id, encode, is_missing
from sidecar.client.losses import Losses
from sidecar.client.outbox import ClientError, Outbox, Stats
from sidecar.client.transports import EncodedRecord, HttpTransport, KafkaTransport

Id = str | int | float | UUID
Time = datetime | str | float
"""An aware datetime, RFC 3339 text or a Unix time. The default is now."""
Map = Mapping[str, Any]


class Client:
    """Sends the records of one path, to the HTTP intake at `url` or to the brokers at `kafka`.

    Make one for the life of the process. Threads may share it, and it may be made before a fork. A call buffers its
    record and returns. If it cannot, the record is dropped, counted and logged; with `strict`, the call instead waits
    up to `timeout` seconds for room, then raises `ClientError`. Closing, or exiting, sends for up to `timeout` seconds.

    A dropped outcome must not read as silence, so the client sends an `outage` for it before any later report.
    """

    def __init__(
        self,
        path: str,
        *,
        url: str | None = None,
        token: str | None = None,
        kafka: str | None = None,
        prefix: str = "provenance",
        kafka_config: Map | None = None,
        buffer_bytes: int = 32 << 20,
        timeout: float = 5.0,
        strict: bool = False,
    ) -> None:
        if bool(url) == bool(kafka):
            raise ValueError("give either url or kafka")
        if buffer_bytes <= 0 or not timeout >= 0:
            raise ValueError("buffer_bytes must be positive, and timeout must not be negative")
        transport = HttpTransport(url, token) if url else KafkaTransport(kafka or "", prefix, kafka_config or {})
        self._path, self._strict, self._timeout = path, strict, timeout
        self._outbox = Outbox(transport, Losses(path), buffer_bytes, timeout)

    def recommendation(
        self,
        decision_id: Id,
        *,
        model: Id,
        model_version: Id,
        case_id: Id | None = None,
        score: float | None = None,
        scores: Mapping[Any, float] | None = None,
        recommended: Id | None = None,
        reasons: Sequence[Any] | None = None,
        features: Map | None = None,
        features_ref: str | None = None,
        shadow: bool | None = None,
        variant: str | None = None,
        attributes: Map | None = None,
        consent: bool | None = None,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """What a model said. Like every call, it returns False if the record was dropped."""
        return self._record("recommendation", locals())

    def decision(
        self,
        decision_id: Id,
        *,
        selected: Id,
        policy_id: Id | None = None,
        policy_version: Id | None = None,
        case_id: Id | None = None,
        candidates: Sequence[Any] | None = None,
        position: int | None = None,
        intensity: float | str | None = None,
        threshold: float | None = None,
        assignment: str | None = None,
        propensity: float | None = None,
        attributes: Map | None = None,
        consent: bool | None = None,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """What the policy chose."""
        return self._record("decision", locals())

    def action(
        self,
        decision_id: Id,
        *,
        action: Id,
        actor: str | int | None = None,
        reason: str | None = None,
        position: int | None = None,
        saw_model_output: bool | None = None,
        details: Map | None = None,
        sequence: int | None = None,
        consent: bool | None = None,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """What was done."""
        return self._record("action", locals())

    def outcome(
        self,
        decision_id: Id | None = None,
        *,
        target: str,
        source: str,
        value: float | bool | str | None,
        case_id: Id | None = None,
        corrects: Id | None = None,
        sequence: int | None = None,
        saw_model_output: bool | None = None,
        sample_probability: float | None = None,
        consent: bool | None = None,
        event_id: Id | None = None,
        event_time: Time | date | None = None,
    ) -> bool:
        """What a source observed of a decision, or of a case.

        A higher `sequence` replaces the outcome that has the same `event_id`, and with `value=None` deletes it.
        """
        return self._record("outcome", locals())

    def heartbeat(
        self,
        source: str,
        *,
        since: Time | None = None,
        reason: str | None = None,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """The source is alive. With `since`, it vouches that everything from then to `event_time` has been reported.

        Time in which this client dropped outcomes of the source is left out of what it vouches for.
        """
        return self._record("heartbeat", locals())

    def outage(
        self,
        source: str,
        *,
        since: Time,
        reason: str | None = None,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """Outcomes that happened from `since` to `event_time` may be lost.

        If this record is dropped, as it is when a time has no offset, the client sends one of its own that spans it.
        """
        return self._record("outage", locals())

    def policy(
        self,
        policy_id: Id,
        policy_version: Id,
        definition: Map,
        *,
        event_id: Id | None = None,
        event_time: Time | None = None,
    ) -> bool:
        """Publish a version of a policy. It holds for every path."""
        return self._record("policy", locals())

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until nothing recorded so far is still buffered, and say whether that came about in time."""
        flushed = self._outbox.flush(self._timeout if timeout is None else timeout)
        if self._strict and not flushed:
            raise ClientError(f"records are still buffered: {self._outbox.last_trouble or 'no answer'}")
        return flushed

    def close(self) -> None:
        """Flush, and drop what is left. A strict client raises if it has ever dropped a record."""
        self._outbox.close()
        if self._strict and (dropped := self.stats.dropped):
            raise ClientError(f"{dropped} dropped: {self._outbox.last_trouble or 'the log says why'}")

    @property
    def stats(self) -> Stats:
        return self._outbox.stats()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _record(self, kind: str, arguments: dict[str, Any]) -> bool:
        """Encode and buffer a record. `arguments` are a call's parameters, which are named after its fields."""
        fields = {"type": kind, "path": None if kind == "policy" else self._path, **arguments, "self": None}
        if fields["event_time"] is None:
            fields["event_time"] = time.time_ns() // 1000
        try:
            if kind == "outage" and not spans.is_exact(fields, datetime.now(UTC)):
                raise ValueError("since and event_time must have an offset, be in order, and not be in the future")
            if (key := _joining_id(fields)) is None and kind == "outcome":
                self._outbox.declare_lost(fields)  # It will be quarantined, but without an id it gives no label a gap.
            self._outbox.put(EncodedRecord(kind, encode(fields), key), self._strict)
        except Exception as error:
            self._outbox.drop(fields, error)
            if self._strict:
                raise ClientError(f"the {kind} was dropped: {error}") from error
            return False
        return True


def _joining_id(fields: Map) -> str | None:
    """The id of the record's decision, or else of its case."""
    return as_id(fields.get("case_id" if is_missing(fields.get("decision_id")) else "decision_id"))
