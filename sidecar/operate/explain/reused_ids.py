"""Keeps apart the decisions that have had one id. A forgotten id that comes back starts again at revision 1."""

from datetime import datetime
from typing import NamedTuple

from sidecar.operate.decision_records import first_seen, records_on
from sidecar.rules.ledger import Label


class History(NamedTuple):
    revisions: list[Label]
    """Those of the latest decision, oldest first."""
    earlier_until: datetime | None
    """When the decision that had the id before was last revised."""


def latest(revisions: list[Label], first_seen_in_state: datetime | None = None) -> History:
    """`revisions` are in ledger order, which on Kafka holds only within a target.

    A decision is forgotten before its id can be seen anew, so whatever was written before then is another's.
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
        if start and labels[-1].recorded_time < start and labels[-1].observation_state != "immature":
            earlier += current.pop(target)
    own = [label for labels in current.values() for label in labels]
    return History(own, max((label.recorded_time for label in earlier), default=None))
