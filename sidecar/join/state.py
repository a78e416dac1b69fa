"""A write-back cache of entities over a store. They are read in bulk, changed in place, and saved together."""

from collections.abc import Iterable
from heapq import heappop, heappush
from typing import Any, TypeVar

from sidecar.join.store import DEADLINES, Changes, Store, index_entries, index_entry, split_entry
from sidecar.join.values.layout import DECODERS, Positions, encode
from sidecar.join.values.reader import ValueReader
from sidecar.join.values.writer import ValueWriter
from sidecar.rules.entities import CASE, DECISION, Entity
from sidecar.rules.limits import WRITTEN_BYTES
from sidecar.rules.ticks import NEVER, PER_SECOND

E = TypeVar("E", bound=Entity)
_SMALLEST_PAGE, _LARGEST_PAGE = 50, 1000
_SOON = 2 * PER_SECOND
_ENTRY_BYTES = 160
"""An estimate of the memory that a key and its slot in the cache take."""
_LARGE_BYTES = 8 << 10
_PREFETCH_BYTES = 8 << 20
"""How much one batch may prefetch, measured after decompression."""
_FETCH_BYTES = 32 << 20
"""How much one call of the store may return."""
_SURPLUS_BYTES = 3 << 20
"""If a batch overfills the cache by more than this, the whole cache is emptied."""
_NOT_CLOSED = (None, None)
_NOWHERE: Positions = (0, ())


def _move(changes: Changes, key: bytes, before: Positions, after: Positions) -> None:
    """Change only those of an entity's index entries that differ."""
    (old_deadline, old_waits), (deadline, waits) = before, after
    if deadline != old_deadline:
        if old_deadline:
            changes.unindex.append(index_entry(DEADLINES, old_deadline, key))
        if deadline:
            changes.index.append(index_entry(DEADLINES, deadline, key))
    if waits != old_waits:
        for queue, position in old_waits:
            changes.unindex.append(index_entry(queue, position, key))
        for queue, position in waits:
            changes.index.append(index_entry(queue, position, key))


class _Queue:
    """The front of one queue of the index: entries read from the store, and those added since the last batch."""

    __slots__ = ("cursor", "heap", "page", "popped", "unread")

    def __init__(self, name: bytes) -> None:
        self.heap: list[tuple[int, bytes]] = []
        self.cursor = name
        self.unread = -NEVER
        """Every stored entry before this position is in the heap. Later ones may still have to be read."""
        self.page = _LARGEST_PAGE
        """How many entries to read next. What a batch reads and does not pop is read again by the next."""
        self.popped = 0


class State:
    """An entity is *open*, as an object, only while it is being worked on, since encoded it takes far less memory."""

    def __init__(self, store: Store, cache_bytes: int, *, compresses: bool = True) -> None:
        self._store, self._cache_bytes = store, cache_bytes
        self._reader, self._writer = ValueReader(store.get), ValueWriter(store.get, compresses=compresses)
        self._open: dict[bytes, Any] = {}
        self._recent: dict[bytes, bytes | None] = {}
        """Encoded values that were used lately. An open entity may have changed since its value was put here."""
        self._older: dict[bytes, bytes | None] = {}
        """The previous generation of `_recent`, which is replaced each time that it fills half of the cache."""
        self._recent_bytes = 0
        self._stored: dict[bytes, Positions | None] = {}
        """For each entity being changed: its deadline and waits in the store, or None if it is not in the store."""
        self._closed: dict[bytes, tuple[bytes | None, Positions | None]] = {}
        """For each changed entity: its value, and its deadline and waits, as of when it was last encoded."""
        self._deadlines = _Queue(DEADLINES)
        self._queues = {DEADLINES: self._deadlines}
        self._prefetched_bytes = 0
        self._oversized: set[bytes] = set()
        self.entries = 0
        self.decoded_bytes = 0
        """The size of the decisions and cases that this batch has opened."""
        self.largest_bytes = 0
        """The size of the largest value so far. A store cannot say how large a value is without sending it."""
        self.assumed_bytes = 0
        """The size to assume for a value while the store may have some that `largest_bytes` has not seen."""

    @property
    def unsaved(self) -> int:
        return len(self._stored)

    def count_within(self, size: int) -> int:
        """How many values are sure to fit in `size` bytes, but at least one."""
        return max(1, size // max(self.largest_bytes, self.assumed_bytes, 1))

    def prefetch(self, keys: Iterable[bytes]) -> None:
        """Load these keys into the cache, in order, until the batch has used its allowance for prefetching."""
        recent, older = self._recent, self._older
        missing = {key: None for key in keys if key not in recent and key not in older}
        if not missing or self._prefetched_bytes > _PREFETCH_BYTES:
            return
        wanted, step = list(missing), self.count_within(_FETCH_BYTES)
        for start in range(0, len(wanted), step):
            some = wanted[start : start + step]
            for key, stored in zip(some, self._store.get(some), strict=True):
                if stored is None:
                    recent[key] = None
                    self._recent_bytes += _ENTRY_BYTES
                elif value := self._remember(key, stored):
                    self._prefetched_bytes += len(value)
                    if self._prefetched_bytes > _PREFETCH_BYTES:
                        return

    def _remember(self, key: bytes, stored: bytes | None) -> bytes | None:
        value = self._recent[key] = stored and self._reader.expand(key, stored)
        self._recent_bytes += _ENTRY_BYTES + len(value) if value else _ENTRY_BYTES
        return value

    def read(self, key: bytes) -> Any:
        if key in self._open:
            return self._open[key]
        if key in self._recent:
            value = self._recent[key]
        elif key in self._older:
            value = self._older[key]
        else:
            value = self._remember(key, self._store.get([key])[0])
        if value and key not in self._stored and key[0] in (DECISION, CASE):
            self.decoded_bytes += len(value)
        entity = self._open[key] = None if value is None else DECODERS[key[0]](value)
        return entity

    def change(self, key: bytes, kind: type[E]) -> E:
        """Open the entity for a change, creating it if need be. Call `changed` or `delete` afterwards."""
        entity: E | None = self._open.get(key) or self.read(key)
        if key not in self._stored:
            self._stored[key] = None if entity is None else (entity.deadline_position(), entity.waits)
        if entity is None:
            entity = self._open[key] = kind()
        return entity

    def changed(self, key: bytes, entity: Entity) -> None:
        """Queue the entity under its deadline and waits. Its earlier positions are skipped when `pop` meets them."""
        if entity.wake:
            heappush(self._deadlines.heap, (entity.wake, key))
        for name, position in entity.waits:
            heappush(self._queue(name).heap, (position, key))

    def delete(self, key: bytes) -> None:
        self._open[key] = None

    def release(self, key: bytes) -> None:
        """Encode a changed entity and close it. The caller must not use the object again.

        Encoding is cheapest while the entity is still in the CPU's cache. A large entity that comes up again in the
        same batch stays open, or a busy id would be encoded once for each of its records.
        """
        if key in self._stored and key in self._open:
            value, _ = self._closed.get(key, _NOT_CLOSED)
            if value is None or len(value) < _LARGE_BYTES:
                self._close(key)

    def _close(self, key: bytes) -> None:
        if (entity := self._open.pop(key)) is None:
            self._recent[key], self._closed[key] = None, (None, None)
            self._recent_bytes += _ENTRY_BYTES
        else:
            self._recent[key] = value = encode(entity)
            self._closed[key] = (value, (entity.deadline_position(), entity.waits))
            self._recent_bytes += _ENTRY_BYTES + (size := len(value))
            if size > self.largest_bytes:
                self.largest_bytes = size
            if size > WRITTEN_BYTES:
                self._oversized.add(key)

    def oversized(self) -> list[bytes]:
        """Encode all that has changed. Return the keys of what has come out too large to write since the last call."""
        for key in self._open.keys() & self._stored.keys():
            self._close(key)
        keys, self._oversized = self._oversized, set()
        closed = ((key, self._closed[key]) for key in keys)
        return sorted(key for key, (value, _) in closed if value and len(value) > WRITTEN_BYTES)

    def is_due(self, tick: int) -> bool:
        """Whether `pop` may find a deadline at or before `tick`."""
        queue = self._deadlines
        return queue.unread <= tick or bool(queue.heap and queue.heap[0][0] <= tick)

    def pop(self, name: bytes, up_to: int) -> tuple[int, bytes] | None:
        """Remove the first entity from a queue if its position is at most `up_to`, and return its position and key."""
        queue = self._queue(name)
        heap = queue.heap
        while True:
            if queue.unread <= up_to and (not heap or queue.unread < heap[0][0]):
                self._read_page(name, queue, up_to)
            elif heap and heap[0][0] <= up_to:
                position, key = first = heappop(heap)
                entity = self.read(key)
                if entity is not None and (
                    entity.wake == position if name is DEADLINES else (name, position) in entity.waits
                ):
                    queue.popped += 1
                    return first
            else:
                return None

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        """The first index entries strictly between `after` and `before`, unsaved ones included. Some may be stale."""
        entries = set(self._store.scan(after, before, limit))
        for key, stored in self._stored.items():
            entity = self._open.get(key)
            _, positions = self._closed.get(key, _NOT_CLOSED)
            if entity:
                positions = entity.deadline_position(), entity.waits
            if positions and positions != stored:
                entries.update(entry for entry in index_entries(key, *positions) if after < entry < before)
        return sorted(entries)[:limit]

    def _queue(self, name: bytes) -> _Queue:
        return self._queues.get(name) or self._queues.setdefault(name, _Queue(name))

    def _read_page(self, name: bytes, queue: _Queue, up_to: int) -> None:
        entries = self._store.scan(queue.cursor, name + b"\xff", queue.page)
        page = [split_entry(name, entry) for entry in entries]
        for item in page:
            heappush(queue.heap, item)
        if len(page) < queue.page:
            queue.unread = NEVER + 1
        else:
            # The next page may begin at the same position at which this one ends.
            queue.cursor, queue.unread = entries[-1], page[-1][0]
        queue.page = min(4 * queue.page, _LARGEST_PAGE)
        # Also prefetch the entities that are due soon after `up_to`, since they will be wanted next.
        if page and page[0][0] <= up_to:
            self.prefetch(key for position, key in page if position <= up_to + _SOON)

    def drain(self) -> Changes:
        """Return what has changed. It must be saved to the store before this state is used again."""
        for key in self._open.keys() & self._stored.keys():
            self._close(key)
        changes, written, closed = Changes(), [], self._closed
        for key, stored in self._stored.items():
            value, positions = closed[key]
            if value or stored:
                written.append((key, value, positions))
            if positions != stored:
                _move(changes, key, stored or _NOWHERE, positions or _NOWHERE)
                self.entries += (stored is None) - (positions is None)
        changes.values = self._writer.pack(written)
        self.entries += self._writer.keys_added
        self._open, self._stored, self._closed = {}, {}, {}
        self.decoded_bytes = self._prefetched_bytes = 0
        self._trim()
        return changes

    def _trim(self) -> None:
        for name, queue in list(self._queues.items()):
            # Records may name any number of policies, so their queues are not kept between batches.
            if name.startswith(b"p"):
                del self._queues[name]
            elif queue.heap:
                queue.unread, queue.cursor, queue.heap = min(queue.unread, queue.heap[0][0]), name, []
                queue.page, queue.popped = min(_SMALLEST_PAGE + queue.popped, _LARGEST_PAGE), 0
        if self._recent_bytes > self._cache_bytes + _SURPLUS_BYTES:
            self._older, self._recent, self._recent_bytes = {}, {}, 0
        elif self._recent_bytes > self._cache_bytes // 2:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
