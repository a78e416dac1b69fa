"""A quarantine entry, read again under today's settings: the records in it, or why it cannot be sent."""

import base64
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader, Unavailable
from sidecar.operate.deployment import Name
from sidecar.rules import admission
from sidecar.rules.codes import Reason
from sidecar.rules.entry_markers import covers_unlisted_records, target_was_added_later
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import TYPE_NAMES, ControlRecord, Decision, Origin, Recommendation
from sidecar.rules.rulebook import Rulebook

_IN_TRANSIT = timedelta(minutes=1)
_NEVER_SENT: dict[str, str] = {
    Reason.CONFLICT: "The first record stands, so this one would conflict again.",
    Reason.TOO_LARGE: "No setting changes the limits.",
    Reason.FUTURE_TIME: "Its event_time is wrong, and would pass for right now: have the producer send it again.",
}
_ORPHAN_REASONS = (Reason.NO_DECISION, Reason.OUTCOME_BEFORE_DECISION, Reason.UNKNOWN_CORRECTION)


@dataclass(eq=False)
class RedriveCandidate:
    entry: QuarantineEntry
    arrivals: list[Arrival] = field(default_factory=list)
    kept_because: str | None = None
    """Why the entry stays in quarantine. None if its records can be sent."""
    loses_outcome: bool = False
    """Whether the entry stays in quarantine and holds an outcome without which a label would be wrong."""

    def keep_open(self, why: str, *, loses_outcome: bool = True) -> "RedriveCandidate":
        self.kept_because, self.loses_outcome = why, loses_outcome and self.entry.record_type == "outcome"
        return self

    @property
    def is_orphan(self) -> bool:
        """Whether the join accepted the record but found no label for it. If it is still held, it heals by itself."""
        return self.entry.reason in _ORPHAN_REASONS or target_was_added_later(self.entry)

    def names(self) -> set[Name]:
        """The decisions and cases that the entry affects. They share one set, since a decision may be its own case."""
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


def read_again(entry: QuarantineEntry, reader: Reader, rules: Rulebook, now: datetime) -> RedriveCandidate:
    candidate = RedriveCandidate(entry)
    if entry.reason in _NEVER_SENT:
        return candidate.keep_open(_NEVER_SENT[entry.reason], loses_outcome=entry.reason != Reason.CONFLICT)
    if not entry.record:
        return candidate.keep_open("The original was not kept: have the producer send it again.")
    original = base64.b64decode(entry.record) if entry.record_encoding == "base64" else entry.record.encode()
    try:
        items = reader.read(original, Origin("quarantine", -1, 0), entry.recorded_time)
    except Unavailable as error:
        raise SidecarError(f"cannot read the entries again: {error}") from None
    if not items:
        return candidate.keep_open("Its input now skips it, so it would go nowhere.", loses_outcome=False)
    for item in records_of_entry(entry, items):
        if isinstance(item, Refusal):
            return _refused(candidate, item)
        if isinstance(item.record, ControlRecord):  # Only an operator may send these, not a producer.
            return candidate.keep_open("An operator's record, such as an erasure or a hold, is never sent again.")
        # The first check finds a time that was in the future when it came. The second finds one too old by now.
        if refusal := admission.objection(rules, item) or admission.objection(
            rules, replace(item, recorded=now + _IN_TRANSIT)
        ):
            return _refused(candidate, refusal)
        candidate.arrivals.append(item)
    return candidate


def records_of_entry(entry: QuarantineEntry, items: list[Arrival | Refusal]) -> list[Arrival | Refusal]:
    """Pick the entry's own records out of its message.

    An entry stores the whole message. The message's other records were accepted at the time, and under a changed
    mapping they would not be recognised as duplicates, so they must not be sent again.
    """
    if covers_unlisted_records(entry):
        return items

    def type_of(item: Arrival | Refusal) -> str | None:
        return item.record_type if isinstance(item, Refusal) else TYPE_NAMES[type(item.record)]

    items = [item for item in items if entry.record_type and type_of(item) == entry.record_type] or items
    return [item for item in items if entry.decision_id and item.decision_id == entry.decision_id] or items


def _refused(candidate: RedriveCandidate, refusal: Refusal) -> RedriveCandidate:
    why = f"It would be refused as {refusal.reason}. {refusal.detail}"
    return candidate.keep_open(why, loses_outcome=refusal.reason != Reason.UNKNOWN_TARGET)
