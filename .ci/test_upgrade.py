"""The first release, taken from git, writes a ledger and its state. This one then carries them on."""

import json
import os
import subprocess
import sys
import urllib.request
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from tests.conftest import kafka, prefix, redis_server  # noqa: F401
from tests.ledgers import Ledger
from tests.live import Deployment, Worker
from tests.release import release_program
from tests.services import wait_for

SETTINGS = """
[paths.p]
requires = []
link_wait = "1s"
keep = "forever"
[paths.p.targets.t]
window = "1h"
grace = "500ms"
sources.s = { kind = "exposed", silence = 0, silence_means = "it reports every positive" }
sources.board = { kind = "adjudicated" }
"""
THEN = datetime.now(UTC) - timedelta(hours=2)


def record(kind, name=None, **fields):
    usual = {"decision": {"selected": "a"}, "outcome": {"target": "t", "source": "s"}}.get(kind, {})
    return {"type": kind, "path": "p", "decision_id": name, "event_time": THEN.isoformat()} | usual | fields


BEFORE = [
    *(record("decision", name) for name in ("silent", "positive", "text", "word", "ruled", "contested")),
    record("decision", "shared", case_id="c"),
    record("outcome", "positive", value=1),
    record("outcome", "text", value="1"),
    record("outcome", "word", value="NA"),
    record("outcome", "ruled", value=1, source="board"),
    record("outcome", case_id="c", value=1, event_id="o"),
    record("outcome", "contested", value=1, event_id="o"),
    record("outcome", "contested", value=0, event_id="o"),
    record("outcome", "orphan", value=1),
    record("heartbeat", source="s", event_time=(THEN + timedelta(minutes=90)).isoformat()),
]


def post(worker, records):
    request = urllib.request.Request(f"http://127.0.0.1:{worker.port}/v1/records", json.dumps(records).encode())
    request.add_header("Content-Type", "application/json")
    urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30).close()


@pytest.mark.parametrize("mode", ["kafka", "embedded"])
def test_what_the_release_stored_is_carried_on(mode, tmp_path, kafka, redis_server, prefix):  # noqa: F811
    with Deployment(tmp_path, SETTINGS, kafka.bootstrap, redis_server.url, prefix) as live:
        environment = live.environment if mode == "kafka" else {"SIDECAR_EMBEDDED__FOLDER": str(tmp_path / "data")}

        def start(program=("-m", "sidecar")):
            live.workers.append(Worker(tmp_path / f"worker-{len(live.workers)}", live.config, environment, program))
            worker = live.workers[-1].start()
            wait_for(lambda: worker.get("/readyz")[0] == 200, 60, "the worker to be ready")
            return worker

        def command(*words):
            env = os.environ | environment | {"SIDECAR_HTTP__LISTEN": f"127.0.0.1:{live.workers[-1].port}"}
            done = subprocess.run([sys.executable, "-m", "sidecar", *words, "--config", live.config], env=env)
            assert done.returncode == 0

        def read(stream):
            if mode == "kafka":
                return list(live.records(stream))
            *whole, _being_written = (tmp_path / "data" / f"{stream}.jsonl").read_bytes().split(b"\n")
            return list(map(json.loads, whole))

        def reaches(**wanted):
            def said():
                return {label["decision_id"]: label["gaps"] or label["value"] for label in read("labels")}

            with suppress(TimeoutError):
                wait_for(lambda: said() == wanted, 60, "the labels")
            assert said() == wanted

        worker = start(release_program())
        post(worker, BEFORE)
        reaches(silent=0, positive=1, text="1", word="NA", ruled=1, contested=["conflict"], shared=1)
        wait_for(lambda: "no_decision" in {entry["reason"] for entry in read("quarantine")}, 60, "the orphan's entry")
        assert worker.stop() == 0
        stored = read("labels")
        # On Kafka the two conflicting outcomes may go to different partitions, so either can be the first.
        first = [label for label in stored if label["decision_id"] == "contested"][-1]["outcomes"][0]["value"]

        worker = start()
        hole = ["feed_outage"]
        doubted = {"word": [*hole, "invalid"], "contested": ["conflict", *hole]}
        reaches(silent=hole, positive=hole, text=hole, ruled=1, shared=hole, **doubted)
        span = "--from", THEN.isoformat(), "--to", datetime.now(UTC).isoformat()
        command("vouch", "--source", "s", *span, "--reason", "it was up before the upgrade")
        (conflict,) = [e for e in read("quarantine") if (e["reason"], e["subject"]) == ("conflict", "record")]
        command("quarantine", "dismiss", "--id", conflict["quarantine_id"], "--reason", "the first is right")
        update = record("outcome", case_id="c", value=5, event_id="o", sequence=1)
        post(worker, [*BEFORE[:8], record("decision", "orphan"), update])
        reaches(silent=0, positive=1, text=1, word=["invalid"], ruled=1, contested=first, shared=5, orphan=1)

        assert worker.stop() == 0
        labels = read("labels")
        found = Ledger.of(labels, read("training"), read("quarantine"))
        assert (found.faults, list(found.open_entries)) == ([], [("gap", "invalid", "p", "word")])
        assert all(label in labels for label in stored)
