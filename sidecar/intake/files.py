"""Reads the files given to `replay` and `check`: JSON Lines, CSV and Avro, gzipped or not."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from sidecar.errors import SidecarError
from sidecar.intake import rows
from sidecar.intake.formats import containers
from sidecar.intake.formats.tables import BadRow, Table
from sidecar.intake.reader import Decoded, Reader
from sidecar.parsing.bounded import GZIP, load_json, without_bom
from sidecar.parsing.faults import Fault, TooLarge, Unavailable, Undecodable
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.rules import limits
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Item
from sidecar.rules.records import Origin
from sidecar.settings import Settings
from sidecar.settings.inputs import InputSettings

Progress = Callable[[int], object]
_BUFFER_BYTES = 1 << 16
_NEWLINE = ord("\n")
_SPREAD_OVER_LINES = re.compile(rb'\s*(?:\[\s*\n\s*\{|\[?\{\s*\n[ \t]+")')
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is in UTF-16: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "it is a workbook or a zip archive: save it as CSV UTF-8, or unpack it",
    (b"PAR1",): "it is Parquet: export it as JSON Lines, CSV or Avro",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", GZIP): "unpack it first: only one layer of gzip is read",
}


def read_file(settings: Settings, file: Path, input_name: str | None, progress: Progress) -> Iterator[Item]:
    """Yield each record in the order of the file, calling `progress` with the bytes read since the last call."""
    for items in read_messages(settings, file, input_name, progress):
        yield from items


def read_messages(settings: Settings, file: Path, input_name: str | None, progress: Progress) -> Iterator[list[Item]]:
    """Yield the records of each line or row as a list, which is empty if a filter leaves the line out.

    A bad line is refused and the rest go on. A file that cannot be read to its end is an error, since what is
    missing from it could be taken for silence.
    """
    reader = Reader(settings, [input_name] if input_name else ())
    own = settings.inputs[input_name] if input_name else None
    name = str(file).encode(errors="replace").decode()
    if name != str(file) and own and _reads_file_name(own):  # With bytes replaced, two names could give the same id.
        raise SidecarError(f"cannot read {name}: its path is not UTF-8, and the input maps a field from it: rename it")
    try:
        with file.open("rb") as raw:
            stream = io.BufferedReader(_Counted(raw, progress), _BUFFER_BYTES)
            if stream.peek().startswith(GZIP):
                stream = io.BufferedReader(_Counted(gzip.GzipFile(fileobj=stream), int), _BUFFER_BYTES)
            peeked = stream.peek()
            start = without_bom(peeked)
            stream.read(len(peeked) - len(start))
            if advice := next((advice for signs, advice in _OTHER_FORMATS.items() if start.startswith(signs)), None):
                raise Undecodable(advice)
            if start.startswith(containers.MAGIC):
                for number, record in enumerate(containers.records(stream), 1):
                    yield reader.read_decoded(record, "document", Origin(name, -1, number))
            elif _is_csv(name, start, own):
                yield from _rows(reader, stream, name, own)
            else:
                yield from _json(reader, stream, name, start)
    except (OSError, EOFError, zlib.error, Fault, Unavailable) as error:
        raise SidecarError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


class _Counted(io.RawIOBase):
    """Reports the bytes read. It fills the whole buffer even from a pipe, so `peek` sees enough to tell the format."""

    def __init__(self, stream: io.BufferedIOBase, progress: Progress) -> None:
        self._stream, self._progress = stream, progress

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._progress(size := self._stream.readinto(buffer))
        return size


def _reads_file_name(own: InputSettings) -> bool:
    from_name = ("source", "endpoint", "variant") if own.format == "sagemaker-capture" else ("source",)
    return any(leaf.meta_name() in from_name for leaf in own.leaves())


def _is_csv(name: str, start: bytes, own: InputSettings | None) -> bool:
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    if suffix in (".jsonl", ".ndjson", ".json"):
        return False
    if suffix in (".csv", ".tsv") or (own and own.format == "csv"):
        return True
    return not any(line.lstrip().startswith((b"{", b"[")) for line in start.split(b"\n"))


def _rows(reader: Reader, stream: IO[bytes], name: str, own: InputSettings | None) -> Iterator[list[Item]]:
    mapped = own and own.records and [leaf.column for leaf in own.leaves(needed_only=True) if leaf.column]
    needed = dict.fromkeys(mapped if isinstance(mapped, list) else rows.COLUMNS)
    table = Table(io.TextIOWrapper(stream, "utf-8", "surrogateescape"), needed)
    kind: Decoded = "semicolon-cells" if table.separator == ";" else "cells"
    for number, row in table:
        origin = Origin(name, -1, number)
        yield (
            reader.refuse(row.fault, row.raw, origin, kind)
            if isinstance(row, BadRow)
            else reader.read_decoded(row, kind, origin)
        )


def _json(reader: Reader, stream: IO[bytes], name: str, start: bytes) -> Iterator[list[Item]]:
    first = start.lstrip().partition(b"\n")[0].strip()
    streams = [stream]
    if first.startswith(b"[") or first == b"{":  # Perhaps the whole file is one value, not one to a line.
        head = stream.read(limits.DECOMPRESSED_BYTES + 1)
        try:
            whole = load_json(head)
            values = [to_json(value) for value in (whole if isinstance(whole, list) else [whole])]
        except (Fault, RecursionError) as fault:
            if (
                isinstance(fault, TooLarge)
                and len(head) > limits.RECORD_BYTES
                and (first == b"[" or b"\n" not in head.strip())
            ):
                raise TooLarge(
                    "it is one JSON array, and too large to read as such: write a record to a line"
                ) from None
            if _SPREAD_OVER_LINES.match(head):  # Each line would be refused, and none would say what it was about.
                raise Undecodable(f"it is not one JSON value, nor one to a line. {fault}") from None
            streams.insert(0, io.BytesIO(head + stream.readline(limits.DECOMPRESSED_BYTES)))
        else:
            for number, value in enumerate(values, 1):
                yield reader.read(value, Origin(name, -1, number), None)
            return
    longest, number, read = limits.DECOMPRESSED_BYTES + 2, 0, reader.read
    for part in streams:
        while line := part.readline(longest):
            number += 1
            rest = line
            while rest and rest[-1] != _NEWLINE:  # Skip the rest of a line that is too long.
                rest = part.readline(limits.RECORD_BYTES)
            if len(line) == longest and line[-1] != _NEWLINE:
                too_long = TooLarge(f"The line is over {longest - 2} bytes, so only its start is kept.")
                yield reader.refuse(
                    too_long.with_partial_content(partial(parse_partial_json, line)),
                    line[: limits.EXCERPT_BYTES],
                    Origin(name, -1, number),
                )
            elif line := line.strip():
                yield read(line, Origin(name, -1, number), None)
