"""Final labels depend on the set of records and the clock, and on nothing else."""

import json
import os
import random
from datetime import datetime, timedelta

import pytest

from sidecar.join.store import entries_of
from sidecar.rules import admission
from sidecar.rules.messages import Refusal
from sidecar.rules.quarantine import GAPS
from sidecar.rules.records import Outage
from sidecar.settings import parse_settings
from tests.join.cluster import Cluster, arrivals
from tests.ledgers import Ledger
from tests.traffic import START, Traffic, settings_text

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("SIDECAR_TEST_SEEDS", 12)))
RULES = parse_settings(settings_text()).rulebook()


def traffic_until(seed, end):
    return [item for item in Traffic(seed, untidy=0.2).generate(cases=30, span=15) if item[0] <= end]


def is_refused(item):
    return isinstance(item, Refusal) or admission.objection(RULES, item) is not None


def end_of(seed):
    return START + timedelta(hours=random.Random(seed).choice([12, 20, 60]))


@pytest.mark.parametrize("seed", SEEDS)
def test_partitions_chunks_lag_and_restarts_change_no_label_and_cause_no_false_gap_or_silence(seed):
    traffic, end = traffic_until(seed, end_of(seed)), end_of(seed)
    truth = Cluster(RULES).in_order(arrivals(traffic), end).ledger()
    found = Cluster(RULES, 1 + seed % 4, seed).at_random(arrivals(traffic), end, chunk=[1, 7, 500][seed % 3]).ledger()
    assert truth.final and not truth.faults
    assert found.faults_against(truth) == []


@pytest.mark.parametrize("seed", SEEDS)
def test_order_and_duplicates_change_no_label(seed):
    traffic, end, shuffler = traffic_until(seed, end_of(seed)), end_of(seed), random.Random(seed)
    truth = Cluster(RULES).in_order(arrivals(traffic), end).ledger()
    usable = [item for item, one in zip(traffic, arrivals(traffic), strict=True) if not is_refused(one)]
    shuffled = traffic + shuffler.choices(usable, k=len(traffic) // 2)  # Each copy of a refused record has its entry.
    shuffler.shuffle(shuffled)
    found = Cluster(RULES, 1 + seed % 3, seed).at_random(arrivals(shuffled), end, chunk=20).ledger()
    assert found.faults_against(truth, history=False) == []


@pytest.mark.parametrize("keep", ['"forever"', '"1h"'])
@pytest.mark.parametrize("seed", SEEDS[:6])
def test_every_record_is_on_a_label_in_quarantine_or_a_counted_duplicate(seed, keep):
    end = START + timedelta(hours=80)
    traffic = traffic_until(seed, end)
    rules = parse_settings(settings_text(keep=keep)).rulebook()
    cluster = Cluster(rules, 3, seed).at_random(arrivals(traffic), end, chunk=30)
    assert sum(count for key, count in cluster.counts.items() if key[0] == "records") == len(traffic)

    def mark(record):
        return datetime.fromisoformat(record["event_time"]), record.get("event_id"), record.get("consent")

    seen, corrected = set(), set()
    for label in cluster.streams["labels"]:
        parts = [label["recommendation"], label["decision"], *label["other_recommendations"]]
        seen |= {mark(part) for part in (*parts, *label["actions"], *label["outcomes"]) if part}
    for entry in cluster.streams["quarantine"]:
        if entry["subject"] == "record":
            seen.add(mark(record := json.loads(entry["record"])))
            corrected.add(record.get("event_id"))
    for _ in range(10):  # A correction shares the entry of its outcome.
        corrected |= {record["event_id"] for _, record in traffic if record.get("corrects", "") in corrected}
    highest = {
        r["event_id"]: r["sequence"]
        for _, r in sorted(traffic, key=lambda item: item[1].get("sequence") or 0)
        if r["type"] == "outcome" and "sequence" in r
    }
    lost = [r for _, r in traffic if r["type"] not in ("policy", "heartbeat", "outage") and mark(r) not in seen]
    lost = [r for r in lost if r.get("sequence", -1) >= highest.get(r.get("event_id"), -1)]  # Else it was replaced.
    outages = {json.dumps(r) for _, r in traffic if r["type"] == "outage"}
    assert sum(entry["type"] == "outage" for entry in cluster.streams["journal"]) == len(outages) or keep != '"forever"'
    assert [record for record in lost if record.get("corrects", "") not in corrected] == []
    assert sum(entry["type"] == "policy" for entry in cluster.streams["journal"]) == 2


@pytest.mark.parametrize("seed", SEEDS)
def test_forgetting_changes_no_label_and_no_entry_when_no_record_comes_after_it(seed):
    end = START + timedelta(hours=120)
    traffic = [item for item in Traffic(seed, untidy=0.2).generate(cases=120, span=15) if item[0] <= end]
    truth = Cluster(RULES).in_order(arrivals(traffic), end).ledger()
    rules = parse_settings(settings_text(keep='"40h"')).rulebook()
    assert Cluster(rules).in_order(arrivals(traffic), end).ledger().faults_against(truth) == []
    assert Cluster(rules, 4, seed).at_random(arrivals(traffic), end, chunk=30).ledger().faults_against(truth) == []


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_after_keep_the_state_holds_only_policies_and_feeds(seed):
    end = START + timedelta(hours=80)
    rules = parse_settings(settings_text(keep='"4h"')).rulebook()
    cluster = Cluster(rules, 3, seed).at_random(arrivals(traffic_until(seed, end)), end, chunk=30)
    for store, engine in zip(cluster.stores, cluster.engines, strict=True):
        assert {key[:1] for key in store.values} == {b"p", b"f"}
        assert store.entries == []
        assert engine.state.entries == len(store.values)
        assert not any(count for key, count in engine.levels.items() if key[0] in ("awaiting", "open_decisions"))


@pytest.mark.parametrize("seed", SEEDS[:6])
def test_holds_change_no_label_and_training_has_exactly_the_eligible_labels_that_are_not_held(seed):
    """Which hours are held is worked out here hour by hour, with none of the engine's periods."""
    end, chance, orders = START + timedelta(hours=60), random.Random(seed), []
    traffic, held = traffic_until(seed, end), {"gate": set(), "operator": set()}
    names = [(path, target) for path, rules in RULES.paths.items() for target in rules.targets]
    for hour in sorted(chance.sample(range(60), 24)):
        time, (path, target), first = START + timedelta(hours=hour), chance.choice(names), chance.randrange(15)
        kind, by = chance.choice(["hold", "release"]), chance.choice(list(held))
        hours = range(first, first + chance.randint(1, 8))
        since, until = ((START + timedelta(hours=edge)).isoformat() for edge in (hours.start, hours.stop))
        order = {"type": kind, "path": path, "target": target, "since": since, "until": until, "by": by, "reason": "r"}
        as_of = time.isoformat() if by == "gate" else None
        orders.append((time, order | {"event_time": time.isoformat(), "as_of": as_of}))
        cells = {(path, target, one) for one in hours}
        for holder in held if (kind, by) == ("release", "operator") else [by]:
            held[holder] = held[holder] | cells if kind == "hold" else held[holder] - cells

    def is_held(label):
        hour = (datetime.fromisoformat(label["decision_time"]) - START) // timedelta(hours=1)
        return (label["path"], label["target"], hour) in held["gate"] | held["operator"]

    def last_of(rows):
        return {(row["path"], row["decision_id"], row["target"]): row for row in rows}

    mixed = sorted(traffic + orders + orders[:5], key=lambda item: item[0])
    if seed % 2:
        chance.shuffle(mixed)
    cluster = Cluster(RULES, 1 + seed % 3, seed).at_random(arrivals(mixed), end, chunk=20)
    truth = Cluster(RULES).in_order(arrivals(traffic), end).ledger()
    assert Ledger.of(cluster.streams["labels"], [], []).final == truth.final
    eligible = {key: label for key, label in last_of(cluster.streams["labels"]).items() if label["eligible"]}
    training = {key: row for key, row in last_of(cluster.streams["training"]).items() if "retracted" not in row}
    assert training == {key: label for key, label in eligible.items() if not is_held(label)}
    assert 0 < len(training) < len(eligible)


def test_the_index_can_be_rebuilt_from_the_values():
    end = START + timedelta(hours=14)
    for store in Cluster(RULES, 2).at_random(arrivals(traffic_until(1, end)), end, chunk=10).stores:
        assert store.entries == sorted(entry for item in store.values.items() for entry in entries_of(*item)) != []


def test_the_traffic_reaches_every_gap_that_records_can_cause():
    end = START + timedelta(hours=60)
    ledgers = [Cluster(RULES).in_order(arrivals(traffic_until(seed, end)), end).ledger() for seed in range(12)]
    reached = {claim for ledger in ledgers for claims in ledger.ever.values() for claim in claims}
    assert reached >= GAPS.keys() - {"too_large", "invalid"}


@pytest.mark.parametrize("seed", SEEDS)
def test_silence_is_read_exactly_where_single_reports_vouches_and_outages_allow_it(seed):
    """The contract's rule, worked out from every record with none of the engine's runs, queues or revisits."""
    end, pause = START + timedelta(hours=60), timedelta(hours=2.5)
    traffic, spans, outages, seen = traffic_until(seed, end), [], [], set()
    for item in arrivals(traffic):
        if is_refused(item) or (item.path, getattr(item.record, "source", None)) != ("ads", "shop"):
            continue
        record, up_to = item.record, min(item.record.event_time, item.recorded)
        if item.raw in seen:
            continue
        seen.add(item.raw)
        if isinstance(record, Outage):
            outages.append((record.since, record.event_time))
            continue
        spans.append((up_to - pause, up_to))
        if since := getattr(record, "since", None):
            spans.append((since, up_to))
            outages = [(start, stop) for start, stop in outages if start < since or stop > up_to]
    cluster = Cluster(RULES, 3, seed).at_random(arrivals(traffic), end, chunk=30)
    labels = {label["decision_id"]: label for label in cluster.streams["labels"] if label["target"] == "spend"}
    assert labels
    for label in labels.values():
        reach, window_end = (datetime.fromisoformat(label[name]) for name in ("decision_time", "window_end"))
        lost = any(start <= window_end and stop >= reach for start, stop in outages)
        for start, stop in sorted(spans):
            reach = max(reach, stop) if start <= reach else reach
        assert ("feed_outage" in label["gaps"]) == (lost or reach < window_end)
