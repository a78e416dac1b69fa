"""One contract for every store, and what only Redis must notice."""

import random

import pytest
import redis

from sidecar.errors import SidecarError
from sidecar.join.store import Changes
from sidecar.join.stores.redis import Position, RedisStore, StaleCopy
from sidecar.join.stores.sqlite import SqliteStore, peek
from sidecar.rules.limits import WRITTEN_BYTES
from tests.join.cluster import MemoryStore
from tests.services.redis import Kvrocks, Valkey

SERVERS = [pytest.param(name, marks=pytest.mark.server) for name in ("redis", "valkey", "kvrocks")]


@pytest.fixture(scope="module")
def valkey_server(tmp_path_factory):
    with Valkey(tmp_path_factory.mktemp("valkey")) as server:
        yield server


@pytest.fixture(scope="module")
def kvrocks_server(tmp_path_factory):
    with Kvrocks(tmp_path_factory.mktemp("kvrocks")) as server:
        yield server


@pytest.fixture(params=SERVERS)
def client(request):
    return redis.Redis.from_url(request.getfixturevalue(f"{request.param}_server").url)


@pytest.fixture(params=["memory", "sqlite", *SERVERS])
def store(request, tmp_path, prefix):
    if request.param in ("memory", "sqlite"):
        return MemoryStore() if request.param == "memory" else SqliteStore(tmp_path / "s.sqlite", durable=True)
    server = request.getfixturevalue(f"{request.param}_server")
    return RedisStore(redis.Redis.from_url(server.url), prefix, "ledger", 0)


def test_values_come_back_in_the_order_asked_for_and_can_be_deleted(store):
    values = {b"d\0%d" % n: b"\xff%d" % n for n in range(9001)}
    store.save(Changes(values))
    store.save(Changes({b"d\0" + b"7": None, b"d\0" + b"8": b"new"}))
    wanted = [*reversed(values), b"absent"]
    values |= {b"d\0" + b"7": None, b"d\0" + b"8": b"new"}
    assert store.get(wanted) == [values.get(key) for key in wanted]


def test_long_keys_that_differ_only_at_their_ends_are_kept_apart(store):
    values = {b"d" + b"x" * length + end: b"%d" % length + end for length in (11, 12, 13, 2000) for end in (b"a", b"b")}
    store.save(Changes(values))
    assert store.get(list(values)) == list(values.values())


def test_a_scan_is_in_byte_order_and_leaves_out_both_ends(store):
    store.save(Changes(index=[b"t\xfe", b"t\x00", b"t", b"t\x80", b"u", b"t\x01\x00", b"s"]))
    store.save(Changes(unindex=[b"t\x80", b"t\x00"], index=[b"t\x00"]))
    assert store.scan(b"t", b"u", 10) == [b"t\x00", b"t\x01\x00", b"t\xfe"]
    assert store.scan(b"t\x00", b"u", 1) == [b"t\x01\x00"]


@pytest.mark.parametrize("count", [499, 500, 501, 1000, 2001])
def test_a_save_of_any_size_keeps_every_byte_of_every_value_and_entry(store, count):
    rng = random.Random(count)
    values = {b"d%d" % n: rng.randbytes(rng.choice([1, 127, 128, 255, 256, 700])) for n in range(count)}
    values[b"large"] = rng.randbytes(70_000)
    entries = [b"t" + rng.randbytes(8 + n % 5) for n in range(2 * count)]
    store.save(Changes(values, index=entries))
    gone = dict.fromkeys(list(values)[1:count])
    store.save(Changes(gone, unindex=entries[:count]))
    assert store.get(list(values)) == list((values | gone).values())
    assert store.scan(b"t", b"u", 10_000) == sorted(entries[count:])


def test_a_save_larger_than_any_batch_is_taken(store):
    values = {b"d%d" % n: random.Random(n).randbytes(WRITTEN_BYTES) for n in range(3)}
    store.save(Changes(values))
    assert store.get(list(values)) == list(values.values())


def test_a_peek_sees_what_a_running_sqlite_store_has_saved(tmp_path):
    store = SqliteStore(file := tmp_path / "a b?.sqlite", durable=True)
    store.save(Changes({b"k": b"1"}))
    assert peek(file, [b"absent", b"k"]) == [None, b"1"]
    store.save(Changes({b"k": b"2"}))
    assert peek(file, [b"k"]) == [b"2"]


def test_a_peek_at_a_missing_file_says_so_and_creates_nothing(tmp_path):
    with pytest.raises(SidecarError, match="cannot read the state in"):
        peek(tmp_path / "s.sqlite", [b"k"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("harm", ["emptied", "another writer"])
def test_a_copy_that_changed_behind_its_owner_is_neither_read_nor_written(client, prefix, harm):
    mine, other = (RedisStore(client, prefix, "ledger", 0) for _ in range(2))
    mine.save(Changes({b"k": b"1"}, index=[b"t1"]), Position(5, 0))
    assert mine.scan(b"t", b"u", 1) == [b"t1"]
    assert other.open() == Position(5, 0)
    other.clear() if harm == "emptied" else other.save(Changes({b"k": b"2"}), Position(9, 0))
    for use in (
        lambda: mine.get([b"k"]),
        lambda: mine.scan(b"t", b"u", 1),
        lambda: mine.save(Changes(), Position(6, 0)),
    ):
        with pytest.raises(StaleCopy):
            use()


@pytest.mark.parametrize("client", SERVERS[:2], indirect=True)  # Kvrocks has no ACLs.
def test_a_save_that_fails_half_way_leaves_no_position(client, prefix):
    client.execute_command("ACL", "SETUSER", prefix, "on", "nopass", "~*", "+@all", "-hdel")
    port = client.get_connection_kwargs()["port"]
    store = RedisStore(redis.Redis("127.0.0.1", port, username=prefix, password="any"), prefix, "ledger", 0)
    store.save(Changes({b"k": b"1"}), Position(5, 0))
    with pytest.raises(redis.ResponseError):
        store.save(Changes({b"k": None}), Position(6, 0))
    assert store.open() is None


def test_a_copy_that_is_opened_again_has_the_index_that_another_owner_left(client, prefix):
    mine, other = (RedisStore(client, prefix, "ledger", 0) for _ in range(2))
    mine.save(Changes(index=[b"t2"]), Position(5, 0))
    assert mine.scan(b"t", b"u", 9) == [b"t2"]
    other.open()
    other.save(Changes(index=[b"t1"], unindex=[b"t2"]), Position(6, 0))
    mine.open()
    assert mine.scan(b"t", b"u", 9) == [b"t1"]


def test_a_copy_of_format_1_can_be_peeked_at_and_clearing_it_leaves_none_of_its_keys(client, prefix):
    state, queues = (f"{prefix}:{{ledger:0}}:{name}" for name in ("state", "queues"))
    key = b"dsupport\0a-long-decision-id"
    client.hset(state, mapping={b"\0position": b"1 5 0", key: b"old"})
    client.zadd(queues, {b"t1": 0})
    store = RedisStore(client, prefix, "ledger", 0)
    assert store.open() is None and store.peek(key) == b"old"
    store.clear()
    assert client.exists(state, queues) == 0
    store.save(Changes({key: b"new"}))
    assert store.peek(key) == b"new"
