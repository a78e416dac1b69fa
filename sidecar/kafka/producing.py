"""Writes to the native topics, and says how everything that is written is compressed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from confluent_kafka import KafkaError, KafkaException, Producer

from sidecar.errors import SidecarError
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA
from sidecar.settings.kafka import KafkaSettings

FALLBACK_TOPIC = "decisions"
"""For a message whose type is not known. Any native topic takes any type of record."""
_ZSTD_LEVEL = 1
_TRIAL_TIMEOUT_S = 30
_CODEC_REFUSED = (KafkaError.UNSUPPORTED_COMPRESSION_TYPE, KafkaError.UNSUPPORTED_FOR_MESSAGE_FORMAT)


def compression_config(kafka: KafkaSettings) -> dict[str, str | int]:
    return {
        "compression.type": kafka.compression,
        "compression.level": _ZSTD_LEVEL if kafka.compression == "zstd" else -1,
    }


@contextmanager
def explaining_refused_codec(kafka: KafkaSettings) -> Iterator[None]:
    """No retry can mend a write that failed because of its compression, so that becomes a `SidecarError`."""
    try:
        yield
    except KafkaException as failure:
        if failure.args[0].code() not in _CODEC_REFUSED:
            raise
        raise SidecarError(
            f'Kafka refuses what is written with kafka.compression = "{kafka.compression}" ({failure.args[0].str()}): '
            'set it to a codec that the cluster takes, such as "gzip" or "none"'
        ) from None


def try_codec(kafka: KafkaSettings, topic: str, key: bytes) -> None:
    """Write one compressed tombstone, and raise if Kafka refuses it."""
    producer = new_producer(kafka, _TRIAL_TIMEOUT_S)
    errors: list[KafkaError | None] = []
    # librdkafka sends a batch as it is unless compressing makes it smaller.
    producer.produce(topic, None, key, 0, headers={"padding": bytes(2048)}, on_delivery=lambda e, _: errors.append(e))
    producer.flush()
    with explaining_refused_codec(kafka):
        if errors[0]:
            raise KafkaException(errors[0])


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
        "linger.ms": 2,
        "batch.num.messages": 10_000 if batching else 1,
        "allow.auto.create.topics": False,
        "reconnect.backoff.max.ms": 1000,
        "logger": LIBRDKAFKA,
        "error_cb": on_error,
    }
    try:
        return Producer({**client_config(kafka), **compression_config(kafka), **fixed})
    except KafkaException as error:
        raise SidecarError(f"kafka: {error.args[0].str()}") from None
