"""The ledger on Kafka: its archive, if it has one, and then what the topics have gained since."""

import tempfile
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime
from itertools import chain
from typing import TYPE_CHECKING

from sidecar.errors import SidecarError
from sidecar.kafka.reading import TopicReader
from sidecar.kafka.topics import connect
from sidecar.ledger.base import ArchivedFile, Ledger
from sidecar.ledger.clock_reports import ledger_clock, read_reports
from sidecar.ledger.codec import LedgerCodec
from sidecar.ledger.lines import read_lines
from sidecar.ledger.topic import LedgerTopic
from sidecar.rules.ledger import STREAMS
from sidecar.settings import Settings

if TYPE_CHECKING:
    from sidecar.ledger.archive.reader import ArchiveLedger


class TopicLedger(Ledger):
    """Each topic's tail is fetched once, into a temporary file, so that every reading of it gives the same."""

    def __init__(
        self, settings: Settings, archive: "ArchiveLedger | None" = None, unarchived: Collection[str] = ()
    ) -> None:
        """The `unarchived` streams are read from their topics alone."""
        super().__init__()
        kafka, codec = settings.kafka, LedgerCodec(settings)
        self.name, admin = f"topics {kafka.topic('*')}", connect(kafka)
        self._topics = {stream: LedgerTopic(kafka, admin, codec, stream) for stream in STREAMS}
        self._archives = {stream: archive for stream in STREAMS if archive and stream not in unarchived}
        self._starts: dict[str, dict[int, int]] = {}
        self._copies: dict[str, tuple[int, int]] = {}
        # The clock comes first: whatever is read after it holds every record up to that time.
        with TopicReader(kafka, admin) as reader:
            reports = read_reports(reader, kafka)
        self.clock = ledger_clock(reports)
        self.unrevised_decisions = sum(report.unrevised_decisions for report in reports)

    def topic(self, stream: str) -> LedgerTopic:
        return self._topics[stream]

    def _tail_starts(self, stream: str) -> dict[int, int]:
        """Every reading of a stream asks here first, so none is given a ledger with a hole in it."""
        if stream not in self._starts:
            table = self._archives[stream].archive.table(stream) if stream in self._archives else None
            self._starts[stream] = self._topics[stream].starts(table)
        return self._starts[stream]

    def archived(self, stream: str) -> Sequence[ArchivedFile]:
        self._tail_starts(stream)
        return self._archives[stream].archived(stream) if stream in self._archives else ()

    def lost_until(self, stream: str) -> datetime | None:
        self._tail_starts(stream)
        before_archive = self._archives[stream].lost_until(stream) if stream in self._archives else None
        return max(filter(None, [self._topics[stream].lost_until, before_archive]), default=None)

    def tail(self, stream: str) -> Iterator[bytes]:
        topic = self._topics[stream]
        if stream not in self._copies:
            starts = dict(self._tail_starts(stream))
            copy = self.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            try:
                copy.writelines(line + b"\n" for line in topic.messages(starts))
                copy.flush()
            except OSError as error:
                raise SidecarError(f"cannot copy {stream} to {tempfile.gettempdir()}: {error.strerror}") from None
            self._copies[stream] = copy.fileno(), copy.tell()
        return read_lines(f"topic {topic.name}", *self._copies[stream])

    def lines(self, stream: str) -> Iterator[bytes]:
        tail = self.tail(stream)
        return chain(self._archives[stream].lines(stream), tail) if stream in self._archives else tail
