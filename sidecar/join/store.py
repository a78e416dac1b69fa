"""What the engine needs of a store: values by key, and one ordered set of index entries."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec import Struct

from sidecar.join.values.layout import positions_of
from sidecar.rules.entities import Wait

FORMAT = 2
"""The version of keys, values and index entries, wherever they are stored.

A value of format 1 is read as it is, until it is next written. That format's index lacks the entities that have no
deadline, so it is built again.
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


def entries_of(key: bytes, value: bytes | None) -> list[bytes]:
    """The index entries of a stored value. No dictionary is needed to find them."""
    return [] if value is None else index_entries(key, *positions_of(key, value))
