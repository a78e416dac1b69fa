"""Fills a scratch database from a ledger, in bounded memory: what does not fit goes to disk.

The labels are read twice. The first pass takes only each revision's key, so that DuckDB can pick the last;
the second hands it the whole of those alone.
"""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import compress, islice
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from duckdb import DuckDBPyConnection as Database

from sidecar.errors import SidecarError
from sidecar.evidence import columns
from sidecar.ledger import Ledger
from sidecar.ledger.withdrawals import read_withdrawn
from sidecar.rules import rulebook
from sidecar.rules.codes import Ineligibility
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, STATES
from sidecar.rules.values import read_value

WRONG_TYPE = "wrong_type"
_MEMORY = "800MB"
_THREADS = 2
"""Each thread needs memory of its own, so the number is fixed here and does not grow with the machine."""
_BATCH_ROWS = 65_536
_BATCH_BYTES = 16 << 20
_KEYS = pa.schema(
    {"line": pa.int64(), "decision_id": pa.string(), "recorded_time": pa.float64(), "revision": pa.int64()}
    | {"in_time": pa.bool_(), "withdrawn": pa.bool_()}
)
_LINES = pa.schema({"line": pa.int64(), "text": pa.string()})
_TEXT_FIELDS = {
    QUARANTINE: "quarantine_id status reason path case_id decision_id record record_type target source policy_id "
    "policy_version",
    JOURNAL: "type path source policy_id policy_version digest event_id topic target",
}
_OTHER_FIELDS: dict[str, Any] = {
    "event_time": "TIMESTAMP",
    "recorded_time": "TIMESTAMP",
    "since": "TIMESTAMP",
    "until": "TIMESTAMP",
    "definition": "JSON",
    "origin": {"topic": "VARCHAR"},
}
PARSED = f"(SELECT line, text, json_transform(text, '{columns.SHAPE}') AS l FROM batch)"
AS_ROWS = f"SELECT {columns.COLUMNS}, {columns.BLOCKED} AS blocked, {columns.BY_DRAW} AS by_draw FROM {PARSED}"
# Histories are told apart as in `ledger.histories`. Of each it takes the last revision in time, and notes whether
# that one or any later is withdrawn.
_CHOOSE = """
    CREATE TABLE chosen AS
    WITH starts AS (
        SELECT *, revision <= lag(revision, 1, -1) OVER in_order AS starts, row_number() OVER in_order AS place
        FROM revisions WINDOW in_order AS (PARTITION BY decision_id ORDER BY recorded_time, revision, line)
    ), numbered AS (
        SELECT *, sum(starts::INT) OVER (PARTITION BY decision_id ORDER BY place) AS history FROM starts
    )
    SELECT arg_max(line, place) FILTER (in_time) AS line,
        coalesce(max(place) FILTER (withdrawn) >= max(place) FILTER (in_time), false) AS withdrawn
    FROM numbered GROUP BY decision_id, history HAVING bool_or(in_time)"""
# One decision that was taken in twice, as after `keep` was raised, must not count twice.
_SUPERSEDED = """
    SELECT line FROM {} QUALIFY row_number() OVER
    (PARTITION BY decision_id, decision_time ORDER BY recorded_time DESC, revision DESC, line DESC) > 1"""


def connect(scratch: Path) -> Database:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": _MEMORY,
        "threads": _THREADS,
        "preserve_insertion_order": False,
        "temp_directory": str(scratch / "spill"),
    }
    database = duckdb.connect(":memory:", config=config)
    database.execute("SET enable_progress_bar = false")
    database.execute(columns.MACROS)
    return database


def load_labels(
    database: Database,
    ledger: Ledger,
    path: rulebook.PathRules,
    target: str,
    as_of: datetime | None,
    table: str = "labels",
) -> None:
    """Make a table of the last revision of each label of the path and target, whenever it was decided.

    Its key is `line`. A reused id has a row for each of its decisions, which differ in `decision_time`.
    """
    keys = _keys(ledger, path, target, as_of)
    _fill(database, "revisions", "FROM batch", _KEYS, iter(lambda: list(islice(keys, _BATCH_ROWS)), []))
    database.execute(_CHOOSE)
    last = database.execute("SELECT line FROM chosen").fetchnumpy()["line"]
    rules = path.targets[target]
    database.execute("SET VARIABLE censored_by = ?::VARCHAR[]", [list(rules.censored_by)])
    database.execute("SET VARIABLE revealed_by = ?::VARCHAR[]", [list(rules.revealed_by or ()) or None])
    load_lines(database, table, AS_ROWS, lines_at(ledger, last))
    database.execute(
        f"""UPDATE {table} SET eligible = false, ineligible = list_append(ineligible, 'no_consent')
            WHERE line IN (SELECT line FROM chosen WHERE withdrawn) AND NOT list_contains(ineligible, 'no_consent');
            DELETE FROM {table} WHERE line IN ({_SUPERSEDED.format(table)});
            DROP TABLE revisions; DROP TABLE chosen"""
    )
    broken = database.execute(
        f"""SELECT min(decision_id) FROM {table} WHERE case_id IS NULL OR decision_time IS NULL OR window_end IS NULL
           OR traceable IS NULL OR eligible IS NULL OR NOT coalesce(list_contains(?, observation_state), false)
           OR has_value AND value_text IS NULL AND NOT coalesce(isfinite(value), false)""",
        [list(STATES)],
    ).fetchall()[0][0]
    if broken is not None:
        raise SidecarError(
            f"{ledger.name}: the label of decision {broken} is damaged: a field is missing or unreadable"
        )


def _keys(ledger: Ledger, path: rulebook.PathRules, target: str, as_of: datetime | None) -> Iterator[tuple[Any, ...]]:
    """Yield a row of `_KEYS` for each revision. Those after the as-of are included, as they may withdraw consent."""
    if as_of is None:
        return
    erasures, withdrawn = ledger.erasures or None, read_withdrawn(ledger, {path.name: path})
    for number, head, line in ledger.heads(LABELS):
        if head.path != path.name or head.target != target or head.recorded_time is None:
            continue
        if erasures is None or erasures.left_of(LABELS, head, line):
            histories = withdrawn.get((head.path, head.decision_id), ())
            gone = Ineligibility.NO_CONSENT in head.ineligible or (
                bool(histories) and any(h.includes(head) for h in histories)
            )
            time = head.recorded_time
            yield number, head.decision_id, time.timestamp(), head.revision, time <= as_of, gone


def mark_wrong_types(database: Database, target: rulebook.Target) -> None:
    """Make a label ineligible if its value does not fit the target's type.

    A forgotten label is never revised, so it can hold a value from before the type was changed.
    """
    fits, parameters = "value IS NOT NULL", []
    if target.type == "binary":
        fits = "value IN (0, 1)"
    elif target.type == "category":
        texts = database.execute("SELECT DISTINCT value_text FROM labels WHERE value_text IS NOT NULL").fetchall()
        fits = "value_text IN (SELECT unnest(?::VARCHAR[]))"
        parameters = [[text for (text,) in texts if read_value(target.type, target.classes, text) is not None]]
    database.execute(
        f"""UPDATE labels SET eligible = false, ineligible = list_append(ineligible, '{WRONG_TYPE}')
            WHERE has_value AND NOT coalesce({fits}, false)""",
        parameters,
    )


def load_others(database: Database, ledger: Ledger, as_of: datetime | None) -> None:
    """Make the tables `journal`, and `quarantine` with the entries that are open."""
    for stream, names in _TEXT_FIELDS.items():
        shape = dict.fromkeys(names.split(), "VARCHAR") | _OTHER_FIELDS
        select = f"SELECT line, unnest(json_transform(text, '{json.dumps(shape)}')) FROM batch"
        lines = ((number, line) for number, _, line in ledger.scan(stream, as_of))
        load_lines(database, f"all_{stream}", select, lines)
    database.execute(
        """CREATE VIEW journal AS FROM all_journal;
           CREATE VIEW quarantine AS FROM all_quarantine
           WHERE status = 'open' AND line IN (SELECT max(line) FROM all_quarantine GROUP BY quarantine_id)"""
    )


def lines_at(ledger: Ledger, numbers: Any) -> Iterator[tuple[int, bytes]]:
    """The labels at these positions, in the ledger's order."""
    wanted = np.zeros(numbers.max() + 1 if len(numbers) else 0, dtype=bool)
    wanted[numbers] = True
    return compress(enumerate(ledger.lines(LABELS)), wanted.tobytes()) if len(numbers) else iter(())


def load_lines(database: Database, table: str, select: str, lines: Iterable[tuple[int, bytes]]) -> None:
    """Make a table from a query on `batch`, which has each line's number as `line` and its JSON as `text`."""
    _fill(database, table, select, _LINES, _by_size(lines))


def _by_size(lines: Iterable[tuple[int, bytes]]) -> Iterator[list[tuple[int, bytes]]]:
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        size += len(line[1])
        if size > _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _fill(database: Database, table: str, select: str, schema: pa.Schema, batches: Iterable[list[Any]]) -> None:
    database.register("batch", schema.empty_table())
    database.execute(f"CREATE TABLE {table} AS {select}")
    for rows in batches:
        database.register("batch", pa.table(list(zip(*rows, strict=True)), schema=schema))
        database.execute(f"INSERT INTO {table} {select}")
    database.unregister("batch")
