"""Kafka Connect's data model, in which a column's logical type says what its number or bytes mean.

Connect's JSON converter sends `{"schema": ..., "payload": ...}`. An Avro record is put in the same form, so that
quarantine keeps its types too.
"""

import functools
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from sidecar.intake.formats.avro import Schema
from sidecar.parsing.decimals import from_base64

_EPOCH = datetime(1970, 1, 1)
_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_DEPTH = 2
"""Columns are the fields of a row, which is the payload or one of its fields."""


class Unreadable(NamedTuple):
    """Stands for a value that cannot be used. Only a record that needs it is refused."""

    cause: str


class Typed(NamedTuple):
    payload: Any
    schema: Any
    """None if the message came without one."""


def split(document: Any) -> Typed:
    if isinstance(document, dict) and document.keys() == {"schema", "payload"}:
        return Typed(document["payload"], document["schema"])
    return Typed(document, None)


def field_schemas(schema: Any) -> dict[str, Any]:
    fields = schema.get("fields") if isinstance(schema, dict) else None
    return {str(one.get("field")): one for one in fields if isinstance(one, dict)} if isinstance(fields, list) else {}


def read_row(row: dict[str, Any], schema: Any) -> dict[str, Any]:
    """The row with its decimals as numbers, and its dates and times as in RFC 3339."""
    schemas = field_schemas(schema)
    return {name: _read(value, schemas.get(name, {})) for name, value in row.items()}


def _read(value: Any, schema: dict[str, Any]) -> Any:
    name = str(schema.get("name"))
    try:
        if isinstance(value, dict) and value.keys() == {"scale", "value"}:  # A decimal with no fixed scale.
            return from_base64(value["value"], value["scale"])
        if name == _DECIMAL and isinstance(value, str):
            return from_base64(value, int(schema["parameters"]["scale"]))
        return _TIMES[name](value) if value is not None and name in _TIMES else value
    except (ValueError, TypeError, KeyError, ArithmeticError):
        return Unreadable("its value does not fit its type, or is a time such as infinity")


def _date(value: Any) -> str:
    """A date is a count of days, unless Avro has read it already or the connector sends text."""
    return value.removesuffix("Z") if isinstance(value, str) else (_EPOCH + timedelta(days=value)).date().isoformat()


def _wall_time(per_second: int, value: Any) -> str:
    """A column with no time zone is sent as if it were in UTC. It gets no offset here, so the input's zone applies."""
    if isinstance(value, str):
        return value.removesuffix("Z")
    return (_EPOCH + timedelta(microseconds=value * 10**6 // per_second)).isoformat()


_TIMES: dict[str, Callable[[Any], str]] = {
    "io.debezium.time.Date": _date,
    "io.debezium.time.IsoDate": _date,
    "org.apache.kafka.connect.data.Date": _date,
    "io.debezium.time.Timestamp": functools.partial(_wall_time, 10**3),
    "io.debezium.time.MicroTimestamp": functools.partial(_wall_time, 10**6),
    "io.debezium.time.NanoTimestamp": functools.partial(_wall_time, 10**9),
    "io.debezium.time.IsoTimestamp": functools.partial(_wall_time, 10**3),
    "org.apache.kafka.connect.data.Timestamp": functools.partial(_wall_time, 10**3),
}


def with_schema(schema: Schema, record: Any) -> dict[str, Any]:
    """An Avro record as the JSON converter would send it, with only the logical types in its schema."""
    return {"schema": _logical_types(schema), "payload": record}


@functools.lru_cache(maxsize=256)
def _logical_types(schema: Schema) -> dict[str, Any]:
    @functools.cache
    def of_named(name: str, depth: int) -> dict[str, Any]:
        return of(schema.named.get(name), depth)

    def of(avro: Any, depth: int) -> dict[str, Any]:
        if isinstance(avro, list):
            avro = next((branch for branch in avro if branch != "null"), None)
        if not isinstance(avro, dict):
            return of_named(avro, depth) if isinstance(avro, str) else {}
        if avro["type"] == "record" and depth < _DEPTH:
            fields = ((one["name"], of(one["type"], depth + 1)) for one in avro["fields"])
            return {"fields": [{"field": name} | found for name, found in fields if found]}
        name = avro.get("connect.name")
        return {"name": name} if isinstance(name, str) and name in _TIMES else {}

    return of(schema.parsed, 0)
