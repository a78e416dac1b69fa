"""What a worker's start makes of the topics that it finds."""

import logging
import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from sidecar.errors import SidecarError
from sidecar.intake.forwarded import wrap
from sidecar.kafka import requirements, topic_settings, topics
from sidecar.kafka.startup import compacted_inputs, prepare_topics
from sidecar.rules import limits
from sidecar.rules.messages import Refusal
from sidecar.rules.records import Origin
from sidecar.settings import parse_settings
from tests.live import Deployment
from tests.runtime.live.test_live import QUICK
from tests.services import wait_for

DAY_MS = requirements.DAY_MS
ROWS = """
[inputs.rows]
topic = "TOPIC"
[[inputs.rows.records]]
type = "outcome"
path = "p"
target = "t"
source = "s"
decision_id = { body = "txn" }
event_id = { key = "@" }
sequence = { body = "lsn" }
event_time = { body = "at" }
value = { body = "amount" }
"""
EVENTS = ROWS.replace('sequence = { body = "lsn" }\n', "")


@pytest.fixture
def live(tmp_path, kafka, prefix):
    return Deployment(tmp_path, QUICK, kafka.bootstrap, "redis://127.0.0.1:1", prefix, partitions=1)


def create(admin, configs, partitions=1):
    new = [NewTopic(name, partitions, config={k: str(v) for k, v in one.items()}) for name, one in configs.items()]
    for future in admin.create_topics(new).values():
        future.result()
    topics.await_leaders(admin, [topics.Topic(name, partitions, {}) for name in configs])


def setting(admin, topic, key):
    return topic_settings.describe(admin, [topic])[topic][key].value


def alter(admin, topic, key, value):
    change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
    for future in admin.incremental_alter_configs(
        [ConfigResource("topic", topic, incremental_configs=[change])]
    ).values():
        future.result()
    wait_for(lambda: setting(admin, topic, key) == value, 30, "the change to show")


def test_an_input_takes_the_brokers_time_from_the_first_start_on(live):
    long_ago = datetime.now(UTC) - timedelta(days=40)
    live.create_inputs()
    live.send(b"before", "decisions", recorded=long_ago)
    live.flush()
    prepare_topics(live.admin, live.settings)
    live.send(b"after", "decisions", recorded=long_ago)
    live.flush()
    before, after = (message.timestamp()[1] / 1000 for message in live.messages("decisions"))
    assert round(before - long_ago.timestamp()) == 0
    assert after > time.time() - 3600


def test_topics_made_with_the_clusters_defaults_are_altered(live, caplog):
    wanted = topics.input_topics(live.kafka) + topics.own_topics(live.kafka)
    create(live.admin, {topic.name: {} for topic in wanted})
    prepare_topics(live.admin, live.settings)
    for topic in wanted:
        assert {key: setting(live.admin, topic.name, key) for key in topic.config} == topic.config
    assert setting(live.admin, live.kafka.topic("changelog"), "max.compaction.lag.ms") == str(7 * DAY_MS)
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []


def test_the_topics_of_the_first_release_start_and_keep_a_retention_that_was_chosen(live, caplog):
    large, name = {"max.message.bytes": 16 << 20}, live.kafka.topic
    forever = large | {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
    compact = large | {"cleanup.policy": "compact", "segment.ms": DAY_MS}
    inputs = {"retention.ms": 30 * DAY_MS, "max.message.bytes": 2 << 20}
    released = {
        "log": forever | {"segment.bytes": 128 << 20, "segment.ms": DAY_MS},
        "changelog": compact | {"delete.retention.ms": 7 * DAY_MS},
        "meta": compact,
        "clock": compact | {"segment.ms": 600_000},
        "labels": forever | {"retention.ms": 400 * DAY_MS},
        "training": compact | {"delete.retention.ms": 30 * DAY_MS},
        "quarantine": forever,
        "journal": forever,
    }
    create(live.admin, {t.name: inputs for t in topics.input_topics(live.kafka)})
    create(live.admin, {name(short): config for short, config in released.items()})
    prepare_topics(live.admin, live.settings)
    assert setting(live.admin, name("clock"), "message.timestamp.type") == "LogAppendTime"
    assert setting(live.admin, name("training"), "max.compaction.lag.ms") == str(7 * DAY_MS)
    assert setting(live.admin, name("labels"), "retention.ms") == str(400 * DAY_MS)
    [warning] = [record.message for record in caplog.records if record.levelno >= logging.WARNING]
    assert f"{name('labels')} has retention.ms" in warning


def test_every_choice_that_would_lose_data_is_refused_at_once_with_its_command(live):
    name = live.kafka.topic
    wrong = {
        "outcomes": ("cleanup.policy", "compact,delete", "delete"),
        "log": ("retention.bytes", 1 << 30, -1),
        "journal": ("retention.ms", DAY_MS, -1),
        "changelog": ("delete.retention.ms", 1000, DAY_MS),
        "meta": ("cleanup.policy", "compact,delete", "compact"),
        "labels": ("min.insync.replicas", 2, 1),
    }
    create(live.admin, {name(short): {key: value} for short, (key, value, _) in wrong.items()})
    with pytest.raises(SidecarError) as refusal:
        prepare_topics(live.admin, live.settings)
    for short, (key, _, right) in wrong.items():
        assert f"--entity-name {name(short)} --add-config {key}={right}" in str(refusal.value)
        alter(live.admin, name(short), key, str(right))
    prepare_topics(live.admin, live.settings)


def test_a_compacted_input_is_refused_and_noticed_later(live, prefix):
    topic, outcomes = f"{prefix}-rows", live.kafka.topic("outcomes")
    events = QUICK + EVENTS.replace("TOPIC", topic)
    live.configure(events)
    prepare_topics(live.admin, live.settings)  # An input that is absent is not for the start to judge.
    assert compacted_inputs(live.admin, live.settings) == []

    create(live.admin, {topic: {"cleanup.policy": "compact"}})
    with pytest.raises(SidecarError, match=r"is compacted.*inputs\.rows\.accept_compaction"):
        prepare_topics(live.admin, live.settings)
    assert compacted_inputs(live.admin, live.settings) == [topic]
    for text in (events.replace("[[inputs", "accept_compaction = true\n[[inputs"), QUICK + ROWS):
        live.configure(text.replace("TOPIC", topic))
        prepare_topics(live.admin, live.settings)
    alter(live.admin, outcomes, "cleanup.policy", "compact")
    assert compacted_inputs(live.admin, live.settings) == [outcomes]


@pytest.mark.parametrize(
    "text",
    [
        EVENTS,
        ROWS.replace('{ key = "@" }', '{ body = "id" }'),
        ROWS.replace('target = "t"', 'target = { body = "target" }'),
        ROWS + "deleted = { body = \"op == 'd'\" }",
        ROWS + 'where = { body = "settled" }',
        ROWS + 'each = { body = "items" }',
        ROWS.replace("[[inputs", 'where = { body = "settled" }\n[[inputs'),
        '[inputs.rows]\ntopic = "TOPIC"',
    ],
    ids=["no sequence", "other key", "several targets", "deletes", "filter", "rows", "input's filter", "native"],
)
def test_compaction_is_safe_only_where_a_message_replaces_all_earlier_ones_of_its_key(text):
    assert not parse_settings(QUICK + text).inputs["rows"].may_be_compacted()


@pytest.mark.parametrize(
    ("replicas", "in_sync", "vital", "remedy"),
    [(3, 2, [], None), (1, 1, [], None), (3, 1, [False], "2"), (3, 3, [False], "2"), (2, 3, [True], "1")],
)
def test_min_insync_replicas_is_judged_by_the_replication_factor(replicas, in_sync, vital, remedy):
    ours = [one for one in requirements.durability(replicas) if one.key == "min.insync.replicas"]
    assert [(one.vital, one.value) for one in ours if not one.accepts(str(in_sync))] == [(v, remedy) for v in vital]


def test_an_input_has_room_for_the_largest_refusal_that_the_intake_passes_on():
    escaped, raw = "\0" * 3000, b"x" * limits.RECORD_BYTES
    refusal = Refusal(datetime.now(UTC), Origin("http", 0, 0), raw, "invalid", escaped, "outcome", *[escaped] * 5)
    assert len(wrap(refusal)) + 1000 < requirements.INPUT_MESSAGE_BYTES


@pytest.mark.parametrize("tombstones", [{}, {"delete.retention.ms": "-1"}], ids=["unreported", "unlimited"])
def test_redpandas_replies_are_accepted(live, monkeypatch, tombstones):
    def as_redpanda(admin, names):
        absent = ("delete.retention.ms", "min.insync.replicas", "unclean.leader.election.enable")
        return {
            name: {key: entry for key, entry in config.items() if key not in absent}
            | {key: ConfigEntry(key, value) for key, value in tombstones.items()}
            for name, config in describe(admin, names).items()
        }

    prepare_topics(live.admin, live.settings)
    describe = topic_settings.describe
    monkeypatch.setattr(topic_settings, "describe", as_redpanda)
    assert topic_settings.enforce(live.admin, topics.own_topics(live.kafka)) == []
