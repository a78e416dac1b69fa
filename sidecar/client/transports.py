"""Sends batches over HTTP or to Kafka. Only the sending thread uses a transport, which connects on first use."""

import ctypes
import http.client
import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol
from urllib.parse import urlsplit

import msgspec

_TIMEOUT_S = 30
_TOPICS = {"heartbeat": "outcomes", "outage": "outcomes", "policy": "policies"}


class EncodedRecord(NamedTuple):
    kind: str
    """The record's `type`."""
    data: bytes
    """The record as JSON."""
    key: str | None = None
    """The id that it joins by. As the Kafka key, it spares the sidecar from passing the record between partitions."""


class TooLarge(Exception):
    """The batch was refused for its size. A smaller one may be accepted."""


class Transport(Protocol):
    def send(self, batch: Sequence[EncodedRecord]) -> list[str]:
        """Store the whole batch, or raise. Return the cause for each record that is known to be quarantined."""

    def disconnect(self) -> None: ...

    def disown(self) -> None:
        """After a fork: let go of the parent's connection without disturbing it."""


class HttpTransport:
    def __init__(self, url: str, token: str | None) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.query:
            raise ValueError('write url as "http://host:port" or "https://host:port", with any token given apart')
        self._kind = http.client.HTTPSConnection if parts.scheme == "https" else http.client.HTTPConnection
        self._host, self._port = parts.hostname, parts.port or self._kind.default_port
        self._path = parts.path.rstrip("/").removesuffix("/v1/records") + "/v1/records"
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token := (token or "").strip():
            if not (token.isascii() and token.isprintable()):
                raise ValueError("token must be one line of printable ASCII")
            self._headers["Authorization"] = f"Bearer {token}"
        self._connection: http.client.HTTPConnection | None = None

    def send(self, batch: Sequence[EncodedRecord]) -> list[str]:
        body, reused = b"\n".join([record.data for record in batch]), self._connection is not None
        try:
            status, answer = self._post(body)
        except ConnectionError:
            if not reused:
                raise
            status, answer = self._post(body)  # The server had closed an idle connection.
        if status == 413:
            raise TooLarge("the sidecar answered 413")
        if status != 200:
            raise OSError(f"the sidecar answered {status}: {answer[:300].decode(errors='replace')!r}")
        try:
            results = msgspec.json.decode(answer)["results"]
            return [f"{one['reason']}: {one['detail']}" for one in results if one["status"] == "quarantined"]
        except (msgspec.DecodeError, LookupError, TypeError):
            raise OSError("the answer is not a sidecar's: check url") from None

    def _post(self, body: bytes) -> tuple[int, bytes]:
        self._connection = self._connection or self._kind(self._host, self._port, timeout=_TIMEOUT_S)
        try:
            self._connection.request("POST", self._path, body, self._headers)
            response = self._connection.getresponse()
            return response.status, response.read()
        except Exception:
            self.disconnect()
            raise

    def disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def disown(self) -> None:
        self._connection = None  # Closing it could wait for a lock that the parent's thread held.


class KafkaTransport:
    def __init__(self, bootstrap: str, prefix: str, config: Mapping[str, Any]) -> None:
        import confluent_kafka  # Here, so that a client that uses HTTP does not load it.

        self._library, self._prefix = confluent_kafka, prefix
        self._config = {
            "compression.type": "lz4",
            "message.max.bytes": 2 << 20,
            "reconnect.backoff.max.ms": 1000,
            "logger": logging.getLogger("sidecar.client.kafka"),
            **config,
            "bootstrap.servers": bootstrap,
            "enable.idempotence": True,
            "acks": "all",
            "message.timeout.ms": _TIMEOUT_S * 1000,
            "allow.auto.create.topics": False,  # The broker's defaults would keep records too briefly.
        }
        self._producer: Any = None

    def send(self, batch: Sequence[EncodedRecord]) -> list[str]:
        if self._producer is None:
            self._producer = self._library.Producer(self._config)
        results: list[Any] = []
        try:
            for kind, data, key in batch:
                topic = f"{self._prefix}.{_TOPICS.get(kind, kind + 's')}"
                self._producer.produce(topic, data, key, on_delivery=lambda error, _: results.append(error))
        except self._library.KafkaException as refused:
            results.append(refused.args[0])
        self._producer.flush()
        if (error := next((error for error in results if error is not None), None)) is None:
            return []
        self.disconnect()  # Some errors leave a producer unusable.
        if error.code() == self._library.KafkaError.MSG_SIZE_TOO_LARGE:
            raise TooLarge(error.str())
        raise OSError(f"Kafka did not take the records for {self._prefix}.*: {error.str()}")

    def disconnect(self) -> None:
        self._producer = None

    def disown(self) -> None:
        if self._producer is not None:  # Freeing it, even at exit, would wait for threads that the child does not have.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._producer))
        self._producer = None
