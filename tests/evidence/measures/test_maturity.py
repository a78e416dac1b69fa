from datetime import timedelta

import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.measures.maturity import maturity
from tests.evidence.desk import SETTINGS, day

FEED = SETTINGS + 'feed = { kind = "exposed", silence = 0, silence_means = "it reports all", combine = "max" }\n'


def labels(desk, **selection):
    with desk.cohort(**selection) as cohort:
        rows = cohort.rows("SELECT decision_id, observation_state, value FROM cohort")
    return {row["decision_id"]: (row["observation_state"], row["value"]) for row in rows}


def test_young_decisions_do_not_make_outcomes_look_quick(desk):
    for n, delay in enumerate([0.5, 2, 2, 12] * 2):
        desk.decide(f"old-{n}")
        desk.outcome(f"old-{n}", 1, at=delay)
    for n in range(4):
        desk.decide(f"young-{n}", at=29)
        desk.outcome(f"young-{n}", 1, at=29.5)
    with desk.replay().cohort() as cohort:
        (found,) = maturity(cohort)
    by_day = {row["age_seconds"] / 86_400: row["share"].value for row in found["by_age"]}
    assert (by_day[1], by_day[3], by_day[14], found["after_window"].value) == (0.25, 0.75, 1, 0.25)


@pytest.mark.slow
def test_labels_at_an_age_are_those_that_so_short_a_window_would_give(desk):
    desk.configure(FEED)
    for at in (0, 24):  # The second set is too young for the real window.
        for name in ("quick", "slow", "silent", "corrected", "withdrawn", "disputed", "hidden later", "refused"):
            desk.decide(f"{name} {at}", at=at)
        desk.decide(f"censored {at}", at=at, selected="general")
        desk.outcome(f"quick {at}", 1, "feed", at + 1)
        desk.outcome(f"slow {at}", 1, "feed", at + 5)
        for name, value in (("corrected", 0), ("withdrawn", None)):
            desk.outcome(f"{name} {at}", 1, "feed", at + 1, event_id="first")
            desk.outcome(f"{name} {at}", value, "feed", at + 5, corrects="first")
        desk.outcome(f"disputed {at}", 1, "feed", at + 1)
        desk.outcome(f"disputed {at}", 0, "helpdesk", at + 2)
        desk.send("action", at, decision_id=f"hidden later {at}", action="specialist")
        desk.send("action", at + 5, decision_id=f"hidden later {at}", action="general")
        desk.outcome(f"refused {at}", "perhaps", "feed", at + 1)
    desk.decide("in an outage", at=21)
    desk.decide("not heard of yet", at=26.7)
    desk.decide("too young", at=28)
    desk.send("heartbeat", 22, source="feed", since=day(0).isoformat())
    desk.send("heartbeat", 29.5, source="feed", since=day(23).isoformat())
    early = labels(desk.replay(), age=timedelta(days=3))
    desk.configure(FEED.replace('"10d"', '"3d"'))
    assert early == labels(desk.replay())
    assert (early["slow 0"], early["quick 24"], early["silent 24"]) == (("exposed", 0), ("exposed", 1), ("exposed", 0))
    assert (early["in an outage"], early["not heard of yet"]) == (("unknown", None), ("immature", None))


def test_a_review_after_the_age_is_left_out_though_its_source_has_no_window(desk):
    desk.decide("a", 1)
    desk.outcome("a", 0, "blind", at=5)
    assert labels(desk.replay(), age=timedelta(days=3)) == {"a": ("exposed", 1)}
    with pytest.raises(SidecarError, match="no longer than the window"):
        labels(desk, age=timedelta(days=11))
