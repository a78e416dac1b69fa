"""However the work is cut into batches, it is all done, and no batch grows without a bound."""

import json
from datetime import timedelta

import pytest
from msgspec import Raw

from sidecar.join import batch as batch_module
from sidecar.join import state as state_module
from sidecar.join.engine import Engine
from sidecar.join.routing import encode_message, encoded, key_of
from sidecar.rules import ticks
from sidecar.runtime.live.checkpoint import decode_checkpoint
from sidecar.runtime.live.chunks import Watermarks, encode_chunks
from sidecar.runtime.live.inbox import Inbox
from sidecar.settings import parse_settings
from tests.join.cluster import MemoryStore, arrivals
from tests.rules.desk import START, settings_text

RULES = parse_settings(settings_text(path="requires = []")).rulebook()


def records(decision_id, actions):
    """A decision, then an action each second."""
    shared = {"path": "support", "decision_id": decision_id}
    fields = [{"type": "decision", "selected": "general"}] + [{"type": "action", "action": "general"}] * actions
    times = [START + timedelta(seconds=second) for second in range(len(fields))]
    return [(time, shared | one | {"event_time": time.isoformat()}) for time, one in zip(times, fields, strict=True)]


def encoded_messages(traffic):
    return [(key_of(item), encode_message(item)) for item in arrivals(traffic)]


def test_a_chunk_that_overfills_a_batch_goes_on_from_the_checkpoint_after_a_restart(monkeypatch):
    monkeypatch.setattr(batch_module, "_BATCH_BYTES", 5000)
    traffic = [item for number in range(20) for item in records(f"d{number}", 4)]
    (chunk,) = encode_chunks(0, 0, 0, Watermarks(), Watermarks(1, 1, 1), encoded_messages(traffic))
    store, at, labels, batches, accepted = MemoryStore(), decode_checkpoint(None, 1), [], 0, 0
    while at.senders[0].number == 0:
        assert at.senders[0].watermarks == Watermarks()
        engine, inbox = Engine(RULES, store, at.progress), Inbox()
        inbox.rewind(at)
        inbox.put(0, chunk)
        assert inbox.apply(engine, at)
        batch = engine.drain()
        store.save(batch.changes)
        at.progress, batches = batch.progress, batches + 1
        labels += [json.loads(value) for _, _, value in batch.outputs]
        accepted += sum(count for key, count in batch.counts.items() if key[0] == "records")
        assert sum(len(value) for _, _, value in batch.outputs) < 10_000
    assert batches > 10
    assert accepted == len(traffic)
    assert sorted((label["decision_id"], label["revision"], len(label["actions"])) for label in labels) == sorted(
        (f"d{number}", actions + 1, actions) for number in range(20) for actions in range(5)
    )


@pytest.mark.parametrize("how", ["in order of time", "as one chunk"])
def test_a_busy_decision_is_not_encoded_for_each_of_its_records(monkeypatch, how):
    sizes, encode = [], state_module.encode
    monkeypatch.setattr(state_module, "encode", lambda entity: sizes.append(len(value := encode(entity))) or value)
    monkeypatch.setattr(batch_module, "_BATCH_BYTES", 1 << 30)
    engine, traffic = Engine(RULES, MemoryStore()), records("busy", 600)
    if how == "as one chunk":
        for key, message in encoded_messages(traffic):
            assert engine.receive([key], [Raw(message)]) == 1
    else:
        for item in arrivals(traffic):
            engine.advance(ticks.reached(item.recorded) - 1)
            engine.receive(*encoded([item]))
    assert len(json.loads(engine.drain().outputs[-1][2])["actions"]) == 600
    assert max(sizes) > 20_000
    assert sum(size > 10_000 for size in sizes) == 1
