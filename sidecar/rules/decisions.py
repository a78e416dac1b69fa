"""A decision takes in records and what its case hands it, and keeps the case told of its time."""

from bisect import bisect_left
from datetime import datetime
from typing import Any

from sidecar.rules import admission, identity, limits, outcomes, quarantine, ticks
from sidecar.rules.context import DELAY_BUCKETS_S, Context
from sidecar.rules.coverage import Span
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.identity import Result, count, reconcile
from sidecar.rules.label_builder import anchor, case_of
from sidecar.rules.messages import Arrival, AssignOutcomes, Join, Leave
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


def receive(context: Context, path: PathRules, decision_id: str, state: DecisionState, arrival: Arrival) -> Result:
    """Hold a recommendation, decision, action or outcome that names this decision."""
    record = arrival.record
    held: StoredRecord[Any] = StoredRecord(record, arrival.recorded, arrival.origin, arrival.raw)
    state.own_case = state.own_case or arrival.own_case
    if twin := outcomes.twin(context, path, state, record) if type(record) is Outcome else _twin(state, record):
        stood, settle = twin.record, identity.update if type(record) is Outcome else reconcile
        result = settle(context, path.name, decision_id, twin, held, state.rejected)
        if twin.record is not stood:
            state.recommendations.sort(key=order)
            state.actions.sort(key=order)
            outcomes.regroup(path, state)
    elif not _has_room(state, arrival.size):
        quarantine.refuse(context, admission.refusal(arrival, "too_large", quarantine.GAPS["too_large"]))
        return Result.REFUSED
    else:
        result = Result.ACCEPTED
        if type(record) is Outcome:
            held.uncounted = True
            outcomes.add(path, state, held)
            _time_outcome(context, path, state, held)
        elif type(record) is Action:
            insert(state.actions, held)
        elif type(record) is Decision:
            state.decision, held.raw = held, None
        else:
            insert(state.recommendations, held)
    count(context, record, result)
    return result


def _twin(state: DecisionState, record: object) -> StoredRecord[Any] | None:
    if type(record) is Action:
        for action in state.actions:
            if action.record == record if record.event_id is None else action.record.event_id == record.event_id:
                return action
    elif type(record) is Recommendation:
        identity = (record.model, record.model_version, record.shadow, record.variant)
        for held in state.recommendations:
            other = held.record
            if (other.model, other.model_version, other.shadow, other.variant) == identity:
                return held
    else:
        return state.decision
    return None


def _has_room(state: DecisionState, size: int) -> bool:
    """Count a record against the limits. Past one, the labels get a gap, for they may lack what was refused."""
    if _fits(state, 1, size):
        state.size += size
        return True
    if state.shared:  # The case can hand its outcomes out again, so they give way.
        _decline_share(state)
        return _has_room(state, size)
    state.overflow = True
    return False


def _fits(state: DecisionState, records: int, size: int) -> bool:
    records += (
        len(state.recommendations)
        + len(state.actions)
        + len(state.unmatched_corrections)
        + (state.decision is not None)
    )
    if state.outcomes or state.shared:
        records += outcomes.count((*state.outcomes, *state.shared))
    return records <= limits.RECORDS_PER_DECISION and state.size + size <= limits.BYTES_PER_DECISION


def _decline_share(state: DecisionState) -> None:
    """Holding none of it makes the label the same, whichever part came first."""
    _give_back(state, None)
    state.share_overflow = True


def note_unusable(state: DecisionState, unusable: Unusable) -> None:
    if any(one.quarantine_id == unusable.quarantine_id for one in state.unusable):
        return
    if len(state.unusable) >= limits.RECORDS_PER_DECISION:
        state.overflow = True
    else:
        state.unusable.append(unusable)


def adopt(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> None:
    """Bring what is held in line with rules that have changed since the decision was last derived."""
    state.version = path.version
    if state.told:
        context.levels["unrevised", path.name] -= 1
        _note_time(context, path, state.told[1])
    if state.rejected:
        identity.name_rivals(records_of(state), state.rejected)
    if outcomes.has_earlier_names(path, state):
        outcomes.merge_renamed(context, path, decision_id, state)
    if outcomes.has_earlier_names(path, handed := CaseState(outcomes=state.shared)):
        # Its case will do the same, and write what follows. Until then, no outcome may count twice.
        outcomes.merge_renamed(Context(context.rules, context.facts, context.topic_prefix), path, None, handed)
        state.shared = handed.outcomes


def take(context: Context, path: PathRules, state: DecisionState, hand: AssignOutcomes) -> None:
    """Apply what the decision's case has given or taken back."""
    if hand.overflow or state.case_overflow:
        _drop_what_the_case_gave(state)
        state.case_overflow = True
        return
    if hand.resolved:
        state.unusable = [one for one in state.unusable if one.quarantine_id != hand.resolved]
    for unusable in hand.unusable:
        note_unusable(state, unusable)
    if state.share_overflow and not hand.reset:
        return
    known, state.share_overflow = set(), False
    if state.shared and (hand.reset or hand.take or any(h.corrections or h.contested for h in hand.give)):
        known = {digest(held.record) for held in state.shared}
        gone = known if hand.reset else {*hand.take, *(digest(held.record) for held in hand.give)}
        _give_back(state, gone)
    size = sum(map(outcomes.size_of, hand.give))
    if hand.too_many or (hand.give and not _fits(state, outcomes.count(hand.give), size)):
        return _decline_share(state)
    state.size += size
    for held in hand.give:
        insert(state.shared, held)
        if not known or digest(held.record) not in known:
            _time_outcome(context, path, state, held)


def _drop_what_the_case_gave(state: DecisionState) -> None:
    _give_back(state, None)
    state.unusable = [one for one in state.unusable if not one.names_case]
    state.case_overflow = state.share_overflow = False


def _give_back(state: DecisionState, digests: set[int] | None) -> None:
    kept = []
    for held in state.shared:
        if digests is None or digest(held.record) in digests:
            state.size -= outcomes.size_of(held)
        else:
            kept.append(held)
    state.shared = kept


def _time_outcome(context: Context, path: PathRules, state: DecisionState, held: StoredRecord[Outcome]) -> None:
    if state.told:
        seconds = max(0.0, (held.recorded - state.told[1]).total_seconds())
        context.counts["outcome_delay", path.name, _BUCKETS[bisect_left(DELAY_BUCKETS_S, seconds)]] += 1
        context.counts["outcome_delay_sum", path.name] += seconds


_BUCKETS = (*map(str, DELAY_BUCKETS_S), "+Inf")


def link(context: Context, path: PathRules, decision_id: str, state: DecisionState) -> bool:
    """Bring the decision into existence, and tell its case when its time or case has changed.

    Say whether it has just joined a case that is erased.
    """
    first = anchor(state)
    if first is None:
        return False
    tick = state.changed or ticks.BEGINNING
    if state.window_version < 0:
        state.window_version = len(path.window_versions) - 1
        context.counts["decisions", path.name] += 1
        context.levels["open_decisions", path.name] += 1
    case_id, time = now = case_of(state, decision_id), first.record.event_time
    if now == state.told:
        return False
    was = None
    if state.told:
        old_case, was = state.told
        if old_case != case_id:
            context.messages.append(Leave(tick, path.name, old_case, (was, decision_id, state.window_version)))
            _drop_what_the_case_gave(state)
            was = None
    state.told = now
    _note_time(context, path, time)
    context.messages.append(Join(tick, path.name, case_id, (time, decision_id, state.window_version), was))
    return context.facts.is_erased(path.name, case_id)


def _note_time(context: Context, path: PathRules, time: datetime) -> None:
    time_us = ticks.micros(time)
    earliest, latest = context.decided.get(path.name) or (time_us, time_us)
    context.decided[path.name] = Span(min(earliest, time_us), max(latest, time_us))
