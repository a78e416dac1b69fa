"""Hands records to a running sidecar on an operator's behalf: control records, and records sent again."""

import urllib.error
import urllib.request
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import partial
from http.client import HTTPException
from typing import Any

import msgspec
from confluent_kafka import KafkaError, KafkaException, Message, Producer

from sidecar.errors import SidecarError
from sidecar.kafka.producing import FALLBACK_TOPIC, is_too_large, new_producer
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topic_ids import describe_topics
from sidecar.kafka.topics import TOPIC_OF_TYPE, connect, ensure_topics, input_topics
from sidecar.rules import ticks
from sidecar.rules.ledger import to_json
from sidecar.rules.records import FOR_EVERY_LEDGER, TYPE_NAMES, ControlRecord
from sidecar.runtime.http.routes import CONTROL_ROUTE
from sidecar.runtime.live.meta import Meta
from sidecar.settings import Settings
from sidecar.settings.http import HttpSettings
from sidecar.settings.kafka import KafkaSettings

_BATCH_BYTES = 2 << 20
_BATCH_RECORDS = 1000
_TIMEOUT_S = 60
_TOPIC_OF_TYPE = TOPIC_OF_TYPE | {TYPE_NAMES[kind]: "control" for kind in ControlRecord.__args__}
_SHARED = [TYPE_NAMES[kind] for kind in FOR_EVERY_LEDGER]


def submit(settings: Settings, records: Sequence[dict[str, Any] | bytes]) -> datetime:
    """Return once Kafka, or the embedded sidecar, has stored every native record. Sending one twice does no harm.

    Bytes are passed on as they are. Nothing for the control topic is stored before the other records are.
    The result is the time at which the last was recorded, which on Kafka is by the broker's clock.
    """
    by_topic: dict[str, list[bytes]] = {}
    for record in records:
        message = record if isinstance(record, bytes) else to_json(record)
        by_topic.setdefault(_topic_of(message), []).append(message)
    ordered = sorted(by_topic.items(), key=lambda item: item[0] == "control")
    batches = [(topic, batch) for topic, messages in ordered for batch in _batches(messages)]
    if settings.kafka.bootstrap:
        recorded = _produce(settings.kafka, batches)
        _share(settings.kafka, [one for one in by_topic.get("control", ()) if _type_of(one) in _SHARED])
        return recorded
    for _, batch in batches:
        _post(settings.http, batch)
    return datetime.now(UTC)


def _topic_of(message: bytes) -> str:
    return _TOPIC_OF_TYPE.get(_type_of(message), FALLBACK_TOPIC)


def _type_of(message: bytes) -> str:
    try:
        return str(msgspec.json.decode(message, type=dict).get("type"))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return ""


def _share(kafka: KafkaSettings, messages: list[bytes]) -> None:
    """Send these to the ledgers that this one was rebuilt from, whose workers may still be running."""
    if not messages:
        return
    admin = connect(kafka)
    with TopicReader(kafka, admin) as reader:
        meta = Meta(kafka, reader)
        if describe_topics(admin, [meta.topic]):
            meta.refresh()
    for prefix in meta.versions[-1].follows if meta.versions else ():
        _produce(kafka.model_copy(update={"prefix": prefix}), [("control", batch) for batch in _batches(messages)])


def _batches(messages: list[bytes]) -> Iterator[list[bytes]]:
    batch: list[bytes] = []
    size = 0
    for message in messages:
        if batch and (size + len(message) > _BATCH_BYTES or len(batch) == _BATCH_RECORDS):
            yield batch
            batch, size = [], 0
        batch.append(message)
        size += len(message)
    yield batch


def _produce(kafka: KafkaSettings, batches: list[tuple[str, list[bytes]]]) -> datetime:
    ensure_topics(connect(kafka), kafka, input_topics(kafka))
    producer = new_producer(kafka, _TIMEOUT_S)
    too_large: list[tuple[str, int]] = []
    stamps_ms = {0}
    for name, batch in batches:
        if name == "control" and too_large:
            break
        topic = kafka.topic(name)
        if refused := _send(producer, topic, batch, stamps_ms):
            alone = new_producer(kafka, _TIMEOUT_S, batching=False)
            too_large += [(topic, len(message)) for message in _send(alone, topic, refused, stamps_ms)]
    if too_large:
        topic, size = too_large[0]
        raise SidecarError(
            f"Kafka refused {len(too_large)} of the records for their size, the first with {size:,} bytes for {topic}, "
            "and took those sent with them: raise that topic's max.message.bytes, or leave them out"
        )
    return ticks.from_micros(1000 * max(stamps_ms))


def _send(producer: Producer, topic: str, messages: list[bytes], stamps_ms: set[int]) -> list[bytes]:
    """Return those that Kafka refused for size. The timestamps of the others are added to `stamps_ms`."""
    errors: dict[int, KafkaError | None] = {}

    def delivered(index: int, error: KafkaError | None, message: Message) -> None:
        errors[index] = error
        stamps_ms.add(message.timestamp()[1])

    for index, message in enumerate(messages):
        try:
            producer.produce(topic, message, on_delivery=partial(delivered, index))
        except KafkaException as refused:
            errors[index] = refused.args[0]
    producer.flush()
    failed = [(index, error) for index, error in sorted(errors.items()) if error is not None]
    for _, error in failed:
        if not is_too_large(error):
            raise SidecarError(f"Kafka did not take the records for {topic}: {error.str()}")
    return [messages[index] for index, _ in failed]


def _post(http: HttpSettings, batch: list[bytes]) -> None:
    request = urllib.request.Request(http.url + CONTROL_ROUTE, to_json(batch), {"Content-Type": "application/json"})
    if token := http.read_token():
        request.add_unredirected_header("Authorization", f"Bearer {token}")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        direct.open(request, timeout=_TIMEOUT_S).close()
    except urllib.error.HTTPError as error:
        answer = error.read(500).decode(errors="replace")
        raise SidecarError(f"the sidecar at {http.url} answered {error.code}: {answer}") from None
    except (OSError, HTTPException) as error:
        raise SidecarError(
            f"no Kafka is configured, and no embedded sidecar answers at {http.url} "
            f"({getattr(error, 'reason', error)}): start `sidecar run` with these settings"
        ) from None
