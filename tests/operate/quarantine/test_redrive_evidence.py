"""Redrive under the rules of evidence, against a real embedded sidecar."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from tests.operate.running import command_in, day, report, settings
from tests.runtime.replay.files import decision, outcome

TOKYO = 'timezone = "Asia/Tokyo"\n'


def local(time):
    return time.astimezone(ZoneInfo("Asia/Tokyo")).replace(tzinfo=None)


def test_a_mended_setting_closes_unusable_record_and_silence_never_stands_in(running):
    sidecar = running(settings())
    sidecar.send(
        decision("named", day(0)),
        decision("of a case", day(0), case_id="c"),
        outcome("named", local(day(0.5)), source="reopened"),
        outcome(None, local(day(0.6)), case_id="c", source="reopened"),
        report("heartbeat", 9, since=0),
    )
    assert sidecar.labels() == {"named": ["unusable_record"], "of a case": ["unusable_record"]}
    sidecar.start(TOKYO + settings())
    for name in ("named", "of a case"):
        sidecar.text(*command_in(sidecar.text("explain", name), "sidecar quarantine redrive"))
    assert (sidecar.values("named"), sidecar.values("of a case"), sidecar.open_reasons()) == ({1}, {1}, {})


def test_sequences_deletes_days_and_since_go_through(running):
    sidecar = running(TOKYO + settings(name="other"))
    row, last_day = {"source": "reopened", "event_id": "row"}, local(day(1)).date()
    sidecar.send(
        *(decision(name, day(0)) for name in ("updated", "deleted", "by the day")),
        outcome("updated", day(0.5), value=5, sequence=2, **row),
        outcome("updated", day(0.4), value=7, sequence=1, **row),
        outcome("deleted", day(0.5), value=1, sequence=1, **row),
        outcome("deleted", day(0.5), value=None, sequence=2, **row),
        outcome("by the day", last_day, **row),
        report("heartbeat", 9, since=0),
    )
    sidecar.start(TOKYO + settings())
    assert sidecar.json("quarantine", "redrive")["resolved"] == 9
    assert [sidecar.values(name) for name in ("updated", "deleted", "by the day")] == [{5}, {0}, {1}]
    [dated] = sidecar.process.labels()["by the day"]["outcomes"]
    first, last = (local(datetime.fromisoformat(dated[field])) for field in ("day_start", "event_time"))
    assert (first.date(), last - first) == (last_day, timedelta(days=1, microseconds=-1))


def test_an_outage_goes_first_though_only_a_decision_was_chosen(running):
    sidecar = running(settings(name="other"))
    sidecar.send(decision("d1", day(0)), report("outage", 2, since=0))
    sidecar.start(settings())
    sidecar.send(report("heartbeat", 1, since=0), report("heartbeat", 9, since=1))
    [chosen] = [entry for entry in sidecar.process.records("quarantine") if entry["record_type"] == "decision"]
    assert sidecar.json("quarantine", "redrive", "--id", chosen["quarantine_id"])["companions"] == 1
    assert (sidecar.labels(), sidecar.values("d1")) == ({"d1": ["feed_outage"]}, set())


def test_a_vouch_mends_only_the_outages_that_came_before_it(running):
    sidecar = running(settings(name="other"))
    sidecar.send(decision("mended", day(0)), decision("lost", day(4)), report("outage", 1, since=0))
    sidecar.send(report("heartbeat", 3, since=0), report("heartbeat", 9, since=3))
    sidecar.send(report("outage", 5, since=4))
    sidecar.start(settings())
    sidecar.send(report("heartbeat", 9))
    [kept] = sidecar.json("quarantine", "redrive")["kept"]
    assert "would mend an outage" in kept["why"]
    assert (sidecar.labels(), sidecar.values("lost")) == ({"mended": 0, "lost": ["feed_outage"]}, set())


def test_a_vouch_stays_while_an_outcome_that_names_no_label_does(running):
    sidecar = running(settings(name="other"))
    sidecar.send(decision("d1", day(0)), outcome("", day(0.5), source="reopened"), report("heartbeat", 9, since=0))
    sidecar.start(settings())
    result = sidecar.json("quarantine", "redrive", "--reason", "unknown_path")
    assert (result["resolved"], sidecar.values("d1")) == (1, set())
    assert "would vouch for a report" in result["kept"][0]["why"]
