"""Reads Avro with its writer's schema, into what the same record would be in JSON."""

import io
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from functools import cached_property
from typing import Any

import fastavro
import msgspec
from fastavro import _read_py
from fastavro.read import LOGICAL_READERS
from fastavro.schema import SchemaParseException, fingerprint, to_parsing_canonical_form

from sidecar.intake.formats.floats import as_written
from sidecar.parsing.bounded import TOO_DEEP
from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.rules import limits
from sidecar.rules.ticks import MICROSECOND

SINGLE_OBJECT = b"\xc3\x01"
TYPE = "@type"
"""The key that holds the name of a record's type, where a message could be of several."""
_MAX_EMPTY_VALUES = 64
_HOLDER = {"type": "record", "name": "provenance.Holder", "fields": []}
_FLOAT = {"type": "float", "logicalType": "as-written"}

LOGICAL_READERS["float-as-written"] = lambda value, *_: as_written(value)
# fastavro lacks this type. Left as a number, it would be taken for a Unix time, which is in UTC.
LOGICAL_READERS["long-local-timestamp-nanos"] = lambda nanos, *_: datetime(1970, 1, 1) + nanos // 1000 * MICROSECOND


class Schema:
    """A writer's schema. `references` are the texts of the schemas that it names, each after those it needs."""

    def __init__(self, text: str | bytes, references: Iterable[str] = ()) -> None:
        self.named: dict[str, Any] = {}
        self._recursive = self._decimals = False
        self._empty_values: dict[str, int | None] = {}
        """For each record type, how many values it gives without reading a byte. None while it is being inspected."""
        try:
            for part in (*references, text):
                self.parsed: Any = _parse(part, self.named)
            self._inspect(self.parsed, 0)
            # fastavro remembers the named types only of a record, so anything else is read as a field of this one.
            self._holder: Any = fastavro.parse_schema(_HOLDER, dict(self.named))
        except Exception as error:  # A malformed schema makes fastavro raise nearly anything.
            raise Undecodable(f"The Avro schema cannot be used: {_brief(error)}.") from None
        # The compiled reader has no limit on recursion: deep input would overflow the stack and kill the process.
        # The one in plain Python raises RecursionError. Its module is private, so pyproject.toml pins fastavro.
        self._read: Callable[..., Any] = (_read_py if self._recursive else fastavro).schemaless_reader

    @cached_property
    def header(self) -> bytes:
        """What a message in single-object encoding starts with."""
        return SINGLE_OBJECT + bytes.fromhex(fingerprint(to_parsing_canonical_form(self.parsed), "CRC-64-AVRO"))

    def read(self, stream: io.BytesIO) -> Any:
        if isinstance(self.parsed, dict) and "fields" in self.parsed:
            return self._value(stream, self.parsed)
        kind, name = self._branch(stream)
        value = self._field(stream, {"name": "value", "type": kind})["value"]
        return value | name if name else value

    def leading_fields(self, data: bytes) -> dict[str, Any]:
        """The fields of a record that come before the first that is damaged, or has too many values."""
        found: dict[str, Any] = {}
        stream = _LimitedReads(data)
        with suppress(Fault):
            kind, found = self._branch(stream)
            for field in kind.get("fields", ()) if isinstance(kind, dict) else ():
                found |= self._field(stream, field)
        return found

    def _branch(self, stream: io.BytesIO) -> tuple[Any, dict[str, Any]]:
        """The type of the next value. If it is one record of a union, also its name, under `TYPE`."""
        kind = self.parsed
        if is_union := isinstance(kind, list):
            if not 0 <= (index := self._value(stream, "long")) < len(kind):
                raise Undecodable("It does not match its Avro schema: it is of no type in the union.")
            kind = kind[index]
        kind = self.named.get(kind, kind) if isinstance(kind, str) else kind
        return kind, {TYPE: kind["name"]} if is_union and isinstance(kind, dict) and "fields" in kind else {}

    def _field(self, stream: io.BytesIO, field: dict[str, Any]) -> Any:
        return self._value(stream, self._holder | {"fields": [field]})

    def _value(self, stream: io.BytesIO, schema: Any) -> Any:
        try:
            value = msgspec.to_builtins(self._read(stream, schema), builtin_types=(Decimal,))
            return _without_decimals(value) if self._decimals else value
        except RecursionError:
            raise TooLarge(TOO_DEEP) from None
        except TooLarge:
            raise
        except Exception as error:  # Malformed bytes make fastavro raise nearly anything.
            raise Undecodable(f"It does not match its Avro schema: {_brief(error)}.") from None

    def read_whole(self, data: bytes) -> Any:
        stream = io.BytesIO(data)
        value = self.read(stream)
        if stream.tell() != len(data):
            raise Undecodable("Bytes are left over after the Avro record: it was written with another schema.")
        return value

    def _inspect(self, schema: Any, depth: int) -> int:
        """Note whether the schema is recursive or has decimals, and return how many values it gives for no bytes.

        A value such as null takes no bytes, so a short message could claim an array of billions of them. A schema that
        allows this raises ValueError.
        """
        if depth > 4 * limits.NESTING:
            raise ValueError("it is nested too deep")
        if isinstance(schema, list):
            for branch in schema:
                self._inspect(branch, depth + 1)
            return 0
        if isinstance(schema, str):
            return self._inspect(self.named[schema], depth) if schema in self.named else int(schema == "null")
        kind = schema["type"]
        self._decimals |= schema.get("logicalType") == "decimal"
        if kind in ("record", "error"):
            return self._inspect_record(schema, depth)
        if kind == "map":
            self._inspect(schema["values"], depth + 1)
        if kind == "array" and self._inspect(schema["items"], depth + 1):
            raise ValueError("it has an array of items that take no bytes")
        return int(kind == "null" or (kind == "fixed" and schema["size"] <= 0))

    def _inspect_record(self, schema: Any, depth: int) -> int:
        name = schema["name"]
        if name not in self._empty_values:
            self._empty_values[name] = None
            fields = [self._inspect(field["type"], depth + 1) for field in schema["fields"]]
            if sum(fields) > _MAX_EMPTY_VALUES:
                raise ValueError(f"a record has over {_MAX_EMPTY_VALUES} fields that take no bytes")
            self._empty_values[name] = 1 + sum(fields) if all(fields) else 0
        self._recursive |= self._empty_values[name] is None
        return self._empty_values[name] or 0


class _LimitedReads(io.BytesIO):
    """Each value takes a read, so a limit on reads bounds the memory however long the message is."""

    reads_left = 300_000

    def read(self, size: int | None = -1, /) -> bytes:
        self.reads_left -= 1
        if self.reads_left < 0:
            raise TooLarge
        return super().read(size)


def _parse(text: str | bytes, named: dict[str, Any]) -> Any:
    """Many writers allow a default that does not fit its field. It does no harm, since reading never uses one."""
    schema = json.loads(text, object_hook=_with_marked_floats)
    try:
        fastavro.parse_schema(schema, dict(named))
    except SchemaParseException:
        schema = json.loads(text, object_hook=lambda part: _with_marked_floats(_without_default(part)))
    return fastavro.parse_schema(schema, named)


def _without_default(part: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in part.items() if key != "default"}


def _with_marked_floats(part: dict[str, Any]) -> dict[str, Any]:
    """Give each `float` a logical type, since once it is read it cannot be told from a `double`."""
    if part.get("type") == "float" and "name" not in part:
        return part | _FLOAT
    for key in part.keys() & {"type", "items", "values"}:
        if isinstance(kind := part[key], list):
            part[key] = [_FLOAT if branch == "float" else branch for branch in kind]
        elif kind == "float":
            part[key] = _FLOAT
    return part


def _without_decimals(value: Any) -> Any:
    if isinstance(value, Decimal):
        return int(value) if abs(value) < 10**38 and value == value.to_integral_value() else float(value)
    if isinstance(value, dict):
        return {key: _without_decimals(item) for key, item in value.items()}
    return [_without_decimals(item) for item in value] if isinstance(value, list) else value


def _brief(error: Exception) -> str:
    if isinstance(error, EOFError):
        return "it ends too soon"
    return ascii(str(error)[:200])[1:-1] or type(error).__name__
