"""Gives text that has no type of its own, such as a CSV cell or a header, the type that its field needs."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from sidecar.parsing.bounded import load_json
from sidecar.parsing.faults import Undecodable
from sidecar.parsing.shapes import EXACT, whole
from sidecar.parsing.times import in_unit
from sidecar.rules.records import FREE_FORM
from sidecar.rules.rulebook import Target

_NUMBERS = frozenset(["score", "threshold", "propensity", "sample_probability", "position"])
_BOOLEANS = frozenset(["shadow", "consent", "saw_model_output", "deleted"])
TIMES = frozenset(["event_time", "recorded_time", "since", "day_start"])
IDS = frozenset(["decision_id", "case_id", "event_id", "corrects"])
MISSING = frozenset(["", "NA", "N/A", "n/a", "<NA>", "None", "NULL", "NaN", "nan"])
"""What R, pandas and databases write in a cell that has no value."""
_MAY_BE_MISSING = IDS | {"policy_id", "policy_version", "sequence", "since", "day_start", "recorded_time", "deleted"}
_INTEGERS = IDS | {"policy_id", "model", "variant", "actor", "selected", "recommended", "action", "sequence"}
"""In these, the cell `7.0` is `7`. A version is left out, since `1.0` is a common one."""
TIDIED = _MAY_BE_MISSING | _INTEGERS
_TRUTH = {"true": True, "false": False}
_YES_OR_NO = _TRUTH | dict.fromkeys(["yes", "y", "t", "1"], True) | dict.fromkeys(["no", "n", "f", "0"], False)
_OTHER_MARK = {".": ",", ",": "."}

_PLAIN = re.compile(r"[-+]?(?:(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([,.'\u2019 ])[0-9]{3}(?:\1[0-9]{3})*(?:(?!\1)[.,][0-9]+)?")
_NEARLY_A_NUMBER = re.compile(
    r"""^-?[^\w\s#<>]{1,2}\ ?[0-9][0-9.,]*\)?$  # $5, (5)
    | ^-?[0-9][0-9.,]*\ ?(?:[^\w\s+.]|[A-Z]{3})$  # 5%, 5-, 5 EUR
    | (?:^|\s)-?[0-9]+[.,][0-9]+(?:\s|$)  # about 5.5
    | ^(?i:[-+]?inf(?:inity)?|nan|n/a|-)$
    | ^\#[A-Z/0]+[!?]$  # A spreadsheet's error""",
    re.VERBOSE,
)
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+[Ee]|E)\+[0-9]{2}")
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,39})([.,])(0+)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_LEADING_ZEROS = re.compile(r"^([-+]?)0+(?=[0-9])")
_TIME_OF_DAY = re.compile(r"%[HIMSfcX]")
_DAY_OR_MONTH_FIRST = re.compile(r"[0-9]{1,2}[/-][0-9]{1,2}[/-][0-9]{2,4}\b")
_DAY_NUMBER = re.compile(r"[0-9]{5},[0-9]+")
_DATES = ("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
_CLOCKS = ("", " %H:%M:%S", " %H:%M", " %H:%M:%S.%f", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%z", " %H:%M:%S %z")


class Ambiguous(ValueError): ...


@dataclass(frozen=True)
class Spelling:
    """How a source writes numbers and times. Each method raises ValueError with what to fix."""

    decimal: str | None = None
    semicolons: bool = False
    """A file with semicolons probably comes from where 1.234 is over a thousand."""
    time_format: str | None = None
    time_unit: str | None = None

    def cell(self, name: str, cell: Any) -> Any:
        """Undo what a data frame or a spreadsheet did to a table's cell. None if it says that there is nothing."""
        if name not in TIDIED or not isinstance(cell, str):
            return cell
        if cell in MISSING and name in _MAY_BE_MISSING:
            return None
        found = _WHOLE.fullmatch(cell) if name in _INTEGERS else None
        exact = found and abs(int(found[1])) < EXACT
        if (name in IDS or name == "sequence") and (_ROUNDED.fullmatch(cell) or (found and not exact)):
            raise ValueError("a spreadsheet or a data frame has rounded it: export its column as text")
        return found[1] if found and exact and self._is_decimal_mark(found[2], len(found[3])) else cell

    def _is_decimal_mark(self, mark: str, zeros: int) -> bool:
        """`7.000` may be seven thousand."""
        if zeros == 3:
            return mark == (self.decimal or (None if self.semicolons else "."))
        return mark == "." or (self.decimal == "," if self.decimal else self.semicolons)

    def value(self, value: Any, untyped: bool, target: Target | None) -> Any:
        """An outcome's value. What stays text is read by the rules, which know only the point as a decimal mark."""
        if not isinstance(value, str) or not (untyped or self.decimal) or (target and target.type == "category"):
            return value
        if (number := self._number(_LEADING_ZEROS.sub(r"\1", value.strip()))) is not None:
            return number
        if len(value) <= 60 and _NEARLY_A_NUMBER.search(value):
            raise Ambiguous(
                f'{value!r} is no plain number: write the bare number, or give the target type = "category"'
            )
        return _TRUTH.get(value.lower(), value)

    def field(self, name: str, value: Any, untyped: bool) -> Any:
        """Numbers, booleans and maps are read from any text. The fields that may be text need it to be `untyped`."""
        if name in TIMES:
            return self.time(value, untyped)
        if name in _NUMBERS:
            number = self.number(value)
            return int(number) if name == "position" and isinstance(number, float) and number.is_integer() else number
        if name == "sequence":
            return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else self.number(value)
        if name in _BOOLEANS:
            return boolean(value)
        if name in FREE_FORM:
            return json(value) if isinstance(value, str) else self.entry(value) if untyped else value
        if name in ("value", "intensity"):  # A value is read by its target, with the method of that name.
            return self.guess(value) if name == "intensity" and untyped and isinstance(value, str) else value
        return text(value) if isinstance(value, bool) else value

    def entry(self, value: Any) -> Any:
        """Something that is only carried along, so it can stay text when in doubt."""
        if isinstance(value, dict):
            return {key: self.entry(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.entry(item) for item in value]
        try:
            return self.guess(value) if isinstance(value, str) else value
        except Ambiguous:
            return value

    def guess(self, value: str) -> Any:
        """A number or a boolean if it is plainly one. `007` is not."""
        if (number := self._number(value)) is not None:
            return number
        if len(value) <= 60 and _NEARLY_A_NUMBER.search(value):
            raise Ambiguous(f'{value!r} is not plainly a number or text: write the bare number, or map it as = "text"')
        return _TRUTH.get(value.lower(), value)

    def number(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (number := self._number(value.strip())) is None:
            raise ValueError(f"{value[:40]!r} is not a number")
        return number

    def _number(self, value: str) -> int | float | None:
        if len(value) > 60:
            return None
        value = unicodedata.normalize("NFKC", value).replace("\u2212", "-")
        if (grouped := _GROUPED.fullmatch(value)) and (mark := grouped[1]) != self.decimal:
            if self.decimal or mark not in ",." or value.count(",") + value.count(".") > 1:
                value = value.replace(mark, "")
            elif mark == "," or self.semicolons:
                raise Ambiguous(f"the mark in {value!r} could be for decimals or thousands: set decimal on an input")
        elif self.decimal and _OTHER_MARK[self.decimal] in value and _PLAIN.fullmatch(value.replace(",", ".")):
            raise Ambiguous(f"{value!r} does not use {self.decimal!r}, which the input sets as its decimal mark")
        value = value.replace(",", ".")
        if not _PLAIN.fullmatch(value):
            return None
        return int(value) if value.lstrip("+-").isdigit() else float(value)

    def time(self, value: Any, untyped: bool) -> Any:
        """In a form that a native record may have. A time with no offset is given its zone later."""
        if isinstance(value, datetime) or not isinstance(value, (str, int, float)):
            return value
        if self.time_unit:
            try:
                moment: date = in_unit(Decimal(str(value)[:40]), self.time_unit)
            except ArithmeticError:
                raise ValueError(f"{str(value)[:40]!r} is not a Unix time in {self.time_unit}") from None
            return moment if isinstance(moment, datetime) else moment.isoformat()
        if self.time_format:
            if (time := _strptime(str(whole(value)).strip(), self.time_format)) is None:
                raise ValueError(f"{str(value)[:40]!r} does not match the time_format {self.time_format!r}")
            return time
        return _any_date(value) if untyped and isinstance(value, str) else value


def _any_date(value: str) -> datetime | str:
    """The spellings of a date that can be read only one way."""
    if len(value) > 60 or (value[4:5] == value[7:8] == "-" and value[13:14] == ":" and not value.endswith("M")):
        return value
    if _DAY_OR_MONTH_FIRST.match(value):
        raise Ambiguous(f"{value!r} could have its day or its month first: set time_format on an input")
    if _DAY_NUMBER.fullmatch(value):
        raise Ambiguous(f"{value!r} looks like a spreadsheet's day number: export the column as dates")
    if not value.replace(".", "", 1).isdigit():
        for day in _DATES:
            for clock in _CLOCKS:
                if time := _strptime(value, day + clock):
                    return time
    return value


def _strptime(value: str, layout: str) -> datetime | str | None:
    """A day alone is given as text, since a `datetime` would pass for its midnight."""
    try:
        time = datetime.strptime(value, layout)
    except ValueError:
        return None
    return time if _TIME_OF_DAY.search(layout.replace("%%", "")) else f"{time.date()}{time:%z}"


def boolean(value: Any) -> bool:
    if (truth := _YES_OR_NO.get(text(value).strip().lower())) is None:
        raise ValueError(f"{text(value)[:40]!r} is neither true nor false")
    return truth


def text(value: Any) -> str:
    """As it is looked up in a table of values: `true`, and `1` for 1.0."""
    if isinstance(value, (dict, list)):
        raise ValueError("it is a map or a list, where one value is needed")
    if isinstance(value, bool):
        return "true" if value else "false"
    return str(whole(value))


def json(value: Any) -> Any:
    try:
        return load_json(value.encode()) if isinstance(value, str) else value
    except Undecodable:
        raise ValueError("it is text that is not JSON") from None
