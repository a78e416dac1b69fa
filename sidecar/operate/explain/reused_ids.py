"""Keeps apart the decisions that have had one id. A forgotten id that comes back starts again at revision 1."""

from datetime import datetime
from typing import NamedTuple

from sidecar.operate.decision_records import first_seen, records_on
from sidecar.rules.codes import ObservationState
from sidecar.rules.ledger import Label


class LatestDecision(NamedTuple):
    revisions: list[Label]
    """The revisions of the latest decision with this id, oldest first."""
    earlier_until: datetime | None
    """When the decision that had the id before was last revised."""


def latest(revisions: list[Label], first_seen_in_state: datetime | None = None) -> LatestDecision:
    """Pick out the revisions of the latest decision that has had this id.

    `revisions` are in ledger order, which on Kafka is only kept within a target. An id can be reused only after its
    earlier decision is forgotten, so a mature label written before the latest was first seen is the earlier one's.
    """
    current: dict[str, list[Label]] = {}
    earlier: list[Label] = []
    for label in revisions:
        if label.revision == 1:
            earlier += current.pop(label.target, [])
        current.setdefault(label.target, []).append(label)
    seen = [first_seen_in_state, *(first_seen(records_on(labels[-1:])) for labels in current.values())]
    start = max(filter(None, seen), default=None)
    for target, labels in list(current.items()):
        if start and labels[-1].recorded_time < start and labels[-1].observation_state != ObservationState.IMMATURE:
            earlier += current.pop(target)
    own = [label for labels in current.values() for label in labels]
    return LatestDecision(own, max((label.recorded_time for label in earlier), default=None))
