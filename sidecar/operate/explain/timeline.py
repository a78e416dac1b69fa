"""A decision's records, revisions and quarantine entries as one list of events."""

import json
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from sidecar.operate import text
from sidecar.operate.decision_records import Fields
from sidecar.rules.codes import EntryStatus, EntrySubject
from sidecar.rules.ledger import Label, QuarantineEntry

_PRECEDENCE = ("recommendation", "decision", "action", "outcome", "quarantine", "label")


class Event(Struct):
    time: datetime
    kind: str
    what: str


def timeline(records: list[Fields], revisions: list[Label], entries: list[QuarantineEntry]) -> list[Event]:
    events = [Event(record["event_time"], record["type"], _record(record)) for record in records]
    events += _quarantine_changes(entries)
    events += _changes(revisions)
    return sorted(events, key=lambda event: (event.time, _PRECEDENCE.index(event.kind)))


def shown(value: object) -> str:
    return text.shortened(json.dumps(value, ensure_ascii=False), 60)


def _record(record: Fields) -> str:
    def given(form: str, *names: str) -> str:
        return "" if any(record[name] is None for name in names) else form.format(*(record[name] for name in names))

    if record["type"] == "recommendation":
        parts = [given("{} {}", "model", "model_version") + " (shadow)" * record["shadow"]]
        parts += [given("variant {}", "variant"), given("score {}", "score"), given("recommends {}", "recommended")]
    elif record["type"] == "decision":
        parts = [given("selects {}", "selected")]
        parts += [given("policy {} version {}", "policy_id", "policy_version") or "no policy version"]
        parts += [given("position {}", "position"), given("propensity {}", "propensity")]
    elif record["type"] == "action":
        parts = [given("{}", "action"), given("by {}", "actor"), given("reason {}", "reason")]
    else:
        removes = "deletes its report" if record["corrects"] is None else "withdraws its report"
        says = removes if record["value"] is None else f"says {shown(record['value'])}"
        parts = [f"{record['target']}: {record['source']} {says}", given("corrects {}", "corrects")]
        if day := record["day_start"]:
            parts += [f"dated only by the day that starts at {text.moment(day)}"]
        parts += ["saw the model's output" * record["saw_model_output"]]
        parts += ["for the whole case" * (record.get("decision_id", "") is None)]
        parts += ["not counted" * (record.get("counted") is False)]
    if record.get("sequence") is not None:
        parts += [given("event {}", "event_id"), given("sequence {}", "sequence")]
    delay = record["recorded_time"] - record["event_time"]
    parts += ["no consent" * (record["consent"] is False)]
    parts += [f"recorded {text.span(delay)} later" * (delay.total_seconds() >= 60)]
    return ", ".join(text.shortened(part, 100) for part in parts if part)


def _quarantine_changes(entries: list[QuarantineEntry]) -> Iterator[Event]:
    """An event for each change of status or reason. An entry that was rewritten with new advice gives none."""
    said: dict[str, str] = {}
    for entry in entries:
        if said.get(entry.quarantine_id) != (says := _entry(entry)):
            said[entry.quarantine_id] = says
            yield Event(entry.recorded_time, "quarantine", says)


def _entry(entry: QuarantineEntry) -> str:
    about = (
        "the decision"
        if entry.subject == EntrySubject.GAP
        else f"{entry.record_type or 'record'} at {text.place(entry.origin)}"
    )
    return f"{'opened' if entry.status == EntryStatus.OPEN else 'resolved'}: {entry.reason}, for {about}"


def _changes(revisions: list[Label]) -> Iterator[Event]:
    """The revisions that changed what a label says. The others only added a record, which has its own event."""
    said: dict[str, str] = {}
    for label in revisions:
        says = label.observation_state + (f", value {shown(label.value)}" if label.value is not None else "")
        says += f", gaps {' '.join(label.gaps)}" * bool(label.gaps) + ", fit for training" * label.eligible
        if said.get(label.target) != says:
            said[label.target] = says
            yield Event(label.recorded_time, "label", f"{label.target}, revision {label.revision}: {says}")
