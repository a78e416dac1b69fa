"""One input partition: what has been fetched of it, and the time up to which it has been read.

Two things move that watermark. A poll shows that the partition ended at some offset at some time, so it has been
read up to that time once the offset is forwarded. And if the broker stamps the messages, it has been read up to just
before the next one's timestamp. A producer's timestamp shows nothing, since a later message may carry an earlier one.
"""

import time
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME

from sidecar.kafka.input_problems import InputProblem
from sidecar.rules import ticks
from sidecar.runtime.live.checkpoint import InputPosition

_TICKS_PER_MS = ticks.PER_SECOND // 1000
_PATIENCE_S = 1.0
"""How long the other inputs wait for one that is behind and gives nothing."""
_STALLED_S = 10.0
"""After this long, that is reported as a problem."""
_AHEAD_RECORDS = 20_000
_KEPT = 100
"""How many polled ends, and batches that are ahead of the clock, are kept apart."""


class _End(NamedTuple):
    tick: int
    offset: int


class _Forwarded(NamedTuple):
    latest_tick: int
    records: int


class InputPartition:
    def __init__(self, position: InputPosition, monotonic_s: Callable[[], float] = time.monotonic) -> None:
        self.position = position
        self.messages: list[Any] = []
        self.times_ms: list[int] = []
        self.bytes = 0
        self.fetched = position.offset or 0
        """The next offset to fetch. Transaction markers take offsets too, so it may be past the last record."""
        self.located = position.offset is not None
        """Until it is, it starts from whatever Kafka still has. After, a missing offset is a loss."""
        self.end = 0
        self.assigned = False
        self.fault: InputProblem | None = None
        """What is known to keep it from being read."""
        self.loss_reason: str | None = None
        """From when an operator accepts a loss until its outages are declared: the operator's reason."""
        self._monotonic_s = monotonic_s
        self._ends: deque[_End] = deque()
        self._ahead: deque[_Forwarded] = deque()
        self._ahead_records = 0
        self._waiting_since_s: float | None = None
        self._at_stable_end = False
        self._has_leader = True

    @property
    def lag(self) -> int:
        return max(0, self.end - self.next_offset)

    @property
    def next_offset(self) -> int:
        return int(self.messages[0].offset()) if self.messages else self.fetched

    @property
    def has_backlog(self) -> bool:
        return (self.lag > 1000 or self.bytes > 512 << 10) and not self.problem

    @property
    def is_lost(self) -> bool:
        return self.fault is not None and self.fault.is_loss

    @property
    def problem(self) -> InputProblem | None:
        if self.fault is InputProblem.EXPIRED and self.messages:  # Where the loss starts is not yet committed.
            return None
        if self.fault or self._waited_s() < _STALLED_S:
            return self.fault
        is_open = self._at_stable_end and self._has_leader
        return InputProblem.OPEN_TRANSACTION if is_open else InputProblem.NO_ANSWER

    def note_end(self, tick: int, end: int | None) -> None:
        """At `tick`, the partition ended at `end`. None means that its leader did not answer."""
        self._has_leader = end is not None
        if end is not None:
            self.end = end
            if len(self._ends) > _KEPT:
                self._ends.pop()
            self._ends.append(_End(tick, end))

    def add(self, message: Any, now_ms: int) -> None:
        if (offset := message.offset()) >= self.fetched and not self.is_lost:
            stamp_ms = message.timestamp()[1]
            self.messages.append(message)
            self.times_ms.append(stamp_ms if stamp_ms >= 0 else now_ms)
            self.bytes += len(message)
            self.fetched, self.located, self._at_stable_end = offset + 1, True, False
            self._waiting_since_s = None
            if self.fault is InputProblem.FORBIDDEN:
                self.fault = None

    def reach_stable_end(self, offset: int) -> None:
        """The consumer has everything committed. An open transaction keeps that short of the polled end."""
        if not self.is_lost:
            self.fetched, self.located, self._at_stable_end = max(self.fetched, offset), True, True
            if self.fault is InputProblem.FORBIDDEN:
                self.fault = None

    def discard(self) -> None:
        """Drop what has been fetched and not forwarded."""
        self.fetched = self.next_offset
        self.messages, self.times_ms, self.bytes = [], [], 0
        self._ends.clear()

    def resume_after_loss(self, reason: str) -> None:
        """Start from whatever Kafka still has. The position stays as it is until the outages are declared."""
        self.discard()
        self.fetched, self.located, self.fault, self.loss_reason = 0, False, None, reason

    def update_watermark(self, polled_tick: int) -> None:
        """Never past the last poll, which may not have seen a partition added since."""
        position, ends = self.position, self._ends
        if self.loss_reason is not None or self.fault in (InputProblem.REPLACED, InputProblem.COMPACTED):
            return
        if self.located:
            position.offset = self.next_offset
        while ends and ends[0].offset <= (position.offset or 0) and not self.is_lost:
            position.read = max(position.read, ends.popleft().tick)
        if (stamp_ms := self.broker_stamp_ms()) is not None:
            position.read = max(position.read, min(_TICKS_PER_MS * stamp_ms - 1, polled_tick))
        if self.messages or (self.fetched >= self.end and self._has_leader):
            self._waiting_since_s = None
        elif self._waiting_since_s is None:
            self._waiting_since_s = self._monotonic_s()

    def broker_stamp_ms(self) -> int | None:
        """When the next message reached Kafka, if the broker stamped it."""
        if self.messages and self.messages[0].timestamp()[0] == TIMESTAMP_LOG_APPEND_TIME:
            return min(self.times_ms)
        return None

    def horizon_ms(self, now_ms: int) -> int:
        """How far other inputs may go without overtaking this one. One that gives nothing is soon not waited for."""
        if self.fault or self.fetched >= self.end:
            return now_ms
        if self.times_ms:
            return max(self.times_ms)
        read_ms = self.position.read // _TICKS_PER_MS
        return now_ms if now_ms - read_ms < 5000 or self._waited_s() > _PATIENCE_S else read_ms

    def is_too_far_ahead(self, clock: int) -> bool:
        """Records that are read ahead of the clock pile up in the state. The input that holds the clock never is."""
        while self._ahead and self._ahead[0].latest_tick <= clock:
            self._ahead_records -= self._ahead.popleft().records
        return self._ahead_records > _AHEAD_RECORDS and self.position.read > clock

    def forwarded(self, count: int, now_ms: int) -> None:
        if count:
            latest = max(_TICKS_PER_MS * min(max(self.times_ms[:count]), now_ms) + 1, self.position.read)
            merged = self._ahead.pop().records if len(self._ahead) > 100 * _KEPT else 0
            self._ahead.append(_Forwarded(latest, merged + count))
            self._ahead_records += count
            self.bytes -= sum(map(len, self.messages[:count]))
            del self.messages[:count], self.times_ms[:count]

    def _waited_s(self) -> float:
        return 0.0 if self._waiting_since_s is None else self._monotonic_s() - self._waiting_since_s
