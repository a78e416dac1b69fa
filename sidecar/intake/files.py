"""Reads the files given to `replay` and `check`: JSON, CSV, Avro and Protobuf, gzipped or not, and Parquet."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from sidecar.errors import SidecarError
from sidecar.intake.file_reader import FileReader
from sidecar.intake.formats import containers, parquet
from sidecar.intake.left_out import Tally
from sidecar.parsing.bounded import GZIP, without_bom
from sidecar.parsing.faults import Fault, Unavailable, Undecodable
from sidecar.rules.messages import Item
from sidecar.settings import Settings
from sidecar.settings.inputs import InputSettings

Progress = Callable[[int], object]
_BUFFER_BYTES = 1 << 16
_OTHER_FORMATS = {
    (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE): "it is in UTF-16: save it as UTF-8",
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "it is a workbook or a zip archive: save it as CSV UTF-8, or unpack it",
    (b"\x28\xb5\x2f\xfd", b"\xfd7zXZ", b"BZh9", GZIP): "unpack it first: only one layer of gzip is read",
}


def read_file(
    settings: Settings, file: Path, input_name: str | None, progress: Progress, tally: Tally | None = None
) -> Iterator[Item]:
    """Yield each record in the order of the file, calling `progress` with the bytes read since the last call."""
    for items in read_messages(settings, file, input_name, progress, tally):
        yield from items


def read_messages(
    settings: Settings, file: Path, input_name: str | None, progress: Progress, tally: Tally | None = None
) -> Iterator[list[Item]]:
    """Yield the records of each line or row as a list, which is empty if a filter leaves the line out.

    A bad line is refused and the rest go on. A file that cannot be read to its end is an error, since what is
    missing from it could be taken for silence.
    """
    reader = FileReader(settings, file, input_name, tally)
    own, name = reader.own, reader.name
    if name != str(file) and own and _reads_file_name(own):  # With bytes replaced, two names could give the same id.
        raise SidecarError(f"cannot read {name}: its path is not UTF-8, and the input maps a field from it: rename it")
    if not reader.partition_is_text:
        raise SidecarError(f"cannot read {name}: the name of one of its partition folders is not UTF-8: rename it")
    try:
        with file.open("rb") as raw:
            stream = io.BufferedReader(_Counted(raw, progress), _BUFFER_BYTES)
            if is_packed := stream.peek().startswith(GZIP):
                stream = io.BufferedReader(_Counted(gzip.GzipFile(fileobj=stream), int), _BUFFER_BYTES)
            if own and own.format == "protobuf":
                yield from reader.protobuf(stream)
                return
            peeked = stream.peek()
            start = without_bom(peeked)
            stream.read(len(peeked) - len(start))
            if advice := next((advice for signs, advice in _OTHER_FORMATS.items() if start.startswith(signs)), None):
                raise Undecodable(advice)
            if start.startswith(parquet.MAGIC) or (start and file.suffix.lower() == ".parquet"):
                if is_packed or not raw.seekable():
                    raise Undecodable("Parquet cannot be read through gzip or a pipe: save it as a plain file")
                yield from reader.parquet(file.stat().st_size - raw.tell(), progress)
            elif start.startswith(containers.MAGIC):
                yield from reader.avro(stream)
            elif _is_csv(name, start, own):
                yield from reader.table(stream)
            else:
                yield from reader.json(stream, start)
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
    if suffix in (".csv", ".tsv") or (own and (own.format == "csv" or own.columns)):
        return True
    return not any(line.lstrip().startswith((b"{", b"[")) for line in start.split(b"\n"))
