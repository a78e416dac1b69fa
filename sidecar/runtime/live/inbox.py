"""Chunks of the log on their way from the Faust agent to a partition's thread."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from sidecar.join.engine import Engine
from sidecar.runtime.live.checkpoint import Checkpoint
from sidecar.runtime.live.chunks import decode_chunk

_FULL_BYTES = 5 << 20
_BATCH_BYTES = 3 << 20
_REWIND_AFTER_S = 2.0
_STARVED_S = 5.0


@dataclass
class _Awaited:
    """Chunks that have been committed, and not yet applied."""

    sent: list[int]
    since_s: float
    below: int | None = None
    """An end of the log that was polled after they were committed."""

    def has_come(self, checkpoint: Checkpoint) -> bool:
        return all(sender.number >= sent for sender, sent in zip(checkpoint.senders, self.sent, strict=True))


class Inbox:
    """The consumer may repeat or skip around a rebalance. Chunks are numbered, so both are noticed."""

    def __init__(self, monotonic_s: Callable[[], float] = time.monotonic) -> None:
        self._monotonic_s = monotonic_s
        self._chunks: deque[tuple[int, bytes]] = deque()
        self._put = self._taken = 0  # Byte counts. Each has one writing thread, so neither needs a lock.
        self._rewound_s = self._fed_s = 0.0
        self.open = False
        self.rewind_to: int | None = None
        """Asks the consumer to go back to this offset."""
        self._awaited: _Awaited | None = None
        self._passed = -1
        """The offset of the last chunk that was applied or passed over since a rewind."""
        self.last_offset = 0
        self.has_backlog = False
        """Whether the last batch was as large as one may be."""

    @property
    def is_empty(self) -> bool:
        return not self._chunks

    @property
    def is_full(self) -> bool:
        return self.open and self._put - self._taken > _FULL_BYTES

    def put(self, offset: int, value: bytes) -> None:
        """While the partition is not running, chunks are dropped: it rewinds when it starts."""
        if self.open:
            self._put += len(value)
            self._chunks.append((offset, value))
            self._fed_s = self._monotonic_s()

    def rewind(self, checkpoint: Checkpoint) -> None:
        while self._chunks:
            self._drop()
        self._rewound_s, self._passed = self._monotonic_s(), -1
        self.open, self.rewind_to = True, checkpoint.log_offset

    def starved_s(self) -> float:
        """How long a chunk has been awaited while none came."""
        awaited = self._awaited
        if not (self.open and awaited and self.is_empty):
            return 0.0
        return self._monotonic_s() - max(awaited.since_s, self._fed_s)

    def expect(self, sent: list[int], checkpoint: Checkpoint, log_end: int) -> None:
        """Each sender has committed this many chunks. Rewind if the consumer is stuck, or has gone past one of them.

        A sender may send nothing more for days, so its next chunk cannot be relied on to show the hole.
        """
        now_s, awaited = self._monotonic_s(), self._awaited
        if awaited is None or awaited.has_come(checkpoint):
            awaited = _Awaited(sent, now_s)
            self._awaited = None if awaited.has_come(checkpoint) else awaited
        elif now_s - max(awaited.since_s, self._rewound_s) > _STARVED_S:
            awaited.below = awaited.below or log_end
            if self._passed >= awaited.below or self.starved_s() > _STARVED_S:
                awaited.below = None
                self.rewind(checkpoint)

    def apply(self, engine: Engine, checkpoint: Checkpoint) -> bool:
        """Apply a batch of chunks, each once and in its sender's order. Say whether they held any messages."""
        start, busy = self._taken, False
        while self._chunks and self._taken - start < _BATCH_BYTES:
            offset, value = self._chunks[0]
            chunk = decode_chunk(value)
            sender = checkpoint.senders[chunk.sender]
            if chunk.number > sender.number + 1 and self._monotonic_s() - self._rewound_s > _REWIND_AFTER_S:
                self.rewind(checkpoint)
                break
            if chunk.number == sender.number + 1:
                if chunk.version > checkpoint.version:  # The sender has newer rules, which the poller will read.
                    break
                busy |= bool(chunk.messages)
                sender.part += engine.receive(chunk.keys[sender.part :], chunk.messages[sender.part :])
                if sender.part < len(chunk.messages):
                    break
                sender.number, sender.part, sender.offset = chunk.number, 0, offset + 1
                sender.watermarks = sender.watermarks.raised_to(chunk.watermarks)
                self.last_offset = max(self.last_offset, offset + 1)
            self._passed = offset
            self._drop()
        self.has_backlog = self._taken - start >= _BATCH_BYTES or (busy and self.is_full)
        return busy

    def _drop(self) -> None:
        self._taken += len(self._chunks.popleft()[1])
