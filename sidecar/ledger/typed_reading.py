"""Reads a stream as typed columns, whether its records are archived or are JSON lines in a tail or a folder."""

import tempfile
from collections.abc import Collection, Iterable, Iterator
from itertools import compress
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sidecar.errors import SidecarError
from sidecar.ledger import row_groups
from sidecar.ledger.base import ArchivedFile, Ledger
from sidecar.ledger.columns import SCHEMAS, typed
from sidecar.ledger.only import TAIL_START, Only
from sidecar.ledger.row_groups import Condition

_BATCH_BYTES = 16 << 20
_INDEXED = {
    *("sequence", "path", "target", "decision_id", "case_id", "decision_hash", "case_hash", "recorded_time"),
    *("revision", "decision_time", "no_consent", "review_ids", "model_versions"),
    *("type", "quarantine_id", "status", "reason", "record_type"),
}
"""The columns by which rows are chosen. They are made once for all of a tail, and the others only for chosen rows."""
_indexes: WeakKeyDictionary[Ledger, dict[str, ArchivedFile]] = WeakKeyDictionary()


def read_typed(
    ledger: Ledger, stream: str, names: Collection[str], only: Only, *conditions: Condition
) -> Iterator[pa.Table]:
    """The records that `only` and the conditions admit, whatever their time, and even if they are erased.

    A name like `outcomes.source` is a part of a column, and a table may have more of its parts than were asked for.
    """
    yield from row_groups.read(ledger.archived(stream), names, only, *conditions)
    index = [_index_of_tail(ledger, stream)]
    if _INDEXED.issuperset(names):
        yield from row_groups.read(index, names, only, *conditions)
    elif found := [table["sequence"].to_numpy() for table in row_groups.read(index, ["sequence"], only, *conditions)]:
        places = np.concatenate(found) - TAIL_START
        wanted = np.zeros(places.max() + 1, dtype=bool)
        wanted[places] = True
        lines = compress(enumerate(ledger.tail(stream), TAIL_START), wanted.tobytes())
        yield from typed_lines(ledger, stream, names, lines)


def typed_lines(
    ledger: Ledger, stream: str, names: Collection[str], lines: Iterable[tuple[int, bytes]]
) -> Iterator[pa.Table]:
    """These columns of some of the ledger's records, each of which comes with its number."""
    columns = dict.fromkeys(name.partition(".")[0] for name in names)
    numbers, batch, size = list[int](), list[bytes](), 0
    for number, line in lines:
        numbers.append(number)
        batch.append(line)
        if (size := size + len(line)) > _BATCH_BYTES:
            yield typed(stream, batch, numbers, ledger.name, columns)
            numbers, batch, size = [], [], 0
    if batch:
        yield typed(stream, batch, numbers, ledger.name, columns)


def _index_of_tail(ledger: Ledger, stream: str) -> ArchivedFile:
    """A temporary file, which lasts until the ledger is closed."""
    made = _indexes.setdefault(ledger, {})
    if stream not in made:
        schema = pa.schema([field for field in SCHEMAS[stream] if field.name in _INDEXED])
        lines = (one for one in enumerate(ledger.tail(stream), TAIL_START) if one[1].strip())
        try:
            file = Path(ledger.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-")), f"{stream}.parquet")
            with pq.ParquetWriter(file, schema, use_dictionary=False, write_statistics=False) as writer:
                for table in typed_lines(ledger, stream, schema.names, lines):
                    writer.write_table(table)
        except OSError as error:
            raise SidecarError(f"cannot index {stream} in {tempfile.gettempdir()} (set TMPDIR): {error}") from None
        made[stream] = ArchivedFile(str(file), {}, None, lambda: pa.OSFile(str(file)), 0)
    return made[stream]
