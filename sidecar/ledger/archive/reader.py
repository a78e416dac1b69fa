"""An archive read by itself, as of its own clock. `ledger.topics` adds the topics' tail to one."""

import heapq
import resource
from collections.abc import Iterator, Sequence
from datetime import datetime

import pyarrow as pa

from sidecar.ledger.archive.table import DataFile, read_groups
from sidecar.ledger.archive.tables import LOST_UNTIL, Archive
from sidecar.ledger.base import Ledger
from sidecar.rules import ticks

_OPEN_FILES = 10_240


class ArchiveLedger(Ledger):
    def __init__(self, archive: Archive) -> None:
        super().__init__()
        self.name, self.archive = archive.location.name, archive
        # The clock comes first: a table that is opened after it holds every record up to that time.
        self.clock, self.unrevised_decisions = archive.clock()
        self._files: dict[str, list[DataFile]] = {}

    def archived(self, stream: str) -> Sequence[DataFile]:
        return self._files.setdefault(stream, self.archive.table(stream).files)

    def tail(self, stream: str) -> Iterator[bytes]:
        return iter(())

    def lost_until(self, stream: str) -> datetime | None:
        micros = self.archive.table(stream).counter(LOST_UNTIL)
        return None if micros is None else ticks.from_micros(micros)

    def lines(self, stream: str) -> Iterator[bytes]:
        """A path's records come in the order of the topic, since a label's revisions can lie under several dates."""
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < _OPEN_FILES:  # A file is open for each date that was being revised at one time.
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES if hard < 0 else min(hard, _OPEN_FILES), hard))
        by_path: dict[str | None, list[DataFile]] = {}
        for file in self.archived(stream):
            by_path.setdefault(file.partition.get("path"), []).append(file)
        for files in by_path.values():
            yield from (line for _, line in heapq.merge(*map(_numbered, files)) if line)


def _numbered(file: DataFile) -> Iterator[tuple[int, bytes]]:
    yield file.first, b""  # The merge thus opens the file only when its turn has come.
    for rows in read_groups(file, ["sequence", "json"], rows=256):
        yield from zip(rows["sequence"].to_pylist(), rows["json"].cast(pa.binary()).to_pylist(), strict=True)
