"""Puts records in recorded-time order, however many there are: sorted runs on disk, then a merge."""

import heapq
import struct
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sidecar.intake.native import UNTIMED
from sidecar.rules import admission
from sidecar.rules.messages import Item, Refusal
from sidecar.rules.rulebook import Rulebook
from sidecar.rules.ticks import EPOCH

_recorded = attrgetter("recorded")
_decode = msgspec.msgpack.Decoder(list[Item]).decode
_LENGTH = struct.Struct(">I")
_ITEM_OVERHEAD = 200
_BLOCK_BYTES = 32 << 10
_FILES_AT_ONCE = 100
_TOP_BYTES = 12 << 20
_FUTURE = timedelta(days=1)
_AT_THE_START = UNTIMED + timedelta(days=1)
_AT_THE_END = datetime.max.replace(tzinfo=UTC)


def timed(items: Iterable[Item], now: datetime | None = None) -> Iterator[Item]:
    """Give a line whose time is unreadable, or over a day past the present, the previous line's.

    The lines at the top of a file have none before them, and take the first time that follows. Another file's would
    depend on the order of the files. If none follows soon they are left `UNTIMED`.
    """
    latest = (now or datetime.now(UTC)) + _FUTURE
    for _, lines in groupby(items, attrgetter("origin.source")):
        previous, size = UNTIMED, 0
        top: list[Item] = []
        for item in lines:
            if item.recorded is UNTIMED or item.recorded > latest:
                item.recorded, item.undated = previous, True
            previous = item.recorded
            if previous is UNTIMED and (size := size + len(item.raw) + _ITEM_OVERHEAD) < _TOP_BYTES:
                top.append(item)
                continue
            for early in top:
                early.recorded = previous
                yield early
            top.clear()
            yield item
        yield from top


def with_notices(items: Iterable[Item], rules: Rulebook) -> Iterator[Item]:
    """Send a notice of each undated refusal to the very start, so that it reaches its decision whenever that is.

    At the time that the line has borrowed, the decision could be months away, or already forgotten with a false value.
    """
    for item in items:
        if item.undated and (refusal := item if type(item) is Refusal else admission.objection(rules, item)):
            yield replace(refusal, recorded=_AT_THE_START, is_notice=True)
        yield item


class Sorter:
    """A stable sort, so that ties stay in the order of file and line."""

    def __init__(self, scratch: Path, run_bytes: int = 12 << 20) -> None:
        self._scratch, self._run_bytes = scratch, run_bytes
        self._chains: list[Path] = []
        self._files = 0
        self._end = UNTIMED
        self._items: list[Item] = []
        self._bytes = 0
        self.count = 0
        self.last: datetime | None = None

    def extend(self, items: Iterable[Item]) -> None:
        for item in items:
            if item.recorded is UNTIMED:
                item.recorded = _AT_THE_END
            self._items.append(item)
            self._bytes += len(item.raw) + _ITEM_OVERHEAD
            if self._bytes >= self._run_bytes:
                self._spill()

    def finish(self, untimed: datetime | None = None) -> Iterator[Item]:
        """Lines with no time get the last time there is, else `untimed`."""
        items = self._sort_run()
        while len(self._chains) > _FILES_AT_ONCE:
            some, self._chains = self._chains[:_FILES_AT_ONCE], self._chains[_FILES_AT_ONCE:]
            self._chains.insert(0, self._new_file())
            _append(self._chains[0], heapq.merge(*map(_read, some), key=_recorded))
        merged = heapq.merge(*map(_read, self._chains), items, key=_recorded)
        return _dated(merged, self.last or untimed or EPOCH)

    def _sort_run(self) -> list[Item]:
        items, self._items, self._bytes = self._items, [], 0
        items.sort(key=_recorded)
        self.count += len(items)
        if last := next(
            (item.recorded for item in reversed(items) if _AT_THE_START < item.recorded < _AT_THE_END), None
        ):
            self.last = max(last, self.last or last)
        return items

    def _spill(self) -> None:
        items = self._sort_run()
        if not self._chains or items[0].recorded < self._end:  # Sorted input needs no merge.
            self._chains.append(self._new_file())
        _append(self._chains[-1], items)
        self._end = items[-1].recorded

    def _new_file(self) -> Path:
        self._files += 1
        return self._scratch / f"run-{self._files}"


def _dated(items: Iterator[Item], last: datetime) -> Iterator[Item]:
    for item in items:
        if item.recorded > last:
            item.recorded = last
        yield item


def _append(file: Path, items: Iterable[Item]) -> None:
    with file.open("ab") as stream:
        block: list[Item] = []
        size = 0
        for item in chain(items, [None]):
            if item is not None:
                block.append(item)
                size += len(item.raw) + _ITEM_OVERHEAD
            if item is None or size >= _BLOCK_BYTES:
                data = msgspec.msgpack.encode(block)
                stream.write(_LENGTH.pack(len(data)) + data)
                block, size = [], 0


def _read(file: Path) -> Iterator[Item]:
    with file.open("rb") as stream:
        while head := stream.read(_LENGTH.size):
            yield from _decode(stream.read(_LENGTH.unpack(head)[0]))
    file.unlink()
