"""What the state is made of. Stored as arrays: add new fields last, with a default."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from sidecar.rules.codes import ObservationState, Reason
from sidecar.rules.coverage import Coverage, Run
from sidecar.rules.messages import CoverageDeclaration, EncodedMessage, Member
from sidecar.rules.parts import PartFlags
from sidecar.rules.records import Action, Decision, Outcome, Policy, Recommendation, StoredRecord, Unusable
from sidecar.rules.ticks import NEVER

DECISION, CASE, DECLARATION = b"dcv"
"""The first byte of the key of each of these kinds of entity."""
_STATES = tuple(ObservationState)
_OVERRIDE_COUNTED, _ACTION_COUNTED = 16, 32
"""Flags that share `DecisionState.counted_flags` with those of the four parts."""


class Wait(NamedTuple):
    """An entity's entry in a queue, through which it is found when the thing that it waits for happens."""

    queue: bytes
    position: int
    """The queue is sorted by this. It is the end of the label's window in Unix microseconds, or 0 for a policy."""


class Membership(NamedTuple):
    """The case that a decision has joined, and the decision time under which that case knows it."""

    case_id: str
    decision_time: datetime


class AttributionRule(NamedTuple):
    """The settings of a path that decide which decisions an outcome of a case belongs to."""

    attribution: str
    clock_skew: timedelta


class Entity(Struct, array_like=True, gc=False):
    """Says when it must be looked at again, so that the indexes can be rebuilt from the values alone."""

    wake: int = 0
    """The tick of its next deadline, or 0."""
    waits: tuple[Wait, ...] = ()
    """The policy it lacks, the sources it waits to hear from, and its mature labels that need a source's coverage."""

    def deadline_position(self) -> int:
        """Its place in the index of deadlines, or 0 for none. A sweep finds only what is in that index."""
        return self.wake


class RecordHolder(Entity):
    """A decision or a case."""

    changed: int | None = None
    """The latest tick at which anything happened to it. What it writes is stamped with this."""
    size: int = 0
    outcomes: list[StoredRecord[Outcome]] = []
    """In order, each with its corrections."""


class LastRevision(Struct, array_like=True, gc=False):
    """What the state remembers of the last revision that was written for a label."""

    revision: int = 0
    """Its number, or 0 if none has been written."""
    digest: int = 0
    """The digest of its content. A new revision is written only when this changes."""
    packed_state: int = 0
    """The stored form of `observation_state` and `traceable`, as `pack_state` makes it."""
    matured: int | None = None
    """The tick since which the label has been mature."""
    eligible: bool = False
    maturity_counted: bool = False
    """Whether the metric of matured labels has counted this one."""

    @staticmethod
    def pack_state(observation_state: ObservationState, traceable: bool) -> int:
        """The lowest bit is set if the label has a gap. The bits above it are the state's position in its enum."""
        return _STATES.index(observation_state) << 1 | (not traceable)

    @property
    def observation_state(self) -> ObservationState:
        return _STATES[self.packed_state >> 1]

    @property
    def traceable(self) -> bool:
        return not self.packed_state & 1


class DecisionState(RecordHolder):
    recommendations: list[StoredRecord[Recommendation]] = []
    decision: StoredRecord[Decision] | None = None
    actions: list[StoredRecord[Action]] = []
    window_version: int = -1
    """Its place in `PathRules.window_versions`, or -1 while no decision record or live recommendation has named it."""
    membership: Membership | None = None
    """The case it has joined, and the decision time it gave."""
    labels: list[LastRevision] = []
    counted_flags: int = 0
    """What the metrics have counted: the flag of each such part, and `override_counted` and `action_counted`."""
    awaited_parts: PartFlags = 0
    """The required parts that are absent and whose deadline has not passed. `parts.names` lists them."""
    case_outcomes: list[StoredRecord[Outcome]] = []
    """The outcomes that its case has handed to it."""
    gaps: list[Reason] = []
    """The gaps with an open quarantine entry."""
    unmatched_corrections: list[StoredRecord[Outcome]] = []
    """Corrections of outcomes that we do not have."""
    rejected: list[int] = []
    """Digests of conflicting records, so that a copy of one is a duplicate."""
    overflow: bool = False
    erased: bool = False
    own_case: str | None = None
    version: int = 0
    """That of its path's rules when it was last derived."""
    unusable: list[Unusable] = []
    dismissed_gaps: list[Reason] = []
    """Those of `gaps` whose entry an operator has closed."""
    advice: dict[Reason, int] = {}
    """For a gap, the digest of what its entry says to do."""
    case_overflow: bool = False
    """Its case is past a limit, and shares nothing with it."""
    case_outcomes_overflow: bool = False
    """It has no room for its share of the case's outcomes, and holds none until the case hands it a share afresh."""

    @property
    def override_counted(self) -> bool:
        return bool(self.counted_flags & _OVERRIDE_COUNTED)

    def mark_override_counted(self) -> None:
        self.counted_flags |= _OVERRIDE_COUNTED

    @property
    def action_counted(self) -> bool:
        return bool(self.counted_flags & _ACTION_COUNTED)

    def mark_action_counted(self) -> None:
        self.counted_flags |= _ACTION_COUNTED

    def deadline_position(self) -> int:
        return self.wake or (0 if self.erased else NEVER)


class CaseState(RecordHolder):
    members: list[Member] = []
    """In order of decision time, then id."""
    assigned_under: AttributionRule | None = None
    """The attribution and clock skew under which its outcomes were handed out."""
    unmatched_corrections: list[StoredRecord[Outcome]] = []
    rejected: list[int] = []
    forgotten: tuple[Member, ...] | None = None
    """In order, from the last before the first member. What would be theirs by "last" must not pass to another."""
    overflow: bool = False
    erased: bool = False
    version: int = 0
    unusable: list[Unusable] = []

    def deadline_position(self) -> int:
        return self.wake or (
            NEVER if self.outcomes or self.unmatched_corrections or self.unusable or self.erased else 0
        )


class PolicyState(Entity):
    stored: StoredRecord[Policy] | None = None
    digest: str | None = None
    """Set once the clock has reached the publication, when no earlier one can still turn up."""
    rejected: list[int] = []


class PendingReports(Struct, array_like=True, gc=False):
    """A source's reports that were recorded from `first_tick` to `tick`, which is usually within one second."""

    tick: int
    up_to: datetime
    first_tick: int | None = None
    runs: list[Run] = []


class Revisit(Struct, array_like=True, gc=False):
    """A stretch of a queue whose decisions must be derived again."""

    queue: bytes
    start: int
    end: int
    cursor: bytes | None = None
    """The index entry of the last that has been."""


class FeedState(Entity):
    latest: datetime | None = None
    """How far the source has reported in records read so far."""
    heard: datetime | None = None
    """How far it has reported in records that the clock has reached. Only this makes labels mature."""
    pending_reports: list[PendingReports] = []
    """Reports that the clock has yet to reach."""
    heartbeats: list[int] = []
    """Digests of the latest heartbeats."""
    coverage: Coverage = field(default_factory=Coverage)
    pending_declarations: list[CoverageDeclaration] = []
    """Vouches and outages that the clock has yet to reach."""
    revisits: list[Revisit] = []


class DeclarationState(Entity):
    """A vouch or an outage is remembered, since a later copy of one would undo the other."""

    tick: int = NEVER


class ErasedCases(Entity):
    digests: bytes = b""
    """Eight bytes for each."""


class BacklogPage(Entity):
    messages: list[EncodedMessage] = []
    """Encoded messages within the partition, each with its key, that a full batch has left for a later one."""


def decision_key(path: str, decision_id: str) -> bytes:
    return f"d{path}\0{decision_id}".encode()


def case_key(path: str, case_id: str) -> bytes:
    return f"c{path}\0{case_id}".encode()


def feed_key(path: str, source: str) -> bytes:
    return f"f{path}\0{source}".encode()


@lru_cache(maxsize=256)
def policy_key(policy_id: str, version: str) -> bytes:
    """Also the name of the queue of decisions that wait for it. The lengths keep one name from starting another."""
    return f"p{len(policy_id)}:{len(version)}:{policy_id}{version}".encode()


def source_queue(path: str, target: str, source: str) -> bytes:
    return f"s{path}\0{target}\0{source}\0".encode()


def mature_queue(path: str, target: str) -> bytes:
    """The mature labels of a target that has a silent source, by the end of their windows."""
    return f"m{path}\0{target}\0".encode()


def declaration_key(path: str, digest: int) -> bytes:
    return f"v{path}\0{digest:x}".encode()


def names_in(key: bytes) -> tuple[str, str]:
    """The path, and the id or source, of a decision's, case's or feed's key."""
    path, _, name = key[1:].decode().partition("\0")
    return path, name


KINDS: dict[int, type[Entity]] = {
    DECISION: DecisionState,
    CASE: CaseState,
    ord("p"): PolicyState,
    ord("f"): FeedState,
    DECLARATION: DeclarationState,
    ord("e"): ErasedCases,
    ord("b"): BacklogPage,
}
