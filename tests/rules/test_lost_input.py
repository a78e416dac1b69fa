"""Input that was deleted before it was read, and reports that gather while the clock is held."""

from datetime import timedelta

import pytest

from sidecar.rules.entities import feed_key
from sidecar.runtime.live.losses import sources_carried
from sidecar.settings import parse_settings
from tests.rules.desk import SILENT, SOURCES, START, Desk, at, settings_text

ONLY_HELPDESK = dict.fromkeys(SOURCES) | {"helpdesk": 'kind = "exposed", combine = "sum"'}


def test_a_sum_that_may_lack_a_part_has_no_value_until_an_operator_vouches():
    desk = Desk(**ONLY_HELPDESK)
    desk.decide("touched")
    desk.report("touched")
    desk.wait(days=2)
    desk.lose_input(at(days=2), at(days=5))
    desk.wait(days=4)
    desk.decide("later")
    desk.report("later")
    desk.wait_until_mature()
    assert (desk.says("touched"), desk.says("later")) == (("unknown", None), ("exposed", 1))
    assert "--source helpdesk --from 2025-03-02T23:00:00Z --to 2025-03-06T00:00:00Z" in desk.advice("feed_outage")

    desk.report("touched", event_time=at(days=3))
    desk.vouch("helpdesk", since=at(days=1), event_id="vouch-1")
    desk.wait(seconds=1)
    assert desk.says("touched") == ("exposed", 2)
    assert desk.training() == [("later", 1), ("touched", 2)]
    desk.close()


def test_a_source_cannot_vouch_for_what_we_lost():
    desk = Desk(reopened=SILENT)
    desk.decide("d")
    desk.wait(days=1)
    desk.vouch()
    desk.wait(hours=20)
    desk.lose_input(desk.now, at(days=3))
    desk.wait_until_mature()
    desk.vouch(reason="nightly export")
    desk.wait(seconds=1)
    assert desk.gaps("d") == ["feed_outage"]
    # The source reports daily, so what was lost may have happened at any time since its last report.
    assert [one.since for one in desk.journal("outage") if one.source == "reopened"] == [at(hours=23)]

    for source in (*SOURCES, "reopened"):
        desk.vouch(source, event_id="vouch-1")
    desk.wait(seconds=1)
    assert desk.says("d") == ("proxy", 0)
    desk.close()


def test_a_mapped_topic_carries_only_the_sources_that_its_records_can_bear_on():
    def carried(record, path=""):
        fields = 'decision_id = { body = "id" }\nevent_time = { body = "at" }\npath = "support"'
        more = f'[inputs.i]\ntopic = "t"\n[[inputs.i.records]]\n{fields}\n{record}'
        settings = parse_settings(settings_text(path, more=more))
        return {source for _, source in sources_carried(settings, settings.rulebook(), "t")}

    outcome = 'type = "outcome"\ntarget = "needed"\nvalue = 1\nsource = '
    assert carried(outcome + '"board"') == {"board"}
    assert carried(outcome + '{ body = "from" }') == set(SOURCES)
    assert carried('type = "action"\naction = "x"') == set(SOURCES)
    assert carried('type = "decision"\nselected = "x"') == set()
    # The outcomes of a lost decision's case would go to the decision before it.
    assert carried('type = "decision"\nselected = "x"', path='attribution = "last"') == set(SOURCES)


@pytest.mark.slow
def test_reports_that_gather_ahead_of_a_held_clock_stay_few_and_still_cover():
    desk = Desk(window="1h", target='grace = "1s"', reopened=SILENT)
    desk.decide("d")
    for step in range(1, 1300):
        time = START + timedelta(seconds=3 * step)
        desk.send(desk.record("heartbeat", source="reopened", event_time=time), recorded=time)
    assert len(desk._engine.state.read(feed_key("support", "reopened")).pending_reports) <= 600
    for _ in range(100):
        desk.wait(seconds=40)
    assert [label.observation_state for label in desk.revisions("d")] == ["immature", "proxy"]
    desk.close()
