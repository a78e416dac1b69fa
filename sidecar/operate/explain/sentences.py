"""Why a label has its state, and what a decision still waits for, in sentences."""

from collections.abc import Mapping
from datetime import datetime

from sidecar.operate.decision_records import first_seen, records_in
from sidecar.operate.explain.timeline import shown
from sidecar.operate.holds.listing import Held
from sidecar.operate.text import moment
from sidecar.rules import parts
from sidecar.rules.codes import Basis, EntryStatus, Ineligibility, ObservationState, Reason
from sidecar.rules.entities import DecisionState
from sidecar.rules.ledger import Label, QuarantineEntry
from sidecar.rules.quarantine import GAPS
from sidecar.rules.rulebook import PathRules

_STATES: dict[str, str] = {
    ObservationState.IMMATURE: "It is not mature, so it has no value yet, whatever has been reported.",
    ObservationState.UNKNOWN: "It has no value until its gaps are settled, whatever has been reported.",
    ObservationState.ADJUDICATED: "The value is the ruling of {source}, which comes before every other reading.",
    ObservationState.INDEPENDENT: "The value is from {source}, which did not see the model's output.",
    ObservationState.CENSORED: "{action} hides the outcome, and there is no independent or adjudicated reading.",
    ObservationState.EXPOSED: "The value is from {source}, which the decision or the model's output may have swayed.",
    ObservationState.PROXY: "The value is from {source}, which only stands in for the target.",
    ObservationState.UNOBSERVED: "No source reported anything that counts, and missing is not negative.",
}
_INELIGIBLE: dict[str, str] = {
    Ineligibility.NO_VALUE: "it has no value",
    Ineligibility.STATE: "its state is not in train_on",
    Ineligibility.MODEL_DERIVED: "its value was made by a model",
    Ineligibility.NO_CONSENT: "a record on it withholds consent",
}
_GAPS_OF_PART = {
    "decision": {Reason.MISSING_DECISION},
    "recommendation": {Reason.MISSING_RECOMMENDATION},
    "policy": {Reason.MISSING_POLICY_VERSION, Reason.UNKNOWN_POLICY, Reason.MISSING_DECISION},
    "action": {Reason.MISSING_ACTION},
}


def why(path: PathRules | None, label: Label, gap_entries: Mapping[str, QuarantineEntry]) -> list[str]:
    """Explain the label's state and eligibility. `gap_entries` has the decision's latest entry for each gap."""
    lines = [_STATES[label.observation_state].format(source=label.source, action=_censoring_action(path, label))]
    if label.basis == Basis.SILENCE:
        lines.append("That source reported nothing in the window, and is known to have been reporting throughout.")
    lines += [f"Gap {gap}. {_what_settles(gap, gap_entries.get(gap))}" for gap in label.gaps]
    if unused := [reading for reading in label.readings if reading.source != label.source]:
        readings = (
            f"{r.source} {shown(r.value)} ({r.kind}{', by silence' * (r.basis == Basis.SILENCE)})" for r in unused
        )
        lines.append(f"Readings not used: {', '.join(readings)}.")
    if label.overridden and label.decision:
        lines.append(f"The action {label.action} overrode the policy's {label.decision.selected}.")
    unfit = " and ".join(_INELIGIBLE.get(reason, reason) for reason in label.ineligible)
    return [*lines, f"Not fit for training: {unfit}." if unfit else "Fit for training."]


def _what_settles(gap: str, entry: QuarantineEntry | None) -> str:
    """Say what closes the gap. The entry's detail is preferred, since it has a step for each affected target."""
    if entry is None:
        return GAPS.get(gap, "")
    return entry.detail + " Its entry was dismissed, which settles nothing." * (entry.status != EntryStatus.OPEN)


def _censoring_action(path: PathRules | None, label: Label) -> str:
    """Name the action that hides the outcome. It need not be the last: a loan is declined, then a notice is sent."""
    target = path.targets.get(label.target) if path else None
    in_force = [one for one in label.actions if one.event_time <= label.window_end] or label.actions[:1]
    done = [label.decision and label.decision.selected, *(one.action for one in in_force)]
    found = [action for action in done if target and action in target.censored_by]
    return f"The action {found[-1]}" if found else "What was done"


def other_settings(path: PathRules | None, label: Label) -> list[str]:
    """Say so if the label was written under other settings than those given.

    A label's digest includes its own window, so it also differs from the path's after the window has been changed.
    """
    if path and label.rules == path.digest:
        return []
    if path is None or path.window_versions[-1].get(label.target) == label.window_end - label.decision_time:
        return ["This revision was written under other settings than those given."]
    return ["It keeps the window that its decision was first seen with, which is not in the settings given."]


def kept_out(holds: list[Held]) -> list[str]:
    return [f"It is kept out of the training topic with the {one.sentence()}" for one in holds]


def waits_for_a_revision(path: PathRules | None, state: DecisionState) -> list[str]:
    """What a decision that has no label yet waits for."""
    if state.membership is None or (seen := first_seen(records_in(state))) is None:
        return ["a decision record or a live recommendation, without which there is no decision"]
    awaited = parts.names(state.awaited_parts)
    return (_waits_for_parts(path, awaited, seen) if path else awaited) or ["the clock to reach its first revision"]


def waits_to_mature(
    path: PathRules, immature: list[Label], seen: datetime, clock: datetime, heard: Mapping[str, datetime], by: str
) -> list[str]:
    """What a decision's immature labels wait for. `heard` has each source's last word, and `by` says of what kind."""
    waits = _waits_for_parts(path, _awaited_on(path, immature[0]), seen)
    for label in immature:
        if target := path.targets.get(label.target):
            if clock <= (matures := max(label.window_end, seen) + target.grace):
                waits.append(f"{label.target}: the end of its window and grace, at {moment(matures)}")
            for source in target.silent:
                if (time := heard.get(source)) is None or time < label.window_end:
                    last = f"last {by} {moment(time)}" if time else f"it has sent no {by}"
                    due = moment(label.window_end)
                    waits.append(f"{label.target}: word from {source} dated {due} or later ({last})")
    return waits


def _awaited_on(path: PathRules, label: Label) -> list[str]:
    """The required parts that are still awaited: they are not on the label, and are not yet gaps."""
    present = {
        "decision": label.decision,
        "recommendation": label.recommendation,
        "policy": label.policy and label.policy.digest,
        "action": label.actions,
    }
    required = ("decision", *path.requires)
    return [part for part in required if not present[part] and _GAPS_OF_PART[part].isdisjoint(label.gaps)]


def _waits_for_parts(path: PathRules, awaited: list[str], seen: datetime) -> list[str]:
    names = {"decision": "its decision record", "policy": "a published policy version"}
    return [
        f"{names.get(part, f'its {part}')}, a gap if still missing after "
        + moment(seen + (path.action_wait if part == "action" else path.link_wait))
        for part in awaited
    ]
