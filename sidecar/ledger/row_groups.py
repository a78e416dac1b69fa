"""Reads some columns of some rows of Parquet files, one row group at a time.

A file is passed over by its partition or its last recorded time. In each row group, the columns that decide are read
first, and the wanted ones only if a row is left.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sidecar.errors import SidecarError
from sidecar.ledger.base import ArchivedFile
from sidecar.ledger.only import Only, hash_of
from sidecar.rules import ticks

_FEW = 512
_MOST_FOOTERS = 500
_footers: dict[str, tuple[pq.FileMetaData, dict[str, list[int]]]] = {}
"""A question goes through the same files several times, and parsing a footer is most of the cost of a search.

A file's name is never used again for other content. Footers are large, and a search for ids is often all that a command
does, so that keeps none.
"""


class Condition(NamedTuple):
    columns: list[str]
    holds: Callable[[pa.Table], Any]
    """For a table with those columns: a NumPy array that is true for each row that is wanted."""


class Numbers:
    """A set of whole numbers from 0 up, in which millions can be looked up at once."""

    def __init__(self, numbers: Any) -> None:
        self.sorted = np.sort(np.asarray(numbers, dtype=np.int64))
        self._low_bits = 2 ** min(22, len(self.sorted).bit_length() + 8) - 1
        self._sieve = np.zeros(self._low_bits + 1, dtype=bool)  # It saves most binary searches.
        self._sieve[self.sorted & self._low_bits] = True

    def has(self, numbers: Any) -> Any:
        found = self._sieve.take(numbers & self._low_bits)
        maybe = numbers[found]
        found[found] = self.sorted.take(self.sorted.searchsorted(maybe), mode="clip") == maybe
        return found

    def in_column(self, name: str) -> Condition:
        return Condition([name], lambda table: self.has(_integers(table[name])))


def read(files: Iterable[ArchivedFile], names: Collection[str], only: Only, *first: Condition) -> Iterator[pa.Table]:
    """The rows that `only` and the conditions admit. A name like `outcomes.source` is a part of a column."""
    if only.is_nothing:
        return
    conditions = [*first, *_conditions(only)]
    for file in files:
        if _may_have(file, only):
            try:
                with file.open() as source:
                    yield from _read_file(_File(file, source, keep_footer=not only.names_ids), names, conditions)
            except (OSError, pa.ArrowException) as error:
                raise SidecarError(f"cannot read {file.name}, which is part of the ledger: {error}") from None


class _File:
    """`pq.ParquetFile` takes longer to open a file of this many columns than a search takes to read it."""

    def __init__(self, file: ArchivedFile, source: Any, keep_footer: bool) -> None:
        self.partition, self.reader = file.partition, pq.ParquetReader()
        footer, leaves = _footers.get(file.name, (None, None))
        self.reader.open(source, metadata=footer, pre_buffer=False, page_checksum_verification=True)
        self._leaves = leaves or _leaves_of(tuple(map(tuple, self.reader.column_paths)))
        if keep_footer and len(_footers) < _MOST_FOOTERS:
            _footers[file.name] = self.reader.metadata, self._leaves

    def read(self, group: int, names: Collection[str]) -> pa.Table:
        """Without the partition's columns, which a file does not hold."""
        return self.reader.read_row_group(group, column_indices=self._places(names), use_threads=False)

    def read_few(self, group: int, names: Collection[str], wanted: Any) -> pa.Table:
        """Only the wanted rows. A row group's JSON takes tens of megabytes, so it is never all in memory."""
        batches, start = [], 0
        for batch in self.reader.iter_batches(_FEW, [group], self._places(names), use_threads=False):
            batches.append(batch.filter(_flags(wanted[start : (start := start + len(batch))])))
            if not wanted[start:].any():
                break
        return pa.Table.from_batches(batches)

    def _places(self, names: Collection[str]) -> list[int]:
        if missing := [name for name in names if name not in self._leaves and name not in self.partition]:
            raise pa.ArrowInvalid(f"it has no column {missing[0]}")
        return [leaf for name in names for leaf in self._leaves.get(name, ())]


@cache
def _leaves_of(paths: tuple[tuple[str, ...], ...]) -> dict[str, list[int]]:
    """The positions of Parquet's own columns that make up each of ours, and each part of one."""
    leaves: dict[str, list[int]] = {}
    for at, (column, *within) in enumerate(paths):
        leaves.setdefault(column, []).append(at)
        if part := within[2:] if within[:1] == ["list"] else within:
            leaves.setdefault(f"{column}.{part[0]}", []).append(at)
    return leaves


def _read_file(file: _File, names: Collection[str], conditions: Sequence[Condition]) -> Iterator[pa.Table]:
    conditions = [one for one in conditions if one.columns[0] not in file.partition]
    for group in range(file.reader.num_row_groups):
        wanted = None
        for condition in conditions:
            found = condition.holds(file.read(group, condition.columns))
            if not (wanted := found if wanted is None else wanted & found).any():
                break
        else:
            if wanted is None or wanted.all():
                table = file.read(group, names)
            elif "json" in names and np.count_nonzero(wanted) <= _FEW:
                table = file.read_few(group, names, wanted)
            else:
                table = file.read(group, names).filter(_flags(wanted))
            for name in file.partition.keys() & set(names):
                table = table.append_column(name, _repeated(file.partition[name], len(table)))
            yield table


def _may_have(file: ArchivedFile, only: Only) -> bool:
    if only.erased_by is not None and only.erased_by <= file.purged_erasures:
        return False
    for name, wanted in _texts(only).items():
        if name in file.partition and file.partition[name] not in wanted:
            return False
    if day := file.partition.get("decision_date"):
        first = datetime.fromisoformat(day).replace(tzinfo=UTC)
        if (only.end and only.end <= first) or (only.start and (only.start - first).days > 0):
            return False
    return not (only.recorded_since and file.last_recorded and file.last_recorded < only.recorded_since)


def _texts(only: Only) -> dict[str, Collection[str]]:
    given = {"path": only.path, "target": only.target}
    texts: dict[str, Collection[str]] = {name: [text] for name, text in given.items() if text is not None}
    return texts if only.types is None else texts | {"type": only.types}


def _conditions(only: Only) -> Iterator[Condition]:
    """The one that is likely to leave the fewest rows comes first."""
    if only.names_ids:
        ids = {of: names for of, names in (("decision", only.decisions), ("case", only.cases)) if names}
        hashes = [Numbers(list(map(hash_of, names))).in_column(f"{of}_hash") for of, names in ids.items()]
        yield _either(hashes)
        yield _either([_among(f"{of}_id", names) for of, names in ids.items()])
    if only.start or only.end:
        yield _between("decision_time", only.start, only.end)
    if only.recorded_since:
        yield _between("recorded_time", only.recorded_since, None)
    yield from (_among(name, wanted) for name, wanted in _texts(only).items())


def _either(conditions: Sequence[Condition]) -> Condition:
    def holds(table: pa.Table) -> Any:
        return reduce(np.logical_or, (one.holds(table) for one in conditions))

    return Condition([name for one in conditions for name in one.columns], holds)


def _between(name: str, start: datetime | None, end: datetime | None) -> Condition:
    """A row with no time is wanted, so that a damaged label is noticed."""
    low, high = ticks.micros(start) if start else -ticks.NEVER, ticks.micros(end) if end else ticks.NEVER

    def holds(table: pa.Table) -> Any:
        times = _integers(table[name])
        return (low <= times) & (times < high) | _booleans(table[name].is_null())

    return Condition([name], holds)


def _among(name: str, texts: Collection[str]) -> Condition:
    wanted = _strings(texts)
    return Condition([name], lambda table: _booleans(pc.is_in(table[name], wanted)))


def any_among(name: str, texts: Collection[str]) -> Condition:
    """For a column of lists."""
    wanted = _strings(texts)

    def holds(table: pa.Table) -> Any:
        lists, found = table[name].combine_chunks(), np.zeros(len(table), dtype=bool)
        found[_integers(pc.list_parent_indices(lists).filter(pc.is_in(pc.list_flatten(lists), wanted)))] = True
        return found

    return Condition([name], holds)


# Arrays are made from buffers here, because `pa.array` and `to_numpy` import pandas if it is installed. That alone
# would cost more than a search of ten million rows.


def _integers(column: Any) -> Any:
    """A column of 64-bit numbers or times. A null is any number."""
    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    return np.frombuffer(array.buffers()[1] or b"", np.int64, len(array), 8 * array.offset)


def _booleans(column: pa.ChunkedArray) -> Any:
    array = column.cast(pa.uint8()).combine_chunks()
    return np.frombuffer(array.buffers()[1] or b"", bool, len(array), array.offset)


def _flags(flags: Any) -> pa.Array:
    return pa.Array.from_buffers(pa.bool_(), len(flags), [None, pa.py_buffer(np.packbits(flags, bitorder="little"))])


def _strings(texts: Collection[str]) -> pa.Array:
    encoded = [text.encode(errors="surrogatepass") for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return pa.StringArray.from_buffers(len(encoded), pa.py_buffer(ends), pa.py_buffer(b"".join(encoded)))


def _repeated(text: str | None, times: int) -> pa.Array:
    return pa.nulls(times, pa.string()) if text is None else pa.repeat(_strings([text])[0], times)
