"""`sidecar check --live`. What it says of permissions is in test_restricted.py."""

import json
import time

import pytest
from confluent_kafka import KafkaError

from sidecar.errors import SidecarError
from sidecar.kafka import producing
from sidecar.kafka.findings import Level
from sidecar.operate.check.live import check_live
from sidecar.settings import parse_settings
from tests.kafka.test_topics import EVENTS, create, setting
from tests.live import Deployment
from tests.operate.commands import Commands
from tests.runtime.live.test_live import QUICK
from tests.services import free_port, wait_for


def texts(settings, level):
    return {subject: " ".join(f.text for f in found if f.level is level) for subject, found in check_live(settings)}


def test_it_reports_every_problem_and_changes_nothing(tmp_path, kafka, prefix, monkeypatch):
    text, no_redis = QUICK + EVENTS.replace("TOPIC", f"{prefix}-rows"), f"redis://127.0.0.1:{free_port()}"
    live = Deployment(tmp_path, text, kafka.bootstrap, no_redis, prefix)
    made = {f"{prefix}-rows": {"cleanup.policy": "compact"}, f"{prefix}.journal": {"retention.ms": 1000}}
    create(live.admin, made | {f"{prefix}.labels": {}})
    real_time = time.time
    with monkeypatch.context() as patch:
        patch.setattr(time, "time", lambda: real_time() + 3000)
        found = texts(live.settings, Level.PROBLEM)
    assert "Redis" in found["Redis"] and "is compacted" in found["Inputs"] and "ahead of" in found["Clocks"]
    assert "--add-config retention.ms=-1" in found["Topics"] and "kafka.partitions cannot change" in found["Topics"]
    wait_for(lambda: f"{prefix}.log-check" not in live.admin.list_topics().topics, 30, "the scratch topic to go")
    assert {name for name in live.admin.list_topics().topics if name.startswith(prefix)} == {*made, f"{prefix}.labels"}
    assert setting(live.admin, f"{prefix}.labels", "max.message.bytes") == "1048588"


def test_it_says_when_the_clocks_could_not_be_compared(tmp_path, kafka, redis_server, prefix):
    environment = {"SIDECAR_KAFKA__CREATE_TOPICS": "false"}
    live = Deployment(tmp_path, QUICK, kafka.bootstrap, redis_server.url, prefix, environment=environment)
    unchecked = texts(live.settings, Level.UNCHECKED)
    assert "clock was not compared" in unchecked["Clocks"] and "whether Kafka takes zstd" in unchecked["Compression"]
    with pytest.raises(SidecarError, match="found 1 problem"):
        Commands(live.config, environment=live.environment).invoke("check", "--live")


def test_it_tries_the_client_that_joins_the_group_too(tmp_path, kafka, redis_server, prefix, monkeypatch):
    live = Deployment(tmp_path, QUICK, kafka.bootstrap, redis_server.url, prefix)
    nowhere = {"bootstrap_servers": f"127.0.0.1:{free_port()}"}
    monkeypatch.setattr("sidecar.operate.check.live.connection_options", lambda _: nowhere)
    assert "aiokafka does not" in texts(live.settings, Level.PROBLEM)["Kafka"]


def test_it_tries_the_codec_with_a_batch_that_is_really_compressed(deploy, prefix, monkeypatch):
    live = deploy(QUICK)
    only_compressed = {"message.timestamp.type": "LogAppendTime", "max.message.bytes": 500}
    create(live.admin, {f"{prefix}.clock": only_compressed})
    assert texts(live.settings, Level.OK)["Compression"] == "Kafka takes zstd"
    assert {(message.key(), message.value()) for message in live.messages("clock")} == {(b"time", None)}

    # Apache Kafka takes every codec, so its refusal for size stands in for that of a service which does not.
    monkeypatch.setattr(producing, "compression_config", lambda _: {})
    assert "nothing could be written" in texts(live.settings, Level.UNCHECKED)["Compression"]
    monkeypatch.setattr(producing, "_CODEC_REFUSED", (KafkaError.MSG_SIZE_TOO_LARGE,))
    assert 'kafka.compression = "zstd"' in texts(live.settings, Level.PROBLEM)["Compression"]


def test_json_has_a_line_for_each_subject(tmp_path, kafka, redis_server, prefix):
    live = Deployment(tmp_path, QUICK, kafka.bootstrap, redis_server.url, prefix)
    lines = Commands(live.config, environment=live.environment).text("check", "--live", "--json").splitlines()
    subjects = [json.loads(line)["subject"] for line in lines]
    assert subjects == ["Redis", "Kafka", "Topics", "Inputs", "Clocks", "Compression", "Permissions"]


def test_with_neither_service_configured_it_names_both():
    found = texts(parse_settings(QUICK), Level.PROBLEM)
    assert "set redis.url" in found["Redis"] and "set kafka.bootstrap" in found["Kafka"]
