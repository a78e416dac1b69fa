"""`sidecar capture` on a real broker."""

import json
import os
import re
import signal
import time
from datetime import UTC, datetime

import pytest

from sidecar.intake.reader import Reader
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.rules.records import NATIVE_TOPICS, Origin
from sidecar.settings import parse_settings
from tests.manual import blocks
from tests.runtime.http.sidecars import Sidecar, call, decision, outcome
from tests.services import Kafka, free_port, wait_for

SETTINGS = blocks("docs/reference/http.md", "toml")[0]


def capture(folder, bootstrap, prefix, settings=SETTINGS, **environment):
    (folder / "token.txt").write_text("s3cret\n")
    environment |= {"SIDECAR_KAFKA__BOOTSTRAP": bootstrap, "SIDECAR_KAFKA__PREFIX": prefix}
    environment.setdefault("SIDECAR_HTTP__TIMEOUT_S", "50")
    return Sidecar(folder, settings, "capture", SIDECAR_KAFKA__PARTITIONS="1", **environment)


def native_messages(bootstrap, prefix):
    kafka = parse_settings(SETTINGS, {"SIDECAR_KAFKA__BOOTSTRAP": bootstrap, "SIDECAR_KAFKA__PREFIX": prefix}).kafka
    with TopicReader(kafka, connect(kafka)) as reader:
        return {name: [message.value() for message in reader.read(kafka.topic(name))] for name in NATIVE_TOPICS}


def test_the_manuals_request_reaches_kafka_and_its_bad_record_is_still_refused_there(kafka, prefix, tmp_path):
    body = re.search("<<END(.*)END", blocks("docs/reference/http.md", "sh")[1], re.DOTALL)[1]
    body = body.replace("$(date +%s)", str(int(time.time())))
    beat = {"type": "heartbeat", "path": "support", "source": "helpdesk", "event_time": 1772323200}
    erasure = {"type": "erasure", "path": "support", "case_id": "c1", "event_time": 1772323200}
    with capture(tmp_path, kafka.bootstrap, prefix) as sidecar:
        answer = sidecar.post(body.encode(), Authorization="Bearer s3cret")
        assert answer.body == json.loads(blocks("docs/reference/http.md", "json")[0])
        assert sidecar.post([beat, outcome(case_id="c1"), erasure], Authorization="Bearer s3cret").status == 200
        wait_for(lambda: call(sidecar.port, "/readyz").status == 200, 30, "readiness")
    # The process was killed, so nothing can have been sent after its answers.
    found = native_messages(kafka.bootstrap, prefix)
    good, bad = body.strip().encode().split(b"\n")
    assert found["decisions"][0] == good and found["control"] == []
    assert [json.loads(value)["type"] for value in found["outcomes"]] == ["outcome", "heartbeat"]
    read = Reader(parse_settings(SETTINGS)).read
    [refusal] = read(found["actions"][0], Origin(2, 0, 0), datetime.now(UTC))
    assert (refusal.raw, refusal.reason, refusal.decision_id) == (bad, "invalid", "d1")
    assert refusal.detail == answer.body["results"][1]["detail"]
    assert read(found["decisions"][1], Origin(1, 0, 1), datetime.now(UTC))[0].record_type == "erasure"


@pytest.mark.server
def test_with_kafka_down_it_lives_says_why_and_acknowledges_nothing(prefix, tmp_path):
    with capture(tmp_path, f"127.0.0.1:{free_port()}", prefix, SIDECAR_HTTP__TIMEOUT_S="1") as sidecar:
        assert sidecar.post(decision("d1"), Authorization="Bearer s3cret").status == 503
        wait_for(lambda: "cannot reach Kafka" in call(sidecar.port, "/readyz").body, 30, "the cause")
        assert [call(sidecar.port, route).status for route in ("/readyz", "/healthz")] == [503, 200]
        assert sidecar.stop() == 0


@pytest.mark.slow
def test_without_kafka_it_says_what_to_set(tmp_path):
    result = Sidecar(tmp_path, blocks("docs/reference/client.md", "toml")[0]).cli("capture", "--config", "sidecar.toml")
    assert result.returncode == 2 and "kafka.bootstrap" in result.stderr


@pytest.mark.server
def test_a_broker_that_stops_answering_gets_no_request_acknowledged(prefix, tmp_path):
    def post(name):
        return sidecar.post(decision(name), Authorization="Bearer s3cret").status

    with (
        Kafka(tmp_path / "kafka") as broker,
        capture(tmp_path, broker.bootstrap, prefix, SIDECAR_HTTP__TIMEOUT_S="2") as sidecar,
    ):
        wait_for(lambda: post("before") == 200, 120, "the first record")
        broker.freeze()
        assert post("during") == 503
        wait_for(lambda: call(sidecar.port, "/readyz").status == 503, 60, "readiness to be lost")
        os.kill(broker.pid, signal.SIGCONT)
        wait_for(lambda: post("after") == 200, 120, "the intake to recover")
        assert sidecar.stop() == 0
        stored = {json.loads(value)["decision_id"] for value in native_messages(broker.bootstrap, prefix)["decisions"]}
    assert stored >= {"before", "after"}
