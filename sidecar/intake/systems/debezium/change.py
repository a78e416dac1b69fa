"""One change to a row, read from Debezium's envelope or from the flattened row that ExtractNewRecordState leaves."""

import base64
from dataclasses import dataclass, field
from typing import Any

from sidecar.intake.formats import connect
from sidecar.intake.formats.connect import Unreadable
from sidecar.intake.message import HeaderValues

Row = dict[str, Any]
OPS = ("c", "u", "d", "r")
ADDED = "__"
"""How the names of the fields and headers that flattening adds begin."""

_UNAVAILABLE = "__debezium_unavailable_value"
_PLACEHOLDERS = (_UNAVAILABLE, base64.b64encode(_UNAVAILABLE.encode()).decode(), [_UNAVAILABLE])
_NOT_SENT = Unreadable("the database left out its large, unchanged value: set the table's REPLICA IDENTITY to FULL")


@dataclass(slots=True)
class Change:
    op: str
    """Debezium's code: `c` for an insert, `u` an update, `d` a delete, `r` a snapshot's row and `t` a truncate."""
    before: Row | None
    """The old row. The database may have sent only its key, with placeholders in the other columns."""
    after: Row | None
    source: dict[str, Any]
    envelope: dict[str, Any] | None
    """None if the message is flattened."""
    has_schema: bool
    shows_deletes: bool = True
    key_columns: tuple[str, ...] = ()
    in_doubt: set[tuple[str, str]] = field(default_factory=set)
    """The paths and sources of which it may remove outcomes without saying which."""


def is_other_event(payload: dict[str, Any]) -> bool:
    """Whether it is a heartbeat, a change of schema, the start or end of a transaction, or a logical message."""
    names = payload.keys()
    return (
        names == {"ts_ms"}
        or (isinstance(payload.get("source"), dict) and ("tableChanges" in names or "ddl" in names))
        or (payload.get("status") in ("BEGIN", "END") and names >= {"event_count", "data_collections"})
        or (payload.get("op") == "m" and isinstance(payload.get("message"), dict))
    )


def change_in(payload: dict[str, Any], schema: Any, headers: HeaderValues) -> Change:
    """A damaged envelope may have lost its `op` and `source`, which come last."""
    has_row = any(isinstance(payload.get(side), dict) for side in ("before", "after"))
    if has_row or ("op" in payload and isinstance(payload.get("source"), dict)):
        return _whole(payload, schema)
    return _flattened(payload, schema, headers)


def _whole(envelope: dict[str, Any], schema: Any) -> Change:
    schemas, source = connect.field_schemas(schema), envelope.get("source")
    before, after = (_row(envelope.get(side), schemas.get(side)) for side in ("before", "after"))
    if before and after:  # With REPLICA IDENTITY FULL, the old row has the value that the new one lacks.
        after |= {name: before[name] for name, value in after.items() if value is _NOT_SENT and before.get(name)}
    op = str(envelope.get("op"))
    source = source if isinstance(source, dict) else {}
    return Change(op, before, None if op == "d" else after, source, envelope, schema is not None)


def _flattened(fields: dict[str, Any], schema: Any, headers: HeaderValues) -> Change:
    """With no `__op`, a row that is not deleted is taken for an update, since it may be one."""
    added = {name[2:]: value for name, value in (headers | fields).items() if name.startswith(ADDED)}
    source = {name: value for name, value in added.items() if name != "ts_ms"}  # That one is the connector's time.
    source |= {name.removeprefix("source_"): value for name, value in added.items() if name.startswith("source_")}
    op = "d" if added.get("deleted") in ("true", True) else str(added.get("op") or "u")
    row = _row(fields, schema)
    before, after = (row, None) if op == "d" else (None, row)
    return Change(op, before, after, source, None, schema is not None, shows_deletes="deleted" in added or op == "d")


def _row(row: Any, schema: Any) -> Row | None:
    if not isinstance(row, dict):
        return None
    read = connect.read_row(row, schema)
    return {name: _NOT_SENT if value in _PLACEHOLDERS else value for name, value in read.items()}
