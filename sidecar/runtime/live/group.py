"""All that touches Faust: group membership, assignment, the agent that reads the log, and timers.

Its tables, producer, acknowledgements and web server are not used; docs/concepts/architecture.md says why. The hooks
that start with an underscore are private to Faust and aiokafka, which is why their versions are pinned.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Protocol, cast

import aiokafka
import faust
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.transport.drivers import aiokafka as driver
from faust.types import TP

from sidecar.errors import SidecarError
from sidecar.kafka.aiokafka_connection import connection_options
from sidecar.settings.kafka import KafkaSettings


class Member(Protocol):
    def assigned(self, partitions: set[int]) -> None: ...

    async def chunk(self, partition: int, offset: int, value: bytes) -> None: ...

    def failed(self, error: BaseException) -> None: ...


class _App(faust.App):
    def _create_directories(self) -> None:
        """Faust would make a folder for its tables in the working directory, which may be read-only."""


_App.logger = faust.App.logger  # A subclass would otherwise log as this module.


class _Boot(BootStrategy):
    enable_web = False
    enable_kafka_producer = False


class _NoOffsets(dict[TP, None]):
    """Faust drops a message below the last that it passed on, even after a seek. Give it none to compare with."""

    def __getitem__(self, _: TP) -> None:
        return None


def _consumer_options(kafka: KafkaSettings) -> dict[str, Any]:
    session_ms = int(kafka.session_timeout_s * 1000)
    defaults = {"client_id": "provenance-sidecar", "request_timeout_ms": session_ms + 10_000}
    fixed = {
        "group_id": kafka.topic("join"),
        "partition_assignment_strategy": [StickyPartitionAssignor],
        "isolation_level": "read_committed",
        "enable_auto_commit": False,
        "auto_offset_reset": "latest",  # Each partition then seeks to its checkpoint, and a hole is never applied.
        "session_timeout_ms": session_ms,
        "rebalance_timeout_ms": session_ms,
        "heartbeat_interval_ms": min(1000, session_ms // 3),
        "max_poll_interval_ms": 600_000,
        "max_poll_records": 16,  # A chunk can be over 1 MB once it is decompressed.
        "fetch_max_wait_ms": 200,
        "check_crcs": True,
    }
    return defaults | connection_options(kafka) | fixed


def _transport(app: faust.App, options: dict[str, Any]) -> driver.Transport:
    class Thread(driver.AIOKafkaConsumerThread):
        def _create_worker_consumer(self, transport: Any) -> Any:
            return aiokafka.AIOKafkaConsumer(**options)  # Faust's own always reads uncommitted records.

    class Consumer(driver.Consumer):
        def _new_consumer_thread(self) -> Thread:
            self._read_offset = _NoOffsets()  # type: ignore[assignment]
            return Thread(self, loop=self.loop, beacon=self.beacon)

        async def seek_to_committed(self) -> dict[TP, int]:
            return {}  # The group's offsets are only a mirror.

        def verify_event_path(self, now: float, tp: TP) -> None:
            """Faust would log that nothing is acknowledged."""

    class Transport(driver.Transport): ...

    Transport.Consumer = Consumer
    Thread.logger = Consumer.logger = driver.logger  # Subclasses would otherwise log as this module.
    return Transport(app.conf.broker_consumer, app, loop=app.loop)


class Group:
    def __init__(self, kafka: KafkaSettings, member: Member) -> None:
        self._topic, self._member = kafka.topic("log"), member
        self._mirrored: dict[TP, int] = {}
        self._app = app = _App(
            kafka.topic("join"),
            broker="kafka://unused",
            store="memory://",
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_wait_empty=False,
            stream_recovery_delay=0,
            stream_buffer_maxsize=8,
        )
        app.boot_strategy = _Boot(app)
        app.transport = _transport(app, _consumer_options(kafka))
        log = app.topic(self._topic, key_serializer="raw", value_serializer="raw", acks=False)

        async def join(stream: Any) -> None:
            async for event in stream.noack().events():
                await member.chunk(event.message.partition, event.message.offset, event.message.value)

        async def rebalanced(*_: object, **__: object) -> None:
            member.assigned({tp.partition for tp in app.consumer.assignment()})

        app.agent(log, name="join")(join)
        app.on_rebalance_complete.connect(rebalanced)

    def every(self, seconds: float, job: Callable[[], Awaitable[None]]) -> None:
        async def guarded() -> None:
            try:
                await job()
            except Exception as error:
                self._member.failed(error)

        self._app.timer(seconds, name=job.__name__, max_drift_correction=seconds / 10)(guarded)

    async def start(self) -> None:
        try:
            await self._app.start()
        except KafkaError as error:
            raise SidecarError(f"cannot join the consumer group {self._app.conf.id}: {error}") from None

    async def stop(self) -> None:
        await self._app.stop()

    async def seek(self, partition: int, offset: int) -> None:
        async def seek(consumer: Any) -> None:
            if (tp := aiokafka.TopicPartition(self._topic, partition)) in consumer.assignment():
                consumer.seek(tp, offset)

        await self._call(seek)

    async def mirror_offsets(self, offsets: dict[int, int]) -> None:
        async def commit(consumer: Any) -> None:
            with suppress(KafkaError, TimeoutError):
                wanted = {tp: offsets[tp.partition] for tp in consumer.assignment() if tp.partition in offsets}
                await asyncio.wait_for(consumer.commit(wanted), 2)
                self._mirrored = wanted

        if offsets != {tp.partition: offset for tp, offset in self._mirrored.items()}:
            await self._call(commit)

    async def check(self) -> None:
        """Raise what has stopped the consumer. After a coordinator error it would otherwise idle, looking well."""

        async def error_of(consumer: Any) -> BaseException | None:
            try:
                consumer._coordinator.check_errors()
            except KafkaError as error:
                return cast(BaseException, error)
            return None

        if error := self._app._crash_reason or await self._call(error_of):
            raise SidecarError(f"the consumer group {self._app.conf.id} has failed: {error!r}")

    async def _call(self, job: Callable[[Any], Awaitable[Any]]) -> Any:
        thread: Any = self._app.consumer._thread  # type: ignore[attr-defined]
        return await thread.call_thread(job, thread._ensure_consumer())
