"""Puts rows that are too many and too wide to sort in memory into numbered groups, by way of a file."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa


def regrouped(parts: Iterable[tuple[pa.Table, Any]], schema: pa.Schema, file: Path) -> Iterator[tuple[int, pa.Table]]:
    """Each part is a table and the group of each of its rows. Yield each group with all its rows, lowest first."""
    pieces: defaultdict[int, list[int]] = defaultdict(list)
    written = 0
    with pa.ipc.new_file(file, schema, options=pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)) as writer:
        for table, groups in parts:
            for group in np.unique(groups).tolist():
                for batch in table.filter(groups == group).to_batches():
                    writer.write_batch(batch)
                    pieces[group].append(written)
                    written += 1
    with pa.OSFile(str(file)) as source:
        reader = pa.ipc.open_file(source)
        for group in sorted(pieces):
            yield group, pa.Table.from_batches(map(reader.get_batch, pieces[group]), schema)
    file.unlink()
