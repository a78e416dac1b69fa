"""How things leave the state, and that nothing starts a second history."""

import pytest

from tests.rules.desk import SILENT, START, at


def test_a_label_can_be_corrected_until_it_has_been_mature_for_keep(desk):
    desk.decide("d1")
    desk.report("d1", event_id="o")
    desk.wait(days=44, hours=1)
    desk.report("d1", value=0, corrects="o")
    assert desk.says("d1") == ("exposed", 0)
    desk.wait(seconds=1)
    assert desk.stored_keys() == []
    desk.report("d1", "board", 1)
    desk.wait(hours=1)
    assert (desk.says("d1"), desk.open_reasons()) == (("exposed", 0), ["no_decision"])


@pytest.mark.parametrize("attribution", ["all", "last"])
def test_the_state_ends_empty_whatever_went_wrong(desk_with, attribution):
    desk = desk_with(path=f'attribution = "{attribution}"', reopened=SILENT)
    desk.decide("whole", case_id="c")
    desk.report_case("c", event_id="o")
    desk.report_case("c", value=0, corrects="o")
    desk.report_case("c", event_time=at(hours=-1))
    desk.recommend("half", case_id="c")
    desk.decide("unpublished", policy_version="9")
    desk.select("whole", "conflicting")
    desk.report("whole", "undeclared")
    desk.report("whole", corrects="nothing")
    desk.act("nobody")
    desk.report_case("no case")
    desk.wait(days=20)
    desk.decide("later", case_id="c")
    desk.wait(days=20)
    desk.heartbeat()
    assert desk.stored_keys()
    desk.wait(days=100)
    assert desk.stored_keys() == []
    assert desk.metric("open_decisions") == desk.metric("awaiting") == 0


def test_forgetting_writes_nothing(desk):
    desk.decide("d1", case_id="c")
    desk.report_case("c")
    desk.wait_until_mature()
    written = len(desk.outputs)
    desk.wait(days=100)
    assert (len(desk.outputs), desk.stored_keys()) == (written, [])


def test_keep_runs_from_the_last_target_to_mature(desk_with):
    desk = desk_with(more='[paths.support.targets.churn]\nwindow = "90d"\nsources.crm.kind = "exposed"')
    desk.decide("d1")
    desk.wait(days=120)
    desk.report("d1", "board")
    assert desk.says("d1") == ("adjudicated", 1)
    desk.wait(days=1)
    assert desk.stored_keys() == []


def test_a_decision_that_waits_for_a_dead_feed_is_kept(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.decide("d1")
    desk.wait(days=300)
    desk.heartbeat()
    desk.wait(days=29)
    assert desk.metric("open_decisions") == 1
    desk.wait(days=2)
    assert desk.stored_keys() == []


def test_forever_keeps_labels_and_orphans(desk_with):
    desk = desk_with(path='keep = "forever"')
    desk.decide("d1")
    desk.report("d2")
    desk.wait(days=5000)
    desk.report("d1", "board")
    desk.decide("d2", event_time=START)
    assert (desk.says("d1"), desk.values_on("d2"), desk.open_entries()) == (("adjudicated", 1), [1], [])


def test_a_late_copy_cannot_start_a_second_history(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait(days=44, hours=1, microseconds=1)
    revisions = desk.revisions("d1")
    desk.decide("d1", event_time=START)
    desk.wait(days=100)
    assert (desk.revisions("d1"), desk.open_reasons()) == (revisions, ["no_decision", "too_late", "too_late"])


def test_a_decision_recorded_at_the_last_moment_is_taken(desk):
    desk.wait(days=44, hours=1)
    desk.decide("d1", event_time=START)
    assert (desk.label("d1").traceable, desk.entries()) == (True, [])


def test_a_forgotten_id_with_a_fresh_time_is_a_new_decision(desk):
    desk.decide("d1")
    desk.wait(days=50)
    desk.decide("d1", "refund")
    assert (desk.label("d1").revision, desk.label("d1").action, desk.entries()) == (1, "refund", [])


def test_an_orphan_is_let_go_after_keep_and_its_entry_stays_open(desk):
    desk.report("d1")
    desk.wait(days=31)
    assert desk.stored_keys() == []
    desk.decide("d1", event_time=START)
    assert (desk.values_on("d1"), desk.open_reasons()) == ([], ["no_decision"])


def test_what_belonged_to_a_forgotten_decision_never_passes_to_an_earlier_one(desk_with):
    desk = desk_with(path='attribution = "last"\naction_wait = "90d"')
    desk.recommend("d1", case_id="c")
    desk.select("d1", case_id="c")
    desk.wait(days=1)
    desk.decide("d2", case_id="c")
    desk.report_case("c")
    desk.wait(days=60)
    desk.report_case("c", "board")
    desk.act("d1")
    desk.wait(hours=1)
    assert (desk.values_on("d1"), desk.values_on("d2"), desk.open_reasons()) == ([], [1], ["no_decision"])


def test_nor_does_it_when_a_still_later_decision_is_forgotten_too(desk_with):
    desk = desk_with(path='attribution = "last"\naction_wait = "90d"')
    desk.recommend("d1", case_id="c")
    desk.select("d1", case_id="c")
    desk.wait(days=1)
    desk.decide("d2", case_id="c")
    during_d2 = desk.now
    desk.wait(days=1)
    desk.decide("d3", case_id="c")
    desk.wait(days=60)
    desk.report_case("c", "board", event_time=during_d2)
    desk.act("d1")
    desk.wait(hours=1)
    assert (desk.values_on("d1"), desk.open_reasons()) == ([], ["no_decision"])


def test_an_erased_decision_leaves_training_and_cannot_come_back(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait_until_mature()
    revisions = desk.revisions("d1")
    desk.send(desk.record("erasure", "d1"))
    desk.decide("d1", event_time=START)
    desk.wait_until_mature()
    assert (desk.training(), desk.revisions("d1")) == ([("d1", 1), ("d1", "retracted")], revisions)
    assert [entry.decision_id for entry in desk.journal("erasure")] == ["d1"]


def test_erasing_a_case_takes_all_its_decisions_and_no_others(desk):
    for name, case_id in [("d1", "c"), ("d2", "c"), ("d3", "other")]:
        desk.decide(name, case_id=case_id)
        desk.report(name)
    desk.wait_until_mature()
    desk.send(desk.record("erasure", case_id="c"))
    assert dict(desk.training()) == {"d1": "retracted", "d2": "retracted", "d3": 1}
    assert desk.metric("open_decisions") == 1
