"""`sidecar check --live`: tries what a worker needs of Kafka and Redis, and goes on past each problem."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cached_property
from typing import NamedTuple

from aiokafka import AIOKafkaConsumer
from aiokafka.errors import KafkaError as GroupClientError
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.join.stores import redis
from sidecar.kafka import permissions, topic_settings, topics
from sidecar.kafka.aiokafka_connection import connection_options
from sidecar.kafka.broker_clock import KEY, TOLERANCE_S, BrokerClock, describe_offset
from sidecar.kafka.findings import Finding, Level
from sidecar.kafka.producing import try_codec
from sidecar.kafka.reading import Stalled
from sidecar.kafka.requirements import BROKER_TIME
from sidecar.kafka.startup import check_mapped_inputs
from sidecar.settings import Settings
from sidecar.settings.kafka import KafkaSettings

_TIMEOUT_S = 10


class Section(NamedTuple):
    title: str
    findings: list[Finding]
    """Empty when all is well."""


def check_live(settings: Settings) -> Iterator[Section]:
    """Yield the findings on Redis, Kafka, the topics and so on, each as soon as it is known."""
    yield Section("Redis", _attempt(lambda: _redis(settings)))
    try:
        admin = topics.connect(settings.kafka)
    except SidecarError as error:
        rest = Finding(Level.UNCHECKED, "topics, permissions and clocks, since Kafka cannot be reached")
        yield Section("Kafka", [Finding(Level.PROBLEM, str(error)), rest])
        return
    yield Section("Kafka", _attempt(lambda: asyncio.run(_group_client(settings.kafka))))
    with ExitStack() as cleanup:
        check = _KafkaCheck(admin, settings, cleanup)
        yield Section("Topics", _attempt(check.own_topics))
        yield Section("Inputs", _attempt(check.mapped_topics))
        yield Section("Clocks", _attempt(check.clocks))
        yield Section("Compression", _attempt(check.compression))
        yield Section("Permissions", _attempt(check.permissions))
    if check.left_behind:
        yield Section("Scratch topic", [check.left_behind])


def _attempt(step: Callable[[], Iterable[Finding]]) -> list[Finding]:
    findings: list[Finding] = []
    try:
        findings.extend(step())
    except (SidecarError, KafkaException) as error:
        findings.append(Finding(Level.PROBLEM, str(error) if isinstance(error, SidecarError) else error.args[0].str()))
    return findings


def _redis(settings: Settings) -> list[Finding]:
    redis.connect(settings.redis, settings.kafka.prefix).close()
    return []


async def _group_client(kafka: KafkaSettings) -> list[Finding]:
    """A worker joins its group through a second library, which has its own TLS and SASL."""
    try:
        consumer = AIOKafkaConsumer(**connection_options(kafka))
        try:
            await asyncio.wait_for(consumer.start(), 3 * _TIMEOUT_S)
        finally:
            await consumer.stop()
    except (GroupClientError, OSError, ValueError) as error:
        return [Finding(Level.PROBLEM, f"librdkafka reaches Kafka, but aiokafka does not: {error!r}")]
    return []


class _KafkaCheck:
    def __init__(self, admin: AdminClient, settings: Settings, cleanup: ExitStack) -> None:
        self._admin, self._settings, self._kafka, self._cleanup = admin, settings, settings.kafka, cleanup
        self._wanted = topics.input_topics(self._kafka) + topics.own_topics(self._kafka)
        # The scratch topic's name begins like the log's, so the same ACLs apply to it, Delete included.
        self._scratch = topics.Topic(self._kafka.topic("log-check"), 1, {BROKER_TIME.key: BROKER_TIME.value})
        self.left_behind: Finding | None = None

    def _existing(self) -> set[str]:
        return set(self._admin.list_topics(timeout=_TIMEOUT_S).topics)

    def own_topics(self) -> Iterator[Finding]:
        existing = self._existing()
        missing = {topic.name: topic for topic in self._wanted if topic.name not in existing}
        failed = topics.create(self._admin, self._kafka, list(missing.values()), dry_run=True) if missing else {}
        if creatable := len(missing) - len(failed):
            yield Finding(Level.OK, f"the first worker will create {creatable} of the {len(self._wanted)} topics")
        commands = defaultdict(list)
        for name, cause in failed.items():
            commands[cause].append(missing[name].create_command)
        for cause, lines in commands.items():
            yield Finding(Level.PROBLEM, "\n".join([f"topics are missing or hidden ({cause}). Run:", *lines]))
        present = [topic for topic in self._wanted if topic.name in existing]
        yield from topic_settings.enforce(self._admin, present, dry_run=True)

    def mapped_topics(self) -> Iterator[Finding]:
        for name in sorted(self._settings.input_topics().keys() - self._existing()):
            yield Finding(Level.PROBLEM, f"topic {name} does not exist, or is hidden: create it, or allow Read on it")
        yield from check_mapped_inputs(self._admin, self._settings)

    def clocks(self) -> Iterator[Finding]:
        try:
            offset_s = BrokerClock(self._kafka, self._topic_with_broker_time).measure()
        except Stalled as error:
            yield Finding(Level.UNCHECKED, f"this machine's clock was not compared with the broker's: {error}")
            return
        if abs(offset_s) > TOLERANCE_S:
            yield Finding(Level.PROBLEM, f"a worker cannot run on this machine, since {describe_offset(offset_s)}")
        else:
            yield Finding(Level.OK, f"this machine's clock is within {TOLERANCE_S:g} s of the broker's")

    def compression(self) -> Iterator[Finding]:
        if (codec := self._kafka.compression) == "none":
            return
        try:
            try_codec(self._kafka, self._topic_with_broker_time, KEY)
        except (Stalled, KafkaException) as error:
            cause = error if isinstance(error, Stalled) else error.args[0].str()
            yield Finding(Level.UNCHECKED, f"whether Kafka takes {codec}, since nothing could be written: {cause}")
        else:
            yield Finding(Level.OK, f"Kafka takes {codec}")

    def permissions(self) -> Iterator[Finding]:
        existing, ours = self._existing(), [topic.name for topic in self._wanted]
        names = [name for name in (*ours, self._scratch.name, *self._settings.input_topics()) if name in existing]
        yield from permissions.on_topics(self._admin, self._settings, names)
        if self._scratch.name in existing:
            config = topic_settings.describe(self._admin, [self._scratch.name])[self._scratch.name]
            if not isinstance(config, dict):
                yield Finding(Level.PROBLEM, f"allow DescribeConfigs on the topics {self._kafka.topic('*')}")
        if not existing.issuperset(ours):
            judged = f"were judged by {self._scratch.name}" if self._scratch.name in existing else "are not known"
            yield Finding(Level.UNCHECKED, f"the permissions on topics that do not exist yet {judged}")
        yield from permissions.on_groups(self._admin, self._kafka)
        yield from permissions.on_transactions(self._kafka)

    @cached_property
    def _topic_with_broker_time(self) -> str:
        """The clock topic, or before a worker has prepared that, a scratch topic that is deleted afterwards."""
        clock, scratch = self._kafka.topic("clock"), self._scratch
        config = topic_settings.describe(self._admin, [clock])[clock]
        if isinstance(config, dict) and topic_settings.value_of(config, BROKER_TIME.key) == BROKER_TIME.value:
            return clock
        if scratch.name not in self._existing():
            if failed := topics.create(self._admin, self._kafka, [scratch]):
                raise Stalled(f"no topic has the broker's time yet, and none can be made ({failed[scratch.name]})")
            self._cleanup.callback(self._delete_scratch)
            topics.await_leaders(self._admin, [scratch])
        return scratch.name

    def _delete_scratch(self) -> None:
        name = self._scratch.name
        if error := self._admin.delete_topics([name], request_timeout=30)[name].exception():
            text = f"topic {name} could not be deleted ({error.args[0].str()})"
            self.left_behind = Finding(Level.WARNING, f"{text}. Run: kafka-topics --delete --topic {name}")
