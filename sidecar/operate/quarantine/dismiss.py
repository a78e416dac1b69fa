"""`sidecar quarantine dismiss`: resolves entries without using their records. The journal keeps the reason."""

from datetime import datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.operate import text
from sidecar.operate.deployment import Deployment
from sidecar.operate.quarantine.entries import EntryFilter, open_entries
from sidecar.rules.codes import EntrySubject, Reason
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.quarantine import UNUSABLE
from sidecar.terminal import counted

_KEEPS_GAP = "The labels keep their gap, and have no value until it is settled."
_CLOSES_CONFLICT = (
    "The first record stands. The gap conflict closes on its labels, once no such entry is left for them."
)
_CLOSES_UNUSABLE = (
    "The gap unusable_record closes on the labels, once no such entry is left for them. They are then made "
    "without the record, so a source with silence reads its silence unless the right outcome has been sent."
)
_CHANGES_NOTHING = "The record is not used, and no label changes."


class Group(Struct):
    reason: str
    effect: str
    """What dismissing these does to labels."""
    quarantine_ids: list[str]


class Dismissal(Struct):
    dry_run: bool
    groups: list[Group]
    resolved: int = 0
    still_open: list[str] = []
    """Entries that changed their reason meanwhile."""


def dismiss(
    deployment: Deployment,
    entry_filter: EntryFilter,
    reason: str,
    as_of: datetime | None,
    *,
    dry_run: bool,
    wait_s: float,
) -> Dismissal:
    if not deployment.has_state:
        raise SidecarError(
            f"{deployment.folder} is a replayed folder or an archive, and no sidecar is there to dismiss its entries: "
            "mend or remove their lines in the input files, then run `sidecar replay` again"
        )
    deployment.require_this_ledger()
    with deployment.ledger() as ledger:
        entries, latest = open_entries(ledger), ledger.as_of(as_of)
    if latest is None:
        raise SidecarError("the ledger has no clock yet: see `sidecar status`")
    # An entry with no target bears on every target, so choosing one target does not choose it.
    select = entry_filter.select(deployment.settings, entries.values())
    chosen = [
        entry for entry in select if entry.recorded_time <= latest and entry_filter.target in (None, entry.target)
    ]
    groups: dict[tuple[str, str], list[str]] = {}
    for entry in chosen:
        groups.setdefault((entry.reason, _effect(entry)), []).append(entry.quarantine_id)
    result = Dismissal(dry_run, [Group(*key, ids) for key, ids in sorted(groups.items())])
    if chosen and not dry_run:
        deployment.resolve(chosen, reason)
        if not deployment.catches_up(wait_s):
            raise SidecarError(
                f"the dismissal is stored, and has not taken effect after {wait_s:g} s: it will once the sidecar "
                "catches up, so see `sidecar status`"
            )
        with deployment.ledger() as ledger:
            left = open_entries(ledger)
        result.still_open = [entry.quarantine_id for entry in chosen if entry.quarantine_id in left]
        result.resolved = len(chosen) - len(result.still_open)
    return result


def _effect(entry: QuarantineEntry) -> str:
    """Say what dismissing this entry does to labels."""
    if entry.subject == EntrySubject.GAP:
        return _KEEPS_GAP
    if entry.reason == Reason.CONFLICT:
        return _CHANGES_NOTHING if entry.record_type == "policy" else _CLOSES_CONFLICT
    if entry.reason in UNUSABLE and entry.record_type == "outcome":
        return _CLOSES_UNUSABLE if entry.decision_id or entry.case_id else _CHANGES_NOTHING
    doubtful = (*UNUSABLE, Reason.OUTCOME_BEFORE_DECISION, Reason.UNKNOWN_CORRECTION)
    named = entry.decision_id and entry.record_type in ("outcome", "action")
    return _CLOSES_UNUSABLE if named and entry.reason in doubtful else _CHANGES_NOTHING


def describe(result: Dismissal) -> str:
    if not result.groups:
        return "No open entry was chosen."
    count = sum(len(group.quarantine_ids) for group in result.groups) if result.dry_run else result.resolved
    lines = [f"{'Would dismiss' if result.dry_run else 'Dismissed'} {counted(count, 'entry', 'entries')}"]
    for group in result.groups:
        lines += ["", f"{group.reason} ({len(group.quarantine_ids):,}), such as {group.quarantine_ids[0]}"]
        lines += text.wrapped(group.effect, "  ")
    if result.still_open:
        lines += ["", f"{len(result.still_open):,} changed meanwhile and stay open, such as {result.still_open[0]}."]
    return text.screen(lines)
