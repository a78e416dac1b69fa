"""The bytes by which a message names its schema in a registry, and what to say of a framing that is not read."""

from contextlib import suppress
from typing import Any, NamedTuple
from uuid import UUID

import msgspec

from sidecar.intake.formats.protobuf import wire
from sidecar.intake.message import BinaryHeader, HeaderValues

VALUE_HEADER, KEY_HEADER = "__value_schema_id", "__key_schema_id"
BY_ID, BY_GUID = b"\x00", b"\x01"
"""Confluent's prefix is one of these, then a schema id of 4 bytes or a GUID of 16."""
SchemaId = int | UUID
SET_UP_PROTOBUF = 'read it through an input that has format = "protobuf" (for a key, key_format = "protobuf")'
GLUE = (b"\x03\x00", b"\x03\x05")
"""The version of Glue's header, then no compression or zlib. A UUID follows."""
GLUE_ADVICE = (
    "It is in the framing of the AWS Glue Schema Registry, which the sidecar does not read: "
    "send it with Confluent's framing or with none."
)


class Frame(NamedTuple):
    schema_id: SchemaId
    payload: bytes


def frame_of(data: bytes) -> Frame | None:
    if data.startswith(BY_ID) and len(data) > 5:
        return Frame(int.from_bytes(data[1:5]), data[5:])
    if data.startswith(BY_GUID) and len(data) > 17:
        return Frame(UUID(bytes=data[1:17]), data[17:])
    return None


def with_prefix(data: Any, headers: HeaderValues, name: str) -> Any:
    """Move a schema id from the header `name` to the front of a key or value, so that quarantine keeps it too.

    The header holds just what a prefix would. JSON is left alone: it needs no schema, and a stream processor may have
    copied the header from another message.
    """
    if not (header := headers.get(name)) or not data or not isinstance(data, bytes) or is_json(data):
        return data
    prefix = header.base64 if isinstance(header, BinaryHeader) else header.encode()
    return prefix + data if frame_of(prefix + data[:1]) else data


def unread_framing(data: bytes) -> str | None:
    """What to do about bytes that are not JSON, if they look like something else."""
    if data.startswith(GLUE):
        return GLUE_ADVICE
    if wire.looks_like_a_message(data):
        return f"It is not JSON, and looks like Protobuf: {SET_UP_PROTOBUF}."
    return None


def is_json(data: bytes) -> bool:
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        return data.startswith(b"{") and bool(msgspec.json.decode(data, type=msgspec.Raw))
    return False
