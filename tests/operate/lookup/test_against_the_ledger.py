"""Partitions lag and restart at random, and after each batch the lookups are compared with what the ledger holds."""

import json
import os
from collections import Counter
from datetime import timedelta

import pytest

from sidecar.operate.lookup.finder import StateFinder
from sidecar.operate.lookup.readers import Snapshot
from sidecar.rules.entities import DECISION, names_in
from sidecar.rules.ledger import to_json
from sidecar.runtime.http.lookups import Code, NoAnswer
from sidecar.settings import parse_settings
from tests.join.cluster import Cluster, arrivals
from tests.traffic import START, Traffic, settings_text

pytestmark = pytest.mark.slow

SETTINGS = parse_settings(settings_text())
DEFINING = ("recommendation", "decision")


class Watched(Cluster):
    def __init__(self, traffic, *arguments):
        super().__init__(*arguments)
        self.lines = {line: record for line, (_, record) in enumerate(traffic, 1)}
        self.finder, self.seen = StateFinder(SETTINGS, self), Counter()

    def begin(self):
        def read(key, others):
            at = self.partitioning.owner(key)
            values = {one: self.stores[at].values.get(one) for one in (key, *others)}
            return Snapshot(values, self.rules, self.engines[at].tick)

        return read

    def _commit(self, partition, restart=False):
        outbox = super()._commit(partition, restart)
        keys = sorted(key for key in self.stores[partition].values if key[0] == DECISION)
        self.compare(self.random.sample(keys, min(3, len(keys))))
        return outbox

    def compare(self, keys):
        labels = {(one["decision_id"], one["target"]): one for one in self.streams["labels"]}
        entries = {one["quarantine_id"]: one for one in self.streams["quarantine"]}
        for path, name in map(names_in, keys):
            try:
                answer = json.loads(to_json(self.finder.decision(path, name)))
            except NoAnswer as error:
                assert error.code == Code.NOT_OPEN
                continue
            shown = [one["label"] for one in answer["labels"]]
            targets = [target for of, target in labels if of == name]
            assert sorted([label["target"] for label in shown] + answer["being_revised"]) == sorted(targets)
            for label in shown:
                written = labels[name, label["target"]]
                assert label == written | {"recorded_time": label["recorded_time"] and written["recorded_time"]}
                self.seen[label["observation_state"]] += 1
            for entry in answer["quarantine"]:
                written = entries[entry["quarantine_id"]]
                assert written["status"] == "open"
                if entry["subject"] == "gap":  # The record that defines the decision may have come after the entry.
                    shown_record = self.lines[entry["origin"]["line"]]
                    assert str(shown_record["decision_id"]) == name and shown_record["type"] in DEFINING
                    written = written | {"origin": entry["origin"]}
                assert entry == {key: written[key] for key in entry} | {"detail": entry["detail"] and written["detail"]}
                self.seen[entry["subject"]] += 1
            self.seen["being_revised"] += len(answer["being_revised"])


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIDECAR_TEST_SEEDS", 3))))
def test_a_lookup_says_only_what_the_ledger_does(seed):
    end = START + timedelta(hours=40)
    traffic = [item for item in Traffic(seed, untidy=0.2).generate(cases=30, span=15) if item[0] <= end]
    cluster = Watched(traffic, SETTINGS.rulebook(), 2 + seed % 2, seed).at_random(arrivals(traffic), end, chunk=12)
    assert all(cluster.seen[kind] for kind in ("immature", "unknown", "gap", "record")), cluster.seen
    cluster.seen.clear()
    cluster.compare([key for store in cluster.stores for key in store.values if key[0] == DECISION])
    assert cluster.seen["exposed"] and not cluster.seen["being_revised"]
