"""The inputs that the rules share, such as the clock, and the buffers that collect their results."""

from collections import defaultdict
from collections.abc import Callable
from datetime import datetime
from typing import Protocol

from sidecar.rules import ticks
from sidecar.rules.coverage import Span
from sidecar.rules.ledger import JOURNAL, JournalEntry, Output, to_json
from sidecar.rules.loads import REMEMBERED, LoadCounts
from sidecar.rules.messages import AssignOutcomes, CaseErased, CaseWithdrawn, JoinCase, LeaveCase
from sidecar.rules.rulebook import Rulebook

Counts = defaultdict[tuple[str, ...], float]
"""Keyed by a metric's short name, then its label values."""

DELAY_BUCKETS_S = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 90 * 86400, 365 * 86400)


class Facts(Protocol):
    """The policies, feeds, holds and erased cases that every partition has a copy of, as of the clock."""

    def policy_digest(self, key: bytes, recorded: datetime) -> str | None:
        """The digest of a policy version's definition, or None if a decision recorded then has to wait for it."""

    def heard(self, path: str, source: str) -> datetime | None:
        """The time up to which the source has reported."""

    def hole(self, path: str, source: str, pause: int, window: Span) -> Span | None:
        """The span that the source would have to vouch for, or None if its reports cover the window."""

    def has_losses(self, path: str, source: str) -> bool:
        """Whether any input was lost that may have held the source's outcomes."""

    def loss(self, path: str, source: str, window: Span) -> Span | None:
        """The span that an operator would have to vouch for, if input that affects the window was lost."""

    def unrenewed(self, path: str, source: str, loaded: int, window: Span) -> Span | None:
        """The span that an operator would have to vouch for, before a decision loaded at that tick reads silence."""

    def overdue(self, path: str, source: str) -> int:
        """The tick at which the source's overdue reports will be applied, or 0 if it has none.

        Reports are applied in groups, once the clock reaches the last of the group. Until then, those that the clock
        has already passed are overdue, and a hole in the coverage may not be real.
        """

    def is_erased(self, path: str, case_id: str) -> bool: ...

    def is_held(self, path: str, target: str, decision_time: datetime) -> bool: ...

    def note_change(self, key: bytes, tick: int) -> None:
        """Keep a decision's labels from being restored to training from a reading of the ledger before `tick`."""


class Context:
    def __init__(self, rules: Rulebook, facts: Facts, topic_prefix: str) -> None:
        self.rules = rules
        self.facts = facts
        self.topic_prefix = topic_prefix
        self.tick = ticks.BEGINNING
        self.clock = ticks.time_of(self.tick)
        self.outputs: list[Output] = []
        self.output_bytes = 0
        self.messages: list[JoinCase | LeaveCase | AssignOutcomes | CaseErased | CaseWithdrawn] = []
        self.assigned_bytes = 0
        """The size of the outcomes and refusals that cases have put in messages during this batch."""
        self.counts: Counts = defaultdict(int)
        """How much each counter has grown during this batch."""
        self.levels: Counts = defaultdict(int)
        """The current value of each gauge. These are stored with the state."""
        self.decided: dict[str, Span] = {}
        """For each path, the earliest and latest decision time so far."""
        self.loads: dict[int, LoadCounts] = {}
        """The latest loads, by their ticks. These are stored with the state."""
        self.loading: LoadCounts | None = None
        """While a loaded record is being applied: the counts of its load."""
        self.kept_until: Callable[[str, str], int] | None = None
        """In a rebuild: the tick before which a decision, by path and id, is not forgotten."""

    def journal(self, entry: JournalEntry, *key: str | None) -> None:
        self.write(JOURNAL, to_json((entry.type, *key)), to_json(entry))

    def write(self, stream: str, key: bytes, value: bytes) -> None:
        self.outputs.append((stream, key, value))
        self.output_bytes += len(value)

    def counts_of_load(self, tick: int) -> LoadCounts:
        if tick not in self.loads:
            if len(self.loads) >= REMEMBERED:
                del self.loads[min(self.loads)]
            self.loads[tick] = LoadCounts(tick)
        return self.loads[tick]

    def count_record(self, type_name: str, result: str) -> None:
        """`result` is accepted, duplicate, quarantined or erased."""
        self.counts["records", type_name, result] += 1
        if self.loading:
            setattr(self.loading, result, getattr(self.loading, result) + 1)
            self.counts["loaded_records", result] += 1

    def note_unjoined(self) -> None:
        """A new outcome has been stored, and `count_outcome` will say what becomes of it."""
        if self.loading:
            self.loading.unjoined += 1

    def count_outcome(self, path_name: str, source: str | None, result: str, loaded: int) -> None:
        """`result` is joined, orphaned or refused. Alerts watch these counters, so loaded outcomes stay out of them."""
        if loaded:
            if result == "joined" and loaded in self.loads:
                self.loads[loaded].unjoined -= 1
            return
        path = self.rules.paths[path_name]
        name = path.source_name(source or "")
        self.counts["outcomes", path_name, "joined" if result == "joined" else "orphaned"] += 1
        self.counts["source_outcomes", path_name, name if name in path.sources else "other", result] += 1

    def move_clock(self, tick: int) -> None:
        if tick > self.tick:
            self.tick = tick
            self.clock = ticks.time_of(tick)
