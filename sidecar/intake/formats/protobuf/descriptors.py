"""The message types of a descriptor set, or of a registry's schema with its references."""

import base64
import functools
import importlib
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from sidecar.errors import SidecarError
from sidecar.parsing.faults import Undecodable

Descriptor = Any
"""A message type. Its class depends on which implementation of the library is installed."""
_BUILT_IN = re.compile(r"(google/protobuf|google/type|confluent|confluent/types?)/\w+\.proto", re.ASCII)
_PROTOC = "protoc --include_imports --descriptor_set_out=FILE"
_ROOT = "(the registry's schema)"


class Types:
    """Some .proto files, in a pool of their own, so that two versions of one type can be read side by side."""

    def __init__(self, files: Iterable[FileDescriptorProto]) -> None:
        self._pool = DescriptorPool()
        self._files = {file.name: file for file in files}
        self._added: set[str] = set()
        try:
            for name in self._files:
                self._add(name)
        except (TypeError, ValueError, RecursionError) as error:
            raise Undecodable(f"The Protobuf schema cannot be used: {ascii(str(error)[:200])[1:-1]}.") from None

    def named(self, name: str) -> Descriptor | None:
        try:
            return self._pool.FindMessageTypeByName(name)
        except (KeyError, TypeError):
            return None

    def names(self) -> list[str]:
        """The top-level types of the user's own files."""
        own = (file for name, file in self._files.items() if not _BUILT_IN.fullmatch(name))
        return [_full_name(file, message.name) for file in own for message in file.message_type]

    def at(self, indexes: Sequence[int], file_name: str = _ROOT) -> Descriptor | None:
        """The type that Confluent's message indexes lead to in a file."""
        if (file := self._files.get(file_name)) is None:
            return None
        choices, names = file.message_type, []
        for index in indexes:
            if index >= len(choices) or choices[index].options.map_entry:
                return None
            names.append(choices[index].name)
            choices = choices[index].nested_type
        return self.named(_full_name(file, *names))

    def _add(self, name: str) -> None:
        if name not in self._added:
            self._added.add(name)
            file = self._files[name] if name in self._files else _built_in(name)
            for imported in file.dependency:
                self._add(imported)
            self._pool.AddSerializedFile(file.SerializeToString())


def from_files(paths: Sequence[Path]) -> Types:
    files: dict[str, FileDescriptorProto] = {}
    for path in paths:
        try:
            found = FileDescriptorSet.FromString(path.read_bytes()).file
        except (OSError, ValueError) as error:
            raise SidecarError(f"schema_files: cannot read {path}: {getattr(error, 'strerror', error)}") from None
        except DecodeError:
            found = FileDescriptorSet().file
        if not found:
            raise SidecarError(f"schema_files: {path} is not a descriptor set: make one with `{_PROTOC}`")
        for file in found:
            file.ClearField("source_code_info")
            if files.setdefault(file.name, file) != file and not _BUILT_IN.fullmatch(file.name):
                raise SidecarError(f"schema_files: there are two versions of {file.name}: keep only the newer")
    try:
        return Types(files.values())
    except Undecodable as error:
        raise SidecarError(f"schema_files: {error} Make the descriptor set with `{_PROTOC}`") from None


@functools.lru_cache(1000)
def from_registry(text: str, references: tuple[tuple[str, str], ...]) -> Types | None:
    """Each text is a file's descriptor in base64, and each reference has the name by which it is imported.

    None if the registry gave the source of a .proto file instead, which only a compiler can read.
    """
    files = []
    for name, encoded in (*references, (_ROOT, text)):
        try:
            files.append(FileDescriptorProto.FromString(base64.b64decode(encoded, validate=True)))
        except (ValueError, DecodeError):
            return None
        files[-1].name = name
    return Types(files)


def _built_in(name: str) -> FileDescriptorProto:
    """A file of Google's or Confluent's. Serializers do not register these, and protoc may have left them out."""
    if _BUILT_IN.fullmatch(name):
        package = "confluent_kafka.schema_registry." if name.startswith("confluent/") else ""
        try:
            module = importlib.import_module(package + name.removesuffix(".proto").replace("/", ".") + "_pb2")
        except ImportError:
            pass
        else:
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
            file.name = name
            return file
    raise ValueError(f"it imports {name}, which is missing")


def _full_name(file: FileDescriptorProto, *names: str) -> str:
    return ".".join([file.package, *names] if file.package else names)
