"""A message of a mapped input: as it is kept in quarantine, and as a mapping sees it."""

import base64
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct

from sidecar.parsing.cells import ValueParser
from sidecar.parsing.faults import Undecodable
from sidecar.rules import limits

FORMAT = 1


class BinaryHeader(Struct, frozen=True):
    """A header's value that is not UTF-8. It is kept as it came, and a record that reads it is refused.

    Replacing the bad bytes would turn different ids into the same one.
    """

    base64: bytes


HeaderValues = dict[str, str | BinaryHeader]
"""A message's headers, by name in lower case."""
NOT_UTF8 = "is not UTF-8 text: have the producer send it as text"


def header_value(value: bytes | str) -> str | BinaryHeader:
    if isinstance(value, str):  # The HTTP server and the command line give each bad byte as a surrogate.
        try:
            value = value.encode(errors="surrogateescape")
        except UnicodeEncodeError as error:
            value = error.object.encode(errors="surrogatepass")
    try:
        return value.decode()
    except UnicodeDecodeError:
        return BinaryHeader(value)


class Original(Struct, tag="message", omit_defaults=True, kw_only=True):
    """A message with all that a mapping may read of it, so that a redrive can send it through its input again."""

    format: int
    input: str
    value: Any = None
    encoding: Literal["text", "base64", "document", "cells", "semicolon-cells"] = "text"
    """`document` is one element of a batch or an Avro file, and `cells` a row of a CSV file."""
    key: bytes | None = None
    headers: HeaderValues = {}
    source: str = ""
    received: datetime | None = None
    recorded_time: Any = None
    untyped: tuple[str, ...] = ()
    """The top-level fields that are text with no type of their own, such as the names of partition folders."""

    @property
    def is_row(self) -> bool:
        return self.encoding in ("cells", "semicolon-cells")

    @property
    def is_decoded(self) -> bool:
        return self.is_row or self.encoding == "document"

    def data(self) -> bytes:
        if isinstance(self.value, bytes):
            return self.value
        try:
            return base64.b64decode(self.value) if self.encoding == "base64" else str.encode(self.value)
        except (TypeError, ValueError):
            raise Undecodable("The value of this quarantined message is damaged.") from None

    def raw(self) -> bytes:
        """The JSON that quarantine keeps. If it is over the limit on a record, only an excerpt is kept."""
        kept = self
        if isinstance(data := self.value, bytes):
            if len(data) > limits.RECORD_BYTES:
                return data[: limits.EXCERPT_BYTES]
            try:
                kept = msgspec.structs.replace(self, value=data.decode())
            except UnicodeDecodeError:
                kept = msgspec.structs.replace(self, encoding="base64")
        try:
            raw = msgspec.json.encode(kept)
        except (RecursionError, ValueError, OverflowError):
            return b""
        return raw if len(raw) <= limits.RECORD_BYTES else raw[: limits.EXCERPT_BYTES]


def original_in(data: bytes) -> Original | None:
    try:
        found = msgspec.json.decode(data, type=dict)
        return msgspec.convert(found, Original) if found.get("type") == "message" else None
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


@dataclass(slots=True)
class Message:
    """What the sources of a mapping, such as `body`, `header` and `row`, read from."""

    body: Any
    headers: HeaderValues
    meta: dict[str, Any]
    key: Callable[[], Any]
    parser: ValueParser
    untyped: bool = False
    """The body is a row of cells."""
    untyped_fields: tuple[str, ...] = ()
    """The top-level fields that are like cells, in a body that otherwise has types."""
    cells: dict[str, Any] = field(default_factory=dict)
    """The same row with its null cells, such as `NULL`, which `body` leaves out."""
    untyped_rows: bool = False
    """The rows of `each` come from CSV inside the message."""
    masked_paths: list[str] = field(default_factory=list)
    """Paths in the body that the producer has erased or masked."""
    unknown_meta: dict[str, str] = field(default_factory=dict)
    """The names in `meta` whose values cannot be known, each with the cause. A field that reads one is refused."""
    row: Any = None
    """The element of `each` that is being mapped."""
    parents: tuple[Any, ...] = ()
    """The rows that it is nested in, the outermost first."""
    searches: dict[object, tuple[Any, Any]] = field(default_factory=dict)
    """What each expression that rows share last searched, and the result."""
    table_row: dict[str, Any] | None = None
    """What `column` reads, if that is not the body."""
    columns: dict[str, list[Any]] | None = None
    """The body's values by folded name, once a `column` source has asked for them."""
    unwrapped: Any = None
    """What the input's system made of the message, for its own mappings to read."""

    def parent(self, up: int) -> Any:
        return self.parents[-up] if up <= len(self.parents) else None
