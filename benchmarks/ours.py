"""Measures `sidecar run` and `sidecar replay`."""

import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec
import redis
from confluent_kafka import OFFSET_END, TopicPartition

from benchmarks import workload
from benchmarks.bench import PARTITIONS, Bench, Run
from benchmarks.draining import drain
from sidecar.kafka.reading import new_consumer
from tests.ledgers import fingerprint
from tests.live import Deployment


def throughput(
    bench: Bench, sample: dict[str, Any], program: tuple[str, ...] = ("-m", "sidecar"), *, other_keys: bool = False
) -> Run:
    """The first run leaves in `sample` what the later ones, and the other contenders, are checked against.

    With `other_keys`, the producer chooses other partitions than the ledger does, as one written in Java would.
    """
    client = redis.Redis.from_url(bench.redis.url)
    events = ((sent, topic, key[::-1] if other_keys else key, value) for sent, topic, key, value in bench.backlog())
    with bench.deployment(events) as live:
        empty = client.info("memory")["used_memory"]
        run = drain(bench, live, program=program)
        live.workers[0].stop()
        run.more["state_bytes_per_decision"] = (client.info("memory")["used_memory"] - empty) / bench.decisions
        labels = dict(last_labels(live, "labels"))
        run.more["revisions"] = sum(label["revision"] for label in labels.values())
        values = {key: label["value"] for key, label in labels.items()}
        assert len(values) == bench.decisions and None not in values.values()
        assert sample.setdefault("values", values) == values, "the labels differ from those of the first run"
        if "labels" not in sample:
            sample["labels"] = {key: fingerprint(label) for key, label in labels.items()}
            streams = ("labels", "training", "quarantine", "changelog")
            sample["bytes"] = sum(len(message) for stream in streams for message in live.messages(stream))
            sample["revisions"] = [m.value() for m, _ in zip(live.messages("labels"), range(5000), strict=False)]
    return run


def with_workers(bench: Bench, workers: int) -> Run:
    """On four partitions, so that two workers have equal shares."""
    with bench.deployment(bench.backlog(), partitions=4) as live:
        return drain(bench, live, workers)


def last_labels(live: Deployment, topic: str):
    last = {message.key(): message.value() for message in live.messages(topic)}
    return ((key, msgspec.json.decode(value)) for key, value in last.items())


class _Revision(msgspec.Struct):
    decision_id: str
    revision: int


def latency_ms(bench: Bench, records_per_s: float, seconds: int = 90) -> dict[str, float]:
    with bench.deployment([workload.policy(datetime.now(UTC))]) as live:
        live.start_worker()
        live.catch_up()
        end = time.time() + seconds
        # Only after 55 s do outcomes come at their full rate.
        delays = first_revision_delays_ms(live, records_per_s, lambda: time.time() > end, warm_up_s=55)
    return {"p50": statistics.median(delays), "p99": statistics.quantiles(delays, n=100)[98], "labels": len(delays)}


def first_revision_delays_ms(
    live: Deployment, records_per_s: float, is_over: Callable[[], bool], warm_up_s: float = 0, seed: int = 0
) -> list[float]:
    """From handing a decision's last part to the producer, to its first revision reaching a read_committed consumer.

    It sends the workload until `is_over`, which it asks once a second.
    """
    sent: dict[str, float] = {}
    delays: list[float] = []
    start, over = datetime.now(UTC) + timedelta(seconds=2), threading.Event()

    def send() -> None:
        for due, topic, key, value in workload.events(
            10**9 + seed, start, records_per_s / workload.RECORDS_PER_DECISION
        ):
            if over.is_set():
                break
            if (early := due.timestamp() - time.time()) > 0.005:
                time.sleep(early)
            if topic == "actions" and due.timestamp() > start.timestamp() + warm_up_s:
                sent[key] = due.timestamp()  # If the generator falls behind, that counts against us.
            live.send(value, topic, key=key)
        live.flush()

    consumer = new_consumer(live.kafka, "latency")
    consumer.assign([TopicPartition(live.kafka.topic("labels"), p, OFFSET_END) for p in range(PARTITIONS)])
    (sender := threading.Thread(target=send, daemon=True)).start()
    decode, asked = msgspec.json.Decoder(_Revision).decode, time.time()
    while sender.is_alive() or len(delays) < len(sent):
        messages, now = consumer.consume(2000, 0.02), time.time()
        assert now < asked + 300, "labels never came"
        if now > asked + 1 and not over.is_set():
            asked = now
            if is_over():
                over.set()
        for message in messages:
            if not message.error() and (label := decode(message.value())).revision == 1 and label.decision_id in sent:
                delays.append(1000 * (now - sent[label.decision_id]))
    consumer.close()
    return delays


def replay(bench: Bench, decisions: int) -> Run:
    folder = bench.folder / "replay"
    folder.mkdir(exist_ok=True)
    (folder / "sidecar.toml").write_text(workload.SETTINGS)
    with (folder / "events.jsonl").open("wb") as file:
        file.writelines(event[3] + b"\n" for event in bench.backlog(decisions))
    # A child's peak memory starts from its parent's, so it is started through a small process that reports on it.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL); "
    report += "u = r.getrusage(r.RUSAGE_CHILDREN); print(u.ru_utime + u.ru_stime, u.ru_maxrss)"
    command = [sys.executable, "-m", "sidecar", "replay", "--config", "sidecar.toml", "--out", "ledger", "events.jsonl"]
    command += ["--as-of", datetime.now(UTC).isoformat()]
    started, env = time.monotonic(), os.environ | {"PYTHONPATH": os.getcwd()}
    done = subprocess.run(
        [sys.executable, "-c", report, *command], cwd=folder, env=env, check=True, capture_output=True
    )
    cpu, peak_kb = map(float, done.stdout.split())
    records = decisions * workload.RECORDS_PER_DECISION + 1
    return Run(records, cpu, 0, time.monotonic() - started, {"peak_mb": peak_kb / 1024})
