"""One of the ledger's topics, and the check that nothing is missing between an archive's end and the topic's start."""

import logging
import time
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.intake.reader import Unavailable
from sidecar.kafka import topic_settings
from sidecar.kafka.reading import TopicReader, fetch_offsets
from sidecar.ledger.codec import LedgerCodec
from sidecar.ledger.lines import retraction
from sidecar.rules import ticks
from sidecar.rules.ledger import QUARANTINE, TRAINING
from sidecar.settings.kafka import KafkaSettings

if TYPE_CHECKING:
    from sidecar.ledger.archive.table import Table

_log = logging.getLogger(__name__)


class LedgerTopic:
    def __init__(self, kafka: KafkaSettings, admin: AdminClient, codec: LedgerCodec, stream: str) -> None:
        self.stream, self.name, self.admin = stream, kafka.topic(stream), admin
        self._kafka, self._codec = kafka, codec
        self.lost_until: datetime | None = None
        """Set once `starts` has gone past records that are in no archive. They were all written by this time."""

    @cached_property
    def _description(self) -> Any:
        try:
            return self.admin.describe_topics(TopicCollection([self.name]), request_timeout=10)[self.name].result()
        except KafkaException as error:
            raise SidecarError(f"cannot read topic {self.name}: {error.args[0].str()}") from None

    @property
    def id(self) -> str:
        """A topic that is made again gets a new id, and new offsets."""
        return str(self._description.topic_id)

    def firsts(self) -> dict[int, int]:
        return self._offsets(high=False)

    def _offsets(self, *, high: bool) -> dict[int, int]:
        tps = [(self.name, partition.id) for partition in self._description.partitions]
        try:
            return {partition: offset for (_, partition), offset in fetch_offsets(self.admin, tps, high=high).items()}
        except KafkaException as error:
            raise SidecarError(f"cannot read topic {self.name}: {error.args[0].str()}") from None

    def has_retention(self) -> bool:
        return max(self._retention()) >= 0

    def _retention(self) -> tuple[int, int]:
        """In milliseconds and in bytes. Each is negative if there is no limit."""
        config = topic_settings.describe(self.admin, [self.name])[self.name]
        if isinstance(config, KafkaError):
            raise SidecarError(topic_settings.unreadable(self.name, config).text)
        age_ms, size = (int(topic_settings.value_of(config, f"retention.{unit}") or -1) for unit in ("ms", "bytes"))
        return age_ms, size

    def starts(self, table: "Table | None", *, accept_loss: bool = False) -> dict[int, int]:
        """The offsets at which the topic goes on from an archive's table, or from nothing. A hole is refused.

        Every partition gets an offset, so a trim that overtakes the reading is an error too.
        """
        firsts, held, place = self.firsts(), dict[int, int](), table and table.location.name
        if table:
            held, ends = table.offsets(firsts), self._offsets(high=True)
            if table.topic_id != self.id or any(offset > ends[one] for one, offset in held.items()):
                raise SidecarError(
                    f"{place} is an archive of other topics than {self._kafka.topic('*')} are now: "
                    "each ledger needs a place of its own"
                )
        missing = {one for one, first in firsts.items() if first > held.get(one, 0)}
        if self.stream == TRAINING:  # Compaction moves its start, and takes only rows that were replaced.
            return firsts | held | {one: firsts[one] for one in missing}
        if missing & held.keys():
            raise SidecarError(
                f"topic {self.name} no longer has the offset at which the archive in {place} ends: either that is "
                "an older copy of the archive, or records expired before they were archived"
            )
        if missing:
            # A topic with a retention is never trimmed, so what it lacks is what its owner chose to let go.
            if not accept_loss and not self.has_retention():
                raise SidecarError(
                    f"topic {self.name} has been trimmed, so it holds only part of the ledger: set archive.location "
                    "to the archive that has the rest. If there is none, begin one with `sidecar archive --accept-loss`"
                )
            if self.lost_until is None:
                _log.warning("Warning: the oldest records of topic %s are gone, and are left out.", self.name)
            self.lost_until = self._end_of_loss(missing)
        return firsts | held

    def _end_of_loss(self, partitions: Iterable[int]) -> datetime:
        """Whatever a partition has lost was written before its oldest record, or if it is empty, before now.

        The oldest record's `recorded_time` would prove nothing, since a partition is not in that order.
        """
        with TopicReader(self._kafka, self.admin) as reader:
            oldest = [next(reader.read(self.name, partitions=[one]), None) for one in partitions]
        now_ms = time.time_ns() // 1_000_000
        end_ms = max(now_ms if message is None else message.timestamp()[1] for message in oldest)
        if self.stream == QUARANTINE:
            # A sound ledger has no entry for months, so the oldest says little. Kafka lets nothing expire early.
            age_ms, size = self._retention()
            if size < 0 <= age_ms < now_ms:
                end_ms = min(end_ms, now_ms - age_ms)
        return ticks.from_micros(end_ms * 1000)

    def messages(self, offsets: dict[int, int]) -> Iterator[bytes]:
        """Yield each record's JSON, starting at `offsets`, which are advanced in place. A tombstone is a retraction."""
        with TopicReader(self._kafka, self.admin) as reader:
            for message in reader.read(self.name, offsets):
                value = message.value()
                try:
                    line = retraction(message.key() or b"") if value is None else self._codec.decode(value)
                except Unavailable as error:
                    raise SidecarError(f"cannot read topic {self.name}: {error}") from None
                offsets[message.partition() or 0] = (message.offset() or 0) + 1
                yield line
            offsets.update(reader.ends)
