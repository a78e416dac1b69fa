"""The message types that stand for a single value, such as a time."""

from collections.abc import Callable
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from sidecar.rules.ticks import EPOCH

_YEAR_ONE = -62_135_596_800
_DECIMAL_BYTES = 64


def _timestamp(message: Any) -> str | None:
    """The start of 1970 is what an empty Timestamp holds, and the start of the year 1 is Go's time that was not set."""
    if message.seconds in (0, _YEAR_ONE) and not message.nanos:
        return None
    if not 0 <= message.nanos < 10**9:
        raise ValueError
    time = EPOCH + timedelta(seconds=message.seconds, microseconds=message.nanos // 1000)
    return time.isoformat().replace("+00:00", "Z")


def _date(message: Any) -> str | dict[str, int] | None:
    """A zero stands for a part that is not known. Such a date stays a map, so it cannot pass for a day."""
    parts = {name: part for name in ("year", "month", "day") if (part := getattr(message, name))}
    return date(**parts).isoformat() if len(parts) == 3 else parts or None


def _seconds(message: Any) -> int | float:
    return _number(Decimal(message.seconds) + Decimal(message.nanos).scaleb(-9))


def _decimal(message: Any) -> int | float | None:
    if len(message.value) > _DECIMAL_BYTES:
        raise ValueError
    if not message.value:
        return None
    return _number(Decimal(f"{int.from_bytes(message.value, signed=True)}e{-message.scale}"))


def _number(exact: Decimal) -> int | float:
    return int(exact) if exact.adjusted() < 38 and exact == exact.to_integral_value() else float(exact)


SINGLE_VALUES: dict[str, Callable[[Any], Any]] = {
    "google.protobuf.Timestamp": _timestamp,
    "google.protobuf.Duration": _seconds,
    "google.type.Date": _date,
    "confluent.type.Decimal": _decimal,
}
"""Each raises ValueError or ArithmeticError if the message holds no such value."""

_WRAPPED = ("Double", "Float", "Int64", "UInt64", "Int32", "UInt32", "Bool", "String", "Bytes")
WRAPPERS = {f"google.protobuf.{kind}Value": "value" for kind in _WRAPPED}
WRAPPERS |= {"google.protobuf.Struct": "fields", "google.protobuf.ListValue": "values"}
"""The types that stand for their only field, with its name."""
