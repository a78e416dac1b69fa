"""What a release stored in Kafka and Redis must open in every later one. Never make a sample again."""

import json
from base64 import b64decode
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
import pytest
import redis

from sidecar.errors import SidecarError
from sidecar.join.engine import Engine
from sidecar.join.routing import decode_message, key_of
from sidecar.join.stores.redis import RedisStore
from sidecar.kafka import topics
from sidecar.kafka.reading import TopicReader
from sidecar.ledger.clock_reports import ledger_clock, read_reports
from sidecar.rules import ticks
from sidecar.rules.rulebook import RELEASE
from sidecar.runtime.live import checkpoint
from sidecar.runtime.live.chunks import decode_chunk
from sidecar.runtime.live.meta import Meta
from sidecar.runtime.live.restore import restore
from tests.live import Deployment

T0 = datetime(2026, 3, 1, tzinfo=UTC)
SETTINGS = """
[paths.p]
keep = "forever"
[paths.p.targets.t]
window = "20000d"
sources.s = { kind = "exposed" }
sources.quiet = { kind = "proxy", silence = 0, silence_means = "it reports everything" }
"""
_BASE = {"path": "p", "event_time": T0.isoformat()}
RECORDS = [
    _BASE | {"type": "policy", "policy_id": "r", "policy_version": 1, "definition": {"threshold": 0.5}},
    _BASE | {"type": "heartbeat", "source": "quiet"},
    _BASE | {"type": "outcome", "case_id": "c", "target": "t", "source": "s", "value": 1, "event_id": "o"},
    _BASE | {"type": "outcome", "case_id": "c", "target": "t", "source": "s", "value": 7, "corrects": "o"},
    _BASE | {"type": "action"},
    *(
        _BASE | {"decision_id": name, "case_id": "c"} | part
        for name in "abc"
        for part in (
            {"type": "recommendation", "model": "m", "model_version": 1, "features": {"x": 1.5}},
            {"type": "decision", "selected": "go", "policy_id": "r", "policy_version": 1},
            {"type": "action", "action": "go"},
        )
    ),
]
"""The input from which the sample was made."""


FORMAT_2_RECORDS = [
    _BASE | {"type": "heartbeat", "source": "quiet", "since": "2026-02-01T00:00:00Z"},
    _BASE | {"type": "outage", "source": "quiet", "since": "2026-02-28T00:00:00Z"},
    _BASE | {"type": "outcome", "decision_id": "b", "target": "t", "source": "s", "value": "NA"},
    _BASE | {"type": "erasure", "case_id": "gone"},
]
"""What the sample of format 2 has besides."""


def sample(name, version=1):
    found = json.loads(Path(__file__).with_name(f"format_{version}.json").read_text())[name]
    return found if isinstance(found, str) else [(p, k and b64decode(k), v and b64decode(v)) for p, k, v in found]


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture
def live(tmp_path, kafka, redis_server, prefix, version):
    live = Deployment(tmp_path, SETTINGS, kafka.bootstrap, redis_server.url, prefix)
    topics.ensure_topics(live.admin, live.kafka, topics.own_topics(live.kafka))
    for name in ("meta", "clock", "changelog"):
        for partition, key, value in sample(name, version):
            live.send(value, name, key=key, partition=partition)
    live.flush()
    return live


def test_stored_rules_state_and_clock_open_and_the_labels_run_their_course(live, redis_server, version):
    end, labels = T0 + timedelta(days=20_001), {}
    with TopicReader(live.kafka, live.admin) as reader:
        assert ledger_clock(read_reports(reader, live.kafka)) > T0
        meta = Meta(live.kafka, reader)
        meta.propose(live.settings)
        meta.propose(live.settings)
        assert [one.rules.release for one in meta.versions] == [version, RELEASE]
        assert all(meta.versions[-1].own_topic_ids.values())
        for partition in range(2):
            store = RedisStore(redis.Redis.from_url(redis_server.url), live.kafka.prefix, "sample", partition)
            restore(store, reader, live.kafka.topic("changelog"), partition, lambda: None)
            at = checkpoint.decode_checkpoint(store.get([checkpoint.KEY])[0], 2)
            engine = Engine(
                meta.versions[0].rules,
                store,
                at.progress,
                partition=partition,
                partitioning=meta.versions[-1].partitioning,
            )
            assert meta.versions[-1].partitioning.hash == "xxh3-64"
            engine.adopt(meta.versions[-1].rules)
            engine.sweep(100)
            assert engine.facts.is_erased("p", "gone") == (version == 2)
            assert not engine.is_sweeping
            engine.facts.feeds.note_report(engine.rules.paths["p"], "quiet", end, ticks.reached(end))
            engine.advance(ticks.reached(end))
            labels |= {key: json.loads(value) for stream, key, value in engine.drain().outputs if stream == "training"}
    found = {one["decision_id"]: (one["value"], one["recommendation"]["features"]) for one in labels.values()}
    assert found == dict.fromkeys("abc" if version == 1 else "ac", (7, {"x": 1.5}))


def test_the_stored_log_opens(version):
    chunks = [decode_chunk(value) for _, _, value in sample("log", version)]
    messages = [decode_message(message) for chunk in chunks for message in chunk.messages]
    assert [key for chunk in chunks for key in chunk.keys] == list(map(key_of, messages))
    added, more = ({"CoverageDeclaration", "CaseErased"}, FORMAT_2_RECORDS) if version == 2 else (set(), [])
    kinds = Counter(type(message).__name__ for message in messages)
    assert kinds.keys() == {"Arrival", "Refusal", "JoinCase", "AssignOutcomes", "SourceProgress"} | added
    assert kinds["Arrival"] + kinds["Refusal"] == len(RECORDS + more) + 1  # The policy goes to both partitions.


def test_a_copy_of_format_1_is_restored_from_the_changelog_and_a_newer_one_is_refused(redis_server, prefix):
    client, key = redis.Redis.from_url(redis_server.url), f"{prefix}:{{x:0}}:state"
    client.hset(key, b"\0position", sample("redis_position"))
    assert RedisStore(client, prefix, "x", 0).open() is None
    client.hset(key, b"\0position", "3 anything")
    with pytest.raises(SidecarError, match="format version 3"):
        RedisStore(client, prefix, "x", 0).open()


def test_newer_topics_are_refused(live):
    live.send(b'{"format": 3}', "meta", key="next")
    live.send(b'{"format": 3}', "clock", key="0")
    live.flush()
    with TopicReader(live.kafka, live.admin) as reader:
        for read in (
            Meta(live.kafka, reader).refresh,
            lambda: read_reports(reader, live.kafka),
            lambda: decode_chunk(msgspec.msgpack.encode([3, "anything"])),
            lambda: checkpoint.decode_checkpoint(msgspec.msgpack.encode({"format": 3}), 2),
        ):
            with pytest.raises(SidecarError, match=r"format version 3.*upgrade"):
                read()
