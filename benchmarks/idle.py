"""What a worker costs while no record comes."""

import time
import uuid
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import psutil
from confluent_kafka import TopicPartition

from benchmarks import workload
from benchmarks.bench import cpu_s, peak_mb, topics_of
from benchmarks.draining import Written
from sidecar.kafka.reading import fetch_offsets, new_consumer
from tests.live import Deployment
from tests.services import Kafka, Redis, wait_for

_SETTLE_S = 45
"""The clock slows down for 40 s after the last record."""
_INTERNAL = ("__transaction_state", "__consumer_offsets")


def idle(
    folder: Path, kafka: Kafka, redis: Redis, partitions: int, seconds: float = 40, decisions: int = 5000
) -> dict[str, object]:
    """One worker joins some decisions, so that its checkpoints are of a ledger in use, and is then left alone.

    The bytes are the growth of the broker's segment files, with Kafka's own topics for transactions and offsets. So
    nothing else may use the broker meanwhile. The lag is that of the ledger's clock, as a command reads it.
    """
    prefix = f"idle-{uuid.uuid4().hex[:8]}"
    with Deployment(folder / prefix, workload.SETTINGS, kafka.bootstrap, redis.url, prefix, partitions) as live:
        started = time.monotonic()
        worker = live.start_worker()
        wait_for(lambda: worker.get("/readyz")[0] == 200, 300, "the worker to be ready")
        start_s = time.monotonic() - started
        for _, topic, key, value in workload.ballast(decisions, datetime.now(UTC)):
            live.send(value, topic, key=key)
        live.catch_up(300)
        time.sleep(_SETTLE_S)

        written, lags = Written(kafka, prefix, *_INTERNAL), []
        sizes, used, started = written.by_topic(), [cpu_s(worker.pid, redis.pid), cpu_s(kafka.pid)], time.monotonic()
        while (took_s := time.monotonic() - started) < seconds:
            lags.append(time.time() - live.clock().timestamp())
            time.sleep(0.5)
        grown = written.by_topic() - sizes
        by_topic = {topic.removeprefix(f"{prefix}."): size / took_s * 86_400 / 1e9 for topic, size in grown.items()}
        result = {
            "cores": (cpu_s(worker.pid, redis.pid) - used[0]) / took_s,
            "broker_cores": (cpu_s(kafka.pid) - used[1]) / took_s,
            "gb_per_day": sum(by_topic.values()),
            "gb_per_day_by_topic": by_topic,
            "threads": psutil.Process(worker.pid).num_threads(),
            "peak_mb": peak_mb(worker.pid),
            "worst_lag_s": max(lags),
            "start_s": start_s,
            "first_revision_ms": _first_revision_ms(live),
        }
    for future in live.admin.delete_topics(topics_of(live)).values():
        future.result()
    return result


def _first_revision_ms(live: Deployment, count: int = 10) -> float:
    """The longest that any of a few decisions, which end the quiet, takes to reach a consumer of the labels."""
    labels = [(live.kafka.topic("labels"), partition) for partition in range(live.kafka.partitions)]
    with closing(new_consumer(live.kafka, "latency", enable_partition_eof=False)) as consumer:
        consumer.assign([TopicPartition(*tp, end) for tp, end in fetch_offsets(live.admin, labels).items()])
        consumer.poll(1)
        sent = time.monotonic()
        for number in range(count):
            decision = {"type": "decision", "path": "ballast", "decision_id": number, "selected": "general"}
            live.send(decision | {"event_time": datetime.now(UTC).isoformat()}, key=str(number))
        live.flush()
        for _ in range(count):
            assert consumer.poll(60), "a label never came"
        return 1000 * (time.monotonic() - sent)
