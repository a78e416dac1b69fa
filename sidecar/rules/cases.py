"""A case stores the outcomes that name only the case, and assigns them to the decisions that they belong to.

The decisions of a case are its *members*. `attribution` works out which members own an outcome, and this module sends
them the `AssignOutcomes` messages that follow from each change.

A case that passes a limit *overflows*: it revokes every assignment, and its outcomes go to quarantine. The labels are
therefore the same whichever record took it past the limit, and each later record costs at most one message.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from sidecar.rules import (
    admission,
    attribution,
    consent,
    fan_out,
    forgetting,
    identity,
    limits,
    orphans,
    outcomes,
    quarantine,
    resolutions,
    ticks,
)
from sidecar.rules.codes import Reason
from sidecar.rules.context import Context
from sidecar.rules.entities import AttributionRule, CaseState
from sidecar.rules.identity import Result, count
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.messages import Arrival, AssignOutcomes, CaseErased, JoinCase, LeaveCase, Member
from sidecar.rules.records import Outcome, StoredRecord, Unusable, digest
from sidecar.rules.rulebook import PathRules


class Case:
    """Applies one change to a case's state at `tick`. The messages and entries that follow go to the context."""

    __slots__ = ("_context", "_id", "_path", "_state", "_tick")

    def __init__(self, context: Context, path: PathRules, case_id: str, state: CaseState, tick: int) -> None:
        self._context, self._path, self._id, self._state = context, path, case_id, state
        self._tick = state.changed = tick if state.changed is None else max(tick, state.changed)
        if state.version != path.version:
            self._adopt()

    def receive(self, arrival: Arrival, outcome: Outcome) -> Result:
        """Store an outcome that names only this case, and assign it to its owners."""
        context, state = self._context, self._state
        stored = StoredRecord(
            outcome, arrival.recorded, arrival.origin, arrival.raw, uncounted=True, loaded=arrival.loaded
        )
        state.assigned_under = AttributionRule(self._path.attribution, self._path.clock_skew)
        if existing := outcomes.find_same_identity(context, self._path, state, outcome):
            result = self._update(existing, stored)
        elif fan_out.is_full(state, arrival.size):
            quarantine.refuse(context, admission.refusal(arrival, Reason.TOO_LARGE, quarantine.GAPS[Reason.TOO_LARGE]))
            self.overflow()
            return Result.REFUSED
        else:
            result = Result.ACCEPTED
            state.size += arrival.size
            context.note_unjoined()
            original = outcomes.add(self._path, state, stored)
            self._check_limits()
            if original:
                self._assign([original])
            else:
                self._review([stored])
        # The case may have forgotten decisions, whose labels only the journal can still withdraw.
        if outcome.consent is False and result is Result.ACCEPTED:
            consent.note_withdrawal(context, self._path.name, None, outcome, ticks.time_of(self._tick))
        count(context, outcome, result)
        return result

    def note_unusable(self, unusable: Unusable) -> None:
        """Pass a refused outcome on to every member decided by then, since it may have belonged to any of them."""
        state = self._state
        if any(one.quarantine_id == unusable.quarantine_id for one in state.unusable):
            return
        if len(state.unusable) >= limits.RECORDS_PER_DECISION:
            return self.overflow()
        state.unusable.append(unusable)
        if self._check_limits():
            earlier = bisect_right(state.members, unusable.recorded, key=attribution.DECISION_TIME)
            for member in state.members[:earlier]:
                self._send(member, unusable=[unusable])
        self.wake()

    def resolve(self, entry: QuarantineEntry) -> bool:
        """Apply an operator's resolution of a quarantine entry. Return whether the entry still has to be closed."""
        state = self._state
        contested = [stored for stored in state.outcomes if any(one.conflicts for one in (stored, *stored.corrections))]
        is_open = resolutions.settle_record(state, entry)
        # Every member is sent this, since it may remember a refusal that has already expired from the case.
        if entry.reason in quarantine.UNUSABLE and not state.overflow:
            for member in state.members:
                self._send(member, resolved=entry.quarantine_id)
        elif entry.reason == Reason.CONFLICT:
            for stored in contested:
                for member in self._owners(stored):
                    self._send(member, take=[digest(stored.record)], give=[_copy(stored)])
        return is_open

    def join(self, message: JoinCase) -> None:
        """Add a member, or move one whose decision time has changed."""
        state, member = self._state, message.member
        if state.erased:
            self._send(member, erase=True)
            return
        known = replace(member, decision_time=message.previous_time) if message.previous_time else None
        full = not known and len(state.members) + len(state.forgotten or ()) >= limits.DECISIONS_PER_CASE
        if not (known or full) and (state.outcomes or state.unusable):
            self._check_limits(joining=1)
        if state.overflow or full:
            self._send(member, overflow=True)
        if full:
            return
        if known is None or attribution.has_member(state, known):
            self._replace(known, member)
            self._hold_back_predecessor(member, message.tick)
            unusable = [one for one in state.unusable if member.decision_time <= one.recorded]
            if unusable and not state.overflow:
                self._send(member, unusable=unusable)

    def _hold_back_predecessor(self, member: Member, tick: int) -> None:
        """With "last", a member takes outcomes that were its predecessor's until the member was recorded.

        If that was late, the predecessor could mature in between, and read silence because the outcome has gone
        straight to a member that the clock has not reached. An empty assignment makes it wait for the clock.
        """
        path, members = self._path, self._state.members
        if path.attribution == "last" and (at := bisect_left(members, member)):
            grace = min(target.grace for target in path.targets.values())
            if tick >= ticks.passed(member.decision_time - path.clock_skew + grace):
                self._send(members[at - 1])

    def leave(self, message: LeaveCase) -> None:
        """Remove a member that has been forgotten or has moved to another case."""
        state, member = self._state, message.member
        if not attribution.has_member(state, member):
            return
        if message.consumed is not None:
            if consumed := set(message.consumed):
                for stored in attribution.outcomes_for(self._path, state, member):
                    stored.consumed = stored.consumed or digest(stored.record) in consumed
            self._replace(member, None, forgotten=True)
        else:
            self._replace(member, None)
        if not state.members:
            state.overflow = state.overflow and bool(state.outcomes or state.unusable)

    def wake(self) -> None:
        """Quarantine or drop the unassigned outcomes whose deadline has passed, and set the case's next deadline."""
        state, tick = self._state, self._context.tick
        self._review(
            [stored for stored in (*state.outcomes, *state.unmatched_corrections) if stored.due and stored.due <= tick]
        )
        wake = min(
            [stored.due for stored in (*state.outcomes, *state.unmatched_corrections) if stored.due],
            default=ticks.NEVER,
        )
        wake = min(wake, orphans.expire(self._context, self._path, state.unusable))
        state.wake = 0 if wake == ticks.NEVER else wake

    def overflow(self) -> None:
        """Revoke every assignment, because the case is past a limit."""
        state = self._state
        if not state.overflow:
            state.overflow = True
            for member in state.members:
                self._send(member, overflow=True)
            self._review(list(state.outcomes))

    def erase(self) -> None:
        """Erase the case and its members, and leave a marker so that later records of the case are dropped."""
        state = self._state
        for member in state.members:
            self._send(member, erase=True)
        forgetting.resolve_entries(self._context, self._path, quarantine.Ids(None, self._id), state, self._tick)
        self._context.messages.append(CaseErased(self._tick, self._path.name, self._id))
        state.members, state.outcomes, state.unmatched_corrections, state.rejected, state.unusable = [], [], [], [], []
        state.erased, state.forgotten, state.wake, state.size = True, None, 0, 0
        forgetting.note_erasure(self._context, self._path, None, self._id, self._tick)

    def _adopt(self) -> None:
        """Bring the stored outcomes in line with rules that have changed since the case was last opened."""
        state, path = self._state, self._path
        state.version = path.version
        # State format 1 did not send the erasure to the other partitions.
        if state.erased:
            self._context.messages.append(CaseErased(self._tick, path.name, self._id))
        # In state format 1 a case kept its assignments after it overflowed, so revoke them now.
        if state.overflow:
            state.overflow = False
            self.overflow()
        if state.outcomes or state.unmatched_corrections or state.unusable:
            state.size = max(state.size, fan_out.record_bytes(outcomes.everything(state)))
            identity.migrate_conflicts(outcomes.everything(state), state.rejected)
            if renamed := outcomes.has_earlier_names(path, state):
                outcomes.merge_renamed(self._context, path, None, state)
            if self._check_limits() and (
                renamed or state.rejected or state.assigned_under != (path.attribution, path.clock_skew)
            ):
                self._reassign_all()
            else:
                self._review([*state.outcomes, *state.unmatched_corrections])
            self.wake()

    def _update(self, existing: StoredRecord[Outcome], stored: StoredRecord[Outcome]) -> Result:
        """Merge an outcome into the stored one of the same identity, and send the owners whatever that changes."""
        state, previous, recorded = self._state, existing.record, existing.recorded
        owners, size = [] if previous.corrects else self._owners(existing), fan_out.record_bytes([existing])
        result = identity.update(self._context, self._path.name, None, existing, stored, state.rejected)
        if changed := existing.record is not previous or existing.recorded != recorded:
            outcomes.regroup(self._path, state)
            state.size += fan_out.record_bytes([existing]) - size
        if not self._check_limits():
            self._review([one for one in (*state.outcomes, *state.unmatched_corrections) if one is existing])
        elif changed:
            if previous.corrects or existing.record.corrects:
                self._reassign_all()
            else:
                for member in owners:
                    self._send(member, take=[digest(previous)])
                self._assign([existing])
        elif result is Result.CONFLICT:
            self._assign(
                one
                for one in state.outcomes
                if one is existing or any(correction is existing for correction in one.corrections)
            )
        return result

    def _check_limits(self, joining: int = 0) -> bool:
        """Overflow if the case is past a limit. Return whether it still assigns its outcomes."""
        if not self._state.overflow and fan_out.is_excessive(self._path, self._state, joining):
            self.overflow()
        return not self._state.overflow

    def _replace(self, old: Member | None, new: Member | None, forgotten: bool = False) -> None:
        """Add, move or remove a member, and reassign the outcomes whose owners change as a result."""
        state, members = self._state, self._state.members
        if not state.outcomes or state.overflow:
            return attribution.replace_member(state, old, new, forgotten)
        was_empty = not members
        touched = {
            id(stored): stored
            for one in (old, new)
            if one
            for stored in attribution.outcomes_for(self._path, state, one)
        }
        # Under "all", the other members keep their outcomes, so only the old and the new member are compared.
        is_all = self._path.attribution == "all"
        leaving, joining = ([old] if old else [], [new] if new else []) if is_all else (None, None)
        before = [self._owners(stored, leaving) for stored in touched.values()]
        attribution.replace_member(state, old, new, forgotten)
        assignments: dict[str, AssignOutcomes] = {}
        previous_owners: set[Member] = set()
        for stored, owners in zip(touched.values(), before, strict=True):
            had = {member.decision_id for member in owners}
            has = {member.decision_id for member in self._owners(stored, joining)}
            for decision_id in sorted(had ^ has):
                if (assignment := assignments.get(decision_id)) is None:
                    assignment = assignments[decision_id] = AssignOutcomes(
                        self._tick, self._path.name, decision_id, self._id
                    )
                if decision_id in has:
                    assignment.give.append(_copy(stored))
                elif is_all:
                    assignment.take.append(digest(stored.record))
                else:
                    previous_owners.update(owners)
        # Under "last", a member that loses outcomes is sent the rest again in full. Before its successor joined, it may
        # have been assigned more than it could store, and refused them all.
        for previous_owner in previous_owners:
            if member := new if previous_owner == old else previous_owner:
                share = [
                    _copy(stored)
                    for stored in attribution.outcomes_for(self._path, state, member)
                    if member in self._owners(stored)
                ]
                assignments[member.decision_id].give, assignments[member.decision_id].reset = share, True
        # A member that leaves needs no message: it has been forgotten, or has dropped the case's outcomes itself.
        if old and not new:
            assignments.pop(old.decision_id, None)
        for assignment in assignments.values():
            fan_out.send(self._context, assignment)
        # When the first member joins or the last leaves, the reason changes for every outcome that has no owner.
        self._review(list(state.outcomes if was_empty or not members else touched.values()))

    def _owners(self, stored: StoredRecord[Outcome], among: list[Member] | None = None) -> list[Member]:
        return attribution.owners(self._path, self._state, stored, among)

    def _review(self, stored_records: list[StoredRecord[Outcome]]) -> None:
        """Open or resolve the quarantine entry of each of these outcomes, and drop those that have expired."""
        state, dropped = self._state, set()
        for stored in stored_records:
            why = attribution.why_unassigned(self._path, state, stored)
            if (why and stored.consumed) or not orphans.review(
                self._context, self._path, None, stored, why, self._tick
            ):
                dropped.add(id(stored))
            elif why and stored.due != ticks.NEVER:
                state.wake = min(state.wake or stored.due, stored.due)
        if dropped:
            before = len(state.outcomes) + len(state.unmatched_corrections)
            state.outcomes = [stored for stored in state.outcomes if id(stored) not in dropped]
            state.unmatched_corrections = [
                stored for stored in state.unmatched_corrections if id(stored) not in dropped
            ]
            share = state.size * (before - len(dropped)) // before
            state.size = max(share, fan_out.record_bytes(outcomes.everything(state)))

    def _assign(self, originals: Iterable[StoredRecord[Outcome]]) -> None:
        """Send new or changed outcomes to their owners."""
        for stored in list(originals):
            # The update or correction that has just come is on no label yet.
            stored.consumed = False
            self._review([stored])
            for member in self._owners(stored):
                self._send(member, give=[_copy(stored)])

    def _reassign_all(self) -> None:
        """Send every member its whole set of outcomes, to replace what it has."""
        state = self._state
        state.assigned_under = AttributionRule(self._path.attribution, self._path.clock_skew)
        self._review([*state.outcomes, *state.unmatched_corrections])
        shares: dict[Member, list[StoredRecord[Outcome]]] = {member: [] for member in state.members}
        for stored in state.outcomes:
            for member in self._owners(stored):
                shares[member].append(_copy(stored))
        for member, share in shares.items():
            self._send(member, give=share, reset=True)

    def _send(self, member: Member, **what: Any) -> None:
        fan_out.send(self._context, AssignOutcomes(self._tick, self._path.name, member.decision_id, self._id, **what))


def is_empty(state: CaseState) -> bool:
    return not (state.members or state.outcomes or state.unmatched_corrections or state.unusable or state.erased)


def _copy(stored: StoredRecord[Outcome]) -> StoredRecord[Outcome]:
    """The fields of an outcome that a decision needs, in a new object, since the case may still change its own."""
    copy = StoredRecord(
        stored.record, stored.recorded, stored.origin, corrections=tuple(map(_copy, stored.corrections))
    )
    copy.contested, copy.conflicts, copy.withdrawn = stored.contested, stored.conflicts, stored.withdrawn
    return copy
