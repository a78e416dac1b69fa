"""A real worker meets a case that thousands share, and the largest values that it can be made to write."""

import json
import re
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from sidecar.kafka import topics
from tests.live import Deployment
from tests.services import wait_for
from tests.worst_cases import MOST_BYTES, SETTINGS, verdict, worst_cases

MB = 1 << 20


@pytest.fixture
def live(tmp_path, kafka, redis_server, prefix):
    with Deployment(tmp_path, SETTINGS, kafka.bootstrap, redis_server.url, prefix) as deployment:
        deployment.create_inputs()
        yield deployment


def peak_bytes(worker):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{worker.pid}/status").read_text())[1]) << 10


def test_a_case_that_thousands_share_keeps_the_worker_small_and_writes_little(live):
    now = datetime.now(UTC)

    def send(kind, case, numbers, recorded=None):
        for n in numbers:
            own = {"decision_id": f"{case} {n}", "selected": "a"}
            fields = own if kind == "decision" else {"target": "t", "source": "s", "value": "x", "event_id": n}
            stamp = now - timedelta(minutes=10 if kind == "decision" else 5) + timedelta(milliseconds=n)
            record = {"type": kind, "path": "p", "case_id": case, "event_time": stamp.isoformat()} | fields
            live.send(record, recorded=recorded)

    send("outcome", "outcomes first", range(500))
    send("decision", "decisions first", range(5000))
    send("decision", "trickle", range(1000))
    first = live.start_worker()
    live.catch_up(300)
    send("decision", "outcomes first", range(5000))
    send("outcome", "decisions first", range(500))
    for n in range(12):  # Each is a revision of its own, until the eleventh passes the limit.
        send("outcome", "trickle", [n])
        live.flush()
        time.sleep(1)
    send("outcome", "trickle", range(12, 40))
    live.catch_up(300)
    peaks = [peak_bytes(first)]
    first.kill()
    for case in ("outcomes first", "decisions first"):
        send("outcome", case, range(500, 1000))
    second = live.start_worker()
    live.catch_up(300)
    peaks.append(peak_bytes(second))

    written, last = Counter(), {}
    for message in live.messages("labels"):
        label = json.loads(message.value())
        written[label["case_id"]] += len(message.value())
        last[label["decision_id"]] = verdict(label)
    print(f"peak MB: {[peak // MB for peak in peaks]}, bytes of revisions: {dict(written)}")
    assert Counter(last.values()) == {"too_large": 11_000}
    assert max(peaks) < 512 * MB
    assert max(written.values()) < 40 * MB


def test_topics_that_allow_8_000_000_bytes_take_all_that_is_written(live):
    ours = topics.own_topics(live.kafka)
    topics.ensure_topics(live.admin, live.kafka, ours)
    entry = ConfigEntry("max.message.bytes", str(MOST_BYTES), incremental_operation=AlterConfigOpType.SET)
    resources = [ConfigResource("topic", topic.name, incremental_configs=[entry]) for topic in ours]
    for future in live.admin.incremental_alter_configs(resources).values():
        future.result()

    def allowed():
        return {one.result()["max.message.bytes"].value for one in live.admin.describe_configs(resources).values()}

    wait_for(lambda: allowed() == {str(MOST_BYTES)}, 30, "the topics to take their limit")
    cases = worst_cases(datetime.now(UTC) - timedelta(minutes=1))
    for records, _ in cases.values():
        for topic, data in records:
            live.send(data, topic, partition=0)
    live.flush()
    live.start_worker()
    live.catch_up(300, beyond=datetime.now(UTC) + timedelta(seconds=2))
    labels = live.labels()
    assert {name: verdict(labels["p", name, "t"]) for name in cases} == {name: one[1] for name, one in cases.items()}
    assert allowed() == {str(MOST_BYTES)}
    assert max(len(message.value()) for message in live.messages("quarantine")) > 6 * MB
