"""Writes a checked record or a refusal as a message for a native topic. Reading that gives the same result."""

from datetime import datetime
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sidecar.rules import limits, originals
from sidecar.rules.codes import Reason
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import TYPE_NAMES, Origin

REFUSED = b'{"type":"refused","format":1,'
"""How the message of a refusal starts."""
_DETAIL_CHARACTERS = 2000
_REASONS = (Reason.UNDECODABLE, Reason.INVALID, Reason.TOO_LARGE)
_Id = Annotated[str, Meta(max_length=limits.ID_CHARACTERS)]


class _Refused(Struct, tag="refused"):
    format: int
    reason: Reason
    detail: Annotated[str, Meta(max_length=_DETAIL_CHARACTERS)]
    record: bytes
    record_type: str | None
    path: _Id | None
    decision_id: _Id | None
    case_id: _Id | None
    target: _Id | None = None
    source: _Id | None = None


def native_json(arrival: Arrival) -> bytes:
    """The record in native form, whatever it was read from."""
    return originals.written_out(arrival.path, arrival.decision_id, arrival.record)


def wrap(refusal: Refusal) -> bytes:
    """Write a refusal with its reason and names.

    Sending only the original would not do: read as a native record, it might fail for another reason, or pass.
    """
    raw = refusal.raw if len(refusal.raw) <= limits.RECORD_BYTES else refusal.raw[: limits.EXCERPT_BYTES]
    reason = Reason(refusal.reason) if refusal.reason in _REASONS else Reason.INVALID
    names = (refusal.path, refusal.decision_id, refusal.case_id, refusal.target, refusal.source)
    ids = [name and name[: limits.ID_CHARACTERS] for name in names]
    detail = refusal.detail[:_DETAIL_CHARACTERS]
    return to_json(_Refused(1, reason, detail, raw, refusal.record_type, *ids))


def unwrap(data: bytes, origin: Origin, recorded: datetime) -> Refusal | None:
    """Read a refusal back. None if `data` is not a message that `wrap` wrote."""
    try:
        found = msgspec.json.decode(data, type=_Refused)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if found.reason not in _REASONS:
        return None
    kind = found.record_type if found.record_type in TYPE_NAMES.values() else None
    names = (found.path, found.decision_id, found.case_id, found.target, found.source)
    return Refusal(recorded, origin, found.record, found.reason, found.detail, kind, *names)
