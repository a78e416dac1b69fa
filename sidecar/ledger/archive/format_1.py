"""Reads an archive of format 1, and migrates it: `STREAM/recorded_date=DAY/part-N.parquet`, listed in a manifest."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime
from itertools import groupby
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.table import FOLDER
from sidecar.ledger.archive.tables import Archive
from sidecar.ledger.base import ARCHIVE_MANIFEST, Ledger
from sidecar.rules.ledger import STREAMS


class _Copied(Struct):
    topic_id: str
    offsets: dict[int, int] = {}
    parts: list[tuple[int, date]] = []
    """The batch and the day of each file. `sequence` orders a batch's records across its files."""


class _Manifest(Struct):
    clock: datetime | None = None
    streams: dict[str, _Copied] = {}
    unrevised_decisions: int = 0


class Format1Ledger(Ledger):
    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.name, self._folder, file = str(folder), folder, folder / ARCHIVE_MANIFEST
        try:
            manifest = msgspec.json.decode(file.read_bytes(), type=_Manifest)
        except (OSError, msgspec.DecodeError) as error:
            raise SidecarError(f"cannot read {file}: {error}") from None
        self.streams, self.clock = manifest.streams, manifest.clock
        self.unrevised_decisions = manifest.unrevised_decisions
        self._sizes: dict[tuple[str, int], int] = {}

    def lines(self, stream: str) -> Iterator[bytes]:
        for batch, parts in groupby(self.streams[stream].parts if stream in self.streams else [], lambda one: one[0]):
            files = (self._folder / stream / f"recorded_date={day}" / f"part-{batch:08}.parquet" for _, day in parts)
            table = pa.concat_tables(map(_read_part, files))
            # Its writer purges in place, which would shift the positions of rows between two readings.
            if self._sizes.setdefault((stream, batch), len(table)) != len(table):
                raise SidecarError(f"erased records were purged from {self.name} while it was read: try again")
            yield from table.sort_by("sequence")["json"].cast(pa.binary()).to_pylist()


def _read_part(file: Path) -> pa.Table:
    try:
        with pq.ParquetFile(file, page_checksum_verification=True) as parquet:
            return parquet.read(["sequence", "json"])
    except (OSError, pa.ArrowException) as error:
        raise SidecarError(f"cannot read {file}, which is part of the archive: {error}") from None


def migrate(location: Location, topic_ids: Mapping[str, str]) -> None:
    """Copy it into tables beside its files. It stays format 1 until the last step, so a crash only means a new start.

    The caller holds the lock, which the writer of format 1 takes too.
    """
    if not location.is_local:
        raise SidecarError(f"{location.name} has format 1: run `sidecar archive --out` on a folder, then upload that")
    old = Format1Ledger(folder := Path(location.name))
    if any(copied.topic_id != topic_ids.get(stream) for stream, copied in old.streams.items()):
        raise SidecarError(f"{folder} is an archive of other topics than these settings name: choose another place")
    with suppress(FileNotFoundError):
        shutil.rmtree(folder / FOLDER)
    archive = Archive.create(location, topic_ids, stamp=False)
    for stream, copied in old.streams.items():
        archive.copy(stream, old.lines(stream), copied.offsets, old.name)
    archive.set_clock(old.clock, old.unrevised_decisions)
    location.stamp()


def remove_files(location: Location) -> None:
    """Once it is migrated, no erasure would reach them, and a query over them would see a ledger that never grows."""
    for stream in STREAMS if location.is_local else ():
        for day in Path(location.name, stream).glob("recorded_date=*"):
            shutil.rmtree(day)
        with suppress(OSError):
            Path(location.name, stream).rmdir()
