"""Reads a Protobuf message into maps, lists and plain values, with the field names of its .proto file.

Google's own conversion to JSON would not do: it turns 64-bit numbers into text, and gives an unset string, enum or
time a value. Nor does its parser object to a field of the wrong type, which then reads as zero.
"""

import base64
import functools
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from sidecar.intake.formats.avro import TYPE
from sidecar.intake.formats.floats import as_written
from sidecar.intake.formats.protobuf import wire
from sidecar.intake.formats.protobuf.descriptors import Descriptor, Types
from sidecar.intake.formats.protobuf.well_known import SINGLE_VALUES, WRAPPERS
from sidecar.parsing.bounded import MAX_VALUES, TOO_DEEP
from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.rules import limits

_NOT_SET = re.compile(r"(?:^|_)(?:UNSPECIFIED|UNKNOWN|UNSET|UNDEFINED|NOT_SET)(?:_|$)", re.IGNORECASE)
_TOO_MANY = f"It holds over {MAX_VALUES} values: send smaller messages."
_PARSER_DEPTH = 100
_SURELY_SMALL_BYTES = 2048
_SALVAGED_FIELDS = 10_000


@dataclass(frozen=True)
class Options:
    accept_unknown_fields: bool
    is_id: Callable[[str], bool]
    """Whether a field of this name is read as an id, so that a zero which was never sent is not one."""
    types: tuple[Types, ...]
    """Where to look for the type of an `Any`."""


def read(descriptor: Descriptor, data: bytes, options: Options) -> dict[str, Any]:
    try:
        if len(data) > limits.RECORD_BYTES:
            raise TooLarge(f"The Protobuf message is over {limits.RECORD_BYTES} bytes: send smaller ones.")
        reading = _Reading(options)
        return reading.named(reading.parse(descriptor, data), 1)
    except Fault as fault:
        raise fault.with_partial_content(lambda: _intact_fields(descriptor, data, options)) from None


def _intact_fields(descriptor: Descriptor, data: bytes, options: Options) -> dict[str, Any]:
    """The fields that can be read alone. No zero is filled in, since that field may have been in the damaged part."""
    parts: dict[int, list[memoryview]] = {}
    with suppress(Fault):
        for part in islice(wire.fields(data), _SALVAGED_FIELDS):
            parts.setdefault(part.number, []).append(part.whole)
    found = {TYPE: descriptor.full_name}
    reading, room = _Reading(options, salvaging=True), limits.RECORD_BYTES
    for one in sorted((b"".join(same) for same in parts.values()), key=len):
        if (room := room - len(one)) >= 0:
            with suppress(Fault):
                found |= reading.named(reading.parse(descriptor, one), 1)
    return found


class _Reading:
    """The reading of one message, with a count of its values."""

    def __init__(self, options: Options, salvaging: bool = False) -> None:
        self._options, self._salvaging = options, salvaging
        self._accepts_unknown = options.accept_unknown_fields or salvaging
        self._parsed = self._made = 0

    def parse(self, descriptor: Descriptor, data: bytes) -> Any:
        if len(data) > _SURELY_SMALL_BYTES:
            self._measure(descriptor, wire.fields(data), 1)
        try:
            return GetMessageClass(descriptor).FromString(data)
        except (DecodeError, ValueError):
            with suppress(Undecodable):
                self._measure(descriptor, wire.fields(data), 1)
            raise Undecodable(f"It is not a {descriptor.full_name}, or is damaged or cut short.") from None

    def _measure(self, descriptor: Descriptor, parts: Iterator[wire.Field], depth: int) -> None:
        """Refuse what the parser must not be given: two bytes make it set aside room for every field of a type."""
        self._parsed += 1 + len(descriptor.fields)
        if self._parsed > MAX_VALUES or depth > _PARSER_DEPTH:
            raise TooLarge(TOO_DEEP if depth > _PARSER_DEPTH else _TOO_MANY)
        for part in parts:
            if part.wire_type == wire.END_GROUP:
                return
            field = descriptor.fields_by_number.get(part.number)
            inner = field and field.message_type
            if part.wire_type == wire.START_GROUP:
                self._measure(inner or descriptor, parts, depth + 1)
            elif inner and part.wire_type == wire.LENGTH:
                self._measure(inner, wire.fields(part.payload), depth + 1)

    def named(self, message: Any, depth: int) -> dict[str, Any]:
        """The message with the name of its type. One that stands for a single value has that under `value`."""
        value = self._message(message, depth)
        return (value if isinstance(value, dict) else {"value": value}) | {TYPE: message.DESCRIPTOR.full_name}

    def _message(self, message: Any, depth: int) -> Any:
        descriptor = message.DESCRIPTOR
        self._made += 1 + len(descriptor.fields)
        if self._made > MAX_VALUES or depth > limits.NESTING + 1:
            raise TooLarge(_TOO_MANY if self._made > MAX_VALUES else TOO_DEEP)
        if not self._salvaging:
            self._check_unknown_fields(message)
        if descriptor.full_name.startswith(("google.", "confluent.")):
            try:
                return self._well_known(message, depth)
            except (ValueError, TypeError, ArithmeticError, AttributeError, KeyError):
                raise Undecodable(f"It holds a {descriptor.full_name} that is not valid.") from None
        return self._fields(message, depth)

    def _well_known(self, message: Any, depth: int) -> Any:
        name, fields = message.DESCRIPTOR.full_name, message.DESCRIPTOR.fields_by_name
        if name in SINGLE_VALUES:
            return SINGLE_VALUES[name](message)
        if name in WRAPPERS:
            return self._field(fields[WRAPPERS[name]], getattr(message, WRAPPERS[name]), depth)
        if name == "google.protobuf.Value":
            if (kind := message.WhichOneof("kind")) in (None, "null_value"):
                return None
            value = self._one(fields[kind], getattr(message, kind), depth)
            return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 2**53 else value
        if name == "google.protobuf.Any":
            packed = message.type_url.rpartition("/")[2]
            for types in self._options.types:
                if descriptor := types.named(packed):
                    return self.named(self.parse(descriptor, message.value), depth + 1)
            return {TYPE: packed} if packed else None
        return self._fields(message, depth)

    def _fields(self, message: Any, depth: int) -> dict[str, Any]:
        sent = {field.number: value for field, value in message.ListFields() if not field.is_extension}
        document = {}
        for field in message.DESCRIPTOR.fields:
            if field.number in sent:
                value = self._field(field, sent[field.number], depth + 1)
            else:
                value = None if self._salvaging or field.has_presence else self._unsent(field)
            if value is not None:
                document[field.name] = value
        return document

    def _unsent(self, field: Any) -> Any:
        """What a field without presence means when it is not in the message, which is how its zero is sent."""
        if field.is_repeated:
            return {} if _is_map(field) else []
        if field.type in (FieldDescriptor.TYPE_STRING, FieldDescriptor.TYPE_BYTES) or self._options.is_id(field.name):
            return None
        return self._one(field, field.default_value, 0)

    def _field(self, field: Any, value: Any, depth: int) -> Any:
        if not field.is_repeated:
            return self._one(field, value, depth)
        self._made += len(value)
        if self._made > MAX_VALUES:
            raise TooLarge(_TOO_MANY)
        if not _is_map(field):
            return [self._one(field, item, depth + 1) for item in value]
        entry = field.message_type.fields_by_name
        keys = {key: self._one(entry["key"], key, depth) for key in sorted(value)}
        return {_key_text(keys[key]): self._one(entry["value"], value[key], depth + 1) for key in keys}

    def _one(self, field: Any, value: Any, depth: int) -> Any:
        if field.message_type:
            return self._message(value, depth)
        if field.enum_type:
            return self._enum(field, value)
        if isinstance(value, bytes):
            if field.type == FieldDescriptor.TYPE_STRING:
                raise Undecodable(f"Its field {field.full_name} is not UTF-8 text.")
            return base64.b64encode(value).decode()
        return as_written(value) if field.type == FieldDescriptor.TYPE_FLOAT else value

    def _enum(self, field: Any, number: int) -> str | int | None:
        if (known := _enum_names(field.enum_type).get(number)) is None:
            self._unknown(f"the value {number} of {field.enum_type.full_name}")
            return number
        return None if number == 0 and _NOT_SET.search(known) else known

    def _check_unknown_fields(self, message: Any) -> None:
        descriptor = message.DESCRIPTOR
        for unknown in UnknownFieldSet(message):  # type: ignore[attr-defined]  # Its stub lacks __iter__.
            number = unknown.field_number
            if (field := descriptor.fields_by_number.get(number)) is None:
                if not any(start <= number < end for start, end in _foreseen_numbers(descriptor)):
                    self._unknown(f"the field number {number} of {descriptor.full_name}")
            elif field.enum_type and field.enum_type.is_closed and unknown.wire_type == wire.VARINT:
                self._unknown(f"the value {unknown.data} of {field.enum_type.full_name}")
            elif _is_map(field) and unknown.wire_type == wire.LENGTH:
                raise Undecodable(f"An entry of its map {field.full_name} does not match the schema.")
            else:
                raise Undecodable(
                    f"It is not a {descriptor.full_name}: its field number {number} does not have the type "
                    f"of {field.name}. Check message_type, and that the schema is the producer's."
                )

    def _unknown(self, what: str) -> None:
        if not self._accepts_unknown:
            raise Undecodable(
                f"The schema lacks {what}, so the message is of another type or a newer version: check message_type, "
                "and update the schema. If producers only add what the mapping does not need, "
                "set accept_unknown_fields = true."
            )


def _is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def _key_text(key: str | int) -> str:
    return str(key).lower() if isinstance(key, bool) else str(key)


@functools.lru_cache(1000)
def _enum_names(enum: Any) -> dict[int, str]:
    """Of several names for one number, the first counts."""
    return {value.number: value.name for value in reversed(list(enum.values))}


@functools.lru_cache(1000)
def _foreseen_numbers(descriptor: Descriptor) -> list[tuple[int, int]]:
    """The ranges that the type reserves for removed fields, or leaves to extensions."""
    descriptor.CopyToProto(declared := DescriptorProto())
    return [*((one.start, one.end) for one in declared.reserved_range), *descriptor.extension_ranges]
