"""Why a label has its state, and what a decision still waits for, in sentences."""

from collections.abc import Mapping
from datetime import datetime

from sidecar.operate.explain.timeline import shown
from sidecar.operate.text import moment
from sidecar.rules.ledger import Label, QuarantineEntry
from sidecar.rules.quarantine import GAPS
from sidecar.rules.rulebook import PathRules

_STATES = {
    "immature": "It is not mature, so it has no value yet, whatever has been reported.",
    "unknown": "It has no value until its gaps are settled, whatever has been reported.",
    "adjudicated": "The value is the ruling of {source}, which comes before every other reading.",
    "independent": "The value is from {source}, which did not see the model's output.",
    "censored": "{action} hides the outcome, and there is no independent or adjudicated reading.",
    "exposed": "The value is from {source}, which the decision or the model's output may have swayed.",
    "proxy": "The value is from {source}, which only stands in for the target.",
    "unobserved": "No source reported anything that counts, and missing is not negative.",
}
_INELIGIBLE = {
    "no_value": "it has no value",
    "state": "its state is not in train_on",
    "model_derived": "its value was made by a model",
    "no_consent": "a record on it withholds consent",
}
_GAPS_OF_PART = {
    "decision": {"missing_decision"},
    "recommendation": {"missing_recommendation"},
    "policy": {"missing_policy_version", "unknown_policy", "missing_decision"},
    "action": {"missing_action"},
}


def why(path: PathRules | None, label: Label, gap_entries: Mapping[str, QuarantineEntry]) -> list[str]:
    """`gap_entries` holds what was last written of the decision's entry for each gap."""
    lines = [_STATES[label.observation_state].format(source=label.source, action=_censoring_action(path, label))]
    if label.basis == "silence":
        lines.append("That source reported nothing in the window, and is known to have been reporting throughout.")
    lines += [f"Gap {gap}. {_what_settles(gap, gap_entries.get(gap))}" for gap in label.gaps]
    if unused := [reading for reading in label.readings if reading.source != label.source]:
        readings = (f"{r.source} {shown(r.value)} ({r.kind}{', by silence' * (r.basis == 'silence')})" for r in unused)
        lines.append(f"Readings not used: {', '.join(readings)}.")
    if label.overridden and label.decision:
        lines.append(f"The action {label.action} overrode the policy's {label.decision.selected}.")
    unfit = " and ".join(_INELIGIBLE.get(reason, reason) for reason in label.ineligible)
    return [*lines, f"Not fit for training: {unfit}." if unfit else "Fit for training."]


def _what_settles(gap: str, entry: QuarantineEntry | None) -> str:
    """A decision has one entry for a gap, with a step for each target that has it."""
    if entry is None:
        return GAPS.get(gap, "")
    return entry.detail + " Its entry was dismissed, which settles nothing." * (entry.status != "open")


def _censoring_action(path: PathRules | None, label: Label) -> str:
    """It need not be the last action: a letter may follow a decline."""
    target = path.targets.get(label.target) if path else None
    in_force = [one for one in label.actions if one.event_time <= label.window_end] or label.actions[:1]
    done = [label.decision and label.decision.selected, *(one.action for one in in_force)]
    found = [action for action in done if target and action in target.censored_by]
    return f"The action {found[-1]}" if found else "What was done"


def other_settings(path: PathRules | None, label: Label) -> list[str]:
    """A label's digest takes in its own window, so it differs from its path's once the window has been changed."""
    if path and label.rules == path.digest:
        return []
    if path is None or path.window_versions[-1].get(label.target) == label.window_end - label.decision_time:
        return ["This revision was written under other settings than those given."]
    return ["It keeps the window that its decision was first seen with, which is not in the settings given."]


def awaited_on(path: PathRules, label: Label) -> list[str]:
    """A required part that is neither on the label nor a gap of it."""
    present = {
        "decision": label.decision,
        "recommendation": label.recommendation,
        "policy": label.policy and label.policy.digest,
        "action": label.actions,
    }
    required = ("decision", *path.requires)
    return [part for part in required if not present[part] and _GAPS_OF_PART[part].isdisjoint(label.gaps)]


def waits_for_parts(path: PathRules, parts: list[str], seen: datetime) -> list[str]:
    names = {"decision": "its decision record", "policy": "a published policy version"}
    return [
        f"{names.get(part, f'its {part}')}, a gap if still missing after "
        + moment(seen + (path.action_wait if part == "action" else path.link_wait))
        for part in parts
    ]


def waits_to_mature(
    path: PathRules, label: Label, seen: datetime, clock: datetime, heartbeats: Mapping[str, datetime]
) -> list[str]:
    target, waits = path.targets[label.target], []
    if clock <= (ripe := max(label.window_end, seen) + target.grace):
        waits.append(f"{label.target}: the end of its window and grace, at {moment(ripe)}")
    for source in target.silent:
        if (heard := heartbeats.get(source)) is None or heard < label.window_end:
            last = f"last heartbeat {moment(heard)}" if heard else "it has sent no heartbeat"
            waits.append(f"{label.target}: word from {source} dated {moment(label.window_end)} or later ({last})")
    return waits
