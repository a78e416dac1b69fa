"""Each story is read twice: from files that keep everything, as topics do, and from a folder that was rewritten."""

import json

import pytest

from sidecar.ledger import open_ledger
from sidecar.operate import erase
from sidecar.operate.quarantine.entries import open_entries
from sidecar.runtime.replay.run import replay
from tests.evidence.desk import FORGETFUL, counts, day


@pytest.fixture(params=[False, True], ids=["as on topics", "rewritten"])
def purge(request):
    return request.param


def shown(desk, purge):
    """All that a reader is given. In a rewritten folder, every byte of every file."""
    if purge:
        return "".join(file.read_text() for file in desk.ledger.iterdir())
    with open_ledger(desk.settings, desk.ledger) as ledger:
        return json.dumps([list(ledger.records(stream)) for stream in ("labels", "training", "quarantine")])


def entries(desk):
    with open_ledger(desk.settings, desk.ledger) as ledger:
        last = {entry["quarantine_id"]: entry for entry in ledger.records("quarantine")}
        return [last[name] for name in open_entries(ledger)]


def test_originals_that_hold_the_id_go_and_the_others_stay(desk, purge):
    desk.decide("d1", 1, case_id="t-1")
    desk.records += ["SECRET of t-1", "SECRET of d1", "KEPT of t-10", ["t-1", "SECRET"]]
    desk.records.append({"type": "outcome", "case_id": "t-1", "value": "SECRET"})
    desk.send("action", path="suport", decision_id="d1", action="SECRET")
    desk.send("erasure", 20, case_id="t-1")
    desk.send("heartbeat", 21, source="helpdesk")
    desk.records.append("SECRET of t-1, once more")
    text = shown(desk.replay(purge=purge), purge)
    assert "SECRET" not in text and "KEPT" in text
    assert len(entries(desk)) == 7 and not {"t-1", "d1"} & {
        e[f] for e in entries(desk) for f in ("case_id", "decision_id")
    }


def test_another_decisions_entry_stays_and_the_gate_still_misses_its_outcome(desk, purge):
    desk.decide("d1", 1, case_id="t-1")
    for name, fields in (("named", {"case_id": "t-1"}), ("quoted", {})):
        desk.decide(name, case_id="t-2")
        desk.outcome(name, ["SECRET, as in t-1"], **fields)
    desk.send("erasure", 20, case_id="t-1")
    assert "SECRET" not in shown(desk.replay(purge=purge), purge)
    refused = [(e["decision_id"], e["case_id"], e["record"]) for e in entries(desk) if e["reason"] == "invalid"]
    assert refused == [("named", None, None), ("quoted", None, None)]
    assert counts(desk.measure()["policy_traceability"]) == (0, 2)


def test_a_small_number_as_an_id_does_not_take_every_original(desk, purge):
    desk.decide(50, 1, case_id=1)
    desk.outcome(1, 1, case_id=2, event_id=1)
    desk.decide(60, case_id=50, policy_version=None, position=1)
    desk.send("erasure", 20, case_id=1)
    assert [entry["record"] is not None for entry in entries(desk.replay(purge=purge))] == [True, True]


@pytest.mark.parametrize("erased_at", [0, 20])
def test_of_two_decisions_with_one_id_only_the_cases_own_goes(desk, purge, erased_at):
    desk.configure(FORGETFUL.replace('"1d"', '"2d"'))
    for at in (0, 20):
        mark = "SECRET" if at == erased_at else "KEPT"
        desk.decide("d1", 1, at=at, case_id=f"case-{at}", region=mark)
        desk.send("action", at + 1, decision_id="d1", action="specialist", reason=mark)
        desk.outcome("d1", 1, at=at + 2, target="misspelt", event_id=mark)
    desk.send("erasure", 32, case_id=f"case-{erased_at}")
    assert "SECRET" not in shown(desk.replay(35, purge=purge), purge)
    with desk.cohort() as cohort:
        assert cohort.rows("SELECT case_id, value FROM cohort") == [{"case_id": f"case-{20 - erased_at}", "value": 1}]
    assert any("KEPT" in (entry["record"] or "") for entry in entries(desk))


def test_the_plan_says_when_only_a_rewrite_can_retract_a_label(desk, purge):
    desk.configure(FORGETFUL)
    desk.decide("d1", 1, case_id="t-1")
    desk.decide("d1", 1, at=25, case_id="t-2")
    with open_ledger(desk.settings, desk.replay().ledger) as ledger:
        plan = erase.plan(desk.settings, ledger, "support", ["t-1"], [])
    desk.send("erasure", 26, case_id="t-1")
    with open_ledger(desk.settings, desk.replay(purge=purge).ledger) as ledger:
        assert plan.is_done(ledger) and plan.left_in_training(ledger) == ([] if purge else ["d1"])


def test_a_decision_that_turns_out_to_be_of_an_erased_case_goes_whole(desk, purge):
    desk.send("erasure", 0, case_id="t-1")
    desk.recommend("d1", "v1", 1, features={"name": "SECRET"})
    desk.decide("d1", at=2, case_id="t-1")
    assert "SECRET" not in shown(desk.replay(purge=purge), purge)


def test_a_replay_retracts_a_cases_forgotten_labels_and_counts_what_is_left(desk):
    desk.configure(FORGETFUL)
    for name, at, case in (("old", 0, "t-1"), ("open", 20, "t-1"), ("other", 0, "t-2"), ("other", 15, "t-3")):
        desk.decide(name, 1, at=at, case_id=case, region="SECRET" if case == "t-1" else "north")
        desk.outcome(name, 1, at=at + 1, target="misspelt")
    desk.send("erasure", 25, case_id="t-1")
    desk.outcome("open", 1, at=26)
    desk.replay()
    summary = replay(desk.settings, [(desk.folder / "events.jsonl", None)], desk.ledger, day(30)).text()
    assert "SECRET" not in shown(desk, purge=True)
    training = [json.loads(line) for line in (desk.ledger / "training.jsonl").read_text().splitlines()]
    assert sorted(one["decision_id"] for one in training if one.get("retracted")) == ["old", "open"]
    assert "support / needed: 2 labels" in summary and "Open in quarantine: 2\n" in summary
    assert "Read 15 records: 10 accepted, 0 duplicates, 4 refused, 1 discarded as erased." in summary
