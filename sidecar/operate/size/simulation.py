"""Runs a sample through the engine in batches as short as a worker's, and on until no deadline is left."""

from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from pathlib import Path

from sidecar.join.batch import Progress
from sidecar.join.engine import Engine
from sidecar.join.routing import Partitioning, encode_message, encoded, key_of
from sidecar.join.store import DEADLINES, split_entry
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.operate.size.recording import Recording
from sidecar.rules import ticks
from sidecar.rules.coverage import Run, Span
from sidecar.rules.entities import CASE, DECISION
from sidecar.rules.ledger import JOURNAL
from sidecar.rules.messages import Arrival, CoverageDeclaration, Item, Message, SourceProgress
from sidecar.rules.records import ON_EVERY_PARTITION
from sidecar.rules.rulebook import Rulebook

BATCH_S = 0.1
"""How long a worker lets records gather. What changes in a decision within one batch is written once."""
_BATCH_TICKS = int(BATCH_S * ticks.PER_SECOND)
_PARTITIONS = 4
"""With several, most decisions are apart from their cases, and the two talk through the log."""
_PARTITIONING = Partitioning(_PARTITIONS)
_LAST_DAY = datetime(9000, 1, 1, tzinfo=UTC)
_Inbox = list[tuple[bytes, bytes]]


def healthy_feeds(rules: Rulebook) -> list[Message]:
    """Messages that say that every source reports for ever. Without them, a sample's silent sources would seem dead."""
    always, tick = Span(ticks.BEGINNING // 2, ticks.micros(_LAST_DAY)), ticks.BEGINNING + 1
    messages: list[Message] = []
    for path in rules.paths.values():
        for source in filter(path.reads_silence, path.sources):
            messages.append(SourceProgress(tick, path.name, source, _LAST_DAY, tick, [Run(0, 0)]))
            messages.append(CoverageDeclaration(tick, path.name, source, always, False, 0))
    return messages


class Simulation(ExitStack):
    def __init__(self, rules: Rulebook, scratch: Path, recording: Recording) -> None:
        super().__init__()
        self._recording, self._stores, self._engines = recording, [], []
        for number in range(_PARTITIONS):
            store = self.enter_context(closing(SqliteStore(scratch / f"state-{number}", durable=False)))
            self._stores.append(store)
            self._engines.append(Engine(rules, store, partition=number, partitioning=_PARTITIONING, compresses=False))
        self._inboxes: list[_Inbox] = [list(zip(*encoded(healthy_feeds(rules)), strict=True)) for _ in self._engines]
        self._next_deadlines = [ticks.NEVER] * _PARTITIONS
        self.tick = ticks.BEGINNING + 2
        self.counts = Counter[tuple[str, ...]]()
        self.progress = Progress()
        """What one partition's checkpoint held at the end."""
        self.feeds: dict[bytes, bytes] = {}
        """The last stored value of each feed."""

    def run(self, items: Iterable[Item]) -> None:
        self._settle()
        batch_end = ticks.BEGINNING
        for item in items:
            if (tick := ticks.reached(item.recorded)) > batch_end:
                self._settle()
                self._advance(tick - 1)
                batch_end = tick + _BATCH_TICKS
            key, message = key_of(item), encode_message(item)
            is_for_all = isinstance(item, Arrival) and isinstance(item.record, ON_EVERY_PARTITION)
            for number in range(_PARTITIONS) if is_for_all else [_PARTITIONING.owner(key)]:
                self._send(number, key, message)
        self._settle()
        while (due := min(self._next_deadlines)) < ticks.reached(_LAST_DAY):
            self._advance(due + _BATCH_TICKS)

    def _send(self, number: int, key: bytes, message: bytes) -> None:
        self._inboxes[number].append((key, message))
        if key and key[0] in (DECISION, CASE):
            self._recording.add_messages([("log", key, message)])

    def _advance(self, goal: int) -> None:
        """Fire the deadlines up to `goal`, a batch's length at a time."""
        while self.tick < goal:
            self.tick = min(goal, max(self.tick, min(self._next_deadlines)) + _BATCH_TICKS)
            for number, engine in enumerate(self._engines):
                while not engine.advance(self.tick):
                    self._commit(number)
                if engine.unsaved or self._next_deadlines[number] <= self.tick:
                    self._commit(number)
            self._settle()

    def _settle(self) -> None:
        """Apply every message, and those that follow from them."""
        while any(self._inboxes):
            for number, engine in enumerate(self._engines):
                if inbox := sorted(self._inboxes[number], key=lambda pair: pair[0]):
                    done = engine.receive([key for key, _ in inbox], [message for _, message in inbox])
                    self._inboxes[number] = inbox[done:]
                    self._commit(number)

    def _commit(self, number: int) -> None:
        batch, store = self._engines[number].drain(), self._stores[number]
        store.save(batch.changes)
        first = store.scan(DEADLINES, DEADLINES + b"\xff", 1)
        self._next_deadlines[number] = split_entry(DEADLINES, first[0])[0] if first else ticks.NEVER
        self.counts.update(batch.counts)
        self.progress = batch.progress
        values, time_s = batch.changes.values.items(), self.tick / ticks.PER_SECOND
        self.feeds.update((key, value) for key, value in values if key.startswith(b"f") and value)
        self._recording.add_writes((time_s, key, value) for key, value in values if key[0] in (DECISION, CASE))
        self._recording.add_messages(output for output in batch.outputs if output[0] != JOURNAL)
        for receiver, messages in batch.outbox.items():
            for key, message in messages:
                if not key.startswith(b"f"):  # Every feed is healthy already, and passing its reports on is slow.
                    self._send(receiver, key, message)
