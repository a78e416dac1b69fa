"""The answer of `sidecar size`, as `--json` prints it."""

from msgspec import Struct

from sidecar.operate.size.topics import TopicSize
from sidecar.operate.size.workers import Workers


class PathSize(Struct):
    path: str
    sample_decisions: int
    decisions_per_s: float
    open_decisions: int
    redis_bytes: int
    kvrocks_bytes: int
    """After a compaction."""
    grows: bool
    """Its decisions are kept for ever, so these figures are as of the horizon."""


class Caveat(Struct):
    code: str
    text: str


class Plan(Struct):
    rate: float
    days: int
    """The horizon: what grows for ever is given as of this many days."""
    sample_records: int
    sample_decisions: int
    paths: list[PathSize]
    redis_ram_bytes: int
    kvrocks_disk_bytes: int
    """With room for a compaction."""
    kvrocks_ram_bytes: int
    topics: list[TopicSize]
    kafka_bytes_per_day: int
    kafka_retained_bytes: int
    """Like every figure for Kafka, it is for one replica."""
    compute: Workers
    caveats: list[Caveat]
