"""Replay and the embedded sidecar hold only a few of many large records at a time."""

import gzip
import json
import tracemalloc
from collections import Counter
from contextlib import contextmanager

import pytest

from sidecar.intake.native import parse_json
from sidecar.rules.records import Origin
from sidecar.runtime.embedded.processor import Processor
from sidecar.runtime.embedded.storage import Storage
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.rules.desk import START, at
from tests.worst_cases import SETTINGS

COUNT = 200
"""They take 120 MB, and as much again with their originals."""


def lines():
    for number in range(COUNT):
        usual = {"type": "decision", "path": "p", "selected": "a", "event_time": START.isoformat()}
        yield json.dumps(usual | {"decision_id": number, "assignment": "x" * 600_000}).encode() + b"\n"


@contextmanager
def bounded(ledger):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 128 << 20
    finally:
        tracemalloc.stop()
    with (ledger / "labels.jsonl").open() as file:
        states = Counter(json.loads(line)["observation_state"] for line in file)
    (ledger / "labels.jsonl").unlink()
    assert states == {"immature": COUNT, "unobserved": COUNT}


@pytest.mark.slow
def test_replay(tmp_path):
    with gzip.open(file := tmp_path / "events.jsonl.gz", "wb", compresslevel=1) as stream:
        stream.writelines(lines())
    with bounded(tmp_path / "out"):
        replay(parse_settings(SETTINGS), [(file, None)], tmp_path / "out", at(minutes=1))


@pytest.mark.slow
def test_embedded_when_all_their_windows_close_at_once(tmp_path):
    with bounded(tmp_path), Storage(tmp_path) as storage:
        processor = Processor(parse_settings(SETTINGS.replace('window = "1s"', 'window = "1h"')), storage)
        for number, line in enumerate(lines()):
            processor.step([[parse_json(line, Origin("http", -1, number), START, None)]], START)
        processor.step([], at(hours=2))
