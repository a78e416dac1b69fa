"""Asks Kafka where every input ends, which is the only evidence that an input has been read up to now."""

import time
from dataclasses import dataclass

from confluent_kafka.admin import AdminClient

from sidecar.kafka.broker_clock import TOLERANCE_S, BrokerClock
from sidecar.kafka.reading import TopicAndPartition, fetch_end_offsets
from sidecar.kafka.topic_ids import Described, describe_topics, irreplaceable_topics, require_same_topics
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.runtime.live.meta import Meta, Version, native_topics
from sidecar.settings.kafka import KafkaSettings


@dataclass(frozen=True)
class EndOffsets:
    tick: int
    """The time before anything was asked, so whatever had reached Kafka by then lies below these offsets."""
    version: Version
    ends: dict[TopicAndPartition, int | None]
    """Every partition of the inputs and the log. None where the leader did not answer."""
    topic_ids: dict[str, str | None]
    """The id of each input topic that exists."""
    compacted: frozenset[str]
    """Input topics that are compacted, and may not be."""
    layout: tuple[int, dict[str, Described]]
    """It changes with the version, and when a topic comes, goes or gains partitions."""


def input_topics(kafka: KafkaSettings, version: Version) -> list[str]:
    return list(dict.fromkeys([*map(kafka.topic, NATIVE_TOPICS), *native_topics(version.follows), *version.topics]))


class EndOffsetPoller:
    def __init__(self, kafka: KafkaSettings, admin: AdminClient, meta: Meta) -> None:
        self._kafka, self._admin, self._meta = kafka, admin, meta
        self._broker_clock = BrokerClock(kafka)
        self._answered_s: float | None = None
        self.latest: EndOffsets | None = None
        self.compacted: frozenset[str] = frozenset()
        self.clock_offset_s: float | None = None
        """How far this machine's clock is ahead of the broker's, while that is too far to trust either."""

    @property
    def age_s(self) -> float:
        """Since Kafka last answered."""
        return float("inf") if self._answered_s is None else time.monotonic() - self._answered_s

    def run(self) -> None:
        """If Kafka cannot be reached this raises, and the last result then holds the clock."""
        broker_s, own_s, started_s = self._broker_clock.now_s(), time.time(), time.monotonic()
        self.clock_offset_s = own_s - broker_s if abs(own_s - broker_s) > TOLERANCE_S else None
        meta, version = self._meta, self._meta.versions[-1]
        inputs = input_topics(self._kafka, version)
        found = describe_topics(self._admin, [*inputs, *irreplaceable_topics(self._kafka)])
        require_same_topics(version.own_topic_ids, found)
        topic_ids = {topic: found[topic].topic_id for topic in inputs if topic in found}
        tps = [(meta.topic, 0), *((self._kafka.topic("log"), partition) for partition in range(version.partitions))]
        tps += [(topic, partition) for topic in topic_ids for partition in range(found[topic].partitions)]
        ends = fetch_end_offsets(self._admin, tps)
        if ends[meta.topic, 0] != meta.end:
            meta.refresh()
        self._answered_s = started_s
        # Under a newer version there may be inputs that were not asked about.
        if meta.versions[-1] is version and self.clock_offset_s is None:
            tick = 2 * int(min(broker_s, own_s) * 1e6) - 1
            self.latest = EndOffsets(tick, version, ends, topic_ids, self.compacted, (version.number, found))
