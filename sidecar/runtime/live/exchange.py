"""One partition's side of the exchange of chunks and watermarks. It works on the checkpoint, and does no I/O."""

from collections.abc import Iterable, Mapping
from operator import itemgetter

from sidecar.join.engine import Engine
from sidecar.rules.messages import EncodedMessage
from sidecar.runtime.live.board import Announcement, View
from sidecar.runtime.live.checkpoint import Checkpoint
from sidecar.runtime.live.chunks import Watermarks, encode_chunks


class Exchange:
    def __init__(self, ledger_id: str, partition: int, checkpoint: Checkpoint) -> None:
        self._ledger_id, self._partition, self._at = ledger_id, partition, checkpoint

    @property
    def awaits_own_chunks(self) -> bool:
        """If so, it must read no more input, or later records would overtake those in the log."""
        return self._at.senders[self._partition].number < self._at.sent[self._partition]

    def apply_own(self, engine: Engine, routed: dict[int, list[EncodedMessage]]) -> None:
        """Apply the records that it has read for itself. Those that do not fit in the batch are left to be sent."""
        if own := routed.get(self._partition):
            own.sort(key=itemgetter(0))
            keys, messages = zip(*own, strict=True)
            del own[: engine.receive(keys, messages)]

    def hear(self, view: View) -> list[int]:
        """Take the watermarks of each sender whose chunks have all been applied, and whose rules are known.

        Return how many chunks each sender is known to have sent to this partition.
        """
        at, own = self._at, self._partition
        sent = [0] * len(at.senders)
        sent[own] = at.sent[own]
        for announcement, log_ends in view.posts:
            sender, number = at.senders[announcement.partition], announcement.chunks_sent[own]
            sent[announcement.partition] = max(sent[announcement.partition], number)
            if sender.number >= number and announcement.version <= at.version:
                sender.watermarks = sender.watermarks.raised_to(announcement.watermarks, view.settled)
                sender.offset = max(sender.offset, log_ends[own])
        return sent

    @property
    def clock(self) -> int:
        return min(sender.watermarks.cases for sender in self._at.senders)

    def watermarks(self, read: int, has_backlog: bool) -> Watermarks:
        """Its own, given that its inputs have been forwarded up to the tick `read`."""
        at = self._at
        if has_backlog:  # Its decisions and cases have not yet passed on all that it has received.
            return Watermarks(read, at.watermarks.decisions, at.watermarks.cases)
        return Watermarks(
            input=read,
            decisions=min(sender.watermarks.input for sender in at.senders),
            cases=min(sender.watermarks.decisions for sender in at.senders),
        )

    def pack(
        self, watermarks: Watermarks, *outboxes: Mapping[int, Iterable[EncodedMessage]]
    ) -> list[tuple[int, bytes]]:
        """The chunks of a batch, each with its receiver. A partition for which there is no message gets none."""
        at, chunks = self._at, []
        for receiver in sorted({receiver for outbox in outboxes for receiver in outbox}):
            if messages := [message for outbox in outboxes for message in outbox.get(receiver, ())]:
                sent = at.sent[receiver]
                values = encode_chunks(self._partition, sent, at.version, at.watermarks, watermarks, messages)
                chunks += [(receiver, value) for value in values]
                at.sent[receiver] += len(values)
        at.watermarks = watermarks
        return chunks

    def announcement(self, *, has_backlog: bool, log_end: int, is_busy: bool, is_behind: bool) -> Announcement:
        """Call it after `pack`, and commit it with those chunks."""
        at = self._at
        return Announcement(
            ledger_id=self._ledger_id,
            partition=self._partition,
            version=at.version,
            watermarks=at.watermarks,
            chunks_sent=tuple(at.sent),
            chunks_applied=tuple(sender.number for sender in at.senders),
            has_backlog=has_backlog,
            log_end=log_end,
            is_busy=is_busy,
            is_behind=is_behind,
        )
