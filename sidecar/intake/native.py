"""Checks one native record. Every other format and mapping ends here."""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

import msgspec

from sidecar.intake.forwarded import REFUSED, unwrap
from sidecar.parsing.bounded import load_json, may_hold_nan
from sidecar.parsing.faults import Fault
from sidecar.parsing.loose import NEVER_NAN, is_nan, mended
from sidecar.parsing.native_types import Native, TooDeep, id_as_text
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.parsing.times import Day, parse_day, parse_time
from sidecar.rules import limits, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import TYPE_NAMES, Origin, Outcome

UNTIMED = ticks.time_of(ticks.BEGINNING)
"""The recorded time of a refusal from a file, when no time could be read. The file's reader fills it in."""
NAME_FIELDS = ("path", "decision_id", "case_id", "target", "source")
"""The fields that a refusal keeps, besides the type, to say what its record was about."""

_decode = msgspec.json.Decoder(Native).decode
_FIELDS = {kind.__name__.lower(): kind.__struct_fields__ for kind in Native.__args__}
_TOO_DEEP = f"Maps and lists are nested over {limits.NESTING} deep: flatten them, or send a features_ref."
_TOO_LARGE = f"The record is over {limits.RECORD_BYTES} bytes, so only a part is kept: send a features_ref instead."
_TYPE_BY_FIELD = {"target": "outcome", "action": "action"}
"""A record with no valid `type` is taken to be of this type if it has the field."""
_PLAINER = {
    "Object missing required field": "it lacks",
    "str of length >= 1": "text, not empty",
    "float that's a multiple of 1.0": "a whole number",
    "float < 9007199254740992.0": "an integer, since so large a float has been rounded",
}


class UncheckedRecord(NamedTuple):
    """A record that has been decoded or mapped, and not yet checked as a native record."""

    fields: Any
    problem: str | None = None
    """What is wrong with the first field that could not be read. With one, the record is refused."""


def parse_json(data: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Item:
    """Check a JSON record. With no `recorded` time, as in a file, its `recorded_time` or `event_time` is used."""
    if data.startswith(REFUSED) and (forwarded := unwrap(data, origin, recorded or UNTIMED)):
        return forwarded
    if len(data) > limits.RECORD_BYTES:
        return refusal_of(
            parse_partial_json(data, 1),
            Reason.TOO_LARGE,
            _TOO_LARGE,
            data[: limits.EXCERPT_BYTES],
            origin,
            recorded,
            zone,
        )
    try:
        given = _decode(data)
        record = given.record(time := parse_time(given.event_time, zone), zone)
        if recorded is None and given.recorded_time is not None:
            recorded = _time(given.recorded_time, zone, "recorded_time")
        elif recorded is None:
            first = (record.day_start or time) if type(record) is Outcome else time
            recorded = time if first == record.event_time else Day(first, record.event_time).over_by()
    except (TooDeep, RecursionError):
        return refusal_of(parse_partial_json(data, 1), Reason.TOO_LARGE, _TOO_DEEP, data, origin, recorded, zone)
    except (ValueError, msgspec.DecodeError) as error:
        return _failed(error, data, origin, recorded, zone)
    decision_id = getattr(given, "decision_id", None)
    if decision_id is not None and decision_id.__class__ is not str:
        decision_id = id_as_text(decision_id)
    path = getattr(given, "path", "")
    return Arrival(
        recorded, origin, data, path if path.__class__ is str else str(int(path)), decision_id, record, len(data)
    )


def parse_unchecked(record: UncheckedRecord, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Item:
    """Check a record that has been decoded or mapped. Its fields, as JSON, become its original."""
    fields, problem = record
    if isinstance(fields, dict) and (unfit := not_finite(fields)):
        problem = problem or f"Correct the record: {next(iter(unfit))} is not a finite number."
        fields = fields | unfit
    try:
        data = msgspec.json.encode(fields)
    except RecursionError:
        return refusal_of(fields, Reason.TOO_LARGE, _TOO_DEEP, b"", origin, recorded, zone)
    except (TypeError, ValueError, OverflowError) as error:
        return refusal_of(
            fields, Reason.INVALID, problem or f"Correct the record: {error}.", b"", origin, recorded, zone
        )
    if len(data) > limits.RECORD_BYTES and isinstance(fields, dict):
        return refusal_of(fields, Reason.TOO_LARGE, _TOO_LARGE, names_only(fields), origin, recorded, zone)
    if problem is None:
        return parse_json(data, origin, recorded, zone)
    return refusal_of(fields, Reason.INVALID, problem, data, origin, recorded, zone)


def parse_document(document: Any, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Item:
    return parse_unchecked(UncheckedRecord(document), origin, recorded, zone)


def refusal_of(
    document: Any,
    reason: Reason,
    detail: str,
    raw: bytes,
    origin: Origin,
    recorded: datetime | None,
    zone: tzinfo | None,
) -> Refusal:
    """Make a refusal that has the record's type, names and time, as far as they can be read from `document`."""
    fields = document if isinstance(document, dict) else {}
    kind: str | None = (id_as_text(fields.get("type")) or "").strip().lower()
    if kind not in TYPE_NAMES.values():
        kind = next((kind for field, kind in _TYPE_BY_FIELD.items() if fields.get(field) is not None), None)
    names: dict[str, Any] = {name: id_as_text(fields.get(name)) for name in NAME_FIELDS}
    refusal = Refusal(recorded or _recorded(fields, kind, zone), origin, raw, reason, detail, kind, **names)
    if reason == Reason.UNDECODABLE and bears_on_a_label(refusal):  # Enough was decoded to give that label a gap.
        refusal.reason = Reason.INVALID
    return refusal


def bears_on_a_label(refusal: Refusal) -> bool:
    """Whether it is an outcome or an action that names a decision or case, whose labels must then get a gap."""
    named = refusal.decision_id or (refusal.record_type == "outcome" and refusal.case_id)
    return refusal.record_type in ("outcome", "action") and bool(refusal.path and named)


def not_finite(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that are infinite, or NaN where that cannot mean missing, each rewritten as a list such as `["nan"]`.

    A redrive refuses that too. Left as it is, the number would be written as null, and a null value deletes an outcome.
    """
    found = {name: one for name, one in fields.items() if isinstance(one, float) and not math.isfinite(one)}
    if not found:
        return found
    read = _FIELDS.get(str(fields.get("type")), found)
    return {name: [str(one)] for name, one in found.items() if name in read and (name in NEVER_NAN or not is_nan(one))}


def names_only(fields: Mapping[str, Any]) -> bytes:
    """What quarantine keeps of a decoded record that is too large. An excerpt could hold private values."""
    return msgspec.json.encode(
        {name: text for name in ("type", *NAME_FIELDS) if (text := id_as_text(fields.get(name)))}
    )


def _failed(error: Exception, data: bytes, origin: Origin, recorded: datetime | None, zone: tzinfo | None) -> Item:
    """Mend a record that failed its checks, or else refuse it. A record that needs no mending never pays for it."""
    reason, detail = Reason.INVALID, f"Correct the record: {_plain(error)}."
    try:
        document = msgspec.json.decode(data)
        if isinstance(document, dict) and (changes := mended(document)):
            return parse_document(document | changes, origin, recorded, zone)
        return refusal_of(document, reason, detail, data, origin, recorded, zone)
    except RecursionError:
        reason, detail = Reason.TOO_LARGE, _TOO_DEEP
    except msgspec.ValidationError:  # A number that is out of range.
        pass
    except (msgspec.DecodeError, UnicodeDecodeError) as cause:
        reason, detail = Reason.UNDECODABLE, f"Send one JSON object in UTF-8, or Avro: {cause}."
        with suppress(Fault):
            if may_hold_nan(data) and isinstance(document := load_json(data), dict):
                return parse_document(document, origin, recorded, zone)
    return refusal_of(parse_partial_json(data, 1), reason, detail, data, origin, recorded, zone)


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
    """Reword a message of msgspec for people. Nothing depends on the result, and other wording is left as it is."""
    text = str(error)[:300].replace("`", "")
    if found := re.fullmatch(r"(.*) - at \$\.(.*)", text, re.DOTALL):
        text = f"in {found[2]}, {found[1][:1].lower()}{found[1][1:]}"
    for theirs, ours in _PLAINER.items():
        text = text.replace(theirs, ours)
    return text
