"""What is erased stays erased, consent can be withdrawn at any time, and the quarantine keeps little."""

import json

import pytest

from tests.rules.desk import at

SECRET = {"features": {"name": "Ada Secret"}}


def erase(desk, **ids):
    desk.send(desk.record("erasure", **ids))
    return len(desk.outputs)


def written_after(desk, start):
    return b"".join(value or b"" for _, _, value in desk.outputs[start:])


@pytest.mark.parametrize("ids", [{"decision_id": "d1"}, {"case_id": "c"}])
@pytest.mark.parametrize("fault", [{}, {"score": "high"}, {"event_time": at(days=900)}])
def test_a_redelivery_of_erased_data_is_dropped_whatever_else_is_wrong_with_it(desk, ids, fault):
    desk.recommend("d1", case_id="c", **SECRET)
    desk.wait(minutes=1)
    start = erase(desk, **ids)
    desk.wait(days=50)
    desk.recommend("d1", case_id="c", **{"event_time": at(days=0)} | SECRET | fault)
    desk.wait(days=1)
    assert (written_after(desk, start), desk.metric("records_total", result="erased")) == (b"", 1)


def test_nothing_of_an_erased_case_is_written_even_under_a_new_decision_id(desk):
    start = erase(desk, case_id="c")
    desk.recommend("late", case_id="c", event_time=at(days=-90), **SECRET)
    desk.recommend("shadow", case_id="c", shadow=True, **SECRET)
    desk.recommend("new", case_id="c", **SECRET)
    desk.decide("new", case_id="c")
    desk.wait_until_mature()
    assert (desk.revisions("new"), b"Secret" in written_after(desk, start)) == ([], False)


def test_a_refusal_that_names_an_erased_case_still_holds_the_label_of_another_case(desk):
    desk.decide("d1", case_id="other")
    erase(desk, case_id="c")
    desk.report("d1", value="Secret", case_id="c")
    desk.wait_until_mature()
    assert (desk.gaps("d1"), b"Secret" in written_after(desk, 0)) == (["unusable_record"], False)


def test_erasing_resolves_the_entries_of_what_it_removes(desk):
    desk.decide("d1", case_id="c", policy_version=None)
    desk.select("d1", "another", case_id="c")
    for report, name in [(desk.report, "d1"), (desk.report_case, "c")]:
        report(name, value="NA")
        report(name, event_time=at(days=-1))
    desk.wait_until_mature()
    assert len(desk.open_entries()) == 8
    erase(desk, case_id="c")
    assert (desk.open_entries(), desk.metric("open_decisions")) == ([], 0)


@pytest.mark.parametrize(
    "withdraw",
    [
        lambda desk: desk.report("d1", consent=False),
        lambda desk: desk.report("d1", value=None, corrects="o", consent=False),
        lambda desk: desk.act("d1", consent=False),
        lambda desk: desk.select("d1", event_time=at(days=0), consent=False),
    ],
    ids=["outcome", "correction", "action", "the decision again"],
)
def test_consent_withdrawn_after_keep_retracts_the_forgotten_label(desk, withdraw):
    desk.decide("d1")
    desk.report("d1", event_id="o")
    desk.wait(days=60)
    assert desk.stored_keys() == []
    withdraw(desk)
    assert desk.training() == [("d1", 1), ("d1", "retracted")]
    desk.wait(days=60)
    assert ([entry.decision_id for entry in desk.journal("withdrawal")], len(desk.training())) == (["d1"], 2)


def test_a_shadow_withdraws_nothing_and_a_case_is_noted_for_the_readers(desk):
    desk.recommend("d1", shadow=True, consent=False)
    desk.report_case("c", consent=False)
    desk.wait(hours=1)
    assert [(entry.decision_id, entry.case_id) for entry in desk.journal("withdrawal")] == [(None, "c")]


def test_a_decision_that_is_too_late_to_change_can_still_withdraw(desk_with):
    desk = desk_with(path='keep = "1d"')
    desk.wait(days=15)
    desk.decide("d1", event_time=at(days=0))
    desk.report("d1", event_time=at(days=1))
    desk.wait(hours=2)
    desk.select("d1", event_time=at(days=0), consent=False)
    assert (desk.label("d1").ineligible, desk.training()) == (["no_consent"], [("d1", 1), ("d1", "retracted")])


@pytest.mark.parametrize(
    ("reason", "withdraw"),
    [
        ("conflict", lambda desk: desk.select("d1", event_time=at(days=0), consent=False)),
        ("unknown_correction", lambda desk: desk.report("d1", corrects="lost", consent=False)),
    ],
)
def test_dismissing_a_record_does_not_dismiss_its_withdrawal(desk, reason, withdraw):
    desk.decide("d1")
    desk.report("d1")
    withdraw(desk)
    desk.wait_until_mature()
    desk.dismiss(reason)
    assert (desk.says("d1"), desk.label("d1").ineligible, desk.training()) == (("exposed", 1), ["no_consent"], [])


@pytest.mark.parametrize("fault", [{"shadow": True}, {"score": "high"}, {"path": "typo"}, {"type": "typo"}])
def test_an_original_keeps_only_the_names_of_unknown_fields_and_unlisted_attributes(desk_with, fault):
    desk = desk_with(path='attributes = ["region"]')
    desk.recommend("d1", attributes={"region": "north", "religion": "secret"}, email="secret", **fault)
    desk.wait(hours=1)
    (entry,) = desk.open_entries()
    record = json.loads(entry.record)
    assert (record["attributes"], record["email"]) == ({"region": "north", "religion": None}, "[removed]")
    assert record["model"] == "router"
