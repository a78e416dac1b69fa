"""A load gives the labels that its records would have given had they come in their own time."""

from datetime import timedelta

import pytest

from sidecar.rules import ticks
from sidecar.settings import parse_settings
from tests.join.cluster import Cluster, arrivals
from tests.traffic import START, Traffic, settings_text

RULES = parse_settings(settings_text()).rulebook()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_untidy_history_loaded_over_partitions_and_restarts_gives_the_labels_of_a_replay(seed):
    traffic = Traffic(seed, untidy=0.2).generate(cases=30, span=15)
    now, end = START + timedelta(hours=70), START + timedelta(hours=80)
    truth, items = Cluster(RULES).in_order(arrivals(traffic), end).ledger(), arrivals(traffic)
    for item in items:
        item.loaded = ticks.reached(now)
    cluster = Cluster(RULES, 1 + seed % 3, seed).at_random(items, end, chunk=[7, 500][seed % 2])
    assert cluster.ledger().faults_against(truth) == []
    assert {label["revision"] for label in cluster.streams["labels"]} == {1}
    assert sum(count for key, count in cluster.counts.items() if key[0] == "loaded_records") == len(traffic)
