"""When a label is mature, and when its revisions are written."""

import pytest

from tests.rules.desk import SILENT, at


@pytest.fixture
def quiet(desk_with):
    """A desk that reads no reopening as 0, with one decision."""
    desk = desk_with(reopened=SILENT)
    desk.decide("d1")
    return desk


def test_a_quick_positive_matures_only_when_window_and_grace_have_passed(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait(days=14, hours=1)
    assert (desk.says("d1"), desk.training()) == (("immature", None), [])
    desk.wait(days=3)
    assert (desk.says("d1"), desk.label("d1").recorded_time) == (("exposed", 1), at(days=14, hours=1, microseconds=1))


def test_a_backfilled_decision_gets_its_grace_for_its_outcomes_to_follow(desk):
    desk.decide("d1", event_time=at(days=-20))
    desk.wait(hours=1)
    assert desk.says("d1") == ("immature", None)
    desk.wait(seconds=1)
    assert desk.says("d1") == ("unobserved", None)


def test_no_label_is_mature_while_a_part_is_awaited(desk_with):
    desk = desk_with(path='action_wait = "20d"')
    desk.select("d1")
    desk.wait_until_mature()
    assert desk.says("d1") == ("immature", None)
    desk.wait(days=6)
    assert desk.says("d1") == ("unknown", None)


def test_each_target_has_its_own_window(desk_with):
    desk = desk_with(more='[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"')
    desk.decide("d1")
    desk.report("d1", "crm", target="churn")
    desk.wait(days=2)
    assert (desk.says("d1"), desk.values_on("d1"), desk.says("d1", "churn")) == (("immature", None), [], ("exposed", 1))


def test_a_dead_feed_never_turns_into_negatives(quiet):
    quiet.wait(days=200)
    assert quiet.says("d1") == ("immature", None)
    quiet.heartbeat()
    assert (quiet.says("d1"), quiet.gaps("d1"), quiet.training()) == (("unknown", None), ["feed_outage"], [])
    quiet.vouch()
    assert (quiet.says("d1"), quiet.label("d1").basis) == (("proxy", 0), "silence")


def test_a_dead_feed_holds_back_the_positives_too(quiet):
    quiet.report("d1", "reopened", 1)
    quiet.report("d1", "board", 1)
    quiet.wait(days=200)
    assert quiet.says("d1") == ("immature", None)


def test_the_feed_must_have_reported_up_to_the_end_of_the_window(quiet):
    quiet.wait(days=20)
    quiet.vouch(event_time=at(days=14, microseconds=-1))
    quiet.wait(seconds=1)
    assert quiet.says("d1") == ("immature", None)
    quiet.heartbeat(event_time=at(days=14))
    quiet.wait(seconds=1)
    assert quiet.says("d1") == ("proxy", 0)


def test_a_heartbeat_cannot_vouch_for_the_future(quiet):
    quiet.wait(days=13, hours=20)
    quiet.heartbeat(event_time=at(days=14, hours=2))
    quiet.wait(days=5)
    assert quiet.says("d1") == ("immature", None)


def test_any_outcome_of_the_source_shows_that_it_is_alive(desk_with):
    quiet = desk_with(reopened=SILENT + ', max_pause = "20d"')
    quiet.decide("d1")
    quiet.wait(days=20)
    quiet.report("some other decision", "reopened")
    quiet.wait(seconds=1)
    assert quiet.says("d1") == ("proxy", 0)


def test_another_source_or_path_does_not(desk_with):
    desk = desk_with(reopened=SILENT, more='[paths.sales.targets.won]\nwindow = "1d"\nsources.reopened.kind = "proxy"')
    desk.decide("d1")
    desk.wait(days=20)
    desk.heartbeat("helpdesk")
    desk.heartbeat("reopened", path="sales")
    desk.wait(seconds=1)
    assert desk.says("d1") == ("immature", None)


def test_every_silent_source_must_be_heard(desk_with):
    desk = desk_with(reopened=SILENT, refunded=SILENT)
    desk.decide("d1")
    desk.wait(days=20)
    for source, state in [("reopened", "immature"), ("refunded", "proxy")]:
        desk.vouch(source)
        desk.wait(seconds=1)
        assert desk.label("d1").observation_state == state


def test_a_heartbeat_that_is_read_early_cannot_overtake_the_outcome_before_it(quiet):
    quiet.wait(days=20)
    quiet.send(quiet.record("heartbeat", source="reopened", since=at(days=0)), recorded=at(days=20, minutes=2))
    quiet.wait(minutes=1)
    quiet.report("d1", "reopened", 1, event_time=at(days=3))
    quiet.wait(minutes=5)
    assert [label.value for label in quiet.revisions("d1") if label.value is not None] == [1]


def test_the_first_revision_waits_for_the_parts_and_each_change_is_the_next(desk):
    desk.recommend("d1")
    desk.select("d1")
    desk.wait(minutes=1)
    assert desk.revisions("d1") == []
    desk.act("d1")
    desk.wait(days=1)
    desk.report("d1")
    desk.wait(days=20)
    history = [(one.revision, one.observation_state, len(one.outcomes)) for one in desk.revisions("d1")]
    assert history == [(1, "immature", 0), (2, "immature", 1), (3, "exposed", 1)]
    assert desk.revisions("d1")[0].recorded_time.replace(microsecond=0) == at(minutes=1)
    assert desk.label("d1").rules == desk.rules.paths["support"].digest


def test_changes_in_different_seconds_never_share_a_revision(desk):
    desk.decide("d1")
    for second in (10, 20):
        desk.report("d1", value=second, event_time=at(seconds=second), recorded=at(seconds=second))
    assert [one.recorded_time for one in desk.revisions("d1")][1:] == [at(seconds=10), at(seconds=20)]


def test_a_mature_label_is_not_revised_by_a_record_that_the_clock_has_yet_to_reach(quiet):
    quiet.wait(days=20)
    quiet.vouch()
    quiet.report("d1", "board", 1, event_id="o", event_time=at(days=1))
    quiet.wait(minutes=1)
    quiet.report("d1", "board", None, corrects="o", recorded=at(days=20, minutes=3))
    assert quiet.says("d1") == ("adjudicated", 1)
    quiet.report_case("d1", "reopened", 1, event_time=at(days=2), recorded=at(days=20, minutes=2))
    quiet.wait(minutes=5)
    assert [label.value for label in quiet.revisions("d1") if label.value is not None] == [1, 1]


def test_the_key_is_the_compact_json_array(desk):
    desk.decide('d "1"')
    desk.report('d "1"')
    desk.wait_until_mature()
    keys = {(stream, key) for stream, key, _ in desk.outputs if stream != "journal"}
    assert keys == {(stream, b'["support","d \\"1\\"","needed"]') for stream in ("labels", "training")}
