"""Runs every contender side by side, and writes build/bench.json."""

import argparse
import json
import os
import platform
import statistics
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from benchmarks import analysis, idle, others, ours, stores, sweep
from benchmarks.bench import Bench, Run
from tests.release import release_program
from tests.services import Kafka, Redis

CONTENDERS = ("release", "other_keys", "quix", "floor", "kafka_streams")
PARTS = ("ours", *CONTENDERS, "latency", "workers", "idle", "disk", "growth", "restore", "ledger", "replay", "sweep")
parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
parser.add_argument("--decisions", type=int, default=125_000, help="each is four records")
parser.add_argument("--runs", type=int, default=3)
parser.add_argument("--open-decisions", type=int, default=10_000_000, help="a tenth are restored, and swept")
parser.add_argument("--revisions", type=int, default=analysis.REVISIONS, help="in the ledger that is questioned")
parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, help="a contender, or latency, also runs ours")
args = parser.parse_args()
results: dict[str, Any] = {"cores": os.cpu_count(), "python": platform.python_version(), "runs": {}}


def record(name: str, runs: list[Run]) -> Run:
    """Keep every run, and return the median one."""
    results["runs"][name] = [asdict(run) | {"records_per_cpu_s": run.rate} for run in runs]
    print(name, *(f"  {run.rate:,.0f} records per CPU-second: {run}" for run in runs), sep="\n", flush=True)
    return next(run for run in runs if run.rate == statistics.median_low(run.rate for run in runs))


def compare(bench: Bench) -> Run:
    """Run us and the chosen contenders. Ours and the release take turns, so that a busy spell slows both."""
    ours.throughput(replace(bench, decisions=bench.decisions // 2), {})  # Or the first would meet a cold broker.
    sample: dict[str, Any] = {}
    repeats, today, release, other_keys = range(args.runs), [], [], []
    for _ in repeats:
        today.append(ours.throughput(bench, sample))
        if "release" in args.only:
            release.append(ours.throughput(bench, sample, release_program()))
        if "other_keys" in args.only:
            other_keys.append(ours.throughput(bench, sample, other_keys=True))
    live = record("ours", today)
    results["records_per_cpu_s"] = live.rate
    results["state_bytes_per_decision"] = live.more["state_bytes_per_decision"]
    if release:
        theirs = record("release", release)
        results["vs_release"] = live.rate / theirs.rate
        results["kafka_bytes_vs_release"] = live.more["kafka_bytes"] / theirs.more["kafka_bytes"]
    if other_keys:
        results["records_per_cpu_s_with_other_keys"] = record("ours with other keys", other_keys).rate
    for name in ("quix", "floor"):
        if name in args.only:
            theirs = record(name, [getattr(others, name)(bench, sample) for _ in repeats])
            results[f"vs_{name}"] = live.rate / theirs.rate
    if "kafka_streams" in args.only:
        results["vs_kafka_streams"] = live.rate / record("kafka_streams", others.kafka_streams(bench, args.runs)).rate
    return live


def latency(bench: Bench, records_per_s: float) -> None:
    found = {"redis": ours.latency_ms(bench, records_per_s)}
    with stores.on_kvrocks(bench) as on_disk:
        found["kvrocks"] = ours.latency_ms(on_disk, records_per_s)
    results["latency"] = found | {"records_per_s": records_per_s}
    results["latency_p99_ms"] = max(one["p99"] for one in found.values())


def replay(bench: Bench) -> None:
    record("replay", [ours.replay(bench, bench.decisions) for _ in range(args.runs)])
    sizes = (bench.decisions // 5, 2 * bench.decisions)
    small, large = (record(f"replay of {n}", [ours.replay(bench, n)]) for n in sizes)
    results["replay_memory_growth_10x"] = large.more["peak_mb"] / small.more["peak_mb"]


def measure(bench: Bench) -> None:
    if {"ours", *CONTENDERS, "latency"} & set(args.only):
        live = compare(bench)
        if "latency" in args.only:
            latency(bench, live.records / live.wall_s / 2)
    if "workers" in args.only:
        one, two = (record(f"{n} workers", [ours.with_workers(bench, n) for _ in range(args.runs)]) for n in (1, 2))
        results["two_workers_vs_one"] = two.rate / one.rate
    if "idle" in args.only:
        results["idle"] = {n: idle.idle(bench.folder, bench.kafka, bench.redis, n) for n in (6, 64)}
    if "disk" in args.only:
        results.update(stores.disk(bench))
    if "growth" in args.only:
        results.update(stores.growth(bench, args.open_decisions))
    if "restore" in args.only:
        results.update(stores.restore(bench, args.open_decisions // 10))
    if "ledger" in args.only:
        results["ledger"] = analysis.figures(args.revisions)
    if "replay" in args.only:
        replay(bench)
    if "sweep" in args.only:
        results["sweep"] = sweep.sweep(bench, args.open_decisions // 10)


with tempfile.TemporaryDirectory(prefix="sidecar-bench-") as name:
    folder = Path(name)
    with Kafka(folder / "kafka", java_options=["-Xms1g", "-Xmx1g"]) as kafka, Redis(folder / "redis") as redis:
        try:
            measure(Bench(folder, kafka, redis, args.decisions))
        finally:
            Path("build").mkdir(exist_ok=True)
            Path("build/bench.json").write_text(json.dumps(results, indent=2) + "\n")
print(json.dumps({key: value for key, value in results.items() if key != "runs"}, indent=2))
