"""The old ledger at one moment: its clock, its state if it has one, and then its streams.

The order matters. A record moves from the state to the streams, so one that is not in the state when that is read is
in the streams afterwards.
"""

import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from sidecar.errors import SidecarError
from sidecar.join.stores import sqlite
from sidecar.join.values.reader import ValueReader
from sidecar.kafka.reading import TopicAndPartition, TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger import Ledger, open_ledger
from sidecar.ledger.clock_reports import ClockReport, InputReport, ledger_clock, read_reports
from sidecar.ledger.heads import Head
from sidecar.operate.rebuild.inventory import scratch_database
from sidecar.rules.entities import KINDS, CaseState, DecisionState, FeedState
from sidecar.rules.records import Origin
from sidecar.runtime.embedded.storage import STATE, peek_checkpoint
from sidecar.runtime.live.meta import Meta, Version
from sidecar.settings import Settings

_POLL_S = 0.25


@dataclass
class Cut:
    """Which records a rebuild takes, and which it leaves to the workers of the new ledger."""

    clock: datetime
    """The new ledger's clock: the rebuild has every record up to this time."""
    latest: datetime
    """It has none that was recorded after this time."""
    inputs: dict[TopicAndPartition, InputReport] = field(default_factory=dict)
    """For a live ledger: where its workers are to start reading."""

    def leaves(self, origin: Origin) -> bool:
        start = self.inputs.get((str(origin.source), origin.partition))
        return start is not None and origin.offset >= (start.offset or 0)


class Source:
    def __init__(self, settings: Settings, folder: Path | None) -> None:
        """`settings` say how to reach the old ledger. Their rules play no part."""
        self.settings = settings
        self.folder = folder or (None if settings.kafka.bootstrap else settings.embedded.folder)
        self.has_state = self.folder is None or (self.folder / STATE).exists()

    def cut(self) -> Cut:
        """As of the ledger's clock."""
        with self.ledger() as ledger:
            if ledger.clock is None:
                raise SidecarError(f"{ledger.name} has no clock yet, so there is nothing to rebuild")
            return Cut(ledger.clock, ledger.clock)

    def live_cut(self, wait_s: float) -> Cut:
        """Note where the workers have got to in each input, and wait until all before that is in the ledger."""
        kafka, deadline = self.settings.kafka, time.monotonic() + wait_s
        noted: list[ClockReport] = []
        with TopicReader(kafka, connect(kafka)) as reader:
            while True:
                clock = ledger_clock(reports := read_reports(reader, kafka))
                if clock and noted and clock > max(report.written_time for report in noted):
                    break
                inputs = [one for report in reports for one in report.inputs]
                if clock and not noted and all(one.offset is not None and one.read_up_to for one in inputs):
                    noted, start = reports, clock
                if time.monotonic() > deadline:
                    raise SidecarError(
                        f"the clock of the ledger {kafka.prefix} has not caught up after {wait_s:g} s, and its workers "
                        "must be running for the new ledger to take over from them: see `sidecar status`"
                    )
                time.sleep(_POLL_S)
        starts = {(one.topic, one.partition): one for report in noted for one in report.inputs}
        return Cut(start, clock, starts)

    def require_no_load_after(self, clock: datetime) -> None:
        """A load's records have old recorded times, so a part of one would pass for records from before the clock."""
        if self.folder:
            loads = peek_checkpoint(self.folder).loads if self.has_state else []
        else:
            kafka = self.settings.kafka
            with TopicReader(kafka, connect(kafka)) as reader:
                loads = [load for report in read_reports(reader, kafka) for load in report.loads]
        if not all(load.is_over(clock) for load in loads):
            raise SidecarError(
                "the old ledger has taken a load meanwhile, or is still applying one: run this again after it"
            )

    def version(self) -> Version:
        kafka = self.settings.kafka
        with TopicReader(kafka, connect(kafka)) as reader:
            meta = Meta(kafka, reader)
            meta.refresh()
        if not meta.versions:
            raise SidecarError(f"there is no ledger under the prefix {kafka.prefix}")
        return meta.versions[-1]

    def state(self, scratch: Path) -> Iterator[tuple[bytes, Any]]:
        """Its decisions, cases and feeds, with their keys."""
        if self.has_state:
            file = self.folder / STATE if self.folder else self._copy_changelog(scratch / "changelog.db")
            reader = ValueReader(partial(sqlite.peek, file))
            for key, value in sqlite.everything(file):
                if KINDS.get(key[0]) in (DecisionState, CaseState, FeedState):
                    yield key, reader.unpack(key, value)
            if not self.folder:
                file.unlink()

    def ledger(self) -> Ledger:
        return open_ledger(self.settings, self.folder)

    def _copy_changelog(self, file: Path) -> Path:
        """Kafka has the truth, while the copy in Redis may be a batch behind, or empty."""
        kafka, database = self.settings.kafka, scratch_database(file)
        with closing(database), TopicReader(kafka, connect(kafka)) as reader:
            database.execute("CREATE TABLE state (key PRIMARY KEY, value)")
            # Compaction can drop a value during the first reading, in favour of one that lies past its end.
            for _ in range(2):
                messages = reader.read(kafka.topic("changelog"), dict(reader.ends))
                database.executemany("REPLACE INTO state VALUES (?, ?)", ((m.key(), m.value()) for m in messages))
            database.execute("DELETE FROM state WHERE value IS NULL")
            database.commit()
        return file


def surviving(ledger: Ledger, stream: str) -> Iterator[tuple[int, Head, bytes]]:
    """Every record that is not erased. A revision that is past the clock may hold records from before it."""
    erasures = ledger.erasures or None
    for number, head, line in ledger.heads(stream):
        if (left := erasures.left_of(stream, head, line) if erasures else line) is not None:
            yield number, head, left
