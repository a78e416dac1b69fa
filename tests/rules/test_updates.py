"""Outcomes that are updated or deleted by `sequence`, and ties that only an arbitrary choice could break."""

from itertools import permutations

import pytest

from tests.rules.desk import SILENT, at


@pytest.fixture(params=["report", "report_case"])
def send(request, desk):
    desk.decide("d1")
    return lambda value, **fields: getattr(desk, request.param)("d1", value=value, **fields)


@pytest.mark.parametrize("order", list(permutations([(1, None), (2, 0), (3, 7)])))
def test_the_highest_sequence_replaces_the_others_whole(desk, send, order):
    for value, sequence in order:
        send(value, event_id="row", sequence=sequence, event_time=at(minutes=10 - value))
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.values_on("d1"), desk.entries()) == (("exposed", 3), [3], [])
    assert desk.metric("records_total", type="outcome") == 3


def test_a_delete_withdraws_the_outcome_and_an_older_version_cannot_bring_it_back(desk, send):
    send(1, event_id="row", sequence=1)
    desk.wait_until_mature()
    send(None, event_id="row", sequence=2, event_time=at(days=0))
    send(1, event_id="row", sequence=1, event_time=at(days=0))
    assert (desk.says("d1"), desk.training()) == (("unobserved", None), [("d1", 1), ("d1", "retracted")])


def test_an_update_that_merely_lacks_its_value_deletes_nothing(desk):
    desk.decide("d1")
    desk.report("d1", event_id="row", sequence=1)
    desk.send(desk.record("outcome", "d1", target="needed", source="helpdesk", event_id="row", sequence=2, val=1))
    desk.wait_until_mature()
    assert (desk.values_on("d1"), desk.gaps("d1")) == ([1], ["unusable_record"])


def test_an_update_closes_the_gap_of_a_conflict(desk, send):
    send(1, event_id="row")
    send(0, event_id="row")
    desk.wait_until_mature()
    assert desk.gaps("d1") == ["conflict"]
    send(0, event_id="row", sequence=1, event_time=at(days=0))
    assert desk.says("d1") == ("exposed", 0)


def test_an_update_can_move_an_outcome_to_another_decision_of_its_case(desk_with):
    desk = desk_with(path='attribution = "last"')
    desk.decide("first", case_id="c")
    desk.wait(days=2)
    desk.decide("second", case_id="c")
    for sequence, day, owners in [(1, 1, ([1], [])), (2, 2, ([], [1])), (3, 1, ([1], []))]:
        desk.report_case("c", event_id="row", sequence=sequence, event_time=at(days=day))
        assert (desk.values_on("first"), desk.values_on("second")) == owners


def test_an_update_heals_an_outcome_that_was_dated_before_its_decision(desk, send):
    send(1, event_id="row", sequence=1, event_time=at(days=-1))
    desk.wait_until_mature()
    assert "outcome_before_decision" in desk.open_reasons()
    send(1, event_id="row", sequence=2, event_time=at(days=1))
    assert (desk.says("d1"), desk.open_reasons()) == (("exposed", 1), [])


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_a_row_with_no_id_in_several_snapshots_is_one_outcome(desk_with, report):
    desk = desk_with(helpdesk='kind = "exposed", combine = "sum"')
    desk.decide("d1")
    for night in (2, None, 3, 1):
        getattr(desk, report)("d1", value=5, sequence=night)
    desk.wait_until_mature()
    assert (desk.says("d1"), [outcome.sequence for outcome in desk.label("d1").outcomes]) == (("exposed", 5), [3])


def test_different_values_at_one_time_are_ambiguous_until_one_has_a_higher_sequence(desk, send):
    send(1)
    send(0)
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.gaps("d1"), desk.training()) == (("unknown", None), ["ambiguous"], [])
    assert "higher sequence" in desk.advice("ambiguous")
    send(0, sequence=1, event_time=at(days=0))
    assert (desk.says("d1"), desk.open_reasons()) == (("exposed", 0), [])


def test_a_tie_that_decides_nothing_is_no_gap(desk, send):
    send(1, event_id="a")
    send(0, event_id="b")
    send(1, event_id="c", event_time=at(hours=1))
    send(1, event_id="d", event_time=at(hours=1))
    desk.wait_until_mature()
    assert desk.says("d1") == ("exposed", 1)


@pytest.mark.parametrize("other", [0, None])
def test_corrections_that_tie_and_differ_are_ambiguous_too(desk, send, other):
    send(5, event_id="o")
    send(1, event_id="x", corrects="o")
    send(other, event_id="y", corrects="o")
    desk.wait_until_mature()
    assert desk.gaps("d1") == ["ambiguous"]


def test_a_correction_of_a_correction_is_the_later_even_at_the_same_time(desk, send):
    send(5, event_id="o")
    send(1, event_id="z", corrects="o")
    send(0, event_id="a", corrects="z")
    desk.wait_until_mature()
    assert desk.says("d1") == ("exposed", 0)


def test_an_outcome_dated_by_a_day_counts_if_the_day_begins_in_the_window(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.wait(hours=9)
    for name in ("same day", "last day", "day after"):
        desk.decide(name)
    desk.wait(days=20)
    for name, day in [("same day", 0), ("last day", 14), ("day after", 15)]:
        desk.report(name, "reopened", event_time=at(days=day + 1, microseconds=-1), day_start=at(days=day))
    desk.vouch()
    assert [desk.label(name).value for name in ("same day", "last day", "day after")] == [1, 1, 0]
