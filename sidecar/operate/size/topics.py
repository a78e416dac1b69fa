"""What the recorded messages take on Kafka's disks, for one replica.

How well messages compress depends on how many share a batch, and so on the rate and the number of partitions.
"""

import struct
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

import cramjam
import msgspec
from msgspec import Struct

from sidecar.kafka.producing import compression_config
from sidecar.kafka.requirements import DAY_MS
from sidecar.kafka.topics import input_topics, own_topics
from sidecar.operate.size.recording import Recording
from sidecar.operate.size.sample import INPUT_TOPICS
from sidecar.operate.size.simulation import BATCH_S, Simulation
from sidecar.rules.entities import names_in
from sidecar.rules.ledger import LABELS, QUARANTINE, TRAINING
from sidecar.runtime.live import checkpoint
from sidecar.runtime.live.pace import pace
from sidecar.settings import Settings

DAY_S = 86_400
_COMMIT_S = 2 * BATCH_S
"""From one transaction of a busy partition to the next: records gather, and the commit takes about as long again."""
_BATCH_HEADER_BYTES, _COMMIT_MARKER_BYTES = 61, 78
_LARGEST_BATCH_BYTES = 1_000_000
_SEGMENT_BYTES = 1 << 30
"""These four are Kafka's own: its format, and the defaults of its producer and its broker."""
_MEASURED_BYTES = 16 << 20
_RECORD_HEADER = struct.Struct(">HBBHHB")
"""It stands for the lengths, time and offset of a record, which Kafka writes as integers of variable length."""


class TopicSize(Struct):
    topic: str
    messages_per_decision: float
    bytes_per_day: int
    retained_bytes: int
    grows: bool
    """It is kept for ever, so `retained_bytes` is as of the horizon."""


class Topics:
    def __init__(self, settings: Settings, recording: Recording, scale: float, partitions: int) -> None:
        """`scale` is how many times a second the whole sample would be sent."""
        self._settings, self._recording, self._scale, self._partitions = settings, recording, scale, partitions
        kafka = settings.kafka
        self._configs = {one.name: one.preferred | one.config for one in (*input_topics(kafka), *own_topics(kafka))}
        level = compression_config(kafka)["compression.level"]
        self._compress: Callable[[bytes], Any] = {
            "zstd": partial(cramjam.zstd.compress, level=int(level)),
            "lz4": cramjam.lz4.compress_block,
            "gzip": cramjam.gzip.compress,
            "snappy": cramjam.snappy.compress_raw,
            "none": bytes,
        }[kafka.compression]  # type: ignore[assignment]

    def sizes(self, simulation: Simulation, decisions: int, compacted_bytes: float, days: int) -> Iterator[TopicSize]:
        """`compacted_bytes` is the changelog's size with one message for each key."""
        trim_after = self._settings.archive.trim_after
        for name in (*INPUT_TOPICS, "log", "changelog", LABELS, TRAINING, QUARANTINE):
            messages, keys = self._recording.count(name)
            daily = self._bytes_per_s(name, messages * self._scale) * DAY_S if messages else 0
            config, grows = self._configs[self._settings.kafka.topic(name)], False
            open_segments = self._partitions * int(config.get("segment.bytes", _SEGMENT_BYTES))
            if name in INPUT_TOPICS:
                retained = daily * int(config["retention.ms"]) / DAY_MS
            elif name == "log":
                retained = min(daily, open_segments)
            elif name == "changelog":
                daily += self._checkpoint_bytes_per_s(simulation) * DAY_S
                # Kafka compacts a topic once half of it is new, or its oldest new message is a week old.
                uncompacted = min(compacted_bytes, daily * int(config["max.compaction.lag.ms"]) / DAY_MS)
                retained = compacted_bytes + uncompacted + min(daily, open_segments)
            elif name == TRAINING or trim_after is None:
                retained, grows = daily * days * (keys / messages if name == TRAINING and messages else 1), True
            else:
                retained = daily * trim_after.total_seconds() / DAY_S + min(daily, open_segments)
            yield TopicSize(name, round(messages / decisions, 2), round(daily), round(retained), grows and daily > 0)

    def _bytes_per_s(self, topic: str, messages_per_s: float) -> float:
        """A partition writes one batch to each topic in each transaction, and one to every partition of the log."""
        batches_per_s = self._partitions * (self._partitions if topic == "log" else 1) / _COMMIT_S
        batch_size = max(1, round(messages_per_s / batches_per_s))
        overhead = _BATCH_HEADER_BYTES + (0 if topic in INPUT_TOPICS else _COMMIT_MARKER_BYTES)
        messages, count, plain, written = self._recording.messages(topic), 0, 0, 0
        while plain < _MEASURED_BYTES and (batch := _batch(islice(messages, batch_size))):
            if len(batch) < batch_size and count and sum(map(len, batch)) < _LARGEST_BATCH_BYTES:
                break  # The last batch is short only because the sample ends.
            count, plain = count + len(batch), plain + sum(map(len, batch))
            written += overhead + self._compressed_bytes(b"".join(batch))
        return messages_per_s * written / count

    def _compressed_bytes(self, batch: bytes) -> int:
        return min(len(batch), len(self._compress(batch)))

    def _checkpoint_bytes_per_s(self, simulation: Simulation) -> float:
        """Each transaction also writes a checkpoint, however few its records, and any feed that has changed."""
        at = checkpoint.decode_checkpoint(None, self._partitions)
        at.progress = simulation.progress
        busy_per_s = 2 * self._recording.count("log")[0] * self._scale / self._partitions  # To forward, and to apply.
        commits_per_s = min(1 / _COMMIT_S, busy_per_s + 1 / pace(self._partitions, quiet_s=0).moved_s)
        written = commits_per_s * self._compressed_bytes(msgspec.msgpack.encode(at))
        for key, value in simulation.feeds.items():
            # Every partition stores each report of a source, and then applies it when the clock gets there.
            reports = simulation.counts["source_outcomes", *names_in(key), "joined"]
            written += min(commits_per_s, 2 * reports * self._scale) * self._compressed_bytes(value)
        return written * self._partitions


def _batch(messages: Iterator[tuple[bytes, bytes | None]]) -> list[bytes]:
    """As many of the messages as fit in a batch, framed as Kafka's records."""
    records, size = [], 0
    for number, (key, value) in enumerate(messages):
        value = value or b""
        head = _RECORD_HEADER.pack(len(value) & 0xFFFF, 0, number % 100, number & 0xFFFF, len(key) & 0xFFFF, 0)
        records.append(head + key + value)
        if (size := size + len(records[-1])) >= _LARGEST_BATCH_BYTES:
            break
    return records
