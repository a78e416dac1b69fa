"""Replays files into a ledger folder."""

import gc
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from prometheus_client import generate_latest
from tqdm import tqdm

from sidecar.errors import SidecarError
from sidecar.intake.file_counts import FileCounts
from sidecar.join.engine import Engine
from sidecar.join.routing import encoded, key_of
from sidecar.join.stores.sqlite import SqliteStore
from sidecar.ledger.folder.manifest import MANIFEST, Manifest, write_manifest
from sidecar.ledger.lines import lines_of
from sidecar.rules import ticks
from sidecar.rules.entities import case_key
from sidecar.rules.ledger import FORMAT, STREAMS, Output
from sidecar.rules.messages import Arrival, Item
from sidecar.rules.records import Decision, Recommendation
from sidecar.runtime.metrics import Metrics, PartitionView
from sidecar.runtime.replay.erasing import purge
from sidecar.runtime.replay.ordering import Sorter, timed, with_notices
from sidecar.runtime.replay.summary import Summary
from sidecar.settings import Settings

_BLOCK = 500
_BLOCK_BYTES = 2 << 20
_DEADLINES_AT_ONCE = 2000
_OUTPUT_BYTES_IN_MEMORY = 1 << 20
_CHANGED_IN_MEMORY = 8000
_METRICS = "metrics.prom"


def replay(
    settings: Settings, files: Sequence[tuple[Path, str | None]], out: Path, as_of: datetime | None = None
) -> Summary:
    """Run `files`, each with the name of its input or None, up to `as_of`.

    A ledger already in `out` is replaced, and only once the new one is whole.
    """
    _check_destination(out, [file for file, _ in files])
    try:
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".replay-", dir=out) as name, _without_collector():
            scratch = Path(name)
            sorter = _read(settings, files, as_of, scratch, left_out := Counter[str](), counts := FileCounts())
            items = sorter.finish(as_of)
            clock = as_of or sorter.last
            with _Run(settings, scratch) as run:
                run.metrics.add(counts.tally)
                run.feed(tqdm(items, "Joining", sorter.count, leave=False, unit=" records", disable=None))
                run.finish(clock, [(os.path.relpath(file, out.resolve()), name) for file, name in files])
            (out / MANIFEST).unlink(missing_ok=True)
            for file in [*(f"{stream}.jsonl" for stream in STREAMS), _METRICS, MANIFEST]:
                (scratch / file).replace(out / file)
    except OSError as error:
        raise SidecarError(f"cannot write the ledger in {out}: {error.strerror}") from None
    return Summary(out, clock, run.metrics.counts, run.engine.levels, left_out["later"], list(counts.lines()))


def _check_destination(out: Path, inputs: list[Path]) -> None:
    ours = {(out / f"{stream}.jsonl").resolve() for stream in STREAMS}
    for file in inputs:
        if file.resolve() in ours:
            raise SidecarError(f"{file} would be overwritten by the ledger: choose another --out")
    if not (out / MANIFEST).exists() and (taken := [file for file in sorted(ours) if file.exists()]):
        raise SidecarError(f"{taken[0]} exists and is not part of a ledger: move it, or choose another --out")
    if any(out.glob("*.sqlite")) and (out / MANIFEST).exists():
        raise SidecarError(f"{out} holds the state and ledger of an embedded sidecar: choose another --out")


@contextmanager
def _without_collector() -> Iterator[None]:
    """Entities hold no cycles, so frequent collections would walk the cache and find nothing."""
    before = gc.get_threshold()
    gc.set_threshold(200_000, 20, 20)
    try:
        yield
    finally:
        gc.set_threshold(*before)


def _read(
    settings: Settings,
    files: Sequence[tuple[Path, str | None]],
    as_of: datetime | None,
    scratch: Path,
    left_out: Counter[str],
    counts: FileCounts,
) -> Sorter:
    def in_time(items: Iterable[Item]) -> Iterator[Item]:
        for item in items:
            if as_of is None or item.recorded <= as_of:
                yield item
            else:
                left_out["later"] += 1

    sorter = Sorter(scratch)
    total = sum(file.stat().st_size for file, _ in files if file.is_file())
    with tqdm(desc="Reading", total=total or None, leave=False, unit="B", unit_scale=True, disable=None) as bar:
        messages = (counts.read(settings, file, input_name, bar.update) for file, input_name in files)
        items = chain.from_iterable(chain.from_iterable(messages))
        sorter.extend(with_notices(in_time(timed(items)), settings.rulebook()))
    return sorter


def _blocks(items: Iterable[Item]) -> Iterator[list[Item]]:
    block: list[Item] = []
    size = 0
    for item in items:
        block.append(item)
        size += len(item.raw)
        if len(block) == _BLOCK or size > _BLOCK_BYTES:
            yield block
            block, size = [], 0
    yield block


def _keys_wanted(block: list[Item]) -> Iterator[bytes]:
    """One query for a block is far cheaper than one for each record, and for each case that a decision joins."""
    for item in block:
        if isinstance(item, Arrival) and (key := key_of(item)):
            yield key
            if isinstance(item.record, (Recommendation, Decision)):
                yield case_key(item.path, item.record.case_id or item.decision_id or "")


class _Run(ExitStack):
    def __init__(self, settings: Settings, folder: Path) -> None:
        super().__init__()
        self._folder = folder
        self._store = self.enter_context(closing(SqliteStore(folder / "state.sqlite", durable=False)))
        self._files: dict[str, BinaryIO] = {s: self.enter_context((folder / f"{s}.jsonl").open("wb")) for s in STREAMS}
        rules = settings.rulebook()
        self.engine = Engine(rules, self._store)
        self.metrics = Metrics(rules, settings.min_groups())

    def feed(self, items: Iterable[Item]) -> None:
        engine, time = self.engine, None
        for block in _blocks(items):
            engine.state.prefetch(_keys_wanted(block))
            start = 0
            for at, item in enumerate(block):
                if item.recorded != time:
                    self._receive(block[start:at])
                    start, time = at, item.recorded
                    self._advance(ticks.reached(time) - 1)
            self._receive(block[start:])
            if engine.unsaved > _CHANGED_IN_MEMORY:
                self._save()

    def finish(self, clock: datetime | None, inputs: list[tuple[str, str | None]]) -> None:
        if clock:
            self._advance(ticks.reached(clock))
        self._save()
        while self.engine.has_backlog:
            self._save()
        for file in self._files.values():
            file.close()
        purge(self._folder, self.engine.rules, self.engine.levels)
        self.metrics.partitions[0] = PartitionView.of(self.engine)
        (self._folder / _METRICS).write_bytes(generate_latest(self.metrics.registry))
        sizes = {stream: (self._folder / f"{stream}.jsonl").stat().st_size for stream in STREAMS}
        write_manifest(self._folder, Manifest(FORMAT, clock, self.engine.rules.digest, sizes, inputs))

    def _receive(self, items: list[Item]) -> None:
        keys, messages = encoded(items)
        while (done := self.engine.receive(keys, messages)) < len(keys):
            keys, messages = keys[done:], messages[done:]
            self._save()

    def _advance(self, tick: int) -> None:
        while not self.engine.advance(tick, _DEADLINES_AT_ONCE):
            self._save()
        if self.engine.output_bytes > _OUTPUT_BYTES_IN_MEMORY or self.engine.output_count > 500:
            self._write()

    def _write(self) -> None:
        self._append(self.engine.take_outputs())

    def _append(self, outputs: list[Output]) -> None:
        for stream, lines in lines_of(outputs).items():
            self._files[stream].write(lines)

    def _save(self) -> None:
        batch = self.engine.drain()
        self._append(batch.outputs)
        self._store.save(batch.changes)
        self.metrics.add(batch.counts)
