"""Measures the contenders. Each gets the same input topics as we do."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec

from benchmarks import workload
from benchmarks.bench import PARTITIONS, Bench, Run, cpu_s, peak_mb, until_quiet
from benchmarks.ours import last_labels
from sidecar.kafka import topics
from sidecar.kafka.connection import client_config
from sidecar.rules.entities import decision_key
from tests.ledgers import fingerprint
from tests.live import Deployment
from tests.services.cache import cached

HERE = Path(__file__).parent / "contenders"


@contextmanager
def _process(*command: object) -> Iterator[Any]:
    env = os.environ | {"PYTHONPATH": str(HERE.parents[1])}
    with subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
    ) as p:
        try:
            yield p
        finally:
            p.kill()


def _outputs(live: Deployment, *names: str) -> None:
    wanted = [topics.Topic(live.kafka.topic(name), PARTITIONS, {}) for name in names]
    topics.ensure_topics(live.admin, live.kafka, wanted)


def _measure(bench: Bench, live: Deployment, pid: int, records: int, quiet_s: float) -> Run:
    before = cpu_s(pid), cpu_s(bench.kafka.pid), time.monotonic()
    after = until_quiet(live, (pid, bench.kafka.pid), quiet_s)
    cpu, broker, wall = (end - start for start, end in zip(before, after, strict=True))
    return Run(records, cpu, broker, wall, {"peak_mb": peak_mb(pid)})


def quix_python() -> Path:
    """It pins another confluent-kafka than ours, so it has an environment of its own."""

    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        packages = ["quixstreams==3.28.1", "msgspec", "xxhash", "pydantic", "tzdata", "jmespath"]
        subprocess.run([folder / "bin" / "pip", "install", "--quiet", *packages], check=True)

    return cached("quixstreams-3.28.1", install) / "bin" / "python"


def quix(bench: Bench, sample: dict[str, Any]) -> Run:
    digest = next(filter(None, (msgspec.json.decode(r)["policy"] for r in sample["revisions"])))["digest"]
    with bench.deployment(bench.backlog()) as live:
        _outputs(live, "log", "labels", "training", "quarantine")
        with _process(
            quix_python(), HERE / "quix_app.py", bench.kafka.bootstrap, live.kafka.prefix, live.folder, digest
        ) as app:
            assert app.stdout.readline() == "ready\n"
            run = _measure(bench, live, app.pid, bench.decisions * workload.RECORDS_PER_DECISION, 15)
            waker = live.producer.__class__(client_config(live.kafka) | {"partitioner": "murmur2"})
            before = cpu_s(app.pid)
            for key in sample["labels"]:
                waker.produce(live.kafka.topic("log"), b"", decision_key(*msgspec.json.decode(key)[:2]))
                if len(waker) > 50_000:
                    waker.flush()
            waker.flush()
            woken = cpu_s(app.pid) - before
            closing = _measure(bench, live, app.pid, 0, 15)
        run.cpu_s += woken + closing.cpu_s
        run.broker_cpu_s, run.wall_s = run.broker_cpu_s + closing.broker_cpu_s, run.wall_s + closing.wall_s
        found = {key: fingerprint(label) for key, label in last_labels(live, "labels")}
        assert found == sample["labels"], "Quix's final labels differ from ours"
    return run


def floor(bench: Bench, sample: dict[str, Any]) -> Run:
    records = bench.decisions * workload.RECORDS_PER_DECISION
    with bench.deployment(bench.backlog()) as live:
        _outputs(live, "labels")
        (live.folder / "revisions.jsonl").write_bytes(b"\n".join(sample["revisions"]))
        arguments = (bench.kafka.bootstrap, live.kafka.prefix, live.folder, PARTITIONS, records, sample["bytes"])
        with _process(sys.executable, HERE / "floor.py", *arguments) as loop:
            assert loop.stdout.readline() == "ready\n"
            return _measure(bench, live, loop.pid, records, 3)


def kafka_streams(bench: Bench, runs: int) -> list[Run]:
    """One more run warms the JVM up. It reads only decisions and outcomes, and is rated on those."""

    def download(folder: Path) -> None:
        goal = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"
        subprocess.run(["mvn", "-B", "-q", "-f", HERE / "pom.xml", goal, f"-DoutputDirectory={folder}"], check=True)

    jars, results = cached("kafka-streams-4.1.1", download) / "*", []
    with _process(
        "java", "-cp", jars, HERE / "WindowedJoin.java", bench.kafka.bootstrap, bench.folder / "streams"
    ) as jvm:
        for _ in range(runs + 1):
            with bench.deployment(bench.backlog()) as live:
                _outputs(live, "labels")
                print(live.kafka.prefix, file=jvm.stdin, flush=True)
                results.append(_measure(bench, live, jvm.pid, 2 * bench.decisions, 8))
                print("stop", file=jvm.stdin, flush=True)
                assert jvm.stdout.readline() == "closed\n"
                joined = sum(not message.value().endswith(b"null}") for message in live.messages("labels"))
                assert joined > 0.6 * bench.decisions, f"Kafka Streams joined only {joined} outcomes"
    return results[1:]
