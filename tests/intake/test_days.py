"""Records that are dated by a day alone."""

import json
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.intake.forwarded import native_json
from sidecar.parsing.times import parse_day
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    container,
    read,
    read_saved,
    record_schema,
    records,
    refusal,
    settings_with,
)
from tests.intake.test_files import outcome_with
from tests.intake.test_inputs import mapped, outcomes

UTC_DAY = ("2026-03-01T00:00:00Z", "2026-03-01T23:59:59.999999Z")
IN_UTC = settings_with('timezone = "UTC"')
SPAN = {"path": "support", "source": "helpdesk", "since": "2026-02-27", "event_time": "2026-03-01"}


def day_of(items):
    [record] = records(items)
    return record.get("day_start"), record["event_time"]


@pytest.mark.parametrize(
    ("cell", "options"),
    [
        *[(cell, "") for cell in ("2026-03-01", "2026/03/01", "01.03.2026", "1 Mar 2026", "March 1, 2026")],
        *[("2026-03-01Z", ""), ("2026-W09-7", ""), ("20513", 'time_unit = "d"'), ("20513.0", 'time_unit = "d"')],
        *[("01/03/2026", 'time_format = "%d/%m/%Y"'), ("20260301 +0000", 'time_format = "%Y%m%d %z"')],
    ],
)
def test_every_spelling_of_a_day(tmp_path, cell, options):
    [arrival] = outcome_with(tmp_path, options, event_time=cell)
    assert day_of([arrival]) == UTC_DAY
    assert arrival.recorded == arrival.record.event_time


def test_an_avro_date(tmp_path):
    schema = record_schema(**dict.fromkeys(OUTCOME, "string") | {"event_time": {"type": "int", "logicalType": "date"}})
    content = container(schema, [OUTCOME | {"value": "1", "event_time": date(2026, 3, 1)}])
    assert day_of(read_saved(IN_UTC, tmp_path / "a.avro", content)) == UTC_DAY


def test_midnight_is_a_moment_and_a_day_needs_a_zone():
    assert day_of(read(IN_UTC, OUTCOME | {"event_time": "2026-03-01 00:00"})) == (None, UTC_DAY[0])
    assert "timezone" in refusal(read(settings_with(), OUTCOME | {"event_time": "2026-03-01"})).detail


@pytest.mark.parametrize(
    ("zone", "day", "first", "last"),
    [
        ("Europe/Paris", "2026-03-29", "2026-03-28T23:00:00Z", "2026-03-29T21:59:59.999999Z"),
        ("Europe/Paris", "2025-10-26", "2025-10-25T22:00:00Z", "2025-10-26T22:59:59.999999Z"),
        ("America/Havana", "2026-03-08", "2026-03-08T05:00:00Z", "2026-03-09T03:59:59.999999Z"),
        ("America/Havana", "2025-11-02", "2025-11-02T04:00:00Z", "2025-11-03T04:59:59.999999Z"),
        ("Asia/Tokyo", "2026-03-01-08:00", "2026-03-01T08:00:00Z", "2026-03-02T07:59:59.999999Z"),
    ],
)
def test_a_day_is_its_inputs_own_and_stays_so_wherever_it_is_read_again(zone, day, first, last):
    settings = outcomes(f'timezone = "{zone}"', 'timezone = "UTC"', event_time='{ body = "at" }')
    [arrival] = mapped(settings, {"at": day})
    assert day_of([arrival]) == (first, last)
    for again in (native_json(arrival), arrival.raw):
        assert [read(other, again)[0].record for other in (settings, settings_with())] == [arrival.record] * 2


@given(st.dates(date(1995, 1, 1), date(2040, 1, 1)), st.sampled_from(["America/Sao_Paulo", "Australia/Lord_Howe"]))
def test_a_day_holds_exactly_the_moments_with_its_date(day, name):
    zone, tick = ZoneInfo(name), timedelta(microseconds=1)
    first, last = parse_day(day.isoformat(), zone)
    dates = [time.astimezone(zone).date() for time in (first - tick, first, last, last + tick)]
    assert [(one - day).days for one in dates] == [-1, 0, 0, 1]


def test_a_day_outlasts_privacy():
    settings = settings_with('timezone = "UTC"\nprivacy.drop_features = true')
    [arrival] = read(settings, OUTCOME | {"event_time": "2026-03-01"})
    assert day_of(read(settings_with(), arrival.raw)) == UTC_DAY


@pytest.mark.parametrize(
    ("start", "time"),
    [
        ("2026-02-01T00:00:00Z", UTC_DAY[1]),
        ("2026-03-02T00:00:00Z", UTC_DAY[1]),
        (UTC_DAY[0], "2026-03-01T23:00:00Z"),
        ("2026-03-01T01:00:00Z", "2026-03-01"),
    ],
)
def test_day_start_cannot_stretch_an_outcome_into_a_window(start, time):
    assert "day_start" in refusal(read(IN_UTC, OUTCOME | {"day_start": start, "event_time": time})).detail


@pytest.mark.parametrize(("kind", "until"), [("heartbeat", UTC_DAY[0]), ("outage", UTC_DAY[1])])
def test_in_doubt_a_day_is_not_covered(kind, until):
    [record] = records(read(IN_UTC, SPAN | {"type": kind}))
    assert (record["since"], record["event_time"]) == ("2026-02-27T00:00:00Z", until)
    assert "since is after" in refusal(read(IN_UTC, SPAN | {"type": kind, "since": "2026-03-02"})).detail


def test_a_decision_dated_by_a_day_is_at_its_start():
    assert day_of(read(IN_UTC, DECISION | {"event_time": "2026-03-01"})) == (None, UTC_DAY[0])


@pytest.mark.parametrize("record", [OUTCOME, OUTCOME | {"value": []}, SPAN | {"type": "outage"}])
def test_a_line_dated_today_does_not_move_the_clock_past_the_present(tmp_path, record):
    before = datetime.now(UTC)
    [item] = read_saved(IN_UTC, tmp_path / "a.jsonl", json.dumps(record | {"event_time": str(before.date())}))
    assert before <= item.recorded <= datetime.now(UTC)


def test_a_refused_outcome_is_recorded_after_the_decisions_of_its_day(tmp_path):
    found = refusal(outcome_with(tmp_path, event_time="1 Mar 2026", value="$5"))
    assert found.recorded == datetime.fromisoformat(UTC_DAY[1])
