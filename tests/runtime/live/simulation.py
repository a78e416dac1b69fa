"""The exchange of chunks and watermarks over a model of Kafka, with a join that only passes each record on twice.

A seed chooses every step: who computes, which write of a transaction lands next, how far each consumer has read, and
when a worker dies, a consumer skips, or the rules change. The checks are assertions where the harm would be done.
"""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import msgspec

from sidecar.runtime.live.board import Board
from sidecar.runtime.live.checkpoint import decode_checkpoint
from sidecar.runtime.live.chunks import decode_chunk
from sidecar.runtime.live.exchange import Exchange
from sidecar.runtime.live.inbox import Inbox

HOPS = 3
LEDGER = "ledger"


@dataclass
class Transaction:
    unwritten: list
    state: bytes
    checkpoint: bytes
    status: str = "open"


class Topic(list):
    """One partition, as pairs of a transaction and a value."""

    first = 0

    def stable_end(self, start):
        return next((at for at in range(start, len(self)) if self[at][0].status == "open"), len(self))

    def read(self, start, most):
        end = min(self.stable_end(start), start + most)
        return end, [(at, self[at][1]) for at in range(start, end) if self[at][0].status == "committed"]


@dataclass
class State:
    taken: int = 0
    """How many of its input records it has forwarded."""
    clock: int = 0
    backlog: list[tuple[int, int]] = field(default_factory=list)
    applied: list[tuple[int, int]] = field(default_factory=list)
    """A message is the tick of its record, and the number of its hop."""


class Partition:
    def __init__(self, world, number):
        self.world, self.number, self.random = world, number, world.random
        self.input, self.log = [], Topic()
        self.stored = Transaction([], msgspec.msgpack.encode(State()), None, "committed")
        self.transaction, self.speed = None, 1
        self.restart()

    def restart(self):
        """Taking the transactional id aborts what the former owner left open."""
        world = self.world
        if self.transaction:
            self.transaction.status, self.transaction = "aborted", None
        self.is_dead = False
        self.state = msgspec.msgpack.decode(self.stored.state, type=State)
        self.at = decode_checkpoint(self.stored.checkpoint, world.size)
        self.exchange, self.inbox = Exchange(LEDGER, self.number, self.at), Inbox(lambda: world.tick / 20)
        self.inbox.rewind(self.at)
        self.board, self.board_offset = Board(LEDGER, world.size), world.clock_topic.stable_end(0)
        self.poll()

    def poll(self):
        self.polled, self.log_end, self.at.version = self.world.tick, len(self.log), self.world.version

    def consume_log(self):
        if self.inbox.rewind_to is not None:
            self.log_offset, self.inbox.rewind_to = self.inbox.rewind_to, None
        if self.log_offset < self.log.first:
            self.log_offset = self.log.stable_end(0)
        self.log_offset, chunks = self.log.read(self.log_offset, self.random.randint(1, 6))
        for offset, value in chunks:
            if self.world.has_faults and self.random.random() < 0.02:
                self.world.seen["skips"] += 1
            else:
                self.inbox.put(offset, value)

    def consume_clock(self):
        self.board_offset, announcements = self.world.clock_topic.read(self.board_offset, self.random.randint(1, 30))
        for _, announcement in announcements:
            self.board.post(announcement)

    def receive(self, _keys, messages):
        count = 0 if self.state.backlog else min(len(messages), self.random.randint(1, 4))
        for message in messages[:count]:
            self._apply(*msgspec.msgpack.decode(message))
        return count

    def _apply(self, tick, hop):
        assert tick > self.state.clock, f"the clock of partition {self.number} overtook a record"
        self.state.applied.append((tick, hop))
        if hop + 1 < HOPS and (receiver := self.random.randrange(self.world.size)) == self.number:
            self.state.backlog.append((tick, hop + 1))
        elif hop + 1 < HOPS:
            self.outbox[receiver].append(_message(tick, hop + 1))

    def work(self):
        """One step of `PartitionTask`, or of the transaction that it is waiting for."""
        if self.transaction:
            return self._write()
        state, routed, self.outbox = self.state, defaultdict(list), defaultdict(list)
        for tick in self.input[state.taken :][: 0 if self.exchange.awaits_own_chunks else self.random.randint(0, 3)]:
            routed[self.random.randrange(self.world.size)].append(_message(tick, 0))
            state.taken += 1
        self.exchange.apply_own(self, routed)
        self.world.seen["own records through the log"] += len(routed[self.number])
        read = min([self.polled, *(tick - 1 for tick in self.input[state.taken :])])
        if state.backlog and self.random.random() < 0.3:
            self._apply(*state.backlog.pop(0))
        self.inbox.apply(self, self.at)
        view = self.board.view()
        self.inbox.expect(self.exchange.hear(view), self.at, self.log_end)
        self.world.seen["shortcuts"] += any(post.announcement.watermarks.cases < view.settled for post in view.posts)
        if not state.backlog:
            state.clock = max(state.clock, self.exchange.clock)
        chunks = self.exchange.pack(self.exchange.watermarks(read, bool(state.backlog)), routed, self.outbox)
        writes = [(self.world.partitions[receiver].log, chunk) for receiver, chunk in chunks]
        if self.random.random() < 0.7:
            said = self.exchange.announcement(
                has_backlog=bool(state.backlog), log_end=self.log_end, is_busy=False, is_behind=False
            )
            writes.insert(self.random.randint(0, len(writes)), (self.world.clock_topic, said))
        self.transaction = Transaction(writes, msgspec.msgpack.encode(state), msgspec.msgpack.encode(self.at))

    def _write(self):
        if self.transaction.unwritten:
            topic, value = self.transaction.unwritten.pop(0)
            topic.append((self.transaction, value))
        else:
            self.transaction.status, self.stored, self.transaction = "committed", self.transaction, None

    def trim(self):
        at = decode_checkpoint(self.stored.checkpoint, self.world.size)
        for transaction, value in self.log[self.log.first : at.log_offset]:
            if transaction.status != "aborted":
                chunk = decode_chunk(value)
                assert chunk.number <= at.senders[chunk.sender].number, "a chunk was deleted before it was applied"
        self.log.first = at.log_offset


def _message(tick, hop):
    return b"", msgspec.msgpack.encode((tick, hop))


class World:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.size, self.tick, self.version = self.random.randint(2, 5), 1, 1
        self.clock_topic, self.seen, self.has_faults = Topic(), Counter(), True
        self.partitions = [Partition(self, number) for number in range(self.size)]

    def run(self, steps):
        """Records come in spells, and the partitions change speed. Then all is mended, and the clock must catch up."""
        for step in range(steps):
            if step % 300 == 0:
                rate = self.random.choice([0, 0.003, 0.01, 0.05])
                for partition in self.partitions:
                    partition.speed = self.random.choice([0.2, 1, 1, 3])
            self._step(rate)
        self.has_faults, end = False, self.tick
        for partition in self.partitions:
            partition.speed = 1
        while not all(one.state.clock >= end and one.log.first == len(one.log) for one in self.partitions):
            assert self.tick < end + 30_000, "the clock or the trimming of the log has stopped"
            self._step(0)
        applied = [message for one in self.partitions for message in one.state.applied]
        assert sorted(applied) == sorted((t, hop) for one in self.partitions for t in one.input for hop in range(HOPS))
        return self.seen + Counter(records=len(applied) // HOPS)

    def _step(self, rate):
        self.tick += 1
        chance = self.random.random
        (one,) = self.random.choices(self.partitions, [one.speed for one in self.partitions])
        if chance() < rate:
            self.random.choice(self.partitions).input.append(self.tick)
        if self.has_faults and chance() < 0.001:
            self.version += 1
        if one.is_dead:
            return one.restart() if chance() < 0.1 else None
        if self.has_faults and chance() < 0.003:
            one.is_dead = True
            self.seen["transactions left open"] += bool(one.transaction)
            return None
        jobs = [(one.poll, 0.2), (one.consume_log, 0.4), (one.consume_clock, 0.4), (one.trim, 0.05), (one.work, 0.9)]
        for job, share in jobs:
            if chance() < share:
                job()
