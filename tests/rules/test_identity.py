"""Duplicates and conflicts."""

import json
from datetime import timedelta

import pytest

from tests.rules.desk import START, at


def test_copies_of_every_record_change_nothing(desk):
    for _ in range(2):
        desk.publish("1", event_time=START)
        desk.decide("d1", event_time=START)
        desk.report("d1", event_time=START)
        desk.report_case("d1", "survey", event_time=START)
        desk.heartbeat("helpdesk", event_time=START)
        desk.wait(minutes=1)
    assert desk.label("d1").recorded_time < at(seconds=1)
    assert (len(desk.label("d1").actions), desk.values_on("d1")) == (1, [1, 1])
    assert desk.metric("records_total", result="duplicate") == 8
    assert desk.entries() == []


@pytest.mark.parametrize("seconds", [(0, 2), (2, 0)])
def test_of_a_retry_the_earliest_event_time_stands(desk, seconds):
    for second in seconds:
        desk.recommend("d1", event_time=at(seconds=second), event_id=f"r{second}")
        desk.select("d1", event_time=at(seconds=second), event_id=f"s{second}")
        desk.publish("1", event_time=at(seconds=second), event_id=f"p{second}")
        desk.wait(seconds=5)
    desk.act("d1")
    label = desk.label("d1")
    assert label.decision_time == label.recommendation.event_time == START
    assert (label.other_recommendations, desk.entries()) == ([], [])


def test_the_order_of_a_maps_keys_makes_no_conflict(desk):
    desk.recommend("d1", features={"a": 1, "b": 2})
    desk.recommend("d1", features={"b": 2, "a": 1})
    assert desk.metric("records_total", result="duplicate") == 1


def test_without_an_event_id_actions_and_outcomes_cannot_conflict(desk):
    desk.decide("d1")
    desk.act("d1", "refund")
    desk.report("d1", value=1)
    desk.report("d1", value=0)
    desk.wait(minutes=1)
    desk.report("d1", value=0)
    assert (len(desk.label("d1").actions), len(desk.values_on("d1")), desk.entries()) == (2, 3, [])


def test_a_conflicting_decision_is_quarantined_and_the_first_stands(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait(minutes=1)
    desk.select("d1", "general_queue")
    desk.wait_until_mature()
    label = desk.label("d1")
    assert (label.decision.selected, label.gaps, desk.says("d1")) == ("specialist", ["conflict"], ("unknown", None))
    entries = {entry.subject: entry for entry in desk.open_entries()}
    assert desk.open_reasons() == ["conflict", "conflict"]
    assert json.loads(entries["record"].record)["selected"] == "general_queue"


def test_the_first_recorded_stands_even_when_it_is_read_second(desk):
    desk.select("d1", "general_queue", recorded=at(seconds=9))
    desk.select("d1", "specialist", recorded=at(seconds=3))
    desk.wait(seconds=10)
    assert desk.label("d1").decision.selected == "specialist"
    (loser,) = [entry for entry in desk.open_entries() if entry.subject == "record"]
    assert json.loads(loser.record)["selected"] == "general_queue"


def test_a_copy_of_a_conflicting_record_is_a_duplicate(desk):
    desk.decide("d1")
    desk.select("d1", "general_queue")
    desk.select("d1", "general_queue")
    assert desk.metric("records_total", type="decision", result="quarantined") == 1
    assert desk.metric("records_total", type="decision", result="duplicate") == 1


@pytest.mark.parametrize("other", [{"model": "b"}, {"model_version": "v2"}, {"shadow": True}, {"variant": "twin"}])
def test_recommendations_with_another_identity_stand_side_by_side(desk, other):
    desk.decide("d1")
    desk.recommend("d1", score=0.1, **other)
    assert (len(desk.label("d1").other_recommendations), desk.entries()) == (1, [])


@pytest.mark.parametrize(("shadow", "gaps"), [(False, ["conflict"]), (True, [])])
def test_only_a_live_recommendations_conflict_is_a_gap(desk, shadow, gaps):
    desk.decide("d1")
    desk.recommend("d1", model_version="v2", shadow=shadow, score=0.1)
    desk.recommend("d1", model_version="v2", shadow=shadow, score=0.2)
    assert desk.label("d1").gaps == gaps
    assert "conflict" in desk.open_reasons()


def test_an_action_that_reuses_an_event_id_at_another_time_is_a_conflict(desk):
    desk.decide("d1")
    desk.act("d1", event_id="a")
    desk.wait(seconds=1)
    desk.act("d1", event_id="a")
    assert desk.label("d1").gaps == ["conflict"]


def test_a_conflicting_outcome_spoils_only_its_own_target(desk_with):
    desk = desk_with(more='[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"')
    desk.decide("d1")
    desk.report("d1", value=1, event_id="o")
    desk.report("d1", value=0, event_id="o")
    desk.report("d1", "crm", 0, event_id="o", target="churn")
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.values_on("d1")) == (("unknown", None), [1])
    assert desk.says("d1", "churn") == ("exposed", 0)


def test_a_conflicting_case_outcome_spoils_the_labels_that_the_first_belongs_to(desk):
    desk.decide("d1", case_id="c")
    desk.report_case("c", event_id="o")
    desk.wait(hours=1)
    desk.decide("d2", case_id="c")
    desk.report_case("c", event_id="o")
    assert (desk.label("d1").gaps, desk.label("d2").gaps, desk.values_on("d2")) == (["conflict"], [], [])


def test_an_event_id_means_something_only_within_its_decision_and_source(desk):
    desk.decide("d1")
    desk.decide("d2")
    desk.report("d1", "helpdesk", 1, event_id="o")
    desk.report("d1", "survey", 0, event_id="o")
    desk.report("d2", "helpdesk", 0, event_id="o")
    assert desk.entries() == []


def test_a_policy_cannot_be_redefined(desk):
    desk.decide("d1")
    desk.wait(minutes=1)
    desk.publish("1", definition={"threshold": 0.9})
    desk.wait(minutes=1)
    desk.decide("d2")
    (entry,), (published,) = desk.open_entries(), desk.journal("policy")
    assert (entry.reason, entry.record_type, entry.policy_version) == ("conflict", "policy", "1")
    assert published.definition == {"threshold": 0.5}
    assert desk.label("d1").policy.digest == desk.label("d2").policy.digest == published.digest


def decide_ahead_of_the_clock(desk, decision_id, recorded):
    parts = {"recommendation": {"model": "m", "model_version": 1}, "action": {"action": "specialist"}}
    desk.send(*(desk.record(kind, decision_id, **fields) for kind, fields in parts.items()), recorded=recorded)
    desk.select(decision_id, policy_version="2", recorded=recorded)


def publish_ahead_of_the_clock(desk, threshold, recorded):
    policy = {"policy_id": "routing", "policy_version": "2", "definition": {"threshold": threshold}}
    desk.send(desk.record("policy", **policy), recorded=recorded)


def test_only_a_decision_recorded_after_its_policy_has_a_revision_before_the_clock_reaches_them(desk):
    publish_ahead_of_the_clock(desk, 0.5, START + timedelta(seconds=20))
    decide_ahead_of_the_clock(desk, "before", START + timedelta(seconds=10))
    decide_ahead_of_the_clock(desk, "after", START + timedelta(seconds=30))
    assert (len(desk.revisions("before")), len(desk.revisions("after"))) == (0, 1)
    desk.wait(minutes=1)
    assert not desk.is_sweeping
    digests = [label.policy.digest for name in ("before", "after") for label in desk.revisions(name)]
    assert digests == [desk.journal("policy")[-1].digest] * 2


def test_an_earlier_definition_that_is_read_last_corrects_the_labels_that_showed_the_other(desk):
    publish_ahead_of_the_clock(desk, 0.9, START + timedelta(seconds=20))
    decide_ahead_of_the_clock(desk, "d1", START + timedelta(seconds=30))
    publish_ahead_of_the_clock(desk, 0.1, START + timedelta(seconds=10))
    decide_ahead_of_the_clock(desk, "d2", START + timedelta(seconds=30))
    assert desk.revisions("d2") == []
    desk.wait(minutes=1)
    while desk.is_sweeping:
        desk.sweep(1)
    published = desk.journal("policy")[-1]
    assert published.definition == {"threshold": 0.1} and desk.open_reasons() == ["conflict"]
    assert desk.label("d1").policy.digest == desk.label("d2").policy.digest == published.digest
    assert (len(desk.revisions("d1")), len(desk.revisions("d2"))) == (2, 1)


def test_an_integer_id_means_its_decimal_text(desk):
    desk.decide(7, policy_version=1)
    desk.report("7", value=1)
    desk.report("07", value=0)
    desk.wait_until_mature()
    assert (desk.says("7"), desk.open_reasons()) == (("exposed", 1), ["no_decision"])


def test_ids_mean_something_only_within_their_path(desk_with):
    desk = desk_with(more='[paths.sales.targets.needed]\nwindow = "1d"\nsources.helpdesk.kind = "exposed"')
    desk.decide("d1")
    desk.report("d1", path="sales")
    desk.wait_until_mature()
    assert desk.says("d1") == ("unobserved", None)
    assert [(entry.path, entry.reason) for entry in desk.open_entries()] == [("sales", "no_decision")]
