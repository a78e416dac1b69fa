"""The servers that a benchmark runs on, and how CPU time is counted."""

import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import redis

from benchmarks import workload
from sidecar.kafka.reading import fetch_offsets
from tests.live import Deployment
from tests.services import Kafka, Redis

PARTITIONS = 3


@dataclass
class Run:
    records: int
    cpu_s: float
    """Of the contender's process, and of Redis if it uses that."""
    broker_cpu_s: float
    wall_s: float
    more: dict[str, float] = field(default_factory=dict)

    @property
    def rate(self) -> float:
        return self.records / self.cpu_s


def cpu_s(*pids: int) -> float:
    return sum(times.user + times.system for pid in pids for times in [psutil.Process(pid).cpu_times()])


def peak_mb(pid: int) -> float:
    (line,) = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmHWM")]
    return int(line.split()[1]) / 1024


@dataclass
class Bench:
    folder: Path
    kafka: Kafka
    redis: Redis
    decisions: int

    @contextmanager
    def deployment(
        self, events: Iterable[workload.Event], settings: str = workload.SETTINGS, partitions: int = PARTITIONS
    ) -> Iterator[Deployment]:
        """Fresh input topics that hold `events`. Afterwards all is deleted."""
        prefix = f"bench-{uuid.uuid4().hex[:8]}"
        with Deployment(
            self.folder / prefix, settings, self.kafka.bootstrap, self.redis.url, prefix, partitions
        ) as live:
            live.create_inputs()
            for sent, topic, key, value in events:
                live.send(value, topic, sent, key=key)
            live.flush()
            yield live
        for future in live.admin.delete_topics(topics_of(live)).values():
            future.result()
        redis.Redis.from_url(self.redis.url, socket_timeout=120).flushall()

    def backlog(self, decisions: int | None = None) -> Iterator[workload.Event]:
        """The same records for every contender, dated yesterday, so that labels mature as the clock catches up."""
        start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
        yield workload.policy(start - timedelta(days=1))
        yield from workload.events(decisions or self.decisions, start)


def topics_of(live: Deployment) -> list[str]:
    return [name for name in live.admin.list_topics(timeout=30).topics if name.startswith(live.kafka.prefix)]


def until_quiet(live: Deployment, pids: tuple[int, int], quiet_s: float) -> tuple[float, float, float]:
    """Wait until no topic has grown for `quiet_s`. Return both processes' CPU and the time as of the last growth."""
    last, seen = None, (0.0, 0.0, time.monotonic())
    while time.monotonic() - seen[2] < quiet_s:
        time.sleep(0.5)
        found = live.admin.list_topics(timeout=30).topics
        places = [
            (name, partition) for name in topics_of(live) if name in found for partition in found[name].partitions
        ]
        if (ends := fetch_offsets(live.admin, places)) != last:
            last, seen = ends, (cpu_s(pids[0]), cpu_s(pids[1]), time.monotonic())
    return seen
