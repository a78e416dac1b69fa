"""A record that could not be used leaves its labels in doubt until its quarantine entry is resolved."""

import pytest

from tests.rules.desk import at

CHURN = '[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"'
REFUSED = {
    "a time with no offset": ("invalid", {"event_time": "2025-03-01 00:00:00"}),
    "a value of another type": ("invalid", {"value": "NA"}),
    "a time in the future": ("future_time", {"event_time": at(days=400)}),
    "a time before the decision": ("outcome_before_decision", {"event_time": at(days=-1)}),
    "a correction of nothing": ("unknown_correction", {"corrects": "lost"}),
}


@pytest.mark.parametrize("first", ["the decision", "the outcome"])
@pytest.mark.parametrize("fault", REFUSED)
def test_an_outcome_that_cannot_be_used_holds_its_own_label_until_it_is_dismissed(desk_with, fault, first):
    (reason, fields), desk = REFUSED[fault], desk_with(more=CHURN)
    steps = [lambda: desk.decide("d1"), lambda: desk.report("d1", **fields)]
    for step in steps if first == "the decision" else steps[::-1]:
        step()
    desk.report("d1", "survey", 0)
    desk.wait(days=1)
    assert desk.gaps("d1") == []
    desk.wait(days=40)
    assert (desk.gaps("d1"), desk.says("d1", "churn")) == (["unusable_record"], ("unobserved", None))
    (entry,) = [entry for entry in desk.open_entries() if entry.reason == reason]
    assert f"sidecar quarantine dismiss --id {entry.quarantine_id} --reason" in desk.advice("unusable_record")
    desk.dismiss(reason)
    assert (desk.says("d1"), desk.open_reasons()) == (("proxy", 0), [])
    assert [(one.quarantine_id, one.reason) for one in desk.journal("dismissal")] == [
        (entry.quarantine_id, "looked into")
    ]


def test_a_refused_action_or_an_outcome_with_no_readable_target_touches_every_target(desk_with):
    desk = desk_with(more=CHURN)
    desk.decide("acted")
    desk.act("acted", position=0)
    desk.decide("reported")
    desk.report("reported", target=None)
    desk.wait_until_mature()
    assert {tuple(desk.gaps(n, t)) for n in ("acted", "reported") for t in ("needed", "churn")} == {
        ("unusable_record",)
    }


def test_a_refused_outcome_of_a_case_touches_the_decisions_made_by_then_whenever_they_come(desk):
    desk.decide("before", case_id="c")
    desk.recommend("moved", case_id="c")
    desk.wait(hours=1)
    desk.report_case("c", value="NA")
    desk.wait(hours=1)
    desk.decide("late", case_id="c", event_time=at(days=0))
    desk.decide("after", case_id="c")
    desk.decide("moved", case_id="another", event_time=at(days=0))
    desk.wait_until_mature()
    doubted = [name for name in ("before", "late", "after", "moved") if "unusable_record" in desk.gaps(name)]
    assert doubted == ["before", "late"]
    desk.dismiss("invalid")
    assert (desk.gaps("before"), desk.gaps("late")) == ([], [])


def test_a_refusal_after_maturity_retracts_the_label(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait_until_mature()
    assert desk.training() == [("d1", 1)]
    desk.report("d1", "board", "maybe")
    assert desk.training() == [("d1", 1), ("d1", "retracted")]


def test_a_copy_of_a_dismissed_outcome_stays_dismissed(desk):
    desk.decide("d1")
    desk.report("d1", event_time=at(days=-1))
    desk.wait_until_mature()
    desk.dismiss("outcome_before_decision")
    desk.report("d1", event_time=at(days=-1))
    desk.wait(days=1)
    assert (desk.gaps("d1"), desk.open_reasons()) == ([], [])


def test_refusals_that_find_no_decision_leave_the_state(desk):
    desk.report("nobody", value="NA")
    desk.report_case("nothing", value="NA")
    assert desk.stored_keys()
    desk.wait(days=45)
    assert desk.stored_keys() == []


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_dismissing_every_loser_of_a_conflict_lets_the_first_record_stand(desk, report):
    desk.decide("d1")
    for value in (1, 0, 2):
        getattr(desk, report)("d1", value=value, event_id="o")
    desk.wait_until_mature()
    assert desk.advice("conflict").count("--id") == 2
    desk.dismiss("conflict")
    assert (desk.says("d1"), desk.values_on("d1"), desk.open_reasons()) == (("exposed", 1), [1], [])


def test_dismissing_a_gap_closes_its_entry_and_gives_no_value(desk):
    desk.decide("d1", policy_version="2")
    desk.report("d1")
    desk.wait_until_mature()
    desk.dismiss("unknown_policy", "gap")
    assert (desk.gaps("d1"), desk.open_reasons(), desk.training()) == (["unknown_policy"], [], [])
    desk.publish("2")
    assert (desk.says("d1"), [entry.status for entry in desk.entries()]) == (("exposed", 1), ["open", "resolved"])


@pytest.mark.parametrize(
    ("name", "hint"),
    [("3F2B8C1E-7A4D-4E0B-9C55-0D1E2F3A4B5C", "upper-case UUID"), ("1234567890123456800", "rounded"), ("d7", None)],
)
def test_an_id_that_finds_no_decision_is_said_to_look_damaged(desk, name, hint):
    desk.report(name)
    desk.wait(hours=1)
    (entry,) = desk.open_entries()
    assert hint in entry.detail if hint else "looks like" not in entry.detail
