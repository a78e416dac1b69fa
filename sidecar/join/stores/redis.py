"""A partition's state in Redis. It is a copy of the changelog, and records the offset up to which it is complete.

Every read returns that position and every write is conditional on it, so an older, emptied or half-written copy is
noticed before anything is derived from it.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any, cast

import msgspec
from redis import Redis
from redis.exceptions import OutOfMemoryError, ReadOnlyError, ResponseError

from sidecar.errors import SidecarError, require_format
from sidecar.join.store import FORMAT, NO_POSITION, Changes, Position
from sidecar.join.stores.redis_client import ERRORS, Client, address, drop_connections, info, reach
from sidecar.settings.redis import RedisSettings

__all__ = ["ERRORS", "Client", "Position", "RedisStore", "StaleCopy", "connect", "memory", "reach"]

_POSITION = b"\0position"

# A server that hides its eviction policy may drop the sorted set and keep the hash. So the hash notes the set's size.
_READ_POSITION = r"""
local state, queues, queued = KEYS[1], KEYS[2], '\0queued'
local position, size = unpack(redis.call('HMGET', state, ARGV[1], queued))
if size and tonumber(size) ~= redis.call('ZCARD', queues) then position = 'spoilt' end
position = position or ''
"""
# A script that fails is not rolled back, so the position is spoilt first and set last. That first write is also
# what Redis refuses when it is out of memory.
_SAVE = """
if position ~= ARGV[2] then return 0 end
redis.call('HSET', state, ARGV[1], 'spoilt')
local function apply(command, key, joined, lengths, score)
  local args, count, at = {}, 0, 0
  for _, length in ipairs(cmsgpack.unpack(lengths)) do
    if score then count = count + 1; args[count] = score end
    count = count + 1
    args[count] = string.sub(joined, at + 1, at + length)
    at = at + length
    if count == 1000 then redis.call(command, key, unpack(args)); count = 0 end
  end
  if count > 0 then redis.call(command, key, unpack(args, 1, count)) end
end
apply('HDEL', state, ARGV[4], ARGV[5])
apply('HSET', state, ARGV[6], ARGV[7])
apply('ZREM', queues, ARGV[8], ARGV[9])
apply('ZADD', queues, ARGV[10], ARGV[11], '0')
size = redis.call('ZCARD', queues)
if size > 0 then redis.call('HSET', state, queued, size) else redis.call('HDEL', state, queued) end
redis.call('HSET', state, ARGV[1], ARGV[3])
return 1
"""
_SCAN = "return {position, redis.call('ZRANGEBYLEX', queues, ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4])}"


class StaleCopy(Exception):
    """Redis does not hold the state that was last saved."""


def connect(settings: RedisSettings, prefix: str | None = None) -> Client:
    """Reach a Redis that can hold the state, or say in one line what it lacks.

    With the prefix of the keys, it also writes and removes a small copy, which tries every permission that is needed.
    """
    client, where = reach(settings), f"Redis at {address(settings)}"
    replica = f"{where} is a read-only replica: name the primary in redis.url, or use Sentinel"
    try:
        for node in info(client, "memory"):
            policy = str(node.get("maxmemory_policy", "noeviction"))
            if policy != "noeviction" and not policy.startswith("volatile-"):  # Those evict only keys with an expiry.
                raise SidecarError(f"{where} may evict state (maxmemory-policy {policy}): set it to noeviction")
        if isinstance(client, Redis) and info(client, "replication")[0].get("role") in ("slave", "replica"):
            raise SidecarError(replica)
        try:
            client.register_script("return cmsgpack.unpack(ARGV[1])")([], [msgspec.msgpack.encode(1)])
        except ResponseError as error:
            raise SidecarError(f"{where} must run Lua scripts that use cmsgpack: {error}") from None
        if prefix is not None:
            _try_every_command(RedisStore(client, prefix, f"trial-{uuid.uuid4().hex}", 0))
    except ReadOnlyError:
        raise SidecarError(replica) from None
    except (ResponseError, StaleCopy) as error:
        raise SidecarError(f"{where} refuses a command on the keys {prefix}:*: {error}") from None
    except (*ERRORS, OSError) as error:
        raise SidecarError(f"cannot reach {where}: {error}") from None
    return client


def _try_every_command(store: "RedisStore") -> None:
    """Write, read and remove a trial copy, so that a missing permission shows at start."""
    # Try removing first, so that nothing is written that could not be removed.
    store.clear()
    try:
        # A full Redis must not stop the start: the worker waits for room, and exports the metrics that alert.
        with suppress(OutOfMemoryError):
            store.save(Changes({b"kept": b"1", b"gone": None}, index=[b"kept"], unindex=[b"gone"]), Position(0, 0))
        store.get([b"kept"])
        store.scan(b"a", b"z", 1)
    finally:
        store.clear()


def memory(client: Client) -> tuple[int, int] | None:
    """The used and allowed bytes of the fullest node, or None if the server does not say."""
    nodes = [(node.get("used_memory"), node.get("maxmemory", 0)) for node in info(client, "memory")]
    known = [(used, allowed) for used, allowed in nodes if isinstance(used, int) and isinstance(allowed, int)]
    return max(known, key=lambda node: _fullness(*node), default=None)


def _fullness(used: int, allowed: int) -> tuple[float, int]:
    return used / allowed if allowed else 0, used


def _joined(parts: Sequence[Any]) -> tuple[bytes, bytes]:
    """The strings end to end, and their lengths. Sent as separate arguments, they would be slow to pack."""
    return b"".join(parts), msgspec.msgpack.encode(list(map(len, parts)))


def _parse(stored: bytes) -> Position | None:
    if stored in (b"", b"spoilt"):
        return None
    version, *position = stored.split()
    require_format("the state in Redis", int(version), FORMAT)
    # A copy in an older format counts as none, so that it is restored from the changelog in the new one.
    return Position(*map(int, position)) if int(version) == FORMAT else None


class RedisStore:
    def __init__(self, client: Client, prefix: str, ledger_id: str, partition: int) -> None:
        self._client: Any = client
        tag = f"{prefix}:{{{ledger_id}:{partition}}}"  # The braces keep a partition on one node of a cluster.
        self._keys = [f"{tag}:state", f"{tag}:queues"]
        self._position, self._save, self._scan = (
            self._client.register_script(_READ_POSITION + script) for script in ("return position", _SAVE, _SCAN)
        )
        self._expected = b""

    def open(self) -> Position | None:
        """Accept whatever copy Redis has. Return its position, or None if there is no complete copy."""
        with self._reconnecting():
            self._expected = self._position(self._keys, [_POSITION])
        return _parse(self._expected)

    def clear(self) -> None:
        with self._reconnecting():
            self._client.unlink(*self._keys)
        self._expected = b""

    def peek(self, key: bytes) -> bytes | None:
        """Read a value of a partition that somebody else is running."""
        position, value = self._client.hmget(self._keys[0], [_POSITION, key])
        _parse(position or b"")  # Refuses a newer format.
        return cast(bytes | None, value)

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        with self._reconnecting():
            values: list[bytes | None] = self._client.execute_command("HMGET", self._keys[0], *keys, _POSITION)
            self._check(values.pop() or b"")
        return values

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        entries: list[bytes]
        with self._reconnecting():
            position, entries = self._scan(self._keys, [_POSITION, b"(" + after, b"(" + before, limit])
            self._check(position)
        return entries

    def save(self, changes: Changes, position: Position = NO_POSITION) -> None:
        new = b"%d %d %d" % (FORMAT, *position)
        deleted = [key for key, value in changes.values.items() if value is None]
        written = [part for key, value in changes.values.items() if value is not None for part in (key, value)]
        lists = (_joined(deleted), _joined(written), _joined(changes.unindex), _joined(changes.index))
        with self._reconnecting():
            if not self._save(self._keys, [_POSITION, self._expected, new, *chain.from_iterable(lists)]):
                raise StaleCopy("Redis no longer holds the state that was last saved")
        self._expected = new

    @contextmanager
    def _reconnecting(self) -> Iterator[None]:
        """Drop the connections after an error, so that the next command looks the primary up again.

        A demoted primary keeps its connections open, and may refuse writes, refuse reads, or serve an old copy.
        """
        try:
            yield
        except (*ERRORS, StaleCopy) as error:
            drop_connections(self._client)
            if isinstance(error, ResponseError):  # Its text may quote the command, and with it users' records.
                error.args = (re.split(" script:|, with args", str(error))[0][:120],)
            raise

    def _check(self, position: bytes) -> None:
        if position != self._expected:
            raise StaleCopy("Redis no longer holds the state that was last saved")
