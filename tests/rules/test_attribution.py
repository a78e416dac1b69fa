"""Which decisions an outcome belongs to, whether it counts, and how it is corrected."""

import itertools

import pytest

from tests.rules.desk import SILENT, Desk, at

LAST = 'attribution = "last"'


def test_an_outcome_may_precede_its_decision_by_the_clock_skew_and_no_more(desk):
    desk.decide("d1")
    desk.report("d1", value=1, event_time=at(seconds=-5))
    desk.report("d1", value=2, event_time=at(seconds=-5, microseconds=-1))
    desk.report_case("d1", value=3, event_time=at(seconds=-6))
    desk.wait(minutes=6)
    assert (desk.values_on("d1"), desk.open_reasons()) == ([1], ["outcome_before_decision"] * 2)


def test_an_outcome_that_names_a_decision_joins_it_whatever_its_case_id(desk):
    desk.decide("d1", case_id="c")
    desk.decide("d2", case_id="other")
    desk.report("d1", case_id="other")
    assert (desk.values_on("d1"), desk.values_on("d2")) == ([1], [])


@pytest.mark.parametrize(("attribution", "shares"), [("all", [[1], [1], []]), ("last", [[], [1], []])])
@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::3])
def test_a_cases_outcome_goes_to_its_earlier_decisions_in_any_order_of_arrival(desk_with, attribution, shares, order):
    desk = desk_with(path=f'attribution = "{attribution}"')
    desk.wait(hours=9)
    for hour in order:
        if hour == 2:
            desk.report_case("c", event_time=at(hours=2))
        else:
            desk.decide(f"d{hour}", case_id="c", event_time=at(hours=hour))
        desk.wait(minutes=10)
    assert [desk.values_on(name) for name in ("d0", "d1", "d3")] == shares
    assert desk.open_entries() == []


def test_a_tie_for_last_goes_to_the_greatest_id(desk_with):
    desk = desk_with(path=LAST)
    for name in "bca":
        desk.decide(name, case_id="case")
    desk.report_case("case")
    assert [desk.values_on(name) for name in "abc"] == [[], [], [1]]


def test_a_late_decision_takes_an_outcome_out_of_training(desk_with):
    desk = desk_with(path=LAST)
    desk.decide("d1", case_id="c")
    desk.wait(days=2)
    desk.report_case("c")
    desk.wait_until_mature()
    desk.decide("d2", case_id="c", event_time=at(days=1))
    desk.wait(hours=2)
    assert desk.training() == [("d1", 1), ("d1", "retracted"), ("d2", 1)]


def test_a_decision_that_turns_out_to_be_of_another_case_gives_its_outcomes_back(desk):
    desk.recommend("d1", case_id="wrong")
    desk.report_case("wrong", value=1)
    desk.report_case("right", value=0)
    desk.wait(minutes=6)
    assert desk.values_on("d1") == [1]
    desk.select("d1", case_id="right", event_time=at(seconds=0))
    desk.act("d1")
    desk.wait(seconds=1)
    assert desk.values_on("d1") == [0]
    assert [(entry.case_id, entry.reason) for entry in desk.open_entries()] == [("wrong", "no_decision")]


def test_a_decision_that_turns_out_to_be_later_loses_the_outcomes_before_it(desk):
    desk.recommend("d1")
    desk.act("d1")
    desk.report("d1")
    desk.report_case("d1", "survey")
    desk.wait(hours=1)
    desk.select("d1")
    desk.wait(seconds=1)
    assert (desk.values_on("d1"), desk.open_reasons()) == ([], ["outcome_before_decision"] * 2)


def test_an_outcome_past_the_window_is_evidence_and_does_not_count(desk):
    desk.decide("d1")
    desk.wait(days=20)
    desk.report("d1", value=0, event_time=at(days=14))
    desk.report("d1", value=1, event_time=at(days=14, microseconds=1))
    assert desk.says("d1") == ("exposed", 0)
    assert [outcome.counted for outcome in desk.label("d1").outcomes] == [True, False]


@pytest.mark.parametrize(("source", "state"), [("blind_qa", "independent"), ("board", "adjudicated")])
def test_a_source_that_is_not_windowed_counts_at_any_time(desk, source, state):
    desk.decide("d1")
    desk.wait(days=20)
    desk.report("d1", source)
    assert desk.says("d1") == (state, 1)


def test_an_undeclared_source_is_a_gap(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.report("d1", "helpdesc", 0)
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.label("d1").gaps) == (("unknown", None), ["unknown_source"])
    assert (len(desk.values_on("d1")), desk.open_reasons()) == (2, ["unknown_source"])


@pytest.fixture(params=["report", "report_case"])
def report(request, desk):
    """Corrections work alike on outcomes that name the decision and on those that name only its case."""
    desk.decide("d1")
    return lambda **fields: getattr(desk, request.param)("d1", **fields)


def test_a_correction_replaces_the_value_and_keeps_the_time(desk, report):
    report(value=1, event_id="o")
    desk.wait(days=20)
    report(value=0, corrects="o")
    assert (desk.training(), desk.values_on("d1")) == ([("d1", 1), ("d1", 0)], [1, 0])


def test_a_corrected_outcome_does_not_become_the_last(desk, report):
    report(value=1, event_id="o")
    desk.wait(days=1)
    report(value=2)
    desk.wait(days=1)
    report(value=3, corrects="o")
    desk.wait_until_mature()
    assert desk.says("d1") == ("exposed", 2)


def test_a_null_correction_withdraws_the_outcome(desk, report):
    report(event_id="o")
    desk.wait_until_mature()
    report(value=None, corrects="o")
    assert (desk.says("d1"), desk.training()) == (("unobserved", None), [("d1", 1), ("d1", "retracted")])


@pytest.mark.parametrize("order", list(itertools.permutations(range(4)))[::2])
def test_of_several_corrections_the_last_stands_in_any_order_of_arrival(desk, report, order):
    chain = [("o", None), ("c1", "o"), ("c2", "o"), ("c3", "c1")]
    desk.wait_until_mature()
    for step in order:
        report(value=step, event_id=chain[step][0], corrects=chain[step][1], event_time=at(days=step))
        desk.wait(minutes=10)
    assert (desk.says("d1"), desk.open_entries()) == (("exposed", 3), [])


def test_a_correction_must_name_an_outcome_of_its_own_source(desk, report):
    report(source="helpdesk", event_id="o")
    report(source="survey", value=0, corrects="o")
    desk.wait_until_mature()
    assert ([reading.value for reading in desk.label("d1").readings], desk.values_on("d1")) == ([1], [1])
    assert [entry.reason for entry in desk.open_entries() if entry.subject == "record"] == ["unknown_correction"]


def test_corrections_that_name_only_each_other_count_for_nothing(desk, report):
    report(event_id="a", corrects="b")
    report(event_id="b", corrects="a")
    report(event_id="c", corrects="c")
    desk.wait_until_mature()
    assert (desk.label("d1").value, desk.label("d1").readings) == (None, [])
    assert [entry.reason for entry in desk.open_entries() if entry.subject == "record"] == ["unknown_correction"] * 3


def test_a_correction_for_the_case_does_not_reach_an_outcome_for_the_decision(desk):
    desk.decide("d1")
    desk.report("d1", event_id="o")
    desk.report_case("d1", value=0, corrects="o")
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.open_reasons()) == (("exposed", 1), ["unknown_correction"])


def test_a_late_decision_that_is_read_early_does_not_make_the_one_before_it_read_silence():
    desk = Desk(path=LAST, reopened=SILENT)
    desk.decide("first", case_id="c")
    desk.select("second", case_id="c", event_time=at(days=1), recorded=at(days=20))
    desk.report_case("c", "reopened", event_time=at(days=2), recorded=at(days=2))
    desk.wait(days=14)
    desk.vouch()
    desk.wait(days=1)
    # As of this clock the outcome is still the first decision's, although its case has assigned it to the second.
    assert desk.says("first") == ("immature", None)
    desk.wait(days=6)
    assert desk.says("first") == ("proxy", 0)
    assert desk.label("first").recorded_time == at(days=20)
    desk.close()
