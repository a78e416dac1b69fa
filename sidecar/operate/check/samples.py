"""Where `sidecar check` gets its sample messages. Each source gives the records of one message at a time."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from sidecar.errors import SidecarError
from sidecar.intake.files import read_messages
from sidecar.intake.left_out import Tally
from sidecar.intake.reader import Headers, Reader
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import headers_of
from sidecar.kafka.topics import connect
from sidecar.parsing.faults import Unavailable
from sidecar.rules import limits
from sidecar.rules.messages import Arrival, Item
from sidecar.rules.records import Origin
from sidecar.settings import Settings

Messages = Iterator[list[Item]]
_WAIT_S = 15


def from_file(settings: Settings, file: Path, name: str | None, tally: Tally) -> Messages:
    return read_messages(settings, file, name, int, tally)


def from_message(
    settings: Settings, file: Path, name: str | None, key: str | None, headers: Headers, tally: Tally
) -> Messages:
    """Read a file as one message. A saved sample may be old, so its records are never refused as `too_late`."""
    try:
        with file.open("rb") as stream:
            value = stream.read(limits.DECOMPRESSED_BYTES + 1)
        reader, origin = Reader(settings, [name] if name else (), tally=tally), Origin(ascii(str(file))[1:-1], -1, 1)
        items = reader.read(value, origin, datetime.now(UTC), os.fsencode(key) if key else None, headers)
    except (OSError, Unavailable) as error:
        raise SidecarError(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
    for item in items:
        if isinstance(item, Arrival):
            item.recorded = min(item.recorded, item.record.event_time)
    yield items


def from_topics(settings: Settings, count: int, tally: Tally) -> Iterator[tuple[str, str, Messages]]:
    """Read the latest messages of each input's topic. No group is joined and no offset is committed."""
    if not settings.input_topics():
        raise SidecarError("--sample reads the topics of [inputs], and no input has a topic")
    if not settings.kafka.bootstrap:
        raise SidecarError("--sample needs kafka.bootstrap")
    connect(settings.kafka)
    for topic, names in settings.input_topics().items():
        messages = _latest(settings, topic, count)
        for name in names:
            yield topic, name, _read(Reader(settings, [name], tally=tally), topic, messages)


def _read(reader: Reader, topic: str, messages: list[Message]) -> Messages:
    for message in messages:
        origin = Origin(topic, message.partition() or 0, message.offset() or 0)
        recorded = datetime.fromtimestamp(min(max(message.timestamp()[1], 0) / 1000, time.time()), UTC)
        headers = headers_of(message, reader.header_names)
        try:
            yield reader.read(message.value(), origin, recorded, message.key(), headers)
        except Unavailable as error:
            raise SidecarError(str(error)) from None


def _latest(settings: Settings, topic: str, count: int) -> list[Message]:
    options = {"group.id": settings.kafka.topic("check"), "enable.auto.commit": False, "enable.partition.eof": True}
    messages: list[Message] = []
    try:
        with closing(Consumer(client_config(settings.kafka) | options)) as consumer:
            found = consumer.list_topics(timeout=_WAIT_S).topics.get(topic)
            if found is None or found.error:
                raise SidecarError(f"the topic {topic} does not exist, or these credentials may not read it")
            starts = []
            for number in found.partitions:
                low, high = consumer.get_watermark_offsets(TopicPartition(topic, number), _WAIT_S)
                starts.append(TopicPartition(topic, number, max(low, high - 2 * count)))  # Commit markers take offsets.
            consumer.assign(starts)
            unfinished = set(found.partitions)
            while unfinished and len(messages) < 2 * count * len(starts):
                if (message := consumer.poll(_WAIT_S)) is None:
                    raise SidecarError(f"cannot read the topic {topic}: Kafka did not answer in {_WAIT_S} s")
                if (error := message.error()) is None:
                    messages.append(message)
                elif error.code() == KafkaError._PARTITION_EOF:
                    unfinished.discard(message.partition())
                else:
                    raise KafkaException(error)
    except KafkaException as error:
        raise SidecarError(f"cannot read the topic {topic}: {error.args[0].str()}") from None
    return sorted(messages, key=lambda message: message.timestamp()[1])[-count:]
