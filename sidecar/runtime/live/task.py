"""Runs one partition batch by batch, from when it is fenced and restored until anything fails."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec
from confluent_kafka.admin import AdminClient

from sidecar.errors import SidecarError
from sidecar.join import loads
from sidecar.join.engine import Engine
from sidecar.join.store import FORMAT
from sidecar.join.stores.redis import Client, Position, RedisStore
from sidecar.kafka.reading import TopicReader, fetch_offsets
from sidecar.ledger.clock_reports import ClockReport, InputReport
from sidecar.ledger.codec import LedgerCodec
from sidecar.rules import ticks
from sidecar.rules.messages import EncodedMessage
from sidecar.runtime.live import checkpoint
from sidecar.runtime.live.chunks import Watermarks
from sidecar.runtime.live.clock_reader import ClockReader
from sidecar.runtime.live.compute_lock import compute_lock
from sidecar.runtime.live.end_offsets import EndOffsetPoller
from sidecar.runtime.live.exchange import Exchange
from sidecar.runtime.live.inbox import Inbox
from sidecar.runtime.live.inputs import BlockedInput, Inputs
from sidecar.runtime.live.loader import Loader
from sidecar.runtime.live.meta import Meta
from sidecar.runtime.live.restore import restore
from sidecar.runtime.live.transactions import Transactions
from sidecar.runtime.metrics import Metrics, PartitionView
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_BATCH_S = 0.1
"""How long records gather when there is no backlog."""
_DEADLINES_AT_ONCE = 2000
_SWEPT_AT_ONCE = 1800
"""It is divided among the partitions, since a live record may have to wait for one batch of each."""
_CACHE_BYTES = 12 << 20
"""It is divided among the partitions."""


@dataclass(frozen=True)
class WorkerResources:
    """What the partitions of a worker have in common."""

    settings: Settings
    admin: AdminClient
    redis: Client
    meta: Meta
    poller: EndOffsetPoller
    clock_reader: ClockReader
    metrics: Metrics
    codec: LedgerCodec


class PartitionTask(ExitStack):
    def __init__(self, resources: WorkerResources, partition: int, inbox: Inbox) -> None:
        super().__init__()
        self._resources, self._partition, self._inbox = resources, partition, inbox
        self._kafka = resources.settings.kafka
        self._reported_s = 0.0
        self._is_reported = False
        """Whether the last batch had a clock report."""
        self._was_busy, self._was_behind = True, False
        """Since the last report. Starting counts, so that the other partitions are heard soon."""
        self.committed_s = 0.0
        """When a batch was last committed and saved, by the monotonic clock."""
        self._backlog = False
        self._complete = ticks.BEGINNING
        """Every deadline up to this tick has fired."""
        self.log_offset = 0
        """The committed offset in the log, below which everything has been applied."""

    def open(self, alive: Callable[[], object]) -> None:
        resources, kafka, partition = self._resources, self._kafka, self._partition
        encode = resources.codec.encode if resources.codec.avro else None
        self._transactions = self.enter_context(closing(Transactions(kafka, partition, encode)))
        self._transactions.fence()
        resources.meta.verify_topics()
        self._store = RedisStore(resources.redis, kafka.prefix, resources.meta.versions[0].ledger_id, partition)
        with TopicReader(kafka, resources.admin) as reader:
            restored = restore(self._store, reader, kafka.topic("changelog"), partition, alive)
        self._at = at = checkpoint.decode_checkpoint(self._store.get([checkpoint.KEY])[0], kafka.partitions)
        log = (kafka.topic("log"), partition)
        if (first := fetch_offsets(resources.admin, [log], high=False)[log]) > at.log_offset:
            raise SidecarError(f"topic {log[0]} partition {partition} starts at {first}, past what has been joined")
        while len(resources.meta.versions) < at.version:  # Its former owner had newer rules. The poller reads them.
            alive()
            time.sleep(_BATCH_S)
        versions = resources.meta.versions[:]
        self._engine = Engine(
            versions[at.version - 1].rules,
            self._store,
            at.progress,
            partition=partition,
            partitioning=versions[0].partitioning,
            topic_prefix=kafka.prefix,
            cache_bytes=_CACHE_BYTES // kafka.partitions,
        )
        if 0 < at.version < len(versions):  # Adopt them now, so nothing is derived under an earlier release's rules.
            self._engine.adopt(versions[-1].rules)
        at.version, at.format = len(versions), FORMAT
        loader = self.enter_context(closing(Loader(resources.settings, resources.admin, at.loads)))
        self._inputs = self.enter_context(
            closing(Inputs(resources.settings, partition, versions[0].partitioning, at, loader))
        )
        self._exchange = Exchange(versions[0].ledger_id, partition, at)
        self.log_offset = at.log_offset
        self._inbox.rewind(at)
        self.callback(setattr, self._inbox, "open", False)
        self.callback(resources.metrics.partitions.pop, partition, None)
        resources.metrics.add({("restores",): 1} if restored else {})
        _log.info("partition is running", extra={"partition": partition, "changes_restored": restored})

    @property
    def blocked_inputs(self) -> list[BlockedInput]:
        return self._inputs.blocked

    def step(self) -> None:
        engine, at, inputs, resources = self._engine, self._at, self._inputs, self._resources
        offsets = resources.poller.latest
        if offsets and offsets.version.number > at.version:
            engine.adopt(offsets.version.rules)
            at.version, self._was_busy = offsets.version.number, True
        if offsets and offsets.version.number == at.version:
            inputs.follow(offsets)
        inputs.fetcher.fetch(0 if self._backlog else _BATCH_S)
        self._pace = resources.clock_reader.pace
        is_due = time.monotonic() - self._reported_s > self._pace.moved_s
        if is_due or self._was_busy or self._backlog or inputs.has_work or not self._inbox.is_empty:
            with compute_lock() as lock:
                self._work(lock)

    def _work(self, lock: ExitStack) -> None:
        engine, at, inputs, exchange = self._engine, self._at, self._inputs, self._exchange
        must_wait = self._inbox.is_full or self._resources.poller.clock_offset_s is not None
        routed = {} if must_wait or exchange.awaits_own_chunks else inputs.forward(engine.tick)
        exchange.apply_own(engine, routed)
        received = self._inbox.apply(engine, at)
        self._inbox.expect(exchange.hear(self._resources.clock_reader.view), at, self._log_end())
        arrived = engine.advance(exchange.clock, _DEADLINES_AT_ONCE)
        if sweeping := arrived and engine.is_sweeping:
            engine.sweep(max(50, _SWEPT_AT_ONCE // self._kafka.partitions))
        self._complete = max(self._complete, engine.tick - (0 if arrived else 2))
        watermarks = exchange.watermarks(inputs.read, engine.has_backlog)
        behind = any(one.has_backlog for one in inputs.active.values()) or bool(loads.current(at.loads))
        self._backlog = not arrived or sweeping or (bool(routed) and behind) or self._inbox.has_backlog
        has_work = bool(routed) or received or sweeping or engine.unsaved > 0
        moved = watermarks != at.watermarks or engine.tick != at.progress.tick or not self._is_reported
        self._was_behind |= self._backlog or (behind and moved)
        self._was_busy |= bool(routed) or received or self._was_behind
        if has_work or self._was_busy:
            wait_s = self._pace.with_work_s
        else:
            wait_s = self._pace.moved_s if moved else self._pace.unchanged_s
        if (reports := time.monotonic() - self._reported_s > wait_s) or has_work:
            self._commit(routed, watermarks, lock, reports)

    def _commit(
        self, routed: dict[int, list[EncodedMessage]], watermarks: Watermarks, lock: ExitStack, reports: bool
    ) -> None:
        at, metrics, started = self._at, self._resources.metrics, time.monotonic()
        batch = self._engine.drain()
        chunks = self._exchange.pack(watermarks, routed, batch.outbox)
        at.progress, at.inputs = batch.progress, self._inputs.positions
        position = msgspec.msgpack.encode(at)
        report = self._report() if reports else None
        lock.close()

        self._transactions.write(batch.outputs, chunks, batch.changes.values, report)  # 1. A crash here undoes it all.
        offset = self._transactions.commit(position)  # 2. From here the batch has happened.
        self._is_reported = reports
        if reports:
            self._reported_s, self._was_busy, self._was_behind = started, False, False
            self._resources.clock_reader.expect(since_s=started)
        metrics.add(batch.counts)
        metrics.add(self._inputs.tally)
        self._inputs.tally.clear()
        self.log_offset = at.log_offset
        batch.changes.values[checkpoint.KEY] = position
        # 3. A crash before this is mended from the changelog.
        self._store.save(batch.changes, Position(offset, time.time_ns() // 1_000_000))

        self.committed_s = time.monotonic()
        metrics.commit_seconds.observe(self.committed_s - started)
        metrics.partitions[self._partition] = self._view()
        self._inputs.fetcher.mirror_offsets()

    def _view(self) -> PartitionView:
        view = PartitionView.of(self._engine, self._at.loads)
        for (topic, _), one in self._inputs.active.items():
            view.input_lag[topic] = view.input_lag.get(topic, 0) + one.lag
        view.log_lag = self._log_lag()
        return view

    def _log_end(self) -> int:
        offsets = self._resources.poller.latest
        return (offsets and offsets.ends.get((self._kafka.topic("log"), self._partition))) or 0

    def _log_lag(self) -> int:
        return max(0, self._log_end() - max(self._inbox.last_offset, self._at.log_offset) - 1)

    def _report(self) -> bytes:
        engine = self._engine
        said = self._exchange.announcement(
            has_backlog=engine.has_backlog, log_end=self._log_end(), is_busy=self._was_busy, is_behind=self._was_behind
        )
        inputs, read = [], _time(self._inputs.read)
        for tp, one in self._inputs.active.items():
            at = one.position
            inputs.append(InputReport(*tp, _time(at.read), one.lag, one.problem, at.topic_id, at.offset))
        inputs += [InputReport(one.topic, -1, read, 0, one.problem) for one in self._inputs.unreadable]
        report = ClockReport(
            partition=self._partition,
            partitions=self._kafka.partitions,
            clock=_time(self._complete),
            written_time=datetime.now(UTC),
            rules=engine.rules.digest,
            inputs=inputs,
            log_lag=self._log_lag(),
            open_decisions=int(sum(count for key, count in engine.levels.items() if key[0] == "open_decisions")),
            unrevised_decisions=self._at.progress.unrevised,
            clock_offset_s=self._resources.poller.clock_offset_s,
            chunks_sent=list(said.chunks_sent),
            chunks_applied=list(said.chunks_applied),
            is_sweeping=engine.is_sweeping,
            loads=self._at.loads,
            load_counts=self._at.progress.load_counts,
            watermarks=(said.watermarks.input, said.watermarks.decisions, said.watermarks.cases),
            ledger_id=said.ledger_id,
            version=said.version,
            has_backlog=said.has_backlog,
            log_end=said.log_end,
            is_busy=said.is_busy,
            is_behind=said.is_behind,
        )
        return msgspec.json.encode(report)


def _time(tick: int) -> datetime | None:
    """The last microsecond that is wholly behind `tick`."""
    return ticks.time_of(tick - 1) if tick > ticks.BEGINNING + 1 else None
