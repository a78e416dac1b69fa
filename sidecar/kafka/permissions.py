"""Asks Kafka whether these credentials may do what a worker does."""

from collections.abc import Iterator, Mapping
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Producer, TopicCollection
from confluent_kafka.admin import AclOperation, AdminClient  # type: ignore[attr-defined]

from sidecar.kafka.connection import client_config
from sidecar.kafka.findings import Finding, Level
from sidecar.kafka.reading import LIBRDKAFKA
from sidecar.settings import Settings
from sidecar.settings.kafka import KafkaSettings

_TIMEOUT_S = 15
_DENIED = (
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
)
_GROUPS = {"join": ("Read",), "intake": ("Read",), "reader": ("Describe",)}


def on_topics(admin: AdminClient, settings: Settings, names: list[str]) -> Iterator[Finding]:
    """The topics must exist."""
    log, mapped = settings.kafka.topic("log"), settings.input_topics()
    needed = {
        name: ("Read",) if name in mapped else ("Read", "Write", *(["Delete"] if name.startswith(log) else []))
        for name in names
    }
    if needed:
        answers = admin.describe_topics(
            TopicCollection(names), include_authorized_operations=True, request_timeout=_TIMEOUT_S
        )
        yield from _compare("topic", needed, answers)


def on_groups(admin: AdminClient, kafka: KafkaSettings) -> Iterator[Finding]:
    needed = {kafka.topic(name): operations for name, operations in _GROUPS.items()}
    answers = admin.describe_consumer_groups(
        list(needed), include_authorized_operations=True, request_timeout=_TIMEOUT_S
    )
    yield from _compare("group", needed, answers)


def on_transactions(kafka: KafkaSettings) -> Iterator[Finding]:
    """It takes an id that no partition has, so it fences no worker."""
    config = {"transactional.id": kafka.topic("join-check"), "transaction.timeout.ms": 45_000, "logger": LIBRDKAFKA}
    try:
        Producer({**client_config(kafka), **config}).init_transactions(_TIMEOUT_S)
    except KafkaException as failure:
        error = failure.args[0]
        remedy = (
            f"allow Write on the transactional ids that begin with {kafka.topic('')}"
            if error.code() in _DENIED
            else f"{error.str()}. Check that the cluster has as many brokers as transaction.state.log.* asks for"
        )
        yield Finding(Level.PROBLEM, f"cannot begin a transaction: {remedy}")


def _compare(kind: str, needed: Mapping[str, tuple[str, ...]], answers: Mapping[str, Any]) -> Iterator[Finding]:
    untold = []
    for name, operations in needed.items():
        error = answers[name].exception()
        if error and error.args[0].code() not in _DENIED:
            yield Finding(Level.UNCHECKED, f"the permissions on {kind} {name}: {error.args[0].str()}")
        elif not error and not answers[name].result().authorized_operations:
            untold.append(name)
        else:
            allowed = [] if error else answers[name].result().authorized_operations
            if lacking := [one for one in operations if AclOperation[one.upper()] not in allowed]:
                yield Finding(Level.PROBLEM, f"allow {' and '.join(lacking)} on {kind} {name}")
    if untold:
        yield Finding(Level.UNCHECKED, f"the cluster does not tell the permissions on {kind} {', '.join(untold)}")
