"""Runs every contender side by side, and writes build/bench.json."""

import argparse
import json
import os
import platform
import statistics
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from benchmarks import others, ours, sweep
from benchmarks.bench import Bench, Run
from tests.services import Kafka, Redis

PARTS = ("ours", "quix", "floor", "kafka_streams", "latency", "growth", "replay", "sweep")
parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("--decisions", type=int, default=125_000, help="each is four records")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--open-decisions", type=int, default=1_000_000, help="swept, and compared with a tenth as many")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="quix, floor and latency also run ours")
args = parser.parse_args()
results: dict[str, Any] = {"cores": os.cpu_count(), "python": platform.python_version(), "runs": {}}


def record(name: str, runs: list[Run]) -> Run:
    """Keep every run, and return the median one."""
    results["runs"][name] = [asdict(run) | {"records_per_cpu_s": run.rate} for run in runs]
    print(name, *(f"  {run.rate:,.0f} records per CPU-second: {run}" for run in runs), sep="\n", flush=True)
    return next(run for run in runs if run.rate == statistics.median_low(run.rate for run in runs))


def measure(bench: Bench) -> None:
    sample: dict[str, Any] = {}
    repeats, live = range(args.runs), None
    if {"ours", "quix", "floor", "latency"} & set(args.only):
        live = record("ours", [ours.throughput(bench, sample) for _ in repeats])
        results["records_per_cpu_s"] = live.rate
        results["state_bytes_per_decision"] = live.more["state_bytes_per_decision"]
        results["idle_cores"] = ours.idle_cores(bench)
    for name in ("quix", "floor"):
        if live and name in args.only:
            results[f"vs_{name}"] = (
                live.rate / record(name, [getattr(others, name)(bench, sample) for _ in repeats]).rate
            )
    if "kafka_streams" in args.only:
        theirs = record("kafka_streams", others.kafka_streams(bench, args.runs))
        results["vs_kafka_streams"] = live and live.rate / theirs.rate
    if live and "latency" in args.only:
        load = live.records / live.wall_s / 2
        results["latency"] = ours.latency_ms(bench, load) | {"records_per_s": load}
        results["latency_p99_ms"] = results["latency"]["p99"]
    if "growth" in args.only:
        few, many = (
            record(f"{n} open", [ours.with_open_decisions(bench, n)])
            for n in (args.open_decisions // 10, args.open_decisions)
        )
        results["cost_growth_10x"] = few.rate / many.rate
    if "replay" in args.only:
        replayed = record("replay", [ours.replay(bench, bench.decisions) for _ in repeats])
        results["replay_vs_live"] = live and replayed.rate / live.rate
        small, large = (
            record(f"replay of {n}", [ours.replay(bench, n)]) for n in (bench.decisions // 5, 2 * bench.decisions)
        )
        results["replay_memory_growth_10x"] = large.more["peak_mb"] / small.more["peak_mb"]
    if "sweep" in args.only:
        results["sweep"] = sweep.sweep(bench, args.open_decisions)


with tempfile.TemporaryDirectory(prefix="sidecar-bench-") as name:
    folder = Path(name)
    with Kafka(folder / "kafka", java_options=["-Xms1g", "-Xmx1g"]) as kafka, Redis(folder / "redis") as redis:
        try:
            measure(Bench(folder, kafka, redis, args.decisions))
        finally:
            Path("build").mkdir(exist_ok=True)
            Path("build/bench.json").write_text(json.dumps(results, indent=2) + "\n")
print(json.dumps({key: value for key, value in results.items() if key != "runs"}, indent=2))
