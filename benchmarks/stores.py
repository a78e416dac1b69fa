"""Measures the stores: Kvrocks' disk, its memory and cost as the state grows, and a restore from the changelog."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import redis

from benchmarks.bench import Bench, Run, cpu_s, peak_mb
from benchmarks.clones import SETTINGS, Cloner, Sample
from benchmarks.draining import await_clock, drain
from tests.live import Deployment
from tests.services import wait_for
from tests.services.redis import Kvrocks

_LARGEST_SAMPLE = 20_000
_PATIENCE_S = 3600


@contextmanager
def on_kvrocks(bench: Bench) -> Iterator[Bench]:
    """The same bench with an empty Kvrocks as its store, which runs the shipped configuration."""
    with tempfile.TemporaryDirectory(dir=bench.folder) as folder, Kvrocks(folder) as kvrocks:
        yield replace(bench, redis=kvrocks)


def disk(bench: Bench) -> dict[str, Any]:
    """A real worker joins the whole workload, as for `state_bytes_per_decision`."""
    with on_kvrocks(bench) as bench, bench.deployment(bench.backlog()) as live:
        run, worker = drain(bench, live), live.workers[-1]
        assert worker.metric("provenance_open_decisions") == bench.decisions
        worker.stop()
        bench.redis.compact()
        size = _table_bytes(bench.redis)
    return {"disk_bytes_per_decision": size / bench.decisions, "kvrocks_records_per_cpu_s": run.rate}


def growth(bench: Bench, open_decisions: int = 10_000_000, outcomes: int = 100_000, rounds: int = 3) -> dict[str, Any]:
    """One store is filled to a tenth, and another to the whole. Workers then join outcomes for old decisions.

    The two take turns, so that a busy spell slows both. The CPU includes the compactions that the outcomes cause.
    Kvrocks' memory is its peak, with the filling and a full compaction.
    """
    sample, count = Sample(min(_LARGEST_SAMPLE, open_decisions // 50)), min(outcomes, open_decisions // 50)
    with _filled(bench, sample, open_decisions // 10) as few, _filled(bench, sample, open_decisions) as many:
        for _ in range(rounds):
            few.join_outcomes(count)
            many.join_outcomes(count)
        many.bench.redis.compact()
        kvrocks_mb, size = peak_mb(many.bench.redis.pid), _table_bytes(many.bench.redis)
    small, large = stages = [few.figures(), many.figures()]
    return {
        "cost_growth_10x": small["outcomes_per_cpu_s"] / large["outcomes_per_cpu_s"],
        "worker_and_kvrocks_mb": large["worker_peak_mb"] + kvrocks_mb,
        "growth": {"stages": stages, "kvrocks_peak_mb": kvrocks_mb, "disk_bytes_each": size / many.cloner.decisions},
    }


@dataclass
class _Filled:
    """A ledger whose store is a Kvrocks of its own."""

    bench: Bench
    live: Deployment
    cloner: Cloner
    runs: list[Run] = field(default_factory=list)

    def join_outcomes(self, count: int) -> None:
        self.cloner.send_outcomes(count)
        self.runs.append(replace(drain(self.bench, self.live), records=count))
        worker = self.live.workers[-1]
        assert worker.metric("provenance_outcomes_total", result="joined") == count
        worker.stop()
        before = cpu_s(self.bench.redis.pid)
        _settle(self.bench.redis)
        self.runs[-1].cpu_s += cpu_s(self.bench.redis.pid) - before

    def figures(self) -> dict[str, Any]:
        cpu, worker_cpu = (sum(run.cpu_s for run in self.runs), sum(r.more["busiest_worker_cpu_s"] for r in self.runs))
        return {
            "open_decisions": self.cloner.decisions,
            "outcomes_per_cpu_s": sum(run.records for run in self.runs) / cpu,
            "rounds": [run.rate for run in self.runs],
            "worker_cpu_s": worker_cpu,
            "store_cpu_s": cpu - worker_cpu,
            "worker_peak_mb": max(run.more["worker_peak_mb"] for run in self.runs),
        }


@contextmanager
def _filled(bench: Bench, sample: Sample, decisions: int) -> Iterator[_Filled]:
    with on_kvrocks(bench) as bench, bench.deployment(sample.events, SETTINGS) as live:
        drain(bench, live)
        live.workers[-1].stop()
        cloner = Cloner(live, sample, bench.redis.url)
        cloner.fill_store(decisions)
        _settle(bench.redis)
        yield _Filled(bench, live, cloner)


def restore(bench: Bench, decisions: int = 1_000_000) -> dict[str, Any]:
    """A worker fills each empty store from a compacted changelog. The time runs until every partition has committed."""
    sample, wall, cpu = Sample(min(_LARGEST_SAMPLE, decisions // 50)), {}, {}
    with bench.deployment(sample.events, SETTINGS) as live, on_kvrocks(bench) as other:
        drain(bench, live)
        live.workers[-1].stop()
        cloner = Cloner(live, sample, bench.redis.url)
        cloner.fill_changelog(decisions)
        for name, server in (("redis", bench.redis), ("kvrocks", other.redis)):
            client = redis.Redis.from_url(server.url, socket_timeout=_PATIENCE_S)
            client.flushall()
            live.environment["SIDECAR_REDIS__URL"] = server.url
            worker = live.start_worker()
            before, started = cpu_s(worker.pid, server.pid), time.monotonic()
            await_clock(live, [worker])
            wall[name] = (time.monotonic() - started) * 1e6 / cloner.decisions
            cpu[name] = (cpu_s(worker.pid, server.pid) - before) * 1e6 / cloner.decisions
            worker.stop()
            assert sum(map(client.hlen, client.scan_iter(f"{live.kafka.prefix}:*"))) > 2 * cloner.decisions
    return {"restore_s_per_million": wall, "restore_cpu_s_per_million": cpu}


def _settle(kvrocks: Kvrocks) -> None:
    """Let the compactions that are under way come to their end. No further one is asked for."""
    client = redis.Redis.from_url(kvrocks.url)

    def is_idle() -> bool:
        found = client.info("rocksdb")
        return not (found["compaction_pending"] or found["num_running_compactions"] or found["num_running_flushes"])

    wait_for(is_idle, _PATIENCE_S, "the compactions to end")


def _table_bytes(kvrocks: Kvrocks) -> int:
    """The size of its tables. The write-ahead log is left out, since it does not grow with the state."""
    kvrocks.stop()  # The tables that were replaced are deleted in the background, or else at the next start.
    kvrocks.start()
    return sum(file.stat().st_size for file in kvrocks.data.glob("*.sst"))
