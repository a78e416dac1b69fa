"""Several engines in one process, scheduled at random, that pass messages and watermarks as live partitions do."""

import json
import random
from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict, deque

from sidecar.intake.native import parse_json
from sidecar.join.engine import Engine
from sidecar.join.routing import Partitioning, encode_message, encoded, key_of
from sidecar.join.store import NO_POSITION
from sidecar.ledger.lines import lines_of
from sidecar.rules import ticks
from sidecar.rules.ledger import STREAMS
from sidecar.rules.messages import Arrival
from sidecar.rules.records import ON_EVERY_PARTITION, Origin
from sidecar.runtime.live.chunks import Watermarks, decode_chunk, encode_chunks
from tests.ledgers import Ledger


class MemoryStore:
    def __init__(self):
        self.values, self.entries = {}, []

    def get(self, keys):
        return [self.values.get(key) for key in keys]

    def scan(self, after, before, limit):
        return self.entries[bisect_right(self.entries, after) : bisect_left(self.entries, before)][:limit]

    def save(self, changes, position=NO_POSITION):
        for key, value in changes.values.items():
            if value is None:
                del self.values[key]
            else:
                self.values[key] = value
        for entry in changes.unindex:
            assert self.entries.pop(bisect_left(self.entries, entry)) == entry
        for entry in changes.index:
            insort(self.entries, entry)


def arrivals(traffic):
    return [
        parse_json(json.dumps(record).encode(), Origin("events", 0 if "by" in record else -1, line), recorded, None)
        for line, (recorded, record) in enumerate(traffic, 1)
    ]


class Cluster:
    def __init__(self, rules, partitions=1, seed=0):
        self.rules, self.size, self.random = rules, partitions, random.Random(seed)
        self.partitioning = Partitioning(partitions)
        self.stores = [MemoryStore() for _ in range(partitions)]
        self.engines = [self._engine(partition, None) for partition in range(partitions)]
        self.streams = {stream: [] for stream in STREAMS}
        self.counts = Counter()
        self._links = defaultdict(deque)
        self._applied = {}
        self._received = defaultdict(Watermarks)
        self._sent = defaultdict(Watermarks)

    def in_order(self, items, end):
        """What `replay` does: one engine, which reads each record when the clock reaches it."""
        engine = self.engines[0]
        for item in items:
            while not (engine.advance(ticks.reached(item.recorded) - 1) and engine.receive(*encoded([item]))):
                self._commit(0)
        while not engine.advance(ticks.reached(end)):
            self._commit(0)
        while engine.is_sweeping:
            engine.sweep(1000)
            self._commit(0)
        self._commit(0)
        return self

    def at_random(self, items, end, chunk):
        """Each intake reads its own share at its own pace, in the order given. Engines restart as they go."""
        inputs = [deque() for _ in range(self.size)]
        for item in items:
            self.random.choice(inputs).append(item)
        while any(self._links.values()) or any(engine.tick < ticks.reached(end) for engine in self.engines):
            partition = self.random.randrange(self.size)
            waiting = inputs[partition]
            taken = [waiting.popleft() for _ in range(min(len(waiting), self.random.randint(0, chunk)))]
            read = ticks.reached(min(item.recorded for item in waiting)) - 2 if waiting else ticks.reached(end)
            self._step(partition, taken, read)
        while sum(self._step(partition, [], ticks.reached(end)) for partition in range(self.size)) < self.size:
            pass
        return self

    def _step(self, partition, taken, read):
        engine, senders = self.engines[partition], range(self.size)
        for sender in senders:
            link = self._links[sender, partition]
            for _ in range(self.random.randint(0, len(link))):
                chunk, done = decode_chunk(link[0]), self._applied.pop((sender, partition), 0)
                done += engine.receive(chunk.keys[done:], chunk.messages[done:])
                if done < len(chunk.messages):
                    self._applied[sender, partition] = done
                    break
                link.popleft()
                self._received[sender, partition] = chunk.watermarks
        received = [self._received[sender, partition] for sender in senders]
        arrived = engine.advance(min(watermarks.cases for watermarks in received), self.random.choice([3, 1000]))
        if arrived and engine.is_sweeping:
            engine.sweep(self.random.choice([1, 5]))
        watermarks = Watermarks(
            read, min(watermarks.input for watermarks in received), min(watermarks.decisions for watermarks in received)
        )
        if engine.has_backlog:
            watermarks = Watermarks(read, self._sent[partition].decisions, self._sent[partition].cases)
        outbox = self._commit(partition, restart=self.random.random() < 0.3)
        for item in taken:
            everywhere = isinstance(item, Arrival) and isinstance(item.record, ON_EVERY_PARTITION)
            for target in senders if everywhere else [self.partitioning.owner(key_of(item))]:
                outbox[target].append((key_of(item), encode_message(item)))
        for target in senders:
            if outbox[target] or watermarks != self._sent[partition]:
                self._links[partition, target] += encode_chunks(
                    partition, 0, 1, self._sent[partition], watermarks, outbox[target]
                )
        self._sent[partition] = watermarks
        return arrived and not engine.is_sweeping and not any(self._links.values())

    def _commit(self, partition, restart=False):
        batch = self.engines[partition].drain()
        self.stores[partition].save(batch.changes)
        self.counts.update(batch.counts)
        for stream, lines in lines_of(batch.outputs).items():
            self.streams[stream] += map(json.loads, lines.splitlines())
        if restart:
            self.engines[partition] = self._engine(partition, batch.progress)
        return batch.outbox

    def _engine(self, partition, progress):
        store = self.stores[partition]
        return Engine(
            self.rules, store, progress, partition=partition, partitioning=self.partitioning, cache_bytes=3000
        )

    def ledger(self):
        return Ledger.of(self.streams["labels"], self.streams["training"], self.streams["quarantine"])
