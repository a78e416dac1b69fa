"""The paged index against a plain set."""

import random

import pytest

from sidecar.join.stores.paged_index import PagedIndex


class Pages(dict):
    def __init__(self, page_size):
        self.reads = 0
        self.index = PagedIndex(self.read, page_size)

    def read(self, names):
        self.reads += len(names)
        return [self.get(name) for name in names]

    def change(self, remove=(), add=()):
        writes = self.index.plan(remove, add)
        for name, page in writes.items():
            self.pop(name, None) if page is None else self.update({name: page})
        self.index.stored(writes)
        return writes


@pytest.mark.parametrize("page_size", [2, 3, 8, 64])
@pytest.mark.parametrize("seed", range(4))
def test_every_scan_agrees_with_a_sorted_set_and_nothing_outlasts_the_last_entry(page_size, seed):
    rng, pages, held = random.Random(seed), Pages(page_size), set()

    def entry():  # Short ones from few bytes, so that many are equal or start with each other.
        return bytes(rng.choices(b"\0\1a\x80\xff", k=rng.randrange(6)))

    for _ in range(100):
        ordered, count = sorted(held), rng.choice([0, 1, 5, 40, 300])
        start = rng.choice([0, rng.randrange(len(held) + 1)])
        remove = rng.choice([ordered[start : start + count], [entry() for _ in range(count)]])
        add = [entry() for _ in range(rng.choice([0, 1, 5, 40, 200]))] + remove[: rng.randrange(2)]
        if rng.random() < 0.1:
            pages.index.plan(add, remove)  # As when a save fails.
        pages.change(remove, add)
        held = held.difference(remove).union(add)
        ordered = sorted(held)
        for after, before in [(b"", b"\xff" * 6), *((entry(), entry()) for _ in range(4))]:
            limit = rng.choice([1, 7, 10_000])
            assert pages.index.scan(after, before, limit) == [one for one in ordered if after < one < before][:limit]
    pages.change(remove=held)
    assert pages == {}


def test_a_removed_entry_is_in_no_page_and_no_name():
    pages, entries = Pages(4), [b"<%03d>" % n for n in range(200)]
    pages.change(add=entries)
    pages.change(remove=entries[::2])
    stored = b"".join([*pages, *pages.values()])
    assert [entry for entry in entries if entry in stored] == entries[1::2]


def test_a_scan_or_a_change_touches_few_pages_however_many_entries_there_are_or_were():
    pages, entries = Pages(64), [b"t%06d" % n for n in range(100_000)]
    pages.change(add=entries)
    pages.change(remove=entries[:50_000])
    pages.reads = 0
    assert pages.index.scan(b"t", b"u", 100) == entries[50_000:50_100]
    assert len(pages.change(remove=[entries[70_001]])) == 1
    assert pages.reads < 12
