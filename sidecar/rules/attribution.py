"""Which decisions of a case an outcome belongs to, when the outcome names only the case.

Under `attribution = "all"` it belongs to every decision that was made before it, and under `"last"` to the latest of
those. Such a decision is called an *owner* of the outcome. A case keeps both its members and its outcomes in order of
time, so each question here is answered by a binary search.
"""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from operator import attrgetter

from sidecar.rules import outcomes
from sidecar.rules.codes import Reason
from sidecar.rules.entities import CaseState
from sidecar.rules.messages import Member
from sidecar.rules.records import Outcome, StoredRecord
from sidecar.rules.rulebook import PathRules

DECISION_TIME = attrgetter("decision_time")


def has_member(state: CaseState, member: Member) -> bool:
    at = bisect_left(state.members, member)
    return at < len(state.members) and state.members[at] == member


def replace_member(state: CaseState, old: Member | None, new: Member | None, forgotten: bool) -> None:
    """Remove `old` and add `new`. A member that is `forgotten` is remembered while it can affect attribution."""
    if old:
        del state.members[bisect_left(state.members, old)]
        if forgotten:
            gone = sorted((*(state.forgotten or ()), old))
            before = bisect_left(gone, state.members[0]) if state.members else len(gone)
            state.forgotten = tuple(gone[max(before - 1, 0) :])
    if new:
        insort(state.members, new)


def outcomes_for(path: PathRules, state: CaseState, member: Member) -> list[StoredRecord[Outcome]]:
    """The outcomes whose times fall to `member`, or would if it joined the case."""
    skew = path.clock_skew
    start, end = bisect_left(state.outcomes, member.decision_time - skew, key=outcomes.time_of), None
    if path.attribution == "last" and (after := bisect_right(state.members, member)) < len(state.members):
        end = bisect_left(state.outcomes, state.members[after].decision_time - skew, key=outcomes.time_of)
    return state.outcomes[start:end]


def owners(
    path: PathRules, state: CaseState, stored: StoredRecord[Outcome], among: list[Member] | None = None
) -> list[Member]:
    """The members that the outcome belongs to. With `among`, only those members are considered."""
    if state.overflow:
        return []
    gone, members = state.forgotten, state.members if among is None else among
    end = _count_earlier(path, stored, members)
    if path.attribution == "all":
        found = members[:end]
    else:
        found = members[end - 1 : end] if end else []
        if gone and found and (passed := _count_earlier(path, stored, gone)) and found[0] < gone[passed - 1]:
            return []  # The latest decision before it has been forgotten, and an earlier one must not inherit it.
    return [member for member in found if stored.record.target in path.window_versions[member.window_version]]


def why_unassigned(path: PathRules, state: CaseState, stored: StoredRecord[Outcome]) -> Reason | None:
    """The reason to quarantine the outcome, or None if it has an owner."""
    members, gone = state.members, state.forgotten
    if stored.record.corrects is not None:
        return Reason.UNKNOWN_CORRECTION
    if state.overflow:
        return Reason.TOO_LARGE
    # Under "all", the first member usually settles it, which saves listing every owner in a large case.
    if owners(path, state, stored, members[:1] if path.attribution == "all" else None) or owners(path, state, stored):
        return None
    if not (members or gone) or (gone and _count_earlier(path, stored, gone)):
        return Reason.NO_DECISION
    return Reason.UNKNOWN_TARGET if _count_earlier(path, stored, members) else Reason.OUTCOME_BEFORE_DECISION


def _count_earlier(path: PathRules, stored: StoredRecord[Outcome], members: Sequence[Member]) -> int:
    """How many of `members` were decided before the outcome, allowing for `clock_skew`."""
    return bisect_right(members, stored.record.event_time + path.clock_skew, key=DECISION_TIME)
