"""The loads that have been committed, in order, and how far each holds the clock back."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Struct

from sidecar.rules import ticks
from sidecar.rules.loads import REMEMBERED

_Count = Annotated[int, Meta(ge=0, lt=1 << 60)]


class Commit(Struct, frozen=True, tag="load"):
    """Says that a load is staged in full, from `start` to before `end` in a topic or a file, and is to be applied."""

    format: int
    id: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")]
    records: _Count
    blocks: Annotated[int, Meta(ge=0, le=10_000_000)]
    start: _Count
    end: _Count
    replaces: bool = False
    """It takes the place of a load that is lost."""


class Load(Struct):
    commit: Commit
    tick: int
    """When it takes effect."""
    offset: int
    """Where its next block is."""
    topic: str = ""
    """On Kafka: the topic in which it is staged."""
    blocks: int = 0
    records: int = 0
    """How many of each have been passed on."""
    part: int = 0
    """In embedded mode: how many records of the next block were applied before a batch filled up."""
    is_lost: bool = False
    """Its staged records are gone. It holds the clock until another load takes its place."""

    @property
    def is_pending(self) -> bool:
        return self.blocks < self.commit.blocks

    @property
    def hold(self) -> int:
        """How far the clock may go. That is a tick more for each block, so the clock shows how many are applied."""
        return self.tick - 2 - (self.commit.blocks - self.blocks)

    def pass_block(self, records: int, next_offset: int) -> None:
        self.offset, self.blocks, self.records, self.part = next_offset, self.blocks + 1, self.records + records, 0

    def is_over(self, clock: datetime | None) -> bool:
        """Whether it has taken effect in a ledger with this clock."""
        return clock is not None and ticks.reached(clock) >= self.tick


def current(loads: list[Load]) -> Load | None:
    return next((load for load in loads if load.is_pending), None)


def limit(loads: list[Load], tick: int) -> int:
    """`tick`, or as far toward it as the loads let the clock go."""
    return min(tick, load.hold) if (load := current(loads)) else tick


def enqueue(loads: list[Load], commit: Commit, recorded: datetime, topic: str = "") -> None:
    """Add the load of a commit that the clock has yet to reach. A copy of a commit is ignored."""
    if any(load.commit.id == commit.id for load in loads):
        return
    if commit.replaces and (lost := current(loads)) and lost.is_lost:
        loads[loads.index(lost)] = Load(commit, lost.tick, commit.start, topic)
    else:
        after = max([ticks.reached(recorded), *(load.tick + 2 for load in loads)])
        loads.append(Load(commit, after + commit.blocks + commit.blocks % 2, commit.start, topic))
    while len(loads) > REMEMBERED and not loads[0].is_pending:
        del loads[0]
