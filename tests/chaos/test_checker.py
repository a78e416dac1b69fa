"""The checker must reject a doctored ledger, or its silence would prove nothing."""

import copy
from collections import Counter
from datetime import timedelta

import pytest

from sidecar.settings import parse_settings
from tests.chaos.acknowledgements import Acknowledgements
from tests.join.cluster import Cluster, arrivals
from tests.ledgers import Ledger, key_of
from tests.traffic import START, Traffic, settings_text


@pytest.fixture(scope="module")
def honest():
    traffic = arrivals(Traffic(3).generate(cases=40, span=10))
    return Cluster(parse_settings(settings_text()).rulebook()).in_order(traffic, START + timedelta(hours=60))


def clean_history(streams):
    """The revisions of a label that never had a gap, and ends eligible with an observed value."""
    for last in reversed(streams["labels"]):
        history = [label for label in streams["labels"] if key_of(label) == key_of(last)]
        if (
            len(history) > 2
            and history[-1]["eligible"]
            and not any(h["gaps"] or h["basis"] == "silence" for h in history)
        ):
            return history
    raise AssertionError("the traffic has no such label")


def lose_label(streams, history):
    for name in ("labels", "training"):
        streams[name] = [record for record in streams[name] if key_of(record) != key_of(history[0])]


DOCTORS = {
    "lost": lose_label,
    "follows": lambda streams, history: streams["labels"].remove(history[1]),
    "revision": lambda streams, history: streams["labels"].append(history[-1]),
    "differs": lambda streams, history: history[-1].update(action="another"),
    "false missing_action": lambda streams, history: history[0].update(gaps=["missing_action"]),
    "false silence": lambda streams, history: history[0].update(basis="silence", source="shop"),
    "training has a repeat": lambda streams, history: streams["training"].append(history[-1]),
    "training has None": lambda streams, history: streams["training"].append(history[-1] | {"retracted": True}),
    "quarantine entry": lambda streams, history: streams["quarantine"].append(streams["quarantine"][-1]),
    "quarantine lacks": lambda streams, history: streams["quarantine"].clear(),
}


def test_an_honest_ledger_passes(honest):
    assert honest.ledger().faults_against(honest.ledger()) == []


@pytest.mark.parametrize("finding", DOCTORS)
def test_a_doctored_ledger_is_rejected(honest, finding):
    streams = copy.deepcopy(honest.streams)
    DOCTORS[finding](streams, clean_history(streams))
    doctored = Ledger.of(streams["labels"], streams["training"], streams["quarantine"])
    assert any(finding in fault for fault in doctored.faults_against(honest.ledger()))


@pytest.mark.parametrize(("held", "findings"), [("aab", 0), ("aabb", 0), ("ab", 1), ("aabc", 1), ("abc", 2)])
def test_the_inputs_must_hold_what_was_acknowledged_and_at_most_spare_copies_of_it(held, findings):
    acknowledged = Acknowledgements()
    for value in "aab":
        acknowledged.add(value)
    assert len(acknowledged.findings(Counter(map(hash, held)))) == findings
