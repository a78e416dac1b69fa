"""Tells a topic from another of the same name. An offset means nothing in a topic that was deleted and made again."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.rules.ledger import STREAMS
from sidecar.settings.kafka import KafkaSettings

NOT_THERE = (KafkaError.UNKNOWN_TOPIC_OR_PART, KafkaError.TOPIC_AUTHORIZATION_FAILED)
_NO_ID = "A" * 22
"""What a broker that has no topic ids gives: zero, in base64."""


class Described(NamedTuple):
    topic_id: str | None
    partitions: int


def describe_topics(admin: AdminClient, topics: Iterable[str]) -> dict[str, Described]:
    """Those that do not exist, or may not be described, are left out."""
    found = {}
    for topic, future in admin.describe_topics(TopicCollection(list(topics)), request_timeout=5).items():
        try:
            description = future.result()
        except KafkaException as error:
            if error.args[0].code() not in NOT_THERE:
                raise
        else:
            topic_id = str(description.topic_id)
            found[topic] = Described(None if topic_id == _NO_ID else topic_id, len(description.partitions))
    return found


def irreplaceable_topics(kafka: KafkaSettings) -> list[str]:
    """Our own topics that hold what cannot be made again."""
    return [kafka.topic(name) for name in ("meta", "log", "changelog", *STREAMS)]


def require_same_topics(known: Mapping[str, str | None], found: Mapping[str, Described]) -> None:
    for topic, topic_id in known.items():
        if topic_id and topic in found and found[topic].topic_id not in (None, topic_id):
            raise replaced(topic)


def replaced(topic: str) -> SidecarError:
    return SidecarError(
        f"topic {topic} was deleted and made again, so the ledger has lost what it held, and going on would give wrong "
        "labels or figures: start a new ledger under another kafka.prefix, with `sidecar rebuild --to-prefix` from an "
        "archive, or with `sidecar load`"
    )
