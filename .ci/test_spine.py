"""The acceptance cases through real Kafka, and public data through both `replay` and `run`."""

import json
import random
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sidecar.parsing.times import parse_time
from sidecar.runtime.replay.run import replay
from sidecar.settings import load_settings
from tests.conftest import kafka, prefix, redis_server  # noqa: F401
from tests.ledgers import Ledger, key_of
from tests.live import Deployment

SHARED = Path(__file__).parents[2] / "shared"


def converted(name, folder):
    subprocess.run([sys.executable, SHARED / "data" / "to_events.py", name, folder], check=True, capture_output=True)
    return folder


def lines(file):
    with file.open() as stream:
        return [json.loads(line) for line in stream]


def test_compas_counts_only_ripe_labels(tmp_path):
    case = converted("compas", tmp_path / "compas")
    as_of = datetime(2016, 3, 31, 18, tzinfo=UTC)
    replay(load_settings(case / "sidecar.toml"), [(case / "events.jsonl", None)], tmp_path / "ledger", as_of)
    labels = {key_of(label): label for label in lines(tmp_path / "ledger" / "labels.jsonl")}.values()
    mature = [label for label in labels if label["observation_state"] != "immature"]
    assert (len(labels) - len(mature), len(mature)) == (998, 6216)
    assert Counter(label["value"] for label in mature) == {1: 2253, 0: 6216 - 2253}


@pytest.mark.timeout(600)
@pytest.mark.parametrize("name", ["stories", "traffic", "incidents"])
def test_kafka_gives_the_labels_of_a_replay(name, tmp_path, kafka, redis_server, prefix):  # noqa: F811
    """The live clock runs on to today, so the replay does too. Up to the case's own as-of, `check` has judged it."""
    case = converted(name, tmp_path / name) if name == "incidents" else SHARED / "acceptance" / name
    records, keys = lines(case / "events.jsonl"), random.Random(1)
    timed = sorted(((parse_time(r.get("recorded_time") or r["event_time"], UTC), n) for n, r in enumerate(records)))
    settings = (case / "sidecar.toml").read_text()
    with Deployment(tmp_path, settings, kafka.bootstrap, redis_server.url, prefix, partitions=3) as live:
        live.create_inputs(recommendations=2, decisions=5, actions=1, outcomes=4, policies=2)
        for recorded, number in timed:
            # An outcome's versions keep their order. A conflict that is read after its update gets no entry.
            identity = records[number].get("event_id") if records[number]["type"] == "outcome" else None
            live.send(records[number], recorded=recorded, key=str(identity or keys.random()))
        live.flush()
        worker = live.start_worker()
        replay(live.settings, [(case / "events.jsonl", None)], tmp_path / "replayed", live.catch_up(500))
        found = Ledger.of(live.records("labels"), live.records("training"), live.records("quarantine"))
        assert worker.metric("provenance_records_total") == len(records)
    assert found.final and found.faults_against(Ledger.in_folder(tmp_path / "replayed")) == []
