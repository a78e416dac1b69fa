"""A decision stores the records that name it and the outcomes that its case assigns to it.

Only the decision knows its case and its decision time, so it sends its case a message whenever they change.
"""

from bisect import bisect_left
from datetime import datetime
from operator import attrgetter
from typing import Any

from sidecar.rules import admission, identity, limits, outcomes, quarantine, ticks
from sidecar.rules.codes import Reason
from sidecar.rules.context import DELAY_BUCKETS_S, Context
from sidecar.rules.coverage import Span
from sidecar.rules.entities import CaseState, DecisionState, Membership
from sidecar.rules.identity import ACCEPTED, Result, count, reconcile
from sidecar.rules.label_builder import case_of, defining_record
from sidecar.rules.messages import Arrival, AssignOutcomes, JoinCase, LeaveCase, Member
from sidecar.rules.records import (
    Action,
    Decision,
    Outcome,
    Recommendation,
    StoredRecord,
    Unusable,
    digest,
    insert,
    order,
)
from sidecar.rules.resolutions import records_of
from sidecar.rules.rulebook import PathRules

_MODEL_IDENTITY = attrgetter("model", "model_version", "shadow", "variant")


def receive(context: Context, path: PathRules, decision_id: str, state: DecisionState, arrival: Arrival) -> Result:
    """Store a recommendation, decision, action or outcome that names this decision."""
    record = arrival.record
    stored: StoredRecord[Any] = StoredRecord(record, arrival.recorded, arrival.origin, arrival.raw)
    if arrival.loaded:
        stored.loaded = arrival.loaded
        if not defining_record(state) and (
            type(record) is Decision or (type(record) is Recommendation and not record.shadow)
        ):
            state.loaded = arrival.loaded
    if arrival.own_case and not state.own_case:
        state.own_case = arrival.own_case
    if (
        existing := outcomes.find_same_identity(context, path, state, record)
        if type(record) is Outcome
        else _find_same_identity(state, record)
    ):
        previous, merge = existing.record, identity.update if type(record) is Outcome else reconcile
        result = merge(context, path.name, decision_id, existing, stored, state.rejected)
        if existing.record is not previous:
            state.recommendations.sort(key=order)
            state.actions.sort(key=order)
            outcomes.regroup(path, state)
    elif not _take_room(state, arrival.size):
        quarantine.refuse(context, admission.refusal(arrival, Reason.TOO_LARGE, quarantine.GAPS[Reason.TOO_LARGE]))
        return Result.REFUSED
    else:
        result = ACCEPTED
        if type(record) is Outcome:
            stored.uncounted = True
            context.note_unjoined()
            outcomes.add(path, state, stored)
            _observe_outcome_delay(context, path, state, stored)
        elif type(record) is Action:
            insert(state.actions, stored)
        elif type(record) is Decision:
            state.decision, stored.raw = stored, None
        else:
            insert(state.recommendations, stored)
    count(context, record, result)
    return result


def _find_same_identity(state: DecisionState, record: object) -> StoredRecord[Any] | None:
    if type(record) is Action:
        for action in state.actions:
            if action.record == record if record.event_id is None else action.record.event_id == record.event_id:
                return action
    elif type(record) is Recommendation:
        for stored in state.recommendations:
            if _MODEL_IDENTITY(stored.record) == _MODEL_IDENTITY(record):
                return stored
    else:
        return state.decision
    return None


def _take_room(state: DecisionState, size: int) -> bool:
    """Count a record against the decision's limits, and return whether it fits.

    If it does not, the labels get the gap `too_large`, since they will lack the record.
    """
    if state.size + size <= limits.LEAST_RECORD_BYTES * limits.RECORDS_PER_DECISION or _fits(state, 1, size):
        state.size += size
        return True
    # The case's outcomes make room first, since the case can assign them again.
    if state.case_outcomes:
        _refuse_case_outcomes(state)
        return _take_room(state, size)
    state.overflow = True
    return False


def _fits(state: DecisionState, records: int, size: int) -> bool:
    records += (
        len(state.recommendations)
        + len(state.actions)
        + len(state.unmatched_corrections)
        + (state.decision is not None)
    )
    if state.outcomes or state.case_outcomes:
        records += outcomes.count((*state.outcomes, *state.case_outcomes))
    return records <= limits.RECORDS_PER_DECISION and state.size + size <= limits.BYTES_PER_DECISION


def _refuse_case_outcomes(state: DecisionState) -> None:
    """Drop all of the case's outcomes, so that the label does not depend on which of them came first."""
    _drop_case_outcomes(state, None)
    state.case_outcomes_overflow = True


def note_unusable(state: DecisionState, unusable: Unusable) -> None:
    """Remember a refused record, which gives mature labels the gap `unusable_record` until its entry is resolved."""
    if any(one.quarantine_id == unusable.quarantine_id for one in state.unusable):
        return
    if len(state.unusable) >= limits.RECORDS_PER_DECISION:
        state.overflow = True
    else:
        state.unusable.append(unusable)


def adopt(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    """Bring the stored records in line with rules that have changed since the decision was last derived."""
    state.version = path.version
    if state.membership:
        context.levels["unrevised", path.name] -= 1
        _widen_decision_span(context, path, state.membership.decision_time)
    if state.rejected:
        identity.migrate_conflicts(records_of(state), state.rejected)
    if outcomes.has_earlier_names(path, state):
        outcomes.merge_renamed(context, path, decision_id, state)
    if outcomes.has_earlier_names(path, assigned := CaseState(outcomes=state.case_outcomes)):
        # The case will merge its own copies and write the entries, so this uses a throwaway context. It is done here
        # too so that no outcome counts twice in the meantime.
        outcomes.merge_renamed(Context(context.rules, context.facts, context.topic_prefix), path, None, assigned)
        state.case_outcomes = assigned.outcomes


def apply_assignment(context: Context, path: PathRules, state: DecisionState, assignment: AssignOutcomes) -> None:
    """Add and remove outcomes as the decision's case says."""
    if assignment.overflow or state.case_overflow:
        _drop_all_from_case(state)
        state.case_overflow = True
        return
    if assignment.resolved:
        state.unusable = [one for one in state.unusable if one.quarantine_id != assignment.resolved]
    for unusable in assignment.unusable:
        note_unusable(state, unusable)
    if state.case_outcomes_overflow and not assignment.reset:
        return
    known, state.case_outcomes_overflow = set(), False
    if state.case_outcomes and (
        assignment.reset or assignment.take or any(one.corrections or one.contested for one in assignment.give)
    ):
        known = {digest(stored.record) for stored in state.case_outcomes}
        gone = known if assignment.reset else {*assignment.take, *(digest(stored.record) for stored in assignment.give)}
        _drop_case_outcomes(state, gone)
    size = sum(map(outcomes.size_of, assignment.give))
    if assignment.too_many or (assignment.give and not _fits(state, outcomes.count(assignment.give), size)):
        return _refuse_case_outcomes(state)
    state.size += size
    for stored in assignment.give:
        insert(state.case_outcomes, stored)
        if not known or digest(stored.record) not in known:
            _observe_outcome_delay(context, path, state, stored)


def _drop_all_from_case(state: DecisionState) -> None:
    _drop_case_outcomes(state, None)
    state.unusable = [one for one in state.unusable if not one.names_case]
    state.case_overflow = state.case_outcomes_overflow = False


def _drop_case_outcomes(state: DecisionState, digests: set[int] | None) -> None:
    """Drop the case's outcomes that have these digests, or all of them if `digests` is None."""
    kept = []
    for stored in state.case_outcomes:
        if digests is None or digest(stored.record) in digests:
            state.size -= outcomes.size_of(stored)
        else:
            kept.append(stored)
    state.case_outcomes = kept


def _observe_outcome_delay(
    context: Context, path: PathRules, state: DecisionState, stored: StoredRecord[Outcome]
) -> None:
    if state.membership:
        seconds = max(0.0, (stored.recorded - state.membership.decision_time).total_seconds())
        context.counts["outcome_delay", path.name, _BUCKETS[bisect_left(DELAY_BUCKETS_S, seconds)]] += 1
        context.counts["outcome_delay_sum", path.name] += seconds


_BUCKETS = (*map(str, DELAY_BUCKETS_S), "+Inf")


def link(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> bool:
    """Open the decision once a record defines it, and send its case any change of case or decision time.

    Return whether it has just joined a case that is erased.
    """
    first = defining_record(state)
    if first is None:
        return False
    if state.window_version < 0:
        state.window_version = len(path.window_versions) - 1
        context.counts["decisions", path.name] += not state.loaded
        context.levels["open_decisions", path.name] += 1
    case_id, time = case_of(state, decision_id), first.record.event_time
    tick, previous_time = state.changed or ticks.BEGINNING, None
    if state.membership:
        old_case, previous_time = state.membership.case_id, state.membership.decision_time
        if old_case == case_id and previous_time == time:
            return False
        if old_case != case_id:
            context.messages.append(
                LeaveCase(tick, path.name, old_case, Member(previous_time, decision_id, state.window_version))
            )
            _drop_all_from_case(state)
            previous_time = None
    state.membership = Membership(case_id, time)
    _widen_decision_span(context, path, time)
    context.messages.append(
        JoinCase(tick, path.name, case_id, Member(time, decision_id, state.window_version), previous_time)
    )
    return context.facts.is_erased(path.name, case_id)


def _widen_decision_span(context: Context, path: PathRules, time: datetime) -> None:
    time_us = ticks.micros(time)
    if (span := context.decided.get(path.name)) is None:
        context.decided[path.name] = Span(time_us, time_us)
    elif not span.start <= time_us <= span.end:
        context.decided[path.name] = Span(min(span.start, time_us), max(span.end, time_us))
