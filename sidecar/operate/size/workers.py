"""How many workers and partitions a load needs, from the CPU time that the sample takes on this machine."""

import math
import time
from pathlib import Path

from msgspec import Struct

from sidecar.join.routing import encoded
from sidecar.operate.size.sample import Sample
from sidecar.operate.size.simulation import healthy_feeds
from sidecar.rules import ticks
from sidecar.rules.messages import Item
from sidecar.runtime.replay.join import Join
from sidecar.settings import Settings

_HEADROOM = 3
"""A worker's CPU time is planned as this multiple of the join's: half again for its clients, and then twice that."""
MOST_PARTITIONS = 256


class Workers(Struct):
    records_per_s: float
    join_cpu_us_per_record: int
    """To read a record and join it, on this machine, with its share of the deadlines."""
    workers: int
    partitions: int


def measure_workers(settings: Settings, sample: Sample, scratch: Path, last_tick: int, scale: float) -> Workers:
    """`scale` is how many times a second the whole sample would be sent."""
    started = time.process_time()
    for _ in sample:
        pass
    loading_cpu_s = time.process_time() - started
    with Join[Item](settings, scratch) as join:
        join.engine.receive(*encoded(healthy_feeds(join.engine.rules)))
        started = time.process_time()
        join.feed(sample)
        join.finish(ticks.time_of(last_tick), [])
        cpu_s = sample.reading_cpu_s + time.process_time() - started - loading_cpu_s
    workers = max(1, math.ceil(cpu_s * scale * _HEADROOM))
    # Two for each worker leave room to double the workers, since changing the partitions takes a rebuild.
    partitions = min(MOST_PARTITIONS, max(settings.kafka.partitions, 2 * workers))
    return Workers(round(sample.records * scale, 2), round(cpu_s / sample.records * 1e6), workers, partitions)
