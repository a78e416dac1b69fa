"""What the engine needs of a store: values by key, and one ordered set of index entries."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import msgspec
from cramjam import lz4
from msgspec import Struct

from sidecar.rules.entities import KINDS, Wait

FORMAT = 2
"""The version of keys, values and index entries, wherever they are stored.

A value of format 1 is read as it is. Its index lacks the entities that have no deadline, so it is built again.
"""

DEADLINES = b"t"
"""The name of the queue that orders entities by their next deadline."""
_ZERO = 1 << 62
"""Added to a position, which may be negative, so that its bytes sort in numeric order."""


class Changes(Struct):
    """Changes that must be stored all together or not at all. A value of None deletes its key."""

    values: dict[bytes, bytes | None] = {}
    unindex: list[bytes] = []
    index: list[bytes] = []


class Position(NamedTuple):
    """How much of a partition's changelog a store holds."""

    offset: int
    """The store has every change before this offset of the changelog."""
    as_of_ms: int
    """The Unix time at which it last had every change."""


NO_POSITION = Position(0, 0)
"""For changes that are in no changelog, as in `replay` and the embedded mode."""


class Store(Protocol):
    def get(self, keys: Sequence[bytes]) -> list[bytes | None]: ...

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        """The first index entries that sort strictly between `after` and `before`."""

    def save(self, changes: Changes, position: Position = NO_POSITION) -> None:
        """Apply all of the changes or none. A store that is a copy of a changelog then stands at `position`."""


def index_entry(queue: bytes, position: int, key: bytes) -> bytes:
    return queue + (position + _ZERO).to_bytes(8) + key


def split_entry(queue: bytes, entry: bytes) -> tuple[int, bytes]:
    start = len(queue)
    return int.from_bytes(entry[start : start + 8]) - _ZERO, entry[start + 8 :]


def key_in_entry(queue: bytes, entry: bytes) -> bytes:
    return entry[len(queue) + 8 :]


def index_entries(key: bytes, wake: int, waits: tuple[Wait, ...]) -> list[bytes]:
    entries = [index_entry(queue, position, key) for queue, position in waits] if waits else []
    if wake:
        entries.append(index_entry(DEADLINES, wake, key))
    return entries


encode = msgspec.msgpack.Encoder().encode
DECODERS = {first_byte: msgspec.msgpack.Decoder(kind).decode for first_byte, kind in KINDS.items()}
"""The decoder of each kind of entity, by the first byte of its key."""


def compress(encoded: Iterable[bytes | None]) -> list[bytes | None]:
    """Compress encoded values for the store, each as one LZ4 block.

    Each call of LZ4 releases the GIL, which is costly in the midst of other work, so a batch's values are done
    together.
    """
    return [one and bytes(lz4.compress_block(one)) for one in encoded]


def expand(value: bytes) -> bytes:
    return bytes(lz4.decompress_block(value))


def unpack(key: bytes, value: bytes) -> Any:
    return DECODERS[key[0]](lz4.decompress_block(value))


def entries_of(key: bytes, value: bytes | None) -> list[bytes]:
    """The index entries of a stored value."""
    if value is None:
        return []
    entity = unpack(key, value)
    return index_entries(key, entity.deadline_position(), entity.waits)
