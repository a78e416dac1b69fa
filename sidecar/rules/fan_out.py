"""The limits on what a case stores and assigns, which bound the work that one record can cause."""

from collections.abc import Iterable

from sidecar.rules import limits, outcomes
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState
from sidecar.rules.ledger import to_json
from sidecar.rules.messages import AssignOutcomes
from sidecar.rules.records import Outcome, StoredRecord
from sidecar.rules.rulebook import PathRules

_UNUSABLE_BYTES = 200


def is_full(state: CaseState, size: int) -> bool:
    """Whether the case has no room for another outcome of `size` bytes."""
    if state.size + size > limits.BYTES_PER_CASE:
        return True
    may_be = state.size >= limits.LEAST_RECORD_BYTES * limits.OUTCOMES_PER_CASE
    return may_be and outcomes.count(state.outcomes) + len(state.unmatched_corrections) >= limits.OUTCOMES_PER_CASE


def is_excessive(path: PathRules, state: CaseState, joining: int) -> bool:
    """Whether the case's decisions, including `joining` new ones, would need too many copies of its records.

    The count is decisions times shared records. It ignores their times, so it only grows as records come, in whatever
    order. Under "last" an outcome has one owner, so only refused outcomes are shared.
    """
    if state.size > limits.BYTES_PER_CASE:  # Updates have made its outcomes larger.
        return True
    if (decisions := len(state.members) + joining) <= 1:
        return False
    shared = len(state.unusable)
    if path.attribution == "all":
        stored_records = list(outcomes.everything(state))
        shared += len(stored_records) + sum([len(stored.conflicts) for stored in stored_records])
        most = limits.COPIED_BYTES_PER_CASE // decisions
        # `state.size` also counts fields that are not stored, so it is only a quick upper bound.
        if state.size > most and record_bytes(stored_records) > most:
            return True
    return decisions * shared > limits.COPIES_PER_CASE


def record_bytes(stored_records: Iterable[StoredRecord[Outcome]]) -> int:
    return len(to_json([stored.record for stored in stored_records]))


def send(context: Context, assignment: AssignOutcomes) -> None:
    """Queue an assignment. If no decision could store that many outcomes, send `too_many` in their place."""
    if assignment.give:
        too_many = outcomes.count(assignment.give) > limits.RECORDS_PER_DECISION
        if too_many or (size := sum(map(outcomes.size_of, assignment.give))) > limits.BYTES_PER_DECISION:
            assignment.give, assignment.too_many = [], True
        else:
            context.assigned_bytes += size
    context.assigned_bytes += _UNUSABLE_BYTES * len(assignment.unusable)
    context.messages.append(assignment)
