"""Passes what the HTTP intake has read to the native topics. It starts, and carries on, while Kafka is down."""

import asyncio
import itertools
import logging
import threading
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from functools import partial
from typing import Self

from confluent_kafka import KafkaError, KafkaException, Producer
from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake.forwarded import wrap
from sidecar.kafka.producing import FALLBACK_TOPIC, is_too_large, new_producer
from sidecar.kafka.topics import TOPIC_OF_TYPE, connect, ensure_topics, input_topics
from sidecar.rules import admission
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import TYPE_NAMES, Heartbeat
from sidecar.runtime.http.sink import NotStored
from sidecar.settings import Settings

_log = logging.getLogger(__name__)
_CHECK_EVERY_S = 2


class KafkaSink:
    """An asynchronous context manager."""

    takes_control = False

    def __init__(self, settings: Settings) -> None:
        self._kafka, self._timeout_s = settings.kafka, settings.http.timeout_s
        self._producer = new_producer(self._kafka, self._timeout_s, self._note)
        self._unbatched = new_producer(self._kafka, self._timeout_s, self._note, batching=False)
        self._trouble: str | None = "connecting to Kafka"
        self._fatal: str | None = None
        self._cause = ""
        self._has_topics = False
        self._closing = threading.Event()
        self._threads = [threading.Thread(target=work, daemon=True) for work in (self._report, self._watch)]

    async def __aenter__(self) -> Self:
        for thread in self._threads:
            thread.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self._closing.set()
        for thread in self._threads:
            await asyncio.to_thread(thread.join, 2 * _CHECK_EVERY_S)

    def health(self) -> str | None:
        """Report only a failure that a restart would mend."""
        return self._fatal

    def readiness(self) -> str | None:
        return self._fatal or self._trouble

    async def store(self, items: list[Item]) -> None:
        try:
            async with asyncio.timeout(self._timeout_s):
                while not self._has_topics:
                    await asyncio.sleep(0.05)
        except TimeoutError:
            raise NotStored(self._trouble) from None
        # A heartbeat vouches for the outcomes before it, so it must not be stored unless they are.
        await self._store(items, [at for at, item in enumerate(items) if not _is_heartbeat(item)])
        await self._store(items, [at for at, item in enumerate(items) if _is_heartbeat(item)])

    async def _store(self, items: list[Item], indexes: list[int]) -> None:
        """Store the items at these indexes. One that Kafka refuses for size is replaced by a refusal that names it."""
        refused = await self._produce(self._producer, items, indexes)
        if refused := await self._produce(self._unbatched, items, refused):
            _log.warning("Kafka refused records for their size: raise max.message.bytes", extra={"count": len(refused)})
        for at in refused:
            items[at] = _too_large(items[at])
        if await self._produce(self._unbatched, items, refused):
            raise NotStored("Kafka refuses even the smallest records: raise max.message.bytes on the native topics")

    async def _produce(self, producer: Producer, items: list[Item], indexes: list[int]) -> list[int]:
        """Return the indexes that Kafka refused for size."""
        if not indexes:
            return []
        done: Future[KafkaError | None] = Future()
        done.set_running_or_notify_cancel()
        answers, refused = itertools.count(1), []

        def delivered(at: int, error: KafkaError | None, _: object = None) -> None:
            if error is not None and is_too_large(error):
                refused.append(at)
                error = None
            if error is not None or next(answers) == len(indexes):
                with suppress(InvalidStateError):  # An earlier failure has been reported.
                    done.set_result(error)

        for at in indexes:
            topic, value = _message(items[at])
            try:
                producer.produce(self._kafka.topic(topic), value, _key(items[at]), on_delivery=partial(delivered, at))
            except KafkaException as failure:
                delivered(at, failure.args[0])
            except BufferError as full:
                raise NotStored(f"Kafka did not take the records: {full}") from None
        if (error := await asyncio.wrap_future(done)) is not None:
            raise NotStored(f"Kafka did not take the records: {error.str()}")
        return sorted(refused)

    def _note(self, error: KafkaError) -> None:
        if error.fatal():
            self._fatal = f"the Kafka producer has failed: {error.str()}"
        elif error.code() != KafkaError._ALL_BROKERS_DOWN:  # That follows the error that says why.
            self._cause = error.str()

    def _report(self) -> None:
        while not self._closing.is_set():
            self._producer.poll(0.1)
            self._unbatched.poll(0)

    def _watch(self) -> None:
        while not self._closing.is_set():
            trouble = self._check()
            if trouble and self._trouble in (None, "connecting to Kafka"):
                _log.warning("the HTTP intake cannot store records: %s", trouble)
            self._trouble = trouble
            self._closing.wait(_CHECK_EVERY_S)

    def _check(self) -> str | None:
        try:
            self._producer.list_topics(self._kafka.topic(FALLBACK_TOPIC), timeout=_CHECK_EVERY_S)
            if not self._has_topics:
                ensure_topics(connect(self._kafka), self._kafka, input_topics(self._kafka))
                self._has_topics = True
        except KafkaException as error:
            return f"cannot reach Kafka at {self._kafka.bootstrap}: {self._cause or error.args[0].str()}"
        except SidecarError as error:
            return str(error)
        return None


def _is_heartbeat(item: Item) -> bool:
    return isinstance(item, Arrival) and isinstance(item.record, Heartbeat)


def _too_large(item: Item) -> Refusal:
    """It has no original, but keeps the ids, so that the label it was for gets a gap."""
    detail = "Kafka refused it for its size: raise max.message.bytes on the native topics, and send it again."
    refusal = admission.refusal(item, Reason.TOO_LARGE, detail) if isinstance(item, Arrival) else item
    return replace(refusal, raw=b"", reason="too_large", detail=detail)


def _key(item: Item) -> str | None:
    """With the id that it joins by as its key, a record is read by the partition that joins it."""
    return item.decision_id or getattr(item.record, "case_id", None) if isinstance(item, Arrival) else None


def _message(item: Item) -> tuple[str, bytes]:
    kind, value = (
        (TYPE_NAMES[type(item.record)], item.raw) if isinstance(item, Arrival) else (item.record_type, wrap(item))
    )
    topic = TOPIC_OF_TYPE.get(kind or "", FALLBACK_TOPIC)
    return FALLBACK_TOPIC if topic == "control" else topic, value
