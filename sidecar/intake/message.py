"""A message of a mapped input: as it is kept in quarantine, and as a mapping sees it."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sidecar.parsing.cells import Spelling
from sidecar.parsing.faults import Undecodable
from sidecar.rules import limits

FORMAT = 1
_EXCERPT_BYTES = 4096


class Original(Struct, tag="message", omit_defaults=True, kw_only=True):
    """All that a mapping may read, so that from any native topic it can go through its input again."""

    format: int
    input: str
    value: Any = None
    encoding: Literal["text", "base64", "document", "cells", "semicolon-cells"] = "text"
    """`document` is one element of a batch or an Avro file, and `cells` a row of a CSV file."""
    key: bytes | None = None
    headers: dict[str, str] = {}
    source: str = ""
    received: datetime | None = None
    recorded_time: Any = None

    def data(self) -> bytes:
        if isinstance(self.value, bytes):
            return self.value
        try:
            return base64.b64decode(self.value) if self.encoding == "base64" else str.encode(self.value)
        except (TypeError, ValueError):
            raise Undecodable("The value of this quarantined message is damaged.") from None

    def raw(self) -> bytes:
        """Past the limit on a record, only the start is kept."""
        kept = self
        if isinstance(data := self.value, bytes):
            if len(data) > limits.RECORD_BYTES:
                return data[:_EXCERPT_BYTES]
            try:
                kept = msgspec.structs.replace(self, value=data.decode())
            except UnicodeDecodeError:
                kept = msgspec.structs.replace(self, encoding="base64")
        try:
            raw = msgspec.json.encode(kept)
        except (RecursionError, ValueError, OverflowError):
            return b""
        return raw if len(raw) <= limits.RECORD_BYTES else raw[:_EXCERPT_BYTES]


def original_in(data: bytes) -> Original | None:
    try:
        found = msgspec.json.decode(data, type=dict)
        return msgspec.convert(found, Original) if found.get("type") == "message" else None
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


@dataclass(slots=True)
class Message:
    body: Any
    headers: dict[str, str]
    """By name in lower case."""
    meta: dict[str, Any]
    key: Callable[[], Any]
    spelling: Spelling
    untyped: bool = False
    """The body is a row of cells."""
    cells: dict[str, Any] = field(default_factory=dict)
    """That row with its nulls, which the body leaves out."""
    untyped_rows: bool = False
    hidden: list[str] = field(default_factory=list)
    """Paths in the body that the producer has erased or masked."""
    unknown: dict[str, str] = field(default_factory=dict)
    """The parts of `meta` that cannot be told, each with why. That matters only to a field that reads one."""
    row: Any = None
    columns: dict[str, Any] | None = None
