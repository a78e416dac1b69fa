"""A partition's state in a SQLite file, for `replay` and the embedded mode."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sidecar.errors import SidecarError, require_format
from sidecar.join.store import FORMAT, NO_POSITION, Changes, Position, entries_of
from sidecar.rules.entities import KINDS

_KEYS_PER_QUERY = 500


def peek(file: Path, keys: Sequence[bytes]) -> list[bytes | None]:
    """Read values from a store that another process may be running. The file is opened read-only."""
    with _read_only(file) as db:
        return _select(db, keys)


def everything(file: Path) -> Iterator[tuple[bytes, bytes]]:
    """Every key and value, as they all stood at one moment."""
    with _read_only(file) as db:
        require_format(f"the state in {file}", db.execute("PRAGMA user_version").fetchone()[0] or FORMAT, FORMAT)
        yield from db.execute("SELECT key, value FROM state")


@contextmanager
def _read_only(file: Path) -> Iterator[sqlite3.Connection]:
    file = file.resolve()
    try:
        with closing(sqlite3.connect(f"{file.as_uri()}?mode=ro", uri=True)) as db:
            yield db
    except sqlite3.Error as error:
        raise SidecarError(f"cannot read the state in {file}: {error}") from None


def _select(db: sqlite3.Connection, keys: Sequence[bytes]) -> list[bytes | None]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _KEYS_PER_QUERY):
        some = keys[start : start + _KEYS_PER_QUERY]
        marks = ",".join("?" * len(some))
        found.update(db.execute(f"SELECT key, value FROM state WHERE key IN ({marks})", some))
    return [found.get(key) for key in keys]


class SqliteStore:
    def __init__(self, file: Path, *, durable: bool) -> None:
        """With `durable`, a save outlasts a crash. Without, the file is scratch space."""
        self._db = sqlite3.connect(file, check_same_thread=False)
        found = self._db.execute("PRAGMA user_version").fetchone()[0]
        require_format(f"the state in {file}", found or FORMAT, FORMAT)
        self._db.executescript(
            f"""
            PRAGMA journal_mode = {"WAL" if durable else "OFF"};
            PRAGMA synchronous = {"FULL" if durable else "OFF"};
            PRAGMA secure_delete = {"ON" if durable else "OFF"};
            PRAGMA locking_mode = {"NORMAL" if durable else "EXCLUSIVE"};
            PRAGMA cache_size = -32768;
            CREATE TABLE IF NOT EXISTS state (key BLOB PRIMARY KEY, value BLOB NOT NULL);
            CREATE TABLE IF NOT EXISTS queues (entry BLOB PRIMARY KEY) WITHOUT ROWID;
            """
        )
        if found != FORMAT:
            self._index_afresh()

    def _index_afresh(self) -> None:
        """Add the index entries that an earlier format lacks. After a crash, this is simply done again."""
        with self._db as db:
            values = ((key, value) for key, value in db.execute("SELECT key, value FROM state") if key[0] in KINDS)
            entries = ((entry,) for key, value in values for entry in entries_of(key, value))
            db.executemany("INSERT OR IGNORE INTO queues VALUES (?)", entries)
        self._db.execute(f"PRAGMA user_version = {FORMAT}")

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        return _select(self._db, keys)

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        query = "SELECT entry FROM queues WHERE entry > ? AND entry < ? ORDER BY entry LIMIT ?"
        return [row[0] for row in self._db.execute(query, (after, before, limit))]

    def save(self, changes: Changes, position: Position = NO_POSITION) -> None:
        """This store is the only copy of its state and follows no changelog, so it keeps no position."""
        values = changes.values.items()
        with self._db as db:
            db.executemany("DELETE FROM state WHERE key = ?", [(key,) for key, value in values if value is None])
            db.executemany(
                "INSERT INTO state VALUES (?, ?) ON CONFLICT (key) DO UPDATE SET value = excluded.value",
                [(key, value) for key, value in values if value is not None],
            )
            db.executemany("DELETE FROM queues WHERE entry = ?", zip(changes.unindex))
            db.executemany("INSERT OR IGNORE INTO queues VALUES (?)", zip(changes.index))

    def purge(self) -> None:
        """Empty the write-ahead log, which still holds the old content of what has been overwritten."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._db.close()
