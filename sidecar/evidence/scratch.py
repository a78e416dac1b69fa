"""The scratch database of a question. Its memory is bounded: what does not fit goes to disk."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
from duckdb import DuckDBPyConnection as Database

from sidecar.ledger.columns import MACROS, SCHEMAS, TIME, retyped

_MEMORY = "800MB"
_BATCH_ROWS = 122_880
"""One of the database's row groups. It takes a whole one over at a commit, and copies fewer rows a second time."""
_BATCH_BYTES = 96 << 20


def connect(scratch: Path) -> Database:
    config: dict[str, Any] = {
        "autoinstall_known_extensions": False,
        "autoload_known_extensions": False,
        "memory_limit": _MEMORY,
        "threads": 1,  # A second needs memory of its own, and adds to the CPU time.
        "checkpoint_threshold": "1TB",  # A checkpoint compresses the tables, which costs more than spilling them.
        "preserve_insertion_order": False,
        "temp_directory": str(scratch / "spill"),
    }
    database = duckdb.connect(":memory:", config=config)
    database.execute("SET enable_progress_bar = false")
    database.execute(MACROS)
    return database


def schema_of(stream: str, names: Collection[str]) -> pa.Schema:
    """These typed columns, or parts of them, as the database holds them: in UTC with no time zone."""
    fields = {}
    for column in dict.fromkeys(name.partition(".")[0] for name in names):
        kind = SCHEMAS[stream].field(column).type
        if column not in names:
            whole = kind.value_type if pa.types.is_list(kind) else kind
            parts = pa.struct([part for part in whole if f"{column}.{part.name}" in names])
            kind = pa.list_(parts) if pa.types.is_list(kind) else parts
        if column == "attributes":  # The database takes in a list ten times as fast as a map, whose keys it checks.
            kind = pa.list_(pa.struct({"key": kind.key_type, "value": kind.item_type}))
        fields[column] = retyped(kind, TIME, pa.timestamp("us"))
    return pa.schema(fields)


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return table.select(schema.names).cast(schema)


def fill(database: Database, name: str, select: str, schema: pa.Schema, tables: Iterable[pa.Table]) -> None:
    """Make a table, or replace it, from a query on `batch`, which stands for each part of `tables` in turn."""
    statement = f"CREATE OR REPLACE TABLE {name} AS {select}"
    for batch in _joined((conformed(table, schema) for table in tables), schema):
        database.register("batch", batch)
        database.execute(statement)
        statement = f"INSERT INTO {name} {select}"
    database.unregister("batch")


def fill_with_rows(database: Database, name: str, schema: pa.Schema, rows: Sequence[Sequence[Any]]) -> None:
    fill(database, name, "FROM batch", schema, [pa.table(list(zip(*rows, strict=True)), schema=schema)] if rows else [])


def _joined(tables: Iterable[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
    """Each statement takes milliseconds to plan, so small tables go in together. There is always at least one."""
    waiting, rows, size = list[pa.Table](), 0, 0
    for table in tables:
        row_bytes = table.get_total_buffer_size() / max(1, len(table))
        while len(table):
            if rows == _BATCH_ROWS or size > _BATCH_BYTES:
                yield pa.concat_tables(waiting)
                waiting, rows, size = [], 0, 0
            piece, table = table[: _BATCH_ROWS - rows], table[_BATCH_ROWS - rows :]
            waiting.append(piece)
            rows, size = rows + len(piece), size + round(len(piece) * row_bytes)
    yield pa.concat_tables(waiting) if waiting else schema.empty_table()
