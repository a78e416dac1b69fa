"""Chunks of the log on their way from the Faust agent to a partition's thread."""

import time
from collections import deque

from sidecar.join.engine import Engine
from sidecar.runtime.live.checkpoint import Checkpoint
from sidecar.runtime.live.chunks import decode_chunk

_FULL_BYTES = 3 << 20
_BATCH_BYTES = 1 << 20
_REWIND_AFTER_S = 2.0
_STARVED_S = 5.0


class Inbox:
    """The consumer may repeat or skip around a rebalance. Chunks are numbered, so both are noticed."""

    def __init__(self) -> None:
        self._chunks: deque[tuple[int, bytes]] = deque()
        self._put = self._taken = 0  # Byte counts. Each has one writing thread, so neither needs a lock.
        self._rewound = 0.0
        self.open = False
        self.rewind_to: int | None = None
        """Asks the consumer to go back to this offset."""
        self._expected: float | None = None
        self.last_offset = 0
        self.has_backlog = False
        """Whether the last batch was as large as one may be."""

    @property
    def is_full(self) -> bool:
        return self.open and self._put - self._taken > _FULL_BYTES

    def put(self, offset: int, value: bytes) -> None:
        """While the partition is not running, chunks are dropped: it rewinds when it starts."""
        if self.open:
            self._put += len(value)
            self._chunks.append((offset, value))
            self._expected = self._expected and time.monotonic()  # The consumer is alive, so start the wait again.

    def rewind(self, checkpoint: Checkpoint) -> None:
        while self._chunks:
            self._drop()
        self._rewound = time.monotonic()
        self.open, self.rewind_to = True, checkpoint.log_offset

    def expect(self) -> None:
        """The partition has sent itself a chunk. If none then comes, the consumer has skipped it, or is stuck."""
        self._expected = self._expected or time.monotonic()

    def starved_s(self) -> float:
        since = self._expected
        return time.monotonic() - since if self.open and since else 0.0

    def rewind_if_starved(self, checkpoint: Checkpoint) -> None:
        if min(self.starved_s(), time.monotonic() - self._rewound) > _STARVED_S:
            self.rewind(checkpoint)

    def apply(self, engine: Engine, checkpoint: Checkpoint) -> bool:
        """Apply a batch of chunks, each once and in its sender's order. Say whether they held any messages."""
        start, busy = self._taken, False
        while self._chunks and self._taken - start < _BATCH_BYTES:
            offset, value = self._chunks[0]
            chunk = decode_chunk(value)
            sender = checkpoint.senders[chunk.sender]
            if chunk.number > sender.number + 1 and time.monotonic() - self._rewound > _REWIND_AFTER_S:
                self.rewind(checkpoint)
                break
            if chunk.number == sender.number + 1:
                if chunk.version > checkpoint.version:  # The sender has newer rules, which the poller will read.
                    break
                busy |= bool(chunk.messages)
                sender.part += engine.receive(chunk.keys[sender.part :], chunk.messages[sender.part :])
                self._expected = None
                if sender.part < len(chunk.messages):
                    break
                sender.number, sender.part, sender.offset, sender.watermarks = (
                    chunk.number,
                    0,
                    offset + 1,
                    chunk.watermarks,
                )
                self.last_offset = max(self.last_offset, offset + 1)
            self._drop()
        self.has_backlog = self._taken - start >= _BATCH_BYTES or (busy and self.is_full)
        return busy

    def _drop(self) -> None:
        self._taken += len(self._chunks.popleft()[1])
