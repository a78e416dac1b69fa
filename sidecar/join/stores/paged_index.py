"""An ordered set of index entries, packed into pages that are stored by name like any other value.

It is a B+ tree. A page is a sorted list, and is named after its level and its first item. Level 0 holds the entries.
Each higher level holds the first items of the pages below it, and the root holds those of the highest level:

    root                [a, m]
    level 1       [a, f]      [m, t]
    level 0   [a b c] [f g] [m p] [t x]

A sorted set of the server's own would take about 110 more bytes for each entry in Redis. In Kvrocks, each scan of one
would step over every entry that has been deleted since the last compaction, and deadlines are deleted from the front.

Pages are never merged, since time empties each of them in the end. No page or name keeps a trace of a removed entry.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise

import msgspec

ROOT = b"\1"
"""The name of the root, with which the name of every other page starts."""
_CACHED_PAGES = 128

Page = list[bytes]
Writes = dict[bytes, bytes | None]
"""Encoded pages by name. None deletes one."""

_encode = msgspec.msgpack.Encoder().encode
_decode_page = msgspec.msgpack.Decoder(Page).decode
_decode_root = msgspec.msgpack.Decoder(tuple[int, Page]).decode


class PagedIndex:
    """Pages above level 0 are cached, so nobody else may change the stored ones while this is in use."""

    def __init__(self, get: Callable[[Sequence[bytes]], list[bytes | None]], page_size: int = 64) -> None:
        self._get, self._page_size = get, page_size
        self._cache: Writes = {}

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        """The first entries that sort strictly between `after` and `before`."""

        def covering(page: Page) -> Page:
            return page[_owner(page, after) : bisect_left(page, before)]

        def descend(level: int, firsts: Iterable[bytes]) -> Iterator[bytes]:
            for first in firsts:
                yield from covering(self._pages(level, [first])[0])

        height, root = self._root()
        firsts = iter(covering(root))
        for level in reversed(range(1, height)):
            firsts = descend(level, firsts)
        found: list[bytes] = []
        while len(found) < limit and (some := list(islice(firsts, 2 + 2 * (limit - len(found)) // self._page_size))):
            for page in self._pages(0, some):
                found += page[bisect_right(page, after) : bisect_left(page, before)]
        return found[:limit]

    def plan(self, remove: Iterable[bytes], add: Iterable[bytes]) -> Writes:
        """The writes that remove some entries and then add others. Call `stored` once they have all been made."""
        added = set(add)
        if not (changed := added.union(remove)):
            return {}
        height, old_root = self._root()
        writes: Writes = {}
        for level, pages in enumerate(self._pages_over(sorted(changed), height, old_root)):
            changed, added = self._rewrite(level, pages, changed, added, writes)
        root = sorted([item for item in old_root if item not in changed] + list(added))
        if root != old_root:
            while root and (height == 0 or len(root) > self._page_size):
                height, root = height + 1, self._split(height, root, writes)
            writes[ROOT] = _encode((height, root)) if root else None
        return writes

    def stored(self, writes: Writes) -> None:
        for name in writes.keys() & self._cache.keys():
            if writes[name] is None:
                del self._cache[name]
            else:
                self._cache[name] = writes[name]

    def _pages_over(self, entries: list[bytes], height: int, root: Page) -> list[dict[bytes, Page]]:
        """For each level from 0 up, the pages under which these sorted entries belong, by first item."""
        levels, firsts = [], root
        for level in reversed(range(height)):
            owners = [first for first, _ in _by_page(firsts, entries)]
            levels.append(dict(zip(owners, self._pages(level, owners), strict=True)))
            firsts = list(chain.from_iterable(levels[-1].values()))
        return levels[::-1]

    def _rewrite(
        self, level: int, pages: dict[bytes, Page], changed: set[bytes], added: set[bytes], writes: Writes
    ) -> tuple[set[bytes], set[bytes]]:
        """Of the `changed` items, keep only the `added` ones. Return the same two sets for the level above."""
        old_firsts, new_firsts = set[bytes](), set[bytes]()
        for first, items in _by_page(list(pages), sorted(changed)):
            page = [item for item in pages[first] if item not in changed] + [item for item in items if item in added]
            page.sort()
            if page != pages[first]:
                writes[_name(level, first)] = None
                old_firsts.add(first)
                new_firsts.update(self._split(level, page, writes))
        return old_firsts ^ new_firsts, new_firsts - old_firsts

    def _split(self, level: int, items: list[bytes], writes: Writes) -> list[bytes]:
        """Write the items as the fewest pages of equal length, and return the first item of each."""
        count = -(-len(items) // self._page_size)
        starts = [number * len(items) // count for number in range(count)]
        for start, end in pairwise([*starts, len(items)]):
            writes[_name(level, items[start])] = _encode(items[start:end])
        return [items[start] for start in starts]

    def _root(self) -> tuple[int, Page]:
        """The number of levels, and the first items of the pages of the highest."""
        (value,) = self._cached([ROOT])
        return _decode_root(value) if value else (0, [])

    def _pages(self, level: int, firsts: list[bytes]) -> list[Page]:
        names = [_name(level, first) for first in firsts]
        return [_decode_page(value or b"") for value in (self._cached(names) if level else self._get(names))]

    def _cached(self, names: list[bytes]) -> list[bytes | None]:
        cache = self._cache
        if missing := [name for name in names if cache.get(name) is None]:
            cache.update(zip(missing, self._get(missing), strict=True))
        values = [cache[name] for name in names]
        if len(cache) > _CACHED_PAGES:
            cache.clear()
        return values


def _name(level: int, first: bytes) -> bytes:
    return b"%b%c%b" % (ROOT, level, first)


def _owner(firsts: list[bytes], item: bytes) -> int:
    """Which of the pages with these first items the item belongs in. One below them all goes in the first."""
    return max(bisect_right(firsts, item) - 1, 0)


def _by_page(firsts: list[bytes], items: list[bytes]) -> Iterator[tuple[bytes, list[bytes]]]:
    """Group sorted items by the page that they belong in."""
    start = 0
    while start < len(items):
        owner = _owner(firsts, items[start])
        end = bisect_left(items, firsts[owner + 1], start) if owner + 1 < len(firsts) else len(items)
        yield firsts[owner], items[start:end]
        start = end
