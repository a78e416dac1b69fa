"""Lets the partitions of a worker compute one at a time."""

import threading
from contextlib import ExitStack

_LOCK = threading.Lock()
_PATIENCE_S = 1.0


def compute_lock() -> ExitStack:
    """Wait for the others to finish computing. Close the result to let the next one start.

    Only one thread runs Python at a time anyway, and without this lock they swap at every value that is compressed.
    It is there for speed and not for safety, so a partition stops waiting for one that a server is holding up.
    """
    lock = ExitStack()
    if _LOCK.acquire(timeout=_PATIENCE_S):
        lock.callback(_LOCK.release)
    return lock
