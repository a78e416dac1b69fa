"""What a lookup answers. It has the keys of `explain --json`, less what only the ledger knows."""

from datetime import datetime

from msgspec import Struct

from sidecar.operate.explain.timeline import Event
from sidecar.operate.holds.listing import Held
from sidecar.rules.ledger import LabelContent, OriginOut


class LastLabel(LabelContent):
    """A label's last revision. The state does not always know when, and under which rules, that was written."""

    revision: int
    recorded_time: datetime | None
    rules: str | None
    format: int


class ExplainedLabel(Struct):
    why: list[str]
    label: LastLabel
    holds: list[Held]


class OpenEntry(Struct):
    """A quarantine entry without its original, which may hold an id that has been erased."""

    quarantine_id: str
    subject: str
    reason: str
    detail: str | None
    decision_id: str | None
    origin: OriginOut


class OpenDecision(Struct):
    path: str
    decision_id: str
    case_id: str
    as_of: datetime | None
    timeline: list[Event]
    labels: list[ExplainedLabel]
    being_revised: list[str]
    """The targets that have a label, but whose last revision no longer follows from the state."""
    waits_for: list[str]
    quarantine: list[OpenEntry]


class OpenCase(Struct):
    path: str
    case_id: str
    decisions: list[OpenDecision]
    next: str | None
    too_large: bool
    """The case is past a limit, so it may have decisions that it does not list."""
