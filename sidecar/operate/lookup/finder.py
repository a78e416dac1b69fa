"""Finds an open decision, or a page of a case's open decisions, in whichever partitions hold them."""

import base64
import time
from bisect import bisect_right
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec

from sidecar.intake.privacy import ForeignPseudonym, Privacy
from sidecar.join.values.layout import DamagedState, dictionary_needed
from sidecar.operate.lookup import entries
from sidecar.operate.lookup.answers import OpenCase, OpenDecision, OpenEntry
from sidecar.operate.lookup.decisions import explain_open, shared_keys
from sidecar.operate.lookup.deriving import NotRead, facts_of
from sidecar.operate.lookup.readers import FolderState, Read, RedisState, Snapshot, StateReader
from sidecar.rules import limits
from sidecar.rules.entities import CaseState, DecisionState, case_key, decision_key
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import Member
from sidecar.runtime.http.lookups import Code, NoAnswer
from sidecar.settings import Settings

PAGE_BYTES = 1 << 20
"""A page ends with the decision that takes it past this size."""
_Cursor = tuple[Annotated[datetime, msgspec.Meta(tz=True)], str]


class _Case(NamedTuple):
    state: CaseState
    entries: list[OpenEntry]


class StateFinder:
    decision_type: type = OpenDecision
    case_type: type = OpenCase

    def __init__(self, settings: Settings, reader: StateReader | None = None) -> None:
        on_kafka = bool(settings.kafka.bootstrap)
        self._settings, self._prefix = settings, settings.kafka.prefix if on_kafka else ""
        self._reader = reader or (RedisState(settings) if on_kafka else FolderState(settings.embedded.folder))

    @cached_property
    def _privacy(self) -> Privacy:
        return Privacy(self._settings)

    def decision(self, path: str, decision_id: str) -> OpenDecision:
        read = self._reader.begin()
        answer = self._decision(read, path, decision_id, [])
        answer.quarantine += self._case(read, path, answer.case_id).entries
        return answer

    def case(self, path: str, case_id: str, after: str | None, limit: int) -> OpenCase:
        read, deadline = self._reader.begin(), time.monotonic() + self._settings.http.timeout_s / 4
        try:
            stored_id = self._privacy.pseudonym("case_id", case_id)
        except ForeignPseudonym:  # It may be from before the key was changed.
            stored_id = case_id
        case = self._case(read, path, stored_id)
        if not case.state.members and stored_id != case_id:  # It may be from before pseudonyms were switched on.
            case = self._case(read, path, stored_id := case_id)
        members = case.state.members
        if not members:
            raise _not_open("case has no open decision")
        is_full = len(members) + len(case.state.forgotten or ()) >= limits.DECISIONS_PER_CASE
        page, size, known = OpenCase(path, stored_id, [], None, case.state.overflow or is_full), 0, list[bytes]()
        start = 0 if after is None else bisect_right(members, _decoded(after), key=_place)
        for member in members[start : start + limit]:
            if found := self._member(read, path, stored_id, member, known):
                found.quarantine += case.entries
                page.decisions.append(found)
                size += len(to_json(found))
            page.next = None if member is members[-1] else _cursor(member)
            if size > PAGE_BYTES or time.monotonic() > deadline:
                break
        return page

    def _member(self, read: Read, path: str, case_id: str, member: Member, known: list[bytes]) -> OpenDecision | None:
        """None if the decision has just been forgotten, erased or moved, and the case has yet to hear of it."""
        try:
            found = self._decision(read, path, member.decision_id, known)
        except NoAnswer as error:
            if error.code in (Code.NOT_OPEN, Code.ERASED):
                return None
            raise
        return found if found.case_id == case_id else None

    def _decision(self, read: Read, path: str, decision_id: str, known: list[bytes]) -> OpenDecision:
        """`known` gathers the keys that decisions turn out to need, so that each is read with them in one go."""
        key = decision_key(path, decision_id)
        while True:
            snapshot = _with_dictionary(read, key, known)
            state: DecisionState = _entity(snapshot, path, key) or DecisionState()
            if state.erased:
                raise NoAnswer(Code.ERASED, "the decision was erased")
            # Records that wait under the id may be late ones of a forgotten decision, whose labels are in the ledger.
            if state.membership is None:
                raise _not_open("decision is not open")
            missing = [one for one in shared_keys(snapshot.rules.paths[path]) if one not in snapshot.values]
            try:
                if not missing:
                    return explain_open(snapshot, key, state, self._prefix)
            except NotRead as error:
                missing = error.keys
            known += missing

    def _case(self, read: Read, path: str, case_id: str) -> _Case:
        snapshot = _with_dictionary(read, key := case_key(path, case_id), [])
        state: CaseState = _entity(snapshot, path, key) or CaseState()
        if state.erased:  # Its decisions hear of it a moment later, and the ledger hides them from now on.
            raise NoAnswer(Code.ERASED, "the case was erased")
        return _Case(state, list(entries.of_records(facts_of(snapshot, self._prefix).context, path, None, state)))


def _with_dictionary(read: Read, key: bytes, known: list[bytes]) -> Snapshot:
    """Read the key together with those `known`, to which the dictionary of its value is added."""
    while True:
        snapshot = read(key, known)
        if (needed := dictionary_needed(snapshot.values[key])) is None or needed in snapshot.values:
            return snapshot
        known.append(needed)


def _entity(snapshot: Snapshot, path: str, key: bytes) -> Any:
    if path not in snapshot.rules.paths:
        raise NoAnswer(Code.UNKNOWN_PATH, f"there is no such path: the sidecar has {', '.join(snapshot.rules.paths)}")
    try:
        return snapshot.entity(key)
    except DamagedState as error:
        raise NoAnswer(Code.UNAVAILABLE, str(error)) from None


def _not_open(what: str) -> NoAnswer:
    why = "it has not been read, or has been forgotten after `keep`, and then `sidecar explain` finds it in the ledger"
    return NoAnswer(Code.NOT_OPEN, f"the {what}: {why}")


def _place(member: Member) -> tuple[datetime, str]:
    return member.decision_time, member.decision_id


def _cursor(member: Member) -> str:
    return base64.urlsafe_b64encode(to_json(_place(member))).decode().rstrip("=")


def _decoded(cursor: str) -> tuple[datetime, str]:
    with suppress(ValueError, msgspec.DecodeError):
        place: _Cursor = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "=="), type=_Cursor)
        return place
    raise NoAnswer(Code.BAD_REQUEST, "after is not the `next` of an earlier page")
