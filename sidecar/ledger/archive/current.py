"""Keeps the table of current labels: the last archived revision of each label, with a file for each path and date.

A file's name begins with a digest of all that its rows depend on. A run rewrites the dates whose digest has changed,
in one commit, so there is no other progress to keep.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_128_hexdigest

from sidecar.errors import SidecarError
from sidecar.ledger.archive.reader import ArchiveLedger
from sidecar.ledger.archive.table import DAY, DataFile, read_groups
from sidecar.ledger.archive.tables import CURRENT, CURRENT_SCHEMA, Archive
from sidecar.ledger.columns import SCHEMAS, TIME, WAREHOUSE
from sidecar.ledger.holds import read_holds
from sidecar.ledger.withdrawals import read_withdrawn
from sidecar.rules import ticks
from sidecar.rules.codes import Ineligibility
from sidecar.rules.ledger import LABELS, to_json
from sidecar.rules.rulebook import Rulebook

_DAY_US = 86_400_000_000
_KEYS = ["sequence", "decision_hash", "decision_id", "target", "revision", "recorded_time", "decision_time"]
_WITHDRAWN = pa.schema({"decision_id": pa.string(), "target": pa.string(), "first": TIME, "last": TIME})
_HELD = pa.schema({"target": pa.string(), "since": pa.int64(), "until": pa.int64()})
# As in `ledger.histories`, a revision is the last of its label unless the next one has a higher number. One decision
# that was taken in twice has two such labels, and counts once.
_LAST = """
    WITH last AS (
        FROM (FROM here UNION ALL FROM scattered WHERE day <> getvariable('day')
              AND decision_hash IN (SELECT decision_hash FROM scattered WHERE day = getvariable('day')))
        QUALIFY lead(revision, 1, -1) OVER
            (PARTITION BY decision_id, target ORDER BY recorded_time, revision, sequence) <= revision
    )
    SELECT sequence,
        EXISTS (FROM withdrawn w WHERE (w.decision_id, w.target) = (l.decision_id, l.target)
                AND l.recorded_time BETWEEN w.first AND w.last) AS withdrawn,
        EXISTS (FROM held h WHERE h.target = l.target
                AND epoch_us(l.decision_time) >= h.since AND epoch_us(l.decision_time) < h.until) AS on_hold
    FROM last l WHERE day = getvariable('day')
    QUALIFY row_number() OVER
        (PARTITION BY decision_id, target, decision_time ORDER BY recorded_time DESC, revision DESC, sequence DESC) = 1
    ORDER BY sequence"""

Days = dict[str, list[DataFile]]


def refresh(archive: Archive, rules: Rulebook, every: timedelta = timedelta(0)) -> None:
    """Call it after the purge.

    A path without rules is left out, since they say what a withdrawal reaches. So is a date that has lost records.
    """
    ledger, table = ArchiveLedger(archive), archive.table(CURRENT)
    clock, before = ticks.micros(ledger.clock) if ledger.clock else 0, table.counter("clock")
    if before is not None and timedelta(microseconds=clock - before) < every:
        return
    paths: defaultdict[str, Days] = defaultdict(dict)
    for files in archive.table(LABELS).partitions():
        path, day = files[0].partition["path"] or "", files[0].partition[DAY]
        if day and path in rules.paths and ledger.is_whole_from(_midnight(day), rules.paths[path].clock_skew):
            paths[path][day] = files
    withdrawn, holds = _withdrawn_by_day(ledger, rules), read_holds(ledger)
    stale = {file.key.rpartition("/")[2].partition("-")[0]: file for file in table.files}
    added = []
    with tempfile.TemporaryDirectory(prefix="sidecar-") as scratch, closing(_connect(scratch)) as database:
        try:
            for path, days in paths.items():
                elsewhere = _find_scattered(database, days)
                periods = [(to, one) for (on, to), history in holds.items() if on == path for one in history.periods]
                for day, files in days.items():
                    start = ticks.micros(_midnight(day))
                    spans = ((target, max(one.start, start), min(one.end, start + _DAY_US)) for target, one in periods)
                    held, gone = sorted(one for one in spans if one[1] < one[2]), sorted(withdrawn[path, day])
                    revisions = sum(file.rows for file in files), files[-1].last, elsewhere.get(day)
                    digest = xxh3_128_hexdigest(to_json([path, day, revisions, held, gone]))
                    if stale.pop(digest, None) is None:
                        last = _last_revisions(database, day, files, gone, held)
                        added += table.write(files[0].partition, _rows(files, last), digest)
        except (duckdb.OutOfMemoryException, duckdb.IOException) as error:
            cause = str(error).partition("\n")[0]
            raise SidecarError(f"cannot work out the current labels in {scratch} (set TMPDIR): {cause}") from None
    if added or stale or clock != before:
        table.commit(added, list(stale.values()), {"clock": clock})


def _midnight(day: str) -> datetime:
    return datetime.combine(date.fromisoformat(day), time(), UTC)


def _connect(scratch: str) -> duckdb.DuckDBPyConnection:
    config: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    database = duckdb.connect(config=config | {"memory_limit": "600MB", "threads": 1, "temp_directory": scratch})
    database.execute("SET enable_progress_bar = false")
    return database


def _withdrawn_by_day(ledger: ArchiveLedger, rules: Rulebook) -> defaultdict[tuple[Any, str], list[tuple[Any, ...]]]:
    found = defaultdict(list)
    for histories in read_withdrawn(ledger, rules.paths).values():
        for one in histories:
            day = str(one.decision_time.astimezone(UTC).date())
            found[one.path, day].append((one.decision_id, one.target, one.first_recorded, one.last_recorded))
    return found


def _find_scattered(database: duckdb.DuckDBPyConnection, days: Days) -> dict[str, str]:
    """Fill `scattered` with the revisions of ids that lie under several dates: a decision's time moved, or its id
    was reused. Return, for each such date, a digest of those revisions wherever they are."""
    _load(database, "hashes", days, ["decision_hash"])
    database.execute(
        """CREATE OR REPLACE TABLE spread AS SELECT decision_hash, list(day) AS days
           FROM (SELECT DISTINCT * FROM hashes WHERE decision_hash IN
                 (SELECT decision_hash FROM hashes GROUP BY ALL HAVING min(day) <> max(day))) GROUP BY ALL;
           DROP TABLE hashes"""
    )
    affected = database.execute("SELECT DISTINCT unnest(days)::VARCHAR FROM spread").fetchall()
    among = "decision_hash IN (SELECT decision_hash FROM spread)"
    _load(database, "scattered", {day: days[day] for (day,) in affected}, _KEYS, among)
    digests = database.execute(
        """SELECT day::VARCHAR, concat(sum(revisions), ' ', sum(total)) FROM (
               SELECT unnest(list(DISTINCT day)) AS day, count(*) AS revisions, sum(sequence) AS total
               FROM scattered GROUP BY decision_hash) GROUP BY ALL"""
    )
    return dict(digests.fetchall())


def _load(database: duckdb.DuckDBPyConnection, table: str, days: Days, names: list[str], where: str = "true") -> None:
    """Make a table of these columns and `day`."""
    select = f"SELECT *, $1::DATE AS day FROM rows WHERE {where}"
    database.register("rows", SCHEMAS[LABELS].empty_table().select(names))
    database.execute(f"CREATE OR REPLACE TABLE {table} AS {select}", [None])
    for day, files in days.items():
        for file in files:
            database.register("rows", pa.concat_tables(read_groups(file, names)).select(names))
            database.execute(f"INSERT INTO {table} {select}", [day])


def _last_revisions(
    database: duckdb.DuckDBPyConnection, day: str, files: list[DataFile], gone: Sequence[Any], held: Sequence[Any]
) -> pa.Table:
    _load(database, "here", {day: files}, _KEYS)
    for name, rows, schema in (("withdrawn", gone, _WITHDRAWN), ("held", held, _HELD)):
        columns = [[row[at] for row in rows] for at in range(len(schema))]
        database.register(name, pa.table(columns, schema=schema))
    database.execute("SET VARIABLE day = ?::DATE", [day])
    return database.sql(_LAST).to_arrow_table().combine_chunks()


def _rows(files: list[DataFile], last: pa.Table) -> Iterator[pa.Table]:
    """Both the files and `last` are in the order of `sequence`."""
    schema, sequences = CURRENT_SCHEMA.remove(CURRENT_SCHEMA.get_field_index("path")), last["sequence"].to_numpy()
    for file in files:
        for rows in read_groups(file, [name for name in WAREHOUSE if name != "path"]):
            start, end = sequences.searchsorted([rows["sequence"][0].as_py(), rows["sequence"][-1].as_py() + 1])
            chosen = last[int(start) : int(end)]
            rows = rows.filter(pc.is_in(rows["sequence"], chosen["sequence"]))
            columns = dict(zip(rows.column_names, rows.columns, strict=True)) | {"on_hold": chosen["on_hold"]}
            if pc.any(chosen["withdrawn"]).as_py():
                reasons = zip(rows["ineligible"].to_pylist(), chosen["withdrawn"].to_pylist(), strict=True)
                columns["ineligible"] = [_with_no_consent(some) if is_gone else some for some, is_gone in reasons]
                columns["eligible"] = pc.and_not(rows["eligible"], chosen["withdrawn"])
            yield pa.table(columns, schema=schema)


def _with_no_consent(reasons: list[str]) -> list[str]:
    return reasons if Ineligibility.NO_CONSENT in reasons else [*reasons, Ineligibility.NO_CONSENT.value]
