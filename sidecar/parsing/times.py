"""Reads the time of a record, which may be a moment or a whole day."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import NamedTuple

from sidecar.rules.ticks import EPOCH, MICROSECOND, from_micros, micros

_FIRST_YEAR, _LAST_YEAR = 1000, 9000  # Leaves room to add any window and keep.
_UNIX_US = range(micros(datetime(1990, 1, 1, tzinfo=UTC)), micros(datetime(2101, 1, 1, tzinfo=UTC)))
_MICROS: dict[str, int | Decimal] = {"s": 10**6, "ms": 1000, "us": 1, "ns": Decimal("0.001"), "d": 86_400 * 10**6}
_DAY = re.compile(r"([0-9]{4}(?:-[0-9]{2}-[0-9]{2}|-?W[0-9]{2}-?[0-9])) ?(Z|UTC|[-+][0-9]{2}(?::?[0-9]{2}){1,2})?")
_COMPACT = re.compile(r"(?:19|20)[0-9]{2}(?:0[1-9]|1[0-2])(?:0[1-9]|[12][0-9]|3[01])(?:[0-9]{4}|[0-9]{6,12})?")
_COMPACT_FORMATS = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SPACED_OFFSET = re.compile(
    r"(?<=[0-9]) +(?:(?:UTC|GMT)?([-+][0-9]{2}:?[0-9]{2}|[-+][0-9]{2})(?: [A-Z]{3,5})?|Z|UTC|GMT)$"
)
_AFTER_FRACTION = re.compile(r"[.,][0-9]+[^0-9Z+-]")
"""Between a long fraction and its offset, `fromisoformat` skips any text, even `PM`."""
_SHORTEST, _LONGEST = timedelta(hours=21), timedelta(hours=27)  # Of a day: clocks change by up to three hours.


class Day(NamedTuple):
    first: datetime
    last: datetime
    """Its last microsecond."""

    def is_whole(self) -> bool:
        length = self.last - self.first + MICROSECOND
        return self.first.microsecond == 0 and self.last.microsecond == 999_999 and _SHORTEST <= length <= _LONGEST

    def over_by(self) -> datetime:
        """The recorded time of a file's line that has only this date.

        It is the end of the day, or the present if the day is today, so that the clock does not run into the future.
        """
        now = datetime.now(UTC)
        return now if self.first <= now < self.last else self.last


def parse_time(value: str | int | float, zone: tzinfo | None, field: str = "event_time") -> datetime:
    """Read RFC 3339 or a Unix time as UTC, cut to the microsecond. A day alone gives its first moment.

    Raises ValueError with what to fix.
    """
    if not isinstance(value, str):
        return _unix(Decimal(repr(value)) if isinstance(value, float) else value, field)
    if value[13:14] != ":" or len(value) < 20:
        if len(value) < 40 and value.isascii() and value.replace(".", "", 1).isdigit():
            return _unix(Decimal(value), field)
        if day := parse_day(value, zone, field):
            return day.first
    if len(value) > 27 and _AFTER_FRACTION.search(value):
        return _in_utc(parse_written(value, field), zone, field)
    try:
        time = datetime.fromisoformat(value)
    except ValueError:
        time = parse_written(value, field)
    return _in_utc(time, zone, field)


def parse_day(value: object, zone: tzinfo | None, field: str = "event_time") -> Day | None:
    """The day in its zone, if `value` is a day alone, such as `2026-03-01` or `2026-03-01+01:00`."""
    if not isinstance(value, str) or value[10:11] == "T" or not (found := _DAY.fullmatch(value.strip().upper())):
        return None
    midnight = parse_written(f"{found[1]}T00:00{found[2] or ''}".replace("UTC", "Z"), field)
    # Where the clocks skip midnight, or repeat it, this is still the first moment with the new date.
    first = _in_utc(midnight, zone, field)
    day = Day(first, _in_utc(midnight + timedelta(days=1), zone, field) - MICROSECOND)
    if not day.is_whole():
        raise ValueError(f"{field} is a day that its zone skipped or repeated: give a time with an offset")
    return day


def in_unit(number: Decimal, unit: str, wall: bool = False) -> datetime | date:
    """A Unix time whose unit is known. A whole number of days is a day alone. A `wall` time has no zone yet."""
    if not (abs(number) < 10**20 and (time_us := int(number * _MICROS[unit])) in _UNIX_US):
        raise ValueError(f"as a Unix time in {unit} it is not between 1990 and 2100, so check time_unit")
    time = from_micros(time_us).replace(tzinfo=None if wall else UTC)
    return time.date() if unit == "d" and number == int(number) else time


def _in_utc(time: datetime, zone: tzinfo | None, field: str) -> datetime:
    if not _FIRST_YEAR <= time.year <= _LAST_YEAR:
        raise ValueError(f"{field} must be between the years {_FIRST_YEAR} and {_LAST_YEAR}")
    if time.tzinfo is UTC:
        return time
    if time.tzinfo is None:
        if zone is None:
            raise ValueError(f"{field} has no UTC offset: add one, or name its zone in the timezone setting")
        time = time.replace(tzinfo=zone)
    return time.astimezone(UTC)


def parse_written(text: str, field: str = "event_time") -> datetime:
    """Read a time with the offset that it has, if any, in the spellings that `fromisoformat` lacks too.

    RFC 3339 also allows a lower-case t and z, and a 60th second. Databases put a space before the offset.
    """
    tidy = _SPACED_OFFSET.sub(lambda found: found[1] or "Z", text.strip().upper())
    if tidy[16:19] == ":60":
        tidy = tidy[:16] + ":59.999999" + tidy[19:].lstrip(".0123456789")
    if not _AFTER_FRACTION.search(tidy):
        with suppress(ValueError):
            return datetime.fromisoformat(tidy)
    raise ValueError(f"{field} is neither RFC 3339, such as 2026-03-01T09:30:00Z, nor a Unix time") from None


def _unix(number: int | Decimal, field: str) -> datetime:
    size = max(number, -number)
    if not size < 10**20:
        raise ValueError(f"{field} is too large to be a Unix time in s, ms, µs or ns")
    if size >= 10**17:
        time_us = int(number) // 1000
    else:
        time_us = int(number * (10**6 if size < 10**11 else 1000 if size < 10**14 else 1))
    if time_us not in _UNIX_US:
        raise ValueError(f"{field} {number} is no Unix time between 1990 and 2100. {_hint_for(int(number))}")
    return from_micros(time_us)


def _hint_for(number: int) -> str:
    if _COMPACT.fullmatch(digits := str(number)):
        layout = _COMPACT_FORMATS.get(len(digits), "%Y%m%d%H%M%S%f")
        return (
            f'It looks like the digits of a date: write it as in RFC 3339, or set time_format = "{layout}" on an input'
        )
    if number * _MICROS["d"] in _UNIX_US:
        day = (EPOCH + timedelta(days=number)).date()
        return (
            f'If it counts days since 1970, and so means {day}, set time_unit = "d" on an input. '
            "If it is a spreadsheet's day number, export the column as dates"
        )
    if number <= 0:
        return "It looks like a placeholder for a time that is not known: send the real one"
    return "It may be a duration, or count from another date: send s, ms, µs or ns since 1970, or RFC 3339"
