"""The entities that the state is made of, and their keys.

They are stored as arrays, so the order of fields is part of the stored format: add new ones last, with a default.
"""

from datetime import datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec import Struct, field

from sidecar.rules.codes import ObservationState, Reason
from sidecar.rules.coverage import Coverage, Run, Span
from sidecar.rules.holds import HeldPeriod
from sidecar.rules.messages import CoverageDeclaration, EncodedMessage, Member
from sidecar.rules.parts import PartFlags
from sidecar.rules.records import (
    Action,
    Decision,
    Hold,
    Outcome,
    Policy,
    Recommendation,
    Release,
    StoredRecord,
    Unusable,
)
from sidecar.rules.renewals import Renewal
from sidecar.rules.ticks import BEGINNING, NEVER, micros

DECISION, CASE, POLICY, DECLARATION, HOLDS, MARKER = b"dcpvho"
"""The first byte of the key of each of these kinds of entity."""
_STATES = tuple(ObservationState)
_OVERRIDE_COUNTED, _ACTION_COUNTED = 16, 32
"""Flags that share `DecisionState.counted_flags` with those of the four parts."""


class Wait(NamedTuple):
    """An entity's entry in a queue, through which it is found when the thing that it waits for happens."""

    queue: bytes
    position: int
    """The queue is sorted by this time, in Unix microseconds.

    For a label it is the end of its window. For a policy it is when the decision record was recorded, or 0 in format 1.
    """


class Membership(Struct, array_like=True, frozen=True, gc=False):
    """The case that a decision has joined, and the decision time under which that case knows it."""

    case_id: str
    decision_time: datetime


class AttributionRule(NamedTuple):
    """The settings of a path that decide which decisions an outcome of a case belongs to."""

    attribution: str
    clock_skew: timedelta


class Entity(Struct, array_like=True, gc=False):
    """Each entity carries its own deadline and waits, so that the index can be rebuilt from the values alone."""

    wake: int = 0
    """The tick of its next deadline, or 0."""
    waits: tuple[Wait, ...] = ()
    """The queues that it is in: for a policy that it lacks, for a source to report, or as a mature label."""

    def deadline_position(self) -> int:
        """Its position in the index of deadlines, or 0 if it is not in that index.

        A sweep finds only what is in the index, so a decision or case with no deadline may be put there near `NEVER`.
        Adding a time keeps the entries of one batch together, so that they change few pages of the index.
        """
        return self.wake


class RecordHolder(Entity):
    """A decision or a case."""

    changed: int | None = None
    """The tick of its latest change. The revisions and entries that it writes are dated with this."""
    size: int = 0
    """The bytes of its records, as counted against the limits."""
    outcomes: list[StoredRecord[Outcome]] = []
    """The outcomes that name it, sorted by `records.order`, each with its corrections."""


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
    withheld: bool = False
    """It is eligible, and a hold keeps it out of the training stream."""
    revised: int | None = None
    """The tick at which it was written, if that is after the label matured."""

    @property
    def written(self) -> int:
        """The tick at which it was written. It is known only for a mature label."""
        return self.revised or self.matured or BEGINNING

    @staticmethod
    @cache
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
    """Its index in `PathRules.window_versions`, or -1 until a decision record or live recommendation names it."""
    membership: Membership | None = None
    """None until a decision record or live recommendation names it, which is when the decision starts to exist."""
    labels: list[LastRevision] = []
    """One for each target of its window version, in that order."""
    counted_flags: int = 0
    """What the metrics have counted: the flag of each such part, and `override_counted` and `action_counted`."""
    awaited_parts: PartFlags = 0
    """The required parts that are absent and whose deadline has not passed. `parts.names` lists them."""
    case_outcomes: list[StoredRecord[Outcome]] = []
    """The outcomes that its case has assigned to it."""
    gaps: list[Reason] = []
    """The gaps that its labels have. Each has a quarantine entry."""
    unmatched_corrections: list[StoredRecord[Outcome]] = []
    """Corrections of outcomes that we do not have."""
    rejected: list[int] = []
    """Digests of the records that lost a conflict, so that a copy of one counts as a duplicate."""
    overflow: bool = False
    """It has refused a record because it is past a limit."""
    erased: bool = False
    own_case: str | None = None
    """When case ids are pseudonyms: the case id to use if none of its records names one."""
    version: int = 0
    """The `PathRules.version` under which it was last derived."""
    unusable: list[Unusable] = []
    dismissed_gaps: list[Reason] = []
    """Those of `gaps` whose entry an operator has closed."""
    advice: dict[Reason, int] = {}
    """For each gap, a digest of its entry's `detail`, so that the entry is written again when that changes."""
    case_overflow: bool = False
    """Its case is past a limit, and assigns it nothing."""
    case_outcomes_overflow: bool = False
    """It had no room for the case's outcomes, and stores none until the case sends it the whole set again."""
    loaded: int = 0
    """If it was first seen in a load: the tick of that."""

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
    """Its decisions, sorted by decision time and then by id."""
    assigned_under: AttributionRule | None = None
    """The settings under which its outcomes were assigned. If they change, every outcome is assigned again."""
    unmatched_corrections: list[StoredRecord[Outcome]] = []
    rejected: list[int] = []
    forgotten: tuple[Member, ...] | None = None
    """Forgotten members, in order, starting with the last one before the first current member.

    Under "last", an outcome that would have belonged to one of them must not pass to an earlier decision.
    """
    overflow: bool = False
    erased: bool = False
    version: int = 0
    unusable: list[Unusable] = []

    def deadline_position(self) -> int:
        if self.outcomes and not self.wake:
            return NEVER + micros(self.outcomes[0].recorded)
        return self.wake or (NEVER if self.unmatched_corrections or self.unusable or self.erased else 0)


class PolicyState(Entity):
    stored: StoredRecord[Policy] | None = None
    digest: str | None = None
    """Set once the clock has reached the publication, since no earlier publication can turn up after that."""
    rejected: list[int] = []
    expected: str | None = None
    """Until then: the digest that it will have, unless an earlier publication with another definition turns up."""
    displaced: bool = False
    """One did, so immature labels may show the digest that was `expected`."""


class PendingReports(Struct, array_like=True, gc=False):
    """A source's reports that were recorded from `first_tick` to `tick`, which is usually within one second."""

    tick: int
    up_to: datetime
    first_tick: int | None = None
    runs: list[Run] = []


class Revisit(Struct, array_like=True, gc=False):
    """A range of positions in a queue, whose decisions must be derived again because coverage has changed."""

    queue: bytes
    start: int
    end: int
    cursor: bytes | None = None
    """The index entry of the last decision that has been derived again."""


class FeedState(Entity):
    latest: datetime | None = None
    """The time up to which the source has reported, in all the records read so far."""
    heard: datetime | None = None
    """The same, but only in records that the clock has reached. Only this one makes labels mature."""
    pending_reports: list[PendingReports] = []
    """Reports that the clock has yet to reach."""
    heartbeats: list[int] = []
    """Digests of the latest heartbeats, by which a duplicate is recognised."""
    coverage: Coverage = field(default_factory=Coverage)
    pending_declarations: list[CoverageDeclaration] = []
    """Vouches and outages that the clock has yet to reach."""
    revisits: list[Revisit] = []
    first_tick: int = BEGINNING
    """When its first report came. The default stands for a feed from before this was noted."""
    renewals: list[Renewal] = []
    outage_ticks: list[tuple[Span, int]] = []
    """When each outage that stands was recorded, so that a loaded vouch from before then does not cancel it."""


class DeclarationState(Entity):
    """Remembers a vouch or an outage. Otherwise a late copy of a vouch could cancel a newer outage, or the reverse.

    It also remembers a row that a load had refused, so that loading the file again does not reopen its entry.
    """

    tick: int = NEVER
    """When its earliest copy was recorded."""


class PendingOrder(Struct, array_like=True, gc=False):
    tick: int
    order: Hold | Release


class HoldsState(Entity):
    """The holds on one target."""

    periods: list[HeldPeriod] = []
    pending: list[PendingOrder] = []
    """Orders that the clock has yet to reach."""
    seen: list[int] = []
    """Digests of the latest orders, by which a duplicate is recognised."""
    has_held: bool = False


class ChangeMarker(Entity):
    """Says when the labels of a forgotten decision, or of a case, were last revised or withdrawn."""

    tick: int = BEGINNING


class DrawState(Entity):
    digest: int | None = None


class ErasedCases(Entity):
    digests: bytes = b""
    """The 8-byte digests of the cases' keys, end to end."""


class BacklogPage(Entity):
    messages: list[EncodedMessage] = []
    """Messages for this same partition that did not fit in their batch."""


def decision_key(path: str, decision_id: str) -> bytes:
    return f"d{path}\0{decision_id}".encode()


def case_key(path: str, case_id: str) -> bytes:
    return f"c{path}\0{case_id}".encode()


def feed_key(path: str, source: str) -> bytes:
    return f"f{path}\0{source}".encode()


@lru_cache(maxsize=256)
def policy_key(policy_id: str, version: str) -> bytes:
    """A policy's key, and the name of the queue of decisions that wait for it.

    The two lengths ensure that no queue's name is a prefix of another's.
    """
    return f"p{len(policy_id)}:{len(version)}:{policy_id}{version}".encode()


def source_queue(path: str, target: str, source: str) -> bytes:
    """The queue of labels that wait for a source to report up to the end of their windows."""
    return f"s{path}\0{target}\0{source}\0".encode()


def mature_queue(path: str, target: str) -> bytes:
    """The queue of mature labels that a change of coverage can affect, sorted by the end of their windows."""
    return f"m{path}\0{target}\0".encode()


def declaration_key(path: str, digest: int) -> bytes:
    return f"v{path}\0{digest:x}".encode()


def holds_key(path: str, target: str) -> bytes:
    return f"h{path}\0{target}".encode()


def marker_key(key: bytes) -> bytes:
    """The key of the `ChangeMarker` for the decision or case that has this key."""
    return b"o" + key


def draw_key(path: str, draw_id: str) -> bytes:
    return f"r{path}\0{draw_id}".encode()


def names_in(key: bytes) -> tuple[str, str]:
    """The path, and the id, source or target, in the key of a decision, a case, a feed or holds."""
    path, _, name = key[1:].decode().partition("\0")
    return path, name


KINDS: dict[int, type[Entity]] = {
    DECISION: DecisionState,
    CASE: CaseState,
    POLICY: PolicyState,
    ord("f"): FeedState,
    DECLARATION: DeclarationState,
    HOLDS: HoldsState,
    MARKER: ChangeMarker,
    ord("r"): DrawState,
    ord("e"): ErasedCases,
    ord("b"): BacklogPage,
}
