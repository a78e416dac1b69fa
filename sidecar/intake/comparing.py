"""Compares values so that a filter means the same on a table's cells, which are all text, as on JSON."""

import re
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from sidecar.intake.formats.tables import NULLS
from sidecar.parsing import cells
from sidecar.parsing.cells import Ambiguous, BadValue, ValueParser
from sidecar.parsing.times import parse_written

MISSING_WORDS = cells.MISSING | NULLS | {"undefined", "Null", "(null)", "[NULL]", "\\\\N", "NaT"}
_TRUTH = {"true": True, "false": False}
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)\.0+")
_ISO_TIME = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:")
_LEADING_ZEROS = re.compile(r"^(-?)0+(?=[0-9])")


def is_blank(value: Any) -> bool:
    return value is None or (not value.strip() if isinstance(value, str) else value != value)


def as_boolean(value: Any) -> bool | None:
    try:
        return cells.boolean(_simplified(value))
    except ValueError:
        return None


class Comparer(NamedTuple):
    """Text is read as a number or a boolean only when it is compared with one. So `007` is never `7`."""

    parser: ValueParser
    untyped: bool

    def is_missing(self, value: Any) -> bool:
        return is_blank(value) or (self.untyped and isinstance(value, str) and value in MISSING_WORDS)

    def is_true(self, value: Any) -> bool:
        """Whether it is anything but false, zero, empty or a word for missing."""
        if not isinstance(value, str):
            return bool(value) and not is_blank(value)
        with suppress(Ambiguous):
            if self._number_or_boolean(value) == 0:
                return False
        return value.strip() not in MISSING_WORDS and value not in ("[]", "{}")

    def are_equal(self, one: Any, other: Any) -> bool:
        if one == other:
            return True
        if is_blank(one) or is_blank(other):
            return self.is_missing(one) and self.is_missing(other)
        one, other = _simplified(one), _simplified(other)
        if isinstance(one, str) == isinstance(other, str):
            return bool(one == other) or ((times := _times(one, other)) is not None and times[0] == times[1])
        text, typed = (one, other) if isinstance(one, str) else (other, one)
        return isinstance(typed, (int, float)) and (text == str(typed) or self._number_or_boolean(text) == typed)

    def in_order(self, one: Any, other: Any) -> tuple[Any, Any] | None:
        """Both as numbers, as times or else as text, for `<` to compare. None if either is missing or has no order."""
        pair = _scalar(one), _scalar(other)
        if any(type(side) not in (str, int, float) or is_blank(side) or side in MISSING_WORDS for side in pair):
            return None
        numbers = self.number(pair[0]), self.number(pair[1])
        if None not in numbers:
            return numbers
        if all(isinstance(side, str) for side in pair):
            return _times(*pair) or pair
        raise BadValue("it compares a number with text that is not one")

    def number(self, value: Any) -> Any:
        """The value of a number, or of text that holds one, with any leading zeros. None for other text."""
        return self._number(_LEADING_ZEROS.sub(r"\1", value)) if isinstance(value, str) else value

    def _number(self, text: str) -> Any:
        try:
            return self.parser.number(text)
        except Ambiguous:
            raise
        except BadValue:
            return None

    def _number_or_boolean(self, text: str) -> Any:
        return as_boolean(text) if (number := self._number(text)) is None else number


def _times(one: Any, other: Any) -> tuple[datetime, datetime] | None:
    """Both as times, however they are spelt. If only one has an offset, they are compared by their clocks."""
    if not all(isinstance(side, str) and _ISO_TIME.match(side) for side in (one, other)):
        return None
    try:
        first, second = parse_written(one), parse_written(other)
    except ValueError:
        return None
    if first.tzinfo and second.tzinfo:
        return first, second
    return first.replace(tzinfo=None), second.replace(tzinfo=None)


def _scalar(value: Any) -> Any:
    """A value of a type that Avro or Parquet has, as JSON would hold it."""
    if value is None or isinstance(value, (str, int, float, list, dict)):
        return value
    return float(value) if isinstance(value, Decimal) else value.isoformat() if isinstance(value, date) else str(value)


def _simplified(value: Any) -> Any:
    """`TRUE` is true, and `7.0` is `7`. Other text stays as it is, since version `1.10` is not `1.1`."""
    if not isinstance(value := _scalar(value), str):
        return value
    if value.endswith("0") and (whole := _WHOLE.fullmatch(value)):
        return whole[1]
    return _TRUTH.get(value.lower(), value) if len(value) <= len("false") else value
