"""A partition's state in Redis, Valkey or Kvrocks, as one hash of values and pages of the index.

It is a copy of the changelog, and records the offset up to which it is complete. Every read returns that position and
every write is conditional on it, so an older, emptied or half-written copy is noticed before anything is derived
from it.
"""

import re
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2s
from typing import Any, cast

import msgspec
from redis.exceptions import OutOfMemoryError, ReadOnlyError, ResponseError

from sidecar.errors import SidecarError, require_format
from sidecar.join.store import FORMAT, NO_POSITION, Changes, Position
from sidecar.join.stores.paged_index import PagedIndex
from sidecar.join.stores.redis_client import ERRORS, Client, address, drop_connections, reach
from sidecar.join.stores.redis_info import REPLICA, objection, usage
from sidecar.settings.redis import RedisSettings

__all__ = ["ERRORS", "Client", "Position", "RedisStore", "StaleCopy", "connect", "reach", "usage"]

_POSITION = b"\0position"
_FIELD_BYTES = 14
"""The longest name that Redis fits in its smallest block of memory."""

# A script that fails is not rolled back, so the position is spoilt first and set last.
_SAVE = """
local state = KEYS[1]
if (redis.call('HMGET', state, ARGV[1])[1] or '') ~= ARGV[2] then return 0 end
redis.call('HSET', state, ARGV[1], 'spoilt')
local function apply(command, joined, lengths)
  local args, count, at = {}, 0, 0
  for _, length in ipairs(cmsgpack.unpack(lengths)) do
    count = count + 1
    args[count] = string.sub(joined, at + 1, at + length)
    at = at + length
    if count == 1000 then redis.call(command, state, unpack(args)); count = 0 end
  end
  if count > 0 then redis.call(command, state, unpack(args, 1, count)) end
end
apply('HDEL', ARGV[4], ARGV[5])
apply('HSET', ARGV[6], ARGV[7])
redis.call('HSET', state, ARGV[1], ARGV[3])
return 1
"""
_DISK_FULL = re.compile("max-db-size|No space left|quota exceeded")
"""Kvrocks has no error code for this."""
_QUOTED_COMMAND = re.compile(r"^Command # .* of pipeline caused error: | script:.*|, with args.*", re.DOTALL)


class StaleCopy(Exception):
    """Redis does not hold the state that was last saved."""


def connect(settings: RedisSettings, prefix: str | None = None) -> Client:
    """Reach a server that can hold the state, or say in one line what it lacks.

    With the prefix of the keys, it also writes and removes a small copy, which tries every permission that is needed.
    """
    client, where = reach(settings), f"Redis at {address(settings)}"
    try:
        if cause := objection(client):
            raise SidecarError(f"{where} {cause}")
        try:
            with _unless_full():
                client.eval("return cmsgpack.unpack(ARGV[1])", 0, msgspec.msgpack.encode(1))
        except ResponseError as error:
            raise SidecarError(f"{where} must run Lua scripts that use cmsgpack: {error}") from None
        if prefix is not None:
            with _unless_full():
                _try_every_command(RedisStore(client, prefix, f"trial-{uuid.uuid4().hex}", 0))
    except ReadOnlyError:
        raise SidecarError(f"{where} {REPLICA}") from None
    except (ResponseError, StaleCopy) as error:
        raise SidecarError(f"{where} refuses a command on the keys {prefix}:*: {error}") from None
    except (*ERRORS, OSError) as error:
        raise SidecarError(f"cannot reach {where}: {error}") from None
    return client


@contextmanager
def _unless_full() -> Iterator[None]:
    """A full server must not stop the start: the worker waits for room, and exports the metrics that alert."""
    try:
        yield
    except ResponseError as error:
        if not (isinstance(error, OutOfMemoryError) or _DISK_FULL.search(str(error))):
            raise


def _try_every_command(store: "RedisStore") -> None:
    """Write, read and remove a trial copy, so that a missing permission shows at start."""
    # Try removing first, so that nothing is written that could not be removed.
    store.clear()
    try:
        store.save(Changes({b"kept": b"1", b"gone": None}), Position(0, 0))
        store.get([b"kept"])
    finally:
        store.clear()


def _field(key: bytes) -> bytes:
    """A short key is its own name. Any other is named by its kind and 104 bits of a cryptographic hash.

    Among a trillion keys in one partition, the chance that any two get the same name is 1 in 40 million.
    """
    return key if len(key) < _FIELD_BYTES else key[:1] + blake2s(key).digest()[: _FIELD_BYTES - 1]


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
        self._tag = f"{prefix}:{{{ledger_id}:{partition}}}"  # The braces keep a partition on one node of a cluster.
        self._key = f"{self._tag}:state"
        self._accept(b"")

    def open(self) -> Position | None:
        """Accept whatever copy Redis has. Return its position, or None if there is no complete copy."""
        with self._reconnecting():
            self._accept(self._client.hmget(self._key, [_POSITION])[0] or b"")
        return _parse(self._expected)

    def clear(self) -> None:
        with self._reconnecting():
            self._client.unlink(self._key, f"{self._tag}:queues")  # Format 1 kept its index in the second.
        self._accept(b"")

    def _accept(self, position: bytes) -> None:
        self._expected, self._index = position, PagedIndex(self._read)

    def peek(self, key: bytes) -> bytes | None:
        """Read a value of a partition that somebody else is running."""
        position, value, of_format_1 = self._client.hmget(self._key, [_POSITION, _field(key), key])
        _parse(position or b"")  # Refuses a newer format.
        return cast(bytes | None, of_format_1 if position and position.startswith(b"1 ") else value)

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return self._read(list(map(_field, keys)))

    def _read(self, fields: Sequence[bytes]) -> list[bytes | None]:
        with self._reconnecting():
            values: list[bytes | None] = self._client.execute_command("HMGET", self._key, *fields, _POSITION)
            self._check(values.pop() or b"")
        return values

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        return self._index.scan(after, before, limit)

    def save(self, changes: Changes, position: Position = NO_POSITION) -> None:
        new = b"%d %d %d" % (FORMAT, *position)
        pages = self._index.plan(changes.unindex, changes.index)
        fields = [*zip(map(_field, changes.values), changes.values.values(), strict=True), *pages.items()]
        deleted = _joined([name for name, value in fields if value is None])
        written = _joined([part for field in fields if field[1] is not None for part in field])
        # Kvrocks stores and replicates each command of a script by itself, but a transaction as one. Without it, a
        # crash or a failover in mid-script would leave the copy spoilt, and the whole partition to be restored.
        with self._reconnecting(), self._client.pipeline(transaction=True) as transaction:
            transaction.execute_command("EVAL", _SAVE, 1, self._key, _POSITION, self._expected, new, *deleted, *written)
            if transaction.execute() != [1]:
                raise StaleCopy("Redis no longer holds the state that was last saved")
        self._expected = new
        self._index.stored(pages)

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
                error.args = (_QUOTED_COMMAND.sub("", str(error))[:120],)
            raise

    def _check(self, position: bytes) -> None:
        if position != self._expected:
            raise StaleCopy("Redis no longer holds the state that was last saved")
