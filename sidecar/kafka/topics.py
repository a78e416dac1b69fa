"""The topics: what each must be like, creating them, and saying exactly what is missing."""

import logging
import time
from dataclasses import dataclass, field, replace

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic  # type: ignore[attr-defined]

from sidecar.errors import SidecarError
from sidecar.kafka import requirements as needs
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import fetch_offsets
from sidecar.kafka.requirements import DAY_MS, Requirement
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.settings.kafka import KafkaSettings

TOMBSTONE_MS = DAY_MS
"""How long the changelog keeps a deletion, at least. A copy of the state that is older cannot be brought up to date.

It is Kafka's default, which some services do not let a topic change.
"""
_TIMEOUT_S = 10
_SLOW_ROLL_MS = 4 * 3_600_000
"""The shortest segment.ms that is asked of a cluster which refuses a shorter one."""
_SETTINGS_REFUSED = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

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
    preferred: dict[str, str] = field(default_factory=dict)
    """It is created with `config`, and with those of these that the cluster allows."""
    requirements: tuple[Requirement, ...] = ()
    alternative: "Topic | None" = None
    """What will do on a cluster that refuses `config`."""

    @property
    def create_command(self) -> str:
        settings = " ".join(f"--config {key}={value}" for key, value in (self.preferred | self.config).items())
        return f"kafka-topics --create --topic {self.name} --partitions {self.partitions} {settings}"


def _topic(name: str, partitions: int, *requirements: Requirement, preferred: dict[str, int] | None = None) -> Topic:
    """The settings to create it with follow from its requirements."""
    config, wishes = {}, {key: str(value) for key, value in (preferred or {}).items()}
    for one in requirements:
        if one.vital and one.key not in ("segment.bytes", *wishes):  # Every cluster's own segments are large enough.
            config[one.key] = one.value
        elif not one.vital and one.key not in config:
            wishes.setdefault(one.key, one.value)
    return Topic(name, partitions, config, preferred=wishes, requirements=requirements)


def input_topics(kafka: KafkaSettings) -> list[Topic]:
    room = needs.room_for(needs.INPUT_MESSAGE_BYTES, 2 << 20)
    requirements = (needs.NOT_COMPACTED, needs.BROKER_TIME, needs.INPUT_RETENTION, *room)
    single = ("policies", "control")
    return [
        _topic(kafka.topic(name), 1 if name in single else kafka.partitions, *requirements) for name in NATIVE_TOPICS
    ]


def own_topics(kafka: KafkaSettings) -> list[Topic]:
    def own(name: str, partitions: int, *requirements: Requirement, preferred: dict[str, int] | None = None) -> Topic:
        room = needs.room_for(needs.OWN_MESSAGE_BYTES, 8 << 20)
        return replace(_topic(kafka.topic(name), partitions, *requirements, *room, preferred=preferred), exact=True)

    count, daily = kafka.partitions, {"segment.ms": DAY_MS}
    ledger = needs.kept_for_ever("Kafka deletes part of the ledger", may_be_chosen=True)
    log = own(
        "log",
        count,
        *needs.kept_for_ever("Kafka can delete records that the join has yet to apply"),  # The join trims the rest.
        needs.at_most("segment.ms", DAY_MS, "records stay on the brokers' disks long after they were applied"),
        preferred={"segment.bytes": 128 << 20},
    )
    changelog = own(
        "changelog",
        count,
        needs.COMPACTED,
        needs.COMPACTED_IN_TIME,
        needs.tombstones_last(TOMBSTONE_MS, "a restore can bring back state that was deleted"),
        preferred=daily | {"delete.retention.ms": TOMBSTONE_MS},
    )
    slow = needs.at_most("segment.ms", _SLOW_ROLL_MS, "commands take longer to read the ledger's clock")
    retractions = needs.tombstones_last(30 * DAY_MS, "a consumer that pauses can miss the retraction of a label")
    training = own("training", count, needs.COMPACTED, needs.COMPACTED_IN_TIME, retractions, preferred=daily)
    # A topic that is never cleaned keeps its tombstones too, and reads the same.
    uncleaned = own("training", count, *needs.kept_for_ever("Kafka deletes labels"), needs.BETTER_COMPACTED)
    return [
        log,
        changelog,
        own("meta", 1, needs.COMPACTED),
        own("clock", 1, needs.COMPACTED, needs.BROKER_TIME, slow, preferred={"segment.ms": 600_000}),
        own("loads", 1, needs.NOT_COMPACTED, *needs.LOAD_RETENTION, preferred=daily),
        own("labels", count, *ledger, preferred=daily),
        replace(training, alternative=uncleaned),
        own("quarantine", count, *ledger, preferred=daily),
        own("journal", 1, *needs.kept_for_ever("erasures and withdrawals of consent would be forgotten")),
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
    # Most requests go to one broker. If that dies, the client waits for it until it next refreshes its metadata.
    admin, refresh = None, {"topic.metadata.refresh.interval.ms": 5000}
    try:
        admin = AdminClient({**refresh, **client_config(kafka)}, logger=logger)
        admin.list_topics(timeout=_TIMEOUT_S)
    except KafkaException as error:
        if admin is not None:
            admin.poll(0)
        raise SidecarError(f"cannot reach Kafka at {kafka.bootstrap}: {last.text or error.args[0].str()}") from None
    return admin


def ensure_topics(admin: AdminClient, kafka: KafkaSettings, topics: list[Topic]) -> None:
    """Create what is missing, or say how to."""
    existing = admin.list_topics(timeout=_TIMEOUT_S).topics
    if missing := [topic for topic in topics if topic.name not in existing]:
        if failed := create(admin, kafka, missing):
            commands = "; ".join(topic.create_command for topic in missing if topic.name in failed)
            raise SidecarError(f"topics are missing or hidden ({next(iter(failed.values()))}). Run: {commands}")
        await_leaders(admin, missing)


def create(admin: AdminClient, kafka: KafkaSettings, topics: list[Topic], *, dry_run: bool = False) -> dict[str, str]:
    """Create them with the settings that the cluster allows. Return the names that failed, with the cause."""
    if not kafka.create_topics:
        return {topic.name: "kafka.create_topics is false" for topic in topics}
    errors = _request(admin, kafka, [(topic, topic.preferred | topic.config) for topic in topics], dry_run)
    for topic in topics:
        if topic.name in errors and errors[topic.name].code() in _SETTINGS_REFUSED:
            del errors[topic.name]
            errors |= _request(admin, kafka, [(topic, _allowed_config(admin, kafka, topic))], dry_run)
    return {name: error.str() for name, error in errors.items()}


def _allowed_config(admin: AdminClient, kafka: KafkaSettings, topic: Topic) -> dict[str, str]:
    """A refusal names its cause only in words, so each setting is tried by itself, without creating anything."""

    def allows(config: dict[str, str]) -> bool:
        return not _request(admin, kafka, [(topic, config)], dry_run=True)

    config = topic.config
    if not allows(config):
        return _allowed_config(admin, kafka, topic.alternative) if topic.alternative else config
    for key, value in topic.preferred.items():
        choices = [value, str(_SLOW_ROLL_MS)] if key == "segment.ms" else [value]
        config = next((wider for choice in choices if allows(wider := {key: choice} | config)), config)
    return config


def _request(
    admin: AdminClient, kafka: KafkaSettings, wanted: list[tuple[Topic, dict[str, str]]], dry_run: bool
) -> dict[str, KafkaError]:
    new = [NewTopic(topic.name, topic.partitions, kafka.replication or -1, config=config) for topic, config in wanted]
    futures = admin.create_topics(new, request_timeout=60, operation_timeout=50, validate_only=dry_run)
    errors = {name: error.args[0] for name, future in futures.items() if (error := future.exception())}
    return {name: error for name, error in errors.items() if error.code() != KafkaError.TOPIC_ALREADY_EXISTS}


def await_leaders(admin: AdminClient, topics: list[Topic]) -> None:
    """Brokers learn of a topic some time after the controller has answered."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        known = admin.list_topics(timeout=_TIMEOUT_S).topics
        if all(topic.name in known and known[topic.name].partitions for topic in topics):
            break
        time.sleep(0.1)
    fetch_offsets(admin, [(topic.name, 0) for topic in topics])
