"""Topics that lose records, or are deleted and made again, while the worker is down."""

import json
import shlex
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from sidecar.kafka.connection import client_config
from tests.runtime.live.test_live import now
from tests.services import wait_for

SILENT = """
[paths.p]
requires = []
link_wait = "1s"
[paths.p.targets.t]
window = "6s"
grace = "500ms"
sources.s = { kind = "exposed", silence = 0, silence_means = "all is reported", max_pause = "1h" }
"""


def positive(number):
    return now("outcome", decision_id=number, target="t", source="s", value=1)


def exists(live, topic):
    return topic in live.admin.list_topics(timeout=10).topics


def make_again(live, name, partitions=1, **config):
    topic = live.kafka.topic(name)
    live.admin.delete_topics([topic])[topic].result()
    wait_for(lambda: not exists(live, topic), 30, "the topic to go")
    if partitions:
        live.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        wait_for(lambda: exists(live, topic), 30, "the topic to be there")
    live.producer = Producer(client_config(live.kafka) | {"enable.idempotence": True})


def expire(live, partition=0):
    live.flush()
    place = TopicPartition(live.kafka.topic("outcomes"), partition, -1)
    for future in live.admin.delete_records([place]).values():
        future.result()


def replace_with_a_longer_topic(live):
    live.flush()
    make_again(live, "outcomes", **{"max.message.bytes": str(2 << 20)})
    for number in range(20):
        live.send(now("heartbeat", source="s", event_id=number))


def expire_a_new_partition(live):
    topic = live.kafka.topic("outcomes")
    live.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
    for client in (live.producer, live.admin):
        wait_for(lambda c=client: len(c.list_topics(topic).topics[topic].partitions) == 3, 30, "the new partition")
    live.send(positive(0), partition=2)
    expire(live, 2)


@pytest.mark.parametrize("lose", [expire, replace_with_a_longer_topic, expire_a_new_partition])
def test_lost_outcomes_hold_the_clock_until_accepted_and_never_become_negatives(deploy, lose):
    with deploy(SILENT) as live:
        worker, started = live.start_worker(), datetime.now(UTC)
        live.catch_up()
        live.send(now("heartbeat", source="s"), partition=0)
        live.catch_up()
        assert worker.stop() == 0
        decided = datetime.now(UTC)  # Only now, so that the loss begins before the windows end, however slow the stop.
        for number in range(3):
            live.send(now("decision", decision_id=number, selected="a", event_time=decided.isoformat()))
        lost, ripe = [positive(n) | {"event_time": decided.isoformat()} for n in (0, 1)], decided + timedelta(seconds=7)
        for record in lost:
            live.send(record, partition=0)
        lose(live)
        live.send(now("decision", decision_id="other", selected="a"))
        live.flush()

        topic, worker = live.kafka.topic("outcomes"), live.start_worker()
        wait_for(lambda: f"accept-loss --topic {topic}" in worker.get("/readyz")[1], 60, "the probe to name the loss")
        wait_for(lambda: ("p", "other", "t") in live.labels(), 60, "the other inputs to go on")
        wait_for(lambda: datetime.now(UTC) > ripe, 20, "every window to end")
        live.send(now("heartbeat", source="s", since=started.isoformat()), partition=0)
        live.flush()
        wait_for(lambda: f"accept-loss --topic {topic}" in live.command("status").stdout, 60, "status to name it")
        assert topic in worker.log.read_text()
        refused = live.command("accept-loss", "--topic", live.kafka.topic("actions"), "--reason", "a guess")
        assert refused.returncode == 2 and f"they report one in {topic}" in refused.stderr

        accepted = live.command("accept-loss", "--topic", topic, "--reason", "the worker was down too long")
        assert accepted.returncode == 0, accepted.stderr
        live.catch_up()
        assert [live.labels()["p", str(number), "t"]["gaps"] for number in range(3)] == [["feed_outage"]] * 3
        assert not [label for label in live.records("labels") if label["decision_id"] in "01" and label["value"] == 0]
        outages = {(e["reason"], e["topic"]) for e in live.records("journal") if e["type"] == "outage"}
        assert outages == {("the worker was down too long", topic)}
        wait_for(lambda: worker.get("/readyz") == (200, "ok\n"), 30, "the worker to be ready")

        for record in lost:
            live.send(record, partition=0)
        live.flush()
        (vouch,) = [line for line in accepted.stdout.splitlines() if "sidecar vouch" in line]
        vouched = live.command(*shlex.split(vouch)[1:], "--json")
        assert json.loads(vouched.stdout)["gaps_open"] == 0
        assert [live.labels()["p", str(number), "t"]["value"] for number in range(3)] == [1, 1, 0]


def test_accepting_a_loss_names_the_vouch_while_another_loss_still_holds_the_clock(deploy):
    with deploy(SILENT, partitions=1) as live:
        worker = live.start_worker()
        live.catch_up()
        assert worker.stop() == 0
        topics = [live.kafka.topic(name) for name in ("actions", "outcomes")]
        for name in ("actions", "outcomes"):
            make_again(live, name)
        live.start_worker()
        for topic in topics:
            wait_for(lambda t=topic: f"accept-loss --topic {t}" in live.command("status").stdout, 60, "the loss")
            accepted = live.command("accept-loss", "--topic", topic, "--reason", "made again")
            assert accepted.stdout.count("sidecar vouch") == 1, accepted


def test_an_input_that_is_replaced_under_a_running_worker_is_read_again_once_that_is_accepted(deploy):
    with deploy(SILENT, partitions=1) as live:
        worker, topic = live.start_worker(), live.kafka.topic("decisions")
        live.send(now("decision", decision_id="before", selected="a"))
        live.catch_up()
        make_again(live, "decisions")
        for number in range(5):
            live.send(now("decision", decision_id=number, selected="a"))
        live.flush()
        wait_for(lambda: "deleted and made again" in live.command("status").stdout, 60, "status to name the topic")
        assert live.command("accept-loss", "--topic", topic, "--reason", "made again").returncode == 0
        live.catch_up()
        assert len(live.labels()) == 6
        worker.kill()
        live.start_worker()
        live.catch_up()


@pytest.mark.parametrize("name", ["changelog", "meta"])
def test_a_ledger_whose_own_topic_was_deleted_does_not_go_on(deploy, name):
    with deploy(SILENT, partitions=1) as live:
        worker = live.start_worker()
        live.catch_up()
        assert worker.stop() == 0
        make_again(live, name, partitions=0)
        done = live.run_until_exit()
        assert done.returncode == 2 and f"topic {live.kafka.topic(name)} was deleted and made again" in done.stderr


def test_a_running_worker_stops_when_its_labels_topic_is_replaced(deploy):
    with deploy(SILENT, partitions=1) as live:
        worker = live.start_worker()
        live.catch_up()
        make_again(live, "labels")
        wait_for(lambda: not worker.running, 60, "the worker to stop")
        assert worker.stop() == 2 and "labels was deleted and made again" in worker.log.read_text()
