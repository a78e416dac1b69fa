"""Whether the outcome could show under what was done."""

import pytest

from tests.rules.desk import SILENT, at

CENSORED = 'censored_by = ["decline"]'
BOTH = CENSORED + '\nrevealed_by = ["approve"]'


def lend(desk_with, lists, selected, actions, **decision):
    """Each action is a day and a name, and perhaps a sequence."""
    desk = desk_with(path="requires = []", target=lists, reopened=SILENT)
    desk.select("d1", selected, **decision)
    desk.wait(days=20)
    for day, action, *sequence in actions:
        desk.act("d1", action, event_time=at(days=day), sequence=sequence[0] if sequence else None)
    desk.vouch()
    return desk


@pytest.mark.parametrize(
    ("lists", "selected", "actions", "state"),
    [
        (BOTH, "decline", [], "censored"),
        (BOTH, "decline", [(0, "decline"), (1, "send_letter")], "censored"),
        (BOTH, "decline", [(1, "send_letter")], "censored"),
        (BOTH, "review", [(0, "review"), (1, "decline")], "censored"),
        (BOTH, "decline", [(1, "approve"), (2, "send_letter")], "proxy"),
        (BOTH, "decline", [(0, "decline"), (15, "approve")], "censored"),
        (BOTH, "review", [(1, "approve"), (1, "decline")], "censored"),
        (BOTH, "review", [(15, "approve"), (15, "decline")], "censored"),
        (BOTH, "review", [(1, "approve", 2), (1, "decline", 1)], "proxy"),
        (BOTH, "Decline", [(1, "send_letter")], "unknown"),
        (CENSORED, "review", [(0, "review"), (1, "decline")], "censored"),
        (CENSORED, "approve", [(1, "send_letter")], "proxy"),
        (CENSORED, "decline", [(1, "send_letter")], "unknown"),
        (CENSORED, "decline", [(1, "send_letter"), (2, "decline")], "censored"),
    ],
)
def test_the_last_listed_action_decides(desk_with, lists, selected, actions, state):
    desk = lend(desk_with, lists, selected, actions)
    assert (desk.label("d1").observation_state, desk.gaps("d1")) == (state, ["unknown_action"] * (state == "unknown"))


def test_without_revealed_by_a_candidate_reveals(desk_with):
    desk = lend(desk_with, CENSORED, "decline", [(1, "send_letter"), (2, "approve")], candidates=["approve", "decline"])
    assert desk.says("d1") == ("proxy", 0)


def test_an_unclear_view_names_the_action_and_closes_once_the_lists_settle_it(desk_with):
    desk = lend(desk_with, CENSORED, "decline", [(1, "send_letter")])
    assert '"send_letter". In [paths.support.targets.needed]' in desk.advice("unknown_action")
    desk.change_settings(path="requires = []", target=BOTH, reopened=SILENT)
    assert (desk.says("d1"), desk.open_reasons(), desk.training()) == (("censored", None), [], [])


def test_an_independent_reading_needs_no_view(desk_with):
    desk = lend(desk_with, BOTH, "review", [])
    desk.report("d1", "blind_qa")
    assert (desk.says("d1"), desk.open_reasons()) == (("independent", 1), [])
