"""Converts *untyped* text, such as a CSV cell or a header, to the type that its field needs."""

import math
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from sidecar.parsing.bounded import load_json
from sidecar.parsing.faults import Undecodable
from sidecar.parsing.native_types import EXACT_FLOAT_LIMIT, int_if_whole
from sidecar.parsing.time_formats import TimeFormat
from sidecar.rules.records import FREE_FORM
from sidecar.rules.rulebook import Target

_NUMBERS = frozenset(["score", "threshold", "propensity", "sample_probability", "position"])
BOOLEANS = frozenset(["shadow", "consent", "saw_model_output", "deleted"])
ACTIONS = frozenset(["selected", "recommended", "action"])
TIME_FIELDS = frozenset(["event_time", "recorded_time", "since", "day_start"])
ID_FIELDS = frozenset(["decision_id", "case_id", "event_id", "corrects"])
MISSING = frozenset(["", "NA", "N/A", "n/a", "<NA>", "None", "NULL", "NaN", "nan"])
"""What R, pandas and databases write in a cell that has no value."""
_NEVER_TEXT = _NUMBERS | BOOLEANS | FREE_FORM | {"sequence", "since", "day_start", "recorded_time"}
_MAY_BE_MISSING = ID_FIELDS | _NEVER_TEXT | {"policy_id", "policy_version"}
_INTEGERS = ID_FIELDS | ACTIONS | {"policy_id", "model", "variant", "actor", "reason", "sequence"}
"""In these fields, the cell `7.0` means `7`. Versions are left out, since `1.0` is a common version."""
TIDIED_FIELDS = _MAY_BE_MISSING | _INTEGERS
_TRUTH = {"true": True, "false": False}
_YES_OR_NO = _TRUTH | dict.fromkeys(["yes", "y", "t", "1"], True) | dict.fromkeys(["no", "n", "f", "0"], False)
_ANY_TIME = TimeFormat()
_ZERO_OR_ONE = re.compile(r"([01])[.,]0+")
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
_ROUNDED = re.compile(r"[0-9](?:[.,][0-9]+)?[Ee]\+[0-9]{2}")
_EXPONENT = re.compile(r"[1-9]\.[0-9]{1,17}[Ee][0-9]{1,2}")
"""How Spark writes a double from ten million up. Unlike a spreadsheet, it keeps every digit that the double has."""
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,99})([.,])(0+)")
_INTEGER = re.compile(r"[-+]?[0-9]{1,40}")
_LEADING_ZEROS = re.compile(r"^([-+]?)0+(?=[0-9])")


class BadValue(ValueError):
    """Its message quotes the value, so it must not be shown for a field that may identify a person."""


class Ambiguous(BadValue):
    """The text could be read in more than one way, as `1,234` can."""


@dataclass(frozen=True)
class ValueParser:
    """Reads numbers and times as one input writes them. Each method raises a ValueError that says what to fix."""

    decimal: str | None = None
    semicolons: bool = False
    """The file's separator is a semicolon, so it probably comes from a country where 1.234 means 1234."""
    times: TimeFormat = _ANY_TIME

    def tidy_cell(self, name: str, cell: Any) -> Any:
        """Undo what a data frame or a spreadsheet did to a table's cell. None if the cell means a missing value."""
        if name not in TIDIED_FIELDS or not isinstance(cell, str):
            return cell
        if cell in MISSING and name in _MAY_BE_MISSING:
            return None
        if name in _INTEGERS and _EXPONENT.fullmatch(cell) and (number := float(cell)).is_integer():
            cell = f"{number:.1f}"
        found = _WHOLE.fullmatch(cell) if name in _INTEGERS else None
        exact = found and abs(int(found[1])) < EXACT_FLOAT_LIMIT
        if (name in ID_FIELDS or name == "sequence") and (_ROUNDED.fullmatch(cell) or (found and not exact)):
            raise ValueError("a spreadsheet or a data frame has rounded it: export its column as text")
        return found[1] if found and exact and self._is_decimal_mark(found[2], len(found[3])) else cell

    def _is_decimal_mark(self, mark: str, zeros: int) -> bool:
        """Whether the mark in a number such as `7.0` or `7,00` is the decimal mark. `7.000` may be seven thousand."""
        if zeros == 3:
            return mark == (self.decimal or (None if self.semicolons else "."))
        return mark == "." or (self.decimal == "," if self.decimal else self.semicolons)

    def outcome_value(self, value: Any, untyped: bool, target: Target | None) -> Any:
        """Read an outcome's value. Text that is left is read by the rules, whose only decimal mark is the point."""
        if not isinstance(value, str) or not (untyped or self.decimal):
            return value
        if target and target.type == "category":
            return self._class(value, target.classes) if untyped else value
        if (number := self._number(_LEADING_ZEROS.sub(r"\1", value.strip()))) is not None:
            return number
        if len(value) <= 60 and _NEARLY_A_NUMBER.search(value):
            raise Ambiguous(
                f'{value!r} is no plain number: write the bare number, or give the target type = "category"'
            )
        return _TRUTH.get(value.lower(), value)

    def _class(self, cell: str, classes: tuple[str, ...] | None) -> Any:
        if classes:
            return cell if cell in classes else self.tidy_cell("action", cell)  # The cell `2.0` may be the class `2`.
        if self.has_other_spellings(cell, untyped=True):
            raise Ambiguous(
                f"{cell[:40]!r} may be a whole number that was written as a float: list the target's classes, "
                'or map it as = "text" to take it as written'
            )
        return cell

    def has_other_spellings(self, value: Any, untyped: bool) -> bool:
        """Whether another file may have other text for it: `1.0` is also written `1`, and `true` is also `TRUE`."""
        if isinstance(value, str):
            return untyped and bool(_ROUNDED.fullmatch(value) or self.tidy_cell("action", value) != value)
        return isinstance(value, (float, bool))

    def field(self, name: str, value: Any, untyped: bool) -> Any:
        """Convert a value to the type of the field `name`.

        A field that is always a number, a boolean or a map is parsed from any text. In a field that may also hold text,
        such as `intensity`, only `untyped` text is parsed.
        """
        if name in TIME_FIELDS:
            return self.times.read(value, untyped)
        if name in _NUMBERS:
            number = self.number(value)
            return int(number) if name == "position" and isinstance(number, float) and number.is_integer() else number
        if name == "sequence":
            return int(value) if isinstance(value, str) and _INTEGER.fullmatch(value) else self.number(value)
        if name in BOOLEANS:
            return boolean(value)
        if name in FREE_FORM:
            return json(value) if isinstance(value, str) else self.free_form(value) if untyped else value
        if name in ("value", "intensity"):  # `outcome_value` reads a value, since that needs its target.
            return self.guess(value) if name == "intensity" and untyped and isinstance(value, str) else value
        return text(value) if isinstance(value, bool) else value

    def free_form(self, value: Any) -> Any:
        """Guess the types in a free-form value, such as `features`. What is ambiguous stays text."""
        if isinstance(value, dict):
            return {key: self.free_form(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.free_form(item) for item in value]
        try:
            return self.guess(value) if isinstance(value, str) else value
        except Ambiguous:
            return value

    def guess(self, value: str) -> Any:
        """Return a number or a boolean if the text is plainly one, and otherwise the text. `007` stays text."""
        if (number := self._number(value)) is not None:
            return number
        if len(value) <= 60 and _NEARLY_A_NUMBER.search(value):
            raise Ambiguous(f'{value!r} is not plainly a number or text: write the bare number, or map it as = "text"')
        return _TRUTH.get(value.lower(), value)

    def number(self, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        if (number := self._number(value.strip())) is None:
            raise BadValue(f"{value[:40]!r} is not a number")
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


def boolean(value: Any) -> bool:
    word = text(value).strip().lower()
    if (truth := _YES_OR_NO.get(found[1] if (found := _ZERO_OR_ONE.fullmatch(word)) else word)) is None:
        raise BadValue(f"{text(value)[:40]!r} is neither true nor false")
    return truth


def text(value: Any) -> str:
    """A value as text, as it is looked up in a mapping's `values`: True gives `true`, and 1.0 gives `1`."""
    if isinstance(value, (dict, list)):
        raise ValueError("it is a map or a list, where one value is needed")
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) and not math.isfinite(value):
        raise BadValue("it is not a finite number")
    return str(int_if_whole(value))


def json(value: Any) -> Any:
    try:
        return load_json(value.encode()) if isinstance(value, str) else value
    except Undecodable:
        raise ValueError("it is text that is not JSON") from None
