"""A batch is bounded by the bytes that it decodes and sends, and what does not fit is done by the next."""

import json
import tracemalloc

import pytest

from sidecar.join import batch as batch_module
from sidecar.join import erased as erased_module
from sidecar.join.backlog import Backlog
from sidecar.join.engine import Engine
from sidecar.join.routing import Partitioning, encoded
from sidecar.rules import ticks
from sidecar.rules.messages import JoinCase, Member
from sidecar.settings import parse_settings
from tests.join.cluster import Cluster, MemoryStore, arrivals
from tests.join.test_properties import RULES, end_of, traffic_until
from tests.rules.desk import SILENT, START, at, settings_text

MB = 1 << 20
DECISIONS = 200
SIZE = 600_000


def rules(path=""):
    text = settings_text(path=f'requires = ["policy"]\n{path}', reopened=f'{SILENT}, max_pause = "1d"')
    return parse_settings(text).rulebook()


def record(kind, time=START, **fields):
    return time, {"type": kind, "path": "support", "event_time": time.isoformat()} | fields


class Driver:
    """Runs one kind of work to its end, batch by batch, and keeps only each label's last verdict."""

    def __init__(self):
        self.store, self.said = MemoryStore(), {}
        self.engine = Engine(rules(), self.store, cache_bytes=3 * MB)

    def commit(self):
        batch = self.engine.drain()
        self.store.save(batch.changes)
        for stream, key, value in batch.outputs:
            if stream == "labels":
                head = json.loads(value[: value.index(b',"eligible"')] + b"}")
                self.said[key] = head["value"], *head["gaps"]

    def send(self, *records):
        keys, messages = encoded(arrivals(records))
        while keys or self.engine.has_backlog:
            done = self.engine.receive(keys, messages)
            keys, messages = keys[done:], messages[done:]
            self.commit()

    def advance(self, time):
        while not self.engine.advance(ticks.reached(time), 800):
            self.commit()
        self.commit()

    def sweep(self):
        self.engine.adopt(rules('keep = "40d"').after(self.engine.rules))
        while self.engine.is_sweeping:
            self.engine.sweep(1800)
            self.commit()

    def bounded(self, work, *arguments):
        """The labels' verdicts after it. The decisions take 120 MB, and a revision of each as much again."""
        tracemalloc.start()
        try:
            work(*arguments)
            assert tracemalloc.get_traced_memory()[1] < 80 * MB
        finally:
            tracemalloc.stop()
        assert len(self.said) == DECISIONS
        return set(self.said.values())


@pytest.mark.slow
def test_no_kind_of_work_holds_all_of_many_large_decisions():
    driver, policy = Driver(), {"policy_id": "p", "policy_version": "1"}
    for n in range(DECISIONS):
        driver.send(record("decision", decision_id=n, case_id="c", selected="a", assignment="x" * SIZE, **policy))
    send, advance, bounded = driver.send, driver.advance, driver.bounded
    assert bounded(advance, at(hours=1)) == {(None, "unknown_policy")}
    assert bounded(send, *(record("action", decision_id=n, action="a") for n in range(DECISIONS)))
    send(record("policy", at(hours=2), definition={}, **policy))
    assert bounded(advance, at(days=15)) == {(None,)}
    send(record("heartbeat", at(days=16), source="reopened"))
    assert bounded(advance, at(days=17)) == {(None, "feed_outage")}
    send(record("heartbeat", at(days=18), source="reopened", since=START.isoformat()))
    assert bounded(advance, at(days=19)) == {(0,)}
    advance(at(days=20))
    assert bounded(send, record("outcome", at(days=20), case_id="c", target="needed", source="board", value=1))
    assert bounded(advance, at(days=21)) == {(1,)}
    assert bounded(driver.sweep) == {(1,)}
    assert bounded(advance, at(days=90)) == {(1,)}
    assert [key for key in driver.store.values if key[:1] in b"bcd"] == []


def test_messages_for_other_partitions_fill_a_batch():
    engine = Engine(rules(), MemoryStore(), partition=0, partitioning=Partitioning(1000))
    outcome = {"case_id": "c", "target": "needed", "source": "helpdesk", "value": 1}
    for n in range(1000):
        member = Member(START, f"d{n}", 0)
        assert engine.receive(*encoded([JoinCase(0, "support", "c", member)]))
    updates = [record("outcome", **outcome, event_id="o", sequence=n) for n in range(500)]
    assert engine.receive(*encoded(arrivals(updates))) < 20
    assert sum(map(len, engine.drain().outbox.values())) < 40_000


@pytest.mark.parametrize("seed", range(4))
def test_batches_that_end_amid_the_messages_of_one_record_change_no_label(seed, monkeypatch):
    traffic, end = traffic_until(seed, end_of(seed)), end_of(seed)
    truth = Cluster(RULES).in_order(arrivals(traffic), end).ledger()
    monkeypatch.setattr(batch_module, "_BATCH_BYTES", 100)
    waited, extend = [], Backlog.extend
    monkeypatch.setattr(Backlog, "extend", lambda *given: waited.append(extend(*given)))
    found = Cluster(RULES, 1 + seed % 2, seed).at_random(arrivals(traffic), end, chunk=20).ledger()
    assert waited
    assert found.faults_against(truth) == []


def test_no_stored_value_grows_with_the_list_of_erased_cases(monkeypatch):
    monkeypatch.setattr(erased_module, "_PAGE_BYTES", 16)
    driver, names = Driver(), [f"case-{n}" for n in range(2000)]
    driver.send(*(record("erasure", case_id=name) for name in names))
    assert max(len(value) for key, value in driver.store.values.items() if key[:1] == b"e") < 40
    engine = Engine(rules(), driver.store, driver.engine.drain().progress)
    assert all(engine.facts.is_erased("support", name) for name in names)
    assert not engine.facts.is_erased("support", "another")
