"""Reads the old quarantine's records again under the new settings, and keeps what operators did about them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import cast

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake.native import UNTIMED
from sidecar.intake.privacy import Privacy
from sidecar.intake.reader import Reader, Unavailable
from sidecar.join.routing import key_of
from sidecar.ledger import Ledger
from sidecar.ledger.erasures import original_of
from sidecar.operate.quarantine.redrive_candidates import records_of_entry
from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.remapping import Remapping
from sidecar.operate.rebuild.source import Cut, surviving
from sidecar.operate.rebuild.steps import Doubt, Lack, Resolve
from sidecar.rules import admission, limits, quarantine, ticks
from sidecar.rules.codes import EntryStatus, EntrySubject, Reason
from sidecar.rules.entry_markers import target_was_added_later
from sidecar.rules.ledger import QUARANTINE, QuarantineEntry
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import ControlRecord, Origin, StoredRecord, content_of, digest
from sidecar.runtime.replay.ordering import with_notices

UNPLACED = (Reason.OUTCOME_BEFORE_DECISION, Reason.UNKNOWN_CORRECTION)
"""An outcome that names its decision, and is an orphan for one of these reasons, gives its label a gap."""
_UNDECLARED = (Reason.UNKNOWN_PATH, Reason.UNKNOWN_TARGET)


@dataclass
class _Stay:
    """One record's time in quarantine. An entry has several if copies of its record came."""

    entry: QuarantineEntry
    """As it was first opened."""
    dismissals: list[tuple[datetime, datetime, str]] = field(default_factory=list)
    """The recorded time, event time and reason of each."""
    closed: datetime | None = None
    """When it was closed in another way: by a redrive, or by itself."""

    @property
    def is_orphan(self) -> bool:
        return self.entry.reason in (Reason.NO_DECISION, *UNPLACED) or target_was_added_later(self.entry)

    @property
    def was_refused(self) -> bool:
        return not self.is_orphan and self.entry.reason != Reason.CONFLICT


class QuarantineReader:
    def __init__(self, inventory: Inventory, cut: Cut, remapping: Remapping) -> None:
        self._inventory, self._cut, self._remapping = inventory, cut, remapping
        self._reader, self._privacy = Reader(inventory.settings), Privacy(inventory.settings)

    def take(self, ledger: Ledger) -> None:
        """Call it once the state and the journal have been read."""
        inventory = self._inventory
        inventory.sql("CREATE TABLE entries (id, number, line)")
        entries = (
            (at, ledger.decode(QUARANTINE, line, QuarantineEntry), line)
            for at, _, line in surviving(ledger, QUARANTINE)
        )
        rows = ((entry.quarantine_id, at, line) for at, entry, line in entries if entry.subject == EntrySubject.RECORD)
        inventory.sql_many("INSERT INTO entries VALUES (?, ?, ?)", rows)
        for _, of_entry in groupby(inventory.sql("SELECT id, line FROM entries ORDER BY id, number"), itemgetter(0)):
            for stay in self._stays(ledger.decode(QUARANTINE, line, QuarantineEntry) for _, line in of_entry):
                self._take(stay)
        of_gaps = inventory.sql("SELECT * FROM dismissals WHERE id NOT IN (SELECT id FROM entries)")
        for name, time, event_time, reason in of_gaps:
            self._resolve(name, ticks.from_micros(time), ticks.from_micros(event_time), reason, waits=False)
        inventory.sql("DROP TABLE entries")

    def _stays(self, entries: Iterable[QuarantineEntry]) -> Iterator[_Stay]:
        stay = None
        for entry in entries:
            if entry.status == EntryStatus.OPEN:
                if stay and stay.entry.origin == entry.origin and not stay.was_refused:
                    stay.closed = None
                    continue
                if stay:
                    yield stay
                stay = _Stay(entry)
            elif stay:
                query = "SELECT event_time, reason FROM dismissals WHERE id = ? AND time = ?"
                if found := self._inventory.sql(
                    query, entry.quarantine_id, ticks.micros(entry.recorded_time)
                ).fetchone():
                    stay.dismissals.append((entry.recorded_time, ticks.from_micros(found[0]), found[1]))
                else:
                    stay.closed = entry.recorded_time
        if stay:
            yield stay

    def _take(self, stay: _Stay) -> None:
        entry = stay.entry
        raw = original_of({"record": entry.record, "record_encoding": entry.record_encoding})
        names = entry.record_type, entry.path, entry.decision_id, entry.case_id, entry.target, entry.source
        reason = Reason(entry.reason) if entry.reason in quarantine.REASONS else Reason.INVALID
        refusal = Refusal(entry.recorded_time, _origin(entry), raw, reason, entry.detail, *names)
        if self._cut.leaves(refusal.origin):
            return
        if self._remapping.repeats(self._inventory, refusal):
            for gap in (Reason.CONFLICT, Reason.UNUSABLE_RECORD):
                self._inventory.mend(key_of(refusal), gap)
            return self._close(stay, entry.quarantine_id)
        # A redriven record came again later. Whoever dismissed an unusable one chose to label without it.
        is_settled = stay.was_refused and (stay.closed or (stay.dismissals and reason in quarantine.UNUSABLE))
        if arrivals := [] if is_settled or reason == Reason.FUTURE_TIME else self._read_again(entry, refusal):
            for arrival in arrivals:
                self._take_arrival(stay, arrival)
        elif stay.was_refused or not stay.closed:
            self._take_refusal(stay, refusal)

    def _read_again(self, entry: QuarantineEntry, refusal: Refusal) -> list[Arrival]:
        """The entry's records, or none if any of them still cannot be read."""
        items = records_of_entry(entry, self._read(refusal, refusal.recorded))
        arrivals = [one for one in items if type(one) is Arrival and not isinstance(one.record, ControlRecord)]
        if len(arrivals) == len(items) == 1:
            arrivals[0].origin = refusal.origin
        return arrivals if len(arrivals) == len(items) else []

    def _read(self, refusal: Refusal, recorded: datetime | None) -> list[Item]:
        try:
            return self._reader.read(refusal.raw, refusal.origin, recorded) if refusal.raw else []
        except Unavailable as error:
            raise SidecarError(f"cannot read the quarantine's records again: {error}") from None

    def _take_arrival(self, stay: _Stay, arrival: Arrival) -> None:
        inventory, entry, path = self._inventory, stay.entry, arrival.path
        if stay.is_orphan:
            arrival.recorded = self._arrived(entry)
            if path not in inventory.unchanged:  # The old link_wait may have been shorter.
                arrival.recorded = max(arrival.recorded, min(arrival.record.event_time, entry.recorded_time))
        if refusal := admission.objection(inventory.rules, arrival):
            name = _refusal_id(entry, refusal)
        elif entry.reason == Reason.CONFLICT:
            name = quarantine.conflict_id(path, arrival.decision_id, digest(content_of(arrival.record)))
        else:
            stored = StoredRecord(arrival.record, arrival.recorded, arrival.origin)
            name = quarantine.record_id(path, arrival.decision_id, stored)
        if not refusal and (stay.was_refused or path not in inventory.unchanged):
            inventory.mend(
                key_of(arrival), Reason.CONFLICT if entry.reason == Reason.CONFLICT else Reason.UNUSABLE_RECORD
            )
        reason = Reason.NO_DECISION if target_was_added_later(entry) else entry.reason
        inventory.add_record(
            arrival, Found.QUARANTINE, ticks.micros(entry.recorded_time), None if stay.closed else reason
        )
        self._close(stay, name)

    def _take_refusal(self, stay: _Stay, refusal: Refusal) -> None:
        inventory, entry = self._inventory, stay.entry
        if stay.is_orphan and inventory.sql("SELECT 1 FROM orphans WHERE id = ?", entry.quarantine_id).fetchone():
            return self._close(stay, entry.quarantine_id)
        if refusal.origin.partition < 0:
            refusal.undated = any(item.recorded is UNTIMED for item in self._read(refusal, None))
        refusal = replace(cast("Refusal", self._privacy.apply(refusal)), detail=refusal.detail)
        for item in with_notices([refusal], inventory.rules):
            inventory.add(item, Found.QUARANTINE)
        self._close(stay, name := _refusal_id(entry, refusal))
        if stay.closed:
            self._resolve(name, stay.closed, stay.closed, None, waits=False)
        elif refusal.record_type in ("outcome", "action") and key_of(refusal) and self._may_now_count(stay):
            doubt = Doubt(
                recorded=self._arrived(entry) if stay.is_orphan else entry.recorded_time,
                path=refusal.path or "",
                decision_id=refusal.decision_id,
                case_id=refusal.case_id,
                target=refusal.target,
                lack=Lack.ORIGINAL,
                if_open=stay.is_orphan,
            )
            inventory.add(doubt)

    def _may_now_count(self, stay: _Stay) -> bool:
        """Whether a record that cannot be read again would now be on a label, or give it a gap."""
        entry, path = stay.entry, self._inventory.rules.paths.get(stay.entry.path or "")
        if path is None or entry.target not in (None, *path.targets):
            return False
        if entry.reason in UNPLACED and entry.decision_id:
            return not stay.dismissals
        return entry.reason in _UNDECLARED or (stay.is_orphan and path.name not in self._inventory.unchanged)

    def _arrived(self, entry: QuarantineEntry) -> datetime:
        """An orphan's entry is opened as soon as `link_wait` has passed, and does not say when its record came."""
        path = self._inventory.rules.paths.get(entry.path or "")
        return entry.recorded_time - path.link_wait - ticks.MICROSECOND if path else entry.recorded_time

    def _close(self, stay: _Stay, name: str) -> None:
        for dismissal in stay.dismissals:
            self._resolve(name, *dismissal, waits=True)

    def _resolve(self, name: str, time: datetime, event_time: datetime, reason: str | None, *, waits: bool) -> None:
        self._inventory.add(
            Resolve(recorded=time, quarantine_id=name, event_time=event_time, reason=reason, waits=waits)
        )
        self._inventory.sql("REPLACE INTO watched VALUES (?, NULL)", name.encode())


def _origin(entry: QuarantineEntry) -> Origin:
    place = entry.origin
    if place.file is not None:
        return Origin(place.file, -1, place.line or 0, place.item or 0)
    return Origin(place.topic or "", place.partition or 0, place.offset or 0, place.item or 0)


def _refusal_id(entry: QuarantineEntry, refusal: Refusal) -> str:
    """It differs from the old entry's if that kept only a part of the original."""
    place = replace(entry.origin, item=refusal.origin.item or None)
    return quarantine.entry_id(place, refusal.raw[: limits.EXCERPT_BYTES])
