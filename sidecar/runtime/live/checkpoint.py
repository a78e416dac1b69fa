"""Where a partition has got to. It is the last record of each transaction in the changelog."""

import msgspec
from msgspec import Struct, field

from sidecar.errors import require_format
from sidecar.join.engine import Progress
from sidecar.join.store import FORMAT
from sidecar.rules.ticks import BEGINNING
from sidecar.runtime.live.chunks import Watermarks

KEY = b"\0checkpoint"


class Sender(Struct, array_like=True):
    """What has been applied of one partition's chunks."""

    number: int = 0
    part: int = 0
    """Messages of the next chunk, when a batch filled up in the middle of it."""
    offset: int = 0
    """Its next chunk is at or after this offset of the log."""
    marks: Watermarks = Watermarks()


class InputPosition(Struct, array_like=True):
    topic: str
    partition: int
    offset: int | None
    """The next to forward, or None to start at the beginning."""
    read: int = BEGINNING
    topic_id: str | None = None
    """Of the topic that the offset is in. None if the broker, or the release that stored this, gave none."""


class Checkpoint(Struct):
    senders: list[Sender]
    sent: list[int]
    """How many chunks have gone to each partition."""
    marks: Watermarks = Watermarks()
    version: int = 0
    inputs: list[InputPosition] = []
    progress: Progress = field(default_factory=Progress)
    format: int = FORMAT

    @property
    def log_offset(self) -> int:
        """Everything in the log before this has been applied."""
        return min(sender.offset for sender in self.senders)


def decode_checkpoint(value: bytes | None, partitions: int) -> Checkpoint:
    if value is None:
        return Checkpoint([Sender() for _ in range(partitions)], [0] * partitions)
    fields = msgspec.msgpack.decode(value)
    require_format("the changelog", fields.get("format"), FORMAT)
    return msgspec.convert(fields, Checkpoint)
