"""Stages a load on Kafka, and commits it through the control topic."""

from collections.abc import Iterable

import msgspec
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError, require_format
from sidecar.join.loads import Commit
from sidecar.join.store import FORMAT
from sidecar.kafka.producing import new_producer
from sidecar.kafka.reading import fetch_offsets
from sidecar.rules.messages import Item
from sidecar.runtime.loads.blocks import Packer
from sidecar.settings.kafka import KafkaSettings

_TIMEOUT_S = 120
_IN_FLIGHT = 16
_COMMIT = b'{"type":"load",'


def stage(kafka: KafkaSettings, admin: AdminClient, packer: Packer, items: Iterable[Item]) -> Commit:
    """Other loads may be staged at the same time, so each block has the id of its load as its key."""
    tp = (kafka.topic("loads"), 0)
    try:
        start = fetch_offsets(admin, [tp])[tp]
        _send(new_producer(kafka, _TIMEOUT_S, message_bytes=8 << 20), tp[0], packer.id, packer.pack(items))
        return packer.commit(start, fetch_offsets(admin, [tp])[tp])
    except KafkaException as error:
        raise SidecarError(
            f"nothing was loaded, since topic {tp[0]} cannot be written: {error.args[0].str()}"
        ) from None


def send_commit(kafka: KafkaSettings, commit: Commit) -> None:
    topic = kafka.topic("control")
    try:
        _send(new_producer(kafka, _TIMEOUT_S), topic, commit.id, [msgspec.json.encode(commit)])
    except KafkaException as error:
        raise SidecarError(f"Kafka did not confirm the load in {topic} ({error.args[0].str()}): run it again") from None


def commit_in(value: bytes | None) -> Commit | None:
    """The commit that a message of the control topic is, if it is one."""
    if not value or not value.startswith(_COMMIT):
        return None
    try:
        commit = msgspec.json.decode(value, type=Commit)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    require_format("a load", commit.format, FORMAT)
    return commit


def _send(producer: Producer, topic: str, key: str, values: Iterable[bytes]) -> None:
    errors: list[KafkaError] = []

    def delivered(error: KafkaError | None, _: object) -> None:
        if error is not None:
            errors.append(error)

    for value in values:
        producer.produce(topic, value, key, 0, on_delivery=delivered)
        while len(producer) > _IN_FLIGHT:
            producer.poll(0.1)
        if errors:
            producer.purge()
            break
    producer.flush()
    if errors:
        raise KafkaException(errors[0])
