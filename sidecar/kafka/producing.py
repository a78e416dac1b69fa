"""Writes to the native topics."""

from collections.abc import Callable

from confluent_kafka import KafkaError, KafkaException, Producer

from sidecar.errors import SidecarError
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA
from sidecar.settings.kafka import KafkaSettings

FALLBACK_TOPIC = "decisions"
"""For a message whose type is not known. Any native topic takes any type of record."""


def is_too_large(error: KafkaError) -> bool:
    """Kafka refuses a whole batch for its size, so only a producer without `batching` can tell which record it was."""
    return error.code() in (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)


def new_producer(
    kafka: KafkaSettings,
    timeout_s: float,
    on_error: Callable[[KafkaError], None] = lambda _: None,
    *,
    batching: bool = True,
    message_bytes: int = 2 << 20,
) -> Producer:
    """A delivery is reported as made only once every in-sync replica has it, and as failed after `timeout_s`."""
    fixed = {
        "enable.idempotence": True,
        "acks": "all",
        "message.timeout.ms": int(timeout_s * 1000),
        "message.max.bytes": message_bytes,
        "queue.buffering.max.messages": 0,  # Callers bound what they have in flight.
        "compression.type": "lz4",
        "linger.ms": 2,
        "batch.num.messages": 10_000 if batching else 1,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": LIBRDKAFKA,
        "error_cb": on_error,
    }
    try:
        return Producer({**client_config(kafka), **fixed})
    except KafkaException as error:
        raise SidecarError(f"kafka: {error.args[0].str()}") from None
