"""A ledger archived as Parquet: `STREAM/recorded_date=DAY/part-N.parquet`, and a manifest of the committed parts."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import groupby
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.base import ARCHIVE_MANIFEST, Ledger

FORMAT = 1


class Part(Struct, array_like=True, frozen=True):
    """The records of one day in one batch. `sequence` orders a batch's records across its parts."""

    batch: int
    day: date

    def file(self, folder: Path, stream: str) -> Path:
        return folder / stream / f"recorded_date={self.day}" / f"part-{self.batch:08}.parquet"


class Copied(Struct):
    """How much of one topic the archive holds."""

    topic_id: str
    offsets: dict[int, int] = {}
    parts: list[Part] = []
    purged: int = 0
    """This many parts, counted from the first, are known to hold no erased record."""


class ArchiveManifest(Struct):
    format: int = FORMAT
    clock: datetime | None = None
    streams: dict[str, Copied] = {}
    erasures: int = 0
    """How many erasures the journal held when parts were last purged."""
    purge_version: int = 0
    unrevised_decisions: int = 0


def read_manifest(folder: Path) -> ArchiveManifest:
    file = folder / ARCHIVE_MANIFEST
    try:
        text = file.read_bytes()
        require_format(f"the archive in {folder}", msgspec.json.decode(text, type=dict).get("format"), FORMAT)
        return msgspec.json.decode(text, type=ArchiveManifest)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise SidecarError(f"cannot read {file}: {error}") from None


def read_part(file: Path, columns: list[str] | None = None) -> pa.Table:
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            return parquet.read(columns)
    except (OSError, pa.ArrowException) as error:
        raise SidecarError(f"cannot read {file}, which is part of the archive: {error}") from None


class ArchiveLedger(Ledger):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.name, self._folder = str(folder), folder
        self._manifest = read_manifest(folder)
        self.clock = self._manifest.clock
        self.unrevised_decisions = self._manifest.unrevised_decisions
        self._sizes: dict[tuple[str, int], int] = {}

    def lines(self, stream: str) -> Iterator[bytes]:
        copied = self._manifest.streams.get(stream)
        for batch, parts in groupby(copied.parts if copied else [], key=lambda part: part.batch):
            table = pa.concat_tables(read_part(part.file(self._folder, stream), ["sequence", "json"]) for part in parts)
            # Readers choose rows by position. A purge between two readings would shift them, and shrinks the batch.
            if self._sizes.setdefault((stream, batch), len(table)) != len(table):
                raise SidecarError(f"erased records were purged from {self.name} while it was read: try again")
            yield from table.sort_by("sequence")["json"].cast(pa.binary()).to_pylist()
