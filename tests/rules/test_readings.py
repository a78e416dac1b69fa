"""Readings, observation states, and what is fit for training."""

import pytest

from tests.rules.desk import SILENT, at

CENSORED = 'censored_by = ["general_queue"]'


@pytest.mark.parametrize(("combine", "value"), [("last", 2), ("first", 3), ("sum", 12.5), ("max", 7.5)])
def test_a_source_combines_its_counted_outcomes_by_event_time(desk_with, combine, value):
    desk = desk_with(helpdesk=f'kind = "exposed", combine = "{combine}"')
    desk.decide("d1")
    desk.wait(days=20)
    desk.report("d1", value=2, event_time=at(days=3))
    desk.report("d1", value=3, event_time=at(days=1))
    desk.report_case("d1", value=7.5, event_time=at(days=2))
    desk.report("d1", value=100)
    (reading,) = desk.label("d1").readings
    assert (reading.value, reading.basis, desk.says("d1")) == (value, "observed", ("exposed", value))


NUMBER, BINARY, CATEGORY = "", 'type = "binary"', 'type = "category"'


@pytest.mark.parametrize(
    ("kind", "sent", "value"),
    [
        *((NUMBER, *pair) for pair in [(True, 1), (0.5, 0.5), ("1", 1), (" -2.50", -2.5), ("1e3", 1000), ("t", 1)]),
        *((BINARY, *pair) for pair in [(False, 0), ("1.0", 1), ("No", 0), ("Y", 1), ("FALSE", 0)]),
        *((CATEGORY, text, text) for text in ["billing", "1", "007", "true"]),
        (CATEGORY + '\nclasses = ["NA", "EU"]', "NA", "NA"),
    ],
)
def test_a_value_is_read_by_the_type_of_its_target(desk_with, kind, sent, value):
    desk = desk_with(target=kind)
    desk.decide("d1")
    desk.report("d1", value=sent)
    desk.wait_until_mature()
    assert repr(desk.label("d1").value) == repr(value)


@pytest.mark.parametrize(
    ("kind", "sent"),
    [
        *((NUMBER, text) for text in ["billing", "", "NA", "NaN", "inf", "1e999", "1_000", "1,5", "\u0661"]),
        *((BINARY, value) for value in [2, 0.5, "-1", "None"]),
        *((CATEGORY, value) for value in [1, True, "", "N/A", "<NA>", "null"]),
        (CATEGORY + '\nclasses = ["billing"]', "Billing"),
    ],
)
def test_a_value_that_does_not_fit_is_refused_and_the_message_names_type(desk_with, kind, sent):
    desk = desk_with(target=kind)
    desk.decide("d1")
    desk.report("d1", value=sent)
    (entry,) = desk.open_entries()
    assert (desk.values_on("d1"), entry.reason, "type" in entry.detail) == ([], "invalid", True)


def test_a_reviewer_who_saw_the_model_once_is_not_independent(desk):
    desk.decide("d1")
    desk.report("d1", "blind_qa", 1, saw_model_output=True)
    desk.wait(days=1)
    desk.report("d1", "blind_qa", 0)
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.label("d1").source) == (("exposed", 0), "blind_qa")


def test_nor_is_one_who_saw_it_before_correcting(desk):
    desk.decide("d1")
    desk.report("d1", "blind_qa", 0, event_id="o")
    desk.report("d1", "blind_qa", 1, corrects="o", saw_model_output=True)
    desk.wait_until_mature()
    assert desk.says("d1") == ("exposed", 1)


@pytest.mark.parametrize(
    ("action", "sources", "state", "source", "ineligible"),
    [
        ("specialist", "llm survey helpdesk blind_qa board", "adjudicated", "board", []),
        ("specialist", "llm survey helpdesk blind_qa", "independent", "blind_qa", []),
        ("specialist", "llm survey helpdesk", "exposed", "helpdesk", []),
        ("specialist", "llm survey", "proxy", "survey", ["state"]),
        ("specialist", "llm", "proxy", "llm", ["state", "model_derived"]),
        ("specialist", "", "unobserved", None, ["no_value"]),
        ("general_queue", "helpdesk board", "adjudicated", "board", []),
        ("general_queue", "helpdesk blind_qa", "independent", "blind_qa", []),
        ("general_queue", "helpdesk survey", "censored", None, ["no_value"]),
        ("general_queue", "", "censored", None, ["no_value"]),
    ],
)
def test_the_state_is_the_first_that_applies(desk_with, action, sources, state, source, ineligible):
    desk = desk_with(target=f"{CENSORED}\n{CATEGORY}")
    desk.decide("d1", action)
    for name in sources.split():
        desk.report("d1", name, f"from {name}")
    assert desk.says("d1") == ("immature", None)
    desk.wait_until_mature()
    label = desk.label("d1")
    assert desk.says("d1") == (state, source and f"from {source}")
    assert (label.source, label.ineligible, len(label.readings)) == (source, ineligible, len(sources.split()))


def test_not_even_a_board_can_vouch_for_a_label_with_a_gap(desk):
    desk.decide("d1", policy_version=None)
    desk.report("d1", "board")
    desk.wait(days=1)
    assert desk.says("d1") == ("immature", None)
    desk.wait_until_mature()
    assert desk.says("d1") == ("unknown", None)


@pytest.mark.parametrize(("resolve", "value"), [("order", 1), ("max", 2), ("min", 0)])
def test_sources_of_one_kind_that_disagree_are_disputed_until_resolve_is_set(desk_with, resolve, value):
    sources = {"audit": 'kind = "exposed"', "calls": 'kind = "exposed"'}
    desk = desk_with(**sources)
    desk.decide("d1")
    for source, said in [("audit", 0), ("helpdesk", 1), ("calls", 2)]:
        desk.report("d1", source, said)
    desk.wait_until_mature()
    assert (desk.gaps("d1"), desk.training()) == (["disputed"], [])
    assert 'resolve = "max", "min" or "order" in [paths.support.targets.needed]' in desk.advice("disputed")
    desk.change_settings(target=f'resolve = "{resolve}"', **sources)
    assert (desk.says("d1"), desk.open_reasons()) == (("exposed", value), [])


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ({"helpdesk": 1, "audit": 1}, ("exposed", 1)),
        ({"helpdesk": 1, "audit": 0, "board": 0}, ("adjudicated", 0)),
        ({"survey": 1, "llm": 0}, ("proxy", 1)),
    ],
)
def test_agreement_a_better_kind_or_a_models_opinion_is_no_dispute(desk_with, said, expected):
    desk = desk_with(audit='kind = "exposed"')
    desk.decide("d1")
    for source, value in said.items():
        desk.report("d1", source, value)
    desk.wait_until_mature()
    assert desk.says("d1") == expected


@pytest.mark.parametrize(("other", "source", "basis"), [("calls", "calls", "observed"), ("llm", "reopened", "silence")])
def test_an_observation_beats_silence_unless_a_model_made_it(desk_with, other, source, basis):
    desk = desk_with(reopened=SILENT, calls='kind = "proxy"')
    desk.decide("d1")
    desk.report("d1", other)
    desk.wait_until_mature()
    desk.vouch()
    assert (desk.label("d1").source, desk.label("d1").basis) == (source, basis)


def test_silence_says_nothing_where_the_action_hid_the_outcome(desk_with):
    desk = desk_with(reopened=SILENT, target=CENSORED)
    desk.decide("d1", "general_queue")
    desk.wait_until_mature()
    desk.heartbeat()
    desk.wait(seconds=1)
    assert (desk.says("d1"), desk.label("d1").readings) == (("censored", None), [])


def test_an_outcome_past_the_window_leaves_the_silence_within_it(desk_with):
    desk = desk_with(reopened=SILENT)
    desk.decide("d1")
    desk.wait_until_mature()
    desk.report("d1", "reopened", 1)
    desk.vouch()
    assert (desk.says("d1"), desk.label("d1").basis) == (("proxy", 0), "silence")


def test_a_models_label_is_unfit_even_where_proxies_are_trained_on(desk_with):
    desk = desk_with(target='train_on = ["proxy"]')
    for source in ("llm", "survey", "helpdesk"):
        desk.decide(source)
        desk.report(source, source)
    desk.wait_until_mature()
    assert (desk.label("llm").ineligible, desk.label("helpdesk").ineligible) == (["model_derived"], ["state"])
    assert desk.training() == [("survey", 1)]


@pytest.mark.parametrize("refuses", ["recommend", "select", "act", "report"])
def test_any_record_can_withhold_consent(desk, refuses):
    for step in ("recommend", "select", "act", "report"):
        getattr(desk, step)("d1", consent=step != refuses)
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.label("d1").ineligible, desk.training()) == (("exposed", 1), ["no_consent"], [])


def test_consent_withdrawn_after_the_window_retracts_the_label(desk):
    desk.decide("d1")
    desk.report("d1")
    desk.wait_until_mature()
    desk.report("d1", "survey", consent=False)
    assert desk.training() == [("d1", 1), ("d1", "retracted")]
