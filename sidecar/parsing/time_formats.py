"""Reads a time as an input writes it: in its `time_unit`, in its `time_format`, or in a table's usual spellings."""

import re
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any

from sidecar.parsing.native_types import int_if_whole
from sidecar.parsing.times import in_unit, parse_time

_NUMBER = re.compile(r"[0-9]{1,30}(?:\.[0-9]{1,30})?")
_WHOLE = re.compile(r"([0-9]+)(?:\.0+)?")
_PACKED = re.compile(r"(?:%[YymdjHIMS]){2,}")
_FINER_THAN_MICROSECONDS = re.compile(r"(?<=[.,:][0-9]{6})[0-9]{1,3}(?![0-9])")
_TIME_OF_DAY = re.compile(r"%[HIMSfcX]")
_DAY_OR_MONTH_FIRST = re.compile(r"[0-9]{1,2}[/-][0-9]{1,2}[/-][0-9]{2,4}\b")
_DAY_NUMBER = re.compile(r"[0-9]{5},[0-9]+")
_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = (
    *("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p"),
    *(" %H:%M:%S%z", " %H:%M:%S %z", " %H:%M:%S.%f %z"),
)


@dataclass(frozen=True)
class TimeFormat:
    layout: str | None = None
    unit: str | None = None
    is_local: bool = False
    """A number counts from 1970 by the clock on the wall, and not in UTC."""

    def read(self, value: Any, untyped: bool) -> Any:
        """Convert a time to a form that a native record accepts. One with no offset is given its zone later."""
        if not isinstance(value, (str, int, float)):
            return value
        if self.unit:
            try:
                time = in_unit(Decimal(str(value)[:40]), self.unit, self.is_local)
            except ArithmeticError:
                raise ValueError(f"{str(value)[:40]!r} is not a Unix time in {self.unit}") from None
            return time if isinstance(time, datetime) else time.isoformat()
        if self.layout:
            if (found := _strptime(_as_written(value, self.layout), self.layout)) is None:
                raise ValueError(f"{str(value)[:40]!r} does not match the time_format {self.layout!r}")
            return found
        if self.is_local and _NUMBER.fullmatch(str(value)):
            return parse_time(value, None, "it").replace(tzinfo=None)
        return _any_date(value) if untyped and isinstance(value, str) else value


def _as_written(value: str | int | float, layout: str) -> str:
    """Undo what becomes of a date's digits when they are stored as a number: `01032026` turns into `1032026.0`."""
    text = str(int_if_whole(value)).strip()
    if not (_PACKED.fullmatch(layout) and (whole := _WHOLE.fullmatch(text))):
        return text
    lost_a_zero = len(whole[1]) + 1 == len(datetime(2000, 1, 1).strftime(layout)) and not layout.startswith("%Y")
    return "0" + whole[1] if lost_a_zero else whole[1]


def _any_date(value: str) -> datetime | str:
    """Parse a date in any common layout that can be read only one way, such as `1 Mar 2026`."""
    if len(value) > 60 or (value[4:5] == value[7:8] == "-" and value[13:14] == ":" and not value.endswith("M")):
        return value
    if _DAY_OR_MONTH_FIRST.match(value):
        raise ValueError(f"{value!r} could have its day or its month first: set time_format on an input")
    if _DAY_NUMBER.fullmatch(value):
        raise ValueError(f"{value!r} looks like a spreadsheet's day number: export the column as dates")
    if not value.replace(".", "", 1).isdigit():
        for day in _DATES:
            for clock in _CLOCKS:
                if time := _strptime(value, day + clock):
                    return time
    return value


def _strptime(value: str, layout: str) -> datetime | str | None:
    """A date with no time of day is returned as text, since a `datetime` would be taken for its midnight."""
    try:
        time = datetime.strptime(_FINER_THAN_MICROSECONDS.sub("", value) if "%f" in layout else value, layout)
    except ValueError:
        return None
    # strptime makes do with too few digits, and reads 2026111 as the first of November.
    if any(time.strftime(codes) not in value for codes in _PACKED.findall(layout)):
        return None
    return time if _TIME_OF_DAY.search(layout.replace("%%", "")) else f"{time.date()}{time:%z}"
