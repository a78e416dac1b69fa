"""Works out a decision's last revisions again, with the join's own rules on a copy that is thrown away.

The state keeps only a digest of each label's last revision. A derived label is shown only if it has that digest, so a
lookup cannot conclude what the ledger has not, whether the clock is behind the records or the rules have changed.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict, replace

from sidecar.join.facts import SharedFacts
from sidecar.join.state import State
from sidecar.join.store import NO_POSITION, Changes, Position
from sidecar.operate.decision_records import records_on
from sidecar.operate.lookup.answers import LastLabel
from sidecar.operate.lookup.readers import Snapshot
from sidecar.rules import ticks
from sidecar.rules.codes import EntrySubject
from sidecar.rules.entities import DecisionState, LastRevision, names_in
from sidecar.rules.ledger import LABELS, QUARANTINE, Label, QuarantineEntry
from sidecar.rules.records import StoredRecord
from sidecar.rules.revisions import revise
from sidecar.rules.rulebook import PathRules


class NotRead(Exception):
    """The rules need a key that the snapshot lacks. Take another, with that key too."""

    def __init__(self, keys: list[bytes]) -> None:
        super().__init__()
        self.keys = keys


class _SnapshotStore:
    def __init__(self, snapshot: Snapshot) -> None:
        self._values = snapshot.values

    def get(self, keys: Sequence[bytes]) -> list[bytes | None]:
        if missing := [key for key in keys if key not in self._values]:
            raise NotRead(missing)
        return [self._values[key] for key in keys]

    def scan(self, after: bytes, before: bytes, limit: int) -> list[bytes]:
        return []

    def save(self, changes: Changes, position: Position = NO_POSITION) -> None:
        raise TypeError("a lookup changes nothing")


def facts_of(snapshot: Snapshot, topic_prefix: str) -> SharedFacts:
    """The snapshot's policies, feeds and holds, with a context that writes no originals."""
    state, rules = State(_SnapshotStore(snapshot), 0), replace(snapshot.rules, redact=True)
    facts = SharedFacts(state, rules, topic_prefix, reports_policies=False)
    facts.context.move_clock(snapshot.tick)
    return facts


class Derived(NamedTuple):
    labels: dict[str, Label]
    """By target. Their `recorded_time` and `rules` are made up: `as_written` gives what is known of those."""
    gap_entries: dict[str, QuarantineEntry]
    """By reason, each gap's entry if it says what the ledger's does."""


def derive(snapshot: Snapshot, key: bytes, state: DecisionState, topic_prefix: str) -> Derived:
    derived = Derived({}, {})
    _derive_into(derived, snapshot, key, state, snapshot.entity(key), topic_prefix)
    is_ahead = (state.changed or ticks.BEGINNING) > snapshot.tick
    if is_ahead and len(derived.labels) < sum(last.revision > 0 for last in state.labels):
        # The join puts off a mature revision until the clock reaches its records, so the last one lacks them.
        _derive_into(derived, snapshot, key, state, _reached(snapshot.entity(key), snapshot.tick), topic_prefix)
    return derived


def _derive_into(
    derived: Derived, snapshot: Snapshot, key: bytes, state: DecisionState, copy: DecisionState, topic_prefix: str
) -> None:
    name, decision_id = names_in(key)
    context, path = facts_of(snapshot, topic_prefix).context, snapshot.rules.paths[name]
    # With nothing remembered as written, and nothing ahead of the clock, every label and gap is written again.
    copy.labels = again = [replace(last, digest=0) for last in state.labels]
    copy.changed, copy.gaps, copy.dismissed_gaps = snapshot.tick, [], []
    advice = copy.advice = {}
    revise(context, path, decision_id, copy, ticks.BEGINNING)
    revisions = {
        target: last.revision
        for target, last, new in zip(path.window_versions[state.window_version], state.labels, again, strict=False)
        if last.revision and new.digest == last.digest
    }
    for stream, _, line in context.outputs:
        if line and stream == LABELS:
            if (label := msgspec.json.decode(line, type=Label)).target in revisions:
                derived.labels.setdefault(label.target, replace(label, revision=revisions[label.target]))
        elif line and stream == QUARANTINE:
            entry = msgspec.json.decode(line, type=QuarantineEntry)
            for gap in state.gaps if entry.subject == EntrySubject.GAP else ():
                if gap == entry.reason and advice.get(gap) == state.advice.get(gap):
                    derived.gap_entries.setdefault(gap, entry)


def _reached(state: DecisionState, tick: int) -> DecisionState:
    """The decision without the records that the clock has not reached."""

    def of(records: Sequence[StoredRecord[Any]]) -> Iterator[StoredRecord[Any]]:
        for stored in records:
            if ticks.reached(stored.recorded) <= tick:
                yield replace(stored, corrections=tuple(of(stored.corrections)))

    for field in ("recommendations", "actions", "outcomes", "case_outcomes", "unmatched_corrections"):
        setattr(state, field, list(of(getattr(state, field))))
    return state


def as_written(label: Label, last: LastRevision, state: DecisionState, path: PathRules) -> LastLabel:
    """The label, with null for what the state cannot vouch for.

    A change of rules that leaves a label's content alone writes no revision, so the ledger keeps the earlier `rules`.
    """
    known: dict[str, Any] = {
        "recorded_time": _recorded_time(label, last, state, path),
        "rules": label.rules if path.version == 0 else None,
    }
    return LastLabel(**asdict(label) | known)


def _recorded_time(label: Label, last: LastRevision, state: DecisionState, path: PathRules) -> datetime | None:
    # State format 1 did not note a revision after maturity, and an upgrade from it changes the path's version.
    if last.matured is not None:
        is_known = last.revised or path.version == 0 or last.matured == state.changed
        return ticks.time_of(last.written) if is_known else None
    # An immature label's time is not kept. It is known if the decision's last change put a record on this label.
    latest: datetime = max(record["recorded_time"] for record in records_on([label]))
    return latest if ticks.reached(latest) == state.changed else None
