"""Sums up a client's troubles, so that a bad hour is a few lines in the log and no call waits for a log handler."""

import logging
import threading
import time
from collections import Counter

from sidecar.client.transports import EncodedRecord

EVERY_S = 10
_CAUSES_KEPT = 20
_log = logging.getLogger("sidecar.client")


class SummaryLog:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._counts = Counter[str]()
        self._unsent: list[EncodedRecord] = []
        self._written_at = -float("inf")

    def note(self, what: str, count: int = 1) -> None:
        """Count a line for the next summary. Past `_CAUSES_KEPT` different lines, a new one is cut short."""
        with self._lock:
            known = what in self._counts or len(self._counts) < _CAUSES_KEPT
            self._counts[what if known else f"{what.split()[0]} ... (other causes)"] += count

    def note_unsent(self, outages: list[EncodedRecord]) -> None:
        """`outages` lists every outage that is still unsent, so it replaces the earlier list."""
        self._unsent = outages

    def write(self, now: bool = False) -> None:
        with self._lock:
            if not (self._counts or self._unsent) or (not now and time.monotonic() - self._written_at < EVERY_S):
                return
            counts, self._counts, self._written_at = self._counts, Counter(), time.monotonic()
            unsent, self._unsent = self._unsent, []
        for what, count in counts.items():
            _log.warning("%d x %s", count, what)
        for outage in unsent:
            text = outage.data.decode()
            _log.error("closed with an outage unsent: post it, or lost outcomes may read as silence: %s", text)
