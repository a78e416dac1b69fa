"""Where a partition has got to. It is the last record of each transaction in the changelog."""

import msgspec
from msgspec import Struct, field

from sidecar.errors import require_format
from sidecar.join.batch import Progress
from sidecar.join.loads import Load
from sidecar.join.store import FORMAT
from sidecar.rules.ticks import BEGINNING
from sidecar.runtime.live.chunks import Watermarks

KEY = b"\0checkpoint"


class SenderPosition(Struct, array_like=True):
    """How far the chunks that one other partition has sent to this one have been applied."""

    number: int = 0
    """That of the last chunk that was applied whole."""
    part: int = 0
    """How many messages of the next chunk were applied before a batch filled up."""
    offset: int = 0
    """Its next chunk is at or after this offset of the log."""
    watermarks: Watermarks = Watermarks()


class InputPosition(Struct, array_like=True):
    topic: str
    partition: int
    offset: int | None
    """The next to forward, or None to start at the beginning."""
    read: int = BEGINNING
    """Its watermark: every record that reached Kafka up to this tick has been forwarded."""
    topic_id: str | None = None
    """Of the topic that the offset is in. None if the broker, or the release that stored this, gave none."""


class Checkpoint(Struct):
    senders: list[SenderPosition]
    sent: list[int]
    """How many chunks have gone to each partition."""
    watermarks: Watermarks = field(default=Watermarks(), name="marks")
    """Its own, as of this batch."""
    version: int = 0
    """The number, in the meta topic, of the rules that it applies."""
    inputs: list[InputPosition] = []
    progress: Progress = field(default_factory=Progress)
    loads: list[Load] = []
    """Those whose commits it has read. That is partition 0, which reads the control topic."""
    format: int = FORMAT

    @property
    def log_offset(self) -> int:
        """Everything in the log before this has been applied."""
        return min(sender.offset for sender in self.senders)


def decode_checkpoint(value: bytes | None, partitions: int) -> Checkpoint:
    if value is None:
        return Checkpoint([SenderPosition() for _ in range(partitions)], [0] * partitions)
    fields = msgspec.msgpack.decode(value)
    require_format("the changelog", fields.get("format"), FORMAT)
    return msgspec.convert(fields, Checkpoint)
