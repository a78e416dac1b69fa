"""Hands the messages of one file to a `Reader`, each with its origin and the columns that the file's folders give."""

import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any

from msgspec.structs import replace

from sidecar.intake import reviews, rows
from sidecar.intake.columns import Columns
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.folders import partition_of
from sidecar.intake.formats import connect, containers, json_files, schemas
from sidecar.intake.formats.parquet import ParquetFile
from sidecar.intake.formats.protobuf import wire
from sidecar.intake.formats.tables import NOT_UTF8, BadRow, Table, fold, without_nulls
from sidecar.intake.left_out import Tally
from sidecar.intake.reader import Decoded, Reader
from sidecar.parsing import cells
from sidecar.parsing.bounded import load_json
from sidecar.parsing.faults import Fault, TooLarge, Undecodable
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.rules import limits
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Item, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import Settings

Messages = Iterator[list[Item]]
_EXACT = cells.ID_FIELDS | {"sequence"}


class FileReader:
    """Has a method for each format, which yields the records of one message at a time."""

    def __init__(self, settings: Settings, file: Path, input_name: str | None, tally: Tally | None) -> None:
        self._settings, self._file = settings, file
        self._reader = Reader(settings, [input_name] if input_name else (), tally=tally)
        self.own = settings.inputs[input_name] if input_name else None
        self.name = str(file).encode(errors="replace").decode()
        self._columns, self._declared = Columns(self.own), DeclaredPaths(settings)
        self._parser = cells.ValueParser(self.own.decimal if self.own else None)
        partition = {} if self._columns.are_fixed else partition_of(file)
        self._partition = {name: cell for name, cell in partition.items() if self._columns.may_read(name)}
        self.partition_is_text = not NOT_UTF8.search("".join([*self._partition, *self._partition.values()]))
        self._native_partition = rows.typed_cells(self._partition, self._parser) if self._columns.are_native else {}

    def table(self, stream: IO[bytes]) -> Messages:
        own, text = self.own, io.TextIOWrapper(stream, "utf-8", "surrogateescape")
        escape, columns = (own.escape, own.columns) if own else (None, ())
        table = Table(text, self._columns.needed, self._partition, escape, columns, other=reviews.COLUMNS)
        kind: Decoded = "semicolon-cells" if table.separator == ";" else "cells"
        is_review = table.has(reviews.COLUMNS)
        if table.header and not is_review:
            self._columns.require_tested([*table.header, *self._partition])
        reader = Reader(self._settings) if is_review else self._reader
        read = reviews.ReviewReader(reader).read if is_review else reader.read_decoded
        for number, row in table:
            origin = self._origin(number)
            yield (
                reader.refuse(row.fault, row.raw, origin, kind) if isinstance(row, BadRow) else read(row, kind, origin)
            )

    def json(self, stream: IO[bytes], start: bytes) -> Messages:
        last, count = 0, 0
        for number, data in json_files.messages(stream, start):
            origin = Origin(self.name, -1, number)
            if self._partition or len(data) >= json_files.LONGEST:
                items = self._encoded(data, origin, self._json_document)
            else:
                items = self._reader.read(data, origin, None)
            # An origin names one record, so those that share a line are numbered on from each other.
            if number == last:
                _number(items, origin, count + 1)
            last, count = number, len(items) + (count if number == last else 0)
            yield items

    def avro(self, stream: IO[bytes]) -> Messages:
        as_json = connect.with_schema if self.own and self.own.format == "debezium" else schemas.as_json
        for number, record in enumerate(containers.records(stream, as_json), 1):
            yield self._document(record, self._origin(number))

    def protobuf(self, stream: IO[bytes]) -> Messages:
        for number, data in enumerate(wire.delimited(stream), 1):
            yield self._reader.read(data, self._origin(number), None)

    def parquet(self, size: int, progress: Callable[[int], object]) -> Messages:
        with ParquetFile(self._file) as file:
            layout = file.layout()
            wanted = [name for name in layout.columns if self._columns.may_read(name)]
            if len({fold(name) for name in wanted}) < len(wanted):
                raise Undecodable("two of its columns have the same name: rename one")
            if layout.rows and not self._columns.are_fixed:
                present = {fold(name) for name in (*layout.columns, *self._partition)}
                if missing := [name for name in self._columns.needed if fold(name) not in present]:
                    advice = "map it with --input" if self._columns.are_native else "reset its pandas index"
                    raise Undecodable(f"it has no column {missing[0]!r}: check the names, or {advice}")
                self._columns.require_tested([*layout.columns, *self._partition])
            exact = [name for name in wanted if self._columns.field_of(name) in _EXACT]
            read = partial(self._typed_row, tidied=[name for name in wanted if self._columns.field_of(name)])
            for number, data in enumerate(file.rows(wanted, exact), 1):
                yield self._encoded(data, self._origin(number), read)
                progress(size * number // max(layout.rows, 1) - size * (number - 1) // max(layout.rows, 1))

    def _origin(self, number: int) -> Origin:
        return Origin(self.name, -1, number)

    def _encoded(self, data: bytes, origin: Origin, read: Callable[[Any, Origin], list[Item]]) -> list[Item]:
        """Decode a message in JSON for `read`, or refuse it."""
        try:
            if len(data) >= json_files.LONGEST:
                too_long = TooLarge(f"It is over {limits.DECOMPRESSED_BYTES} bytes, so only its start is kept.")
                raise too_long.with_partial_content(partial(parse_partial_json, data))
            body = load_json(data)
        except Fault as fault:
            content = fault.partial_content()
            parts = [self._with_partition(part) for part in (content if isinstance(content, list) else [content])]
            kept = data if len(data) <= limits.RECORD_BYTES else data[: limits.EXCERPT_BYTES]
            return self._reader.refuse(fault.with_partial_content(lambda: parts), kept, origin)
        return read(body, origin)

    def _json_document(self, body: Any, origin: Origin) -> list[Item]:
        if self._columns.are_native or not isinstance(body, list):
            return self._document(body, origin)
        items = [item for element in body for item in self._document(element, origin)]
        _number(items, origin, 1)
        return items

    def _document(self, body: Any, origin: Origin, untyped: Sequence[str] = ()) -> list[Item]:
        whole = self._with_partition(body)
        if whole is not body:
            untyped = [*untyped, *(name for name in whole if name not in body)]
        return self._reader.read_decoded(whole, "document", origin, untyped=untyped)

    def _with_partition(self, body: Any) -> Any:
        if not (self._partition and isinstance(body, dict)):
            return body
        if self._columns.are_native:
            return rows.with_cells(body, self._native_partition, self._declared)
        return _lacking(without_nulls(self._partition), body) | body

    def _typed_row(self, row: dict[str, Any], origin: Origin, tidied: list[str]) -> list[Item]:
        """In the `tidied` columns, text such as the id `7.0` or `None` is read as in any table."""
        if not self._columns.are_native:
            return self._document(row, origin, [name for name in tidied if isinstance(row[name], str)])
        try:
            fields, problem = rows.read_typed_row(
                _lacking(self._native_partition, row) | row, self._parser, self._declared
            )
        except Fault as fault:
            return self._reader.refuse(fault.with_partial_content(lambda: row), b"", origin)
        items = self._reader.read_decoded(fields, "document", origin)
        for item in items if problem else ():
            if isinstance(item, Refusal) and item.reason == Reason.INVALID:
                item.detail = problem or item.detail
        return items


def _number(items: list[Item], origin: Origin, first: int) -> None:
    for number, item in enumerate(items, first):
        item.origin = replace(origin, item=number)


def _lacking(partition: dict[str, Any], row: dict[str, Any]) -> dict[str, Any]:
    """The partition's columns that the row does not have itself."""
    own = {fold(name) for name in row} if partition else ()
    return {name: cell for name, cell in partition.items() if fold(name) not in own}
