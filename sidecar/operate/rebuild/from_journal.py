"""Takes the policies, heartbeats, outages and operators' acts out of the old journal."""

from msgspec.structs import replace

from sidecar.ledger import Ledger
from sidecar.ledger.truncation import entries_for_rebuild
from sidecar.operate.rebuild.inventory import Found, Inventory
from sidecar.operate.rebuild.source import Cut, surviving
from sidecar.operate.rebuild.steps import Doubt, Lack, Loss, Note
from sidecar.rules import admission, holds, ticks
from sidecar.rules.coverage import Span, union
from sidecar.rules.entities import case_key, names_in
from sidecar.rules.ledger import JOURNAL, JournalEntry, to_json
from sidecar.rules.messages import Arrival
from sidecar.rules.originals import REMOVED
from sidecar.rules.records import Draw, Erasure, Heartbeat, Origin, Outage, Policy, Record
from sidecar.runtime.live.losses import sources_carried


def subject_of(entry: JournalEntry) -> bytes:
    """The same for an erasure or a withdrawal and for the one that the engine writes when it is replayed."""
    if entry.type == "erasure":
        return to_json((entry.path, entry.decision_id, None if entry.decision_id else entry.case_id))
    return to_json((entry.path, entry.decision_id, entry.case_id, entry.target, entry.event_time))


class JournalReader:
    def __init__(self, inventory: Inventory, cut: Cut) -> None:
        self._inventory, self._cut = inventory, cut
        self._losses: dict[tuple[object, ...], list[JournalEntry]] = {}
        inventory.sql("CREATE TABLE dismissals (id, time, event_time, reason, PRIMARY KEY (id, time))")
        inventory.sql("CREATE TABLE bereft (case_holder PRIMARY KEY) WITHOUT ROWID")

    def take(self, ledger: Ledger) -> None:
        for number, _, line in surviving(ledger, JOURNAL):
            entry, origin = ledger.decode(JOURNAL, line, JournalEntry), Origin(JOURNAL, 0, number)
            if entry.type in ("erasure", "withdrawal"):
                self._take_privacy(replace(entry, case_id=self._inventory.case_id(entry.case_id)), origin)
            elif entry.type == "dismissal":
                times = ticks.micros(entry.recorded_time), ticks.micros(entry.event_time)
                row = entry.quarantine_id, *times, entry.reason or REMOVED
                self._inventory.sql("REPLACE INTO dismissals VALUES (?, ?, ?, ?)", *row)
            elif entry.type == "outage" and entry.topic:
                self._losses.setdefault((entry.topic, entry.event_id, entry.recorded_time), []).append(entry)
            else:
                self._take_record(entry, origin, line)
            if entry.type == "load":
                feed = entry.path or "", self._inventory.source_name(entry.path or "", entry.source or "")
                span = Span(ticks.micros(entry.since or entry.event_time), ticks.micros(entry.event_time))
                self._inventory.loaded[feed] = union([*self._inventory.loaded[feed], span])
        for entries in self._losses.values():
            self._take_loss(entries)
        for entry in entries_for_rebuild(ledger, self._cut.clock):
            self._inventory.add(Note(recorded=entry.recorded_time, raw=to_json(entry)))

    def doubt_cases_with_an_erased_decision(self) -> None:
        """An outcome that was only on an erased label is gone, and under other rules it could be a sibling's."""
        inventory = self._inventory
        for holder, since in inventory.sql(
            "SELECT DISTINCT holder, since FROM decisions JOIN bereft USING (case_holder)"
        ):
            path, name = names_in(holder)
            if path in inventory.with_case_outcomes and path not in inventory.unchanged:
                time = ticks.from_micros(since)
                inventory.add(
                    Doubt(recorded=time, path=path, decision_id=name, case_id=None, target=None, lack=Lack.OWNER)
                )

    def _take_privacy(self, entry: JournalEntry, origin: Origin) -> None:
        """It stands even if it came after the clock. Its entry is copied, since only that tells what it covers."""
        inventory, time = self._inventory, min(entry.recorded_time, self._cut.clock)
        inventory.add(Note(recorded=time, raw=to_json(entry)))
        inventory.sql("REPLACE INTO noted VALUES (?)", subject_of(entry))
        if entry.type == "erasure" and entry.path in inventory.rules.paths:
            erasure = Erasure(entry.event_time, None, None if entry.decision_id else entry.case_id)
            inventory.add(Arrival(time, origin, b"", entry.path, entry.decision_id, erasure, 0), Found.JOURNAL)
            if entry.decision_id and entry.case_id:
                inventory.sql("REPLACE INTO bereft VALUES (?)", case_key(entry.path, entry.case_id))

    def _take_record(self, entry: JournalEntry, origin: Origin, line: bytes) -> None:
        inventory, record = self._inventory, _record_in(entry)
        arrival = record and Arrival(entry.recorded_time, origin, b"", entry.path or "", None, record, 0)
        if arrival is None or admission.objection(inventory.rules, arrival):  # Its path or target is gone.
            inventory.add(Note(recorded=entry.recorded_time, raw=line))
        elif entry.type in ("hold", "release"):
            inventory.add(arrival)
        else:
            inventory.add_stored(arrival, Found.JOURNAL)

    def _take_loss(self, entries: list[JournalEntry]) -> None:
        """The lost records may also have been those of a source that only the new settings declare."""
        inventory, first = self._inventory, min(entries, key=lambda entry: entry.since or entry.event_time)
        paths, by_source = inventory.rules.paths, dict[tuple[str, str], JournalEntry]()
        for entry in entries:
            name, source = entry.path or "", entry.source or ""
            by_source[name, paths[name].source_name(source) if name in paths else source] = entry
        for name, source in sources_carried(inventory.settings, inventory.rules, first.topic or ""):
            if name not in inventory.unchanged:
                by_source.setdefault((name, source), replace(first, path=name, source=source))
        for (name, source), entry in sorted(by_source.items()):
            inventory.add(Note(recorded=entry.recorded_time, raw=to_json(entry)))
            if name in paths and source in paths[name].sources:
                span = Span(ticks.micros(entry.since or entry.event_time), ticks.micros(entry.event_time))
                inventory.add(Loss(recorded=entry.recorded_time, path=name, source=source, span=span))


def _record_in(entry: JournalEntry) -> Record | None:
    time, event_id, source = entry.event_time, entry.event_id, entry.source or ""
    match entry.type:
        case "heartbeat":
            return Heartbeat(time, event_id, source, entry.since, entry.reason)
        case "outage":
            return Outage(time, event_id, source, entry.since or time, entry.reason)
        case "policy":
            return Policy(time, event_id, entry.policy_id or "", entry.policy_version or "", entry.definition or {})
        case "draw":
            return Draw(time, event_id, entry.target or "", source, entry.definition or {})
        case "hold" | "release":
            return holds.order_in(entry)
    return None
