"""Turns Parquet's types into what the same values would be in JSON. Only the decoder's process imports this."""

import base64
import json
from collections.abc import Callable, Collection, Iterator
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from itertools import islice
from typing import IO, Any
from uuid import UUID

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from sidecar.parsing.faults import TooLarge, Undecodable
from sidecar.rules import limits

_ROWS_AT_ONCE = 128
_VALUES_AT_ONCE = 8_000_000
_EXACT_FLOAT32 = 2**24
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 1000, "ns": 1}
_EPOCH = datetime(1970, 1, 1)
_OUT_OF_RANGE = "out of range"


class ArrowFile:
    def __init__(self, stream: IO[bytes]) -> None:
        self._file = pq.ParquetFile(
            stream,
            buffer_size=1 << 16,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",  # In nanoseconds, the year 9999 would wrap round to another date.
            page_checksum_verification=True,
        )
        self.columns: list[str] = self._file.schema_arrow.names
        self.row_count: int = self._file.metadata.num_rows

    def rows(self, columns: list[str], exact: Collection[str]) -> Iterator[dict[str, Any]]:
        in_utc, count = self._int96_in_utc(), 0
        # A batch spans row groups only by keeping them all, so each is read alone.
        for group in range(self._file.num_row_groups):
            for batch in self._file.iter_batches(_ROWS_AT_ONCE, [group], columns, use_threads=False):
                for name in exact:
                    _refuse_rounded(name, batch.column(name))
                values = [_values(batch.column(name), name in in_utc) for name in columns]
                count += batch.num_rows
                yield from _structs(columns, values, batch.num_rows)
        if count != self.row_count:
            raise Undecodable(f"the Parquet file is damaged: it should have {self.row_count} rows, and has {count}")

    def _int96_in_utc(self) -> set[str]:
        """The columns with INT96 times that are in UTC, although that type does not say so.

        Spark and Hive convert to UTC. Impala writes the time as it was given, and Arrow notes whether it had a zone.
        """
        metadata, paths = self._file.metadata, self._file.reader.column_paths
        found = {path[0] for at, path in enumerate(paths) if metadata.schema.column(at).physical_type == "INT96"}
        if not found or (metadata.created_by or "").startswith("impala"):
            return set()
        if noted := (metadata.metadata or {}).get(b"ARROW:schema"):
            written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(noted)))
            return {name for name in found if _has_only_zoned_times(written.field(name).type)}
        return found


def _has_only_zoned_times(kind: Any) -> bool:
    if types.is_timestamp(kind):
        return kind.tz is not None
    return all(_has_only_zoned_times(kind.field(at).type) for at in range(kind.num_fields))


def _refuse_rounded(name: str, array: Any) -> None:
    if types.is_float32(array.type) and (pc.max(pc.abs(array)).as_py() or 0) >= _EXACT_FLOAT32:
        raise Undecodable(f"its column {name!r} has 32-bit floats, which have rounded its ids: export it as integers")


def _values(array: Any, in_utc: bool, depth: int = 1) -> list[Any]:
    kind = array.type
    if depth > 2 * limits.NESTING:  # A row that is less deep is refused alone, by the checks of a record.
        raise RecursionError
    if len(array) > _VALUES_AT_ONCE:
        raise TooLarge(f"a column has over {_VALUES_AT_ONCE} values in {_ROWS_AT_ONCE} rows: write shorter lists")
    if isinstance(kind, pa.BaseExtensionType):
        stored = _values(array.storage, in_utc, depth)
        return _each(stored, _json) if kind.extension_name == "arrow.json" else stored
    if types.is_dictionary(kind):
        return _values(array.dictionary_decode(), in_utc, depth)
    if types.is_nested(kind):
        return _nested(array, partial(_values, in_utc=in_utc, depth=depth + 1))
    if types.is_temporal(kind):
        return _each(array.view(pa.int32() if kind.bit_width == 32 else pa.int64()).to_pylist(), _clock(kind, in_utc))
    if types.is_float32(kind) or types.is_float16(kind):
        array = array.cast(pa.float32())
        # The fewest digits that tell it apart are what was meant: 0.1, not 0.10000000149.
        pairs = zip(array.to_pylist(), array.cast(pa.string()).to_pylist(), strict=True)
        return [exact if exact is None or exact.is_integer() else float(short) for exact, short in pairs]
    values: list[Any] = array.to_pylist()
    if types.is_decimal(kind):
        return _each(values, _number)
    if types.is_fixed_size_binary(kind) and kind.byte_width == 16:
        return _each(values, lambda data: str(UUID(bytes=data)))
    return _each(values, _text) if bytes in map(type, values) else values


def _nested(array: Any, inner: Callable[[Any], list[Any]]) -> list[Any]:
    kind, whole = array.type, list[Any]()
    if types.is_struct(kind):
        whole += _structs([field.name for field in kind], [inner(child) for child in array.flatten()], len(array))
    elif types.is_map(kind):
        offsets = array.offsets.to_pylist()
        keys, items = (inner(child[offsets[0] : offsets[-1]]) for child in (array.keys, array.items))
        pairs = zip((key if isinstance(key, str) else json.dumps(key) for key in keys), items, strict=True)
        whole += (dict(islice(pairs, offsets[at + 1] - offsets[at])) for at in range(len(array)))
    else:
        elements = iter(inner(array.flatten()))
        whole += (list(islice(elements, length or 0)) for length in pc.list_value_length(array).to_pylist())
    return [one if valid else None for one, valid in zip(whole, array.is_valid().to_pylist(), strict=True)]


def _structs(names: list[str], columns: list[list[Any]], count: int) -> Iterator[dict[str, Any]]:
    for row in zip(*columns, strict=True) if columns else [()] * count:
        yield dict(zip(names, row, strict=True))


def _each(values: list[Any], convert: Callable[[Any], Any]) -> list[Any]:
    return [None if value is None else convert(value) for value in values]


def _clock(kind: Any, in_utc: bool) -> Callable[[int], str | float]:
    """How to write the count that stands for a date, a timestamp, a time of day or a duration."""
    if types.is_date(kind):
        return lambda count: _after(_EPOCH.date(), count * (86_400 * 10**9 if kind.bit_width == 32 else 10**6))
    step = _NANOSECONDS[kind.unit]
    if types.is_duration(kind):
        return lambda count: count * step / 10**9
    if types.is_time(kind):
        return lambda count: _after(_EPOCH, count * step).rpartition("T")[2]
    zone = "Z" if in_utc or kind.tz else ""
    return lambda count: _after(_EPOCH, count * step, zone)


def _after(epoch: date, nanoseconds: int, zone: str = "") -> str:
    try:
        return (epoch + timedelta(microseconds=nanoseconds // 1000)).isoformat() + zone
    except OverflowError:
        return _OUT_OF_RANGE


def _number(value: Decimal) -> int | float:
    return int(value) if value == value.to_integral_value() else float(value)


def _text(data: bytes) -> str:
    """Some writers store text as plain bytes."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        return base64.b64encode(data).decode()


def _json(text: str) -> Any:
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False).encode()  # Half a surrogate pair cannot be written.
    except (ValueError, RecursionError):
        return text
    return value
