"""The faults of each store. Like the others, each waits for evidence that it was felt, and returns that."""

import os
import shutil

import psutil
import redis

from tests.chaos.faults import PATIENCE_S
from tests.services import wait_for


def _admin(server):
    return redis.Redis.from_url(server.url, socket_timeout=PATIENCE_S)


def _await_unready(rig):
    wait_for(lambda: any(w.get("/readyz")[0] == 503 for w in rig.running), PATIENCE_S, "a worker to be unready")


def _await_newer_state(rig):
    clock = rig.clock()
    wait_for(lambda: rig.clock() > clock + 1, PATIENCE_S, "the state to move on from the saved copy")


def restart(rig):
    seen = rig.log_marks()
    rig.redis.stop()
    evidence = rig.await_restart(seen)
    _await_unready(rig)
    rig.redis.start()
    return evidence


def fail_over(rig):
    """The old primary lives on as a read-only replica, and keeps its connections open."""
    old, new = rig.redis, rig.new_redis()
    demoted, promoted = _admin(old), _admin(new)
    promoted.slaveof("127.0.0.1", old.port)
    wait_for(lambda: promoted.info("replication").get("master_link_status") == "up", PATIENCE_S, "the replica")
    seen = rig.log_marks()
    promoted.slaveof()
    rig.direct_workers_to(new)
    # Kvrocks refuses to follow a server that it still takes for its own replica.
    wait_for(lambda: not demoted.info("replication")["connected_slaves"], PATIENCE_S, "the replica to be gone")
    demoted.slaveof("127.0.0.1", new.port)
    evidence = rig.await_restart(seen)
    rig.await_progress("the workers to follow the new primary")
    wait_for(lambda: demoted.info("replication").get("role") == "slave", PATIENCE_S, "the old primary to be a replica")
    old.kill()
    return evidence


def roll_back_redis(rig):
    _admin(rig.redis).save()
    _await_newer_state(rig)
    seen = rig.log_marks()
    rig.redis.kill()
    rig.redis.start()
    return rig.await_restore(seen)


def empty_redis(rig):
    seen = rig.log_marks()
    _admin(rig.redis).flushall()
    return rig.await_restore(seen)


def fill_redis(rig):
    client, seen = _admin(rig.redis), rig.log_marks()
    client.config_set("maxmemory", 1 << 19)
    evidence = rig.await_restart(seen, saying="maxmemory")
    client.config_set("maxmemory", 0)
    return evidence


def kill_kvrocks(rig):
    """It must cost only the changelog's tail. A copy that was restored from the start would have lost its mark."""
    rig.await_progress("every copy to be whole")
    keys, mark, seen = rig.state_keys(), b"\0harness", rig.log_marks()
    for key in keys:
        _admin(rig.redis).hset(key, mark, 1)
    rig.redis.kill()
    evidence = rig.await_restart(seen)
    rig.redis.start()
    rig.await_progress("the workers to go on")
    assert all(_admin(rig.redis).hdel(key, mark) for key in keys), "a partition was restored from the start"
    return f"every partition kept its copy, after: {evidence}"


def roll_back_kvrocks(rig):
    """As when its volume is restored from a snapshot, or a power cut takes the writes that were not yet on disk."""
    server, snapshot = rig.redis, rig.redis.folder / "snapshot"
    process = psutil.Process(server.pid)
    process.suspend()
    wait_for(lambda: process.status() == psutil.STATUS_STOPPED, PATIENCE_S, "Kvrocks to stand still")
    shutil.copytree(server.data, snapshot)
    process.resume()
    _await_newer_state(rig)
    seen = rig.log_marks()
    server.kill()
    shutil.rmtree(server.data)
    snapshot.rename(server.data)
    server.start()
    return rig.await_restore(seen)


def empty_kvrocks(rig):
    seen = rig.log_marks()
    rig.redis.kill()
    shutil.rmtree(rig.redis.data)
    rig.redis.start()
    return rig.await_restore(seen)


def fill_kvrocks(rig):
    """The least `max-db-size` is a gigabyte. A worker must start all the same, and deleting must make room."""
    client, seen = _admin(rig.redis), rig.log_marks()
    keys, noise = [f"ballast-{number}" for number in range(132)], os.urandom(8 << 20)
    for key in keys:
        client.set(key, noise)
    rig.redis.compact()
    client.config_set("max-db-size", 1)
    evidence = rig.await_restart(seen, saying="max-db-size")
    rig.terminate(rig.running[0])
    worker = rig.add_worker()

    def reports_it():
        return worker.metric("provenance_kvrocks_disk_used_bytes") > worker.metric("provenance_kvrocks_disk_max_bytes")

    wait_for(reports_it, PATIENCE_S, "a new worker to report the full disk")
    client.unlink(*keys)

    def has_room():  # It looks at its size when a compaction ends, which may be before the old files are deleted.
        rig.redis.compact()
        return client.info("keyspace")["used_db_size"] < 1 << 30

    wait_for(has_room, PATIENCE_S, "room")
    client.config_set("max-db-size", 1)
    rig.await_progress("the workers to go on under the same limit")
    client.config_set("max-db-size", 0)
    return evidence


FAULTS_OF_A_STORE = {
    "redis": {
        "restart redis": restart,
        "roll back redis": roll_back_redis,
        "fail over redis": fail_over,
        "empty redis": empty_redis,
        "fill redis": fill_redis,
    },
    "kvrocks": {
        "restart kvrocks": restart,
        "kill -9 kvrocks": kill_kvrocks,
        "roll back kvrocks": roll_back_kvrocks,
        "fail over kvrocks": fail_over,
        "empty kvrocks": empty_kvrocks,
        "fill kvrocks": fill_kvrocks,
    },
}
