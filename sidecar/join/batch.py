"""A batch: the work that an engine does between two commits, and the bound on its size."""

from typing import NamedTuple

from msgspec import Struct

from sidecar.join.state import State
from sidecar.join.store import Changes
from sidecar.rules import ticks
from sidecar.rules.context import Context, Counts
from sidecar.rules.coverage import Span
from sidecar.rules.ledger import Output
from sidecar.rules.loads import LoadCounts
from sidecar.rules.messages import EncodedMessage

_BATCH_BYTES = 8 << 20
"""A batch takes no more input past this size, and stops all work at twice this size.

The second half is left for deadlines and internal messages, so that steady input cannot keep the clock from moving.
"""
BYTES_PER_MESSAGE = 300
"""An estimate of the memory that a message takes apart from the records in it."""


class BacklogRange(NamedTuple):
    """Which pages of the backlog exist."""

    first_page: int = 0
    pages: int = 0


class Progress(Struct):
    """The part of an engine's state that belongs to no entity. Store it together with the changes."""

    tick: int = ticks.BEGINNING
    entries: int = 0
    levels: list[tuple[tuple[str, ...], float]] = []
    decided: dict[str, Span] = {}
    sweep: bytes | None = None
    """While a change of rules or holds is being applied: the last index entry that the sweep has passed."""
    backlog: BacklogRange = BacklogRange()
    largest_bytes: int = 0
    sweeps_again: bool = False
    """Holds or a policy changed during the sweep, so another follows it."""
    load_counts: list[LoadCounts] = []

    @property
    def unrevised(self) -> int:
        """How many decisions were last derived under earlier rules."""
        return int(sum(count for key, count in self.levels if key[0] == "unrevised"))


class Batch(Struct):
    """Everything that followed from the work since the last batch. It must take effect whole or not at all."""

    outputs: list[Output]
    outbox: dict[int, list[EncodedMessage]]
    """The messages for other partitions, by partition."""
    changes: Changes
    counts: Counts
    progress: Progress


class BatchSize:
    """Adds up the messages, outputs and decoded state of the current batch."""

    def __init__(self, state: State, context: Context) -> None:
        self._state, self._context = state, context
        self.message_bytes = 0
        """The size of the messages that this batch has received, or has encoded to be sent later."""

    def is_full(self, for_input: bool = False) -> bool:
        context = self._context
        messages = self.message_bytes + context.assigned_bytes + BYTES_PER_MESSAGE * len(context.messages)
        limit = _BATCH_BYTES if for_input else 2 * _BATCH_BYTES
        return messages + context.output_bytes + self._state.decoded_bytes > limit
