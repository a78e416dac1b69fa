"""Reads the entries that are open in quarantine, and chooses among them by a command's options."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from sidecar.errors import SidecarError
from sidecar.ledger import Ledger
from sidecar.rules.codes import EntryStatus
from sidecar.rules.ledger import QUARANTINE, QuarantineEntry
from sidecar.settings import Settings


@dataclass(frozen=True)
class EntryFilter:
    """The options that choose which entries a command works on. An option that is not given matches every entry."""

    path: str | None = None
    target: str | None = None
    reasons: Collection[str] = ()
    ids: Collection[str] = ()

    def matches(self, entry: QuarantineEntry) -> bool:
        return (
            self.path in (None, entry.path)
            and (self.target is None or entry.target in (None, self.target))
            and (not self.reasons or entry.reason in self.reasons)
            and (not self.ids or entry.quarantine_id in self.ids)
        )

    def select(self, settings: Settings, entries: Collection[QuarantineEntry]) -> list[QuarantineEntry]:
        """Return the matching entries. An unknown name is an error, so a typo cannot look like an empty quarantine."""
        targets = {target for path in settings.paths.values() for target in path.targets}
        if self.path is not None and self.path not in {*settings.paths, *(entry.path for entry in entries)}:
            raise SidecarError(f"neither the settings nor an open entry has the path {self.path!r}")
        if self.target is not None and self.target not in {*targets, *(entry.target for entry in entries)}:
            raise SidecarError(f"neither the settings nor an open entry has the target {self.target!r}")
        if unknown := set(self.ids).difference(entry.quarantine_id for entry in entries):
            raise SidecarError(f"no open entry has the id {min(unknown)!r}")
        return [entry for entry in entries if self.matches(entry)]


def _entries(ledger: Ledger, as_of: datetime | None) -> Iterator[QuarantineEntry]:
    for _, _, line in ledger.scan(QUARANTINE, as_of):
        yield ledger.decode(QUARANTINE, line, QuarantineEntry)


def open_entries(ledger: Ledger, as_of: datetime | None = None) -> dict[str, QuarantineEntry]:
    """The open entries by id. Their original records may be large, so they are left out: see `add_originals`."""
    found = {}
    for entry in _entries(ledger, as_of):
        entry.record = None
        if entry.status == EntryStatus.OPEN:
            found[entry.quarantine_id] = entry
        else:
            found.pop(entry.quarantine_id, None)
    return found


def add_originals(ledger: Ledger, entries: Collection[QuarantineEntry]) -> None:
    wanted = {entry.quarantine_id: entry for entry in entries}
    for entry in _entries(ledger, None) if wanted else ():
        if entry.status == EntryStatus.OPEN and entry.quarantine_id in wanted:
            wanted[entry.quarantine_id].record = entry.record
