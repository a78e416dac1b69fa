"""The outcomes that a decision or a case holds, each with its corrections."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from datetime import datetime

from sidecar.rules import identity, quarantine, ticks
from sidecar.rules.context import Context
from sidecar.rules.entities import CaseState, DecisionState
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Outcome, StoredRecord, insert, order
from sidecar.rules.rulebook import PathRules

Keeper = DecisionState | CaseState


def time_of(held: StoredRecord[Outcome]) -> datetime:
    return held.record.event_time


def count(originals: Iterable[StoredRecord[Outcome]]) -> int:
    """With their corrections."""
    return sum([1 + len(held.corrections) for held in originals])


def size_of(held: StoredRecord[Outcome]) -> int:
    return len(to_json(held))


def everything(keeper: Keeper) -> Iterator[StoredRecord[Outcome]]:
    for held in keeper.outcomes:
        yield held
        yield from held.corrections
    yield from keeper.unmatched_corrections


def twin(context: Context, path: PathRules, keeper: Keeper, outcome: Outcome) -> StoredRecord[Outcome] | None:
    """The held outcome with the same identity. With no event_id, only an equal one has that."""
    if outcome.event_id is not None:
        return _named(path, keeper, outcome, outcome.event_id)[1]
    if outcome.corrects is not None:
        return next((h for h in everything(keeper) if identity.is_copy(context, path.name, h.record, outcome)), None)
    held_outcomes = keeper.outcomes
    for at in range(bisect_left(held_outcomes, outcome.event_time, key=time_of), len(held_outcomes)):
        if identity.is_copy(context, path.name, held_outcomes[at].record, outcome):
            return held_outcomes[at]
        if held_outcomes[at].record.event_time != outcome.event_time:
            break
    return None


def add(path: PathRules, keeper: Keeper, held: StoredRecord[Outcome]) -> StoredRecord[Outcome] | None:
    """Hold a new outcome. Return the original that it is or corrects, or None if we do not have that."""
    outcome = held.record
    if outcome.corrects is None:
        original = held
        insert(keeper.outcomes, held)
    elif found := _named(path, keeper, outcome, outcome.corrects)[0]:
        original = found
        original.corrections = (*original.corrections, held)
    else:
        keeper.unmatched_corrections.append(held)
        return None
    parents = [held] if keeper.unmatched_corrections else []
    while parents:
        parent = parents.pop().record
        for stray in [
            s
            for s in keeper.unmatched_corrections
            if s.record.corrects == parent.event_id and _kin(path, s.record, parent)
        ]:
            keeper.unmatched_corrections.remove(stray)
            original.corrections = (*original.corrections, stray)
            parents.append(stray)
    if len(original.corrections) > 1:
        original.corrections = tuple(sorted(original.corrections, key=order))
    return original


def regroup(path: PathRules, keeper: Keeper) -> None:
    """Sort and attach everything afresh, after a conflict or an update has put another record in the place of one."""
    for held in _take_all(keeper):
        add(path, keeper, held)


def merge_renamed(context: Context, path: PathRules, decision_id: str | None, keeper: Keeper) -> None:
    """Two names have become one source, so outcomes that were apart may be copies, updates or corrections."""
    time = ticks.time_of(context.tick + 1)
    for held in sorted(_take_all(keeper), key=lambda held: held.recorded):
        if (other := twin(context, path, keeper, held.record)) is None:
            add(path, keeper, held)
            continue
        if held.reason:
            quarantine.record_entry(context, path.name, decision_id, held, held.reason, "resolved", time)
        result = identity.update(context, path.name, decision_id, other, held, keeper.rejected)
        if result is not identity.Result.OUTDATED:
            other.contested, other.rivals = other.contested or held.contested, other.rivals + held.rivals
    regroup(path, keeper)


def has_earlier_names(path: PathRules, keeper: Keeper) -> bool:
    return bool(path.renamed) and any(held.record.source in path.renamed for held in everything(keeper))


def _take_all(keeper: Keeper) -> list[StoredRecord[Outcome]]:
    held_outcomes = list(everything(keeper))
    keeper.outcomes, keeper.unmatched_corrections = [], []
    for held in held_outcomes:
        held.corrections = ()
    return held_outcomes


def _named(
    path: PathRules, keeper: Keeper, kin: Outcome, event_id: str
) -> tuple[StoredRecord[Outcome] | None, StoredRecord[Outcome] | None]:
    """Find an outcome by event_id. Return its original, if we have that, and itself."""
    for original in keeper.outcomes:
        if original.record.event_id == event_id and _kin(path, original.record, kin):
            return original, original
        for held in original.corrections:
            if held.record.event_id == event_id and _kin(path, held.record, kin):
                return original, held
    return None, next(
        (s for s in keeper.unmatched_corrections if s.record.event_id == event_id and _kin(path, s.record, kin)), None
    )


def _kin(path: PathRules, one: Outcome, other: Outcome) -> bool:
    return one.target == other.target and path.source_name(one.source) == path.source_name(other.source)
