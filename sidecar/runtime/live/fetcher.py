"""Fetches from input partitions into their buffers, within a bound on the bytes that they decode to."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from sidecar.kafka.input_problems import InputProblem
from sidecar.kafka.reading import TopicAndPartition, new_consumer
from sidecar.runtime.live.input_partition import InputPartition
from sidecar.settings.kafka import KafkaSettings

_FETCH_BYTES = 48 << 10
"""Over all partitions, as compressed. The client expands a whole response at once, and zstd can give 5,000 to 1."""
_QUEUED_KB, _LEAST_QUEUED_KB = 9 << 10, 1 << 10
"""How much the client may fetch ahead, which bounds a batch under a backlog. It is divided among the partitions."""
_AT_ONCE = 8000
_LOW, _HIGH = 1800, 6000
_HIGH_BYTES = 2 << 20
_RETRY_S = 5.0
_MIRROR_S, _MIRROR_AGAIN_S = 5.0, 600.0
"""How often offsets are committed if they have moved, and if not. Kafka forgets those that are never committed."""
_SEEN_BY_THE_POLLER = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION, KafkaError._UNKNOWN_TOPIC)
_WORTH_RETRYING = (InputProblem.FORBIDDEN, InputProblem.NO_ANSWER)
"""The client reports such an error only once, so these are assigned afresh now and then."""


class Fetcher:
    def __init__(self, kafka: KafkaSettings, partitions: Mapping[TopicAndPartition, InputPartition]) -> None:
        """`partitions` may change. Call `release` before one leaves it."""
        self._kafka, self._partitions = kafka, partitions
        self._consumer = self._connect()
        self._retried_s = time.monotonic()
        self._mirrored: dict[TopicAndPartition, int] = {}
        self._mirrored_s = 0.0

    def _connect(self) -> Consumer:
        fetch_bytes = max(4 << 10, _FETCH_BYTES // self._kafka.partitions)
        # A fetch returns as soon as there is a record, so the wait only sets how often an idle one is repeated.
        wait_ms = min(max(100, 16 * self._kafka.partitions), 500)
        queued_kb = max(_LEAST_QUEUED_KB, _QUEUED_KB // self._kafka.partitions)
        return new_consumer(
            self._kafka, "intake", fetch_bytes, queued_max_messages_kbytes=queued_kb, fetch_wait_max_ms=wait_ms
        )

    def reconnect(self) -> None:
        """Forget what the client knows of a topic that has been replaced."""
        self._consumer.close()
        self._consumer = self._connect()
        for one in self._partitions.values():
            one.assigned = False

    def fetch(self, wait_s: float) -> None:
        if retry := time.monotonic() - self._retried_s > _RETRY_S:
            self._retried_s = time.monotonic()
        for one in self._partitions.values():
            is_full = len(one.messages) > _HIGH or one.bytes > _HIGH_BYTES
            if is_full or one.is_lost or (retry and one.assigned and one.problem in _WORTH_RETRYING):
                self.release(one)
            elif not one.assigned and len(one.messages) < 2 * _LOW and one.bytes < _HIGH_BYTES // 2:
                offset = one.fetched if one.located else OFFSET_BEGINNING
                self._consumer.incremental_assign([TopicPartition(one.position.topic, one.position.partition, offset)])
                one.assigned = True
        time.sleep(wait_s)  # To wait inside `consume` would let it gather without bound.
        if any(one.assigned and len(one.messages) < _LOW for one in self._partitions.values()):
            self._take(self._consumer.consume(_AT_ONCE, 0))

    def release(self, one: InputPartition) -> None:
        if one.assigned:
            self._consumer.incremental_unassign([TopicPartition(one.position.topic, one.position.partition)])
            one.assigned = False

    def _take(self, messages: list[Any]) -> None:
        partitions, now_ms = self._partitions, time.time_ns() // 1_000_000
        for message in messages:
            one, error = partitions.get((message.topic(), message.partition())), message.error()
            if error is None:
                if one:
                    one.add(message, now_ms)
            elif error.code() == KafkaError._PARTITION_EOF:
                if one:
                    one.reach_stable_end(message.offset())
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                if one and not one.located:  # The start moved on while it was being looked up.
                    self.release(one)
                elif one and not one.is_lost:
                    one.fault = InputProblem.EXPIRED
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                for (topic, _), its_own in partitions.items():
                    if topic == message.topic() and its_own.fault is None:
                        its_own.fault = InputProblem.FORBIDDEN
            elif error.code() not in _SEEN_BY_THE_POLLER:
                raise KafkaException(error)

    def mirror_offsets(self) -> None:
        """For lag tools only. The offsets that count are in the checkpoint."""
        if (waited_s := time.monotonic() - self._mirrored_s) < _MIRROR_S:
            return
        offsets = {tp: one.position.offset or 0 for tp, one in self._partitions.items() if not one.fault}
        if offsets and (offsets != self._mirrored or waited_s > _MIRROR_AGAIN_S):
            self._mirrored, self._mirrored_s = offsets, time.monotonic()
            with suppress(KafkaException):
                self._consumer.commit(
                    offsets=[TopicPartition(*tp, at) for tp, at in offsets.items()], asynchronous=True
                )

    def close(self) -> None:
        self._consumer.close()
