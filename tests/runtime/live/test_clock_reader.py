"""Only committed announcements reach a worker's board."""

import time

import msgspec
import pytest
from confluent_kafka import Producer
from msgspec.structs import replace

from sidecar.kafka import topics
from sidecar.kafka.connection import client_config
from sidecar.runtime.live import clock_reader
from sidecar.runtime.live.chunks import Watermarks
from tests.runtime.live.test_exchange import IDLE
from tests.runtime.live.test_formats import sample
from tests.runtime.live.test_live import QUICK
from tests.services import wait_for


def announcement(partition, tick):
    return msgspec.json.encode(replace(IDLE, partition=partition, watermarks=Watermarks(input=tick)))


def create_topic(live):
    topics.ensure_topics(live.admin, live.kafka, [t for t in topics.own_topics(live.kafka) if t.name.endswith("clock")])


@pytest.fixture
def live(deploy):
    with deploy(QUICK) as live:
        create_topic(live)
        yield live


@pytest.fixture
def reader(live):
    reader, errors = clock_reader.ClockReader(live.kafka, IDLE.ledger_id), []
    reader.start(errors.append)
    yield reader
    reader.stop()
    assert errors == []


def heard(reader):
    return {post.announcement.partition: post.announcement.watermarks.input for post in reader.view.posts}


def announce_until_heard(live, reader, tick):
    def is_heard():
        started_s = time.monotonic()
        live.send(announcement(0, tick), "clock", key="0")
        live.flush()
        reader.expect(started_s)
        return heard(reader).get(0) == tick

    wait_for(is_heard, 60, "an announcement to be heard")


def test_a_transaction_that_is_left_open_delays_the_board_and_never_counts(live, reader):
    announce_until_heard(live, reader, 1)
    config = client_config(live.kafka) | {"transactional.id": live.kafka.topic("join-1"), "log_level": 0}
    dead = Producer(config)
    dead.init_transactions(30)
    dead.begin_transaction()
    dead.produce(live.kafka.topic("clock"), announcement(1, 99), "1")
    dead.flush()
    for _, key, value in sample("clock"):
        live.send(value, "clock", key=key)
    live.send(announcement(0, 2), "clock", key="0")
    live.flush()
    time.sleep(0.7)
    assert heard(reader) == {0: 1}
    Producer(config).init_transactions(30)
    wait_for(lambda: heard(reader) == {0: 2}, 30, "the board to go on")


def test_it_goes_on_in_a_topic_that_was_made_again(live, reader, monkeypatch):
    monkeypatch.setattr(clock_reader, "_RECONNECT_S", 1)
    for _ in range(2000):
        live.send(None, "clock", key="time")
    announce_until_heard(live, reader, 1)
    (deleted,) = live.admin.delete_topics([topic := live.kafka.topic("clock")]).values()
    deleted.result()
    wait_for(lambda: topic not in live.admin.list_topics(timeout=10).topics, 30, "the topic to go")
    create_topic(live)
    live.producer = Producer(client_config(live.kafka))
    announce_until_heard(live, reader, 2)
