"""Starts workers on a backlog, and counts what they spend and write until they have caught up."""

import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from benchmarks.bench import Bench, Run, cpu_s, peak_mb
from sidecar.kafka.topics import input_topics
from tests.live import Deployment, Worker
from tests.services import Kafka


class Written:
    """The bytes in the broker's segments of the topics with these prefixes, even in segments that it has deleted."""

    def __init__(self, kafka: Kafka, *prefixes: str) -> None:
        self._folder, self._prefixes = Path(str(kafka.properties["log.dirs"])), prefixes
        self._sizes: dict[Path, int] = {}

    def by_topic(self) -> Counter[str]:
        for file in [file for prefix in self._prefixes for file in self._folder.glob(f"{prefix}*/*.log")]:
            with suppress(FileNotFoundError):
                self._sizes[file] = max(self._sizes.get(file, 0), file.stat().st_size)
        total: Counter[str] = Counter()
        for file, size in self._sizes.items():
            total[file.parent.name.rpartition("-")[0]] += size
        return total


def drain(bench: Bench, live: Deployment, workers: int = 1, program: tuple[str, ...] = ("-m", "sidecar")) -> Run:
    """From when the workers have started until their clocks have caught up. They are left running."""
    goal, written = time.time(), Written(bench.kafka, live.kafka.prefix)
    with ThreadPoolExecutor() as pool:
        running = list(pool.map(Worker.start, [live.new_worker(program) for _ in range(workers)]))
    skipped, pids = _records(running), [bench.redis.pid, bench.kafka.pid, *(one.pid for one in running)]
    before, started = [cpu_s(pid) for pid in pids], time.monotonic()
    await_clock(live, running, goal, meanwhile=written.by_topic)
    store, broker, *ours = (cpu_s(pid) - was for pid, was in zip(pids, before, strict=True))
    inputs = {topic.name for topic in input_topics(live.kafka)}
    sizes = {topic.rpartition(".")[2]: size for topic, size in written.by_topic().items() if topic not in inputs}
    more = {"store_cpu_s": store, "worker_peak_mb": max(peak_mb(one.pid) for one in running)}
    more |= {"busiest_worker_cpu_s": max(ours), "kafka_bytes": sum(sizes.values())}
    more |= {f"{topic}_bytes": size for topic, size in sizes.items()}
    return Run(_records(running) - skipped, sum(ours) + store, broker, time.monotonic() - started, more)


def await_clock(
    live: Deployment, workers: list[Worker], goal: float = 0, meanwhile: Callable[[], object] = lambda: None
) -> None:
    """Wait until every partition has committed, with its clock at the Unix time `goal` or later."""
    while (
        sum(one.metric("provenance_partitions_owned") for one in workers) < live.kafka.partitions
        or min(one.metric("provenance_clock_timestamp_seconds") for one in workers) < goal
    ):
        assert all(one.running for one in workers), [one.log.read_text() for one in workers]
        meanwhile()
        time.sleep(0.5)


def _records(workers: list[Worker]) -> int:
    return int(sum(one.metric("provenance_records_total") for one in workers))
