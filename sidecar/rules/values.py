"""Reads an outcome's value by its target's type."""

import re

from sidecar.rules.records import Number, Value

MISSING_WORDS = frozenset(["", "na", "n/a", "<na>", "none", "null", "nan"])
"""What data frames and databases write for a missing value, in lower case."""
_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y"], 1) | dict.fromkeys(["false", "f", "no", "n"], 0)
_NUMBER = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40})(?:[eE][-+]?[0-9]{1,3})?")


def read_value(value_type: str | None, classes: tuple[str, ...] | None, value: Value) -> Value | None:
    """The value as a label holds it, or None if it does not fit. `"Yes"` is the number 1, and `"NA"` fits nothing."""
    if value_type is None:
        return value
    if value_type == "category":
        if not isinstance(value, str):
            return None
        fits = value in classes if classes else value.strip().lower() not in MISSING_WORDS
        return value if fits else None
    number = _number(value.strip().lower()) if isinstance(value, str) else value
    return number if value_type == "number" or number in (0, 1) else None


def what_fits(value_type: str | None, classes: tuple[str, ...] | None) -> str:
    if value_type != "category":
        return "0, 1 or a boolean" if value_type == "binary" else "a number or a boolean"
    return "text that its classes list" if classes else "text other than a word for missing"


def _number(text: str) -> Number | None:
    if not _NUMBER.fullmatch(text):
        return _BOOLEANS.get(text)
    if text.lstrip("+-").isdigit() and abs(int(text)) < 2**63:
        return int(text)
    number = float(text)
    if abs(number) > 1e300:
        return None
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
