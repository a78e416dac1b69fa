"""What the journal's erasures take out of each stream. Readers, the archive and a folder's rewrite all ask here.

A quarantine entry goes only when it is surely about what was erased. Any other entry that holds an erased id stays,
without its original: it may stand for someone else's lost outcome, or be the one way to close their gap.
"""

import base64
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec

from sidecar.ledger.finding import find_all
from sidecar.ledger.heads import Head, Name
from sidecar.ledger.histories import Histories, find_histories
from sidecar.ledger.mentions import Mentions
from sidecar.ledger.only import Only
from sidecar.rules.codes import EntrySubject, Reason
from sidecar.rules.ledger import JOURNAL, QUARANTINE, to_json
from sidecar.rules.records import TYPE_NAMES

if TYPE_CHECKING:
    from sidecar.ledger.base import Ledger

CASE_OF_ENTRY, ORIGINAL_OF_ENTRY = "quarantine-case:", "quarantine-original:"
"""Prefixes for erasing part of one quarantine entry: its case id, or its original record.

The journal knows a pseudonymous case only by its pseudonym, which cannot find an entry that holds the id in the clear.
So `sidecar erase` also erases a made-up decision id for each such entry: a prefix and its `quarantine_id`.
"""
LEFT_OUT = (
    "The original is left out, since it holds an erased id: "
    "have the producer send again whatever in it was about others, then dismiss this entry."
)
_NUMBER_FIELDS = (
    *("value", "score", "position", "propensity", "threshold", "intensity", "sample_probability", "sequence"),
    *("event_id", "corrects", "event_time", "model_version", "policy_version"),
)
"""A number in these fields of a native record is not an id. Erasing the case `1` must not match `"value": 1`."""
_NUMBER = re.compile(r"[0-9.]+")
_QUOTED = re.compile(r"(?<!\w)'[^']*'|\"[^\"]*\"")
MAY_NAME_IDS = ("withdrawal", "dismissal", "hold", "release")

Entry = dict[str, Any]


@dataclass
class Erasures:
    decisions: set[Name] = field(default_factory=set)
    cases: set[Name] = field(default_factory=set)
    shared: Histories = field(default_factory=dict)
    """For each decision id that was reused by another case, the histories that are erased. The others stay."""
    entries: int | None = None
    """How many erasures the journal has, if these are exactly those."""

    def __len__(self) -> int:
        return len(self.decisions) + len(self.cases)

    def including(self, journal: Iterable[Head]) -> "Erasures":
        """These erasures plus those in `journal`. Unlike `read_erasures`, it does not look up a case's decisions."""
        if not (heads := [head for head in journal if head.type == "erasure"]):
            return self
        decisions = {(head.path, head.decision_id) for head in heads if head.decision_id is not None}
        cases = {(head.path, head.case_id) for head in heads if head.decision_id is None}
        return Erasures(self.decisions | decisions, self.cases | cases)

    def hide(self, path: str | None, decision_id: str | None, case_id: str | None) -> bool:
        return (path, decision_id) in self.decisions or (path, case_id) in self.cases

    def left_of(self, stream: str, head: Head, line: bytes) -> bytes | None:
        """The record as it may still be shown, or None if none of it may."""
        if stream == QUARANTINE:
            return self._left_of_entry(head, line)
        if stream == JOURNAL:
            return self._left_of_journal_entry(head, line) if head.type in MAY_NAME_IDS else line
        if self.hide(head.path, head.decision_id, head.case_id):
            return None
        histories = self.shared.get((head.path, head.decision_id))
        return None if histories and any(one.includes(head) for one in histories) else line

    def mentioned_in(self, entry: Entry) -> bool:
        """Whether an entry's original, or what its detail quotes from it, holds an erased id."""
        original = original_of(entry)
        searches = list(self._mentions.values())
        if _has_path(entry) and (fields := _native_fields(entry, original)) is not None:
            original = to_json(fields)
            searches = [search for path, search in self._mentions.items() if path == entry["path"]]
        if not entry.get("record") and entry.get("subject") != EntrySubject.GAP:
            original = " ".join(_QUOTED.findall(entry.get("detail") or "")).encode()
        return any(search.found_in(original) for search in searches)

    @cached_property
    def _mentions(self) -> dict[str | None, Mentions]:
        by_path = defaultdict(set)
        for path, name in self.decisions | self.cases:
            by_path[path].add(name or "")
        return {path: Mentions(names - {""}) for path, names in by_path.items()}

    @cached_property
    def _ids(self) -> set[str | None]:
        return {name for _, name in self.decisions | self.cases}

    def _left_of_entry(self, head: Head, line: bytes) -> bytes | None:
        name = (head.path, head.decision_id)
        if name in self.decisions:
            return None
        entry: Entry = msgspec.json.decode(line)
        if (head.path, head.case_id) in self.cases or f"{CASE_OF_ENTRY}{entry.get('quarantine_id')}" in self._ids:
            if _has_path(entry) and not self._bears_on_another(name, entry):
                return None
            return without_original(entry | {"case_id": None})
        if not _has_path(entry) and (named := [f for f in ("decision_id", "case_id") if entry.get(f) in self._ids]):
            return without_original(entry | dict.fromkeys(named))
        holds = f"{ORIGINAL_OF_ENTRY}{entry.get('quarantine_id')}" in self._ids or self._may_be_of_shared(head)
        return without_original(entry) if holds or self.mentioned_in(entry) else line

    def _bears_on_another(self, name: Name, entry: Entry) -> bool:
        """Whether an entry that names an erased case may also explain a gap of a decision that is not erased."""
        _, decision_id = name
        if decision_id is None:
            return False
        if entry.get("subject") == EntrySubject.GAP:
            return not self.shared.get(name)
        return entry.get("reason") == Reason.CONFLICT or entry.get("record_type") not in ("decision", "recommendation")

    def _may_be_of_shared(self, head: Head) -> bool:
        histories, time = self.shared.get((head.path, head.decision_id), ()), head.recorded_time
        if time is None:
            return bool(histories)
        if head.case_id is None:
            return any(one.may_own(time) for one in histories)
        return any(one.first_recorded <= time <= one.last_recorded for one in histories)

    def _left_of_journal_entry(self, head: Head, line: bytes) -> bytes | None:
        if self.hide(head.path, head.decision_id, head.case_id if head.decision_id is None else None):
            return None
        note = msgspec.json.decode(line)
        reason = (note.get("reason") or "").encode()
        if any(search.found_in(reason) for search in self._mentions.values()):
            return to_json(note | {"reason": None})
        return line


def original_of(entry: Entry) -> bytes:
    record: str = entry.get("record") or ""
    return base64.b64decode(record) if entry.get("record_encoding") == "base64" else record.encode()


def without_original(entry: Entry) -> bytes:
    """The entry's JSON without its original record.

    A record's detail may quote the original, so it is replaced too. A gap's detail only says what settles it.
    """
    detail = entry.get("detail") if entry.get("subject") == EntrySubject.GAP else LEFT_OUT
    return to_json(entry | {"record": None, "record_encoding": None, "detail": detail})


def _has_path(entry: Entry) -> bool:
    return entry.get("path") is not None and entry.get("reason") != Reason.UNKNOWN_PATH


def _native_fields(entry: Entry, original: bytes) -> list[Any] | None:
    """The values of a native record that could be ids, apart from the entry's own. None if it is not native."""
    try:
        fields = msgspec.json.decode(original, type=dict)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None
    if fields.get("type") not in TYPE_NAMES.values() or fields.get("path") != entry["path"]:
        return None
    # A decision with no case id is its own case, so its id may also be that of an erased case.
    own = {"case_id": entry.get("case_id"), "decision_id": entry.get("case_id") and entry.get("decision_id")}
    return [
        value
        for name, value in fields.items()
        if own.get(name) != str(value) and not (name in _NUMBER_FIELDS and _NUMBER.fullmatch(str(value)))
    ]


def read_erasures(ledger: "Ledger") -> Erasures:
    """Work out what the journal's erasures cover.

    Erasing a decision id covers every decision that has had that id. Erasing a case covers only its own decisions.
    """
    heads = [head for _, head, _ in sorted(find_all(ledger, JOURNAL, Only(types=["erasure"])), key=lambda one: one[0])]
    case_times: dict[Name, datetime | None] = {}
    for head in heads:
        if head.decision_id is None and head.case_id is not None:
            case_times.setdefault((head.path, head.case_id), head.recorded_time)
    found, with_case = Erasures(cases=set(case_times), entries=len(heads)), set[Name]()
    for head in heads:
        if head.decision_id is not None:
            since = case_times.get((head.path, head.case_id))
            followed = since and head.recorded_time and since <= head.recorded_time
            (with_case if followed else found.decisions).add((head.path, head.decision_id))
    with_case -= found.decisions
    # The labels are asked too: not every record names its case, and the journal does not list forgotten decisions.
    histories = find_histories(ledger, with_case, found.cases, cases_erased_by=found.entries)
    found.decisions |= with_case - histories.keys()
    for name, all_of_id in histories.items():
        erased = [
            one
            for one in all_of_id
            if (one.path, one.case_id) in found.cases
            # Its decision record moved it to the erased case, and no revision was written to say so.
            or (name in with_case and one.next_start is None and not one.has_decision_record)
        ]
        if len(erased) == len(all_of_id):
            found.decisions.add(name)
        elif erased:
            found.shared[name] = erased
    return found
