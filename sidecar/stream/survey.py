"""Asks Kafka where every input ends, which is the only evidence that an input has been read up to now."""

import time
from dataclasses import dataclass

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from sidecar.rules.records import NATIVE_TOPICS
from sidecar.settings.kafka import KafkaSettings
from sidecar.stream.meta import Meta, Version
from sidecar.stream.reading import Place, high_watermarks

_NOT_THERE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)


@dataclass(frozen=True)
class Survey:
    time_us: int
    """Noted before anything was asked, so whatever reached Kafka by then lies below the ends."""
    version: Version
    ends: dict[Place, int | None]
    """Every partition of the inputs and the log. None where the leader did not answer."""
    absent: tuple[str, ...]
    """Input topics that Kafka does not have."""


def input_topics(kafka: KafkaSettings, version: Version) -> list[str]:
    return list(dict.fromkeys([*map(kafka.topic, NATIVE_TOPICS), *version.topics]))


class Surveyor:
    def __init__(self, kafka: KafkaSettings, admin: AdminClient, meta: Meta) -> None:
        self._kafka, self._admin, self._meta = kafka, admin, meta
        self.latest: Survey | None = None

    @property
    def age_s(self) -> float:
        return time.time() - self.latest.time_us / 1e6 if self.latest else float("inf")

    def run(self) -> None:
        """Raises if Kafka cannot be reached, and the last survey then holds the clock."""
        now_us, meta = time.time_ns() // 1000, self._meta
        version = meta.versions[-1]
        places, absent = [(meta.topic, 0)], []
        places += [(self._kafka.topic("log"), partition) for partition in range(version.partitions)]
        topics = TopicCollection(input_topics(self._kafka, version))
        for topic, future in self._admin.describe_topics(topics, request_timeout=5).items():
            try:
                places += [(topic, partition.id) for partition in future.result().partitions]
            except KafkaException as error:
                if error.args[0].code() not in _NOT_THERE:
                    raise
                absent.append(topic)
        ends = high_watermarks(self._admin, places)
        if ends[meta.topic, 0] != meta.end:
            meta.refresh()
        if meta.versions[-1] is version:  # Otherwise there may be inputs that were not asked about.
            self.latest = Survey(now_us, version, ends, tuple(absent))
