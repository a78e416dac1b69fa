"""What the recorded values take in each store, and for how long.

The overheads here are the only sizes that are not measured on the sample. The tests check them against real servers.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from sidecar.join.store import entries_of
from sidecar.join.values import layout
from sidecar.join.values.writer import SAMPLE_VALUES, ValueWriter
from sidecar.operate.size.recording import Recording
from sidecar.rules.entities import CASE, DECISION, names_in

_NAME_BYTES = 14
"""The store names a longer key by a hash."""
_REDIS_FIELD_BYTES = 48
"""A field's node in the hash table, and its share of the table's slots."""
_REDIS_INDEX_BYTES = 7
"""An index entry's share of its page, besides its own length."""
_KVROCKS_FIELD_BYTES, _KVROCKS_BLOCK_SHARE = 10, 0.02
"""RocksDB adds a sequence number and a filter's bits to each field, and an index entry and a trailer to each block."""
_KVROCKS_INDEX_BYTES = 8
"""Its position. The names in keys and index entries repeat, so Kvrocks compresses them away."""
_KAFKA_RECORD_BYTES = 8


class Footprint(NamedTuple):
    """Bytes, or bytes multiplied by seconds."""

    redis: float = 0
    kvrocks: float = 0
    changelog: float = 0
    """In the compacted topic."""
    decisions: float = 0
    """Not bytes, but how many decisions take them."""

    def plus(self, other: "Footprint", times: float = 1) -> "Footprint":
        return Footprint(*(own + added * times for own, added in zip(self, other, strict=True)))


def footprint(key: bytes, value: bytes) -> Footprint:
    """What one stored value takes, with its key and its index entries."""
    entries, own_id, name = entries_of(key, value), key.partition(b"\0")[2], key[:_NAME_BYTES]
    redis = _REDIS_FIELD_BYTES + _allocated(name) + _allocated(value)
    redis += sum(len(entry) + _REDIS_INDEX_BYTES for entry in entries)
    kvrocks: float = _KVROCKS_FIELD_BYTES + len(name) + len(value) + len(entries) * (len(own_id) + _KVROCKS_INDEX_BYTES)
    kvrocks *= 1 + _KVROCKS_BLOCK_SHARE
    return Footprint(redis, kvrocks, _KAFKA_RECORD_BYTES + len(own_id) + len(value), key[0] == DECISION)


def _allocated(text: bytes) -> int:
    """Redis adds a header to a string, and its allocator has four sizes of block for each doubling."""
    size = len(text) + (2 if len(text) < 32 else 4 if len(text) < 256 else 6)
    step = max(16, 1 << max(0, (size - 1).bit_length() - 3))
    return -(-size // step) * step


@dataclass
class PathState:
    """The sums over a path's decisions and cases in the sample."""

    passing: Footprint = field(default_factory=Footprint)
    """Bytes multiplied by seconds, from each one's first write to its last."""
    staying: Footprint = field(default_factory=Footprint)
    """The bytes that are never deleted."""
    has_dictionaries: bool = True


def measure_state(recording: Recording, paths: Iterable[str]) -> dict[str, PathState]:
    """Compress the recorded values as a worker that has run for a while would, and record them as the changelog."""
    dictionaries: dict[bytes, bytes | None] = {}
    writer, states = ValueWriter(lambda keys: list(map(dictionaries.get, keys))), defaultdict[str, PathState](PathState)

    def pack(values: Sequence[tuple[bytes, bytes]]) -> dict[bytes, bytes | None]:
        packed = writer.pack((key, layout.envelope_of(one).body, layout.positions_of(key, one)) for key, one in values)
        dictionaries.update((key, packed[key]) for key in packed.keys() - dict(values).keys())
        return packed

    for path in paths:
        for group in (b"%c%b" % (kind, path.encode()) for kind in (DECISION, CASE)):
            pack(recording.some_values(group, 5 * SAMPLE_VALUES))
            states[path].has_dictionaries &= group[0] == CASE or layout.choice_key(group) in dictionaries
    for key, writes in groupby(recording.writes(), itemgetter(1)):
        state, held, since_s = states[names_in(key)[0]], Footprint(), 0.0
        for time_s, _, value in writes:
            stored = value and pack([(key, value)])[key]
            recording.add_messages([("changelog", key, stored)])
            state.passing = state.passing.plus(held, time_s - since_s)
            held, since_s = footprint(key, stored) if stored else Footprint(), time_s
        state.staying = state.staying.plus(held)
    return states
