"""Measures a sample, and scales what it takes to a rate.

A store holds the rate multiplied by what one decision takes and for how long, summed over the decision's life.
"""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

import msgspec
from tqdm import tqdm

from sidecar.errors import SidecarError
from sidecar.operate.load.scratch import scratch_folder
from sidecar.operate.size import caveats
from sidecar.operate.size.plan import PathSize, Plan
from sidecar.operate.size.recording import Recording
from sidecar.operate.size.sample import Sample
from sidecar.operate.size.simulation import Simulation
from sidecar.operate.size.stores import Footprint, measure_state
from sidecar.operate.size.topics import DAY_S, Topics
from sidecar.operate.size.workers import measure_workers
from sidecar.rules.ledger import LABELS
from sidecar.settings import Settings
from sidecar.terminal import counted

_KVROCKS_DISK_ROOM = 2
"""A compaction writes the new files before it deletes the old."""
_KVROCKS_BUFFER_BYTES, _KVROCKS_LEAST_CACHE_BYTES, _KVROCKS_CACHE_BYTES_PER_DECISION = 450e6, 256e6, 10
"""These follow from deploy/kvrocks/kvrocks.conf."""


def size(settings: Settings, files: Sequence[tuple[Path, str | None]], rate: float, days: int) -> Plan:
    """What `rate` decisions a second need, shared among the paths as in the files."""
    try:
        with scratch_folder() as scratch:
            return _plan(settings, files, rate, days, scratch)
    except (OSError, sqlite3.OperationalError) as error:
        raise SidecarError(f"cannot work in {tempfile.gettempdir()} ({error}): set TMPDIR to another folder") from None


def _plan(settings: Settings, files: Sequence[tuple[Path, str | None]], rate: float, days: int, scratch: Path) -> Plan:
    with closing(Recording(scratch / "recording")) as recording:
        sample = Sample(settings, files, scratch)
        sample.survey(recording)
        with Simulation(settings.rulebook(), scratch, recording) as simulation:
            simulation.run(tqdm(sample, "Measuring", sample.records, leave=False, unit=" records", disable=None))
        decisions = _decisions_by_path(recording)
        if not decisions:
            raise SidecarError(
                f"the sample has no decision to measure, among {counted(sample.records, 'record')} of which "
                f"{caveats.refusals(simulation.counts):,} are refused: `sidecar check` shows how they are read"
            )
        scale, states = rate / decisions.total(), measure_state(recording, settings.paths)
        compute = measure_workers(settings, sample, scratch, simulation.tick, scale)
        paths, total, found = [], Footprint(), list(caveats.of_records(sample, simulation.counts))
        for name, path in settings.paths.items():
            state, count = states[name], decisions[name]
            held = Footprint().plus(state.passing, scale).plus(state.staying, scale * days * DAY_S)
            figures = round(held.decisions), round(held.redis), round(held.kvrocks)
            paths.append(PathSize(name, count, round(count * scale, 4), *figures, grows=path.keep is None))
            total = total.plus(held)
            found += caveats.of_path(settings, sample, name, count, state)
        topics = Topics(settings, recording, scale, compute.partitions)
        sizes = list(topics.sizes(simulation, decisions.total(), total.changelog, days))
    cache_bytes = max(_KVROCKS_LEAST_CACHE_BYTES, _KVROCKS_CACHE_BYTES_PER_DECISION * total.decisions)
    return Plan(
        rate=rate,
        days=days,
        sample_records=sample.records,
        sample_decisions=decisions.total(),
        paths=paths,
        redis_ram_bytes=round(total.redis),
        kvrocks_disk_bytes=round(_KVROCKS_DISK_ROOM * total.kvrocks),
        kvrocks_ram_bytes=round(_KVROCKS_BUFFER_BYTES + cache_bytes),
        topics=sizes,
        kafka_bytes_per_day=sum(one.bytes_per_day for one in sizes),
        kafka_retained_bytes=sum(one.retained_bytes for one in sizes),
        compute=compute,
        caveats=[*found, *caveats.of_settings(settings, compute)],
    )


def _decisions_by_path(recording: Recording) -> Counter[str]:
    """Every decision gets a label in the end, and a label's key is its path, decision id and target."""
    names = (tuple(msgspec.json.decode(key)[:2]) for key in recording.keys(LABELS))
    return Counter(path for (path, _), _ in groupby(names))
