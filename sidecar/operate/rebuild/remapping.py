"""Reads an input again, from its files or its topic, in place of what an earlier mapping made of it.

A label does not say which input a record came from. So each old record of a kind that the input gives is paired with
one new record that shares its id, its event id or its time. An old record with no partner is ambiguous: the mended
mapping may leave it out, or it may have come from another producer, a missing file or an expired part of the topic.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Literal

from sidecar.errors import SidecarError
from sidecar.intake.file_counts import FileCounts
from sidecar.intake.native import UNTIMED
from sidecar.intake.reader import Reader, Unavailable
from sidecar.kafka.reading import TopicReader, headers_of
from sidecar.kafka.topic_ids import describe_topics
from sidecar.kafka.topics import connect
from sidecar.ledger.clock_reports import InputReport
from sidecar.operate import text
from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.source import Cut
from sidecar.rules import admission, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import ControlRecord, Origin, digest
from sidecar.runtime.replay.ordering import timed, with_notices
from sidecar.settings import Settings
from sidecar.terminal import counted

_SURELY_PAIRED_BY = ("digest", "kind, holder, event_id", "kind, holder, event_time", "kind, event_id")


@dataclass
class Remapping:
    files: Sequence[tuple[Path, str | None]] = ()
    topics: Sequence[str] = ()
    unmatched: Literal["keep", "drop"] | None = None
    counts: FileCounts = field(default_factory=FileCounts)
    remarks: list[str] = field(default_factory=list)
    _starts: dict[tuple[str | int, int], tuple[int, datetime]] = field(default_factory=dict)
    """The offset and time of the first message that was read again, by topic and partition."""

    def __bool__(self) -> bool:
        return bool(self.files or self.topics)

    def repeats(self, inventory: Inventory, refusal: Refusal) -> bool:
        """Whether a quarantined message is surely among those that were read again.

        A file's name is not enough, since each night's file may have the same one.
        """
        if start := self._starts.get((refusal.origin.source, refusal.origin.partition)):
            return refusal.origin.offset >= start[0] and refusal.recorded >= start[1]
        return bool(inventory.sql("SELECT 1 FROM refused WHERE digest = ?", _digest_of(refusal)).fetchone())

    def read(self, inventory: Inventory, cut: Cut) -> set[str]:
        """Return the paths that it gives records for."""
        settings, paths = inventory.settings, set()
        inventory.sql("CREATE TABLE refused (digest PRIMARY KEY) WITHOUT ROWID")
        messages = (self.counts.read(settings, file, name, lambda _: None) for file, name in self.files)
        of_files = timed(chain.from_iterable(chain.from_iterable(messages)))
        of_topics = chain.from_iterable(self._read_topic(settings, topic, cut) for topic in sorted(set(self.topics)))
        for item in with_notices(chain(of_files, of_topics), inventory.rules):
            item.recorded = cut.clock if item.recorded is UNTIMED else item.recorded
            if type(item) is Arrival and isinstance(item.record, ControlRecord):
                item = admission.refusal(item, Reason.INVALID, "A rebuild takes such a record only from the journal.")
            if type(item) is Arrival:
                admission.objection(inventory.rules, item)  # So that it compares equal to its copy on a label.
                inventory.add_record(item, Found.INPUT)
                paths.add(item.path)
            else:
                inventory.add(item, Found.INPUT)
                inventory.sql("REPLACE INTO refused VALUES (?)", _digest_of(item))
        if self and not paths:
            raise SidecarError("the input that was read again gave no usable record: try it with `sidecar check`")
        return paths

    def _read_topic(self, settings: Settings, topic: str, cut: Cut) -> Iterator[Item]:
        reader, admin = (
            Reader(settings, settings.input_topics()[topic], tally=self.counts.tally),
            connect(settings.kafka),
        )
        with TopicReader(settings.kafka, admin) as topics:
            for message in topics.read(topic):
                origin = Origin(topic, message.partition() or 0, message.offset() or 0)
                recorded = ticks.from_micros(1000 * max(message.timestamp()[1], 0))
                self._starts.setdefault((topic, origin.partition), (origin.offset, recorded))
                if cut.leaves(origin):
                    continue
                if cut.inputs:  # The workers will not read it, whatever its producer's clock said.
                    recorded = min(recorded, cut.latest)
                try:
                    headers = headers_of(message, reader.header_names)
                    yield from reader.read(message.value(), origin, recorded, message.key(), headers)
                except Unavailable as error:
                    raise SidecarError(f"cannot read topic {topic} again: {error}") from None
            for partition, end in topics.ends.items() if cut.inputs else ():
                topic_id = describe_topics(admin, [topic])[topic].topic_id
                cut.inputs.setdefault((topic, partition), InputReport(topic, partition, None, 0, None, topic_id, end))

    def replace_old_records(self, inventory: Inventory, cut: Cut) -> None:
        """Call it once everything else is in the inventory."""
        sql, columns = inventory.sql, "digest, kind, holder, event_id, event_time"
        sql(f"CREATE TABLE new AS SELECT DISTINCT {columns} FROM steps WHERE found = {Found.INPUT} AND digest NOT NULL")
        sql("CREATE TABLE kinds AS SELECT DISTINCT kind FROM new")
        old = f"digest NOT NULL AND found NOT IN ({Found.INPUT}, {Found.EARLIER_REVISION})"
        sql(
            f"""CREATE TABLE old AS SELECT {columns} FROM steps WHERE {old} AND kind IN kinds
                GROUP BY digest HAVING NOT max(is_left) AND min(time) <= ?""",
            ticks.micros(cut.latest),
        )
        sql("CREATE TABLE replaced (digest PRIMARY KEY) WITHOUT ROWID")
        for by in _SURELY_PAIRED_BY:
            _pair(inventory, by)
        # What was quarantined has no old record, and must not be paired with another producer's.
        sql("DELETE FROM new WHERE holder IN (SELECT holder FROM mended)")
        _pair(inventory, "kind, holder")
        # Times are often shared, so a time alone will do only for a record whose id led to no decision.
        known = "SELECT holder FROM decisions UNION SELECT case_holder FROM decisions"
        _pair(inventory, "kind, event_time", f"holder NOT IN ({known})")
        # The old mapping may have given an outcome another target or source. So may another producer have.
        sql(
            f"""INSERT INTO old SELECT DISTINCT {columns} FROM steps WHERE {old} AND name NOT NULL AND kind NOT IN kinds
                AND (holder, event_time, coalesce(event_id, '')) IN (
                    SELECT holder, event_time, coalesce(event_id, '') FROM new)"""
        )
        self._settle_unmatched(inventory)
        gone = f"(digest IN replaced OR found = {Found.EARLIER_REVISION} AND kind IN kinds) AND found != {Found.INPUT}"
        for gap in (Reason.CONFLICT, Reason.TOO_LARGE, Reason.UNUSABLE_RECORD):
            sql(f"INSERT OR IGNORE INTO mended SELECT holder, ? FROM steps WHERE {gone}", gap)
        sql(f"DELETE FROM steps WHERE {gone}")
        count = sql("SELECT count(*) FROM replaced").fetchone()[0]
        self.remarks.append(f"The input that was read again replaces {counted(count, 'record')} of the old ledger.")

    def _settle_unmatched(self, inventory: Inventory) -> None:
        query = "SELECT kind, count(*), min(event_time), max(event_time) FROM old GROUP BY kind ORDER BY 2 DESC LIMIT 5"
        found = "; ".join(
            f"{count:,} of {' / '.join(filter(None, kind.decode().split(chr(0))))}, "
            f"from {text.moment(ticks.from_micros(first))} to {text.moment(ticks.from_micros(last))}"
            for kind, count, first, last in inventory.sql(query)
        )
        if not found:
            return
        if self.unmatched is None:
            raise SidecarError(
                f"the old ledger has records that may be this input's, and that nothing read again stands for: "
                f"{found}. If a file is missing, add it. If they came another way, give --unmatched keep. "
                "If the mended mapping rightly leaves them out, give --unmatched drop"
            )
        if self.unmatched == "drop":
            inventory.sql("INSERT OR IGNORE INTO replaced SELECT digest FROM old")
        self.remarks.append(f"{'Dropped' if self.unmatched == 'drop' else 'Kept'} as unmatched: {found}.")


def _digest_of(refusal: Refusal) -> int:
    return digest((refusal.origin, refusal.raw)) >> 1


def _pair(inventory: Inventory, by: str, of_old: str = "1") -> None:
    """Pair old records with new ones that agree in these columns, one to one, and take both out of their tables."""
    known = " AND ".join(f"{column} NOT NULL" for column in by.split(", "))
    numbered = f"SELECT *, row_number() OVER (PARTITION BY {by} ORDER BY event_time) AS place FROM {{}} WHERE {known}"
    inventory.sql(
        f"""CREATE TABLE pairs AS SELECT one.digest AS old, other.digest AS new
            FROM ({numbered.format("old")} AND {of_old}) AS one
            JOIN ({numbered.format("new")}) AS other USING ({by}, place)"""
    )
    inventory.sql("INSERT OR IGNORE INTO replaced SELECT old FROM pairs")
    for table in ("old", "new"):
        inventory.sql(f"DELETE FROM {table} WHERE digest IN (SELECT {table} FROM pairs)")
    inventory.sql("DROP TABLE pairs")
