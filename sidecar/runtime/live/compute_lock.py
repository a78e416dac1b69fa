"""Lets the partitions of a worker compute one at a time."""

import threading
from contextlib import ExitStack

_LOCK = threading.Lock()
_PATIENCE_S = 1.0


def compute_lock() -> ExitStack:
    """Wait for the others to finish computing. Close the result to let the next one start.

    Only one thread runs Python anyway, and without turns they swap at every value that is compressed. Nothing relies
    on a turn for safety, so a partition that a server holds up is not waited for.
    """
    turn = ExitStack()
    if _LOCK.acquire(timeout=_PATIENCE_S):
        turn.callback(_LOCK.release)
    return turn
