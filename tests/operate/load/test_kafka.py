"""Loads on real Kafka, with the command and the worker killed on the way."""

import json
import os
import subprocess
import sys
import time
from datetime import UTC, datetime

from confluent_kafka import TopicPartition

from sidecar.intake.reader import Reader
from sidecar.kafka.reading import fetch_offsets
from sidecar.operate.deployment import Deployment
from sidecar.rules.records import Origin
from sidecar.runtime.loads import topic
from sidecar.runtime.loads.blocks import Packer
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.ledgers import Ledger
from tests.operate.commands import Commands
from tests.operate.load.cards import NOW, SETTINGS, chargeback, day, heartbeat, payment
from tests.runtime.replay.files import write
from tests.services import wait_for

FOREVER = SETTINGS.replace('"20d"', '"forever"')
PAYMENTS = 3000
SPAN = ("--complete", "chargebacks", "--from", day(-200, NOW).isoformat(), "--to", NOW.isoformat())
SMALL_BLOCKS = "from sidecar.runtime.loads import blocks, topic; blocks._ITEMS = 20; import os, signal; "
DIES_BEFORE_COMMIT = SMALL_BLOCKS + "topic.send_commit = lambda *_: os.kill(os.getpid(), signal.SIGKILL); "
DIES_AFTER_COMMIT = SMALL_BLOCKS + (
    "send = topic.send_commit; topic.send_commit = lambda *a: (send(*a), os.kill(os.getpid(), signal.SIGKILL)); "
)
STOPS_HALFWAY = (
    "from sidecar.runtime.live.loader import Loader; take = Loader.take; "
    "Loader.take = lambda self, clock: () if any(one.blocks > 60 for one in self.loads) else take(self, clock); "
)
MAIN = "from sidecar.__main__ import main; main()"


def killed_load(live, how, *words):
    command = [sys.executable, "-c", how + MAIN, "load", *map(str, words), "--config", str(live.config)]
    result = subprocess.run(command, env=os.environ | live.environment, capture_output=True, text=True, timeout=150)
    assert result.returncode == -9, result.stderr


def test_kill_9_of_the_command_and_of_the_worker_loses_and_repeats_nothing(deploy, tmp_path):
    times = {f"p{at}": day(-180 + at * 140 / PAYMENTS, NOW) for at in range(PAYMENTS)}
    payments = write(
        tmp_path / "payments.jsonl", *(payment(name, at, case_id=f"c{name}") for name, at in times.items())
    )
    frauds = [chargeback(None, day(9, at), case_id=f"c{name}") for name, at in list(times.items())[::7]]
    files = (payments, write(tmp_path / "chargebacks.jsonl", *frauds))
    with deploy(FOREVER) as live:
        commands = Commands(live.config, environment=live.environment)
        worker = live.new_worker(("-c", STOPS_HALFWAY + MAIN)).start()
        live.catch_up()
        live.send(heartbeat(time.time()))
        killed_load(live, DIES_BEFORE_COMMIT, *files, *SPAN)
        live.catch_up()
        assert not live.labels() and not worker.metric("provenance_loaded_records_total")

        killed_load(live, DIES_AFTER_COMMIT, *files, *SPAN)
        wait_for(lambda: worker.metric("provenance_loaded_records_total") > 1200, 90, "a part of the load")
        live.send(now := payment("live", datetime.now(UTC).isoformat()))
        wait_for(live.labels, 90, "a live first revision during the load")
        assert list(live.labels()) == [("cards", "live", "fraud")]
        assert worker.metric("provenance_load_remaining_records") > 0
        assert " of 3,431 records read" in commands.text("status")
        worker.kill()
        live.start_worker()

        again = commands.json("load", *files, *SPAN)
        assert (again["accepted"], again["duplicate"]) == (0, PAYMENTS + len(frauds))
        vouch = write(tmp_path / "more.jsonl", heartbeat(NOW, since=day(-200, NOW)), now)
        replay(parse_settings(FOREVER), [(file, None) for file in (*files, vouch)], tmp_path / "truth")
        found = Ledger.of(*map(live.records, ("labels", "training", "quarantine")))
        assert found.faults_against(Ledger.in_folder(tmp_path / "truth")) == []
        assert (found.revisions, list(live.records("quarantine"))) == (PAYMENTS + 1, [])
        first = [one for report in Deployment(live.settings, None).reports() for one in report.load_counts[:1]]
        assert (sum(one.accepted for one in first), sum(one.duplicate for one in first)) == (3430, 0)

        lose_a_load(live, commands, write(tmp_path / "night.jsonl", chargeback("p1", day(1, times["p1"]))))
        assert live.labels()["cards", "p1", "fraud"]["value"] == 1


def lose_a_load(live, commands, file):
    """Its records expire before a worker reads them, so it holds the clock until it is replaced."""
    items = Reader(live.settings).read(json.dumps(payment("x", time.time())).encode(), Origin("file", -1, 1), None)
    commit, tp = topic.stage(live.kafka, live.admin, Packer(), items), (live.kafka.topic("loads"), 0)
    for future in live.admin.delete_records([TopicPartition(*tp, commit.end)]).values():
        future.result()
    assert fetch_offsets(live.admin, [tp], high=False)[tp] == commit.end
    topic.send_commit(live.kafka, commit)
    wait_for(lambda: "--replace" in (commands.json("status")["held_back_by"] or ""), 90, "the lost load to be named")
    assert commands.json("load", "--replace", file)["accepted"] == 1
