"""`sidecar run` on real Kafka and Redis."""

import json
import random
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import psutil
import pytest
import redis
from confluent_kafka import ConsumerGroupTopicPartitions

from sidecar.client import Client
from sidecar.join.stores import paged_index
from sidecar.kafka.reading import TopicReader
from sidecar.ledger.clock_reports import read_reports
from sidecar.operate.peek import peek_decisions
from sidecar.runtime.replay.run import replay
from tests.ledgers import Ledger
from tests.services import free_port, wait_for
from tests.traffic import Traffic, settings_text

QUICK = """
[paths.p]
requires = []
link_wait = "1s"
keep = "1d"
[paths.p.targets.t]
window = "1s"
grace = "500ms"
sources.s = { kind = "exposed" }
"""


def now(kind, **fields):
    return {"type": kind, "path": "p", "event_time": datetime.now(UTC).isoformat()} | fields


def run_once(config, **environment):
    env = {f"SIDECAR_{key}": value for key, value in environment.items()}
    env["SIDECAR_HTTP__LISTEN"] = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "sidecar", "run", "--config", config]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)


def test_random_keys_and_uneven_partitions_end_in_the_labels_of_a_replay(deploy, tmp_path):
    traffic, keys = Traffic(5).generate(cases=300, span=30), random.Random(5)
    with (tmp_path / "events.jsonl").open("w") as file:
        file.writelines(json.dumps(r | {"recorded_time": time.isoformat()}) + "\n" for time, r in traffic)
    with deploy(settings_text(), partitions=3) as live:
        live.create_inputs(recommendations=1, decisions=5, actions=2, outcomes=4, policies=2)
        for recorded, record in traffic:
            live.send(record, recorded=recorded, key=str(keys.random()))
        live.flush()
        worker = live.start_worker()
        replay(live.settings, [(tmp_path / "events.jsonl", None)], tmp_path / "replayed", live.catch_up())
        found = Ledger.of(live.records("labels"), live.records("training"), live.records("quarantine"))
        assert len(found.final) > 500
        assert found.faults_against(Ledger.in_folder(tmp_path / "replayed")) == []
        assert worker.metric("provenance_records_total") == len(traffic)
        written = next(live.messages("labels"))
        assert abs(written.timestamp()[1] / 1000 - datetime.now(UTC).timestamp()) < 600
        assert written.key() == json.dumps(json.loads(written.key()), separators=(",", ":")).encode()


def test_only_records_that_are_not_keyed_by_their_id_go_through_the_log(deploy):
    with deploy(QUICK, partitions=3) as live:

        def receivers():
            live.catch_up()
            with TopicReader(live.kafka, live.admin) as reader:
                reports = read_reports(reader, live.kafka)
            return {(one.partition, to) for one in reports for to, sent in enumerate(one.chunks_sent) if sent}

        url = f"http://127.0.0.1:{live.start_worker().port}"
        for first, place in (0, {"url": url}), (30, {"kafka": live.kafka.bootstrap, "prefix": live.kafka.prefix}):
            with Client("p", strict=True, timeout=60, **place) as client:
                for number in range(first, first + 30):
                    client.decision(number, selected="a")
        assert receivers() == set() and len(live.labels()) == 60
        for number in range(60, 90):
            live.send(now("decision", decision_id=number, selected="a"), partition=0)
        assert receivers() == {(0, 1), (0, 2)} and len(live.labels()) == 90


def test_a_window_closes_on_idle_topics_and_after_keep_nothing_is_left(deploy, redis_server, prefix):
    with deploy(QUICK.replace('"1d"', '"2s"')) as live:
        worker = live.start_worker()
        live.catch_up()
        decided = datetime.now(UTC) + timedelta(seconds=6)  # So that a slow producer does not make it too late.
        decision = now("decision", decision_id="d", case_id="c", selected="a", event_time=decided.isoformat())
        live.send(decision)
        live.send(decision | {"type": "outcome", "decision_id": None, "target": "t", "source": "s", "value": True})
        live.catch_up()
        live.catch_up(beyond=max(decided, datetime.now(UTC)) + timedelta(seconds=4))

        history = live.histories()["p", "d", "t"]
        assert [history[0]["observation_state"], history[-1]["observation_state"]] == ["immature", "exposed"]
        assert [record["value"] for record in live.records("training")] == [1]
        assert not peek_decisions(live.settings, [("p", "d")])
        client = redis.Redis.from_url(redis_server.url)
        fields = [field for key in client.scan_iter(f"{prefix}:*:state") for field in client.hkeys(key)]
        assert fields and not [field for field in fields if field[:1] in b"dc" + paged_index.ROOT]
        changelog = {message.key(): message.value() for message in live.messages("changelog")}
        assert changelog[b"dp\0d"] is None and changelog[b"cp\0c"] is None

        listening = {c.laddr for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"}
        assert listening == {("127.0.0.1", worker.port)}
        for group in ("intake", "join"):
            request = [ConsumerGroupTopicPartitions(f"{prefix}.{group}")]

            def mirrored(request=request):
                (future,) = live.admin.list_consumer_group_offsets(request).values()
                return sum(place.offset for place in future.result().topic_partitions)

            assert wait_for(mirrored, 30, f"the offsets of {group} to be mirrored") > 0
        assert worker.stop() == 0
        assert all(json.loads(line)["level"] != "error" for line in worker.log.read_text().splitlines())


def test_a_sweep_outlasts_a_kill_and_the_loss_of_redis_and_revises_each_label_once(deploy, tmp_path, redis_server):
    (tmp_path / "dying.py").write_text(
        "import os\n"
        "from sidecar.cli import main\n"
        "from sidecar.join.engine import Engine\n"
        "def sweep(self, budget, sweep=Engine.sweep):\n"
        "    if 0 < self.context.levels['unrevised', 'p'] < 60: os.kill(os.getpid(), 9)\n"
        "    sweep(self, 20)\n"
        "Engine.sweep = sweep\n"
        "main()\n"
    )
    text = QUICK.replace('"1d"', '"forever"')
    with deploy(text) as live:
        worker = live.start_worker()
        for number in range(300):
            decision = now("decision", decision_id=number, selected="a")
            live.send(decision)
            live.send(decision | {"type": "outcome", "target": "t", "source": "s", "value": 1})
        wait_for(lambda: len(list(live.records("training"))) == 300, 60, "the labels to mature")
        worker.stop()
        live.configure(text.replace("exposed", "proxy"))
        dying = live.new_worker([str(tmp_path / "dying.py")]).start()
        wait_for(lambda: not dying.running, 60, "the worker to be killed")
        assert 300 < len(list(live.records("training"))) < 600
        client = redis.Redis.from_url(redis_server.url)
        client.delete(*client.scan_iter(f"{live.kafka.prefix}:*"))
        worker = live.start_worker()
        live.catch_up()
        wait_for(lambda: worker.metric("provenance_unrevised_decisions") == 0, 60, "the sweep to end")
        found = Ledger.of(live.records("labels"), live.records("training"), live.records("quarantine"))
        assert (found.faults, set(found.eligible.values())) == ([], {None})
        assert sum(label["observation_state"] == "proxy" for label in live.records("labels")) == 300


def test_a_new_decision_of_an_erased_case_gets_no_label_in_any_partition(deploy):
    with deploy(QUICK, partitions=3) as live:
        live.start_worker()
        live.send(now("erasure", case_id="gone"))
        live.catch_up()
        for number in range(30):
            live.send(now("decision", decision_id=number, case_id="gone" if number else "kept", selected="a"))
        live.catch_up()
        assert set(live.labels()) == {("p", "0", "t")}


def test_garbage_is_quarantined_and_the_worker_goes_on(deploy):
    with deploy(QUICK) as live:
        live.create_inputs()
        junk = [b"\xff\x00\xfe", None, b"{not json", b"[1]", b"[" * 100_000, b'"' + b"x" * 1_100_000 + b'"']
        for value in junk:
            live.send(value, "decisions", partition=0)
        live.send(now("erasure", decision_id="d"), "decisions", partition=0)
        tomorrow = datetime.now(UTC) + timedelta(minutes=30)
        live.send(now("decision", decision_id="d", selected="a", colour="red"), recorded=tomorrow, partition=0)
        live.flush()
        worker = live.start_worker()
        live.catch_up()  # A record from the future is dated when it is read, which may be past this clock.
        clock = live.catch_up()
        entries = sorted(live.records("quarantine"), key=lambda entry: entry["origin"]["offset"])
        reasons = ["undecodable", "undecodable", "undecodable", "invalid", "too_large", "too_large", "invalid"]
        assert [entry["reason"] for entry in entries] == reasons
        assert entries[0]["origin"] == {"topic": live.kafka.topic("decisions"), "partition": 0, "offset": 0}
        assert entries[0]["record"] == "/wD+"
        label = live.labels()["p", "d", "t"]
        assert datetime.fromisoformat(label["decision"]["recorded_time"]) <= clock < tomorrow
        assert worker.get("/healthz")[0] == 200


def test_the_partition_count_cannot_change(deploy):
    with deploy(QUICK, partitions=1) as live:
        assert live.start_worker().stop() == 0
        done = live.run_until_exit(KAFKA__PARTITIONS="3")
        assert done.returncode == 2 and "kafka.partitions cannot change" in done.stderr


def test_a_stuck_partition_or_clock_reader_fails_the_liveness_probe_until_it_moves_again(deploy, tmp_path):
    (tmp_path / "sticking.py").write_text(
        "import os, time\n"
        "from sidecar.cli import main\n"
        "from sidecar.runtime.live import clock_reader, task, worker\n"
        "def sticking(method, file):\n"
        "    def call(*arguments):\n"
        f"        while os.path.exists(os.path.join({str(tmp_path)!r}, file)): time.sleep(0.1)\n"
        "        method(*arguments)\n"
        "    return call\n"
        "task.PartitionTask.step = sticking(task.PartitionTask.step, 'partition')\n"
        "clock_reader.ClockReader._post = sticking(clock_reader.ClockReader._post, 'reader')\n"
        "worker._STUCK_S = 5\n"
        "main()\n"
    )
    with deploy(QUICK, partitions=1) as live:
        worker = live.new_worker([str(tmp_path / "sticking.py")]).start()
        live.catch_up()
        for file, says in (("partition", "partition 0 is stuck"), ("reader", "nothing comes from the clock topic")):
            (tmp_path / file).touch()

            def naming_it(says=says):
                status, text = worker.get("/healthz")
                return says in text and status

            assert wait_for(naming_it, 60, "the probe to name the cause") == 503
            (tmp_path / file).unlink()
            wait_for(lambda: worker.get("/healthz")[0] == 200, 60, "the probe to pass")


def test_a_silent_coordinator_failure_stops_the_worker(deploy, tmp_path):
    """Also shows that the private hook by which aiokafka holds such an error still exists."""
    (tmp_path / "failing.py").write_text(
        "import asyncio\n"
        "from aiokafka.consumer.group_coordinator import GroupCoordinator as C\n"
        "from aiokafka.errors import GroupAuthorizationFailedError\n"
        "from sidecar.cli import main\n"
        "async def heartbeat(self): raise GroupAuthorizationFailedError('denied')\n"
        "C._do_heartbeat = heartbeat\n"
        "main()\n"
    )
    with deploy(QUICK, partitions=1) as live:
        worker = live.new_worker([str(tmp_path / "failing.py")]).start()
        wait_for(lambda: not worker.running, 90, "the worker to stop")
        assert worker.stop() == 2
        assert "consumer group" in worker.log.read_text().splitlines()[-1]


@pytest.mark.parametrize("down", ["Kafka", "Redis"])
def test_an_unreachable_service_is_one_clear_line(down, tmp_path, kafka, redis_server):
    (tmp_path / "c.toml").write_text(QUICK)
    nowhere = f"127.0.0.1:{free_port()}"
    done = run_once(
        tmp_path / "c.toml",
        KAFKA__BOOTSTRAP=nowhere if down == "Kafka" else kafka.bootstrap,
        REDIS__URL=f"redis://:hunter2@{nowhere}" if down == "Redis" else redis_server.url,
    )
    assert done.returncode == 2
    assert done.stderr.startswith(f"sidecar: cannot reach {down} at {nowhere}") and done.stderr.count("\n") == 1
    assert "hunter2" not in done.stderr


def test_when_it_may_not_create_topics_it_says_which_to_create(tmp_path, kafka, redis_server, prefix):
    (tmp_path / "c.toml").write_text(f'{QUICK}\n[kafka]\ncreate_topics = false\nprefix = "{prefix}"')
    done = run_once(tmp_path / "c.toml", KAFKA__BOOTSTRAP=kafka.bootstrap, REDIS__URL=redis_server.url)
    assert done.returncode == 2 and done.stderr.count("--topic") == 15
    (training,) = [command for command in done.stderr.split("kafka-topics") if f"{prefix}.training" in command]
    assert all(part in training for part in ("--partitions 6", "policy=compact", "delete.retention.ms=2592000000"))
