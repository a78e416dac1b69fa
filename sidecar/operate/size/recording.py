"""A scratch database of all that a sample makes the sidecar write, so that a sample need not fit in memory."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from xxhash import xxh32_intdigest

Write = tuple[float, bytes, bytes | None]
"""When a value was stored, in Unix seconds, with its key. The value is not compressed, and None deletes it."""


class Recording:
    def __init__(self, file: Path) -> None:
        self._db = sqlite3.connect(file)
        self._db.executescript(
            """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
               CREATE TABLE messages (shuffle, topic, key, value); CREATE INDEX by_topic ON messages (topic, shuffle);
               CREATE TABLE writes (shuffle, time_s, key, value); CREATE INDEX by_key ON writes (key)"""
        )
        self._shuffle = (xxh32_intdigest(b"%d" % number) for number in count())

    def add_messages(self, messages: Iterable[tuple[str, bytes, bytes | None]]) -> None:
        """Each is a topic's short name, a key and a value."""
        rows = ((next(self._shuffle), *message) for message in messages)
        self._db.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)

    def add_writes(self, writes: Iterable[Write]) -> None:
        self._db.executemany("INSERT INTO writes VALUES (?, ?, ?, ?)", ((next(self._shuffle), *one) for one in writes))

    def messages(self, topic: str) -> Iterator[tuple[bytes, bytes | None]]:
        """In a fixed random order. Under load a batch holds many decisions, not one decision's similar revisions."""
        return self._db.execute("SELECT key, value FROM messages WHERE topic = ? ORDER BY shuffle", [topic])

    def count(self, topic: str) -> tuple[int, int]:
        """How many messages the topic has, and how many different keys."""
        query = "SELECT count(*), count(DISTINCT key) FROM messages WHERE topic = ?"
        messages, keys = self._db.execute(query, [topic]).fetchone()
        return messages, keys

    def keys(self, topic: str) -> Iterator[bytes]:
        """Each key of the topic once, in sorted order."""
        query = "SELECT DISTINCT key FROM messages WHERE topic = ? ORDER BY key"
        return (key for (key,) in self._db.execute(query, [topic]))

    def writes(self) -> Iterator[Write]:
        """Key by key, and in order of time for each."""
        return self._db.execute("SELECT time_s, key, value FROM writes ORDER BY key, rowid")

    def some_values(self, group: bytes, limit: int) -> list[tuple[bytes, bytes]]:
        """A random choice of the values that were written for one path's decisions, or for its cases."""
        query = "SELECT key, value FROM writes WHERE key > ? AND key < ? AND value NOT NULL ORDER BY shuffle LIMIT ?"
        return self._db.execute(query, (group + b"\0", group + b"\1", limit)).fetchall()

    def close(self) -> None:
        self._db.close()
