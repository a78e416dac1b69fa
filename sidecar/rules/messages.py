"""What travels in the log: records from the intake, and what decisions, cases and feeds tell one another."""

from datetime import datetime
from typing import NamedTuple, final

from msgspec import Struct

from sidecar.rules.coverage import Run, Span
from sidecar.rules.records import Origin, Outcome, Record, StoredRecord, Unusable


class _Message(Struct, array_like=True, gc=False): ...


@final
class Arrival(_Message, tag=1):
    """A well-formed record. `path` is empty for a policy."""

    recorded: datetime
    origin: Origin
    raw: bytes
    path: str
    decision_id: str | None
    record: Record
    size: int
    """The bytes of the record as JSON, which count toward the limits."""
    own_case: str | None = None
    """When case ids are pseudonyms: the decision's case, should none of its records name one."""
    undated: bool = False
    """A line of a file that has no usable time, and so borrows `recorded` from another."""


@final
class Refusal(_Message, tag=2):
    """Input that cannot be used, with as much as could be read of it."""

    recorded: datetime
    origin: Origin
    raw: bytes
    reason: str
    detail: str
    record_type: str | None = None
    path: str | None = None
    decision_id: str | None = None
    case_id: str | None = None
    target: str | None = None
    source: str | None = None
    undated: bool = False
    """As of an `Arrival`."""
    is_notice: bool = False
    """It only puts labels in doubt, ahead of the undated refusal that it is a copy of."""


class Member(NamedTuple):
    """A decision as its case knows it. Members sort by decision time, then by id."""

    decision_time: datetime
    decision_id: str
    window_version: int
    """Which of `PathRules.window_versions` gives the decision its targets."""


@final
class JoinCase(_Message, tag=3):
    """A decision tells its case that it belongs to it."""

    tick: int
    path: str
    case_id: str
    member: Member
    previous_time: datetime | None = None
    """The decision time under which the case already knows it."""


@final
class LeaveCase(_Message, tag=4):
    """A decision moved to another case, or was forgotten."""

    tick: int
    path: str
    case_id: str
    member: Member
    consumed: list[int] | None = None
    """If it was forgotten: digests of the case's outcomes that reached its labels."""


@final
class AssignOutcomes(_Message, tag=5):
    """A case gives outcomes to a decision, or takes them back."""

    tick: int
    path: str
    decision_id: str
    case_id: str
    give: list[StoredRecord[Outcome]] = []
    take: list[int] = []
    reset: bool = False
    """Take back everything first."""
    overflow: bool = False
    """The case is past a limit, so it takes back everything and shares no more."""
    erase: bool = False
    unusable: list[Unusable] = []
    """Refused outcomes of the case, which may have been this decision's."""
    resolved: str | None = None
    """The quarantine id of one that no longer stands in the way."""
    too_many: bool = False
    """It stands for more outcomes than a decision may hold."""


@final
class SourceProgress(_Message, tag=6):
    """A source has reported up to `up_to`, in records of one second that were recorded from `first_tick` to `tick`."""

    tick: int
    path: str
    source: str
    up_to: datetime
    first_tick: int | None = None
    runs: list[Run] = []


@final
class CoverageDeclaration(_Message, tag=7):
    """A source has vouched for a span, or declared an outage in it. It counts once the clock reaches `tick`."""

    tick: int
    path: str
    source: str
    span: Span
    is_outage: bool
    digest: int
    by_operator: bool = False
    """An accepted loss of input, or a vouch that can mend one."""


@final
class CaseErased(_Message, tag=8):
    """Every partition is told, so that a decision of the case is erased before it has a label."""

    tick: int
    path: str
    case_id: str


class EncodedMessage(NamedTuple):
    """A message that waits to be sent or applied. As objects, thousands of them would overflow the CPU's cache."""

    key: bytes
    """The key of the entity that it is for."""
    value: bytes


Item = Arrival | Refusal
"""What the intake makes of one record."""
Message = Arrival | Refusal | JoinCase | LeaveCase | AssignOutcomes | SourceProgress | CoverageDeclaration | CaseErased
