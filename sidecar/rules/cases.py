"""A case hands the outcomes that name only the case to the decisions they belong to.

Members and outcomes are both kept in order of time, so a change touches only the stretch that it affects.

A case that passes a limit overflows: it takes back all that it has handed out, and its outcomes go to quarantine. So
the labels are the same whichever record took it past the limit, and later records cost one message at most.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

from sidecar.rules import (
    admission,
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
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState
from sidecar.rules.identity import Result, count
from sidecar.rules.ledger import QuarantineEntry
from sidecar.rules.messages import Arrival, AssignOutcomes, CaseErased, Join, Leave, Member
from sidecar.rules.records import Outcome, StoredRecord, Unusable, digest
from sidecar.rules.rulebook import PathRules

_TIME = itemgetter(0)


class Case:
    """One step in the life of a case, at `tick`."""

    __slots__ = ("_context", "_id", "_path", "_state", "_tick")

    def __init__(self, context: Context, path: PathRules, case_id: str, state: CaseState, tick: int) -> None:
        self._context, self._path, self._id, self._state = context, path, case_id, state
        self._tick = state.changed = tick if state.changed is None else max(tick, state.changed)
        if state.version != path.version:
            self._adopt()

    def receive(self, arrival: Arrival, outcome: Outcome) -> Result:
        context, state = self._context, self._state
        held = StoredRecord(outcome, arrival.recorded, arrival.origin, arrival.raw, uncounted=True)
        state.basis = (self._path.attribution, self._path.clock_skew)
        if twin := outcomes.twin(context, self._path, state, outcome):
            result = self._update(twin, held)
        elif fan_out.is_full(state, arrival.size):
            quarantine.refuse(context, admission.refusal(arrival, "too_large", quarantine.GAPS["too_large"]))
            self.overflow()
            return Result.REFUSED
        else:
            result = Result.ACCEPTED
            state.size += arrival.size
            original = outcomes.add(self._path, state, held)
            self._check_limits()
            if original:
                self._offer([original])
            else:
                self._review([held])
        if outcome.consent is False and result is Result.ACCEPTED:  # The case may have decisions that are forgotten.
            consent.note_withdrawal(context, self._path.name, None, outcome, ticks.time_of(self._tick))
        count(context, outcome, result)
        return result

    def note_unusable(self, unusable: Unusable) -> None:
        """A refused outcome may have belonged to any decision that had been made by then."""
        state = self._state
        if any(one.quarantine_id == unusable.quarantine_id for one in state.unusable):
            return
        if len(state.unusable) >= limits.RECORDS_PER_DECISION:
            return self.overflow()
        state.unusable.append(unusable)
        if self._check_limits():
            for member in state.members[: bisect_right(state.members, unusable.recorded, key=_TIME)]:
                self._hand(member, unusable=[unusable])
        self.wake()

    def resolve(self, entry: QuarantineEntry) -> bool:
        """Say whether the entry is still to be closed."""
        state = self._state
        contested = [held for held in state.outcomes if any(one.rivals for one in (held, *held.corrections))]
        is_open = resolutions.settle_record(state, entry)
        if entry.reason in quarantine.UNUSABLE and not state.overflow:  # Members may hold what the case has let go.
            for member in state.members:
                self._hand(member, resolved=entry.quarantine_id)
        elif entry.reason == "conflict":
            for held in contested:
                for member in self._owners(held):
                    self._hand(member, take=[digest(held.record)], give=[_copy(held)])
        return is_open

    def join(self, message: Join) -> None:
        state, member = self._state, message.member
        if state.erased:
            self._hand(member, erase=True)
            return
        known = (message.was, member[1], member[2]) if message.was else None
        full = not known and len(state.members) + len(state.forgotten or ()) >= limits.DECISIONS_PER_CASE
        if not (known or full) and (state.outcomes or state.unusable):
            self._check_limits(joining=1)
        if state.overflow or full:
            self._hand(member, overflow=True)
        if full:
            return
        if known is None or self._has(known):
            self._replace(known, member)
            if not state.overflow and (unusable := [one for one in state.unusable if member[0] <= one.recorded]):
                self._hand(member, unusable=unusable)

    def leave(self, message: Leave) -> None:
        state, member = self._state, message.member
        if not self._has(member):
            return
        if message.spent is not None:
            if spent := set(message.spent):
                for held in self._stretch(member):
                    held.spent = held.spent or digest(held.record) in spent
            self._replace(member, None, forgotten=True)
        else:
            self._replace(member, None)
        if not state.members:
            state.overflow = state.overflow and bool(state.outcomes or state.unusable)

    def wake(self) -> None:
        state, tick = self._state, self._context.tick
        self._review(
            [held for held in (*state.outcomes, *state.unmatched_corrections) if held.due and held.due <= tick]
        )
        wake = min(
            [held.due for held in (*state.outcomes, *state.unmatched_corrections) if held.due], default=ticks.NEVER
        )
        wake = min(wake, orphans.expire(self._context, self._path, state.unusable))
        state.wake = 0 if wake == ticks.NEVER else wake

    def overflow(self) -> None:
        state = self._state
        if not state.overflow:
            state.overflow = True
            for member in state.members:
                self._hand(member, overflow=True)
            self._review(list(state.outcomes))

    def erase(self) -> None:
        state = self._state
        for member in state.members:
            self._hand(member, erase=True)
        forgetting.resolve_entries(self._context, self._path, quarantine.Ids(None, self._id), state, self._tick)
        self._context.messages.append(CaseErased(self._tick, self._path.name, self._id))
        state.members, state.outcomes, state.unmatched_corrections, state.rejected, state.unusable = [], [], [], [], []
        state.erased, state.forgotten, state.wake, state.size = True, None, 0, 0
        forgetting.note_erasure(self._context, self._path, None, self._id, self._tick)

    def _adopt(self) -> None:
        """Bring what is held in line with rules that have changed since the case was last looked at."""
        state, path = self._state, self._path
        state.version = path.version
        if state.erased:  # Format 1 did not tell the other partitions.
            self._context.messages.append(CaseErased(self._tick, path.name, self._id))
        if state.overflow:  # In format 1 it went on sharing.
            state.overflow = False
            self.overflow()
        if state.outcomes or state.unmatched_corrections or state.unusable:
            state.size = max(state.size, fan_out.record_bytes(outcomes.everything(state)))
            identity.name_rivals(outcomes.everything(state), state.rejected)
            if renamed := outcomes.has_earlier_names(path, state):
                outcomes.merge_renamed(self._context, path, None, state)
            if self._check_limits() and (
                renamed or state.rejected or state.basis != (path.attribution, path.clock_skew)
            ):
                self._hand_out_afresh()
            else:
                self._review([*state.outcomes, *state.unmatched_corrections])
            self.wake()

    def _update(self, twin: StoredRecord[Outcome], held: StoredRecord[Outcome]) -> Result:
        """An outcome has come whose identity is taken. Pass on whatever that changes."""
        state, stood, recorded = self._state, twin.record, twin.recorded
        owners, size = [] if stood.corrects else self._owners(twin), fan_out.record_bytes([twin])
        result = identity.update(self._context, self._path.name, None, twin, held, state.rejected)
        if changed := twin.record is not stood or twin.recorded != recorded:
            outcomes.regroup(self._path, state)
            state.size += fan_out.record_bytes([twin]) - size
        if not self._check_limits():
            self._review([one for one in (*state.outcomes, *state.unmatched_corrections) if one is twin])
        elif changed:
            if stood.corrects or twin.record.corrects:
                self._hand_out_afresh()
            else:
                for member in owners:
                    self._hand(member, take=[digest(stood)])
                self._offer([twin])
        elif result is Result.CONFLICT:
            self._offer(h for h in state.outcomes if h is twin or any(c is twin for c in h.corrections))
        return result

    def _check_limits(self, joining: int = 0) -> bool:
        """Overflow if the case is past a limit. Say whether it still shares what it holds."""
        if not self._state.overflow and fan_out.is_excessive(self._path, self._state, joining):
            self.overflow()
        return not self._state.overflow

    def _has(self, member: Member) -> bool:
        members = self._state.members
        at = bisect_left(members, member)
        return at < len(members) and members[at] == member

    def _replace(self, old: Member | None, new: Member | None, forgotten: bool = False) -> None:
        """Add, move or remove a member, and pass on the outcomes that change hands."""
        state, members = self._state, self._state.members
        if not state.outcomes or state.overflow:
            return self._move_member(old, new, forgotten)
        was_empty = not members
        touched = {id(held): held for one in (old, new) if one for held in self._stretch(one)}
        # With "all", the other members are not affected, however many they are.
        alone = self._path.attribution == "all"
        leaving, coming = ([old] if old else [], [new] if new else []) if alone else (None, None)
        before = [self._owners(held, leaving) for held in touched.values()]
        self._move_member(old, new, forgotten)
        hands: dict[str, AssignOutcomes] = {}
        losers: set[Member] = set()
        for held, owners in zip(touched.values(), before, strict=True):
            had = {member[1] for member in owners}
            has = {member[1] for member in self._owners(held, coming)}
            for decision_id in had ^ has:
                if (hand := hands.get(decision_id)) is None:
                    hand = hands[decision_id] = AssignOutcomes(self._tick, self._path.name, decision_id, self._id)
                if decision_id in has:
                    hand.give.append(_copy(held))
                elif alone:
                    hand.take.append(digest(held.record))
                else:
                    losers.update(owners)
        for loser in losers:  # Until its successor was known, its share may have been too large to hold.
            if member := new if loser == old else loser:
                share = [_copy(held) for held in self._stretch(member) if member in self._owners(held)]
                hands[member[1]].give, hands[member[1]].reset = share, True
        if old and not new:  # It has been forgotten, or has let go of everything on leaving.
            hands.pop(old[1], None)
        for hand in hands.values():
            fan_out.send(self._context, hand)
        # With the first or last member, the reason changes for every outcome that has no owner.
        self._review(list(state.outcomes if was_empty or not members else touched.values()))

    def _move_member(self, old: Member | None, new: Member | None, forgotten: bool) -> None:
        state = self._state
        if old:
            del state.members[bisect_left(state.members, old)]
            if forgotten:
                gone = sorted((*(state.forgotten or ()), old))
                before = bisect_left(gone, state.members[0]) if state.members else len(gone)
                state.forgotten = tuple(gone[max(before - 1, 0) :])
        if new:
            insort(state.members, new)

    def _stretch(self, member: Member) -> list[StoredRecord[Outcome]]:
        """The outcomes that belong to `member`, or would if it joined."""
        state, skew = self._state, self._path.clock_skew
        start, end = bisect_left(state.outcomes, member[0] - skew, key=outcomes.time_of), None
        if self._path.attribution == "last" and (after := bisect_right(state.members, member)) < len(state.members):
            end = bisect_left(state.outcomes, state.members[after][0] - skew, key=outcomes.time_of)
        return state.outcomes[start:end]

    def _owners(self, held: StoredRecord[Outcome], among: list[Member] | None = None) -> list[Member]:
        if self._state.overflow:
            return []
        path, gone = self._path, self._state.forgotten
        members = self._state.members if among is None else among
        end = self._earlier(held, members)
        if path.attribution == "all":
            owners = members[:end]
        else:
            owners = members[end - 1 : end] if end else []
            if gone and owners and (passed := self._earlier(held, gone)) and owners[0] < gone[passed - 1]:
                return []
        return [member for member in owners if held.record.target in path.window_versions[member[2]]]

    def _earlier(self, held: StoredRecord[Outcome], members: Sequence[Member]) -> int:
        """How many of `members` were decided before the outcome."""
        return bisect_right(members, held.record.event_time + self._path.clock_skew, key=_TIME)

    def _why_unplaced(self, held: StoredRecord[Outcome]) -> str | None:
        members, gone = self._state.members, self._state.forgotten
        if held.record.corrects is not None:
            return "unknown_correction"
        if self._state.overflow:
            return "too_large"
        if self._owners(held, members[:1] if self._path.attribution == "all" else None) or self._owners(held):
            return None
        if not (members or gone) or (gone and self._earlier(held, gone)):
            return "no_decision"
        return "unknown_target" if self._earlier(held, members) else "outcome_before_decision"

    def _review(self, helds: list[StoredRecord[Outcome]]) -> None:
        state, dropped = self._state, set()
        for held in helds:
            why = self._why_unplaced(held)
            if (why and held.spent) or not orphans.review(self._context, self._path, None, held, why, self._tick):
                dropped.add(id(held))
            elif why and held.due != ticks.NEVER:
                state.wake = min(state.wake or held.due, held.due)
        if dropped:
            before = len(state.outcomes) + len(state.unmatched_corrections)
            state.outcomes = [held for held in state.outcomes if id(held) not in dropped]
            state.unmatched_corrections = [held for held in state.unmatched_corrections if id(held) not in dropped]
            share = state.size * (before - len(dropped)) // before
            state.size = max(share, fan_out.record_bytes(outcomes.everything(state)))

    def _offer(self, originals: Iterable[StoredRecord[Outcome]]) -> None:
        """Give new or changed outcomes to their owners."""
        for held in list(originals):
            held.spent = False  # What has just been added to it is on no label yet.
            self._review([held])
            for member in self._owners(held):
                self._hand(member, give=[_copy(held)])

    def _hand_out_afresh(self) -> None:
        state = self._state
        state.basis = (self._path.attribution, self._path.clock_skew)
        self._review([*state.outcomes, *state.unmatched_corrections])
        shares: dict[Member, list[StoredRecord[Outcome]]] = {member: [] for member in state.members}
        for held in state.outcomes:
            for member in self._owners(held):
                shares[member].append(_copy(held))
        for member, share in shares.items():
            self._hand(member, give=share, reset=True)

    def _hand(self, member: Member, **what: Any) -> None:
        fan_out.send(self._context, AssignOutcomes(self._tick, self._path.name, member[1], self._id, **what))


def is_empty(state: CaseState) -> bool:
    return not (state.members or state.outcomes or state.unmatched_corrections or state.unusable or state.erased)


def _copy(held: StoredRecord[Outcome]) -> StoredRecord[Outcome]:
    """What a decision needs of an outcome, sharing nothing that the case may yet change."""
    copy = StoredRecord(held.record, held.recorded, held.origin, corrections=tuple(map(_copy, held.corrections)))
    copy.contested, copy.rivals, copy.withdrawn = held.contested, held.rivals, held.withdrawn
    return copy
