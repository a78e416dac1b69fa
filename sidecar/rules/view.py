"""Decides whether the actions that were taken let the outcome show, or censor it."""

from datetime import datetime
from enum import Enum

from sidecar.rules.records import Action, Decision, StoredRecord, moment
from sidecar.rules.rulebook import Target


class View(Enum):
    OPEN = "open"
    CENSORED = "censored"
    UNCLEAR = "unclear"
    """The settings do not say whether the outcome can show under what was done."""


_ALWAYS_OPEN = View.OPEN, None


def in_force(actions: list[StoredRecord[Action]], window_end: datetime) -> list[Action]:
    """The actions up to the window's end or, if there are none, the first action."""
    if len(actions) == 1:
        return [actions[0].record]
    found = [stored.record for stored in actions if stored.record.event_time <= window_end]
    return found or [stored.record for stored in actions[:1]]


def view_of(
    target: Target, decision: Decision | None, actions: list[StoredRecord[Action]], window_end: datetime
) -> tuple[View, str | None]:
    """Return the view, and the action that made it unclear, if one did.

    An action that the settings do not list never lifts censoring. For example, notifying the applicant after declining
    a loan does not make a default observable.
    """
    censoring, revealing = target.censored_by, target.revealed_by
    if not censoring and revealing is None:
        return _ALWAYS_OPEN
    steps = [stored.record for stored in actions if stored.record.event_time <= window_end]
    steps = steps or [stored.record for stored in actions if moment(stored.record) == moment(actions[0].record)]
    # Among actions that tie in time and sequence, a censoring one sorts last, so that it stands.
    if len(steps) > 1:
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
