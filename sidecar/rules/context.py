"""What the rules can see of the world, and where they put what they have decided."""

from collections import defaultdict
from datetime import datetime
from typing import Protocol

from sidecar.rules import ticks
from sidecar.rules.coverage import Span
from sidecar.rules.ledger import JOURNAL, JournalEntry, Output, to_json
from sidecar.rules.messages import AssignOutcomes, CaseErased, JoinCase, LeaveCase
from sidecar.rules.rulebook import Rulebook

Counts = defaultdict[tuple[str, ...], float]
"""Keyed by a metric's short name, then its label values."""

DELAY_BUCKETS_S = (1, 10, 60, 600, 3600, 6 * 3600, 86400, 3 * 86400, 7 * 86400, 30 * 86400, 90 * 86400, 365 * 86400)


class Facts(Protocol):
    """What the clock has reached of the records that every decision shares."""

    def policy_digest(self, key: bytes) -> str | None: ...

    def heard(self, path: str, source: str) -> datetime | None: ...

    def hole(self, path: str, source: str, pause: int, window: Span) -> Span | None:
        """What the source would have to vouch for, unless it covers the window."""

    def loss(self, path: str, source: str, window: Span) -> Span | None:
        """What an operator would have to vouch for, if input that bears on the window was lost."""

    def overdue(self, path: str, source: str) -> int:
        """The tick from which reports will count that the clock has already passed, or 0 if there are none."""

    def is_erased(self, path: str, case_id: str) -> bool: ...


class Context:
    def __init__(self, rules: Rulebook, facts: Facts, topic_prefix: str) -> None:
        self.rules = rules
        self.facts = facts
        self.topic_prefix = topic_prefix
        self.tick = ticks.BEGINNING
        self.clock = ticks.time_of(self.tick)
        self.outputs: list[Output] = []
        self.output_bytes = 0
        self.messages: list[JoinCase | LeaveCase | AssignOutcomes | CaseErased] = []
        self.assigned_bytes = 0
        """The size of the outcomes and refusals that cases have put in messages during this batch."""
        self.counts: Counts = defaultdict(int)
        """What counters gain."""
        self.levels: Counts = defaultdict(int)
        """Gauges, which are part of the state."""
        self.decided: dict[str, Span] = {}
        """For each path, the earliest and latest decision time so far."""

    def journal(self, entry: JournalEntry, *key: str | None) -> None:
        self.write(JOURNAL, to_json((entry.type, *key)), to_json(entry))

    def write(self, stream: str, key: bytes, value: bytes) -> None:
        self.outputs.append(Output(stream, key, value))
        self.output_bytes += len(value)

    def count_outcome(self, path_name: str, source: str | None, result: str) -> None:
        """`result` is joined, orphaned or refused."""
        path = self.rules.paths[path_name]
        name = path.source_name(source or "")
        self.counts["outcomes", path_name, "joined" if result == "joined" else "orphaned"] += 1
        self.counts["source_outcomes", path_name, name if name in path.sources else "other", result] += 1

    def move_clock(self, tick: int) -> None:
        if tick > self.tick:
            self.tick = tick
            self.clock = ticks.time_of(tick)
