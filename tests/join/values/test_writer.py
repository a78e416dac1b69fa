"""Values come back as they were written, whatever has become of their dictionaries, or else there is an error."""

import random
from datetime import timedelta

import pytest
from cramjam import lz4
from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.join.engine import Engine
from sidecar.join.store import entries_of
from sidecar.join.values import layout
from sidecar.join.values.reader import ValueReader
from sidecar.rules.ticks import NEVER
from tests.join.values.shop import RULES, START, Shop, orders

LATER = START + timedelta(hours=1)


@pytest.fixture
def shop():
    return Shop().send(orders(range(300)))


def mean_bytes(values):
    return sum(map(len, values)) / len(values)


def as_format_1(shop):
    expand = ValueReader(shop.store.get).expand
    values = ((key, value) for key, value in shop.store.values.items() if not key.startswith(b"z"))
    return {key: bytes(lz4.compress_block(expand(key, value))) for key, value in values}


def test_values_shrink_and_say_what_uncompressed_ones_say(shop):
    plain = Shop()
    plain.engine = Engine(RULES, plain.store, compresses=False)
    assert plain.send(orders(range(300))).entities() == shop.entities()
    last = [b"dorders\0order-%04d" % number for number in range(200, 300)]
    old = as_format_1(shop)
    assert mean_bytes(shop.store.get(last)) < 0.65 * mean_bytes([old[key] for key in last])
    assert shop.engine.entries == len(shop.store.values)


def test_a_dictionary_is_written_once_with_or_before_the_first_value_that_needs_it(shop):
    def new_model(number, record):
        return record | {"features": {f"a feature of the new model, {n:x}{n**9}": n for n in range(20)}}

    first = shop.entities()
    shop.send(orders(range(300, 1000), change=new_model), LATER)
    written, needed = [], set()
    for batch in shop.batches:
        for key, value in batch.changes.values.items():
            written.append(key)
            if dictionary := layout.dictionary_needed(value):
                assert dictionary in written
                needed.add((key[:1], dictionary))
    assert sum(kind == b"d" for kind, _ in needed) == 2
    assert all(written.count(dictionary) == 1 for _, dictionary in needed)
    assert first.items() <= shop.entities().items()


def test_after_a_restart_the_same_dictionary_is_used(shop):
    before = shop.stored(b"z")
    again = shop.restarted().send(orders([999]), LATER)
    assert layout.dictionary_needed(again.store.values[b"dorders\0order-0999"]) in before
    assert again.stored(b"z") == before


def test_the_index_is_rebuilt_from_the_values_in_any_order_with_no_dictionary(shop):
    by_case = orders([999], change=lambda _, one: one | {"decision_id": None} if one["type"] == "outcome" else one)
    shop.send(by_case, LATER).send([], LATER + timedelta(hours=1))
    assert max(state.deadline_position() for state in shop.entities().values()) >= NEVER
    values = random.Random(0).sample(list(shop.store.values.items()), len(shop.store.values))
    assert sorted(entry for key, value in values for entry in entries_of(key, value)) == shop.store.entries != []


@pytest.mark.parametrize("fault", ["missing", "one bit", "cut short", "swapped"])
def test_a_lost_or_damaged_dictionary_is_an_error_for_reading_and_for_writing(shop, fault):
    values = shop.store.values
    key = layout.dictionary_needed(values[b"dorders\0order-0299"])
    (other,) = (value for name, value in shop.stored(b"z#").items() if name != key)
    good = values[key]
    flipped = good[:-99] + bytes([good[-99] ^ 1]) + good[-98:]
    values[key] = {"missing": None, "one bit": flipped, "cut short": good[:-1], "swapped": other}[fault]
    for use in (shop.entities, lambda: shop.restarted().send(orders([999]), LATER)):
        with pytest.raises(SidecarError, match=r"state is damaged.*restore"):
            use()


@pytest.mark.parametrize("value", [b"", b"\0\0\1\x93", b"\0\0\1\x93\0\x90\xc4\2no", b"\x09\0\0\0not lz4"])
def test_a_damaged_value_is_an_error(value):
    with pytest.raises(SidecarError, match="state is damaged"):
        ValueReader(lambda keys: [None]).unpack(b"dorders\0x", value)


def test_values_of_format_1_are_read_and_the_first_sweep_makes_them_small(shop):
    shop.send(orders(range(300, 600)), LATER)
    old = as_format_1(shop)
    entities, shop.store.values = shop.entities(), dict(old)
    upgraded = shop.restarted()
    assert upgraded.entities() == entities
    assert sorted(entry for item in old.items() for entry in entries_of(*item)) == shop.store.entries
    upgraded.engine.adopt(replace(RULES, paths={"orders": replace(RULES.paths["orders"], version=1)}))
    while upgraded.engine.is_sweeping:
        upgraded.engine.sweep(100)
        upgraded.commit()
    decisions = upgraded.stored(b"d")
    assert not any(map(layout.is_format_1, decisions.values()))
    assert mean_bytes(decisions.values()) < 0.75 * mean_bytes([old[key] for key in decisions])
    after = upgraded.entities()
    assert all(after[key].recommendations == entities[key].recommendations != [] for key in decisions)
