"""The entries that are open in quarantine, and a list of them by reason."""

from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger import Ledger
from sidecar.operate import text
from sidecar.rules.ledger import QUARANTINE, QuarantineEntry
from sidecar.settings import Settings

_FIXES_SHOWN = 3


@dataclass(frozen=True)
class Choice:
    """Which entries a command is about. What is not given chooses all."""

    path: str | None = None
    target: str | None = None
    reasons: Collection[str] = ()
    ids: Collection[str] = ()

    def takes(self, entry: QuarantineEntry) -> bool:
        return (
            self.path in (None, entry.path)
            and (self.target is None or entry.target in (None, self.target))
            and (not self.reasons or entry.reason in self.reasons)
            and (not self.ids or entry.quarantine_id in self.ids)
        )

    def among(self, settings: Settings, entries: Collection[QuarantineEntry]) -> list[QuarantineEntry]:
        """A misspelt name must not pass for an empty quarantine."""
        targets = {target for path in settings.paths.values() for target in path.targets}
        if self.path is not None and self.path not in {*settings.paths, *(entry.path for entry in entries)}:
            raise SidecarError(f"neither the settings nor an open entry has the path {self.path!r}")
        if self.target is not None and self.target not in {*targets, *(entry.target for entry in entries)}:
            raise SidecarError(f"neither the settings nor an open entry has the target {self.target!r}")
        if unknown := set(self.ids).difference(entry.quarantine_id for entry in entries):
            raise SidecarError(f"no open entry has the id {min(unknown)!r}")
        return [entry for entry in entries if self.takes(entry)]


def _entries(ledger: Ledger, as_of: datetime | None) -> Iterator[QuarantineEntry]:
    for _, _, line in ledger.scan(QUARANTINE, as_of):
        yield ledger.decode(QUARANTINE, line, QuarantineEntry)


def open_entries(ledger: Ledger, as_of: datetime | None = None) -> dict[str, QuarantineEntry]:
    """By id, and without their originals, which may be large."""
    found = {}
    for entry in _entries(ledger, as_of):
        entry.record = None
        if entry.status == "open":
            found[entry.quarantine_id] = entry
        else:
            found.pop(entry.quarantine_id, None)
    return found


def add_originals(ledger: Ledger, entries: Collection[QuarantineEntry]) -> None:
    wanted = {entry.quarantine_id: entry for entry in entries}
    for entry in _entries(ledger, None) if wanted else ():
        if entry.status == "open" and entry.quarantine_id in wanted:
            wanted[entry.quarantine_id].record = entry.record


class Group(Struct):
    reason: str
    subject: str
    count: int
    first_time: datetime
    last_time: datetime
    paths: dict[str, int]
    fixes: dict[str, int]
    """The commonest details."""
    examples: list[QuarantineEntry]
    """The latest."""


class Listing(Struct):
    as_of: datetime | None
    open: int
    groups: list[Group]


def listing(settings: Settings, ledger: Ledger, as_of: datetime | None, choice: Choice, examples: int) -> Listing:
    entries = choice.among(settings, open_entries(ledger, as_of).values())
    grouped: dict[tuple[str, str], list[QuarantineEntry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.recorded_time, reverse=True):
        grouped.setdefault((entry.reason, entry.subject), []).append(entry)
    groups = [
        Group(
            reason=reason,
            subject=subject,
            count=len(alike),
            first_time=alike[-1].recorded_time,
            last_time=alike[0].recorded_time,
            paths=dict(Counter(entry.path for entry in alike if entry.path).most_common(_FIXES_SHOWN)),
            fixes=dict(Counter(entry.detail for entry in alike).most_common(_FIXES_SHOWN)),
            examples=alike[:examples],
        )
        for (reason, subject), alike in sorted(grouped.items(), key=lambda group: (-len(group[1]), group[0]))
    ]
    add_originals(ledger, [entry for group in groups for entry in group.examples])
    return Listing(ledger.as_of(as_of), len(entries), groups)


def describe(found: Listing) -> str:
    if found.as_of is None:
        return "The ledger has no clock yet, so nothing is known of its quarantine."
    lines = [f"Open in quarantine as of {text.moment(found.as_of)}: {found.open:,}"]
    for group in found.groups:
        what = text.counted(group.count, "decision" if group.subject == "gap" else "record")
        lines += ["", f"{group.reason}: {what}, from {text.moment(group.first_time)} to {text.moment(group.last_time)}"]
        if group.paths:
            lines += text.wrapped("Paths: " + ", ".join(f"{path} ({n:,})" for path, n in group.paths.items()), "  ")
        for fix, count in group.fixes.items():
            lines += text.wrapped(fix if count == group.count else f"({count:,}) {fix}", "  ")
        for entry in group.examples:
            lines += _example(entry)
    return text.screen(lines)


def _example(entry: QuarantineEntry) -> list[str]:
    names = {"decision": entry.decision_id, "case": None if entry.decision_id else entry.case_id}
    about = "".join(f"{kind} {text.shortened(name, 60)}, " for kind, name in names.items() if name)
    lines = [f"  - {entry.quarantine_id}  {about}{text.place(entry.origin)}"]
    if entry.record:
        lines.append("    " + "base64: " * (entry.record_encoding == "base64") + text.shortened(entry.record, 210))
    return lines
