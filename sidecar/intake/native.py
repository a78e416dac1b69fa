"""Checks one native record. Every other format and mapping ends here."""

import math
import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from sidecar.intake.forwarded import REFUSED, unwrap
from sidecar.intake.shapes import Native, TooDeep
from sidecar.intake.times import parse_time
from sidecar.rules import limits, ticks
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import TYPE_NAMES, Origin

UNTIMED = ticks.time_of(ticks.BEGINNING)
"""The recorded time of a refusal from a file, when no time could be read. The file's reader fills it in."""

_decode = msgspec.json.Decoder(Native).decode
_TOO_DEEP = f"Maps and lists are nested over {limits.NESTING} deep: flatten them, or send a features_ref."


def parse_json(
    data: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None, raw: bytes | None = None
) -> Arrival | Refusal:
    """Check a JSON record. With no `recorded` time, as in a file, it takes its own.

    `raw` is the original to show in quarantine, when that is not `data`.
    """
    if data.startswith(REFUSED) and (forwarded := unwrap(data, origin, recorded or UNTIMED)):
        return forwarded
    raw = data if raw is None else raw
    if len(data) > limits.RECORD_BYTES:
        return too_large(raw, origin, recorded)
    try:
        shape = _decode(data)
        time = parse_time(shape.event_time, zone)
        if recorded is None:
            recorded = time if shape.recorded_time is None else _recorded_time(shape.recorded_time, zone)
        record = shape.record(time, zone)
    except (TooDeep, RecursionError):
        return _refusal("too_large", _TOO_DEEP, data, raw, origin, recorded, zone)
    except (ValueError, msgspec.DecodeError) as error:
        return _refusal("invalid", f"Correct the record: {_plain(error)}.", data, raw, origin, recorded, zone)
    decision_id = getattr(shape, "decision_id", None)
    if decision_id is not None:
        decision_id = str(decision_id)
    return Arrival(recorded, origin, raw, str(getattr(shape, "path", "")), decision_id, record, len(data))


def parse_document(
    document: Any,
    origin: Origin,
    recorded: datetime | None,
    zone: tzinfo | None,
    raw: bytes | None = None,
) -> Arrival | Refusal:
    """Check a record that has been decoded or mapped from another format."""
    try:
        data = msgspec.json.encode(document)
    except RecursionError:
        return Refusal(recorded or UNTIMED, origin, raw or b"", "too_large", _TOO_DEEP)
    except (TypeError, ValueError, OverflowError) as error:
        return Refusal(recorded or UNTIMED, origin, raw or b"", "invalid", f"Correct the record: {error}.")
    # JSON would turn such a number into null, and a null value withdraws an outcome.
    for name, value in document.items() if isinstance(document, dict) else ():
        if isinstance(value, float) and not math.isfinite(value):
            detail = f"Correct the record: {name} is not a finite number."
            return _refusal("invalid", detail, data, data if raw is None else raw, origin, recorded, zone)
    return parse_json(data, origin, recorded, zone, raw)


def parse_draft(
    fields: Mapping[str, Any], problem: str | None, origin: Origin, recorded: datetime | None, zone: tzinfo | None
) -> Arrival | Refusal:
    """As `parse_document`, for a record in which a `problem` may already have been found."""
    if problem is None:
        return parse_document(fields, origin, recorded, zone)
    try:
        data = msgspec.json.encode(fields)
    except RecursionError:
        return Refusal(recorded or UNTIMED, origin, b"", "too_large", _TOO_DEEP)
    return _refusal("invalid", problem, data, data, origin, recorded, zone)


def too_large(raw: bytes, origin: Origin, recorded: datetime | None) -> Refusal:
    detail = f"The record is over {limits.RECORD_BYTES} bytes, so only its start is kept: send a features_ref instead."
    return Refusal(recorded or UNTIMED, origin, raw[:4096], "too_large", detail)


def _recorded_time(value: object, zone: tzinfo | None, field: str = "recorded_time") -> datetime:
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError(f"{field} must be text or a number")
    return parse_time(value, zone, field)


def _plain(error: Exception) -> str:
    text = str(error)[:300].replace("`", "")
    if found := re.fullmatch(r"(.*) - at \$\.(.*)", text, re.DOTALL):
        text = f"in {found[2]}, {found[1][:1].lower()}{found[1][1:]}"
    return text.replace("Object missing required field", "it lacks").replace("str of length >= 1", "text, not empty")


def _refusal(
    reason: str, detail: str, data: bytes, raw: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None
) -> Refusal:
    """Salvage the time and ids of a record that fails its checks, so that its entry can be found."""
    try:
        document = msgspec.json.decode(data)
    except RecursionError:
        return Refusal(recorded or UNTIMED, origin, raw, "too_large", _TOO_DEEP)
    except msgspec.ValidationError:  # A number that is out of range.
        document = None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        detail = f"Send one JSON object in UTF-8, or Avro: {error}."
        detail += " JSON has no NaN or Infinity: send null." if b"NaN" in data or b"Infinity" in data else ""
        return Refusal(recorded or UNTIMED, origin, raw, "undecodable", detail)
    fields = document if isinstance(document, dict) else {}
    for field in ("recorded_time", "event_time"):
        try:
            recorded = recorded or _recorded_time(fields.get(field), zone)
        except ValueError:
            continue
    kind, *names = (_id(fields.get(name)) for name in ("type", "path", "decision_id", "case_id", "target", "source"))
    kind = kind if kind in TYPE_NAMES.values() else None
    return Refusal(recorded or UNTIMED, origin, raw, reason, detail, kind, *names)


def _id(value: object) -> str | None:
    return (str(value)[: limits.ID_CHARACTERS] or None) if type(value) in (str, int) else None
