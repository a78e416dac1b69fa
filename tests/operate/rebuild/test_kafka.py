"""A card-fraud team's first month on real Kafka, and an embedded sidecar that moves there."""

import json
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count, takewhile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from sidecar.errors import SidecarError
from sidecar.kafka import topics
from sidecar.kafka.reading import TopicReader
from sidecar.runtime.live.meta import Meta
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.ledgers import Ledger, key_of
from tests.live import Deployment
from tests.operate.commands import Commands
from tests.operate.rebuild.ledgers import final
from tests.runtime.embedded.desk import Desk
from tests.runtime.replay.files import write
from tests.services import wait_for

OLD = """
[paths.cards]
requires = []
[paths.cards.targets.fraud]
window = "90d"
type = "binary"
sources.chargebacks = { kind = "exposed", silence = 0, silence_means = "all fraud is disputed" }

[paths.logins]
requires = []
attributes = []
[paths.logins.targets.stolen]
window = "2s"
grace = "1s"
sources.alarms = { kind = "exposed", silence = 0, silence_means = "every theft raises one", max_pause = "1h" }
"""
ALARMS = """
[inputs.alarms]
topic = "TOPIC"
[[inputs.alarms.records]]
type = "outcome"
path = "logins"
target = "stolen"
source = "alarms"
case_id = { body = "account" }
event_time = { body = "at" }
value = { body = "is_test" }
"""
DIES_WHILE_COPYING = """
import itertools, os, signal
from sidecar.operate.rebuild import copying
copying._TRANSACTION_BYTES, labels = 20_000, copying._labels
def dying(*given):
    yield from itertools.islice(labels(*given), 150)
    os.kill(os.getpid(), signal.SIGKILL)
copying._labels = dying
from sidecar.__main__ import main
main()
"""


def payment(name, time):
    return {"type": "decision", "path": "cards", "decision_id": name, "selected": "approve", "event_time": time}


def chargeback(name, time):
    fields = {"target": "fraud", "source": "chargebacks", "value": 1, "event_time": time}
    return {"type": "outcome", "path": "cards", "decision_id": name} | fields


def heartbeat(path, source, time, **fields):
    return {"type": "heartbeat", "path": path, "source": source, "event_time": time} | fields


def parquet(file, records):
    pq.write_table(pa.Table.from_pylist(records), file)
    return file


def now():
    return datetime.now(UTC).isoformat()


@contextmanager
def live_traffic(live, topic, sent, alarms):
    """Logins mature within seconds, so labels are concluded before, during and after the change of ledger."""
    stop = threading.Event()

    def send():
        for number in takewhile(lambda _: not stop.wait(0.1), count()):
            time = now()
            login = {"type": "decision", "path": "logins", "decision_id": f"l{number}", "case_id": f"a{number}"}
            records = [login | {"selected": "allow", "attributes": {"region": "north"}, "event_time": time}]
            if number % 3 == 0:  # It is stored before its login is sent, so that no pause of this thread makes it late.
                alarms.append({"account": f"a{number}", "at": time, "is_test": 0, "is_theft": 1})
                live.producer.produce(topic, json.dumps(alarms[-1]).encode())
                live.flush()
                records.append(chargeback(f"p{200 + number % 17}", time))
            if number % 11 == 0:
                records.append(login | {"decision_id": f"unusable{number}", "note": "dropped", "event_time": time})
            for record in [*records, heartbeat("logins", "alarms", time)]:
                sent.append(record)
                live.send(record)

    (thread := threading.Thread(target=send)).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def gist(label):
    return label["observation_state"], label["value"], label["gaps"], [one["event_time"] for one in label["outcomes"]]


def test_history_a_nightly_drop_and_then_a_longer_window_on_more_partitions(deploy, kafka, redis_server, tmp_path):
    start = datetime.now(UTC).replace(microsecond=0)

    def ago(days):
        return start - timedelta(days=days)

    times = {f"p{number}": ago(number / 2 + 0.25) for number in range(360)}
    payments = [payment(name, time) for name, time in times.items()]
    frauds = [
        chargeback(name, time + timedelta(days=[20, 89, 105][at % 3]))
        for at, (name, time) in enumerate(times.items())
        if at % 7 == 0
    ]
    history = [one for one in frauds if one["event_time"] < ago(1)]
    night = [chargeback("p180", ago(0.5)), chargeback("p30", ago(0.6))]

    def complete(since, until):
        return "--complete", "chargebacks", "--from", since.isoformat(), "--to", until.isoformat()

    with deploy(OLD) as old:
        topic, prefix = f"{old.kafka.prefix}-alarms", f"{old.kafka.prefix}-v2"
        topics.ensure_topics(
            old.admin, old.kafka, [topics.Topic(topic, 2, {"message.timestamp.type": "LogAppendTime"})]
        )
        old.configure(text := OLD + ALARMS.replace("TOPIC", topic))
        old.start_worker()
        commands = Commands(old.config, environment=old.environment)
        files = parquet(tmp_path / "payments.parquet", payments), parquet(tmp_path / "chargebacks.parquet", history)
        commands.text("load", *files, *complete(ago(181), ago(1)))
        sent, alarms = [chargeback("p199", now())], []
        old.send(sent[0])
        old.catch_up()
        assert len(old.labels()["cards", "p199", "fraud"]["outcomes"]) == 1
        commands.text("load", parquet(tmp_path / "night.parquet", night), *complete(ago(1), start))

        text = text.replace('"90d"', '"120d"').replace("attributes = []", 'attributes = ["region"]')
        text = text.replace("is_test", "is_theft")
        with Deployment(tmp_path / "new", text, kafka.bootstrap, redis_server.url, prefix, partitions=5) as new:
            environment = new.environment | {"SIDECAR_KAFKA__PREFIX": old.kafka.prefix}
            words = ["rebuild", "--to-prefix", prefix, "--reread", "alarms", "--out", str(tmp_path / "work")]
            rebuilding = Commands(new.config, environment=environment)
            with live_traffic(old, topic, sent, alarms):
                wait_for(
                    lambda: old.workers[0].metric("provenance_labels_matured_total", path="logins") > 20, 90, "logins"
                )
                command = [sys.executable, "-c", DIES_WHILE_COPYING, *words, "--config", str(new.config)]
                killed = subprocess.run(
                    command, env=os.environ | environment, capture_output=True, text=True, timeout=150
                )
                assert killed.returncode == -9, killed.stderr
                assert 0 < len(list(new.records("labels"))) <= 150
                with (
                    pytest.raises(SidecarError, match="still being filled"),
                    TopicReader(new.kafka, new.admin) as reader,
                ):
                    Meta(new.kafka, reader).propose(new.settings)
                rebuilding.text(*words)
                assert not (tmp_path / "work").exists()
                new.start_worker()
                next_night = [
                    chargeback("p220", datetime.now(UTC))
                ]  # It is loaded into the old ledger, and reaches both.
                commands.text("load", parquet(tmp_path / "next-night.parquet", next_night))
                new.catch_up()
            time.sleep(2.1)  # Until the last login's window has ended.
            sent.append(heartbeat("logins", "alarms", now()))
            old.send(sent[-1])
            old.flush()
            end = new.catch_up(beyond=datetime.now(UTC) + timedelta(seconds=1))

            daily = [heartbeat("cards", "chargebacks", ago(day), since=ago(day + 1)) for day in range(181)]
            native = write(tmp_path / "all.jsonl", *payments, *history, *night, *next_night, *daily, *sent)
            inputs = [(native, None), (write(tmp_path / "alarms.jsonl", *alarms), "alarms")]
            replay(parse_settings(text), inputs, tmp_path / "truth", end)
            truth = {key[:3]: label for key, label in final(tmp_path / "truth").items()}
            assert {key: gist(one) for key, one in new.labels().items()} == {
                key: gist(one) for key, one in truth.items()
            }
            values = Counter((key[0], label["value"]) for key, label in truth.items())
            assert all(values[path, value] > 5 for path in ("cards", "logins") for value in (0, 1))
            assert not [one for one in new.records("labels") if one["value"] == 0 and truth[key_of(one)]["value"] != 0]
            for label in old.records("labels"):
                in_window = [
                    one for one in truth[key_of(label)]["outcomes"] if one["event_time"] <= label["window_end"]
                ]
                assert not (label["path"] == "cards" and label["value"] == 0 and in_window)
            found = Ledger.of(*map(new.records, ("labels", "training", "quarantine")))
            assert found.faults == []
            refused = [
                one["decision_id"] for one in new.records("quarantine") if one["reason"] in ("invalid", "conflict")
            ]
            assert sorted(refused) == sorted(one["decision_id"] for one in sent if "note" in one)
            opened = lambda: new.workers[0].metric("provenance_open_decisions") == len(truth)  # noqa: E731
            wait_for(opened, 30, "every decision to be counted once")

            Commands(new.config, environment=new.environment).text("erase", "--path", "cards", "--decision", "p300")
            commands.text("erase", "--path", "cards", "--decision", "p301")
            for one in (old, new):
                one.catch_up()
                rows = {row["decision_id"]: row.get("retracted") for row in one.records("training")}
                assert (rows["p300"], rows["p301"], rows["p302"]) == (True, True, None)
            with pytest.raises(SidecarError, match="already has a ledger"):
                rebuilding.text(*words)


def test_an_embedded_sidecar_moves_to_kafka_with_the_records_that_still_wait(deploy, tmp_path):
    text = OLD.replace("requires = []", 'requires = ["action"]\naction_wait = "1d"', 1)
    action = {"type": "action", "path": "cards", "action": "approve"}
    (tmp_path / "embedded").mkdir()
    with deploy(text, partitions=3) as live:
        commands = Commands(live.config, "--out", tmp_path / "work", environment=live.environment)
        live.create_inputs()
        with Desk(tmp_path / "embedded", text, datetime.now(UTC) - timedelta(minutes=1)) as desk:
            desk.send(
                payment("unrevised", None),
                chargeback("early", None),
                {"type": "erasure", "path": "cards", "case_id": "gone"},
            )
            assert desk.records("labels") == []
            with pytest.raises(SidecarError, match="stop it"):
                commands.text("rebuild", "--ledger", desk.folder, "--to-prefix", live.kafka.prefix)
        for record in (payment("early", desk.now.isoformat()), payment("x", now()) | {"case_id": "gone"}):
            live.send(record)
        commands.text("rebuild", "--ledger", desk.folder, "--to-prefix", live.kafka.prefix)
        for name in ("unrevised", "early", "x"):
            live.send(action | {"decision_id": name, "event_time": now()})
        live.start_worker()
        live.catch_up()
        assert {key[1]: len(label["outcomes"]) for key, label in live.labels().items()} == {"unrevised": 0, "early": 1}
