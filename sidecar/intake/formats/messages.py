"""Decodes the key or value of one message, whose first bytes say how it is framed."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sidecar.errors import SidecarError
from sidecar.intake.formats import framing, schemas
from sidecar.intake.formats.avro import SINGLE_OBJECT, Schema
from sidecar.intake.formats.protobuf import wire
from sidecar.intake.formats.registry import registry_of
from sidecar.intake.message import HeaderValues
from sidecar.parsing.bounded import load_json, load_json_or_gzip
from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.rules import limits
from sidecar.settings.registry import RegistrySettings

_HEADER_BYTES = 10


class Decoder:
    """Takes JSON, gzipped or not, Avro in single-object encoding, and either behind a registry's prefix.

    With `bare`, every message is Avro with no framing, in the schema of the first of `files`, however it starts.
    """

    def __init__(self, registry: RegistrySettings, files: Sequence[Path] = (), bare: bool = False) -> None:
        self._registry = registry_of(registry)
        self._schemas = [_load(file) for file in files]
        self._bare = bare

    @cached_property
    def _by_header(self) -> dict[bytes, Schema]:
        return {schema.header: schema for schema in (*schemas.for_input(), *self._schemas)}

    def with_prefix(self, data: Any, headers: HeaderValues, name: str) -> Any:
        """A key or value as `decode` takes it, if its schema id came in the header `name`."""
        return data if self._bare else framing.with_prefix(data, headers, name)

    def writer_schema(self, data: bytes) -> Schema | None:
        """The Avro schema that `decode` reads these bytes with. None if they are not Avro."""
        if self._bare:
            return self._schemas[0]
        if self._registry and (frame := framing.frame_of(data)):
            return self._registry.schema(frame.schema_id)
        return self._by_header.get(data[:_HEADER_BYTES]) if data.startswith(SINGLE_OBJECT) else None

    def decode(self, data: bytes) -> Any:
        if self._bare:
            return _read(self._schemas[0], data)
        if data.startswith(SINGLE_OBJECT):
            if (schema := self._by_header.get(data[:_HEADER_BYTES])) is None:
                raise Undecodable(
                    f"No Avro schema has the fingerprint {data[2:_HEADER_BYTES].hex()}: "
                    "write it with one from schemas/, or add its schema to an input's schema_files."
                )
            return _read(schema, data[_HEADER_BYTES:])
        if frame := framing.frame_of(data):
            return self._framed(frame)
        try:
            return load_json_or_gzip(data)
        except Undecodable as fault:
            if advice := framing.unread_framing(data):
                raise Undecodable(advice).with_partial_content(fault.partial_content) from None
            raise

    def _framed(self, frame: framing.Frame) -> Any:
        data = frame.payload
        if self._registry:
            schema = self._registry.schema(frame.schema_id)
            return _read(schema, data) if schema else load_json(data)
        if data.startswith((b"{", b"[")):  # JSON needs no schema to be read.
            return load_json(data)
        if _is_framed_protobuf(data):
            raise Undecodable(
                f"It looks like Protobuf with a schema id: set registry.url, and {framing.SET_UP_PROTOBUF}."
            )
        raise Undecodable("It is not JSON. If it is Avro in a schema registry's framing, set registry.url.")


def _is_framed_protobuf(payload: bytes) -> bool:
    try:
        return wire.looks_like_a_message(wire.split_indexes(payload)[1])
    except Undecodable:
        return False


def _read(schema: Schema, data: bytes) -> Any:
    try:
        if len(data) > limits.RECORD_BYTES:
            raise TooLarge(f"The Avro record is over {limits.RECORD_BYTES} bytes: send smaller ones.")
        return schemas.as_json(schema, schema.read_whole(data))
    except Fault as fault:
        raise fault.with_partial_content(lambda: schema.leading_fields(data)) from None


def _load(file: Path) -> Schema:
    try:
        return Schema(file.read_bytes())
    except (OSError, ValueError) as error:
        raise SidecarError(f"schema_files: cannot read {file}: {getattr(error, 'strerror', error)}") from None
    except Undecodable as error:
        raise SidecarError(f"schema_files: {file}: {error}") from None
