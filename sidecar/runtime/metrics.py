"""Prometheus metrics. The rules count into plain maps, and those are read when Prometheus asks."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.metadata import version
from itertools import accumulate, product
from typing import Any, Self

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, disable_created_metrics
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sidecar.intake import left_out
from sidecar.join.engine import Engine
from sidecar.join.loads import Load
from sidecar.join.stores.redis_info import Usage
from sidecar.rules import feeds, ticks
from sidecar.rules.codes import Holder
from sidecar.rules.context import DELAY_BUCKETS_S, Counts
from sidecar.rules.ledger import PARTS, STATES
from sidecar.rules.quarantine import REASONS
from sidecar.rules.rulebook import Rulebook
from sidecar.settings.audit import AuditSettings

_INPUT_TYPES = ("recommendation", "decision", "action", "outcome", "heartbeat", "outage", "policy", "unknown")
_COUNTERS = {
    "records": (("type", "result"), "Input records, by what became of them on arrival."),
    "decisions": (("path",), "Decisions, counted when first seen."),
    "parts": (("path", "part", "result"), "Required parts, counted once when they link or become a gap."),
    "outcomes": (("path", "result"), "Outcomes, counted once when they join or are quarantined."),
    "source_outcomes": (("path", "source", "result"), "Outcomes by source: joined, orphaned or refused."),
    "labels_matured": (("path", "target", "observation_state"), "Labels, by the state in which they first matured."),
    "overrides": (("path",), "Decisions whose action differs from what the policy selected."),
    "quarantined": (("path", "reason"), "Quarantine entries opened."),
    "quarantine_resolved": (("path", "reason"), "Quarantine entries resolved."),
    "actions": (("path", "policy_version", "attribute", "group", "action"), "Actions taken, once per attribute."),
    "loaded_records": (("result",), "Records of loads, by what became of them on arrival."),
    "loaded_quarantined": (("path", "reason"), "Quarantine entries opened for what was loaded."),
    "load_derivations": ((), "Times that a decision's labels were derived as a load took effect."),
    "restores": ((), "Times that a partition's state was brought up to date from the changelog."),
    **left_out.COUNTERS,
}
VALUES_PER_LABEL = 20
"""How many policy versions and actions of a path, and groups of an attribute, get series of their own."""
_LABEL_CHARACTERS = 64
_MIN_GROUP = AuditSettings().min_group


@dataclass
class PartitionView:
    """A partition's gauges as of its last commit."""

    tick: int
    entries: int
    levels: dict[tuple[str, ...], float]
    heard: dict[tuple[str, str], datetime]
    uncovered: dict[tuple[str, str], float] = field(default_factory=dict)
    input_lag: dict[str, int] = field(default_factory=dict)
    log_lag: int = 0
    load_remaining: int = 0

    @classmethod
    def of(cls, engine: Engine, loads: Sequence[Load] = ()) -> Self:
        sources = engine.facts.feeds
        view = cls(engine.tick, engine.entries, dict(engine.levels), sources.last_reports(), sources.uncovered())
        view.load_remaining = sum(load.commit.records - load.records for load in loads)
        return view


class Metrics(Collector):
    def __init__(self, rules: Rulebook, min_groups: Mapping[str, int] | None = None, *, live: bool = False) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.rules = rules
        self.counts: Counts = defaultdict(int)
        self.partitions: dict[int, PartitionView] = {}
        self.redis_bytes = Usage()
        self.log_trim_failing = False
        self._live, self._min_groups = live, min_groups or {}
        self._seen: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        self._lock = threading.Lock()
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self.commit_seconds = Histogram(
            "provenance_commit_seconds",
            "Time to commit a batch and store its state.",
            buckets=(0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10),
            registry=self.registry if live else None,
        )
        if live:
            ProcessCollector(registry=self.registry)

    def add(self, counts: Mapping[tuple[str, ...], float]) -> None:
        """Count a batch. Call it after the commit, so that work done again is not counted again."""
        with self._lock:
            for key, count in counts.items():
                self.counts[self._capped(key) if key[0] == "actions" else key] += count

    def _capped(self, key: tuple[str, ...]) -> tuple[str, ...]:
        name, path, policy_version, attribute, group, action = key
        return (
            name,
            path,
            self._own_series(policy_version, path, "version"),
            attribute,
            self._own_series(group, path, "group", attribute),
            self._own_series(action, path, "action"),
        )

    def _own_series(self, value: str, *label: str) -> str:
        seen, value = self._seen[label], value[:_LABEL_CHARACTERS]
        if len(seen) < VALUES_PER_LABEL:
            seen.add(value)
        return value if value in seen else "other"

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            counts = dict.fromkeys(self._zeros(), 0.0) | self._without_small_groups(self.counts)
        yield from _counters(_COUNTERS, counts)
        yield self._outcome_delays(counts)
        yield from self._gauges(list(self.partitions.values()))

    def _without_small_groups(self, counts: Counts) -> dict[tuple[str, ...], float]:
        """The series of a small subgroup would show what was done about one person."""
        sizes: Counts = defaultdict(int)
        subgroups = {}
        for key, count in counts.items():
            if key[0] == "actions":
                _, path, _, attribute, group, _ = key
                if (attribute, group) != ("none", "none"):
                    subgroups[key] = (path, attribute, group)
                    sizes[path, attribute, group] += count
        small = {name for name, size in sizes.items() if size < self._min_groups.get(name[0], _MIN_GROUP)}
        return {key: count for key, count in counts.items() if subgroups.get(key) not in small}

    def _zeros(self) -> Iterator[tuple[str, ...]]:
        yield from [("restores",), ("load_derivations",)]
        yield from product(["loaded_records"], ["accepted", "duplicate", "quarantined"])
        yield from product(["records"], _INPUT_TYPES, ["accepted", "duplicate", "quarantined"])
        entries = ["quarantined", "loaded_quarantined", "quarantine_resolved"]
        yield from product(entries, [*self.rules.paths, "none"], REASONS)
        for name, path in self.rules.paths.items():
            yield from product(["decisions", "overrides"], [name])
            yield from product(["parts"], [name], ["decision", *path.requires], ["linked", "missing"])
            yield from product(["outcomes"], [name], ["joined", "orphaned"])
            yield from product(["source_outcomes"], [name], [*path.sources, "other"], ["joined", "orphaned", "refused"])
            yield from product(["labels_matured"], [name], path.targets, STATES[1:])

    def _outcome_delays(self, counts: dict[tuple[str, ...], float]) -> Metric:
        meaning = "Time from a decision to the recording of each of its outcomes."
        family = HistogramMetricFamily("provenance_outcome_delay_seconds", meaning, labels=["path"])
        edges = [*map(str, DELAY_BUCKETS_S), "+Inf"]
        for path in self.rules.paths:
            totals = accumulate(counts.get(("outcome_delay", path, edge), 0) for edge in edges)
            family.add_metric([path], list(zip(edges, totals, strict=True)), counts.get(("outcome_delay_sum", path), 0))
        return family

    def _gauges(self, views: list[PartitionView]) -> Iterator[Metric]:
        def level(*key: str) -> float:
            return sum(view.levels.get(key, 0) for view in views)

        def heard(*key: str) -> float:
            return max([time.timestamp() for v in views for name, time in v.heard.items() if name == key], default=0)

        paths = self.rules.paths
        parts = [(name, part) for name, path in paths.items() for part in PARTS if part in ("decision", *path.requires)]
        sources = [(name, source) for name, path in paths.items() if not path.retired for source in path.sources]
        silent = {(name, source) for name in paths for t in paths[name].targets.values() for source in t.silent}
        yield _gauge("awaiting", "Parts awaited now.", "path part", {key: level("awaiting", *key) for key in parts})
        open_decisions = {(name,): level("open_decisions", name) for name in paths}
        yield _gauge("open_decisions", "Decisions in the state.", "path", open_decisions)
        meaning = "How far a source has reported, or 0 if it never has."
        yield _gauge("source_heard_timestamp_seconds", meaning, "path source", {key: heard(*key) for key in sources})
        meaning = "1 if the source's silence is read as a value."
        yield _gauge("source_silence", meaning, "path source", {key: key in silent for key in sources})
        uncovered = {key: max([view.uncovered.get(key, 0) for view in views], default=0) for key in sorted(silent)}
        meaning = "How much of the open windows a silent source does not cover."
        yield _gauge("source_uncovered_seconds", meaning, "path source", uncovered)
        pauses = {key: feeds.shortest_pause(paths[key[0]], key[1]) / 1e6 for key in sorted(silent)}
        yield _gauge("source_max_pause_seconds", "The max_pause of a silent source.", "path source", pauses)
        unrevised = {(name,): level("unrevised", name) for name in paths}
        yield _gauge("unrevised_decisions", "Decisions that a change of rules has yet to reach.", "path", unrevised)
        holds = [(name, target, by.value) for name in paths for target in paths[name].targets for by in Holder]
        meaning = "Periods whose labels are kept out of training."
        yield _gauge("holds", meaning, "path target by", {key: level("holds", *key) for key in holds})
        yield _gauge("state_entries", "Entities in the state.", "", {(): sum(view.entries for view in views)})
        yield _gauge("build_info", "The running release.", "version", {(version("provenance-sidecar"),): 1})
        tick = min([view.tick for view in views], default=ticks.BEGINNING)
        clock = {(): tick // 2 / 1e6} if tick > ticks.BEGINNING + 1 else {(): 0.0} if views else {}
        yield _gauge("clock_timestamp_seconds", "The recorded time up to which every input has been read.", "", clock)
        if self._live:
            delay = {key: max(0.0, time.time() - seconds) for key, seconds in clock.items()}
            yield _gauge("clock_delay_seconds", "How far the clock is behind the time of day.", "", delay)
            yield from self._lags(views)

    def _lags(self, views: list[PartitionView]) -> Iterator[Metric]:
        lag: defaultdict[tuple[str, ...], float] = defaultdict(int)
        for view in views:
            for topic, records in view.input_lag.items():
                lag[topic,] += records
        yield _gauge("input_lag_records", "Offsets of an input topic that are yet to be read.", "topic", lag)
        remaining = {(): sum(view.load_remaining for view in views)}
        yield _gauge("load_remaining_records", "Records of committed loads that are yet to be read.", "", remaining)
        log_lag = {(): sum(view.log_lag for view in views)}
        yield _gauge("log_lag_records", "Offsets of the internal log that are yet to be joined.", "", log_lag)
        meaning = "1 if Kafka did not delete the applied part of the internal log when it was last asked to."
        yield _gauge("log_trim_failing", meaning, "", {(): self.log_trim_failing and bool(views)})
        yield _gauge("partitions_owned", "Partitions that this worker is running.", "", {(): len(views)})
        memory, disk = self.redis_bytes
        if memory:
            yield _gauge("redis_used_bytes", "Memory in use on the store's fullest node.", "", {(): memory.used_bytes})
            yield _gauge("redis_max_bytes", "That node's maxmemory, or 0 if it has none.", "", {(): memory.max_bytes})
        if disk:
            meaning = "Disk in use on the fullest Kvrocks node."
            yield _gauge("kvrocks_disk_used_bytes", meaning, "", {(): disk.used_bytes})
            meaning = "The size of that node's volume, or its max-db-size if it is nearer to that."
            yield _gauge("kvrocks_disk_max_bytes", meaning, "", {(): disk.max_bytes})


class InputMetrics(Collector):
    """What became of the inputs' messages, for a process that runs no join and so has no `Metrics`."""

    def __init__(self) -> None:
        self._tally = left_out.Tally()

    def add(self, counts: Mapping[tuple[str, ...], int]) -> None:
        self._tally.update(counts)

    def collect(self) -> Iterator[Metric]:
        return _counters(left_out.COUNTERS, dict(self._tally))


def _counters(
    names: Mapping[str, tuple[Sequence[str], str]], counts: Mapping[tuple[str, ...], float]
) -> Iterator[Metric]:
    for name, (labels, meaning) in names.items():
        family = CounterMetricFamily(f"provenance_{name}", meaning, labels=labels)
        for key, count in counts.items():
            if key[0] == name:
                family.add_metric(key[1:], count)
        yield family


def _gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> Metric:
    family = GaugeMetricFamily(f"provenance_{name}", meaning, labels=labels.split())
    for key, value in values.items():
        family.add_metric(key, value)
    return family
