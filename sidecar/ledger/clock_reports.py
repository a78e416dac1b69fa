"""The clock topic: each partition says how far its part of the ledger is complete, and what holds it back.

The workers read it too, for the watermarks of the partitions that have sent them no chunk.
"""

from datetime import datetime

import msgspec
from msgspec import Struct

from sidecar.errors import require_format
from sidecar.join.loads import Load
from sidecar.kafka.input_problems import InputProblem
from sidecar.kafka.reading import TopicReader
from sidecar.rules.loads import LoadCounts
from sidecar.settings.kafka import KafkaSettings

FORMAT = 1


class InputReport(Struct):
    topic: str
    partition: int
    read_up_to: datetime | None
    lag: int
    problem: InputProblem | None = None
    topic_id: str | None = None
    offset: int | None = None


class ClockReport(Struct):
    partition: int
    partitions: int
    clock: datetime | None
    written_time: datetime
    rules: str
    inputs: list[InputReport]
    log_lag: int
    open_decisions: int
    unrevised_decisions: int = 0
    """How many decisions have not yet been revised after a change of rules."""
    clock_offset_s: float | None = None
    """How far the worker's clock is ahead of the broker's. It is set only when the offset stops the worker."""
    chunks_sent: list[int] = []
    chunks_applied: list[int] = []
    """How many chunks this partition has sent to each partition, and how many it has applied from each."""
    is_sweeping: bool = False
    """A change of rules or holds has yet to reach every decision."""
    loads: list[Load] = []
    """The latest loads whose commits this partition has read."""
    load_counts: list[LoadCounts] = []
    watermarks: tuple[int, int, int] | None = None
    """Its input, decisions and cases watermarks. They hold for a partition that has applied the `chunks_sent` to it."""
    ledger_id: str = ""
    version: int = 0
    """The number, in the meta topic, of the rules that it applies."""
    has_backlog: bool = False
    """It has yet to pass on some of what follows from the `chunks_applied`."""
    log_end: int = 0
    """An offset that its partition of the log had reached before this was written."""
    is_busy: bool = False
    """It has had work since its last report, so every partition should report often."""
    is_behind: bool = False
    """That work was a backlog, a load or a sweep, which go only as fast as the clock."""
    format: int = FORMAT


def read_reports(reader: TopicReader, kafka: KafkaSettings) -> list[ClockReport]:
    """The last report of each partition that has written one.

    Where a cluster compacts only once a week, the topic is long. So its end is read first, and more only if need be.
    """
    topic, length = kafka.topic("clock"), 1000
    while True:
        last = {message.key(): message.value() for message in reader.read(topic, last=length)}
        reports = [_decode(topic, value) for value in last.values() if value]
        if (reports and len(reports) >= reports[0].partitions) or length >= reader.ends[0]:
            return sorted(reports, key=lambda report: report.partition)
        length *= 30


def _decode(topic: str, value: bytes) -> ClockReport:
    fields = msgspec.json.decode(value)
    require_format(f"topic {topic}", fields.get("format"), FORMAT)
    return msgspec.convert(fields, ClockReport)


def ledger_clock(reports: list[ClockReport]) -> datetime | None:
    """The earliest clock of any partition, or None until every partition has reported one.

    If the ledger's topics are read after the reports, they hold every revision recorded up to this time.
    """
    clocks = [report.clock for report in reports if report.clock]
    return min(clocks) if reports and len(clocks) == reports[0].partitions else None
