"""What the writer of an embedded folder knows of erasures: when a purge is due, and what must not be written."""

from collections.abc import Iterable
from datetime import timedelta

import msgspec

from sidecar.ledger.erasures import Erasures, without_original
from sidecar.ledger.heads import Head
from sidecar.rules import ticks
from sidecar.rules.ledger import JOURNAL, QUARANTINE, Output

_BYTES_PER_SECOND_OF_PAUSE = 5 << 20


class ErasedIds:
    def __init__(self, journal: Iterable[Head] = ()) -> None:
        self._erased = Erasures().including(journal)

    def note(self, outputs: list[Output]) -> bool:
        """Say whether they call for a purge: a new erasure, or a withdrawal that names only a case."""
        heads = [msgspec.json.decode(line, type=Head) for stream, _, line in outputs if stream == JOURNAL and line]
        before, self._erased = len(self._erased), self._erased.including(heads)
        return len(self._erased) > before or any(one.type == "withdrawal" and one.decision_id is None for one in heads)

    def left_of(self, outputs: list[Output]) -> list[Output]:
        """An original that holds an id erased earlier never reaches the file, so it needs no purge."""
        return list(map(self._left_of, outputs)) if self._erased else outputs

    def _left_of(self, output: Output) -> Output:
        stream, key, line = output
        if stream not in (QUARANTINE, JOURNAL) or line is None:
            return output
        left = self._erased.left_of(stream, msgspec.json.decode(line, type=Head), line)
        if left is None and stream == QUARANTINE:  # It may still close an entry that readers show.
            left = without_original(msgspec.json.decode(line))
        return (stream, key, left or line)


def next_purge_tick(tick: int, ledger_bytes: int) -> int:
    """A purge reads the whole ledger, so the next waits: a second, and longer for a large ledger."""
    return tick + ticks.span(timedelta(seconds=1 + ledger_bytes / _BYTES_PER_SECOND_OF_PAUSE))
