"""What the state is made of. Stored as arrays: add new fields last, with a default."""

from datetime import datetime, timedelta
from functools import lru_cache

from msgspec import Struct, field

from sidecar.rules.coverage import Coverage, Run
from sidecar.rules.messages import Declared, Member
from sidecar.rules.records import Action, Decision, Outcome, Policy, Recommendation, StoredRecord, Unusable
from sidecar.rules.ticks import NEVER

Wait = tuple[bytes, int]
"""The name of a queue, and a place in it."""
DECISION, CASE, DECLARATION = b"dcv"
"""The first byte of their keys."""


class Entity(Struct, array_like=True, gc=False):
    """Says when it must be looked at again, so that the indexes can be rebuilt from the values alone."""

    wake: int = 0
    """The tick of its next deadline, or 0."""
    waits: tuple[Wait, ...] = ()
    """The policy it lacks, the sources it waits to hear from, and its mature labels that need a source's coverage."""

    def place(self) -> int:
        """Its place in the index of deadlines, or 0 for none. A sweep finds only what is in that index."""
        return self.wake


class Holder(Entity):
    """A decision or a case."""

    changed: int | None = None
    """The latest tick at which anything happened to it. What it writes is stamped with this."""
    size: int = 0
    outcomes: list[StoredRecord[Outcome]] = []
    """In order, each with its corrections."""


class Written(Struct, array_like=True, gc=False):
    """What is remembered of a label's last revision."""

    revision: int = 0
    digest: int = 0
    state: int = 0
    """Twice its place in `STATES`, plus one if it has a gap."""
    matured: int | None = None
    """The tick since which it has been mature."""
    eligible: bool = False
    counted: bool = False


class DecisionState(Holder):
    recommendations: list[StoredRecord[Recommendation]] = []
    decision: StoredRecord[Decision] | None = None
    actions: list[StoredRecord[Action]] = []
    window_version: int = -1
    """Its place in `PathRules.window_versions`, or -1 while no decision record or live recommendation has named it."""
    told: tuple[str, datetime] | None = None
    """The case it has joined, and the decision time it gave."""
    labels: list[Written] = []
    counted: int = 0
    """Bits for what the metrics have counted: each of `PARTS`, then the override, then the action."""
    awaited: int = 0
    shared: list[StoredRecord[Outcome]] = []
    """The outcomes that its case has handed to it."""
    gaps: list[str] = []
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
    dismissed_gaps: list[str] = []
    """Those of `gaps` whose entry an operator has closed."""
    advice: dict[str, int] = {}
    """For a gap, the digest of what its entry says to do."""
    case_overflow: bool = False
    """Its case is past a limit, and shares nothing with it."""
    share_overflow: bool = False
    """It has no room for its share of the case's outcomes, and holds none until the case hands it a share afresh."""

    def place(self) -> int:
        return self.wake or (0 if self.erased else NEVER)


class CaseState(Holder):
    members: list[Member] = []
    """In order of decision time, then id."""
    basis: tuple[str, timedelta] | None = None
    """The attribution and clock skew under which its outcomes were handed out."""
    unmatched_corrections: list[StoredRecord[Outcome]] = []
    rejected: list[int] = []
    forgotten: tuple[Member, ...] | None = None
    """In order, from the last before the first member. What would be theirs by "last" must not pass to another."""
    overflow: bool = False
    erased: bool = False
    version: int = 0
    unusable: list[Unusable] = []

    def place(self) -> int:
        return self.wake or (
            NEVER if self.outcomes or self.unmatched_corrections or self.unusable or self.erased else 0
        )


class PolicyState(Entity):
    held: StoredRecord[Policy] | None = None
    digest: str | None = None
    """Set once the clock has reached the publication, when no earlier one can still turn up."""
    rejected: list[int] = []


class Reports(Struct, array_like=True, gc=False):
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
    ahead: list[Reports] = []
    """Reports that the clock has yet to reach."""
    heartbeats: list[int] = []
    """Digests of the latest heartbeats."""
    coverage: Coverage = field(default_factory=Coverage)
    declared: list[Declared] = []
    """Vouches and outages that the clock has yet to reach."""
    revisits: list[Revisit] = []


class DeclarationState(Entity):
    """A vouch or an outage is remembered, since a later copy of one would undo the other."""

    tick: int = NEVER


class ErasedCases(Entity):
    digests: bytes = b""
    """Eight bytes for each."""


class BacklogPage(Entity):
    letters: list[tuple[bytes, bytes]] = []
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
