"""One Delta table. `deltalake` keeps its log, and Arrow writes its files.

The files are written here so that rows stay in order and the log's statistics hold no id, which an erasure could not
take back. Within a partition, the files' ranges of `sequence` never overlap.
"""

import json
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache, cached_property
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from deltalake import CommitProperties, DeltaTable, Transaction
from deltalake.transaction import AddAction, RemoveAction

from sidecar.errors import SidecarError
from sidecar.ledger.archive.location import Location
from sidecar.ledger.base import ArchivedFile

FOLDER = "delta"
DAY = "decision_date"
Partition = dict[str, str | None]
NEXT_SEQUENCE = "next_sequence"
PURGED_ERASURES, PURGED_SEQUENCE = "purged_erasures", "purged_sequence"
"""Counters: the rows before this sequence have been checked against this many of the journal's erasures."""
_TOPIC_ID = "sidecar.topicId"
_PROPERTIES = {
    "delta.checkpointInterval": "10",
    "delta.logRetentionDuration": "interval 7 days",
    "delta.deletedFileRetentionDuration": "interval 1 days",
    "delta.dataSkippingStatsColumns": "sequence,recorded_time",
}
_GROUP_ROWS, _GROUP_BYTES = 16_384, 64 << 20
_SMALL_BYTES, _LARGE_BYTES = 1 << 20, 128 << 20
_UNREPEATED = ("json", "features", "sequence", "decision_hash", "case_hash")


@dataclass(frozen=True)
class DataFile(ArchivedFile):
    key: str
    """Its name within the table."""
    size: int
    rows: int
    first: int
    last: int
    """The least and the greatest `sequence`."""


class Table:
    """A snapshot, which only its own commits move on. Counters are numbers that commit together with the files."""

    def __init__(self, location: Location, name: str) -> None:
        self.location, self._folder = location, f"{FOLDER}/{name}"
        with location.failures("read"):
            self._delta = DeltaTable(location.url(self._folder), storage_options=location.options)
        metadata = self._delta.metadata()
        self._partition_by: list[str] = metadata.partition_columns
        self.topic_id: str = metadata.configuration.get(_TOPIC_ID, "")

    @staticmethod
    def create(location: Location, name: str, schema: pa.Schema, partition_by: list[str], topic_id: str) -> None:
        """Do nothing if it exists."""
        DeltaTable.create(
            location.url(f"{FOLDER}/{name}"),
            schema.append(pa.field(DAY, pa.date32())) if DAY in partition_by else schema,
            mode="ignore",
            partition_by=partition_by,
            configuration=_PROPERTIES | {_TOPIC_ID: topic_id},
            storage_options=location.options,
            raise_if_key_not_exists=False,
        )
        location.sync(f"{FOLDER}/{name}/_delta_log")

    @cached_property
    def files(self) -> list[DataFile]:
        """In the order of their first rows."""
        with self.location.failures("read"):
            actions = self._delta.get_add_actions(flatten=True)
        if not actions.num_rows:
            return []
        names = ["path", "size_bytes", "num_records", "min.sequence", "max.sequence", "max.recorded_time"]
        columns = [actions[name].to_pylist() for name in (*names, *(f"partition.{one}" for one in self._partition_by))]
        purged = self.counter(PURGED_ERASURES) or 0, self.counter(PURGED_SEQUENCE) or 0
        return sorted((self._file(purged, row) for row in zip(*columns, strict=True)), key=lambda file: file.first)

    def _file(self, purged: tuple[int, int], row: Sequence[Any]) -> DataFile:
        key, size, rows, first, last, recorded, *values = row
        name = f"{self._folder}/{key}"
        if not key.endswith(".zstd.sidecar.parquet") or None in (rows, first, last):
            raise SidecarError(
                f"another program has written {self.location.name}/{name}, so its rows may be out of order: "
                "restore the table to the version before that"
            )
        partition = dict(zip(self._partition_by, map(_as_text, values), strict=True))
        common = f"{self.location.name}/{name}", partition, recorded, lambda: self.location.open(name)
        erasures, checked_until = purged
        return DataFile(*common, erasures if last < checked_until else 0, key, size, rows, first, last)

    def counter(self, name: str) -> int | None:
        with self.location.failures("read"):
            return self._delta.transaction_version(f"sidecar.{name}")

    @property
    def next_sequence(self) -> int:
        return self.counter(NEXT_SEQUENCE) or 0

    def offsets(self, partitions: Iterable[int]) -> dict[int, int]:
        """Where the table ends in each of these Kafka partitions. One that it has never read is left out."""
        return {one: offset for one in partitions if (offset := self.counter(f"offset.{one}")) is not None}

    def append(self, rows: pa.Table, offsets: Mapping[int, int] | None = None, **counters: int) -> None:
        """Commit rows that are in order, from `next_sequence` on, and the Kafka offsets that follow them."""
        counters |= {f"offset.{one}": offset for one, offset in (offsets or {}).items()}
        if len(rows):
            counters[NEXT_SEQUENCE] = rows["sequence"][-1].as_py() + 1
        self.commit([file for one, part in self._split(rows) for file in self.write(one, [part])], [], counters)

    def _split(self, rows: pa.Table) -> Iterator[tuple[Partition, pa.Table]]:
        if not self._partition_by:
            yield {}, rows
            return
        rows = rows.combine_chunks()
        keys = {one: rows["decision_time"].cast(pa.date32()) if one == DAY else rows[one] for one in self._partition_by}
        places = pa.table(keys | {"place": pa.arange(0, len(rows))})
        groups = places.group_by(self._partition_by, use_threads=False).aggregate([("place", "list")])
        for at, group in enumerate(groups.select(self._partition_by).to_pylist()):
            yield {name: _as_text(value) for name, value in group.items()}, rows.take(groups["place_list"][at].values)

    def write(self, partition: Partition, parts: Iterable[pa.Table], mark: str = "part") -> list[AddAction]:
        """Write a file whose name begins with `mark`, unless there are no rows. It counts once it is committed."""
        groups = _row_groups(part.select([n for n in part.column_names if n not in partition]) for part in parts)
        if (first := next(groups, None)) is None:
            return []
        # The log has each partition's exact values. Its folder only hints at them, so any name of a path is safe.
        folders = [f"{name}-{re.sub(r'[^A-Za-z0-9-]', '_', value or '')[:40]}" for name, value in partition.items()]
        key = "/".join([*folders, f"{mark}-{uuid.uuid4().hex}.zstd.sidecar.parquet"])
        rows, sequences, times, repeated = 0, list[int](), list[datetime](), _repeated_columns(first.schema)
        with self.location.create(f"{self._folder}/{key}") as stream:
            with pq.ParquetWriter(
                stream,
                first.schema,
                compression="zstd",
                use_dictionary=repeated,
                write_statistics=[*repeated, "sequence"],
                write_page_checksum=True,
            ) as writer:
                for group in chain([first], groups):
                    writer.write_table(group)
                    rows += len(group)
                    sequences += pc.min_max(group["sequence"]).as_py().values()
                    times += filter(None, pc.min_max(group["recorded_time"]).as_py().values())
            size = stream.tell()
        statistics = _statistics(rows, sequences, times)
        return [AddAction(key, size, partition, _now_ms(), True, statistics)]

    def commit(self, added: Sequence[AddAction], removed: Sequence[DataFile], counters: Mapping[str, int]) -> None:
        """All or nothing. It fails if the table has had any other commit since this snapshot."""
        removals = [
            RemoveAction(
                path=one.key,
                data_change=True,
                deletion_timestamp=_now_ms(),
                size=one.size,
                partition_values=one.partition,
            )
            for one in removed
        ]
        transactions = [Transaction(f"sidecar.{name}", value) for name, value in counters.items()]
        version = self._delta.version() + 1
        self._delta.create_write_transaction(
            [*added, *removals],
            "append",
            self._delta.schema(),
            self._partition_by,
            commit_properties=CommitProperties(max_commit_retries=0, app_transactions=transactions),
        )
        self.sync_log()
        self._delta.load_as_version(version)  # Not the latest, which may be another writer's.
        self.__dict__.pop("files", None)

    def partitions(self) -> list[list[DataFile]]:
        found: dict[tuple[str | None, ...], list[DataFile]] = {}
        for file in self.files:
            found.setdefault(tuple(file.partition.values()), []).append(file)
        return list(found.values())

    def compact(self) -> None:
        """Merge neighbours of about the same size. After n runs, a partition has about log n small files."""
        merges = [run for files in self.partitions() for run in _runs(files) if len(run) > 1]
        added = [new for run in merges for new in self.write(run[0].partition, chain(*map(read_groups, run)))]
        if merges:
            self.commit(added, [file for run in merges for file in run], {})

    def vacuum(self, hours: int) -> None:
        """Delete the files that were replaced, or written and never committed, at least this long ago."""
        if unused := self._delta.vacuum(hours, dry_run=True, enforce_retention_duration=False, full=True):
            # `deltalake` would delete another writer's files that this snapshot lacks. This commit fails if there are
            # any, and once it is made, no other writer can commit a file that is on the list.
            self.commit([], [], {})
            for key in unused:
                self.location.delete(f"{self._folder}/{key}")

    def sync_log(self) -> None:
        log = f"{self._folder}/_delta_log"
        for name in self.location.sizes(log, recursive=False) if self.location.is_local else ():
            if name >= f"{self._delta.version():020}":
                self.location.sync(f"{log}/{name}")

    def require_whole(self) -> None:
        sizes = self.location.sizes(self._folder, recursive=True)
        for file in self.files:
            if sizes.get(file.key) != file.size:
                raise SidecarError(f"{file.name}, which is part of the archive, is missing or cut short")


def read_groups(file: ArchivedFile, columns: Collection[str] | None = None, rows: int = _GROUP_ROWS) -> Iterator[Any]:
    """A file's rows as Arrow tables, each of at most `rows` and from one row group."""
    try:
        with file.open() as source:
            parquet = pq.ParquetFile(source, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True)
            for group in range(parquet.num_row_groups):
                for batch in parquet.iter_batches(rows, [group], columns, use_threads=False):
                    yield pa.Table.from_batches([batch])
    except (OSError, pa.ArrowException) as error:
        raise SidecarError(
            f"cannot read {file.name}, which is part of the archive. If `sidecar archive` has replaced it meanwhile, "
            f"try again: {error}"
        ) from None


def _row_groups(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    held, rows, size = [], 0, 0
    for part in parts:
        while len(part):
            piece, part = part[: _GROUP_ROWS - rows], part[_GROUP_ROWS - rows :]
            held.append(piece)
            rows, size = rows + len(piece), size + piece.nbytes
            if rows == _GROUP_ROWS or size >= _GROUP_BYTES:
                yield pa.concat_tables(held)
                held, rows, size = [], 0, 0
    if held:
        yield pa.concat_tables(held)


def _runs(files: list[DataFile]) -> list[list[DataFile]]:
    runs: list[list[DataFile]] = []
    for file in files:
        runs.append([file])
        while len(runs) > 1:
            older, newer = (sum(one.size for one in run) for run in runs[-2:])
            if older > max(2 * newer, _SMALL_BYTES) or older + newer > _LARGE_BYTES:
                break
            runs[-2:] = [runs[-2] + runs[-1]]
    return runs


@cache
def _repeated_columns(schema: pa.Schema) -> list[str]:
    """The columns that gain from a dictionary, by the names that Parquet gives to nested ones."""
    pq.write_metadata(schema, empty := pa.BufferOutputStream())
    columns = pq.read_metadata(pa.BufferReader(empty.getvalue())).schema
    return [column.path for column in columns if column.path not in _UNREPEATED]


def _statistics(rows: int, sequences: list[int], times: list[datetime]) -> str:
    least: dict[str, Any] = {"sequence": min(sequences)}
    greatest: dict[str, Any] = {"sequence": max(sequences)}
    if times:  # Delta keeps milliseconds, so the upper bound is rounded up.
        least["recorded_time"] = min(times).isoformat(timespec="milliseconds")
        greatest["recorded_time"] = (max(times) + timedelta(microseconds=999)).isoformat(timespec="milliseconds")
    return json.dumps({"numRecords": rows, "minValues": least, "maxValues": greatest, "nullCount": {"sequence": 0}})


def _as_text(value: str | date | None) -> str | None:
    return None if value is None else str(value)


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
