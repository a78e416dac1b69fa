"""Replays files into a ledger folder."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain
from pathlib import Path

from tqdm import tqdm

from sidecar.intake.file_counts import FileCounts
from sidecar.rules.messages import Item
from sidecar.runtime.replay.destination import check_destination, publish, scratch_in
from sidecar.runtime.replay.join import Join
from sidecar.runtime.replay.ordering import Sorter, timed, with_notices
from sidecar.runtime.replay.summary import Summary
from sidecar.settings import Settings


def replay(
    settings: Settings, files: Sequence[tuple[Path, str | None]], out: Path, as_of: datetime | None = None
) -> Summary:
    """Run `files`, each with the name of its input or None, up to `as_of`.

    A ledger already in `out` is replaced, and only once the new one is whole.
    """
    check_destination(out, [file for file, _ in files])
    with scratch_in(out) as scratch:
        sorter = _read(settings, files, as_of, scratch, left_out := Counter[str](), counts := FileCounts())
        items = sorter.finish(as_of)
        clock = as_of or sorter.last
        with Join[Item](settings, scratch) as run:
            run.metrics.add(counts.tally)
            run.feed(tqdm(items, "Joining", sorter.count, leave=False, unit=" records", disable=None))
            run.finish(clock, [(os.path.relpath(file, out.resolve()), name) for file, name in files])
        publish(scratch, out)
    return Summary(out, clock, run.metrics.counts, run.engine.levels, left_out["later"], list(counts.lines()))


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
