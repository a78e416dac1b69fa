"""Reads the sample as `replay` would, and notes what it covers."""

import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice
from pathlib import Path
from statistics import fmean

import msgspec

from sidecar.intake.file_counts import FileCounts
from sidecar.intake.forwarded import native_json
from sidecar.kafka.topics import TOPIC_OF_TYPE
from sidecar.operate.size.recording import Recording
from sidecar.rules.messages import Arrival, Item
from sidecar.rules.records import TYPE_NAMES, Action, Decision, Outcome, Recommendation
from sidecar.runtime.replay.ordering import Sorter, timed
from sidecar.settings import Settings

INPUT_TOPICS = tuple(TOPIC_OF_TYPE[TYPE_NAMES[kind]] for kind in (Recommendation, Decision, Action, Outcome))
_BLOCK = 50
_LENGTH = struct.Struct(">I")
_decode = msgspec.msgpack.Decoder(list[Item]).decode


class Sample:
    """The records in order of recorded time. Unlike the files, which may be pipes, it can be gone through again."""

    def __init__(self, settings: Settings, files: Sequence[tuple[Path, str | None]], scratch: Path) -> None:
        self._file, counts, sorter = scratch / "sample", FileCounts(), Sorter(scratch)
        self._from_own_topics: set[str | int] = set()
        started = time.process_time()
        for file, name in files:
            items = (item for items in counts.read(settings, file, name, int) for item in items)
            sorter.extend(timed(self._noting_source(items) if name and settings.inputs[name].topic else items))
        self.reading_cpu_s = time.process_time() - started
        ordered = sorter.finish()
        with self._file.open("wb") as stream:
            while block := list(islice(ordered, _BLOCK)):
                data = msgspec.msgpack.encode(block)
                stream.write(_LENGTH.pack(len(data)) + data)
        self.unread = list(counts.lines())
        self._end_s = sorter.last.timestamp() if sorter.last else 0
        self.records = 0
        """How many grow in number with the decisions. Policies, heartbeats and orders do not."""
        self.outcomes = Counter[tuple[str, str]]()
        """By path and target."""
        self._starts = defaultdict[str, list[float]](list)
        """For each path, the Unix times at which its recommendations and decisions were recorded."""

    def _noting_source(self, items: Iterator[Item]) -> Iterator[Item]:
        for item in items:
            self._from_own_topics.add(item.origin.source)
            yield item

    def __iter__(self) -> Iterator[Item]:
        with self._file.open("rb") as stream:
            while head := stream.read(_LENGTH.size):
                yield from _decode(stream.read(*_LENGTH.unpack(head)))

    def survey(self, recording: Recording) -> None:
        """Count the records, and record those that would be on the sidecar's input topics."""
        for item in self:
            if not isinstance(item, Arrival):
                self.records += 1
            elif (topic := _input_topic(item)) is not None:
                self.records += 1
                if isinstance(record := item.record, Outcome):
                    self.outcomes[item.path, record.target] += 1
                elif not isinstance(record, Action):
                    self._starts[item.path].append(item.recorded.timestamp())
                if item.origin.source not in self._from_own_topics:
                    key = item.decision_id or getattr(record, "case_id", None) or ""
                    is_native = item.raw.startswith(b"{") and not item.raw.startswith(b'{"type":"message"')
                    recording.add_messages([(topic, key.encode(), item.raw if is_native else native_json(item))])

    def share_covered(self, path: str, window: timedelta) -> float:
        """How much of a decision's window has passed when the sample ends, on average."""
        length_s = max(window.total_seconds(), 1e-6)
        return fmean(min(1, (self._end_s - start_s) / length_s) for start_s in self._starts[path] or [self._end_s])


def _input_topic(arrival: Arrival) -> str | None:
    is_of_a_decision = isinstance(arrival.record, Recommendation | Decision | Action | Outcome)
    return TOPIC_OF_TYPE[TYPE_NAMES[type(arrival.record)]] if is_of_a_decision else None
