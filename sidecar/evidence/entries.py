"""Fills the scratch database with the entries of the journal and the quarantine that can bear on a cohort."""

from collections.abc import Collection, Iterator
from datetime import datetime

import pyarrow as pa
from duckdb import DuckDBPyConnection as Database

from sidecar.evidence import scratch
from sidecar.evidence.current import naive
from sidecar.ledger import Ledger
from sidecar.ledger.erasures import CASE_OF_ENTRY
from sidecar.ledger.heads import Head
from sidecar.ledger.only import Only, ids_in
from sidecar.ledger.row_groups import Numbers
from sidecar.ledger.typed_reading import read_typed, typed_lines
from sidecar.rules.ledger import JOURNAL, QUARANTINE

_OF_BOTH = "path source target policy_id policy_version recorded_time since topic"
_JOURNAL = f"{_OF_BOTH} type event_id event_time definition".split()
_QUARANTINE = f"{_OF_BOTH} quarantine_id reason case_id decision_id record record_type until".split()
_VERSIONS = ["sequence", "quarantine_id", "status", "reason", "record_type", "recorded_time"]
_IN_TIME = "coalesce(recorded_time <= '{}'::TIMESTAMP, true)"
# An entry about a decision or a recommendation tells nothing that its label does not.
_OPEN = """
    FROM versions WHERE status = 'open' AND sequence IN (SELECT max(sequence) FROM versions GROUP BY quarantine_id)
    AND (coalesce(record_type IN ('outcome', 'action', 'policy'), true) OR reason = 'feed_outage')"""
_NAMES_ERASED = f"""(decision_id IN (FROM erased) OR case_id IN (FROM erased)
    OR '{CASE_OF_ENTRY}' || quarantine_id IN (FROM erased))"""


def load_journal(database: Database, ledger: Ledger, as_of: datetime | None, types: Collection[str]) -> None:
    """Make the table `journal`, of entries of these types. No erasure is applied, so they must name nobody."""
    tables = read_typed(ledger, JOURNAL, _JOURNAL, Only(types=types)) if as_of else ()
    scratch.fill(database, "journal", _recorded_by(as_of), scratch.schema_of(JOURNAL, _JOURNAL), tables)


def load_quarantine(database: Database, ledger: Ledger, as_of: datetime | None) -> None:
    """Make the table `quarantine`, of the open entries of any path and period: one may count against them all."""

    def numbers(query: str) -> Numbers:
        return Numbers(database.execute(f"SELECT sequence FROM ({query})").fetchnumpy()["sequence"])

    names = [*_VERSIONS, "decision_id", "case_id"] if ledger.erasures else _VERSIONS
    versions = read_typed(ledger, QUARANTINE, names, Only()) if as_of else ()
    scratch.fill(database, "versions", _recorded_by(as_of), scratch.schema_of(QUARANTINE, names), versions)
    if ledger.erasures:
        erased = [(name,) for name in ids_in(ledger.erasures.decisions | ledger.erasures.cases)]
        scratch.fill_with_rows(database, "erased", pa.schema({"id": pa.string()}), erased)
        named = _left_of(ledger, numbers(f"FROM versions WHERE {_NAMES_ERASED}"))
        hidden = [number for number, line in named if line is None]
        database.execute("DELETE FROM versions WHERE sequence IN (SELECT unnest(?::BIGINT[]))", [hidden])
        left = ((number, line) for number, line in _left_of(ledger, numbers(_OPEN)) if line is not None)
        tables = typed_lines(ledger, QUARANTINE, _QUARANTINE, left)
    else:
        tables = read_typed(ledger, QUARANTINE, _QUARANTINE, Only(), numbers(_OPEN).in_column("sequence"))
    scratch.fill(database, "quarantine", "FROM batch", scratch.schema_of(QUARANTINE, _QUARANTINE), tables)
    database.execute("DROP TABLE versions")


def _recorded_by(as_of: datetime | None) -> str:
    return f"FROM batch WHERE {_IN_TIME.format(naive(as_of))}" if as_of else "FROM batch"


def _left_of(ledger: Ledger, wanted: Numbers) -> Iterator[tuple[int, bytes | None]]:
    """What the erasures leave of each of these entries."""
    for table in read_typed(ledger, QUARANTINE, ["sequence", "json"], Only(), wanted.in_column("sequence")):
        for number, line in zip(
            table["sequence"].to_pylist(), table["json"].cast(pa.binary()).to_pylist(), strict=True
        ):
            yield number, ledger.erasures.left_of(QUARANTINE, ledger.decode(QUARANTINE, line, Head), line)
