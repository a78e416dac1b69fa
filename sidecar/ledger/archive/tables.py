"""An archive's tables: one for each stream, and one of current labels."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Self

import pyarrow as pa

from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.table import DAY, Table
from sidecar.ledger.columns import SCHEMAS, WAREHOUSE, typed
from sidecar.rules import ticks
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING

CURRENT = "current_labels"
CURRENT_SCHEMA = pa.schema([*(SCHEMAS[LABELS].field(name) for name in WAREHOUSE), ("on_hold", pa.bool_())])
LOST_UNTIL = "lost_until"
"""A counter with `Ledger.lost_until` in Unix microseconds, if the topic had lost records before its table was begun."""
_PARTITIONS = {
    CURRENT: ["path", DAY],
    JOURNAL: ["type"],
    LABELS: ["path", DAY],
    TRAINING: ["path", DAY],
    QUARANTINE: [],
}
_PARSE_BYTES = 16 << 20
_COMMIT_BYTES = 96 << 20


class Archive:
    """Each table is opened when it is first asked for, and stays at that version."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._tables: dict[str, Table] = {}

    @classmethod
    def create(cls, location: Location, topic_ids: Mapping[str, str], *, stamp: bool = True) -> Self:
        """Make the tables that are missing. Until it is stamped, no reader takes it for an archive."""
        for name, partition_by in _PARTITIONS.items():
            Table.create(location, name, SCHEMAS.get(name, CURRENT_SCHEMA), partition_by, topic_ids.get(name, ""))
            Table(location, name).sync_log()
        if stamp:
            location.stamp()
        return cls(location)

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self.location, name)
        return self._tables[name]

    def tables(self) -> list[Table]:
        """Current labels are opened first, so a writer cannot replace newer ones with what it makes of older labels."""
        return [self.table(name) for name in _PARTITIONS]

    def clock(self) -> tuple[datetime | None, int]:
        """The time up to which it is complete, and how many decisions were then still to be revised."""
        journal = self.table(JOURNAL)
        clock = journal.counter("clock")
        return None if clock is None else ticks.from_micros(clock), journal.counter("unrevised_decisions") or 0

    def set_clock(self, clock: datetime | None, unrevised_decisions: int) -> None:
        """Call it once every stream has been copied up to `clock`. The clock never goes back."""
        before, _ = self.clock()
        if clock and (before is None or before <= clock):
            counters = {"clock": ticks.micros(clock), "unrevised_decisions": unrevised_decisions}
            self.table(JOURNAL).commit([], [], counters)

    def copy(self, stream: str, lines: Iterable[bytes], offsets: Mapping[int, int], where: str, **counters: int) -> int:
        """Append records, and return how many. The caller keeps `offsets` just past the last line that was taken."""
        table, parts, size = self.table(stream), [SCHEMAS[stream].empty_table()], 0
        first = sequence = table.next_sequence
        for batch in _batches(lines):
            parts.append(typed(stream, batch, pa.arange(sequence, sequence + len(batch)), where))
            sequence, size = sequence + len(batch), size + sum(map(len, batch))
            if size >= _COMMIT_BYTES:
                table.append(pa.concat_tables(parts), offsets, **counters)
                parts, size = parts[:1], 0
        if size or table.offsets(offsets) != offsets:
            table.append(pa.concat_tables(parts), offsets, **counters)
        return sequence - first


def _batches(lines: Iterable[bytes]) -> Iterator[list[bytes]]:
    """It never reads ahead of the batch that it yields."""
    batch, size = [], 0
    for line in lines:
        batch.append(line)
        if (size := size + len(line)) >= _PARSE_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
