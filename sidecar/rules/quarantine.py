"""Writes quarantine entries, each with a sentence that says what to fix."""

import base64
import re
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from xxhash import xxh3_128_hexdigest

from sidecar.rules import limits, originals, ticks
from sidecar.rules.advice import Advice
from sidecar.rules.codes import EntryStatus, EntrySubject, Reason
from sidecar.rules.context import Context
from sidecar.rules.entry_markers import TARGET_ADDED_LATER
from sidecar.rules.ledger import QUARANTINE, OriginOut, QuarantineEntry, to_json
from sidecar.rules.loads import arrival_time
from sidecar.rules.messages import Refusal
from sidecar.rules.records import NATIVE_TOPICS, TYPE_NAMES, Origin, Outcome, StoredRecord, Unusable, content_of, digest

GAPS: dict[str, str] = {
    Reason.MISSING_DECISION: "No decision record came within link_wait: have the policy log one for every decision.",
    Reason.MISSING_RECOMMENDATION: "No live recommendation from before the decision came within link_wait: "
    "have the model log its output under the same decision_id, and check the producers' clocks.",
    Reason.MISSING_ACTION: "No action came within action_wait: "
    "have operations log what was done, or raise action_wait.",
    Reason.MISSING_POLICY_VERSION: "The decision record lacks policy_id or policy_version: have the policy send both.",
    Reason.UNKNOWN_POLICY: "The decision names a policy version that was never published: "
    "run sidecar policy publish, and this heals.",
    Reason.UNKNOWN_SOURCE: "An outcome came from a source that its target does not declare: "
    "declare the source, or correct its name at the producer.",
    Reason.CONFLICT: "Two different records of this decision have the same identity: stop the producer reusing ids.",
    Reason.TOO_LARGE: f"The decision has over {limits.RECORDS_PER_DECISION} records "
    f"or {limits.BYTES_PER_DECISION} bytes, "
    f"or its case has over {limits.DECISIONS_PER_CASE} decisions, {limits.OUTCOMES_PER_CASE} outcomes, "
    f"or {limits.COPIES_PER_CASE} of the one times the other, or too many bytes of them: "
    "look for an id that unrelated records share, and have outcomes name their decision.",
    Reason.INVALID: "A source holds a value that does not fit the target's type: change type, or correct the outcome.",
    Reason.FEED_OUTAGE: "A source whose silence has a value did not report throughout the window: "
    "send what it missed, then run sidecar vouch.",
    Reason.UNUSABLE_RECORD: "An outcome or action that bears on the label could not be used: "
    "run sidecar quarantine redrive or dismiss on its entry.",
    Reason.UNKNOWN_ACTION: "It is unclear whether the outcome can show after what was done: "
    "list the action in censored_by or revealed_by.",
    Reason.DISPUTED: "Sources of one kind disagree: set resolve on the target.",
    Reason.AMBIGUOUS: "Outcomes with the same time and sequence differ: "
    "correct one, or send it with a higher sequence.",
}
"""The general `detail` of each gap's entry. `advice` has more exact ones for some."""
RECORDS: dict[str, str] = {
    Reason.CONFLICT: "An earlier record has the same identity and different content, and it stands: "
    "give this one its own id, or send a correction.",
    Reason.NO_DECISION: "No decision with this id or case is held: check the id and path, that the decision is logged, "
    "and that it has not been forgotten after keep.",
    Reason.OUTCOME_BEFORE_DECISION: "The outcome happened before every decision that it could belong to: "
    "check its event_time and the producers' clocks.",
    Reason.UNKNOWN_CORRECTION: "It corrects an outcome that is not held: "
    "send that outcome, with the same ids, target and source.",
    Reason.UNKNOWN_TARGET: TARGET_ADDED_LATER,
    Reason.TOO_LARGE: GAPS[Reason.TOO_LARGE],
}
"""The `detail` of the entry of a well-formed record, by reason."""
REASONS = tuple(reason.value for reason in Reason)
"""Every reason as plain text, for checking a reason that comes from outside."""
UNUSABLE = (Reason.INVALID, Reason.TOO_LARGE, Reason.FUTURE_TIME)
"""An outcome or action that is refused for one of these gives its labels the gap `unusable_record`."""
_ANY_TIME = datetime(9000, 1, 1, tzinfo=UTC)
_ID_HINTS = {
    re.compile(
        r"(?=.*[A-F])[0-9A-F]{8}(-?[0-9A-F]{4}){3}-?[0-9A-F]{12}"
    ): "an upper-case UUID, and letter case matters",
    re.compile(r"[0-9]+([.,][0-9]+)?[eE]\+?[0-9]{2}|[0-9]+\.0+|[0-9]{14,}00"): "a rounded number: send ids as text",
}


class Ids(NamedTuple):
    decision_id: str | None
    case_id: str | None


def entry_id(*identity: object) -> str:
    return xxh3_128_hexdigest(msgspec.msgpack.encode(identity))


def record_id(path: str, decision_id: str | None, stored: StoredRecord[Any]) -> str:
    """The id of a record's entry. It comes from the record's content, so it stays the same if the reason changes."""
    return entry_id(path, decision_id, digest(content_of(stored.record)), False)


def conflict_id(path: str, decision_id: str | None, content_digest: int) -> str:
    return entry_id(path, decision_id, content_digest, True)


def refuse(context: Context, refusal: Refusal) -> None:
    """Quarantine input that the state will not hold."""
    entry = QuarantineEntry(
        quarantine_id=refusal_id(context, refusal),
        status=EntryStatus.OPEN,
        reason=refusal.reason,
        detail=refusal.detail,
        path=refusal.path,
        case_id=refusal.case_id,
        decision_id=refusal.decision_id,
        origin=_origin(context, refusal.origin),
        recorded_time=arrival_time(refusal.recorded, refusal.loaded),
        record_type=refusal.record_type,
        target=refusal.target,
        source=refusal.source,
    )
    write(context, _with_original(context, entry, refusal.raw), is_loaded=bool(refusal.loaded))
    context.count_record(refusal.record_type or "unknown", "quarantined")
    if refusal.record_type == "outcome" and refusal.path in context.rules.paths:
        context.count_outcome(refusal.path, refusal.source, "refused", refusal.loaded)


def unusable(context: Context, refusal: Refusal) -> Unusable | None:
    """What the decision or case must remember of a refusal, or None if the refusal affects no label."""
    names_case = refusal.decision_id is None
    if refusal.reason not in UNUSABLE or refusal.record_type not in (
        ["outcome"] if names_case else ["outcome", "action"]
    ):
        return None
    target = refusal.target if refusal.record_type == "outcome" else None
    recorded = refusal.recorded
    if refusal.is_notice:
        recorded = ticks.time_of(refusal.loaded) if refusal.loaded else _ANY_TIME
    identity = refusal_id(context, refusal)
    return Unusable(identity, refusal.reason, recorded, refusal.origin, target, names_case, refusal.loaded)


def refusal_id(context: Context, refusal: Refusal) -> str:
    """The id of a refusal's entry, which comes from where the record was read and how it starts."""
    return entry_id(_origin(context, refusal.origin), refusal.raw[: limits.EXCERPT_BYTES])


def record_entry(
    context: Context,
    path: str,
    decision_id: str | None,
    stored: StoredRecord[Any],
    reason: Reason,
    status: EntryStatus,
    time: datetime,
) -> None:
    """Open or resolve the entry of a well-formed record."""
    identity = entry_id(path, decision_id, digest(content_of(stored.record)), reason == Reason.CONFLICT)
    detail = RECORDS[reason] + (_hint(decision_id, stored.record) if reason == Reason.NO_DECISION else "")
    entry = _entry_about(context, identity, status, reason, detail, path, decision_id, stored, time)
    write(context, entry, is_loaded=bool(stored.loaded or context.loading))


def _hint(decision_id: str | None, record: Any) -> str:
    if decision_id is None and record.consent is False:
        return " It withdraws consent: to take a forgotten case out of the training topic, run sidecar erase --case."
    name = decision_id or record.case_id
    return next((f" The id looks like {what}." for form, what in _ID_HINTS.items() if form.fullmatch(name)), "")


def resolve_bare(
    context: Context, identity: str, reason: Reason, path: str, ids: Ids, origin: Origin, time: datetime
) -> None:
    """Resolve an entry without showing its record again."""
    entry = QuarantineEntry(
        quarantine_id=identity,
        status=EntryStatus.RESOLVED,
        reason=reason,
        detail="Its record has been erased.",
        path=path,
        decision_id=ids.decision_id,
        case_id=ids.case_id,
        origin=_origin(context, origin),
        recorded_time=time,
    )
    write(context, entry)


def gap_entry(
    context: Context,
    path: str,
    ids: Ids,
    stored: StoredRecord[Any],
    gap: Reason,
    advice: Advice | None,
    status: EntryStatus,
    time: datetime,
) -> QuarantineEntry:
    """The entry of a decision's gap. It shows the record that defines the decision."""
    identity, advice = entry_id(path, ids.decision_id, gap), advice or Advice(GAPS[gap])
    entry = _entry_about(context, identity, status, gap, advice.detail, path, ids.decision_id, stored, time)
    entry.subject, entry.case_id = EntrySubject.GAP, ids.case_id
    entry.target, entry.source, entry.since, entry.until = advice.target, advice.source, advice.since, advice.until
    return entry


def rewrite(context: Context, entry: QuarantineEntry) -> None:
    """Write an entry without counting it, as when its detail has changed but its status has not."""
    # An encoded original takes at most 6 MiB, so only the detail can make an entry too large.
    if len(value := to_json(entry)) > limits.WRITTEN_BYTES:
        value = to_json(replace(entry, detail=entry.detail[: limits.EXCERPT_BYTES]))
    context.write(QUARANTINE, entry.quarantine_id.encode(), value)


def write(context: Context, entry: QuarantineEntry, *, is_loaded: bool = False) -> None:
    """Write an entry that has just been opened or resolved, and count it. No alert watches the count of loaded ones."""
    rewrite(context, entry)
    context.levels["quarantine_open", entry.reason] += 1 if entry.status == EntryStatus.OPEN else -1
    path = entry.path if entry.path in context.rules.paths else "none"
    opened = "loaded_quarantined" if is_loaded else "quarantined"
    context.counts[opened if entry.status == EntryStatus.OPEN else "quarantine_resolved", path, entry.reason] += 1


def _entry_about(
    context: Context,
    identity: str,
    status: EntryStatus,
    reason: Reason,
    detail: str,
    path: str,
    decision_id: str | None,
    stored: StoredRecord[Any],
    time: datetime,
) -> QuarantineEntry:
    record = stored.record
    entry = QuarantineEntry(
        quarantine_id=identity,
        status=status,
        reason=reason,
        detail=detail,
        path=path or None,
        case_id=getattr(record, "case_id", None),
        decision_id=decision_id,
        origin=_origin(context, stored.origin),
        recorded_time=time,
        record_type=TYPE_NAMES[type(record)],
        policy_id=getattr(record, "policy_id", None),
        policy_version=getattr(record, "policy_version", None),
    )
    if isinstance(record, Outcome):
        entry.target, entry.source = record.target, record.source
    # The original bytes are dropped once a record is on a label, so write the parsed record out instead.
    if (raw := stored.raw) is None:
        raw = originals.written_out(path, decision_id, record)
    return _with_original(context, entry, raw)


def _with_original(context: Context, entry: QuarantineEntry, raw: bytes) -> QuarantineEntry:
    erased = entry.path and entry.case_id and context.facts.is_erased(entry.path, entry.case_id)
    if not (context.rules.redact or erased):
        raw = originals.minimised(context.rules, raw)
        raw = raw if len(raw) <= limits.RECORD_BYTES else raw[: limits.EXCERPT_BYTES]
        try:
            entry.record, entry.record_encoding = raw.decode(), "text"
        except UnicodeDecodeError:
            entry.record, entry.record_encoding = base64.b64encode(raw).decode(), "base64"
    return entry


def _origin(context: Context, origin: Origin) -> OriginOut:
    source, item = origin.source, origin.item or None
    name = source if isinstance(source, str) else f"{context.topic_prefix}.{NATIVE_TOPICS[source]}"
    if origin.partition < 0:
        return OriginOut(file=name, line=origin.offset, item=item)
    return OriginOut(topic=name, partition=origin.partition, offset=origin.offset, item=item)
