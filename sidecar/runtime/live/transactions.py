"""Commits all that a partition has done in one Kafka transaction."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import KafkaException, Producer
from xxhash import xxh3_64_intdigest

from sidecar.kafka.connection import client_config
from sidecar.kafka.producing import compression_config
from sidecar.rules.ledger import JOURNAL, QUARANTINE, STREAMS, Output
from sidecar.runtime.live import checkpoint
from sidecar.settings.kafka import KafkaSettings

_TIMEOUT_S = 20


class Transactions:
    """After any error, `close` it and make another: that settles whatever was left in doubt."""

    def __init__(self, kafka: KafkaSettings, partition: int, encode: Callable[[str, bytes], bytes] | None) -> None:
        self._partition, self._partitions, self._encode = partition, kafka.partitions, encode
        self._topics = {name: kafka.topic(name) for name in (*STREAMS, "log", "changelog", "clock")}
        config = {
            # One id for a partition, whoever runs it, so that its next owner fences this one.
            "transactional.id": kafka.topic(f"join-{partition}"),
            "transaction.timeout.ms": 45_000,
            "linger.ms": 50,
            "message.max.bytes": 64 << 20,
            "queue.buffering.max.messages": 10_000_000,
            "retry.backoff.ms": 5,
            "reconnect.backoff.max.ms": 1000,
            "log_level": 0,  # Every failure is raised, and logged where it is met.
        }
        self._producer = Producer({**client_config(kafka), **compression_config(kafka), **config})

    def fence(self) -> None:
        """Abort what a former owner left open, and bar it from committing again."""
        self._producer.init_transactions(_TIMEOUT_S)

    def write(
        self,
        outputs: Iterable[Output],
        chunks: Iterable[tuple[int, bytes]],
        values: Mapping[bytes, bytes | None],
        clock_report: bytes | None,
    ) -> None:
        """Open a transaction and fill it. Nothing is visible until `commit`."""
        produce, topics, own, encode = self._producer.produce, self._topics, self._partition, self._encode
        if encode:  # It may wait for a registry, and an open transaction would hold up every reader.
            outputs = [(stream, key, value and encode(stream, value)) for stream, key, value in outputs]
        self._producer.begin_transaction()
        for stream, key, value in outputs:
            if stream == QUARANTINE:  # An entry may be resolved from another partition than opened it.
                produce(topics[stream], value, key, xxh3_64_intdigest(key) % self._partitions)
            else:
                produce(topics[stream], value, key, 0 if stream == JOURNAL else own)
        for partition, chunk in chunks:
            produce(topics["log"], chunk, None, partition)
        changelog = topics["changelog"]
        for key, value in values.items():
            produce(changelog, value, key, own)
        if clock_report:
            produce(topics["clock"], clock_report, b"%d" % own, 0)

    def commit(self, position: bytes) -> int:
        """Commit with the checkpoint `position`. Return the offset of the changelog that comes after it."""
        delivered: list[Any] = []
        self._producer.produce(
            self._topics["changelog"],
            position,
            checkpoint.KEY,
            self._partition,
            on_delivery=lambda _, message: delivered.append(message.offset()),
        )
        try:
            undelivered = self._producer.flush(_TIMEOUT_S)
        except SystemError as error:  # The client calls back with a fatal error pending, and Python wraps that.
            raise error.__cause__ or error from None
        if undelivered:
            raise TimeoutError(f"Kafka did not take a transaction's records within {_TIMEOUT_S} s")
        self._producer.commit_transaction(_TIMEOUT_S)  # Raises if any delivery failed.
        if delivered[0] is None or delivered[0] < 0:
            raise TimeoutError("Kafka took a resent checkpoint without saying where")
        return int(delivered[0]) + 1

    def close(self) -> None:
        with suppress(KafkaException, SystemError):
            self._producer.purge()
            self._producer.abort_transaction(1)
        del self._producer
