"""Reads values from the state of a running sidecar, together with the rules and the clock that they go with."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import msgspec
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.join.stores import redis, sqlite
from sidecar.join.values.reader import ValueReader
from sidecar.kafka.reading import TopicReader, fetch_end_offsets
from sidecar.kafka.topics import connect
from sidecar.rules.rulebook import Rulebook
from sidecar.runtime.embedded import storage
from sidecar.runtime.http.lookups import Code, NoAnswer
from sidecar.runtime.live import checkpoint
from sidecar.runtime.live.meta import Meta, Version
from sidecar.settings import Settings

_RETRY_S = 0.02


class Snapshot(NamedTuple):
    """Stored values of one partition, all as of the end of one batch."""

    values: dict[bytes, bytes | None]
    rules: Rulebook
    tick: int

    def entity(self, key: bytes) -> Any:
        """A fresh copy of what is stored under the key, or None. The snapshot must have the value's dictionary too."""
        value = self.values[key]
        return ValueReader(lambda keys: list(map(self.values.get, keys))).unpack(key, value) if value else None


Read = Callable[[bytes, Sequence[bytes]], Snapshot]
"""Reads a key, and further keys from the partition that holds it. Raises `NoAnswer` if the state cannot be read."""


class StateReader(Protocol):
    def begin(self) -> Read:
        """Every read through the result shows all that was in the ledger before this call."""


class FolderState:
    def __init__(self, folder: Path) -> None:
        self._file = folder / storage.STATE

    def begin(self) -> Read:
        return self._read

    def _read(self, key: bytes, others: Sequence[bytes]) -> Snapshot:
        try:
            stored, *values = sqlite.peek(self._file, [storage.CHECKPOINT_KEY, key, *others])
        except SidecarError as error:
            raise NoAnswer(Code.UNAVAILABLE, str(error)) from None
        if stored is None:
            raise NoAnswer(Code.UNAVAILABLE, "the sidecar is starting: try again")
        at = msgspec.json.decode(stored, type=storage.Checkpoint)
        return Snapshot(dict(zip([key, *others], values, strict=True)), at.rules, at.progress.tick)


class RedisState:
    """Redis is only a copy, and may be old, empty or half restored. Kafka says how far it must have got.

    The clients are its own, and are made at the first lookup, so that lookups cannot hold up the join's.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._kafka = settings, settings.kafka
        self._lock = threading.Lock()
        self._clients: tuple[AdminClient, redis.Client] | None = None
        self._versions: list[Version] = []

    def begin(self) -> Read:
        admin, client = self._connected()
        tps = [(self._kafka.topic("changelog"), partition) for partition in range(self._version(1).partitions)]
        try:
            ends = fetch_end_offsets(admin, tps)
        except KafkaException:
            ends = {}
        return partial(self._read, client, [ends.get(tp) for tp in tps])

    def _read(self, client: redis.Client, ends: list[int | None], key: bytes, others: Sequence[bytes]) -> Snapshot:
        partition = self._version(1).partitioning.owner(key)
        if (end := ends[partition]) is None:
            raise NoAnswer(Code.UNAVAILABLE, "Kafka does not answer, so the state may be out of date: try again")
        store = redis.RedisStore(client, self._kafka.prefix, self._version(1).ledger_id, partition)
        deadline = time.monotonic() + self._settings.http.timeout_s / 4
        try:
            while not (found := _if_up_to(end, store, [checkpoint.KEY, key, *others])) or found[0] is None:
                if time.monotonic() > deadline:
                    raise NoAnswer(Code.UNAVAILABLE, f"Redis is behind Kafka for partition {partition}: try again")
                time.sleep(_RETRY_S)
        except (*redis.ERRORS, OSError, SidecarError) as error:  # Its text may quote a key.
            raise NoAnswer(Code.UNAVAILABLE, f"the state in Redis cannot be read ({type(error).__name__})") from None
        stored, *values = found
        at = checkpoint.decode_checkpoint(stored, len(ends))
        rules = self._version(at.version).rules
        return Snapshot(dict(zip([key, *others], values, strict=True)), rules, at.progress.tick)

    def _connected(self) -> tuple[AdminClient, redis.Client]:
        with self._lock:
            try:
                self._clients = self._clients or (connect(self._kafka), redis.reach(self._settings.redis))
            except SidecarError as error:
                raise NoAnswer(Code.UNAVAILABLE, str(error)) from None
            return self._clients

    def _version(self, number: int) -> Version:
        if len(self._versions) < number:
            try:
                with TopicReader(self._kafka, self._connected()[0]) as reader:
                    meta = Meta(self._kafka, reader)
                    meta.refresh()
            except SidecarError as error:
                raise NoAnswer(Code.UNAVAILABLE, str(error)) from None
            self._versions = max(self._versions, meta.versions, key=len)
        return self._versions[number - 1]


def _if_up_to(end: int, store: redis.RedisStore, keys: list[bytes]) -> list[bytes | None] | None:
    """The values, if the copy has every change before `end`. The last offset may be a transaction's marker."""
    position = store.open()
    if position and position.offset >= end - 1:
        with suppress(redis.StaleCopy):  # Its owner saved a batch between the two calls.
            return store.get(keys)
    return None
