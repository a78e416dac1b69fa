"""Silence is evidence only where its source is known to have been reporting."""

import random
import re
from datetime import datetime, timedelta

import pytest

from sidecar.rules import limits
from sidecar.rules.coverage import Coverage, Run, Span, add_run, contains, to_vouch_for
from tests.rules.desk import SILENT, at

DAILY = SILENT + ', max_pause = "1d"'


@pytest.fixture
def daily(desk_with):
    desk = desk_with(reopened=DAILY, target='censored_by = ["general_queue"]\ntrain_on = ["proxy"]')
    desk.decide("d1")
    return desk


def beat(desk, days, down=()):
    """A heartbeat at the end of each of the next days, but those that are `down`."""
    for day in range(1, days + 1):
        desk.wait(days=1)
        if day not in down:
            desk.heartbeat()


def follow_advice(desk):
    since, until = map(
        datetime.fromisoformat, re.search(r"--from (\S+) --to (\S+)", desk.advice("feed_outage")).groups()
    )
    desk.wait(seconds=1)
    desk.vouch(since=since, event_time=until)
    return since, until


def test_reports_within_max_pause_cover_the_window(daily):
    beat(daily, 15)
    assert daily.training() == [("d1", 0)]


@pytest.mark.parametrize(("down", "hole"), [(range(4, 9), (3, 8)), (range(1, 11), (0, 10)), ([3, 13], (2, 13))])
def test_a_hole_gives_a_gap_whose_entry_names_the_vouch_that_closes_it(daily, down, hole):
    beat(daily, 16, down)
    assert (daily.says("d1"), daily.gaps("d1"), daily.training()) == (("unknown", None), ["feed_outage"], [])
    assert "sidecar vouch --path support --source reopened --from" in daily.advice("feed_outage")
    assert follow_advice(daily) == (at(days=hole[0]), at(days=hole[1]))
    assert (daily.training(), daily.open_reasons()) == ([("d1", 0)], [])


def test_positives_share_the_gap_but_a_better_kind_or_a_censored_label_needs_no_feed(daily):
    daily.decide("reviewed")
    daily.decide("seen")
    daily.decide("hidden", "general_queue")
    for name, source in [("d1", "reopened"), ("reviewed", "blind_qa"), ("seen", "helpdesk")]:
        daily.report(name, source)
    beat(daily, 16, down=[5])
    states = [daily.says(name)[0] for name in ("d1", "reviewed", "seen", "hidden")]
    assert states == ["unknown", "independent", "exposed", "censored"]


@pytest.mark.parametrize(("window", "pause"), [("14d", timedelta(hours=2)), ("10m", timedelta(minutes=1))])
def test_max_pause_is_by_default_a_tenth_of_the_window_and_at_most_two_hours(desk_with, window, pause):
    desk = desk_with(reopened=SILENT, window=window)
    desk.decide("just before", event_time=at(microseconds=-1))
    desk.decide("d1")
    desk.wait_until_mature()
    desk.heartbeat(event_time=at(days=0) + pause)
    desk.vouch(since=at(days=0) + pause)
    assert (desk.gaps("just before"), desk.says("d1")) == (["feed_outage"], ("proxy", 0))


def test_outcomes_that_come_late_fill_the_hole_and_refused_ones_do_not(daily):
    beat(daily, 16, down=[4, 5])
    for day in (5, 4):
        daily.report("another", "reopened", "NA", event_time=at(days=day))
    daily.report("another", "reopened", event_time=at(days=5))
    assert daily.gaps("d1") == ["feed_outage"]
    daily.report("another", "reopened", event_time=at(days=4))
    assert daily.says("d1") == ("proxy", 0)


def test_an_outage_retracts_the_mature_labels_that_it_touches_and_no_others(daily):
    daily.wait(days=2)
    daily.decide("later")
    daily.wait(days=15)
    daily.vouch()
    assert len(daily.training()) == 2
    daily.outage(at(days=1), at(days=1))
    assert (dict(daily.training()), daily.gaps("d1")) == ({"d1": "retracted", "later": 0}, ["feed_outage"])
    assert [(entry.since, entry.source) for entry in daily.journal("outage")] == [(at(days=1), "reopened")]


def test_only_one_later_vouch_for_the_whole_outage_mends_it(daily):
    beat(daily, 20)
    daily.vouch()
    daily.outage(at(days=13), at(days=17))
    assert daily.gaps("d1") == ["feed_outage"]
    daily.wait(hours=1)
    daily.vouch(event_time=at(days=15))
    daily.vouch(since=at(days=15))
    assert daily.gaps("d1") == ["feed_outage"]
    assert follow_advice(daily) == (at(days=13), at(days=17))
    assert daily.says("d1") == ("proxy", 0)


def test_a_copy_of_a_vouch_mends_no_later_outage_and_a_copy_of_an_outage_undoes_no_vouch(daily):
    daily.wait(days=15)
    steps = [
        (lambda: daily.vouch(event_time=at(days=15)), []),
        (lambda: daily.outage(at(days=1), at(days=2)), ["feed_outage"]),
        (lambda: daily.vouch(event_time=at(days=15)), ["feed_outage"]),
        (lambda: daily.vouch(event_time=at(days=15), event_id="fresh"), []),
        (lambda: daily.outage(at(days=1), at(days=2)), []),
    ]
    for step, gaps in steps:
        step()
        assert daily.gaps("d1") == gaps
        for _ in range(70):
            daily.wait(seconds=1)
            daily.heartbeat()


def test_a_vouch_reaches_no_further_than_when_it_was_recorded(daily):
    daily.wait(days=5)
    daily.vouch(event_time=at(days=5, hours=20))
    daily.wait(days=10)
    daily.vouch(since=at(days=5, hours=20))
    assert daily.gaps("d1") == ["feed_outage"]


def test_vouches_that_follow_on_leave_no_sliver_when_the_producers_clock_is_a_little_fast(daily):
    since = at(days=0)
    for _ in range(3):
        daily.wait(days=5)
        daily.vouch(since=since, event_time=(since := daily.now + timedelta(microseconds=456)))
    assert daily.says("d1") == ("proxy", 0)


def test_the_entry_follows_the_hole(daily):
    beat(daily, 16, down=[3, 10])
    daily.vouch(event_time=at(days=5))
    assert "--from 2025-03-10T00:00:00Z --to 2025-03-11T00:00:00Z" in daily.advice("feed_outage")
    assert daily.metric("quarantined_total", reason="feed_outage") == 1


def test_a_report_that_is_in_the_second_of_a_deadline_causes_no_brief_gap(daily):
    beat(daily, 14, down=[7])
    for milliseconds in (0, 900):  # The first is in time. It counts together with the second, which is not.
        beat_7 = daily.record("heartbeat", source="reopened", event_time=at(days=7), event_id=milliseconds)
        daily.send(beat_7, recorded=at(days=14, hours=1, milliseconds=milliseconds))
    daily.wait(hours=2)
    assert [label.gaps for label in daily.revisions("d1")] == [[], []]


def test_max_pause_can_be_changed_both_ways(daily):
    beat(daily, 16, down=[5])
    for pause, gaps in [("2d", []), ("1d", ["feed_outage"]), ("3d", [])]:
        daily.change_settings(reopened=f'{SILENT}, max_pause = "{pause}"')
        assert daily.gaps("d1") == gaps


def test_a_source_that_is_given_a_silence_has_the_coverage_of_its_reports_so_far(desk_with):
    desk = desk_with(reopened='kind = "proxy", max_pause = "1d"')
    desk.decide("d1")
    beat(desk, 15)
    desk.change_settings(reopened=DAILY)
    assert desk.says("d1") == ("proxy", 0)


def test_the_metric_shows_a_hole_while_its_windows_are_open(daily):
    def uncovered_days():
        return round(daily.metric("source_uncovered_seconds", source="reopened") / 86400, 3)

    beat(daily, 3)
    assert uncovered_days() == 0
    daily.wait(days=3)
    assert uncovered_days() == 2
    daily.heartbeat()
    assert (uncovered_days(), daily.says("d1")) == (2, ("immature", None))
    daily.vouch(since=at(days=3), event_time=at(days=4))
    assert uncovered_days() == 1
    beat(daily, 9)
    assert uncovered_days() == 0


@pytest.mark.slow
def test_more_labels_than_one_step_takes_are_all_revisited(desk_with):
    desk = desk_with(path="requires = []", reopened='kind = "exposed", silence = 0, silence_means = "it is logged"')
    desk.send(*(desk.record("decision", number, selected="a") for number in range(1100)))
    desk.wait_until_mature()
    desk.vouch()
    assert len(desk.training()) == 1100
    desk.outage(at(days=1), at(days=2))
    assert set(dict(desk.training()).values()) == {"retracted"}


@pytest.mark.parametrize("seed", range(30))
def test_runs_cover_what_the_single_reports_do_and_never_more_under_a_shorter_pause(seed):
    draw, pause, coverage = random.Random(seed), 100, Coverage()
    times = draw.sample(range(10_000), draw.choice([100, 400, 1500]))
    for time in sorted(times) if seed % 2 else times:
        add_run(coverage.runs, Run(time, time), pause)
        coverage.compact(pause)
    assert len(coverage.runs) <= 100
    for other in (pause, 250, 60, 10):
        coverage.shorten_pause(other)
        truth = {instant for time in times for instant in range(time - other, time + 1)}
        found = {instant for span in coverage.covered(other) for instant in range(span.start, span.end + 1)}
        assert found == truth if other >= pause else found <= truth


@pytest.mark.parametrize("seed", range(30))
def test_the_vouch_that_is_named_always_covers_the_window(seed):
    draw, coverage = random.Random(seed), Coverage()
    for time in draw.sample(range(1000), 40):
        add_run(coverage.runs, Run(time, time), 40)
    coverage.outages = [Span(start, start + draw.randrange(90)) for start in draw.sample(range(1000), 3)]
    for start in draw.sample(range(900), 10):
        window = Span(start, start + 100)
        if needed := to_vouch_for(coverage.covered(40), coverage.outages, window):
            coverage.vouch(needed)
        assert contains(coverage.covered(40), *window)


def test_a_source_with_endless_holes_stays_small_and_keeps_its_long_stretches():
    coverage = Coverage(runs=[Run(0, 1000, 5)])
    for time in range(2000, 2000 + 300 * limits.HOLES_PER_SOURCE, 100):
        add_run(coverage.runs, Run(time, time), 10)
        coverage.vouch(Span(time - 20, time))
        coverage.outages.append(Span(time + 1, time + 2))
        coverage.compact(10)
    assert max(map(len, (coverage.runs, coverage.vouched, coverage.outages))) <= limits.HOLES_PER_SOURCE
    assert contains(coverage.covered(10), 0, 1000)
