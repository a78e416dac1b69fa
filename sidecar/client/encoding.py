"""Turns a call's fields into JSON at once, so that the caller is free to change them afterwards."""

import math
from datetime import datetime
from typing import Any

import msgspec

from sidecar.rules.limits import ID_CHARACTERS, RECORD_BYTES

_FINITE = ("value", "propensity", "sample_probability", "sequence")
"""JSON would turn a NaN into null, which in these has a meaning of its own."""


def _plain(value: Any) -> Any:
    """Convert a value of numpy, pandas or torch to built-in types, without importing those libraries."""
    if isinstance(value, datetime):
        return value.isoformat()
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
    for name in _FINITE:
        if name in record and not isinstance(record[name], str) and not math.isfinite(record[name]):
            raise ValueError(f"its {name} is not a finite number")
    if "value" in fields:  # A null value withdraws or deletes an outcome, so it is spelt out.
        record["value"] = fields["value"]
    data = _encode(record)
    if len(data) > RECORD_BYTES:
        raise ValueError(f"it is over {RECORD_BYTES} bytes: send a features_ref instead of features")
    return data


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
