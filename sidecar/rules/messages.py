"""The messages of the log: records from the intake, and what decisions, cases and feeds send one another.

They are stored as tagged arrays, so tags and the order of fields are part of the stored format.
"""

from datetime import datetime
from typing import final

from msgspec import Struct

from sidecar.rules.codes import Reason, Repeat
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
    """When case ids are pseudonyms: the case id to use if none of the decision's records names one."""
    undated: bool = False
    """It is a line of a file with no usable time, so `recorded` is taken from another line."""
    loaded: int = 0
    """If it came in a load: the tick at which that takes effect."""
    covers: bool = True
    """False for a loaded outcome, whose file may be one part of many and so shows nothing about a source's silence.

    A heartbeat that does not cover only notes the span of such outcomes in the journal.
    """
    repeats: Repeat | None = None


@final
class Refusal(_Message, tag=2):
    """Input that cannot be used, with as much as could be read of it."""

    recorded: datetime
    origin: Origin
    raw: bytes
    reason: Reason
    detail: str
    record_type: str | None = None
    path: str | None = None
    decision_id: str | None = None
    case_id: str | None = None
    target: str | None = None
    source: str | None = None
    undated: bool = False
    """The same as `Arrival.undated`."""
    is_notice: bool = False
    """It is an early copy of an undated refusal. It gives labels their gap, and writes no quarantine entry."""
    loaded: int = 0
    """The same as `Arrival.loaded`."""


class Member(Struct, array_like=True, frozen=True, order=True, gc=False):
    """A decision as its case knows it. Members sort by decision time, then by id."""

    decision_time: datetime
    decision_id: str
    window_version: int
    """Which of `PathRules.window_versions` gives the decision its targets."""


@final
class JoinCase(_Message, tag=3):
    """From a decision to its case: add this member."""

    tick: int
    path: str
    case_id: str
    member: Member
    previous_time: datetime | None = None
    """If it is already a member, the decision time under which the case knows it."""


@final
class LeaveCase(_Message, tag=4):
    """From a decision to its case: remove this member, which has moved to another case or been forgotten."""

    tick: int
    path: str
    case_id: str
    member: Member
    consumed: list[int] | None = None
    """If it was forgotten: digests of the case's outcomes that reached its labels."""


@final
class AssignOutcomes(_Message, tag=5):
    """From a case to one of its decisions: add or remove outcomes."""

    tick: int
    path: str
    decision_id: str
    case_id: str
    give: list[StoredRecord[Outcome]] = []
    take: list[int] = []
    """Digests of the outcomes to remove."""
    reset: bool = False
    """Remove all of the case's outcomes before adding those in `give`."""
    overflow: bool = False
    """The case is past a limit: remove everything that came from it, and expect no more."""
    erase: bool = False
    """The case has been erased, so erase the decision too."""
    unusable: list[Unusable] = []
    """Refused outcomes of the case, which may have belonged to this decision."""
    resolved: str | None = None
    """The quarantine id of a refused outcome whose entry has been resolved."""
    too_many: bool = False
    """`give` was left empty because it had more outcomes than a decision may store."""


@final
class SourceProgress(_Message, tag=6):
    """A source has reported up to `up_to`, in records of one second that were recorded from `first_tick` to `tick`."""

    tick: int
    path: str
    source: str
    up_to: datetime
    first_tick: int | None = None
    runs: list[Run] = []
    is_loaded: bool = False


@final
class CoverageDeclaration(_Message, tag=7):
    """A source has vouched for a span, or declared an outage in it. It applies once the clock reaches `tick`."""

    tick: int
    path: str
    source: str
    span: Span
    is_outage: bool
    digest: int
    by_operator: bool = False
    """It is an accepted loss of input, or an operator's vouch, which is the only kind that can cancel a loss."""
    recorded: int = 0
    """If it came in a load: the tick of its own recorded time, which orders it among the others."""


@final
class CaseErased(_Message, tag=8):
    """Sent to every partition, so that a new decision of the case is erased before it has a label."""

    tick: int
    path: str
    case_id: str


@final
class CaseWithdrawn(_Message, tag=9):
    """Sent to every partition, so that no forgotten label of the case is restored after consent was withdrawn."""

    tick: int
    path: str
    case_id: str


EncodedMessage = tuple[bytes, bytes]
"""The key of the entity that a message is for, and the message. As objects, thousands would overflow the CPU's cache.

It is a plain tuple because a named one takes five times as long to make.
"""
Item = Arrival | Refusal
"""What the intake makes of one record."""
Message = (
    Arrival
    | Refusal
    | JoinCase
    | LeaveCase
    | AssignOutcomes
    | SourceProgress
    | CoverageDeclaration
    | CaseErased
    | CaseWithdrawn
)
