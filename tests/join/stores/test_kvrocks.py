"""What the sidecar relies on in Kvrocks, with the shipped configuration."""

import random
import threading
import time
from contextlib import suppress
from itertools import count

import pytest
import redis

from sidecar.errors import SidecarError
from sidecar.join.store import Changes
from sidecar.join.stores.redis import Position, RedisStore, connect, usage
from sidecar.settings.redis import RedisSettings
from tests.services import wait_for
from tests.services.redis import Kvrocks

pytestmark = pytest.mark.server


def store_on(server):
    return RedisStore(connect(RedisSettings(url=server.url), "p"), "p", "ledger", 0)


def test_a_crash_in_mid_save_leaves_the_copy_whole_at_an_earlier_position(tmp_path):
    """The server spends most of its time within a save, which is ten commands of the script."""
    keys = [b"d%d" % n for n in range(4000)]

    def batch(number):
        return Changes(dict.fromkeys(keys, b"%d" % number), [b"t%d" % (number - 1)], [b"t%d" % number])

    with Kvrocks(tmp_path) as server:
        store, at = store_on(server), Position(0, 0)
        for delay_s in (0.03, 0.05, 0.07, 0.09):
            store.save(batch(at.offset + 1), Position(at.offset + 1, 0))
            (killer := threading.Timer(delay_s, server.kill)).start()
            with suppress(redis.ConnectionError):
                for number in count(at.offset + 2):
                    store.save(batch(number), Position(number, 0))
            killer.join()
            store = store_on(server.start())
            at = store.open()
            assert at in (Position(number - 1, 0), Position(number, 0))
            assert set(store.get(keys)) == {b"%d" % at.offset}
            assert store.scan(b"t", b"u", 9) == [b"t%d" % at.offset]


def test_two_compactions_take_what_was_deleted_or_overwritten_off_the_disk(tmp_path):
    """The hour for which the write-ahead log is kept is cut to a second."""
    erased, overwritten, kept = (random.Random(n).randbytes(300) for n in range(3))
    with Kvrocks(tmp_path, ["--rocksdb.wal_ttl_seconds", "1"]) as server:

        def on_disk():
            with suppress(FileNotFoundError):  # Old files are deleted in the background.
                files = b"".join(file.read_bytes() for file in server.data.rglob("*") if file.is_file())
                return [value in files for value in (erased, overwritten, kept)]

        store = store_on(server)
        store.save(Changes({b"a": erased, b"b": overwritten, b"c": kept}))
        server.compact()
        store.save(Changes({b"a": None, b"b": b"new"}))
        wait_for(lambda: on_disk() == [True, True, True], 10, "a look at the files")
        server.compact()
        time.sleep(2.1)
        store.save(Changes())  # As an idle worker does.
        server.compact()
        wait_for(lambda: on_disk() == [False, False, True], 10, "the old values to go")
        schedule = redis.Redis.from_url(server.url).config_get("compact*-cron")
        assert schedule == {"compact-cron": "0 3 * * *", "compaction-checker-cron": ""}


def test_memory_and_the_nearer_limit_of_the_disk_are_reported(tmp_path):
    with Kvrocks(tmp_path, ["--requirepass", "hunter2"]) as server:
        client = connect(RedisSettings(url=server.url, password="hunter2"), "p")
        memory, disk = usage(client)
        assert memory.used_bytes > 0 == memory.max_bytes
        assert 0 < disk.used_bytes < disk.max_bytes == client.info("keyspace")["disk_capacity"]
        nearly_full = client.info("keyspace") | {"used_db_size": 1 << 30, "max_db_size": 1 << 30}
        client.set_response_callback("INFO", lambda *_, **__: nearly_full)  # The least limit takes a gigabyte to reach.
        assert usage(client).disk == (1 << 30, 1 << 30)


def test_a_replica_is_refused_and_so_is_a_primary_that_does_not_check_its_replicas_history(tmp_path):
    with Kvrocks(tmp_path / "a", ["--use-rsid-psync", "no"]) as primary:
        client = connect(RedisSettings(url=primary.url), "p")
        with Kvrocks(tmp_path / "b", ["--use-rsid-psync", "no", "--slaveof", f"127.0.0.1 {primary.port}"]) as replica:
            wait_for(lambda: client.info("replication")["connected_slaves"], 30, "the replica")
            for server, cause in ((replica, "read-only replica"), (primary, "use-rsid-psync")):
                with pytest.raises(SidecarError, match=cause):
                    connect(RedisSettings(url=server.url), "p")
