import pytest

from tests.evidence.desk import REVEALING, SETTINGS


def column(desk, sql):
    with desk.replay().cohort() as cohort:
        return {row["name"]: row["found"] for row in cohort.rows(f"SELECT decision_id name, {sql} found FROM cohort")}


def test_what_a_model_said_is_neither_a_value_nor_a_routine_reading(desk):
    desk.decide("judged")
    desk.outcome("judged", 1, "llm")
    desk.decide("seen", 1)
    found = column(desk, "[has_value, value IS NOT NULL, routine IS NOT NULL]")
    assert found == {"judged": [False] * 3, "seen": [True] * 3}


@pytest.mark.parametrize("settings", [SETTINGS, REVEALING], ids=["censored_by", "revealed_by"])
def test_a_drawn_label_stands_for_others_only_if_it_would_have_had_no_value(desk, settings):
    desk.configure(settings)
    desk.decide("not drawn", 1)
    desk.decide("routine", 1)
    desk.decide("unobserved")
    desk.decide("censored", 1, selected="general")
    desk.decide("lifted", 1, selected="general", candidates=["general", "specialist"])
    desk.send("action", 0.1, decision_id="lifted", action="specialist")
    for name in ("routine", "unobserved", "censored", "lifted"):
        desk.outcome(name, 0, "blind", sample_probability=0.25)
    assert column(desk, "[weight, independent_weight, stands_for]") == {
        "not drawn": [1, None, 1],
        "routine": [4, 4, 1],
        "lifted": [4, 4, 1],
        "unobserved": [4, 4, 4],
        "censored": [4, 4, 4],
    }


def test_a_ruling_is_independent_evidence_only_if_it_was_drawn_and_blind(desk):
    for name, fields in {
        "appeal": {},
        "drawn": {"sample_probability": 0.5},
        "drawn, but saw the score": {"sample_probability": 0.5, "saw_model_output": True},
    }.items():
        desk.decide(name)
        desk.outcome(name, 1, "board", **fields)
    assert column(desk, "independent_weight") == {"appeal": None, "drawn": 2, "drawn, but saw the score": None}
