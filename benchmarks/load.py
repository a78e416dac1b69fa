"""Measures `sidecar load` beside `sidecar replay`: `python -m benchmarks.load [--decisions N]`.

Each is given the same file, and then one that is ten times as long. Rates are by the time of day, from the start of the
command to its end, so they include starting Python and waiting for the clock.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path

from benchmarks import workload
from benchmarks.bench import PARTITIONS, cpu_s, peak_mb
from tests.live import Deployment
from tests.runtime.http.sidecars import Sidecar
from tests.services import Kafka, Redis, wait_for

HISTORY = timedelta(days=180)


def write_history(file: Path, decisions: int) -> int:
    start = datetime.now(UTC) - HISTORY - timedelta(hours=1)
    events = chain([workload.policy(start)], workload.events(decisions, start, decisions / HISTORY.total_seconds()))
    with file.open("wb") as stream:
        stream.writelines(value + b"\n" for *_, value in events)
    return decisions * workload.RECORDS_PER_DECISION + 1


def run(words: list[object], environment: dict[str, str], records: int, *pids: int) -> dict[str, float]:
    """`pids` are the sidecar's process, and then any other whose CPU counts."""
    before, started = cpu_s(*pids), time.monotonic()
    command = [sys.executable, "-m", "sidecar", *map(str, words)]
    process = subprocess.Popen(command, env=os.environ | environment, stdout=subprocess.PIPE, text=True)
    output = process.stdout.read()
    _, status, usage = os.wait4(process.pid, 0)
    wall_s, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime + cpu_s(*pids) - before
    assert status == 0 and f" {records:,} accepted" in output, output
    found = {"per_s": records / wall_s, "per_cpu_s": records / cpu, "command_mb": usage.ru_maxrss / 1024}
    return found | ({"sidecar_mb": peak_mb(pids[0])} if pids else {})


def measure(folder: Path, decisions: int, kafka: Kafka, redis: Redis) -> None:
    def show(name: str, found: dict[str, float]) -> None:
        print(
            json.dumps({"run": name, "records": records} | {key: round(one) for key, one in found.items()}), flush=True
        )

    folder.mkdir()
    records = write_history(file := folder / "history.jsonl", decisions)
    with Sidecar(folder / "embedded", workload.SETTINGS) as embedded:
        show("replay", run(["replay", "--config", embedded.config, "--out", folder / "replayed", file], {}, records))
        show("embedded", run(["load", "--config", embedded.config, file], {}, records, embedded.pid))
    prefix = f"bench-{uuid.uuid4().hex[:8]}"
    with Deployment(folder / prefix, workload.SETTINGS, kafka.bootstrap, redis.url, prefix, PARTITIONS) as live:
        worker = live.start_worker()
        live.catch_up()
        show("kafka", run(["load", "--config", live.config, file], live.environment, records, worker.pid, redis.pid))
        wait_for(lambda: worker.metric("provenance_labels_matured_total") == decisions, 30, "every label")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--decisions", type=int, default=12_500, help="in the shorter file")
    decisions = parser.parse_args().decisions
    with (
        tempfile.TemporaryDirectory() as name,
        Kafka(Path(name, "kafka")) as kafka,
        Redis(Path(name, "redis")) as redis,
    ):
        for count in (decisions, 10 * decisions):
            measure(Path(name, str(count)), count, kafka, redis)


if __name__ == "__main__":
    main()
