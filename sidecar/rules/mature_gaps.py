"""The gaps that only a mature label gets. Each is a reason to doubt the state that it would otherwise have."""

from datetime import datetime

from sidecar.rules import advice, quarantine, ticks
from sidecar.rules.advice import Advice
from sidecar.rules.codes import Basis, ObservationState, Reason
from sidecar.rules.context import Context
from sidecar.rules.coverage import Span
from sidecar.rules.entities import DecisionState
from sidecar.rules.ledger import Reading
from sidecar.rules.readings import RANK, Evidence
from sidecar.rules.records import Outcome, StoredRecord
from sidecar.rules.rulebook import PathRules


def feed_outage(
    context: Context,
    path: PathRules,
    name: str,
    state: ObservationState,
    decision_time: datetime,
    window_end: datetime,
    loaded: int,
) -> Advice | None:
    """Return advice if a source that could have changed the value was down during the window.

    Positive labels get this gap too. If only the negatives were held back, training would see too many positives.
    """
    target = path.targets[name]
    for source_name, source in target.sources.items():
        if RANK[source.kind] > RANK[state]:
            continue
        if source_name not in target.silent and not context.facts.has_losses(path.name, source_name):
            continue
        window = Span(ticks.micros(decision_time), ticks.micros(window_end))
        if loss := context.facts.loss(path.name, source_name, window):
            return advice.lost_input(path.name, name, source_name, loss)
        if source_name in target.silent:
            pause = source.pause(window_end - decision_time) // ticks.MICROSECOND
            if hole := context.facts.hole(path.name, source_name, pause, window):
                return advice.feed_outage(path.name, name, source_name, hole)
            if loaded and (span := context.facts.unrenewed(path.name, source_name, loaded, window)):
                return advice.unrenewed(path.name, name, source_name, span)
    return None


def unusable_record(path: PathRules, name: str, decision_id: str, state: DecisionState) -> Advice | None:
    """Return advice if a record that may have been meant for the label was refused, or could not be placed on it."""
    assert state.membership
    if not (state.unusable or unplaced_outcomes(name, state)):
        return None
    refused = [
        one.quarantine_id
        for one in state.unusable
        if one.target in (None, name) and (not one.names_case or state.membership.decision_time <= one.recorded)
    ]
    unplaced = [
        quarantine.record_id(path.name, decision_id, one) for one in unplaced_outcomes(name, state) if not one.dismissed
    ]
    return advice.unusable_record(refused + unplaced) if refused or unplaced else None


def unplaced_outcomes(name: str, state: DecisionState) -> list[StoredRecord[Outcome]]:
    """The outcomes that name this decision and target, but are dated before it or correct an unknown outcome."""
    unplaced = []
    for stored in state.outcomes + state.unmatched_corrections:
        if stored.due and stored.record.target == name:
            unplaced.append(stored)
    return unplaced


def of_readings(
    path: PathRules, name: str, state: ObservationState, readings: list[Reading], evidence: Evidence
) -> dict[Reason, Advice]:
    """The gaps `disputed` and `ambiguous`, which arise among the readings of the kind that gives the value."""
    target, found, observed = path.targets[name], {}, []
    for reading in readings:
        if reading.kind == state and reading.basis == Basis.OBSERVED:
            observed.append(reading)
    if target.resolve is None and len(observed) > 1:
        weighed = [reading for reading in observed if not reading.model_derived]
        if len({reading.value for reading in weighed}) > 1:
            found[Reason.DISPUTED] = advice.disputed(path.name, name, target, [reading.source for reading in weighed])
    for reading in observed:
        if evidence.is_ambiguous(reading.source, target.sources[reading.source]):
            found.setdefault(Reason.AMBIGUOUS, advice.ambiguous(path.name, name, reading.source))
    return found
