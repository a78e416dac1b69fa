"""Measures a change of rules that revises every open decision, under live traffic and with a kill -9 halfway."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec
import psutil

from benchmarks import workload
from benchmarks.bench import PARTITIONS, Bench, peak_mb
from benchmarks.ours import first_revision_delays_ms
from tests.live import Deployment, Worker
from tests.services import wait_for

RECORDS_PER_S = 1000
_CHANGED = workload.SETTINGS.replace("requires = []", 'requires = ["recommendation"]')
"""No ballast has one, so each gets a revision with a gap, and a quarantine entry."""


class _Revision(msgspec.Struct):
    decision_id: str
    rules: str
    gaps: list[str]


def sweep(bench: Bench, count: int) -> dict[str, object]:
    ballast = workload.ballast(count, datetime.now(UTC).replace(microsecond=0) - timedelta(days=2))
    with bench.deployment(ballast) as live:
        worker = live.start_worker()
        live.catch_up(3600)
        worker.stop()
        live.configure(_CHANGED)
        halves, delays = [], []
        for left in (count // 2, 0):
            worker = _start(live)
            started, resident = time.monotonic(), list[float]()
            unrevised_at_start = worker.metric("provenance_unrevised_decisions")
            delays += first_revision_delays_ms(live, RECORDS_PER_S, _reached(worker, left, resident), seed=left)
            halves.append(
                {
                    "unrevised_at_start": unrevised_at_start,
                    "seconds": time.monotonic() - started,
                    "resident_mb_by_quarter": [resident[(len(resident) - 1) * n // 4] for n in range(1, 5)],
                    "peak_mb": peak_mb(worker.pid),
                }
            )
            if left:
                worker.kill()
        live.catch_up()
        revisions = (msgspec.json.decode(message.value(), type=_Revision) for message in live.messages("labels"))
        digest = live.settings.rulebook().paths["ballast"].digest
        swept = Counter((one.decision_id, *one.gaps) for one in revisions if one.rules == digest)
        assert Counter((*key[1:], times) for key, times in swept.items()) == {("missing_recommendation", 1): count}
    latency = {"p50": statistics.median(delays), "p99": statistics.quantiles(delays, n=100)[98], "labels": len(delays)}
    return {"decisions": count, "records_per_s": RECORDS_PER_S, "latency_ms": latency, "halves": halves}


def _start(live: Deployment) -> Worker:
    worker = live.start_worker()
    wait_for(lambda: worker.metric("provenance_partitions_owned") == PARTITIONS, 300, "every partition to run")
    return worker


def _reached(worker: Worker, left: int, resident_mb: list[float]) -> Callable[[], bool]:
    def check() -> bool:
        resident_mb.append(psutil.Process(worker.pid).memory_info().rss / 2**20)
        return worker.metric("provenance_unrevised_decisions") <= left

    return check
