"""However the work is cut into batches, it is all done, and no batch grows without a bound."""

import json
from datetime import timedelta

import pytest
from msgspec import Raw

from sidecar.join import batch as batch_module
from sidecar.join import entities as entities_module
from sidecar.join import state as state_module
from sidecar.join.engine import Engine
from sidecar.join.routing import encode_message, encoded, key_of
from sidecar.rules import ticks
from sidecar.rules.entities import DecisionState, decision_key
from sidecar.runtime.live.checkpoint import decode_checkpoint
from sidecar.runtime.live.chunks import Watermarks, encode_chunks
from sidecar.runtime.live.exchange import Exchange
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


def test_own_records_that_overfill_a_batch_go_through_the_log_and_no_input_overtakes_them(monkeypatch):
    monkeypatch.setattr(batch_module, "_BATCH_BYTES", 5000)
    traffic, at, store = records("d", 30), decode_checkpoint(None, 1), MemoryStore()
    engine, exchange, inbox, routed = (
        Engine(RULES, store),
        Exchange("x", 0, at),
        Inbox(),
        {0: encoded_messages(traffic)},
    )
    exchange.apply_own(engine, routed)
    assert 0 < len(routed[0]) < len(traffic)
    ((_, chunk),) = exchange.pack(Watermarks(), routed)
    inbox.rewind(at)
    inbox.put(0, chunk)
    labels = []
    while exchange.awaits_own_chunks or engine.unsaved:
        store.save((batch := engine.drain()).changes)
        labels += [json.loads(value) for _, _, value in batch.outputs]
        inbox.apply(engine, at)
    assert [len(label["actions"]) for label in labels] == list(range(31))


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


def under_a_policy(decision_ids):
    """Decisions a second apart that name a policy, each with an outcome that names only its case."""
    for second, name in enumerate(decision_ids):
        time = START + timedelta(seconds=second)
        shared = {"path": "support", "case_id": name, "event_time": time.isoformat()}
        policy = {"policy_id": "routing", "policy_version": "1"}
        yield time, shared | policy | {"type": "decision", "decision_id": name, "selected": "general"}
        yield time, shared | {"type": "outcome", "target": "needed", "source": "helpdesk", "value": 1}


def run_batch(engine, store, traffic, clock):
    keys, messages = encoded(arrivals(traffic))
    assert engine.receive(keys, messages) == len(keys)
    assert engine.advance(ticks.reached(clock))
    store.save((batch := engine.drain()).changes)
    return batch


def test_waiting_decisions_and_idle_cases_are_indexed_in_order_of_time_and_not_of_their_ids():
    store, names = MemoryStore(), ["m", "z", "a"]
    run_batch(Engine(RULES, store), store, under_a_policy(names), START + timedelta(hours=1))
    for queue, kind in ((b"p", b"dsupport"), (b"t", b"csupport")):
        assert [chr(entry[-1]) for entry in store.entries if entry.startswith(queue) and kind in entry] == names


@pytest.mark.parametrize("position", ["by time", "0, as in format 1"])
def test_a_policy_wakes_its_decisions_and_leaves_their_deadlines_in_the_index(position):
    store, names, later = MemoryStore(), ["m", "z", "a"], START + timedelta(hours=1)
    engine = Engine(RULES, store)
    run_batch(engine, store, under_a_policy(names), later)
    for name in names if position != "by time" else ():
        state = engine.state.change(decision_key("support", name), DecisionState)
        state.waits = (state.waits[0]._replace(position=0),)
    store.save(engine.drain().changes)
    policy = {"type": "policy", "policy_id": "routing", "policy_version": "1", "definition": {}}
    later += timedelta(seconds=1)
    batch = run_batch(engine, store, [(later, policy | {"event_time": later.isoformat()})], later)
    labels = [json.loads(value) for stream, _, value in batch.outputs if stream == "labels"]
    assert sorted(label["decision_id"] for label in labels if label["policy"]["digest"]) == sorted(names)
    assert [entry[:1] for entry in batch.changes.index + batch.changes.unindex if b"dsupport" in entry] == [b"p"] * 3


def test_a_batch_reads_few_deadlines_when_few_are_due_and_still_fires_any_number(monkeypatch):
    store, scanned = MemoryStore(), []
    scan = store.scan
    monkeypatch.setattr(store, "scan", lambda *bounds: scanned.append(len(found := scan(*bounds))) or found)
    engine, traffic = Engine(RULES, store), list(under_a_policy(map(str, range(600))))[::2]
    first_mature = START + timedelta(days=14, hours=1, milliseconds=1)
    run_batch(engine, store, traffic, START + timedelta(hours=1))
    for second in range(3):
        scanned.clear()
        assert len(run_batch(engine, store, [], first_mature + timedelta(seconds=second)).outputs) == 1
    assert 0 < sum(scanned) < 100
    assert len(run_batch(engine, store, [], first_mature + timedelta(hours=1)).outputs) == 597


def test_a_backlog_derives_a_decision_once_for_its_first_action_and_again_for_each_later_one(monkeypatch):
    derived, revise = [], entities_module.revise
    monkeypatch.setattr(entities_module, "revise", lambda *given: derived.append(revise(*given)))
    rules, store = parse_settings(settings_text(path='requires = ["action"]')).rulebook(), MemoryStore()
    batch = run_batch(Engine(rules, store), store, records("d", 2), START - timedelta(hours=1))
    labels = [json.loads(value) for _, _, value in batch.outputs]
    assert [(len(one["actions"]), one["recorded_time"][-3:]) for one in labels] == [(1, "01Z"), (2, "02Z")]
    assert len(derived) == 2
