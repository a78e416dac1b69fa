"""Builds a large archive cheaply, by repeating the demo's ledger under new ids and dates.

The demo's seven weeks are moved in time to make `SEASONS` seasons in a row, and each season's records are typed once.
Every copy then differs from those rows only in its ids. The rows go through the archive's own table writer, one
decision date at a time and in the order of their recording, which is how a compacted archive holds them.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.purging import purge
from sidecar.ledger.archive.table import DAY, NEXT_SEQUENCE, Partition
from sidecar.ledger.archive.tables import Archive
from sidecar.ledger.columns import typed
from sidecar.ledger.only import hash_of
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE

SEASONS, SEASON = 4, timedelta(weeks=7)
REQUESTS = 100
"""The journal also gets this many erasures of cases, of which the archive is purged, and as many withdrawals."""
_COPY = b"@@@@@@"
"""It stands for the copy's number in each id, and is as long, so that it can be replaced in Arrow's own bytes."""
_DATE = re.compile(rb'(?<=")\d{4}-\d\d-\d\d(?=T)')
_DRAWN = re.compile(rb'("(?:draw_)?(?:population|size)":)(\d+)')
_PIECE_ROWS = 4096
_DAY_US = 86_400_000_000


@dataclass
class Built:
    revisions: int
    copies: int
    """How many times it holds the demo's ledger."""
    day: date
    """A day in the middle of the archive, whose labels are mature, and which a draw covers."""
    decision_id: str


def build(demo: Path, out: Path, revisions: int) -> Built:
    """Write whole copies of the ledger in `demo` until the archive in `out` has this many revisions."""
    texts = {stream: (demo / f"{stream}.jsonl").read_bytes() for stream in (LABELS, QUARANTINE, JOURNAL)}
    each = texts[LABELS].count(b"\n")
    copies = -(-revisions // (each * SEASONS))
    texts[JOURNAL] = _DRAWN.sub(lambda found: b"%b%d" % (found[1], int(found[2]) * copies), texts[JOURNAL])
    archive = Archive.create(Location.folder(out), topic_ids={})
    for season in range(SEASONS):
        numbers = range(season * copies, (season + 1) * copies)
        rows, labels = _typed(LABELS, _in_season(texts[LABELS], season)), archive.table(LABELS)
        files = [
            file for where, part in _partitions(rows) for file in labels.write(where, _repeated(part, numbers, each))
        ]
        labels.commit(files, [], {})
        labels.commit([], [], {NEXT_SEQUENCE: max(file.last for file in labels.files) + 1})
        entries = _typed(QUARANTINE, _in_season(texts[QUARANTINE], season))
        archive.table(QUARANTINE).append(pa.concat_tables(_repeated(entries, numbers, each)))
        archive.copy(JOURNAL, _in_season(texts[JOURNAL], season), {}, "the demo")
    clock = datetime.fromisoformat(json.loads((demo / "ledger.json").read_text())["clock"]) + (SEASONS - 1) * SEASON
    first = json.loads(_in_season(texts[LABELS][: texts[LABELS].index(b"\n")], SEASONS // 2)[0])
    names = [first["decision_id"].replace(_COPY.decode(), f"{at:06}") for at in range(SEASONS * copies)]
    archive.copy(JOURNAL, _requests(first["path"], names[:: -(-len(names) // REQUESTS)], clock), {}, "the requests")
    archive.set_clock(clock, 0)
    purge(archive)
    day = datetime.fromisoformat(first["decision_time"]).date() + timedelta(days=10)
    return Built(each * copies * SEASONS, copies * SEASONS, day, names[len(names) // 2 + 1])


def _in_season(text: bytes, season: int) -> list[bytes]:
    @cache
    def moved(day: bytes) -> bytes:
        return (date.fromisoformat(day.decode()) + season * SEASON).isoformat().encode()

    text = _DATE.sub(lambda found: moved(found[0]), text)
    text = text.replace(b'_id":"T-', b'_id":"T-%b-' % _COPY).replace(b'"quarantine_id":"', b'"quarantine_id":"' + _COPY)
    return text.replace(b'"draw-', b'"draw-%d' % season).replace(b'"draw":"', b'"draw":"%d' % season).splitlines()


def _typed(stream: str, lines: list[bytes]) -> pa.Table:
    return typed(stream, lines, range(len(lines)), "the demo")


def _days(rows: pa.Table, column: str) -> np.ndarray:
    return rows[column].cast(pa.int64()).to_numpy() // _DAY_US


def _partitions(rows: pa.Table) -> Iterator[tuple[Partition, pa.Table]]:
    """The demo has one path."""
    days = _days(rows, "decision_time")
    for day in np.unique(days).tolist():
        yield {"path": rows["path"][0].as_py(), DAY: str(date(1970, 1, 1) + timedelta(day))}, rows.filter(days == day)


def _repeated(rows: pa.Table, numbers: range, each: int) -> Iterator[pa.Table]:
    """The rows once for each of these copies. Within a day of recording, one copy follows another."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, rows.schema) as writer:
        writer.write_table(rows.combine_chunks())
    plain = sink.getvalue().to_pybytes()
    rows = pa.concat_tables(pa.ipc.open_stream(plain.replace(_COPY, b"%06d" % at)).read_all() for at in numbers)
    copy = np.repeat(numbers, len(rows) // len(numbers))
    sequence = (_days(rows, "recorded_time") * 10**6 + copy) * each + rows["sequence"].to_numpy()
    changed = {"sequence": pa.array(sequence)}
    hashed = cache(hash_of)
    for of in ("decision", "case"):
        ids = pc.dictionary_encode(rows[f"{of}_id"].combine_chunks())
        changed[f"{of}_hash"] = pa.array(map(hashed, ids.dictionary.to_pylist()), pa.int64()).take(ids.indices)
    for name, column in changed.items():
        rows = rows.set_column(rows.schema.get_field_index(name), name, column)
    rows, order = rows.combine_chunks(), np.argsort(sequence)
    return (rows.take(order[at : at + _PIECE_ROWS]) for at in range(0, len(order), _PIECE_ROWS))


def _requests(path: str, decisions: list[str], clock: datetime) -> Iterator[bytes]:
    common = {"path": path, "event_time": clock.isoformat(), "recorded_time": clock.isoformat(), "format": 1}
    for name in decisions:
        yield json.dumps(common | {"type": "erasure", "case_id": f"gone-{name}"}).encode()
        yield json.dumps(common | {"type": "withdrawal", "decision_id": name}).encode()
