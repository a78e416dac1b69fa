"""Sends the traffic as its time comes, and counts what Kafka acknowledges."""

import heapq
import itertools
import threading
import time
from datetime import UTC, datetime, timedelta

from tests.traffic import Traffic

_OF_SOURCES = ("outcome", "heartbeat", "outage")


def key_of(record):
    """Copies and conflicts follow their originals, so that which came first is never a tie between partitions."""
    return str(record.get("decision_id") or record.get("case_id") or record["type"])


class Producer(threading.Thread):
    def __init__(self, deployment, acknowledged, seed, unit, cases_per_s):
        super().__init__(daemon=True)
        self._deployment, self._unit, self._cases_per_s = deployment, unit, cases_per_s
        self._traffic = Traffic(seed, unit)
        self._due, self._order = [], itertools.count()
        self.enough, self.finished = threading.Event(), threading.Event()
        self._acknowledged, self.errors = acknowledged, []

    def backlog(self, days, cases):
        """A burst of traffic for each of the last days, with the timestamps of then. Return the outcomes unsent."""
        now, records = datetime.now(UTC).replace(microsecond=0), []
        for day in range(days, 0, -1):
            self._traffic.cases += 1  # No case of this burst is a neighbour of one in the last.
            records += self._traffic.generate(cases // days, 15, now - timedelta(days=day))
        for recorded, record in records:
            if record["type"] not in _OF_SOURCES:
                self._send(record, recorded)
        self._deployment.flush()
        return [item for item in records if item[1]["type"] in _OF_SOURCES]

    def run(self):
        self._traffic.cases += 1
        next_case = next_beat = datetime.now(UTC).replace(microsecond=0)
        while self._due or not self.enough.is_set():
            now = datetime.now(UTC)
            while next_case < now and not self.enough.is_set():
                next_case += timedelta(seconds=1 / self._cases_per_s)
                for recorded, record in self._traffic.case(next_case):
                    heapq.heappush(self._due, (recorded, next(self._order), record))
            while self._due and self._due[0][0] <= now:
                self._send(heapq.heappop(self._due)[2])
            if now > next_beat:
                next_beat = self._beat(now)
            self._deployment.producer.poll(0)
            time.sleep(0.02)
        time.sleep(self._unit.total_seconds() * 15)  # Past the end of every window.
        for record in self._traffic.plain_heartbeats(datetime.now(UTC)):
            self._send(record)
        self._deployment.flush()
        self.finished.set()

    def _beat(self, now):
        for recorded, record in self._traffic.heartbeats(now):
            if not self.enough.is_set():
                heapq.heappush(self._due, (recorded, next(self._order), record))
        return now + 2 * self._unit

    def _send(self, record, recorded=None):
        self._deployment.send(record, recorded=recorded, key=key_of(record), on_delivery=self._delivered)

    def _delivered(self, error, message):
        if error:
            self.errors.append(error)
        else:
            self._acknowledged.add(message.value())
