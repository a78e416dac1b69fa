"""Everything that a rebuild will replay, in a scratch database, so that memory stays flat."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from enum import IntEnum
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_64_intdigest

from sidecar.errors import SidecarError
from sidecar.intake.forwarded import native_json
from sidecar.intake.privacy import ForeignPseudonym, Privacy
from sidecar.join.routing import key_of
from sidecar.operate.rebuild.steps import Step
from sidecar.rules import ticks
from sidecar.rules.coverage import Span
from sidecar.rules.entities import FeedState
from sidecar.rules.messages import Arrival
from sidecar.rules.records import TYPE_NAMES, Heartbeat, Outage, Outcome, is_operators_vouch
from sidecar.settings import Settings

encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(Step).decode
_canonical = msgspec.msgpack.Encoder(order="sorted").encode
_ROWS_AT_ONCE, _BYTES_AT_ONCE = 1000, 2 << 20
_OTHER_KEY = (
    "the ledger has pseudonyms that were made with another key, so new records would miss their cases: "
    "give the same privacy.key, or set privacy.accept_key_change = true"
)


class Found(IntEnum):
    """Where a record was found. Those of one time are replayed in this order, so that a conflict keeps its winner."""

    STATE = 0
    LABEL = 1
    EARLIER_REVISION = 2
    INPUT = 3
    QUARANTINE = 4
    JOURNAL = 5
    NOWHERE = 6
    """It is no record, but another step."""


_SCHEMA = """
    CREATE TABLE steps (
        time, found, body,
        holder,   -- The key of its decision, case, feed or policy.
        digest,   -- Of its holder and content. Null for all but an arrival.
        kind,     -- Its path and type and, if it has them, its target and source.
        name,     -- For an outcome: the same for all its versions, whatever its source was called.
        event_id, event_time,
        opened,   -- If it was found in quarantine: when its entry was opened,
        reason,   -- and why, unless the entry has since closed by itself.
        is_left   -- The new ledger's workers will read it from its topic.
    );
    CREATE TABLE decisions (holder, case_holder, since, kept_until);
    CREATE TABLE mended (holder, gap, PRIMARY KEY (holder, gap)) WITHOUT ROWID;  -- Such a gap may rightly close.
    CREATE TABLE watched (id PRIMARY KEY, entry) WITHOUT ROWID;  -- The entries that a `Resolve` will need.
    CREATE TABLE noted (subject PRIMARY KEY) WITHOUT ROWID;      -- The erasures and withdrawals that are copied.
"""


def scratch_database(file: Path) -> sqlite3.Connection:
    """It sorts in its own folder, since the system's may be small, or held in memory."""
    database, folder = sqlite3.connect(file), str(file.parent.resolve()).replace("'", "''")
    database.executescript(
        f"""PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA locking_mode = EXCLUSIVE;
            PRAGMA page_size = 16384; PRAGMA cache_size = -8192; PRAGMA temp_store_directory = '{folder}'"""
    )
    return database


def close_scratch(database: sqlite3.Connection) -> None:
    database.execute("PRAGMA temp_store_directory = ''")  # It applies to the whole process.
    database.close()


class Inventory:
    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings, self.rules = settings, settings.rulebook()
        self._database = scratch_database(folder / "inventory.db")
        self._database.executescript(_SCHEMA)
        self._privacy = Privacy(settings)
        self._rows: list[tuple[Any, ...]] = []
        self._bytes = 0
        self.unchanged: set[str] = set()
        """The paths whose labels were all made under these very rules, and whose input is not read again."""
        self.correcting: set[tuple[str, str]] = set()
        """The paths and sources that are known to send corrections."""
        self.with_case_outcomes: set[str] = set()
        self.first_outcomes: dict[tuple[str, str, str], datetime] = {}
        """By path, target and source."""
        self.loaded: defaultdict[tuple[str, str], list[Span]] = defaultdict(list)
        """By path and source: the spans in which outcomes were loaded from files, and so are no reports."""
        self.feeds: dict[bytes, FeedState] = {}
        """Those of the old state."""

    def close(self) -> None:
        close_scratch(self._database)

    def sql(self, query: str, *values: Any) -> sqlite3.Cursor:
        self._flush()
        return self._database.execute(query, values)

    def sql_many(self, query: str, rows: Iterator[tuple[Any, ...]]) -> None:
        self._database.executemany(query, rows)

    def add(self, step: Step, found: Found = Found.NOWHERE) -> None:
        """Add anything but a record."""
        self._add((ticks.micros(step.recorded), found.value, encode(step), *[None] * 8, False))

    def add_record(
        self, arrival: Arrival, found: Found, opened: int | None = None, reason: str | None = None, left: bool = False
    ) -> None:
        record, path, name = arrival.record, arrival.path, None
        kind = f"{path}\0{TYPE_NAMES[type(record)]}\0"
        if type(record) is Outcome:
            source = self.source_name(path, record.source)
            record = record if source == record.source else replace(record, source=source)
            kind, name = f"{kind}{record.target}\0{source}", f"{record.target}\0{record.event_id or record.event_time}"
            self._note_outcome(arrival, record)
        elif type(record) is Heartbeat or type(record) is Outage:
            kind += "" if is_operators_vouch(record.event_id) else f"\0{self.source_name(path, record.source)}"
        holder = key_of(arrival)
        digest = xxh3_64_intdigest(holder + _canonical(record)) >> 1
        times = ticks.micros(arrival.recorded), ticks.micros(record.event_time)
        facts = holder, digest, kind.encode(), name and name.encode(), record.event_id
        self._add((times[0], found.value, encode(arrival), *facts, times[1], opened, reason, left))

    def add_stored(self, arrival: Arrival, found: Found, left: bool = False) -> None:
        """Add a record that has no original, under today's privacy settings."""
        if self._privacy.active:
            if type(private := self._privacy.apply(arrival)) is Arrival:
                private.own_case = self.case_id(arrival.own_case) or private.own_case
                arrival = private
            elif not self.settings.privacy.accept_key_change:
                raise SidecarError(_OTHER_KEY)
        arrival.raw = arrival.raw or native_json(arrival)
        arrival.size = len(arrival.raw)
        self.add_record(arrival, found, left=left)

    def case_id(self, stored: str | None) -> str | None:
        """A case id of the old ledger, as the new one stores it."""
        try:
            return stored and self._privacy.pseudonym("case_id", stored)
        except ForeignPseudonym:
            return stored

    def note_decision(self, holder: bytes, case_holder: bytes, since: int, kept_until: int) -> None:
        self._database.execute("INSERT INTO decisions VALUES (?, ?, ?, ?)", (holder, case_holder, since, kept_until))

    def mend(self, holder: bytes, gap: str) -> None:
        self._database.execute("INSERT OR IGNORE INTO mended VALUES (?, ?)", (holder, gap))

    def count(self) -> int:
        return int(self.sql("SELECT count(*) FROM steps").fetchone()[0])

    def in_order(self) -> Iterator[Step]:
        """A record that is on several labels, or also in the state, comes once."""
        stored, last = Found.EARLIER_REVISION.value, None
        for time, digest, is_left, body in self.sql(
            f"""SELECT time, iif(found <= {stored}, digest, NULL) AS shared, is_left, body FROM steps
                ORDER BY time, max(found, {stored}), shared, found, rowid"""
        ):
            if not is_left and (digest is None or (time, digest) != last):
                yield decode(body)
            last = time, digest

    def source_name(self, path: str, source: str) -> str:
        return rules.source_name(source) if (rules := self.rules.paths.get(path)) else source

    def _note_outcome(self, arrival: Arrival, outcome: Outcome) -> None:
        path = self.rules.paths.get(arrival.path)
        if path and outcome.target in path.targets and outcome.source in path.sources:
            if outcome.corrects is not None:
                self.correcting.add((path.name, outcome.source))
            if arrival.decision_id is None:
                self.with_case_outcomes.add(path.name)
            series, time = (path.name, outcome.target, outcome.source), outcome.event_time
            self.first_outcomes[series] = min(time, self.first_outcomes.get(series, time))

    def _add(self, row: tuple[Any, ...]) -> None:
        self._rows.append(row)
        self._bytes += len(row[2])
        if len(self._rows) >= _ROWS_AT_ONCE or self._bytes > _BYTES_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if self._rows:
            self._database.executemany(f"INSERT INTO steps VALUES ({', '.join('?' * 12)})", self._rows)
            self._rows, self._bytes = [], 0
