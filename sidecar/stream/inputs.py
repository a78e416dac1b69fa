"""The intake of one partition: reads its share of the input topics, roughly in time order, and routes the records."""

import logging
import time
from collections import defaultdict
from contextlib import suppress
from datetime import datetime
from operator import itemgetter
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition
from xxhash import xxh3_64_intdigest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader, Unavailable
from sidecar.join.routing import Letter, encode_message, key_of, partition_of
from sidecar.rules import admission, ticks
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import NATIVE_TOPICS, Erasure, Origin, Policy, Resolution
from sidecar.settings import Settings
from sidecar.stream.checkpoint import InputPosition
from sidecar.stream.input_partition import InputPartition
from sidecar.stream.reading import Place, new_consumer
from sidecar.stream.survey import Survey, input_topics

_log = logging.getLogger(__name__)
_FETCH = 3000
_LOW, _HIGH = 700, 3000
_HIGH_BYTES = 4 << 20
_FORWARD = 800
"""At most, from one input partition in one batch."""
_SPECIAL = frozenset([Policy, Erasure, Resolution])
_Routed = dict[int, list[tuple[datetime, Letter]]]


class Inputs:
    def __init__(self, settings: Settings, partition: int, positions: list[InputPosition], read: int) -> None:
        self._kafka = kafka = settings.kafka
        self._partition = partition
        self._sources: dict[str, str | int] = {kafka.topic(name): at for at, name in enumerate(NATIVE_TOPICS)}
        self._readers = dict.fromkeys(self._sources, Reader(settings))
        self._readers |= {topic: Reader(settings, names) for topic, names in settings.input_topics().items()}
        self._mapped = set(settings.input_topics())
        self._positions = {(position.topic, position.partition): position for position in positions}
        self._consumer = new_consumer(
            kafka, "intake", max_partition_fetch_bytes=256 << 10, queued_max_messages_kbytes=1024
        )
        self._survey: Survey | None = None
        self._unreadable: list[str] = []
        self.active: dict[Place, InputPartition] = {}
        self.read = read
        """Every record of these inputs up to this tick has been forwarded."""

    @property
    def positions(self) -> list[InputPosition]:
        """Those of removed inputs too, which go on from there if they are added again."""
        return list(self._positions.values())

    @property
    def unreadable(self) -> list[str]:
        """Topics that hold the clock because they are absent, or newer settings than this worker's map them."""
        return self._unreadable

    def follow(self, survey: Survey) -> None:
        if survey is self._survey:
            return
        self._survey, topics = survey, input_topics(self._kafka, survey.version)
        unreadable = [topic for topic in topics if topic in survey.absent or topic not in self._readers]
        if unreadable and unreadable != self._unreadable and self._partition == 0:
            _log.warning("inputs that are absent or unmapped hold the clock", extra={"topics": unreadable})
        self._unreadable = unreadable
        for place in [place for place in self.active if place[0] not in topics]:
            self._assign(place, self.active.pop(place), False)
        for place, end in survey.ends.items():
            if place[0] in topics and place[0] in self._readers and self._owner(*place) == self._partition:
                if place not in self.active:
                    position = self._positions.setdefault(place, InputPosition(*place, None))
                    position.read = max(position.read, self.read)
                    self.active[place] = InputPartition(position)
                if end is not None:
                    self.active[place].aim(2 * survey.time_us + 1, end)

    def _owner(self, topic: str, partition: int) -> int:
        """Native topics keyed alike meet in one intake, so that a decision's records travel together."""
        spread = 0 if topic in self._sources else xxh3_64_intdigest(topic.encode())
        return (spread + partition) % self._kafka.partitions

    def fetch(self, timeout_s: float) -> None:
        for place, one in self.active.items():
            if one.assigned and (len(one.messages) > _HIGH or one.bytes > _HIGH_BYTES):
                self._assign(place, one, False)
            elif not one.assigned and len(one.messages) < 2 * _LOW and one.bytes < _HIGH_BYTES // 2:
                self._assign(place, one, True)
        if any(one.assigned and len(one.messages) < _LOW for one in self.active.values()):
            self._take(self._consumer.consume(_FETCH, timeout_s))
        else:
            time.sleep(timeout_s)

    def _assign(self, place: Place, one: InputPartition, wanted: bool) -> None:
        if wanted:
            self._consumer.incremental_assign(
                [TopicPartition(*place, one.fetched if one.located else OFFSET_BEGINNING)]
            )
        elif one.assigned:
            self._consumer.incremental_unassign([TopicPartition(*place)])
        one.assigned = wanted

    def _take(self, messages: list[Any]) -> None:
        active, now_ms = self.active, time.time_ns() // 1_000_000
        for message in messages:
            one, error = active.get((message.topic(), message.partition())), message.error()
            if error is None:
                if one and (offset := message.offset()) >= one.fetched:
                    one.fetched, one.located = offset + 1, True
                    one.messages.append(message)
                    stamp = message.timestamp()[1]
                    one.times_ms.append(stamp if stamp >= 0 else now_ms)
                    one.bytes += len(message)
            elif error.code() == KafkaError._PARTITION_EOF:
                if one:
                    one.fetched, one.located = max(one.fetched, message.offset()), True
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise SidecarError(
                    f"topic {message.topic()} partition {message.partition()} no longer has the offset at which to "
                    f"go on, so records were lost to retention or the topic was replaced: {error.str()}"
                )
            elif error.code() not in (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError._UNKNOWN_PARTITION):
                raise KafkaException(error)

    def forward(self, clock: int) -> dict[int, list[Letter]]:
        """Take the next records, by the partition that each is for, and move `read`."""
        if self._survey is None:
            return {}
        routed: _Routed = defaultdict(list)
        surveyed, now_ms = 2 * self._survey.time_us + 1, time.time_ns() // 1_000_000
        inputs = list(self.active.values())
        for one in inputs:
            one.update_mark(surveyed, now_ms)
        free = [one for one in inputs if not one.is_too_far_ahead(clock)]
        horizons = [one.horizon_ms(now_ms) for one in free]
        horizons += [max(one.times_ms[:_FORWARD]) for one in free if len(one.times_ms) > _FORWARD]
        horizon = min(horizons, default=now_ms)
        for one in free:
            one.forwarded(self._route(one, horizon, now_ms, routed), now_ms)
            one.update_mark(surveyed, now_ms)
        if not self._unreadable:
            self.read = max(self.read, min([one.position.read for one in inputs], default=surveyed))
        return {to: [letter for _, letter in sorted(timed, key=itemgetter(0))] for to, timed in routed.items()}

    def _route(self, one: InputPartition, horizon_ms: int, now_ms: int, routed: _Routed) -> int:
        topic, partition = one.position.topic, one.position.partition
        read, source, mapped = self._readers[topic].read, self._sources.get(topic, topic), topic in self._mapped
        earliest_us, partitions = one.position.read // 2 + 1, self._kafka.partitions
        count, last_ms, recorded = 0, None, ticks.EPOCH
        for message, time_ms in zip(one.messages[:_FORWARD], one.times_ms, strict=False):
            if time_ms != last_ms:
                if horizon_ms < time_ms <= now_ms:
                    break
                last_ms, recorded = time_ms, ticks.from_micros(max(min(time_ms, now_ms) * 1000, earliest_us))
            origin = Origin(source, partition, message.offset())
            try:
                if mapped:
                    items = read(message.value(), origin, recorded, message.key(), message.headers())
                else:
                    items = read(message.value(), origin, recorded)
            except Unavailable as error:
                _log.warning("an input waits", extra={"topic": topic, "cause": str(error)})
                time.sleep(1)
                break
            count += 1
            for item in items:
                if type(item) is Refusal or type(item.record) in _SPECIAL:
                    self._route_special(item, topic, routed)
                else:
                    key = key_of(item)
                    routed[partition_of(key, partitions)].append((item.recorded, (key, encode_message(item))))
        return count

    def _route_special(self, item: Arrival | Refusal, topic: str, routed: _Routed) -> None:
        kafka, control = self._kafka, self._kafka.topic("control")
        everywhere = isinstance(item, Arrival) and isinstance(item.record, Policy)
        if isinstance(item, Arrival) and not everywhere and topic != control:
            item = admission.refusal(item, "invalid", f"A record of this type is taken only from topic {control}.")
        key = key_of(item)
        owner = partition_of(key, kafka.partitions) if key else self._partition
        for partition in range(kafka.partitions) if everywhere else [owner]:
            routed[partition].append((item.recorded, (key, encode_message(item))))

    def mirror_offsets(self) -> None:
        """For lag tools only. The offsets that count are in the checkpoint."""
        offsets = [TopicPartition(*place, one.position.offset or 0) for place, one in self.active.items()]
        if offsets:
            with suppress(KafkaException):
                self._consumer.commit(offsets=offsets, asynchronous=True)

    def close(self) -> None:
        self._consumer.close()
