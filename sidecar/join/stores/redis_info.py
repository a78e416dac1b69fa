"""What a server says of itself in INFO: whether it can be trusted with the state, and how full it is."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from redis import Redis
from redis.exceptions import ResponseError

from sidecar.join.stores.redis_client import Client, info, primaries

REPLICA = "is a read-only replica: name the primary in redis.url, or use Sentinel"


class Room(NamedTuple):
    used_bytes: int
    max_bytes: int
    """It is 0 if there is no limit."""


class Usage(NamedTuple):
    """Each is that of the fullest node, or None if the server does not say. Only Kvrocks reports a disk."""

    memory: Room | None = None
    disk: Room | None = None


def usage(client: Client) -> Usage:
    memory = [
        (node.get("used_memory", node.get("used_memory_rss")), node.get("maxmemory", 0))
        for node in info(client, "memory")
    ]
    # Kvrocks stops taking writes when its volume is full, or when its files reach `max-db-size`.
    disk = [
        (node.get(used), node.get(allowed))
        for node in info(client, "keyspace")
        for used, allowed in (("used_disk_size", "disk_capacity"), ("used_db_size", "max_db_size"))
    ]
    return Usage(_fullest(memory), _fullest(disk))


def _fullest(reported: Iterable[tuple[Any, Any]]) -> Room | None:
    rooms = [Room(used, allowed) for used, allowed in reported if isinstance(used, int) and isinstance(allowed, int)]
    return max(rooms, key=lambda room: (room.max_bytes and room.used_bytes / room.max_bytes, room), default=None)


def objection(client: Client) -> str | None:
    """Why the server must not hold the state, as the rest of a sentence that starts with its name."""
    for node in info(client, "memory"):
        policy = str(node.get("maxmemory_policy", "noeviction"))
        if policy != "noeviction" and not policy.startswith("volatile-"):  # Those evict only keys with an expiry.
            return f"may evict state (maxmemory-policy {policy}): set it to noeviction"
    if isinstance(client, Redis) and info(client, "replication")[0].get("role") in ("slave", "replica"):
        return REPLICA
    if any(map(_may_splice_histories, primaries(client))):
        return "has replicas that could go on from a different history after a crash: set use-rsid-psync to yes"
    return None


def _may_splice_histories(node: Redis) -> bool:
    """By default a Kvrocks replica resumes by sequence number alone, and can get a position without its changes."""
    if "kvrocks_version" not in info(node, "server")[0] or not info(node, "replication")[0].get("connected_slaves"):
        return False
    try:
        return node.config_get("use-rsid-psync") == {"use-rsid-psync": "no"}
    except ResponseError:  # The token of a namespace may not read the configuration.
        return False
