"""Finds the type of a Protobuf message: in the registry if the message names a schema, and else in the settings."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from sidecar.errors import SidecarError
from sidecar.intake.formats import framing
from sidecar.intake.formats.messages import Decoder
from sidecar.intake.formats.protobuf import descriptors, documents, wire
from sidecar.intake.formats.protobuf.descriptors import Descriptor
from sidecar.intake.formats.tables import fold
from sidecar.parsing.faults import Undecodable
from sidecar.settings.inputs import InputSettings
from sidecar.settings.registry import RegistrySettings
from sidecar.settings.sources import Source

_IDS = ("decision_id", "case_id", "event_id", "corrects", "actor")
_GIVE_FILES = "give the input schema_files and message_type"


class ProtobufDecoder(Decoder):
    """A key is read only through the registry, since `schema_files` and `message_type` describe the value."""

    def __init__(self, registry: RegistrySettings, own: InputSettings, is_key: bool) -> None:
        super().__init__(registry)
        self._files = descriptors.from_files(() if is_key else own.schema_files)
        self._expected = None if is_key else own.message_type
        self._declared = self._files.named(self._expected) if self._expected else None
        if self._expected and own.schema_files and self._declared is None:
            known = ", ".join(self._files.names()[:20]) or "none"
            raise SidecarError(f"message_type: schema_files have no {self._expected} (they have: {known})")
        if self._declared is None and self._registry is None:
            needed = "registry.url" if is_key else "registry.url, or schema_files and message_type"
            raise SidecarError(f"an input that reads Protobuf {'keys ' * is_key}needs {needed}")
        ids = {fold(name) for name in _id_names(own)}
        is_id = functools.lru_cache(10_000)(lambda name: fold(name) in ids)
        self._options = documents.Options(own.accept_unknown_fields, is_id, (self._files,))

    def decode(self, data: bytes) -> Any:
        if frame := framing.frame_of(data):  # No message starts as a prefix does, since no field has the number 0.
            return self._framed(frame)
        if data.startswith(framing.GLUE):
            raise Undecodable(framing.GLUE_ADVICE)
        if framing.is_json(data):
            raise Undecodable('It is JSON, and the input has format = "protobuf".')
        if self._declared is None:
            raise Undecodable(f"It names no schema of the registry. To read Protobuf with no framing, {_GIVE_FILES}.")
        return documents.read(self._declared, data, self._options)

    def _framed(self, frame: framing.Frame) -> Any:
        types = None
        if self._registry:
            if (texts := self._registry.protobuf(frame.schema_id)) is None:
                return super()._framed(frame)
            types = descriptors.from_registry(*texts)
        indexes, data = wire.split_indexes(frame.payload)
        if types is None:
            if self._declared is None:
                raise Undecodable(
                    f"The registry does not give schema {frame.schema_id} as a descriptor: {_GIVE_FILES}."
                )
            self._check_type(self._files.at(indexes, self._declared.file.name), indexes)
            return documents.read(self._declared, data, self._options)
        self._check_type(descriptor := types.at(indexes), indexes)
        return documents.read(descriptor, data, replace(self._options, types=(types, self._files)))

    def _check_type(self, descriptor: Descriptor | None, indexes: tuple[int, ...]) -> None:
        if descriptor is None:
            raise Undecodable(f"Its message indexes {list(indexes)} lead to no type of its Protobuf schema.")
        if self._expected not in (None, descriptor.full_name):
            raise Undecodable(
                f"It is a {descriptor.full_name}, and message_type is {self._expected}. To read a topic of several "
                'types, use the registry, leave message_type out, and filter on "@type".'
            )


def _id_names(own: InputSettings) -> Iterator[str]:
    """The names of the fields that a mapping takes as a whole id. A part of a `join`, such as a slot, may well be 0."""
    sources: list[Source] = [one for record in own.mappings() for name, one in record.fields().items() if name in _IDS]
    while sources:
        source = sources.pop()
        sources += source.first or ()
        if path := source.body or source.row or source.key or source.column:
            yield path.rpartition(".")[2].strip('"')
