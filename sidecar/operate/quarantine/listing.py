"""`sidecar quarantine list`: the open entries, grouped by reason."""

from collections import Counter
from datetime import datetime

from msgspec import Struct

from sidecar.ledger import Ledger
from sidecar.operate import text
from sidecar.operate.quarantine.entries import EntryFilter, add_originals, open_entries
from sidecar.rules.codes import EntrySubject
from sidecar.rules.ledger import QuarantineEntry
from sidecar.settings import Settings
from sidecar.terminal import counted

_FIXES_SHOWN = 3


class Group(Struct):
    reason: str
    subject: str
    count: int
    first_time: datetime
    last_time: datetime
    paths: dict[str, int]
    fixes: dict[str, int]
    """The most common details, with how many entries have each."""
    examples: list[QuarantineEntry]
    """The most recent entries of the group."""


class Listing(Struct):
    as_of: datetime | None
    open: int
    groups: list[Group]


def listing(
    settings: Settings, ledger: Ledger, as_of: datetime | None, entry_filter: EntryFilter, examples: int
) -> Listing:
    entries = entry_filter.select(settings, open_entries(ledger, as_of).values())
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
        what = counted(group.count, "decision" if group.subject == EntrySubject.GAP else "record")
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
