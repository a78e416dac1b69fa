"""Rewrites the files that hold erased records, since tools such as Spark do not apply the journal's erasures."""

from collections.abc import Iterator

import pyarrow as pa
import pyarrow.compute as pc

from sidecar.ledger.archive.reader import ArchiveLedger
from sidecar.ledger.archive.table import PURGED_ERASURES, PURGED_SEQUENCE, DataFile, read_groups
from sidecar.ledger.archive.tables import Archive
from sidecar.ledger.columns import typed
from sidecar.ledger.erasures import MAY_NAME_IDS
from sidecar.ledger.heads import Head
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING

Changes = dict[int, bytes | None]
"""What is left of a record, by its sequence."""


def purge(archive: Archive) -> int:
    """Return how many records were removed, or lost their original."""
    count = sum(file.rows for file in archive.table(JOURNAL).files if file.partition["type"] == "erasure")
    if not count:
        return 0
    search, purged = _Search(ArchiveLedger(archive)), 0
    # Labels go last, and in one commit, since they alone say which decisions an erased case had.
    for stream in (JOURNAL, QUARANTINE, TRAINING, LABELS):
        table = archive.table(stream)
        added, removed, unchecked = [], [], [file for file in table.files if file.purged_erasures != count]
        for file in unchecked:
            if changes := search.changes(stream, file):
                added += table.write(file.partition, _changed(stream, file, changes))
                removed.append(file)
                purged += len(changes)
        if unchecked:
            table.commit(added, removed, {PURGED_ERASURES: count, PURGED_SEQUENCE: table.next_sequence})
    return purged


class _Search:
    def __init__(self, ledger: ArchiveLedger) -> None:
        self._ledger = ledger
        self._erasures = erasures = ledger.erasures
        self._decisions = pa.array({name for _, name in (*erasures.decisions, *erasures.shared)}, pa.string())
        self._cases = pa.array({name for _, name in erasures.cases}, pa.string())

    def changes(self, stream: str, file: DataFile) -> Changes:
        if stream == JOURNAL and file.partition["type"] not in MAY_NAME_IDS:
            return {}
        groups = read_groups(file, ["sequence", "json", "decision_id", "case_id"])
        if stream in (LABELS, TRAINING):  # Only its ids can put such a row in question, and they are quick to read.
            if not any(map(len, map(self._named, read_groups(file, ["decision_id", "case_id"])))):
                return {}
            groups = map(self._named, groups)
        changes = {}
        for rows in groups:
            lines = rows["json"].cast(pa.binary()).to_pylist()
            for sequence, line in zip(rows["sequence"].to_pylist(), lines, strict=True):
                if (left := self._erasures.left_of(stream, self._ledger.decode(stream, line, Head), line)) != line:
                    changes[sequence] = left
        return changes

    def _named(self, rows: pa.Table) -> pa.Table:
        return rows.filter(
            pc.or_(pc.is_in(rows["decision_id"], self._decisions), pc.is_in(rows["case_id"], self._cases))
        )


def _changed(stream: str, file: DataFile, changes: Changes) -> Iterator[pa.Table]:
    sequences = pa.array(changes, pa.int64())
    for rows in read_groups(file):
        is_changed = pc.is_in(rows["sequence"], sequences)
        left = {one: line for one in rows["sequence"].filter(is_changed).to_pylist() if (line := changes[one])}
        rows = rows.filter(pc.invert(is_changed))
        if left:
            mended = typed(stream, list(left.values()), list(left), file.name, rows.column_names)
            rows = pa.concat_tables([rows, mended.cast(rows.schema)]).sort_by("sequence")
        yield rows
