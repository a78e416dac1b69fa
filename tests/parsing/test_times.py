from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.parsing.times import parse_time

MOMENT = datetime(2026, 3, 1, 9, 30, tzinfo=UTC)
SECONDS = 1772357400


@pytest.mark.parametrize(
    "value",
    [
        *("2026-03-01T09:30:00Z", "2026-03-01t09:30:00z", "2026-03-01 10:30:00+01:00", "2026-03-01 09:30:00 UTC"),
        *(SECONDS, SECONDS * 10**3, SECONDS * 10**6, SECONDS * 10**9, float(SECONDS), str(SECONDS), f"{SECONDS}.0"),
    ],
)
def test_spellings_of_one_moment(value):
    assert parse_time(value, None) == MOMENT
    assert parse_time(value, ZoneInfo("Asia/Tokyo")).isoformat() == "2026-03-01T09:30:00+00:00"


@pytest.mark.parametrize("value", ["2026-03-01T09:30:00.123456999Z", SECONDS * 10**9 + 123456999, SECONDS + 0.123456])
def test_it_is_cut_to_the_microsecond(value):
    assert parse_time(value, None) == MOMENT.replace(microsecond=123456)


def test_a_leap_second_stays_in_its_minute():
    assert parse_time("2016-12-31T23:59:60Z", None) == datetime(2016, 12, 31, 23, 59, 59, 999999, UTC)


def test_a_time_with_no_offset_needs_a_zone():
    with pytest.raises(ValueError, match="timezone setting"):
        parse_time("2026-07-01 11:30", None)
    assert parse_time("2026-07-01 11:30", ZoneInfo("Europe/Paris")) == MOMENT.replace(month=7)


@pytest.mark.parametrize(
    "value", ["", "soon", "01/02/2026", "20260301", "0001-01-01T00:00:00Z", 10**25, -(10**12) * 99]
)
def test_what_is_no_time_is_refused_by_the_name_of_its_field(value):
    with pytest.raises(ValueError, match=r"^closed_at "):
        parse_time(value, UTC, "closed_at")


@pytest.mark.parametrize(
    ("value", "advice"),
    [
        *[(days, 'means 2026-03-04, set time_unit = "d"') for days in (20516, "20516", 20516.0)],
        *[(digits, 'time_format = "%Y%m%d%H%M%S"') for digits in (20260304153000, "20260304153000")],
        *[(20260304, 'time_format = "%Y%m%d"'), (202603041530, 'time_format = "%Y%m%d%H%M"')],
        *[(0, "placeholder"), (-1, "placeholder"), (3600, "duration")],
    ],
)
def test_an_implausible_unix_time_is_refused_with_its_likely_meaning(value, advice):
    with pytest.raises(ValueError, match="between 1990 and 2100") as raised:
        parse_time(value, UTC)
    assert advice in str(raised.value)


@pytest.mark.parametrize("scale", [1, 10**3, 10**6, 10**9])
def test_the_bounds_of_a_unix_time_are_exact(scale):
    first, past = 631152000 * scale, 4133980800 * scale
    assert (parse_time(first, None).year, parse_time(past - 1, None).year) == (1990, 2100)
    for value in (first - 1, past):
        with pytest.raises(ValueError, match="between 1990 and 2100"):
            parse_time(value, None)


@pytest.mark.slow
@given(st.text() | st.integers() | st.floats(allow_nan=False) | st.from_regex(r"[0-9]{4}-[0-9T:.Z+ -]{0,30}"))
def test_anything_is_a_time_in_utc_or_a_value_error(value):
    try:
        assert parse_time(value, ZoneInfo("Pacific/Kiritimati")).tzinfo is UTC
    except ValueError as error:
        assert str(error).startswith("event_time")


@pytest.mark.parametrize("fraction", ["", ".25", ".250", ".250000", ".2500000", ".250000999", ",25"])
@pytest.mark.parametrize(
    ("clock", "offset"),
    [
        *[("10:30", offset) for offset in ("+0100", "+01:00", "+01", "+0100 CET", "GMT+01:00")],
        *[("09:30", offset) for offset in ("Z", "UTC", "GMT", "+0000 UTC")],
        ("04:00", "-05:30"),
    ],
)
def test_a_space_before_the_offset(clock, fraction, offset):
    time = parse_time(f"2026-03-01 {clock}:00{fraction} {offset}", ZoneInfo("Asia/Tokyo"))
    assert time == MOMENT.replace(microsecond=250_000 if fraction else 0)


@pytest.mark.parametrize("end", [".123456 PM +01:00", ".1234567PM+01:00", ".123 PM +0100", ".123456 CET"])
def test_no_text_after_the_seconds_is_passed_over(end):
    with pytest.raises(ValueError, match="neither RFC 3339"):
        parse_time("2026-03-01 09:30:00" + end, UTC)
