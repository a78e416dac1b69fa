"""What was known, and what was done."""

import pytest

from tests.rules.desk import at

CENSORED = 'censored_by = ["general_queue", "ignored"]'


def test_the_recommendation_is_the_last_that_the_policy_could_have_seen(desk):
    for version, seconds in [("late", 5.000001), ("just", 5), ("early", -60)]:
        desk.recommend("d1", model_version=version, event_time=at(seconds=seconds))
    desk.select("d1")
    desk.act("d1")
    label = desk.label("d1")
    assert label.recommendation.model_version == "just"
    assert [one.model_version for one in label.other_recommendations] == ["early", "late"]


def test_a_later_score_does_not_close_the_gap(desk):
    desk.select("d1")
    desk.act("d1")
    desk.wait(minutes=6)
    desk.recommend("d1")
    assert (desk.label("d1").gaps, desk.label("d1").recommendation) == (["missing_recommendation"], None)


def test_the_action_is_the_last_within_the_window(desk):
    desk.decide("d1")
    desk.wait(days=20)
    desk.act("d1", "too_late", event_time=at(days=14, microseconds=1))
    desk.act("d1", "refund", event_time=at(days=14))
    desk.act("d1", "call", event_time=at(days=2))
    label = desk.label("d1")
    assert label.action == "refund"
    assert [one.action for one in label.actions] == ["specialist", "call", "refund", "too_late"]


def test_actions_at_the_same_time_go_by_event_id(desk):
    desk.decide("d1")
    desk.act("d1", "second", event_id="b")
    desk.act("d1", "first", event_id="a")
    assert desk.label("d1").action == "second"


def test_with_no_action_in_the_window_it_is_the_first_and_with_none_at_all_what_was_selected(desk_with):
    desk = desk_with(path="requires = []")
    desk.select("d1", "specialist")
    desk.wait(days=20)
    assert (desk.label("d1").action, desk.label("d1").overridden) == ("specialist", False)
    desk.act("d1", "second")
    desk.act("d1", "first", event_time=at(days=15))
    assert desk.label("d1").action == "first"


@pytest.mark.parametrize(
    ("recommended", "selected", "action", "overridden", "disagrees"),
    [
        ("a", "a", "a", False, False),
        ("a", "a", "b", True, True),
        ("a", "b", "b", False, True),
        ("a", "b", "a", True, False),
        ("a", "triage", "b", False, True),
        (None, "a", "b", True, False),
        ("a", None, "b", False, True),
        ("a", None, None, False, False),
    ],
)
def test_an_override_is_of_the_policy_and_a_disagreement_is_with_the_model(
    desk_with, recommended, selected, action, overridden, disagrees
):
    desk = desk_with(path='defers = ["triage"]')
    desk.recommend("d1", recommended=recommended)
    if selected:
        desk.select("d1", selected)
    if action:
        desk.act("d1", action)
    desk.wait(minutes=6)
    assert (desk.label("d1").overridden, desk.label("d1").disagrees) == (overridden, disagrees)


def test_only_listed_attributes_are_kept_and_the_decisions_win(desk_with):
    desk = desk_with(path='attributes = ["region", "plan", "age"]')
    desk.recommend("d1", attributes={"region": "north", "plan": "free", "age": 30, "name": "secret"})
    desk.select("d1", attributes={"region": "south", "plan": None, "email": "secret"})
    desk.act("d1")
    assert desk.label("d1").attributes == {"region": "south", "plan": "free", "age": 30}
    assert not any(b"secret" in value for _, _, value in desk.outputs)


def test_suggestions_human_decisions_and_outcomes_keep_their_own_fields_and_times(desk):
    desk.recommend("d1", features={"words": 12}, reasons=["long"])
    desk.select("d1", propensity=0.25, position=2, candidates=["specialist", 7])
    desk.wait(minutes=2)
    desk.act("d1", "refund", actor="ana", reason="goodwill", event_time=at(minutes=1), colour="ignored")
    label = desk.label("d1")
    assert (label.recommendation.features, label.recommendation.reasons) == ({"words": 12}, ["long"])
    assert (label.decision.propensity, label.decision.candidates) == (0.25, ["specialist", "7"])
    (action,) = label.actions
    assert (action.actor, action.event_time, action.recorded_time) == ("ana", at(minutes=1), at(minutes=2))
