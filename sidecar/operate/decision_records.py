"""A decision's records in one form, whether they are read from its labels or from the state."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from msgspec.structs import asdict

from sidecar.rules import outcomes
from sidecar.rules.entities import DecisionState
from sidecar.rules.ledger import Label
from sidecar.rules.records import TYPE_NAMES

Fields = dict[str, Any]
"""A record as it stands on a label, with its `type`."""


def records_on(labels: Iterable[Label]) -> list[Fields]:
    """The records on the last revisions of one decision's labels."""
    shared: list[tuple[str, Any]] = []
    own: list[tuple[str, Any]] = []
    for label in sorted(labels, key=lambda label: label.recorded_time):
        shared = [("recommendation", one) for one in (label.recommendation, *label.other_recommendations)]
        shared += [("decision", label.decision), *(("action", one) for one in label.actions)]
        own += [("outcome", one) for one in label.outcomes]
    return [{"type": kind} | asdict(record) for kind, record in shared + own if record]


def records_in(state: DecisionState) -> list[Fields]:
    handed = [one for held in state.case_outcomes for one in (held, *held.corrections)]
    helds: list[Any] = [*state.recommendations, state.decision, *state.actions, *outcomes.everything(state), *handed]
    return [
        {"type": TYPE_NAMES[type(held.record)], "recorded_time": held.recorded} | asdict(held.record)
        for held in filter(None, helds)
    ]


def first_seen(records: list[Fields]) -> datetime | None:
    """None if no record has made the decision exist."""
    making = (r for r in records if r["type"] == "decision" or (r["type"] == "recommendation" and not r["shadow"]))
    return min((record["recorded_time"] for record in making), default=None)
