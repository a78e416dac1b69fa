"""Sends quarantined records through a running sidecar again, and closes their entries once it has taken them."""

from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict

from sidecar.errors import SidecarError
from sidecar.intake.forwarded import native_json
from sidecar.ledger import Ledger
from sidecar.ledger.finding import find_in_order
from sidecar.ledger.only import Only, ids_in
from sidecar.operate import text
from sidecar.operate.decision_records import records_on
from sidecar.operate.deployment import Deployment
from sidecar.operate.quarantine.entries import EntryFilter, open_entries
from sidecar.operate.quarantine.redrive_candidates import RedriveCandidate, case_named_by, makes_decision
from sidecar.operate.quarantine.redrive_plan import plan
from sidecar.rules.ledger import LABELS, Label
from sidecar.rules.messages import Arrival
from sidecar.rules.records import TYPE_NAMES, Heartbeat, Outage, moment
from sidecar.terminal import counted

_REASONS_SHOWN = 10


class KeptOpen(Struct):
    reason: str
    why: str
    quarantine_ids: list[str]


class Redrive(Struct):
    dry_run: bool
    sent: dict[str, int]
    """How many entries were sent, by reason."""
    companions: int
    """How many of the sent entries were not chosen, but had to go with those that were."""
    kept: list[KeptOpen]
    resolved: int = 0
    newly_quarantined: dict[str, int] = {}
    """Entries of the same decisions and cases that have opened since, by reason."""


def redrive(
    deployment: Deployment, entry_filter: EntryFilter, as_of: datetime | None, *, dry_run: bool, wait_s: float
) -> Redrive:
    if not dry_run:
        deployment.require_these_settings()
    with deployment.ledger() as ledger:
        entries, latest = open_entries(ledger), ledger.as_of(as_of)
        if latest is None:
            raise SidecarError("the ledger has no clock yet: see `sidecar status`")
        chosen = [
            entry
            for entry in entry_filter.select(deployment.settings, entries.values())
            if entry.recorded_time <= latest
        ]
        candidates = plan(deployment, ledger, entries.values(), chosen, datetime.now(UTC))
    sendable = [candidate for candidate in candidates if not candidate.kept_because]
    kept: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for candidate in candidates:
        if candidate.kept_because:
            kept[candidate.entry.reason, candidate.kept_because].append(candidate.entry.quarantine_id)
    result = Redrive(
        dry_run=dry_run,
        sent=dict(Counter(candidate.entry.reason for candidate in sendable).most_common()),
        companions=len(candidates) - len(chosen),
        kept=[KeptOpen(*key, ids) for key, ids in sorted(kept.items(), key=lambda item: -len(item[1]))],
    )
    if sendable and not dry_run:
        _send(deployment, [arrival for candidate in sendable for arrival in candidate.arrivals])
        if not deployment.catches_up(wait_s):
            raise SidecarError(
                f"the records were sent, and the sidecar has not read them after {wait_s:g} s, so their entries stay "
                "open: see `sidecar status`, then run this again (copies do no harm)"
            )
        _resolve(deployment, sendable, set(entries), result)
        deployment.catches_up(wait_s)
    return result


def _send(deployment: Deployment, arrivals: list[Arrival]) -> None:
    """Send outages, then outcomes and other records, then decisions, then heartbeats.

    Outcomes thus arrive before the decisions that need them and the heartbeats that vouch for them, so no label is
    derived from half of the records, even if the command is interrupted.
    """
    outages, others, decisions, heartbeats = stages = [list[bytes]() for _ in range(4)]
    for one in sorted(arrivals, key=_oldest_first):
        stage = {Outage: outages, Heartbeat: heartbeats}.get(
            type(one.record), decisions if makes_decision(one) else others
        )
        stage.append(native_json(one))
    for stage in filter(None, stages):
        deployment.submit(stage)


def _oldest_first(arrival: Arrival) -> tuple[datetime, int]:
    """Sort by event time. At equal times the highest sequence goes first, so a replaced value never shows."""
    time, sequence = moment(arrival.record)
    return time, -sequence


def _resolve(deployment: Deployment, sendable: list[RedriveCandidate], before: set[str], result: Redrive) -> None:
    """Resolve the entries whose records were sent, and count the outcome in `result`.

    A record that had been refused is now in the state, or has a new entry, so its old entry can close. An orphan would
    reuse its old entry, so that stays open until the record is on a label.
    """
    with deployment.ledger() as ledger:
        entries = open_entries(ledger)
        still_open = [candidate for candidate in sendable if candidate.entry.quarantine_id in entries]
        labelled = _labelled(ledger, [candidate for candidate in still_open if candidate.is_orphan])
    done = [
        entries[candidate.entry.quarantine_id]
        for candidate in still_open
        if not candidate.is_orphan or candidate in labelled
    ]
    if done:
        deployment.resolve(done)
    result.resolved = len(sendable) - len(still_open) + len(done)
    names = {name for candidate in sendable for name in candidate.names()}
    new = (entry for key, entry in entries.items() if key not in before and names & RedriveCandidate(entry).names())
    result.newly_quarantined = dict(Counter(entry.reason for entry in new))


def _labelled(ledger: Ledger, orphans: list[RedriveCandidate]) -> set[RedriveCandidate]:
    names = {name for candidate in orphans for name in candidate.names()}
    found: defaultdict[tuple[str, str | None, datetime], list[dict[str, Any]]] = defaultdict(list)
    labels = {
        (head.path, head.decision_id, head.target): line
        for _, head, line in find_in_order(ledger, LABELS, Only(decisions=ids_in(names), cases=ids_in(names)))
        if (head.path, head.decision_id) in names or (head.path, head.case_id) in names
    }
    for line in labels.values():
        label = ledger.decode(LABELS, line, Label)
        for record in records_on([label]):
            found[label.path, record["decision_id"] or record["case_id"], record["event_time"]].append(record)

    def is_on_a_label(one: Arrival) -> bool:
        fields = {"type": TYPE_NAMES[type(one.record)], "decision_id": one.decision_id} | asdict(one.record)
        alike = found[one.path, one.decision_id or case_named_by(one), one.record.event_time]
        return any(fields.items() <= record.items() for record in alike)

    return {candidate for candidate in orphans if all(map(is_on_a_label, candidate.arrivals))}


def describe(result: Redrive) -> str:
    total = sum(result.sent.values())
    if not total and not result.kept:
        return "No open entry was chosen."
    verb = "Would send" if result.dry_run else "Sent"
    lines = [f"{verb} {counted(total, 'entry', 'entries')} again" + f": {text.tally(result.sent)}" * bool(total)]
    if result.companions:
        lines.append(
            f"  {result.companions:,} of them not chosen, but outages or of the same decisions, cases or sources"
        )
    if total and not result.dry_run:
        lines.append(f"Resolved {result.resolved:,}")
        if result.resolved < total:
            lines.append(f"  {total - result.resolved:,} stay open, since their records are on no label yet")
    if result.newly_quarantined:
        lines.append(f"Newly in quarantine: {text.tally(result.newly_quarantined)}")
    for kept in result.kept[:_REASONS_SHOWN]:
        lines += ["", f"Left open: {kept.reason} ({len(kept.quarantine_ids):,}), such as {kept.quarantine_ids[0]}"]
        lines += text.wrapped(kept.why, "  ")
    if rest := sum(len(kept.quarantine_ids) for kept in result.kept[_REASONS_SHOWN:]):
        lines += ["", f"{rest:,} more are left open: --json lists them all."]
    return text.screen(lines)
