"""Brings a partition's copy in Redis up to the end of its changelog."""

import time
from collections.abc import Callable

from sidecar.join.store import Changes, entries_of
from sidecar.join.stores.redis import Position, RedisStore
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import TOMBSTONE_MS
from sidecar.runtime.live import checkpoint

_KEYS_AT_ONCE = 5000
_BYTES_AT_ONCE = 8 << 20


def restore(store: RedisStore, reader: TopicReader, topic: str, partition: int, alive: Callable[[], object]) -> int:
    """Call it once the former owner has been fenced. Return how many changes the copy lacked."""
    now_ms = time.time_ns() // 1_000_000
    position = store.open()
    # Past the tombstones' life, compaction may have dropped a deletion that the copy never saw.
    if position is None or now_ms - position.as_of_ms > TOMBSTONE_MS // 2:
        store.clear()
        position = None
    as_of_ms = position.as_of_ms if position else now_ms
    values: dict[bytes, bytes | None] = {}
    count = size = 0
    for message in reader.read(topic, {partition: position.offset} if position else None, [partition], alive):
        key, value = message.key() or b"", message.value()
        if key == checkpoint.KEY:
            checkpoint.decode_checkpoint(value, 0)  # Refuses a newer format.
        values[key] = value
        count, size = count + 1, size + len(message)
        if len(values) >= _KEYS_AT_ONCE or size >= _BYTES_AT_ONCE:
            _save(store, values, Position((message.offset() or 0) + 1, as_of_ms))
            values, size = {}, 0
    if position and position.offset > reader.ends[partition]:  # The copy is of changes that Kafka no longer has.
        store.clear()
        return restore(store, reader, topic, partition, alive)
    _save(store, values, Position(reader.ends[partition], now_ms))
    return count


def _save(store: RedisStore, values: dict[bytes, bytes | None], position: Position) -> None:
    changes = Changes(values)
    keys = [key for key in values if key != checkpoint.KEY]
    for key, old in zip(keys, store.get(keys), strict=True):
        changes.unindex += entries_of(key, old)
        changes.index += entries_of(key, values[key])
    store.save(changes, position)
