"""Reads what a topic holds now, committed records only."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from confluent_kafka import Consumer, IsolationLevel, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from sidecar.errors import SidecarError
from sidecar.kafka.connection import client_config
from sidecar.kafka.listed_offsets import answered
from sidecar.settings.kafka import KafkaSettings

_TIMEOUT_S = 10
_STALL_S = 90
"""Longer than an abandoned transaction of a worker can hold a partition back."""
LIBRDKAFKA = logging.getLogger("librdkafka")
LIBRDKAFKA.addHandler(logging.NullHandler())
TopicAndPartition = tuple[str, int]


class Stalled(SidecarError):
    """Kafka did not answer in time. It may later."""


def new_consumer(kafka: KafkaSettings, group: str, fetch_bytes: int = 64 << 10, **config: Any) -> Consumer:
    """It joins no group and commits nothing by itself, and an offset that has expired is an error.

    `fetch_bytes` is as compressed, and a broker sends a larger batch all the same. zstd can give 5,000 to 1.
    """
    fixed = {
        "group.id": kafka.topic(group),
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        "fetch.wait.max.ms": 100,
        "fetch.max.bytes": fetch_bytes,
        "max.partition.fetch.bytes": fetch_bytes,
        "message.max.bytes": fetch_bytes,  # The client refuses a fetch that is smaller than this.
        "receive.message.max.bytes": 100_000_000,
        "fetch.queue.backoff.ms": 10,
        "queued.max.messages.kbytes": 4096,
        "reconnect.backoff.max.ms": 1000,
        "logger": LIBRDKAFKA,
    }
    return Consumer({**client_config(kafka), **fixed, **{k.replace("_", "."): v for k, v in config.items()}})


def headers_of(message: Any, wanted: Iterable[str]) -> list[tuple[str, bytes | None]]:
    """The client can give no header at all if the name of one is not UTF-8.

    Each `wanted` header then reads as bytes that are not text, so that a record which needs it is refused.
    """
    try:
        return message.headers() or []
    except (SystemError, UnicodeDecodeError):
        unreadable: list[tuple[str, bytes | None]] = [(name, b"\xff") for name in wanted]
        message.set_headers(unreadable)  # A second call would give the client's half-built list.
        return unreadable


def fetch_offsets(
    admin: AdminClient, tps: list[TopicAndPartition], *, high: bool = True
) -> dict[TopicAndPartition, int]:
    """The end offsets, or with `high=False` the first. A new topic or broker is given time to find a leader."""
    deadline = time.monotonic() + 2 * _TIMEOUT_S
    while True:
        try:
            return {tp: future.result().offset for tp, future in _list_offsets(admin, tps, high).items()}
        except KafkaException:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.2)
            admin.list_topics(tps[0][0], timeout=_TIMEOUT_S)  # The client would go on with what it has cached.


def fetch_end_offsets(admin: AdminClient, tps: list[TopicAndPartition]) -> dict[TopicAndPartition, int | None]:
    """None for a partition whose leader does not answer."""
    found = _list_offsets(admin, tps, True)
    return {tp: None if future.exception() else future.result().offset for tp, future in found.items()}


def _list_offsets(admin: AdminClient, tps: list[TopicAndPartition], high: bool) -> dict[TopicAndPartition, Any]:
    # Under read_committed the answer would be the last stable offset, which an open transaction holds back.
    spec = OffsetSpec.latest() if high else OffsetSpec.earliest()  # type: ignore[no-untyped-call]
    request = {TopicPartition(*tp): spec for tp in tps}
    found = admin.list_offsets(request, isolation_level=IsolationLevel.READ_UNCOMMITTED, request_timeout=_TIMEOUT_S)
    return {(tp.topic, tp.partition): answered(future) for tp, future in found.items()}


class TopicReader:
    """A context manager. Each `read` sees everything that was committed before it began."""

    def __init__(self, kafka: KafkaSettings, admin: AdminClient) -> None:
        self.admin = admin
        self._consumer = new_consumer(kafka, "reader", fetch_wait_max_ms=20)
        self.ends: dict[int, int] = {}
        """For each partition, the offset from which a later read goes on."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._consumer.close()

    def read(
        self,
        topic: str,
        starts: Mapping[int, int] | None = None,
        partitions: list[int] | None = None,
        alive: Callable[[], object] = lambda: None,
        last: int | None = None,
    ) -> Iterator[Message]:
        """Yield each partition's messages in order, from `starts`, or its `last` offsets, or else the beginning."""
        try:
            if partitions is None:
                found = self.admin.list_topics(timeout=_TIMEOUT_S).topics.get(topic)
                if found is None:
                    raise SidecarError(
                        f"topic {topic} does not exist: check kafka.prefix, and that the sidecar has run"
                    )
                partitions = list(found.partitions)
            tps = [(topic, partition) for partition in partitions]
            self.ends = {tp[1]: end for tp, end in fetch_offsets(self.admin, tps).items()}
            firsts = {tp[1]: first for tp, first in fetch_offsets(self.admin, tps, high=False).items()}
        except KafkaException as failure:
            raise Stalled(f"cannot read topic {topic}: {failure.args[0].str()}") from None
        if last is not None:
            firsts = {partition: max(first, self.ends[partition] - last) for partition, first in firsts.items()}
        starts = firsts | dict(starts or {})
        left = {partition for partition, end in self.ends.items() if starts[partition] < end}
        self._consumer.assign([TopicPartition(topic, partition, starts[partition]) for partition in left])
        moved = time.monotonic()
        while left:
            alive()
            # To wait for many would let them gather without a bound on their bytes.
            messages = self._consumer.consume(500, 0) or self._consumer.consume(1, 0.02)
            if messages:
                moved = time.monotonic()
            elif time.monotonic() - moved > _STALL_S:
                raise Stalled(f"topic {topic} gave nothing for {_STALL_S} s before its end: is Kafka up?")
            for message in messages:
                error, partition, offset = message.error(), message.partition(), message.offset()
                if error and error.code() == KafkaError._AUTO_OFFSET_RESET:
                    raise SidecarError(f"topic {topic} no longer has the offset at which to go on: {error.str()}")
                if message.topic() != topic or partition not in left or partition is None or offset is None:
                    continue
                if error is None and offset < self.ends[partition]:
                    yield message
                if offset >= self.ends[partition] and (error is None or error.code() == KafkaError._PARTITION_EOF):
                    left.discard(partition)
        self._consumer.unassign()
