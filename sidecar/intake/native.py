"""Checks one native record. Every other format and mapping ends here."""

import math
import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

import msgspec

from sidecar.intake.forwarded import REFUSED, unwrap
from sidecar.parsing.remains import json_remains
from sidecar.parsing.shapes import Native, TooDeep, name_in
from sidecar.parsing.times import Day, parse_day, parse_time
from sidecar.rules import limits, ticks
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import TYPE_NAMES, Origin, Outcome

UNTIMED = ticks.time_of(ticks.BEGINNING)
"""The recorded time of a refusal from a file, when no time could be read. The file's reader fills it in."""
NAMES = ("path", "decision_id", "case_id", "target", "source")
"""What a refusal keeps of its record, besides the type."""

_decode = msgspec.json.Decoder(Native).decode
_TOO_DEEP = f"Maps and lists are nested over {limits.NESTING} deep: flatten them, or send a features_ref."
_TOO_LARGE = f"The record is over {limits.RECORD_BYTES} bytes, so only a part is kept: send a features_ref instead."
_TOLD_BY = {"target": "outcome", "action": "action"}
_PLAINER = {
    "Object missing required field": "it lacks",
    "str of length >= 1": "text, not empty",
    "float that's a multiple of 1.0": "a whole number",
    "float < 9007199254740992.0": "an integer, since so large a float has been rounded",
}


def parse_json(data: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Arrival | Refusal:
    """Check a JSON record. With no `recorded` time, as in a file, it takes its own."""
    if data.startswith(REFUSED) and (forwarded := unwrap(data, origin, recorded or UNTIMED)):
        return forwarded
    if len(data) > limits.RECORD_BYTES:
        return refusal_of(json_remains(data, 1), "too_large", _TOO_LARGE, data[:4096], origin, recorded, zone)
    try:
        shape = _decode(data)
        record = shape.record(time := parse_time(shape.event_time, zone), zone)
        if recorded is None and shape.recorded_time is not None:
            recorded = _time(shape.recorded_time, zone, "recorded_time")
        elif recorded is None:
            first = (record.day_start or time) if type(record) is Outcome else time
            recorded = time if first == record.event_time else Day(first, record.event_time).over_by()
    except (TooDeep, RecursionError):
        return refusal_of(json_remains(data, 1), "too_large", _TOO_DEEP, data, origin, recorded, zone)
    except (ValueError, msgspec.DecodeError) as error:
        return _failed(error, data, origin, recorded, zone)
    decision_id = getattr(shape, "decision_id", None)
    if decision_id is not None and decision_id.__class__ is not str:
        decision_id = name_in(decision_id)
    path = getattr(shape, "path", "")
    return Arrival(
        recorded, origin, data, path if path.__class__ is str else str(int(path)), decision_id, record, len(data)
    )


def parse_draft(
    fields: Any, problem: str | None, origin: Origin, recorded: datetime | None, zone: tzinfo | None
) -> Arrival | Refusal:
    """Check a record that has been decoded or mapped, and may have a known `problem`. Its original is JSON."""
    if isinstance(fields, dict) and (unfit := not_finite(fields)):
        problem = problem or f"Correct the record: {next(iter(unfit))} is not a finite number."
        fields = fields | unfit
    try:
        data = msgspec.json.encode(fields)
    except RecursionError:
        return refusal_of(fields, "too_large", _TOO_DEEP, b"", origin, recorded, zone)
    except (TypeError, ValueError, OverflowError) as error:
        return refusal_of(fields, "invalid", problem or f"Correct the record: {error}.", b"", origin, recorded, zone)
    if len(data) > limits.RECORD_BYTES and isinstance(fields, dict):
        return refusal_of(fields, "too_large", _TOO_LARGE, outline(fields), origin, recorded, zone)
    if problem is None:
        return parse_json(data, origin, recorded, zone)
    return refusal_of(fields, "invalid", problem, data, origin, recorded, zone)


def parse_document(document: Any, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Arrival | Refusal:
    return parse_draft(document, None, origin, recorded, zone)


def refusal_of(
    document: Any, reason: str, detail: str, raw: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None
) -> Refusal:
    """With the type, names and time of the record, as far as they can be read."""
    fields = document if isinstance(document, dict) else {}
    kind: str | None = (name_in(fields.get("type")) or "").strip().lower()
    if kind not in TYPE_NAMES.values():
        kind = next((kind for field, kind in _TOLD_BY.items() if fields.get(field) is not None), None)
    names: dict[str, Any] = {name: name_in(fields.get(name)) for name in NAMES}
    refusal = Refusal(recorded or _recorded(fields, kind, zone), origin, raw, reason, detail, kind, **names)
    if reason == "undecodable" and bears_on_a_label(refusal):  # Enough was decoded to give that label a gap.
        refusal.reason = "invalid"
    return refusal


def bears_on_a_label(refusal: Refusal) -> bool:
    named = refusal.decision_id or (refusal.record_type == "outcome" and refusal.case_id)
    return refusal.record_type in ("outcome", "action") and bool(refusal.path and named)


def not_finite(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Each such number in a form that a redrive refuses too. JSON would write null, which deletes an outcome."""
    return {name: [str(one)] for name, one in fields.items() if isinstance(one, float) and not math.isfinite(one)}


def outline(fields: Mapping[str, Any]) -> bytes:
    """The original of a decoded record that is too large. An excerpt could hold values that must not be kept."""
    return msgspec.json.encode({name: text for name in ("type", *NAMES) if (text := name_in(fields.get(name)))})


def _failed(error: Exception, data: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Refusal:
    reason, detail = "invalid", f"Correct the record: {_plain(error)}."
    try:
        return refusal_of(msgspec.json.decode(data), reason, detail, data, origin, recorded, zone)
    except RecursionError:
        reason, detail = "too_large", _TOO_DEEP
    except msgspec.ValidationError:  # A number that is out of range.
        pass
    except (msgspec.DecodeError, UnicodeDecodeError) as cause:
        reason, detail = "undecodable", f"Send one JSON object in UTF-8, or Avro: {cause}."
        if b"NaN" in data or b"Infinity" in data:
            detail += " JSON has no NaN or Infinity: send null, unless it is an outcome's value."
    return refusal_of(json_remains(data, 1), reason, detail, data, origin, recorded, zone)


def _recorded(fields: Mapping[str, Any], kind: str | None, zone: tzinfo | None) -> datetime:
    try:
        if fields.get("recorded_time") is not None:
            return _time(fields["recorded_time"], zone, "recorded_time")
        day = parse_day(fields.get("event_time"), zone) if kind in ("outcome", "outage") else None
        return day.over_by() if day else _time(fields.get("event_time"), zone, "event_time")
    except (ValueError, ArithmeticError):
        return UNTIMED


def _time(value: object, zone: tzinfo | None, field: str) -> datetime:
    if isinstance(value, datetime):
        value = value.isoformat()
    if isinstance(value, bool) or not isinstance(value, (str, int, float)):
        raise ValueError(f"{field} must be text or a number")
    return parse_time(value, zone, field)


def _plain(error: Exception) -> str:
    text = str(error)[:300].replace("`", "")
    if found := re.fullmatch(r"(.*) - at \$\.(.*)", text, re.DOTALL):
        text = f"in {found[2]}, {found[1][:1].lower()}{found[1][1:]}"
    for theirs, ours in _PLAINER.items():
        text = text.replace(theirs, ours)
    return text
