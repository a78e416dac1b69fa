"""When a decision exists, what it waits for, and how its gaps open and heal."""

from datetime import timedelta

import pytest

from tests.rules.desk import START, at


def test_a_live_recommendation_alone_makes_a_decision(desk):
    desk.recommend("d1", case_id="c")
    desk.wait(minutes=6)
    label = desk.label("d1")
    assert (label.case_id, label.decision_time, label.window_end) == ("c", START, at(days=14))
    assert (label.gaps, label.action, label.policy) == (["missing_action", "missing_decision"], None, None)


def test_a_shadow_alone_makes_none(desk):
    desk.recommend("d1", shadow=True)
    desk.wait(minutes=6)
    assert (desk.revisions("d1"), desk.open_reasons()) == ([], ["no_decision"])


def test_the_decision_record_gives_the_time_and_the_case(desk):
    desk.recommend("d1", case_id="from-model")
    desk.wait(minutes=6)
    desk.select("d1", case_id="from-policy", event_time=at(seconds=2))
    assert (desk.label("d1").case_id, desk.label("d1").decision_time) == ("from-policy", at(seconds=2))


@pytest.mark.parametrize(("named", "case_id"), [("c", "c"), (None, "d1")])
def test_else_the_case_is_the_first_live_recommendations_or_the_decision_id(desk, named, case_id):
    desk.recommend("d1", shadow=True, case_id="shadow", event_time=at(seconds=-9))
    desk.recommend("d1", case_id=named)
    desk.select("d1")
    desk.act("d1")
    assert desk.label("d1").case_id == case_id


def test_a_shadow_is_carried_along_and_changes_nothing_else(desk):
    desk.recommend("d1", shadow=True, attributes={"region": "north"}, consent=False)
    desk.wait(minutes=4)
    desk.select("d1")
    desk.act("d1")
    desk.wait(minutes=4)
    assert desk.revisions("d1") == []
    desk.wait(minutes=2)
    label = desk.label("d1")
    assert (label.gaps, label.recommendation, label.ineligible) == (["missing_recommendation"], None, ["no_value"])
    assert [one.shadow for one in label.other_recommendations] == [True]


@pytest.mark.parametrize(
    ("gap", "late"),
    [("missing_recommendation", "recommend"), ("missing_decision", "select"), ("missing_action", "act")],
)
def test_a_missing_part_is_awaited_then_a_gap_and_heals_when_it_comes(desk, gap, late):
    for step in {"recommend", "select", "act"} - {late}:
        getattr(desk, step)("d1")
    desk.report("d1")
    desk.wait(minutes=5)
    assert (desk.revisions("d1"), desk.entries()) == ([], [])
    desk.wait(microseconds=1)
    assert (desk.label("d1").gaps, desk.open_reasons()) == ([gap], [gap])
    desk.wait_until_mature()
    assert desk.says("d1") == ("unknown", None)
    getattr(desk, late)("d1", event_time=START)
    desk.wait(seconds=1)
    opened, resolved = desk.entries()
    assert (resolved.quarantine_id, resolved.status, resolved.reason) == (opened.quarantine_id, "resolved", gap)
    assert (desk.says("d1"), desk.training()) == (("exposed", 1), [("d1", 1)])


def test_a_part_recorded_exactly_at_the_deadline_is_in_time(desk):
    desk.recommend("d1")
    desk.select("d1")
    desk.wait(minutes=5)
    desk.act("d1")
    desk.wait(minutes=5)
    assert (len(desk.revisions("d1")), desk.entries()) == (1, [])


def test_the_wait_runs_from_when_we_first_saw_the_decision_not_from_when_it_was_made(desk):
    desk.select("d1", event_time=at(days=-3))
    desk.wait(minutes=4)
    desk.recommend("d1", event_time=at(days=-3))
    assert desk.entries() == []
    desk.wait(minutes=2)
    assert desk.open_reasons() == ["missing_action"]


def test_the_action_has_its_own_wait(desk_with):
    desk = desk_with(path='action_wait = "4h"')
    desk.select("d1")
    desk.wait(hours=4)
    assert desk.label("d1").gaps == ["missing_recommendation"]
    desk.wait(seconds=1)
    assert desk.label("d1").gaps == ["missing_action", "missing_recommendation"]


def test_what_is_not_required_is_not_missed_but_the_decision_record_always_is(desk_with):
    desk = desk_with(path="requires = []")
    desk.select("d1", policy_version=None)
    desk.recommend("d2")
    desk.wait(hours=1)
    assert (desk.label("d1").gaps, desk.label("d2").gaps) == ([], ["missing_decision"])


@pytest.mark.parametrize("lacking", ["policy_id", "policy_version"])
def test_a_policy_is_never_inferred_from_the_current_one(desk, lacking):
    desk.decide("d1", **{lacking: None})
    desk.wait(minutes=6)
    assert (desk.label("d1").gaps, desk.label("d1").policy) == (["missing_policy_version"], None)


def test_publishing_a_policy_late_heals_every_decision_that_names_it(desk):
    for number in range(3):
        desk.decide(f"d{number}", policy_version="2")
    desk.decide("other", policy_version="21")
    desk.wait_until_mature()
    assert (desk.open_reasons(), desk.label("d0").policy.digest) == (["unknown_policy"] * 4, None)
    desk.publish("2")
    desk.wait(seconds=1)
    assert [entry.decision_id for entry in desk.open_entries()] == ["other"]
    assert desk.label("d2").policy.digest == desk.journal("policy")[-1].digest


def test_more_decisions_than_are_woken_at_once_all_heal(desk_with):
    desk = desk_with(path='requires = ["policy"]')
    fields = {"selected": "a", "policy_id": "routing", "policy_version": "2"}
    desk.send(*(desk.record("decision", number, **fields) for number in range(1200)))
    desk.wait(minutes=6)
    assert len(desk.open_entries()) == 1200
    desk.publish("2")
    desk.wait(seconds=1)
    assert desk.open_entries() == []


def test_a_gap_has_one_entry_however_many_targets_share_it(desk_with):
    desk = desk_with(more='[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"')
    desk.decide("d1", policy_version=None, case_id="c")
    desk.wait_until_mature()
    (entry,) = desk.entries()
    assert (entry.subject, entry.path, entry.case_id, entry.decision_id) == ("gap", "support", "c", "d1")
    assert desk.label("d1", "churn").gaps == desk.label("d1").gaps == ["missing_policy_version"]


def test_a_record_read_ahead_of_the_clock_makes_no_gap(desk):
    desk.select("d1")
    desk.report("d1", event_time=at(days=20), recorded=at(days=20))
    assert (desk.revisions("d1"), desk.entries()) == ([], [])


def test_more_deadlines_at_one_instant_than_are_read_at_once_all_pass_on_time(desk):
    desk.send(*(desk.record("action", number, action="a") for number in range(1200)))
    desk.now += timedelta(minutes=5)
    desk.pass_deadlines()
    assert len(desk.open_entries()) == 1200
