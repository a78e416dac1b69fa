"""A bounded buffer, and the thread that empties it. Every record ends up counted as sent or as dropped.

The outages that stand in for dropped outcomes take no room in the buffer, and are stored before anything in it is sent.
"""

import os
import random
import threading
import time
import weakref
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from multiprocessing.util import Finalize
from typing import Any

from sidecar.client import log
from sidecar.client.encoding import decode
from sidecar.client.losses import Losses
from sidecar.client.transports import EncodedRecord, TooLarge, Transport

_BATCH_BYTES = 1 << 20
_BATCH_RECORDS = 2000
_LINGER_S = 0.05
_LONGEST_PAUSE_S = 2.0
_NEEDS_AN_OUTAGE = ("outcome", "outage")
"""The types of record that an outage must stand in for when they are dropped."""


class ClientError(Exception):
    """A strict client could not take or deliver a record."""


@dataclass(frozen=True)
class Stats:
    """This process's records so far. Each is in one of `sent`, `buffered` and `dropped`."""

    sent: int
    buffered: int
    dropped: int
    quarantined: int
    """Those of `sent` that the HTTP intake said it cannot use."""


class Outbox:
    def __init__(self, transport: Transport, losses: Losses, max_bytes: int, timeout: float) -> None:
        self._transport, self._losses, self._max_bytes, self._timeout = transport, losses, max_bytes, timeout
        self._closed = False
        """It takes no more records, and every one that it took has been counted as sent or dropped."""
        self._stopped = False
        """After closing, it has also stopped trying to send outages."""
        self._reset()
        _outboxes.add(self)

    def _reset(self) -> None:
        self._lock = threading.RLock()  # Never held during I/O.
        self._progress = threading.Condition(self._lock)
        self._filled, self._hurry = threading.Event(), threading.Event()
        self._entries: deque[EncodedRecord] = deque()
        """A record stays here until it is known to be stored."""
        self._batch_records = _BATCH_RECORDS
        self._bytes = self._taken = self._sent = self._dropped = self._quarantined = 0
        self._log = log.SummaryLog()
        self._at_exit: Finalize[None] | None = None
        self.last_trouble = ""

    def after_fork(self) -> None:
        """What was buffered is the parent's to send. The losses stay, so that the child does not vouch for them."""
        self._transport.disown()
        self._reset()

    def put(self, record: EncodedRecord, wait: bool) -> None:
        data = record.data
        with self._lock:
            if wait:
                self._progress.wait_for(lambda: self._closed or self._has_room(data), self._timeout)
            if self._closed:
                raise ClientError("the client is closed")
            if not self._has_room(data):
                raise ClientError("the buffer is full")
            self._start()
            self._entries.append(record)
            self._bytes += len(data)
            self._taken += 1
            if len(self._entries) == 1:
                self._filled.set()

    def drop(self, record: Mapping[str, Any], cause: object) -> None:
        with self._lock:
            self._dropped += 1
            self._log.note(f"dropped {record['type']}: {cause}")
            if record["type"] in _NEEDS_AN_OUTAGE:
                self._losses.note(record)
                if self._stopped:
                    self._log.note_unsent(self._losses.undeclared())
            self._wake()
        if self._stopped:  # The sending thread, which usually writes the log, has ended.
            self._log.write()

    def declare_lost(self, outcome: Mapping[str, Any]) -> None:
        with self._lock:
            self._losses.note(outcome)
            self._wake()

    def flush(self, timeout: float) -> bool:
        with self._lock:
            goal, deadline = self._taken, time.monotonic() + timeout
            self._hurry.set()
            emptied = self._progress.wait_for(lambda: self._taken - len(self._entries) >= goal, timeout)
            return emptied and self._wait_for_outages(deadline - time.monotonic())

    def close(self) -> None:
        if self._closed:
            return self._log.write(now=True)
        self.flush(self._timeout)
        with self._lock:
            self._closed = True
            if left := len(self._entries):
                self._log.note(f"dropped at close, not known to be stored: {self.last_trouble or 'no answer'}", left)
                self._dropped += left
                for kind, data, _ in self._entries:
                    if kind in _NEEDS_AN_OUTAGE:
                        self._losses.note(decode(data))
                self._remove(left)
            if not self._wait_for_outages(self._timeout):
                self._log.note_unsent(self._losses.undeclared())
            self._stopped = True
            self._filled.set()
            self._hurry.set()
        if self._at_exit:
            self._at_exit.cancel()
        self._log.write(now=True)

    def stats(self) -> Stats:
        with self._lock:
            return Stats(self._sent, len(self._entries), self._dropped, self._quarantined)

    def _has_room(self, data: bytes) -> bool:
        return self._bytes + len(data) <= self._max_bytes

    def _wait_for_outages(self, timeout: float) -> bool:
        mark = self._losses.mark()
        if not self._losses.is_declared(mark):
            self._wake()
            self._hurry.set()
        return self._progress.wait_for(lambda: self._losses.is_declared(mark), 0 if self._stopped else timeout)

    def _wake(self) -> None:
        if not self._stopped:
            with suppress(RuntimeError):
                self._start()
            self._filled.set()

    def _start(self) -> None:
        if self._at_exit is None:
            threading.Thread(target=self._run, name="sidecar-client", daemon=True).start()
            # Unlike `atexit`, this also runs when a child of `multiprocessing` ends.
            self._at_exit = Finalize(None, self.close, exitpriority=0)

    def _run(self) -> None:
        pause = _LINGER_S
        while not self._stopped:
            self._filled.wait(log.EVERY_S)
            self._hurry.wait(pause * random.uniform(0.5, 1))
            self._filled.clear()
            self._hurry.clear()
            try:
                while not self._stopped and self._send_next():
                    self._log.write()
                pause = _LINGER_S
            except Exception as error:  # Whatever it is, the records are kept and tried again.
                pause = min(2 * pause, _LONGEST_PAUSE_S)
                with self._lock:
                    self.last_trouble = str(error) or type(error).__name__
                    self._log.note(f"could not send, and will try again: {self.last_trouble}")
                self._filled.set()
            self._log.write()
        self._transport.disconnect()

    def _send_next(self) -> bool:
        """Send the outages that are due, then one batch. Return False if there was nothing to send."""
        with self._lock:  # Taken together, so that the outages cover every drop that came before any of the batch.
            batch = self._next_batch()
            outages, clipped = self._losses.outages_before(batch), self._losses.clipped(batch)
        if outages:
            self._declare(outages)
        if batch and not self._closed:
            self._send(batch, clipped)
        return bool(batch or outages)

    def _next_batch(self) -> list[EncodedRecord]:
        batch: list[EncodedRecord] = []
        size = 0
        for entry in islice(self._entries, self._batch_records):
            size += len(entry.data)
            if batch and (size > _BATCH_BYTES or _must_wait(entry.kind, batch[-1].kind)):
                break
            batch.append(entry)
        return batch

    def _declare(self, outages: list[EncodedRecord]) -> None:
        causes = [cause for outage in outages for cause in self._transport.send([outage])]
        with self._lock:
            self._losses.acknowledge()
            self._log.note("sent an outage: send the lost outcomes again, then run `sidecar vouch`", len(outages))
            for cause in causes:
                self._log.note(f"outage quarantined as {cause}")
            self._progress.notify_all()

    def _send(self, batch: list[EncodedRecord], clipped: list[EncodedRecord]) -> None:
        try:
            if len(batch) == 1:  # It cannot be halved, and clipping may have made two of it.
                causes = [cause for entry in clipped for cause in self._transport.send([entry])]
            else:
                causes = self._transport.send(clipped)
        except TooLarge as error:
            return self._shrink(batch, error)
        with self._lock:
            if not self._closed:  # Otherwise `close` has already counted them as dropped.
                self._sent += len(batch)
                self._quarantined += min(len(causes), len(batch))
                for cause in causes:
                    self._log.note(f"quarantined as {cause}")
                self._remove(len(batch))
                self.last_trouble = ""
            if len(batch) == self._batch_records:  # Grow it slowly, since the limit may still be there.
                self._batch_records = min(_BATCH_RECORDS, len(batch) + len(batch) // 4 + 1)

    def _shrink(self, batch: list[EncodedRecord], error: TooLarge) -> None:
        """Halve the batch until it passes, or until the one record that cannot is found and dropped."""
        with self._lock:
            self._batch_records = len(batch) // 2 or _BATCH_RECORDS
            if len(batch) == 1 and not self._closed:
                kind, data, _ = batch[0]
                record = decode(data) if kind in _NEEDS_AN_OUTAGE else {"type": kind}
                self.drop(record, f"it is too large: {error}")
                self._remove(1)

    def _remove(self, count: int) -> None:
        for _ in range(count):
            self._bytes -= len(self._entries.popleft().data)
        self._progress.notify_all()


def _must_wait(kind: str, previous: str) -> bool:
    """Whether a record may be sent only once the one before it is stored. The records of one batch have no order.

    A heartbeat vouches for the outcomes before it, and mends an outage only if it is recorded after it.
    """
    return kind != previous and (kind in ("heartbeat", "outage") or previous == "outage")


_outboxes: "weakref.WeakSet[Outbox]" = weakref.WeakSet()


def _after_fork() -> None:
    for outbox in _outboxes:
        outbox.after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
