"""The topics: what each must be like, creating them, and saying exactly what is missing."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic  # type: ignore[attr-defined]

from sidecar.errors import SidecarError
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.settings.kafka import KafkaSettings
from sidecar.stream.reading import watermarks

_DAY_MS = 86_400_000
TOMBSTONE_MS = 7 * _DAY_MS
"""How long the changelog keeps a deletion. A copy of the state that is older cannot be brought up to date."""
MAX_MESSAGE_BYTES = 16 << 20
_LARGE = {"max.message.bytes": str(MAX_MESSAGE_BYTES)}
_FOREVER = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"} | _LARGE
_COMPACT = {"cleanup.policy": "compact", "segment.ms": str(_DAY_MS)} | _LARGE
BROKER_TIME = {"message.timestamp.type": "LogAppendTime"}
_TIMEOUT_S = 10

TOPIC_OF_TYPE = {
    "recommendation": "recommendations",
    "decision": "decisions",
    "action": "actions",
    "outcome": "outcomes",
    "heartbeat": "outcomes",
    "outage": "outcomes",
    "policy": "policies",
    "erasure": "control",
    "resolution": "control",
}


@dataclass(frozen=True)
class Topic:
    name: str
    partitions: int
    config: dict[str, str]
    exact: bool = False
    """The sidecar chooses the partition of each message, so the count must match."""


def input_topics(kafka: KafkaSettings) -> list[Topic]:
    config = {"retention.ms": str(30 * _DAY_MS), "max.message.bytes": str(2 << 20)} | BROKER_TIME
    single = ("policies", "control")
    return [Topic(kafka.topic(name), 1 if name in single else kafka.partitions, config) for name in NATIVE_TOPICS]


def own_topics(kafka: KafkaSettings) -> list[Topic]:
    count, name = kafka.partitions, kafka.topic
    return [
        # The join deletes what it has processed. Expiry by age could take what it has not.
        Topic(name("log"), count, _FOREVER | {"segment.bytes": str(128 << 20), "segment.ms": str(_DAY_MS)}, True),
        Topic(name("changelog"), count, _COMPACT | {"delete.retention.ms": str(TOMBSTONE_MS)}, True),
        Topic(name("meta"), 1, _COMPACT, True),
        Topic(name("clock"), 1, _COMPACT | {"segment.ms": str(600_000)} | BROKER_TIME, True),
        Topic(name("labels"), count, _FOREVER, True),
        Topic(name("training"), count, _COMPACT | {"delete.retention.ms": str(30 * _DAY_MS)}, True),
        Topic(name("quarantine"), count, _FOREVER, True),
        Topic(name("journal"), 1, _FOREVER, True),
    ]


class _LastError(logging.Handler):
    """librdkafka says why it cannot connect only in its log."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno <= logging.ERROR:
            self.text = record.getMessage().rpartition("]: ")[2]


def connect(kafka: KafkaSettings) -> AdminClient:
    """Return an admin client that has reached the cluster, or say in one line why it could not."""
    if not kafka.bootstrap:
        raise SidecarError("no Kafka is configured: set kafka.bootstrap, or SIDECAR_KAFKA__BOOTSTRAP")
    logger, last = logging.Logger("kafka-admin"), _LastError()
    logger.addHandler(last)
    admin = None
    try:
        admin = AdminClient(dict(kafka.client_config()), logger=logger)
        admin.list_topics(timeout=_TIMEOUT_S)
    except KafkaException as error:
        if admin is not None:
            admin.poll(0)
        raise SidecarError(f"cannot reach Kafka at {kafka.bootstrap}: {last.text or error.args[0].str()}") from None
    return admin


def ensure_topics(admin: AdminClient, kafka: KafkaSettings, topics: list[Topic]) -> None:
    """Create what is missing, if allowed, and refuse what would lose data."""
    existing = admin.list_topics(timeout=_TIMEOUT_S).topics
    if missing := [topic for topic in topics if topic.name not in existing]:
        _create(admin, kafka, missing)
        _await_leaders(admin, missing)
    ours = [topic for topic in topics if topic.exact and topic.name in existing and not existing[topic.name].error]
    for topic in ours:
        if (found := len(existing[topic.name].partitions)) != topic.partitions:
            raise SidecarError(
                f"topic {topic.name} has {found} partitions, and {topic.partitions} are expected: "
                "kafka.partitions cannot change once the topics exist"
            )
    if ours:
        _check_cleanup(admin, ours)


def _create(admin: AdminClient, kafka: KafkaSettings, topics: list[Topic]) -> None:
    why = "kafka.create_topics is false"
    if kafka.create_topics:
        wanted = [NewTopic(t.name, t.partitions, kafka.replication or -1, config=t.config) for t in topics]
        failed = {}
        for name, future in admin.create_topics(wanted, request_timeout=60, operation_timeout=50).items():
            error: Any = future.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                failed[name] = why = error.args[0].str()
        topics = [topic for topic in topics if topic.name in failed]
    if topics:
        commands = [
            f"--topic {t.name} --partitions {t.partitions} "
            + " ".join(f"--config {k}={v}" for k, v in t.config.items())
            for t in topics
        ]
        raise SidecarError(f"topics are missing ({why}). Run kafka-topics --create with: " + "; ".join(commands))


def _await_leaders(admin: AdminClient, topics: list[Topic]) -> None:
    """Brokers learn of a topic some time after the controller has answered."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        known = admin.list_topics(timeout=_TIMEOUT_S).topics
        if all(topic.name in known and known[topic.name].partitions for topic in topics):
            break
        time.sleep(0.1)
    watermarks(admin, [(topic.name, 0) for topic in topics])


def _check_cleanup(admin: AdminClient, topics: list[Topic]) -> None:
    resources = {ConfigResource("topic", topic.name): topic for topic in topics}
    for resource, future in admin.describe_configs(list(resources), request_timeout=_TIMEOUT_S).items():
        if future.exception():  # Reading a topic's settings takes a permission that is not otherwise needed.
            continue
        topic, found = resources[resource], {key: entry.value for key, entry in future.result().items()}
        vital = ["cleanup.policy", *(["retention.ms", "retention.bytes"] if topic.name.endswith(".log") else [])]
        for key in vital:
            if found[key] != topic.config[key]:
                raise SidecarError(
                    f"topic {topic.name} has {key}={found[key]}, which loses data: set {topic.config[key]}"
                )
        if int(found["delete.retention.ms"]) < (least := int(topic.config.get("delete.retention.ms", 0))):
            raise SidecarError(f"topic {topic.name} drops tombstones too soon: set delete.retention.ms={least}")
