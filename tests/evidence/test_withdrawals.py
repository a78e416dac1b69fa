import json
from datetime import timedelta

import pytest

from sidecar.evidence.gate.run import CHECKS
from tests.evidence.desk import FORGETFUL, counts, day, exported
from tests.evidence.gate.lender import waiving

TWO_TARGETS = FORGETFUL + '[paths.support.targets.other]\nwindow = "10d"\nsources.helpdesk.kind = "exposed"\n'


def rows(desk, as_of, target="needed"):
    frame, manifest = exported(desk, "out", "--as-of", day(as_of).isoformat(), "--target", target, *waiving(*CHECKS))
    return frame["decision_id"].to_list(), manifest["left_out"]


def training(desk):
    lines = map(json.loads, (desk.ledger / "training.jsonl").read_text().splitlines())
    last = {(line["decision_id"], line["target"]): line for line in lines}
    return sorted(name for (name, target), line in last.items() if target == "needed" and not line.get("retracted"))


@pytest.mark.slow
def test_a_later_revision_without_consent_reaches_back_to_every_as_of(desk):
    desk.decide("gone", 1)
    desk.decide("kept", 0)
    desk.send("action", 20, decision_id="gone", action="specialist", consent=False)
    assert rows(desk.replay(15), 15) == (["gone", "kept"], {})
    assert rows(desk.replay(), 15) == rows(desk, 30) == (["kept"], {"no_consent": 1})


def test_a_new_decision_without_consent_says_nothing_of_the_one_that_had_its_id(desk):
    desk.configure(FORGETFUL)
    desk.decide("a", 1)
    desk.decide("a", 0, at=15, consent=False)
    assert rows(desk.replay(), 30) == (["a"], {"no_consent": 1})


@pytest.mark.parametrize(
    ("kind", "at", "fields"),
    [
        ("action", 20, {"action": "specialist"}),
        ("outcome", 20, {"target": "needed", "source": "helpdesk", "value": 1}),
        ("decision", 1, {"selected": "specialist"}),
        ("recommendation", 0.9, {"model": "m", "model_version": "1"}),
    ],
)
def test_a_forgotten_label_is_withdrawn_and_a_later_one_with_its_id_is_not(desk, kind, at, fields):
    desk.configure(FORGETFUL)
    desk.decide("a", 1, at=1)
    desk.decide("b", 1, at=1)
    desk.send(kind, at, decision_id="a", consent=False, recorded_time=day(20).isoformat(), **fields)
    assert rows(desk.replay(), 15) == (["b"], {"no_consent": 1})
    assert training(desk) == ["b"]
    desk.decide("a", 0, at=25)
    assert rows(desk.replay(40), 40) == (["b", "a"], {"no_consent": 1})
    assert training(desk) == ["a", "b"]


@pytest.mark.slow
@pytest.mark.parametrize(("attribution", "left"), [("all", ["x", "d3"]), ("last", ["d1", "x", "d3"])])
def test_a_cases_withdrawal_follows_its_attribution_and_its_target(desk, attribution, left):
    desk.configure(TWO_TARGETS.replace("requires", f'attribution = "{attribution}"\nrequires'))
    for name, at, case in (("d1", 0, "c"), ("d2", 1, "c"), ("x", 2, "other"), ("d3", 25, "c")):
        desk.decide(name, 1, at=at, case_id=case)
        desk.outcome(name, 1, at=at + 1, target="other")
    desk.outcome(None, 1, at=20, case_id="c", consent=False)
    assert rows(desk.replay(40), 40) == (left, {"no_consent": 4 - len(left)})
    assert rows(desk, 15)[0] == left[:-1]
    assert rows(desk, 40, "other") == (["d1", "d2", "x", "d3"], {})
    assert training(desk) == sorted(left)


@pytest.mark.parametrize("age", [None, timedelta(days=5)])
def test_a_late_withdrawal_is_not_a_lost_outcome(desk, age):
    desk.configure(FORGETFUL)
    desk.decide("a", 1, at=1)
    desk.decide("b", 1, at=1)
    desk.outcome("a", 1, at=20, consent=False)
    assert counts(desk.replay().measure(age=age)["policy_traceability"]) == (2, 2)
