"""A partition's state in Redis: a copy of its changelog, which knows the offset that it is a copy up to.

Every read returns that position and every write is conditional on it, so an older, emptied or half-written copy
is noticed before anything is derived from it.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisClusterException, ResponseError
from redis.retry import Retry

from sidecar.errors import SidecarError, require_format
from sidecar.join.store import FORMAT, Changes
from sidecar.settings.redis import RedisSettings

Client = redis.Redis | redis.RedisCluster
ERRORS = (redis.RedisError, RedisClusterException)
_POSITION = b"\0position"

# A script that fails is not rolled back, so the position is spoilt first and set last. That first write is also
# what Redis refuses when it is out of memory.
_SAVE = """
local state, queues = KEYS[1], KEYS[2]
if (redis.call('HGET', state, ARGV[1]) or '') ~= ARGV[2] then return 0 end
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
redis.call('HSET', state, ARGV[1], ARGV[3])
return 1
"""
_SCAN = """
local entries = redis.call('ZRANGEBYLEX', KEYS[2], ARGV[2], ARGV[3], 'LIMIT', 0, ARGV[4])
return {redis.call('HGET', KEYS[1], ARGV[1]) or '', entries}
"""


class StaleCopy(Exception):
    """Redis does not hold the state that was last saved."""


class Position(NamedTuple):
    offset: int
    """The copy has every change before this offset of the changelog."""
    as_of_ms: int
    """When it last had them all."""


def connect(settings: RedisSettings) -> Client:
    """Reach a server or a cluster that will not evict keys, or say in one line why not."""
    if settings.url is None:
        raise SidecarError("no Redis is configured: set redis.url, or SIDECAR_REDIS__URL")
    url = settings.url.get_secret_value()
    options: dict[str, Any] = {"socket_timeout": 20, "socket_connect_timeout": 5, "password": settings.read_password()}
    if settings.ca_file and url.startswith("rediss:"):
        options["ssl_ca_certs"] = str(settings.ca_file)
    try:
        parts = urlsplit(url)
        where = f"{parts.hostname}:{parts.port or 6379}" if parts.hostname else parts.path
        client: Client = redis.Redis.from_url(url, retry=Retry(NoBackoff(), 0), **options)
    except ValueError:
        raise SidecarError("redis.url is not a valid URL: percent-encode a password, or use redis.password") from None
    try:
        if _info(client, "cluster")[0].get("cluster_enabled"):
            client.close()
            client = redis.RedisCluster.from_url(url, retry=Retry(NoBackoff(), 1), **options)
        policies = {node.get("maxmemory_policy", "noeviction") for node in _info(client, "memory")}
    except (*ERRORS, OSError) as error:
        raise SidecarError(f"cannot reach Redis at {where}: {error}") from None
    if wrong := policies - {"noeviction"}:
        raise SidecarError(f"Redis at {where} may evict state (maxmemory-policy {min(wrong)}): set it to noeviction")
    return client


def memory(client: Client) -> tuple[int, int]:
    """The used and allowed bytes of the fullest node."""
    nodes = [(node["used_memory"], node.get("maxmemory", 0)) for node in _info(client, "memory")]
    return max(nodes, key=lambda node: (node[0] / node[1] if node[1] else 0, node[0]))


def _info(client: Client, section: str) -> list[Any]:
    if isinstance(client, redis.RedisCluster):
        return [client.info(section, target_nodes=node) for node in client.get_primaries()]  # type: ignore[no-untyped-call]
    return [client.info(section)]


def _joined(parts: Sequence[Any]) -> tuple[bytes, bytes]:
    """Strings end to end, and their lengths. The client takes longer to pack an argument than Redis to store it."""
    return b"".join(parts), msgspec.msgpack.encode(list(map(len, parts)))


class RedisStore:
    def __init__(self, client: Client, prefix: str, ledger_id: str, partition: int) -> None:
        self._client: Any = client
        tag = f"{prefix}:{{{ledger_id}:{partition}}}"  # The braces keep a partition on one node of a cluster.
        self._keys = [f"{tag}:state", f"{tag}:queues"]
        self._save, self._scan = self._client.register_script(_SAVE), self._client.register_script(_SCAN)
        self._expected = b""

    def open(self) -> Position | None:
        """Take the copy as it is. Return its position, or None if there is no whole copy."""
        self._expected = self._client.hget(self._keys[0], _POSITION) or b""
        if self._expected in (b"", b"spoilt"):
            return None
        version, *position = self._expected.split()
        require_format("the state in Redis", int(version), FORMAT)
        return Position(*map(int, position)) if int(version) == FORMAT else None  # Else restoring it migrates it.

    def clear(self) -> None:
        self._client.unlink(*self._keys)
        self._expected = b""

    def peek(self, key: bytes) -> bytes | None:
        """Read a value of a partition that somebody else is running."""
        self.open()
        value: bytes | None = self._client.hget(self._keys[0], key)
        return value

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        values: list[bytes | None] = self._client.execute_command("HMGET", self._keys[0], *keys, _POSITION)
        self._check(values.pop() or b"")
        return values

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        entries: list[bytes]
        position, entries = self._scan(self._keys, [_POSITION, b"(" + after, b"(" + before, limit])
        self._check(position)
        return entries

    def save(self, changes: Changes, position: Position) -> None:
        new = b"%d %d %d" % (FORMAT, *position)
        deleted = [key for key, value in changes.values.items() if value is None]
        written = [part for item in changes.values.items() if item[1] is not None for part in item]
        lists = (_joined(deleted), _joined(written), _joined(changes.unindex), _joined(changes.index))
        try:
            saved = self._save(self._keys, [_POSITION, self._expected, new, *chain.from_iterable(lists)])
        except ResponseError as error:  # Its text may quote the command, and with it users' records.
            raise ResponseError(str(error).split(" script:")[0][:120]) from None
        if not saved:
            raise StaleCopy("Redis no longer holds the state that was last saved")
        self._expected = new

    def _check(self, position: bytes) -> None:
        if position != self._expected:
            raise StaleCopy("Redis no longer holds the state that was last saved")
