"""What was done about a decision, and whether the outcome could show under it."""

from datetime import datetime
from enum import Enum

from sidecar.rules.records import Action, Decision, StoredRecord, moment
from sidecar.rules.rulebook import Target


class View(Enum):
    OPEN = "open"
    CENSORED = "censored"
    UNCLEAR = "unclear"
    """The settings do not say whether the outcome can show under what was done."""


def in_force(actions: list[StoredRecord[Action]], window_end: datetime) -> list[Action]:
    """Those up to the window's end, or else the first."""
    found = [stored.record for stored in actions if stored.record.event_time <= window_end]
    return found or [stored.record for stored in actions[:1]]


def view_of(
    target: Target, decision: Decision | None, actions: list[StoredRecord[Action]], window_end: datetime
) -> tuple[View, str | None]:
    """Also gives the action that left the view unclear. A letter sent after a decline must not lift the decline."""
    censoring, revealing = target.censored_by, target.revealed_by
    if not censoring and revealing is None:
        return View.OPEN, None
    steps = [stored.record for stored in actions if stored.record.event_time <= window_end]
    steps = steps or [stored.record for stored in actions if moment(stored.record) == moment(actions[0].record)]
    if len(steps) > 1:  # In a tie, censoring stands.
        steps.sort(key=lambda step: (moment(step), step.action in censoring))
    names = ([decision.selected] if decision else []) + [step.action for step in steps]
    reveals = revealing or (decision and decision.candidates) or ()
    view, unlisted = View.UNCLEAR if revealing else View.OPEN, None
    for name in names:
        if name in censoring:
            view = View.CENSORED
        elif name in reveals:
            view = View.OPEN
        elif view is View.UNCLEAR or (view is View.CENSORED and not revealing):
            view, unlisted = View.UNCLEAR, name
    return view, unlisted
