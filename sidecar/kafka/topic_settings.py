"""Holds existing topics to their requirements: alters what it may, and gives the command for the rest."""

import time
from collections.abc import Iterator, Mapping

from confluent_kafka import KafkaError
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ConfigSource,
)

from sidecar.kafka.findings import Finding, Level
from sidecar.kafka.requirements import Alter, Requirement, durability
from sidecar.kafka.topics import Topic

Config = Mapping[str, ConfigEntry]
_TIMEOUT_S = 10
_SAFE_REPLICAS = 3


def describe(admin: AdminClient, names: list[str]) -> dict[str, Config | KafkaError]:
    if not names:
        return {}
    futures = admin.describe_configs([ConfigResource("topic", name) for name in names], request_timeout=_TIMEOUT_S)
    return {
        resource.name: error.args[0] if (error := future.exception()) else future.result()
        for resource, future in futures.items()
    }


def value_of(config: Config, key: str) -> str | None:
    return config[key].value or None if key in config else None


def unreadable(name: str, error: KafkaError) -> Finding:
    denied = error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    cause = "allow DescribeConfigs on it" if denied else error.str()
    return Finding(Level.PROBLEM, f"cannot read the settings of topic {name}: {cause}")


def enforce(admin: AdminClient, topics: list[Topic], *, dry_run: bool = False) -> list[Finding]:
    """The topics must exist. A dry run asks Kafka whether each change would be allowed, and makes none."""
    cluster = admin.list_topics(timeout=_TIMEOUT_S)
    configs, findings, thin = describe(admin, [topic.name for topic in topics]), [], []
    for topic in topics:
        partitions = cluster.topics[topic.name].partitions if topic.name in cluster.topics else {}
        if topic.exact and partitions and len(partitions) != topic.partitions:
            text = f"topic {topic.name} has {len(partitions)} partitions, and {topic.partitions} are expected"
            remedy = "kafka.partitions cannot change once the topics exist, so use `sidecar rebuild --to-prefix`"
            findings.append(Finding(Level.PROBLEM, f"{text}: {remedy}"))
        replicas = min((len(partition.replicas) for partition in partitions.values()), default=0)
        if 0 < replicas < min(_SAFE_REPLICAS, len(cluster.brokers)):
            thin.append(topic.name)
        config = configs[topic.name]
        if isinstance(config, KafkaError) and config.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
            config = _await_config(admin, topic.name, {})
        if isinstance(config, KafkaError):
            findings.append(unreadable(topic.name, config))
        else:
            unmet = _unmet(_requirements(topic, config) + (durability(replicas) if replicas else ()), config)
            findings += _mend(admin, topic.name, unmet, config, dry_run)
    if thin:
        text = f"losing a broker can stop or lose these topics, which have under {_SAFE_REPLICAS} replicas"
        remedy = "Set kafka.replication before they are created, or add replicas with kafka-reassign-partitions"
        findings.append(Finding(Level.WARNING, f"{text}: {', '.join(thin)}. {remedy}"))
    return findings


def _requirements(topic: Topic, config: Config) -> tuple[Requirement, ...]:
    """Those of the alternative, if the topic was made as that."""
    if (other := topic.alternative) and _is_chosen(config, "retention.ms"):
        unmet = _unmet(other.requirements, config)
        if not any(one.vital and one.alter is not Alter.ALWAYS for one in unmet):
            return other.requirements
    return topic.requirements


def _unmet(requirements: tuple[Requirement, ...], config: Config) -> list[Requirement]:
    def is_met(one: Requirement) -> bool:
        found = value_of(config, one.key)
        return one.may_be_unreported if found is None else one.accepts(found)

    return [one for one in requirements if not is_met(one)]


def _is_chosen(config: Config, key: str) -> bool:
    return key in config and ConfigSource(config[key].source) is ConfigSource.DYNAMIC_TOPIC_CONFIG


def _mend(admin: AdminClient, name: str, unmet: list[Requirement], config: Config, dry_run: bool) -> Iterator[Finding]:
    for one in unmet:
        found, chosen, setting = value_of(config, one.key), _is_chosen(config, one.key), f"{one.key}={one.value}"
        refusal = ""
        if found is not None and (one.alter is Alter.ALWAYS or (one.alter is Alter.IF_INHERITED and not chosen)):
            if (cause := _alter(admin, name, one, dry_run)) is None:
                verb = "will be changed" if dry_run else "was changed"
                yield Finding(Level.OK, f"topic {name} {verb} from {one.key}={found} to {one.value}")
                continue
            refusal = f" The sidecar could not change it ({cause})."
        state = f"has {one.key}={found}, so" if found else f"does not report {one.key}, so it may be that"
        command = f"kafka-configs --alter --entity-type topics --entity-name {name} --add-config {setting}"
        level = Level.PROBLEM if one.vital and not (chosen and one.may_be_chosen) else Level.WARNING
        yield Finding(level, f"topic {name} {state} {one.harm}.{refusal} Run: {command}")


def _alter(admin: AdminClient, name: str, requirement: Requirement, dry_run: bool) -> str | None:
    """One setting at a time, since a cluster may forbid some. Return why it failed."""
    key, value = requirement.key, requirement.value
    change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", name, incremental_configs=[change])
    future = admin.incremental_alter_configs([resource], request_timeout=_TIMEOUT_S, validate_only=dry_run)[resource]
    if error := future.exception():
        denied = error.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
        return "it lacks AlterConfigs" if denied else error.args[0].str()
    if dry_run:
        return None
    config = _await_config(admin, name, {key: value})
    if isinstance(config, KafkaError):
        return config.str()
    return None if value_of(config, key) == value else "the cluster ignored the change"


def _await_config(admin: AdminClient, name: str, wanted: dict[str, str]) -> Config | KafkaError:
    """Brokers learn of a topic, or of a change to it, some time after the controller has answered."""
    deadline = time.monotonic() + _TIMEOUT_S
    while True:
        config = describe(admin, [name])[name]
        is_there = not isinstance(config, KafkaError) and all(value_of(config, k) == v for k, v in wanted.items())
        if is_there or time.monotonic() > deadline:
            return config
        time.sleep(0.05)
