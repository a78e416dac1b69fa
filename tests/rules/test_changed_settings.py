"""A decision keeps its targets and windows. Any other change of the rules revises every label in the state."""

import pytest

from tests.rules.desk import SILENT, at

CHURN = '[paths.support.targets.churn]\nwindow = "1d"\nsources.crm.kind = "exposed"'


def test_a_decision_keeps_the_window_it_was_first_seen_with(desk):
    desk.decide("old")
    desk.change_settings(window="1d")
    desk.decide("new")
    desk.wait(days=2)
    assert (desk.label("old").window_end, desk.says("old")) == (at(days=14), ("immature", None))
    assert (desk.label("new").window_end, desk.says("new")) == (at(days=1, seconds=1), ("unobserved", None))


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_a_new_target_is_for_new_decisions_and_an_outcome_for_an_old_one_is_not_lost(desk, report):
    desk.decide("old")
    desk.change_settings(more=CHURN)
    desk.decide("new")
    for name in ("old", "new"):
        getattr(desk, report)(name, "crm", target="churn")
    desk.wait(days=2)
    assert (desk.revisions("old", "churn"), desk.says("new", "churn")) == ([], ("exposed", 1))
    assert desk.open_reasons() == ["unknown_target"]


def test_a_removed_target_runs_its_course(desk_with):
    desk = desk_with(more=CHURN)
    desk.decide("old")
    desk.change_settings()
    desk.decide("new")
    desk.report("old", "crm", target="churn")
    desk.wait(days=100)
    assert (desk.says("old", "churn"), desk.revisions("new", "churn"), desk.stored_keys()) == (("exposed", 1), [], [])


def test_a_removed_path_takes_no_new_decisions_and_its_open_ones_run_their_course(desk):
    desk.decide("old")
    desk.change_settings(name="sales")
    desk.select("new")
    desk.report("old")
    desk.wait(days=100)
    assert (desk.says("old"), desk.open_reasons(), desk.stored_keys()) == (("exposed", 1), ["unknown_path"], [])


def test_a_path_that_comes_back_still_knows_its_open_decisions(desk):
    desk.decide("old")
    desk.change_settings(name="sales")
    desk.change_settings(window="1d")
    desk.decide("new")
    desk.wait(days=2)
    assert (desk.says("old"), desk.says("new")) == (("immature", None), ("unobserved", None))


def test_rules_that_change_nothing_on_a_label_yet_write_no_revision(desk):
    desk.decide("d1")
    desk.report("d1")
    before = desk.label("d1")
    desk.change_settings(target='censored_by = ["specialist"]')
    assert desk.label("d1") == before
    desk.wait_until_mature()
    assert desk.says("d1") == ("censored", None)
    assert desk.label("d1").rules == desk.rules.paths["support"].digest != before.rules


def test_settings_that_change_no_label_keep_the_digest(desk):
    before = desk.rules.digest
    desk.change_settings(path="score_bands = [0.5]\ngate.min_group = 5")
    assert desk.rules.digest == before


def test_dropping_the_silence_of_a_dead_feed_releases_its_labels(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.decide("d1")
    desk.wait(days=200)
    desk.change_settings()
    assert desk.says("d1") == ("unobserved", None)


@pytest.mark.parametrize("report", ["report", "report_case"])
@pytest.mark.parametrize("source", ['kind = "proxy"', SILENT])
def test_declaring_a_source_heals_its_gaps_at_once(desk_with, report, source):
    desk = desk_with(more=CHURN)
    desk.decide("d1")
    getattr(desk, report)("d1", "crm")
    desk.wait_until_mature()
    desk.change_settings(more=CHURN, path='link_wait = "6m"')
    assert desk.open_reasons() == ["unknown_source"]
    desk.change_settings(more=CHURN, crm=source)
    assert desk.open_reasons() == []
    desk.vouch("crm")
    desk.wait(seconds=1)
    assert desk.says("d1") == ("proxy", 1)


@pytest.mark.parametrize(
    ("before", "value", "after"),
    [
        ('type = "category"', "billing", ""),
        ("", 2, 'type = "binary"'),
        ("", 1, 'type = "category"'),
        ('type = "category"', "billing", 'type = "category"\nclasses = ["bug"]'),
    ],
)
def test_a_held_value_that_no_longer_fits_is_a_gap_until_it_fits_again(desk_with, before, value, after):
    desk = desk_with(target=before)
    desk.decide("d1")
    desk.report("d1", value=value)
    desk.wait_until_mature()
    desk.change_settings(target=after)
    assert (desk.says("d1"), desk.open_reasons()) == (("unknown", None), ["invalid"])
    assert "type or classes in [paths.support.targets.needed]" in desk.advice("invalid")
    desk.change_settings(target=before)
    assert desk.training() == [("d1", value), ("d1", "retracted"), ("d1", value)]


@pytest.mark.parametrize("keep", ["30d", "forever"])
def test_a_change_of_rules_reaches_every_label_with_no_record_to_wake_it(desk_with, keep):
    desk = desk_with(path=f'keep = "{keep}"')
    for number in range(9):
        desk.decide(f"d{number}")
        desk.report(f"d{number}")
    desk.wait_until_mature()
    assert len(desk.training()) == 9
    desk.change_settings(sweep=False, path=f'keep = "{keep}"', helpdesk='kind = "proxy"')
    desk.sweep(4)
    assert (desk.metric("unrevised_decisions"), len(desk.training())) == (5, 13)
    desk.report("d8", "survey")
    desk.decide("new")
    assert desk.metric("unrevised_decisions") == 4
    desk.sweep(100)
    assert desk.metric("unrevised_decisions") == 0
    assert dict(desk.training()) == {f"d{number}": "retracted" for number in range(9)}


def test_a_second_change_in_the_middle_of_a_sweep_starts_it_again(desk):
    for number in range(6):
        desk.decide(f"d{number}")
        desk.report(f"d{number}")
    desk.wait_until_mature()
    desk.change_settings(sweep=False, helpdesk='kind = "proxy"')
    desk.sweep(3)
    desk.change_settings()
    assert (dict(desk.training()), desk.metric("unrevised_decisions")) == ({f"d{n}": 1 for n in range(6)}, 0)


def test_a_sweep_adds_no_revision_at_or_before_the_clock(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait_until_mature()
    clock = desk.now
    desk.change_settings(helpdesk='kind = "proxy"')
    assert (desk.says("d1"), desk.label("d1").recorded_time > clock) == (("proxy", 1), True)


def test_a_revision_names_the_rules_with_its_own_window(desk):
    desk.decide("old")
    desk.change_settings(window="1d")
    desk.decide("new")
    desk.wait_until_mature()
    assert desk.label("new").rules == desk.rules.paths["support"].digest != desk.label("old").rules


def test_lowering_keep_forgets_what_is_past_it(desk_with):
    desk = desk_with(path='keep = "forever"')
    desk.decide("d1")
    desk.report_case("nobody")
    desk.wait(days=100)
    desk.change_settings()
    assert desk.stored_keys() == []


RENAMED = 'kind = "exposed", combine = "sum", formerly = ["helpdesk"]'


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_a_renamed_source_keeps_its_outcomes_and_counts_none_twice(desk_with, report):
    desk = desk_with(helpdesk='kind = "exposed", combine = "sum"')
    desk.decide("d1")
    send = getattr(desk, report)
    for source in ("helpdesk", "desk"):  # For a while the producer sends under both names.
        send("d1", source, 1, event_id="a")
        send("d1", source, 10)
    send("d1", "helpdesk", 0, event_id="b")
    send("d1", "desk", 100, corrects="b")
    desk.wait_until_mature()
    desk.change_settings(helpdesk=None, desk=RENAMED)
    assert (desk.says("d1"), desk.label("d1").source, desk.open_reasons()) == (("exposed", 111), "desk", [])
    assert {value for _, value in desk.training()} <= {11, 111}
    send("d1", "desk", 10, event_time=at(days=0))
    send("d1", "desk", 2, event_id="a", sequence=1, event_time=at(days=0))
    assert desk.says("d1") == ("exposed", 112)


def test_a_renamed_source_keeps_its_coverage_and_its_outages(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.decide("early")
    desk.wait(days=15)
    desk.decide("late")
    desk.wait_until_mature()
    desk.vouch()
    desk.outage(at(days=20), at(days=21))
    desk.change_settings(again=SILENT + ', formerly = ["reopened"]')
    assert (desk.says("early"), desk.gaps("late")) == (("proxy", 0), ["feed_outage"])
    desk.vouch("again", since=at(days=19))
    assert desk.says("late") == ("proxy", 0)


def test_a_case_assigns_its_outcomes_again_under_a_new_attribution(desk):
    desk.decide("d1", case_id="c")
    desk.wait(hours=1)
    desk.decide("d2", case_id="c")
    desk.report_case("c", value=1)
    desk.change_settings(path='attribution = "last"')
    assert (desk.values_on("d1"), desk.values_on("d2")) == ([], [1])
    desk.report_case("c", value=2)
    assert (desk.values_on("d1"), desk.values_on("d2")) == ([], [1, 2])


def test_raising_keep_holds_decisions_and_orphans_longer(desk):
    desk.decide("d1")
    desk.report("d2")
    desk.wait_until_mature()
    desk.change_settings(path='keep = "100d"')
    desk.wait(days=70)
    desk.report("d1", "board")
    desk.decide("d2", event_time=at(days=0))
    assert (desk.says("d1"), desk.values_on("d2")) == (("adjudicated", 1), [1])
