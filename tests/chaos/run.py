"""One run of the harness."""

import json
import math
import time
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import redis

from sidecar.join.stores import paged_index
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.runtime.replay.run import replay
from tests.chaos.faults import FAULTS, FAULTS_OF_A_CLUSTER, PATIENCE_S
from tests.chaos.producer import Producer, key_of
from tests.chaos.rig import Rig
from tests.chaos.store_faults import FAULTS_OF_A_STORE
from tests.ledgers import Ledger
from tests.services import wait_for
from tests.traffic import settings_text


@dataclass(frozen=True)
class Plan:
    brokers: int
    faults: int
    """At least this many, in whole rounds of one of each kind."""
    records: int
    """At least this many."""
    cases_per_second: int
    keep_s: int | None = None
    kinds: tuple[str, ...] = ()
    """The names of the faults in a round, if not all."""
    store: str = "redis"


@dataclass
class Result:
    faults: Counter = field(default_factory=Counter)
    records: int = 0
    labels: int = 0
    revisions: int = 0
    findings: list = field(default_factory=list)


def run(folder, seed, plan, say=print):
    unit, keep_s = timedelta(milliseconds=250), plan.keep_s
    faults = FAULTS | FAULTS_OF_A_STORE[plan.store] | (FAULTS_OF_A_CLUSTER if plan.brokers > 1 else {})
    kinds = sorted(plan.kinds or faults)
    text = settings_text(unit, f'"{keep_s}s"' if keep_s else '"forever"')
    result = Result()

    def note(name, evidence):
        result.faults[name] += 1
        say(f"{result.faults.total():>4} {name}: {evidence}")

    with Rig(folder, text, seed, unit, plan.brokers, plan.store) as rig:
        rig.start()
        producer = Producer(rig.deployment, rig.acknowledged, seed, unit, plan.cases_per_second)
        note("input days behind", _start_with_outcomes_days_behind(rig, producer, cases=20 * plan.cases_per_second))
        producer.start()
        for _ in range(math.ceil(plan.faults / len(kinds))):
            for name in rig.random.sample(kinds, len(kinds)):
                rig.recover()
                note(name, faults[name](rig))
        wait_for(lambda: rig.acknowledged.count >= plan.records, 3600, "enough records")
        producer.enough.set()
        wait_for(producer.finished.is_set, PATIENCE_S, "the traffic to end")
        settled = datetime.now(UTC) + 5 * unit + timedelta(seconds=keep_s or 0)
        clock = rig.deployment.catch_up(3600, settled)
        result.findings += [f"the traffic's producer failed: {error}" for error in producer.errors]
        if keep_s:
            result.findings += _left_in_state(rig)
        for worker in rig.running:
            rig.terminate(worker)
        _account(rig, folder, clock, result)
    return result


def _start_with_outcomes_days_behind(rig, producer, cases):
    """The other inputs are read up to now while three days of outcomes cannot be, so every window has long ended."""
    outcomes = producer.backlog(3, cases)
    values = [({"key": key_of(r), "timestamp": round(t.timestamp() * 1000)}, json.dumps(r)) for t, r in outcomes]
    held = rig.open_transaction("outcomes", values)
    for name in NATIVE_TOPICS:  # From here the broker's clock dates records, so that a producer's delay is no lateness.
        rig.configure_topic(name, {"message.timestamp.type": "LogAppendTime"})
    rig.add_worker()
    rig.add_worker()
    rig.configure_topic("changelog", {"segment.ms": 15_000, "min.cleanable.dirty.ratio": 0.1})  # Really compact it.
    rig.recover()

    def decisions():
        return int(sum(worker.metric("provenance_open_decisions") for worker in rig.running))

    wait_for(lambda: decisions() > cases, PATIENCE_S, "the other inputs to be read")
    time.sleep(2)
    assert rig.clock() < time.time() - 2 * 86400, "the clock ran past outcomes that had not been read"
    evidence = f"{decisions()} decisions were read while {len(outcomes)} outcomes were not, and the clock waited"
    held.commit_transaction(60)
    for _, value in values:
        rig.acknowledged.add(value.encode())
    return evidence


def _left_in_state(rig):
    client = redis.Redis.from_url(rig.redis.url)
    fields = [field for state in rig.state_keys() for field in client.hkeys(state)]
    left = [f"{field} is left in the store" for field in fields if field[:1] in b"dc" + paged_index.ROOT]
    live = {}
    for message in rig.deployment.messages("changelog"):
        live[message.key()] = message.value() is not None
    return left + [f"{key} has no tombstone" for key, there in live.items() if there and key[:1] in b"dc"]


def _account(rig, folder, clock, result):
    """Replay what the input topics hold, and judge the live ledger against that."""
    deployment, held = rig.deployment, Counter()
    with (folder / "input.jsonl").open("wb") as file:
        for name in NATIVE_TOPICS:
            for message in deployment.messages(name):
                file.write(b'{"recorded_time":%d,%b\n' % (message.timestamp()[1], message.value()[1:]))
                held[hash(message.value())] += 1
    result.records = held.total()
    result.findings += rig.acknowledged.findings(held)
    replay(deployment.settings, [(folder / "input.jsonl", None)], folder / "replayed", clock)
    truth = Ledger.in_folder(folder / "replayed")
    labels = _rules_never_go_back(deployment.records("labels"), rig.digests, result.findings)
    live = Ledger.of(labels, deployment.records("training"), deployment.records("quarantine"))
    result.labels, result.revisions = len(live.final), live.revisions
    result.findings += truth.faults + live.faults_against(truth)


def _rules_never_go_back(labels, digests, findings):
    last = {}
    for label in labels:
        if label["path"] == "desk":
            version = digests.index(label["rules"])
            if version < last.get(label["decision_id"], 0):
                findings.append(f"{label['decision_id']}: its rules went back")
            last[label["decision_id"]] = version
        yield label
