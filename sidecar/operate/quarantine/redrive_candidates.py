"""A quarantine entry, read again under today's settings: the records in it, or why it cannot be sent."""

import base64
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader, Unavailable
from sidecar.operate.deployment import Name
from sidecar.rules import admission
from sidecar.rules.entry_markers import covers_unlisted_records, target_was_added_later
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import TYPE_NAMES, Decision, Erasure, Origin, Recommendation, Resolution
from sidecar.rules.rulebook import Rulebook

_IN_TRANSIT = timedelta(minutes=1)
_NEVER = {
    "conflict": "The first record stands, so this one would conflict again.",
    "too_large": "No setting changes the limits.",
    "future_time": "Its event_time is wrong, and would pass for right now: have the producer send it again.",
}
_ORPHANS = ("no_decision", "outcome_before_decision", "unknown_correction")


@dataclass(eq=False)
class RedriveCandidate:
    entry: QuarantineEntry
    arrivals: list[Arrival] = field(default_factory=list)
    held: str | None = None
    """Why it stays in quarantine."""
    missed: bool = False
    """It stays, and it is an outcome that a label would be wrong without."""

    def hold(self, why: str, *, missed: bool = True) -> "RedriveCandidate":
        self.held, self.missed = why, missed and self.entry.record_type == "outcome"
        return self

    @property
    def is_orphan(self) -> bool:
        """The join took the record and found no place for it. It may still hold it, and then heals it unasked."""
        return self.entry.reason in _ORPHANS or target_was_added_later(self.entry)

    def names(self) -> set[Name]:
        """The decisions and cases that it bears on. A decision with no case is its own, so they share one space."""
        entry = self.entry
        names = [(entry.path, entry.decision_id), (entry.path, entry.case_id)]
        for one in self.arrivals:
            names += [(one.path, name) for name in (one.decision_id, case_named_by(one), one.own_case)]
        return {(path, name) for path, name in names if path and name}


def case_named_by(arrival: Arrival) -> str | None:
    return getattr(arrival.record, "case_id", None)


def makes_decision(arrival: Arrival) -> bool:
    record = arrival.record
    return isinstance(record, Decision) or (isinstance(record, Recommendation) and not record.shadow)


def unpack(entry: QuarantineEntry, reader: Reader, rules: Rulebook, now: datetime) -> RedriveCandidate:
    candidate = RedriveCandidate(entry)
    if entry.reason in _NEVER:
        return candidate.hold(_NEVER[entry.reason], missed=entry.reason != "conflict")
    if not entry.record:
        return candidate.hold("The original was not kept: have the producer send it again.")
    original = base64.b64decode(entry.record) if entry.record_encoding == "base64" else entry.record.encode()
    try:
        items = reader.read(original, Origin("quarantine", -1, 0), entry.recorded_time)
    except Unavailable as error:
        raise SidecarError(f"cannot read the entries again: {error}") from None
    if not items:
        return candidate.hold("Its input now skips it, so it would go nowhere.", missed=False)
    for item in _its_own(entry, items):
        if isinstance(item, Refusal):
            return _refused(candidate, item)
        if isinstance(item.record, (Erasure, Resolution)):  # Else any producer could have an operator send one.
            return candidate.hold("An erasure or a resolution is never sent again.")
        # The first check finds a time that was in the future when it came. The second finds one too old by now.
        if refusal := admission.objection(rules, item) or admission.objection(
            rules, replace(item, recorded=now + _IN_TRANSIT)
        ):
            return _refused(candidate, refusal)
        candidate.arrivals.append(item)
    return candidate


def _its_own(entry: QuarantineEntry, items: list[Arrival | Refusal]) -> list[Arrival | Refusal]:
    """An entry holds its whole message. The other records went on, and under a new mapping would not be duplicates."""
    if covers_unlisted_records(entry):
        return items

    def type_of(item: Arrival | Refusal) -> str | None:
        return item.record_type if isinstance(item, Refusal) else TYPE_NAMES[type(item.record)]

    items = [item for item in items if entry.record_type and type_of(item) == entry.record_type] or items
    return [item for item in items if entry.decision_id and item.decision_id == entry.decision_id] or items


def _refused(candidate: RedriveCandidate, refusal: Refusal) -> RedriveCandidate:
    why = f"It would be refused as {refusal.reason}. {refusal.detail}"
    return candidate.hold(why, missed=refusal.reason != "unknown_target")
