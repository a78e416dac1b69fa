"""The desk as endless traffic on the native input topics."""

import heapq
import itertools
from datetime import UTC, datetime, timedelta
from random import Random
from threading import Event
from typing import NamedTuple

from confluent_kafka import KafkaError, Message, Producer

from sidecar.demo import desk
from sidecar.demo.desk import Desk, Record
from sidecar.demo.settings import PATH, TARGET
from sidecar.errors import SidecarError
from sidecar.kafka.connection import client_config
from sidecar.kafka.reading import LIBRDKAFKA
from sidecar.kafka.topics import TOPIC_OF_TYPE, connect, ensure_topics, input_topics
from sidecar.rules.ledger import to_json
from sidecar.settings import Settings

TICKETS_A_SECOND = 5
_HEARTBEAT = timedelta(seconds=5)
_PAUSE_S, _FLUSH_S = 0.05, 5


class _Scheduled(NamedTuple):
    due: datetime
    order: int
    """Breaks ties, so that records that are due together go out in the order in which they were planned."""
    record: Record


class Traffic:
    """The desk's records, each handed out when its time has come."""

    def __init__(
        self, settings: Settings, start: datetime, *, names_version: bool = True, biased: bool = False
    ) -> None:
        path = settings.paths.get(PATH)
        if path is None or TARGET not in path.targets:
            raise SidecarError(f"the desk needs paths.{PATH}.targets.{TARGET}: start from `sidecar demo --settings`")
        self._random = Random(start.timestamp())
        self._desk = Desk(self._random, path.targets[TARGET].window, biased=biased)
        self._names_version = names_version
        self._ids = (f"T-{start.timestamp() * 1000:.0f}-{n}" for n in itertools.count(1))  # A restart reuses none.
        self._next_ticket = self._next_heartbeat = self._vouched = start
        self._order = itertools.count()
        self._queue: list[_Scheduled] = []
        self._plan(desk.SECOND_POLICY.record(start))

    def due(self, now: datetime) -> list[Record]:
        while self._next_ticket <= now:
            ticket = self._desk.open(next(self._ids), self._next_ticket)
            self._plan(
                *self._desk.handle(
                    ticket, desk.SECOND_POLICY, names_version=self._names_version, reviewed_from=ticket.opened
                )
            )
            self._next_ticket += timedelta(seconds=self._random.expovariate(TICKETS_A_SECOND))
        if self._next_heartbeat <= now:
            # The heartbeat vouches for the time since the last, so a stall of this process leaves no hole.
            self._plan(desk.heartbeat(now, since=self._vouched if self._vouched < now else None))
            self._vouched, self._next_heartbeat = now, now + _HEARTBEAT
        records = []
        while self._queue and self._queue[0].due <= now:
            records.append(heapq.heappop(self._queue).record)
        return records

    def _plan(self, *records: Record) -> None:
        for record in records:
            heapq.heappush(self._queue, _Scheduled(record["event_time"], next(self._order), record))


def produce(settings: Settings, stop: Event, *, names_version: bool = True, biased: bool = False) -> int:
    """Produce until `stop` is set. Return how many records Kafka took."""
    kafka = settings.kafka
    traffic = Traffic(settings, datetime.now(UTC), names_version=names_version, biased=biased)
    ensure_topics(connect(kafka), kafka, input_topics(kafka))
    producer = Producer({**client_config(kafka), "enable.idempotence": True, "logger": LIBRDKAFKA})
    delivered = 0

    def check(error: KafkaError | None, message: Message) -> None:
        nonlocal delivered
        if error:
            raise SidecarError(f"Kafka did not take a record for {message.topic()}: {error.str()}")
        delivered += 1

    while not stop.wait(_PAUSE_S):
        for record in traffic.due(datetime.now(UTC)):
            topic = kafka.topic(TOPIC_OF_TYPE[record["type"]])
            producer.produce(topic, to_json(record), record.get("decision_id"), on_delivery=check)
        producer.poll(0)
    producer.flush(_FLUSH_S)
    return delivered
