"""Checks a well-formed record against the settings. These checks need no state."""

from sidecar.rules import limits
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import (
    TYPE_NAMES,
    Decision,
    Draw,
    HoldRecord,
    Outage,
    Outcome,
    Policy,
    Recommendation,
    Resolution,
    Restoration,
)
from sidecar.rules.rulebook import PathRules, Rulebook
from sidecar.rules.values import read_value, what_fits

_TARGETED = frozenset([Draw, *HoldRecord.__args__])


def objection(rules: Rulebook, arrival: Arrival) -> Refusal | None:
    """Return the refusal of a record that cannot be used, or None if it can.

    A usable record is normalised in place: its value is read by the target's type, and attributes that the path does
    not list are dropped.
    """
    record = arrival.record
    if type(record) is not Policy and type(record) is not Resolution:
        path = rules.paths.get(arrival.path)
        if path is None or (path.retired and isinstance(record, (Recommendation, Decision))):
            detail = f"The settings have no path {arrival.path!r}: declare it, or correct the producer."
            return refusal(arrival, Reason.UNKNOWN_PATH, detail)
        if type(record) is Outcome:
            if refused := _outcome_objection(path, arrival, record):
                return refused
        elif type(record) is Recommendation or type(record) is Decision:
            if path.late_after is not None and arrival.recorded - record.event_time > path.late_after:
                detail = "It came after its window, grace and keep had all passed: raise keep to take such records."
                return refusal(arrival, Reason.TOO_LATE, detail)
            if (given := record.attributes) is not None:
                kept = {name: given[name] for name in path.attributes if given.get(name) is not None}
                record.attributes = kept or None
        elif type(record) is Outage and record.topic:
            # An accepted loss of input is recorded at the start of the loss, so its event_time may be far later.
            return None
        elif type(record) in _TARGETED and (refused := _order_objection(path, arrival)):
            return refused
    if ((type(record) is Outcome and record.day_start) or record.event_time) - arrival.recorded > limits.DATED_AHEAD:
        detail = "Its event_time is over a day after it reached us: check the producer's clock and time unit."
        return refusal(arrival, Reason.FUTURE_TIME, detail)
    return None


def _outcome_objection(path: PathRules, arrival: Arrival, outcome: Outcome) -> Refusal | None:
    target = path.targets.get(outcome.target)
    if target is None:
        return _unknown_target(path, arrival, outcome.target)
    if outcome.value is not None:
        if (value := read_value(target.type, target.classes, outcome.value)) is None:
            detail = (
                f'Target {outcome.target!r} has type = "{target.type}", so its value is '
                f"{what_fits(target.type, target.classes)}: correct the producer, or the target's type."
            )
            return refusal(arrival, Reason.INVALID, detail)
        outcome.value = value
    return None


def _order_objection(path: PathRules, arrival: Arrival) -> Refusal | None:
    record = arrival.record
    if isinstance(record, HoldRecord) and arrival.origin.partition < 0:
        detail = "A replay takes no holds, since it cannot move the labels that it has forgotten: use `sidecar export`."
        return refusal(arrival, Reason.INVALID, detail)
    if isinstance(record, Draw | HoldRecord) and record.target not in path.targets:
        return _unknown_target(path, arrival, record.target)
    return None


def _unknown_target(path: PathRules, arrival: Arrival, target: str) -> Refusal:
    detail = f"Path {path.name!r} has no target {target!r}: declare it, or correct the producer."
    return refusal(arrival, Reason.UNKNOWN_TARGET, detail)


def forgotten(arrival: Arrival) -> Refusal:
    detail = (
        "The ledger has labels for this decision id, and has forgotten the decision after keep. "
        "Its labels stand, since a second history would lack the outcomes of the first."
    )
    return refusal(arrival, Reason.TOO_LATE, detail)


def refusal(arrival: Arrival, reason: Reason, detail: str) -> Refusal:
    record = arrival.record
    return Refusal(
        arrival.recorded,
        arrival.origin,
        b"" if type(record) is Restoration else arrival.raw,  # An entry must not keep a whole label.
        reason,
        detail,
        TYPE_NAMES[type(record)],
        arrival.path or None,
        arrival.decision_id,
        getattr(record, "case_id", None),
        getattr(record, "target", None),
        getattr(record, "source", None),
        loaded=arrival.loaded,
    )
