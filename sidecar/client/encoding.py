"""Turns a call's fields into JSON at once, so that the caller is free to change them afterwards."""

import math
from datetime import datetime, timedelta
from typing import Any

import msgspec

from sidecar.rules.limits import ID_CHARACTERS, RECORD_BYTES

_FINITE = ("value", "propensity", "sample_probability", "sequence")
"""JSON would turn a NaN into null, which in these has a meaning of its own."""
_MEASURES = ("value", "score", "threshold", "intensity")
"""These take a duration as its seconds."""
_IDS = ("decision_id", "case_id", "event_id", "corrects")
_EXACT_BELOW = {"float32": 2**24, "float16": 2**11}


def is_missing(value: Any) -> bool:
    """Whether it is None, a NaN, `pd.NA` or a `NaT`."""
    try:
        return value is None or type(value).__name__ == "NAType" or bool(value != value)
    except Exception:  # An array has no single answer, and the caller's own types may raise anything.
        return False


def _plain(value: Any) -> Any:
    """Convert a value of numpy, pandas or torch to built-in types, without importing those libraries."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if type(value).__module__ == "numpy" and str(value.dtype).endswith("64[ns]"):  # `tolist` would give an integer.
        return value.astype(str(value.dtype).replace("[ns]", "[us]")).tolist()
    if type(value).__name__ in ("Interval", "Period"):
        return str(value)
    for method in ("to_dict", "tolist"):
        if hasattr(value, method):
            return getattr(value, method)()
    for kind in (str, float, int):
        if isinstance(value, kind):
            return kind(value)
    if hasattr(value, "items"):
        return dict(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


_encode = msgspec.json.Encoder(enc_hook=_plain, decimal_format="number").encode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def encode(fields: dict[str, Any]) -> bytes:
    record = {name: value for name, value in fields.items() if value is not None}
    for name in _MEASURES:
        if type(record.get(name)).__name__ in ("timedelta", "Timedelta", "timedelta64") and not is_missing(
            record[name]
        ):
            record[name] = _seconds(record[name])
    for name in _IDS:
        if (one := record.get(name)) is not None and _is_rounded(one):
            raise ValueError(f"its {name} is a {type(one).__name__}, which has rounded it: pass an integer or text")
    for name in _FINITE:
        if (one := record.get(name)) is not None and type(one) is not str and not _is_finite(one):
            raise ValueError(f"its {name} is not a finite number")
    if "value" in fields:  # A null value withdraws or deletes an outcome, so it is spelt out.
        record.setdefault("value", None)
    data = _encode(record)
    if len(data) > RECORD_BYTES:
        raise ValueError(f"it is over {RECORD_BYTES} bytes: send a features_ref instead of features")
    return data


def _seconds(duration: Any) -> float:
    return float((duration if isinstance(duration, timedelta) else _plain(duration)).total_seconds())


def _is_rounded(name: Any) -> bool:
    limit = _EXACT_BELOW.get(type(name).__name__)
    return limit is not None and bool(abs(name) >= limit)


def _is_finite(number: Any) -> bool:
    return isinstance(number, str) or (not is_missing(number) and math.isfinite(number))


def decode(data: bytes) -> dict[str, Any]:
    """The fields of an encoded record. One that cannot be read back, such as a number out of range, is None."""
    fields: dict[str, Any] = {}
    for name, raw in _decode_fields(data).items():
        try:
            fields[name] = msgspec.json.decode(raw)
        except (msgspec.DecodeError, RecursionError):
            fields[name] = None
    return fields


def as_sent(value: object) -> object:
    """A field as the sidecar would find it in the JSON. None if it cannot be written."""
    if value is None or type(value) in (str, int):
        return value
    try:
        return msgspec.json.decode(_encode(value))
    except Exception:  # The caller's own conversions run here, and may raise anything.
        return None


def as_id(value: object) -> str | None:
    """The text that the sidecar would take this id for. None if it would refuse it."""
    value = as_sent(value)
    if type(value) is str:
        writable = value.isascii() or value == value.encode(errors="replace").decode()
        return value if writable and 0 < len(value) <= ID_CHARACTERS else None
    if type(value) is float and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return str(value) if type(value) is int and abs(value) < 10**100 else None
