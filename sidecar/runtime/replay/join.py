"""Runs the engine over items that are in order of recorded time, and writes its ledger to a folder."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from datetime import datetime
from pathlib import Path
from typing import BinaryIO, Generic, Protocol, TypeVar, cast

from prometheus_client import generate_latest

from sidecar.join.batch import Progress
from sidecar.join.engine import Engine
from sidecar.join.routing import encoded, key_of
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.ledger.folder.manifest import Manifest, write_manifest
from sidecar.ledger.lines import lines_of
from sidecar.rules import ticks
from sidecar.rules.entities import case_key
from sidecar.rules.ledger import FORMAT, STREAMS, Output
from sidecar.rules.messages import Arrival, Message
from sidecar.rules.records import Decision, Recommendation
from sidecar.runtime.metrics import Metrics, PartitionView
from sidecar.runtime.replay.destination import METRICS
from sidecar.runtime.replay.erasing import purge
from sidecar.settings import Settings

STATE = "state.sqlite"
_BLOCK = 500
_BLOCK_BYTES = 2 << 20
_DEADLINES_AT_ONCE = 2000
_OUTPUT_BYTES_IN_MEMORY = 1 << 20
_CHANGED_IN_MEMORY = 8000


class Timed(Protocol):
    recorded: datetime
    raw: bytes


T = TypeVar("T", bound=Timed)


class Join(ExitStack, Generic[T]):
    """To be fed anything but arrivals and refusals, a subclass overrides `_take`."""

    keeps_state = False
    """A state that is thrown away at the end is not worth compressing."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._store = self.enter_context(closing(SqliteStore(folder / STATE, durable=False)))
        self._files: dict[str, BinaryIO] = {s: self.enter_context((folder / f"{s}.jsonl").open("wb")) for s in STREAMS}
        rules = settings.rulebook()
        self.engine = Engine(rules, self._store, compresses=self.keeps_state)
        self.metrics = Metrics(rules, settings.min_groups())
        self.progress = Progress()
        """What goes with the state as it was last saved."""

    def feed(self, items: Iterable[T]) -> None:
        engine, time = self.engine, None
        for block in _blocks(items):
            engine.state.prefetch(_keys_wanted(block))
            start = 0
            for at, item in enumerate(block):
                if item.recorded != time:
                    self._take(block[start:at])
                    start, time = at, item.recorded
                    self._advance(ticks.reached(time) - 1)
            self._take(block[start:])
            if engine.unsaved > _CHANGED_IN_MEMORY:
                self._save()

    def finish(self, clock: datetime | None, inputs: list[tuple[str, str | None]]) -> None:
        if clock:
            self._advance(ticks.reached(clock))
        self._save()
        while self.engine.has_backlog or self.engine.is_sweeping:
            self.engine.sweep(_DEADLINES_AT_ONCE)
            self._save()
        for file in self._files.values():
            file.close()
        self._amend()
        self.metrics.partitions[0] = PartitionView.of(self.engine)
        (self._folder / METRICS).write_bytes(generate_latest(self.metrics.registry))
        sizes = {stream: (self._folder / f"{stream}.jsonl").stat().st_size for stream in STREAMS}
        write_manifest(self._folder, Manifest(FORMAT, clock, self.engine.rules.digest, sizes, inputs))

    def _amend(self) -> None:
        """Do to the finished files what the engine could not, for having forgotten a decision."""
        purge(self._folder, self.engine.rules, self.engine.levels)

    def _take(self, items: list[T]) -> None:
        """Apply items that have the same recorded time."""
        self._receive(cast("list[Message]", items))

    def _receive(self, items: Sequence[Message]) -> None:
        keys, messages = encoded(items)
        while (done := self.engine.receive(keys, messages)) < len(keys):
            keys, messages = keys[done:], messages[done:]
            self._save()

    def _advance(self, tick: int) -> None:
        while not self.engine.advance(tick, _DEADLINES_AT_ONCE):
            self._save()
        if self.engine.output_bytes > _OUTPUT_BYTES_IN_MEMORY or self.engine.output_count > 500:
            self._write()

    def _write(self) -> None:
        self._append(self.engine.take_outputs())

    def _append(self, outputs: list[Output]) -> None:
        for stream, lines in lines_of(outputs).items():
            self._files[stream].write(lines)

    def _save(self) -> None:
        batch = self.engine.drain()
        self._append(batch.outputs)
        self._store.save(batch.changes)
        self.metrics.add(batch.counts)
        self.progress = batch.progress


def _blocks(items: Iterable[T]) -> Iterator[list[T]]:
    block: list[T] = []
    size = 0
    for item in items:
        block.append(item)
        size += len(item.raw)
        if len(block) == _BLOCK or size > _BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block


def _keys_wanted(block: Sequence[Timed]) -> Iterator[bytes]:
    """One query for a block is far cheaper than one for each record, and for each case that a decision joins."""
    for item in block:
        if isinstance(item, Arrival) and (key := key_of(item)):
            yield key
            if isinstance(item.record, (Recommendation, Decision)):
                yield case_key(item.path, item.record.case_id or item.decision_id or "")
