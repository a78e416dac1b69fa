"""Prepares a record's original for its quarantine entry. Entries are kept for ever, so they show little."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from sidecar.rules.ledger import to_json
from sidecar.rules.records import TYPE_NAMES, Record
from sidecar.rules.rulebook import Rulebook

REMOVED = "[removed]"
_BESIDE = ("type", "path", "decision_id", "recorded_time")
_FIELDS = {TYPE_NAMES[kind]: frozenset((*_BESIDE, *kind.__struct_fields__)) for kind in Record.__args__}
_ANY_FIELD = frozenset[str]().union(*_FIELDS.values())
_decode = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def written_out(path: str | None, decision_id: str | None, record: Any) -> bytes:
    """A record as native JSON. A null `value` is spelt out, since that is what deletes an outcome."""
    fields = {"type": TYPE_NAMES[type(record)], "path": path or None, "decision_id": decision_id} | asdict(record)
    return to_json({name: value for name, value in fields.items() if value is not None or name == "value"})


def minimised(rules: Rulebook, raw: bytes) -> bytes:
    """Remove the values of a native record's unknown fields and unlisted attributes. Other input is left as it is."""
    try:
        fields: dict[str, Any] = _decode(raw)
        kind, path = (msgspec.json.decode(fields.get(name, b"null")) for name in ("type", "path"))
    except (ValueError, msgspec.DecodeError, RecursionError):
        return raw
    # This is a mapped input's own message. A corrected mapping may need any part of it.
    if kind == "message" and "input" in fields:
        return raw
    known = _FIELDS.get(kind, _ANY_FIELD) if isinstance(kind, str) else _ANY_FIELD
    kept = {name: value if name in known else REMOVED for name, value in fields.items()}
    if "attributes" in known and "attributes" in fields:
        own = [rules.paths[path]] if isinstance(path, str) and path in rules.paths else rules.paths.values()
        kept["attributes"] = _listed_only(fields["attributes"], {name for one in own for name in one.attributes})
    return raw if kept == fields else to_json(kept)


def _listed_only(attributes: msgspec.Raw, listed: set[str]) -> Any:
    """Set unlisted attributes to null. Null means absent, whereas a redrive would put a placeholder on the label."""
    try:
        given = _decode(attributes)
    except msgspec.DecodeError:
        return attributes if bytes(attributes) == b"null" else REMOVED
    return attributes if listed.issuperset(given) else {name: given[name] if name in listed else None for name in given}
