"""Applies a replay's erasures and withdrawals to the whole of its ledger, forgotten decisions included."""

import sqlite3
from contextlib import closing
from pathlib import Path

from msgspec import Struct

from sidecar.ledger import Ledger
from sidecar.ledger.folder import purging
from sidecar.ledger.folder.manifest import Manifest, draft_of, write_manifest
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.ledger.lines import lines_of
from sidecar.rules.context import Counts
from sidecar.rules.ledger import FORMAT, LABELS, QUARANTINE
from sidecar.rules.rulebook import Rulebook


class _Label(Struct, gc=False):
    observation_state: str
    traceable: bool


class _Entry(Struct, gc=False):
    quarantine_id: str
    status: str
    reason: str


def purge(scratch: Path, rules: Rulebook, levels: Counts) -> None:
    """Rewrite the finished files in `scratch`, and make `levels` count what is left in them."""
    write_manifest(scratch, Manifest(FORMAT, None, rules.digest))  # With no sizes, the files are read whole.
    with FolderLedger(scratch) as ledger:
        retractions = purging.missing_retractions(ledger, rules.paths)
        for stream in purging.write_drafts(ledger, scratch, 1):
            draft_of(scratch, stream, 1).replace(scratch / f"{stream}.jsonl")
        erased = bool(ledger.erasures)
    for stream, lines in lines_of(retractions).items():
        with (scratch / f"{stream}.jsonl").open("ab") as file:
            file.write(lines)
    if erased:
        with FolderLedger(scratch) as ledger, closing(sqlite3.connect(scratch / "counts.db")) as database:
            _recount(ledger, database, levels)


def _recount(ledger: Ledger, database: sqlite3.Connection, levels: Counts) -> None:
    """The engine cannot take off what it has forgotten. The rows go to disk, so that memory stays flat."""
    database.executescript(
        """PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
           CREATE TABLE labels (path, target, decision_id, revision, state, traceable);
           CREATE TABLE entries (id PRIMARY KEY, status, reason)"""
    )
    for _, head, line in ledger.heads(LABELS):
        label = ledger.decode(LABELS, line, _Label)
        row = (head.path, head.target, head.decision_id, head.revision, label.observation_state, label.traceable)
        database.execute("INSERT INTO labels VALUES (?, ?, ?, ?, ?, ?)", row)
    for line in ledger.lines(QUARANTINE):
        entry = ledger.decode(QUARANTINE, line, _Entry)
        database.execute("REPLACE INTO entries VALUES (?, ?, ?)", (entry.quarantine_id, entry.status, entry.reason))
    for key in levels:
        if key[0] in ("labels", "quarantine_open"):
            levels[key] = 0
    for *names, count in database.execute(
        """SELECT path, target, state, iif(traceable, 'traceable', 'untraceable'), count(*) FROM (
               SELECT *, lead(revision, 1, 0) OVER (PARTITION BY path, target, decision_id ORDER BY rowid) AS next
               FROM labels)
           WHERE next <= revision GROUP BY 1, 2, 3, 4"""
    ):
        levels["labels", *names] = count
    for reason, count in database.execute("SELECT reason, count(*) FROM entries WHERE status = 'open' GROUP BY 1"):
        levels["quarantine_open", reason] = count
