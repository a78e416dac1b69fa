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
    from_case = [one for stored in state.case_outcomes for one in (stored, *stored.corrections)]
    stored_records: list[Any] = [
        *state.recommendations,
        state.decision,
        *state.actions,
        *outcomes.everything(state),
        *from_case,
    ]
    return [
        {"type": TYPE_NAMES[type(stored.record)], "recorded_time": stored.recorded} | asdict(stored.record)
        for stored in filter(None, stored_records)
    ]


def first_seen(records: list[Fields]) -> datetime | None:
    """When the decision was first seen. None if it has neither a decision record nor a live recommendation."""
    making = (r for r in records if r["type"] == "decision" or (r["type"] == "recommendation" and not r["shadow"]))
    return min((record["recorded_time"] for record in making), default=None)
