"""`sidecar run` on Kafka: runs the partitions that the group assigns, and serves metrics and probes."""

import asyncio
import gc
import logging
import signal
import time
from contextlib import suppress

from confluent_kafka import KafkaException

from sidecar.intake.reader import Reader
from sidecar.join.stores import redis
from sidecar.kafka import topics
from sidecar.kafka.broker_clock import describe_offset
from sidecar.kafka.input_problems import InputProblem
from sidecar.kafka.reading import Stalled, TopicReader
from sidecar.kafka.startup import compacted_inputs, prepare_topics
from sidecar.ledger.codec import LedgerCodec
from sidecar.runtime.http.lookups import Finder
from sidecar.runtime.http.server import serving
from sidecar.runtime.live.clock_reader import ClockReader
from sidecar.runtime.live.end_offsets import EndOffsetPoller
from sidecar.runtime.live.group import Group
from sidecar.runtime.live.meta import Meta
from sidecar.runtime.live.runner import PartitionRunner
from sidecar.runtime.live.task import WorkerResources
from sidecar.runtime.live.trimming import LogTrimmer
from sidecar.runtime.metrics import Metrics
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_POLL_S = 0.5
_COMPACTION_CHECK_S = 10
_CUT_OFF_S = 8
_STUCK_S = 150
_STOP_S = 25


def run(settings: Settings, finder: Finder | None = None) -> None:
    """Return after SIGTERM or SIGINT. Raise what stops the worker otherwise."""
    kafka = settings.kafka
    codec = LedgerCodec(settings)
    for names in [[], *settings.input_topics().values()]:
        Reader(settings, names)  # A missing schema or key file is reported before anything is created.
    client = redis.connect(settings.redis, kafka.prefix)
    admin = topics.connect(kafka)
    prepare_topics(admin, settings)
    with TopicReader(kafka, admin) as reader:
        meta = Meta(kafka, reader)
        meta.propose(settings)
        metrics = Metrics(meta.versions[-1].rules, settings.min_groups(), live=True)
        poller, clock_reader = EndOffsetPoller(kafka, admin, meta), ClockReader(kafka, meta.versions[0].ledger_id)
        resources = WorkerResources(settings, admin, client, meta, poller, clock_reader, metrics, codec)
        gc.freeze()
        gc.set_threshold(100_000, 20, 20)  # Entities hold no cycles, so frequent collections would find nothing.
        asyncio.run(Worker(resources).run(finder))


class Worker:
    def __init__(self, resources: WorkerResources) -> None:
        self._resources = resources
        self._trimmer = LogTrimmer(resources.settings.kafka, resources.admin, resources.metrics)
        self._runners: dict[int, PartitionRunner] = {}
        self._leaving: list[PartitionRunner] = []
        self._joined = False
        self._cut_off_by = "it has not answered"
        self._error: BaseException | None = None
        self._done = asyncio.Event()
        self._last_checked = self._last_cut_off = time.monotonic()

    async def run(self, finder: Finder | None = None) -> None:
        resources, self._loop = self._resources, asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._done.set)
        registry, count = resources.metrics.registry, resources.metrics.add
        async with serving(
            resources.settings, registry, self._health, self._readiness, remark=self._remark, count=count, finder=finder
        ):
            resources.clock_reader.start(self.failed)
            self._group = group = Group(resources.settings.kafka, self)
            group.every(_POLL_S, self._poll_end_offsets)
            group.every(0.2, self._rewind)
            group.every(5, self._housekeep)
            group.every(_COMPACTION_CHECK_S, self._check_compaction)
            watching = asyncio.create_task(self._run_group())
            _log.info(
                "started", extra={"listen": resources.settings.http.listen, "rules": resources.metrics.rules.digest}
            )
            await self._done.wait()
            watching.cancel()
            await self._stop()
        if self._error:
            raise self._error

    async def _stop(self) -> None:
        """Each partition finishes its batch. Only then is the group left, so the next owner has nothing to undo."""
        self.assigned(set())
        deadline = time.monotonic() + _STOP_S
        while any(runner.is_alive() for runner in self._leaving) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        with suppress(TimeoutError):
            await asyncio.wait_for(self._group.stop(), 5)
        self._resources.clock_reader.stop()
        _log.info("stopped")

    def assigned(self, partitions: set[int]) -> None:
        """Partitions that stay run on through a rebalance: transactional fencing keeps them safe."""
        partitions = set() if self._done.is_set() else partitions
        self._leaving = [runner for runner in self._leaving if runner.is_alive()]
        for partition in self._runners.keys() - partitions:
            self._leaving.append(self._runners.pop(partition))
            self._leaving[-1].stopping.set()
        for partition in sorted(partitions):
            if runner := self._runners.get(partition):
                runner.inbox.rewind_to = runner.log_offset if runner.inbox.open else None
            else:
                self._runners[partition] = PartitionRunner(self._resources, partition, self.failed)
                self._runners[partition].start()
        self._joined = True
        _log.info("assigned", extra={"partitions": sorted(partitions)})

    async def chunk(self, partition: int, offset: int, value: bytes) -> None:
        while (runner := self._runners.get(partition)) and runner.inbox.is_full:
            await asyncio.sleep(0.01)
        if runner:
            runner.inbox.put(offset, value)

    def failed(self, error: BaseException) -> None:
        if not self._done.is_set():
            self._error = self._error or error
            self._loop.call_soon_threadsafe(self._done.set)

    async def _run_group(self) -> None:
        """When Faust crashes its timers stop too, so it is watched from outside."""
        try:
            await self._group.start()
            while True:
                await self._group.check()
                self._last_checked = time.monotonic()
                await asyncio.sleep(1)
        except Exception as error:
            self.failed(error)

    async def _poll_end_offsets(self) -> None:
        resources = self._resources
        was_in_step = resources.poller.clock_offset_s is None
        try:
            await asyncio.to_thread(resources.poller.run)
        except KafkaException as error:
            self._cut_off_by = error.args[0].str()
        except Stalled as error:
            self._cut_off_by = str(error)
        if was_in_step and (offset_s := resources.poller.clock_offset_s) is not None:
            _log.error("this worker has stopped reading, because %s", describe_offset(offset_s))
        resources.metrics.rules = resources.meta.versions[-1].rules
        if resources.poller.age_s > _CUT_OFF_S:
            self._last_cut_off = time.monotonic()

    async def _check_compaction(self) -> None:
        resources = self._resources
        with suppress(KafkaException):
            found = await asyncio.to_thread(compacted_inputs, resources.admin, resources.settings)
            resources.poller.compacted = frozenset(found)

    async def _rewind(self) -> None:
        for partition, runner in list(self._runners.items()):
            if (offset := runner.inbox.rewind_to) is not None:
                runner.inbox.rewind_to = None
                await self._group.seek(partition, offset)

    async def _housekeep(self) -> None:
        offsets = {partition: runner.log_offset for partition, runner in self._runners.items() if runner.log_offset}
        if offsets and self._resources.poller.age_s < _CUT_OFF_S:
            await self._group.mirror_offsets(offsets)
            self._trimmer.trim(offsets)
        with suppress(*redis.ERRORS):
            self._resources.metrics.redis_bytes = await asyncio.to_thread(redis.usage, self._resources.redis)

    def _readiness(self) -> str | None:
        if not self._joined or self._done.is_set():
            return "not in the consumer group"
        if self._resources.poller.age_s > _CUT_OFF_S:
            return f"cut off from Kafka: {self._cut_off_by}"
        if (offset_s := self._resources.poller.clock_offset_s) is not None:
            return describe_offset(offset_s)
        for runner in self._runners.values():
            if trouble := runner.not_ready:
                return f"partition {runner.partition}: {trouble}"
        return self._held_by(open_transaction=False)

    def _remark(self) -> str | None:
        """Some producers keep each transaction open for minutes, so that is named without failing the probe."""
        return self._held_by(open_transaction=True)

    def _held_by(self, *, open_transaction: bool) -> str | None:
        for one in [one for runner in self._runners.values() for one in runner.blocked_inputs]:
            if (one.problem is InputProblem.OPEN_TRANSACTION) == open_transaction:
                return f"the clock is held by {one.describe()}"
        return None

    def _health(self) -> str | None:
        """An outage is waited out, and is no reason to restart. Being stuck while Kafka answers is."""
        now = time.monotonic()
        if self._error:
            return "stopping after an error"
        if now - max(self._last_checked, self._last_cut_off) > _STUCK_S:
            return "the consumer group does not answer"
        is_running = any(runner.not_ready is None for runner in self._runners.values())
        if is_running and min(self._resources.clock_reader.starved_s, now - self._last_cut_off) > _STUCK_S:
            return "nothing comes from the clock topic"
        for runner in self._runners.values():
            if now - runner.last_alive > _STUCK_S:
                return f"partition {runner.partition} is stuck"
            if runner.inbox.starved_s() > _STUCK_S and now - self._last_cut_off > _STUCK_S:
                return f"partition {runner.partition} gets nothing from the log"
        return None
