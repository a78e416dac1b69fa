"""Adds to an archive whatever the topics have gained, and purges from it whatever has been erased.

Parts are written first and the manifest, with the offsets, last. So after a crash the parts that the manifest
does not list are deleted and copied again, and no record is lost or held twice.
"""

import fcntl
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
from msgspec import Struct

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.archive.columns import SCHEMAS, row_of
from sidecar.ledger.archive.reader import ArchiveLedger, ArchiveManifest, Copied, Part, read_manifest, read_part
from sidecar.ledger.base import ARCHIVE_MANIFEST
from sidecar.ledger.erasures import Erasures
from sidecar.ledger.heads import Head
from sidecar.ledger.topics import TopicLedger
from sidecar.rules.ledger import FORMAT, JOURNAL, LABELS, QUARANTINE, TRAINING, to_json

_BATCH_BYTES = 64 << 20
_LOCK = "_lock"
_PURGE_VERSION = 1
"""Raise this when a release makes erasures cover more, so that every part is purged again."""


class Archived(Struct):
    clock: datetime | None
    added: dict[str, int]
    purged: int


def archive(source: TopicLedger, folder: Path) -> Archived:
    try:
        with _opened(folder) as manifest:
            added = {stream: _copy(source, stream, folder, manifest) for stream in SCHEMAS}
            # The clock moves only once every topic has been copied up to it.
            manifest.clock = max(filter(None, (manifest.clock, source.clock)), default=None)
            manifest.unrevised_decisions = source.unrevised_decisions
            _commit(folder, manifest)
            return Archived(manifest.clock, added, _purge(folder, manifest))
    except OSError as error:
        raise SidecarError(f"cannot write the archive in {folder}: {error.strerror or error}") from None


@contextmanager
def _opened(folder: Path) -> Iterator[ArchiveManifest]:
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ARCHIVE_MANIFEST).exists():
        others = [file for file in folder.iterdir() if file.name[0] not in "._" and file.name != "lost+found"]
        if others:
            raise SidecarError(f"{folder} holds {others[0].name} and is not an archive: choose another --out")
    with (folder / _LOCK).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(f"another `sidecar archive` is writing to {folder}") from None
        if not (folder / ARCHIVE_MANIFEST).exists():
            _commit(folder, ArchiveManifest())
        yield read_manifest(folder)


def _copy(source: TopicLedger, stream: str, folder: Path, manifest: ArchiveManifest) -> int:
    topic_id = source.topic_id(stream)
    copied = manifest.streams.setdefault(stream, Copied(topic_id))
    if copied.topic_id != topic_id:
        raise SidecarError(f"{folder} is an archive of other topics than {source.name} are now: choose another --out")
    committed = {part.file(folder, stream) for part in copied.parts}
    for file in folder.glob(f"{stream}/recorded_date=*/*part-*.parquet*"):
        if file not in committed:
            file.unlink()

    days: dict[date, list[dict[str, Any]]] = defaultdict(list)
    count = size = 0
    today = (source.clock or datetime.now(UTC)).date()

    def flush() -> None:
        batch = copied.parts[-1].batch + 1 if copied.parts else 0
        for day, rows in sorted(days.items()):
            copied.parts.append(Part(batch, day))
            _write(copied.parts[-1].file(folder, stream), pa.Table.from_pylist(rows, SCHEMAS[stream]))
        days.clear()
        _commit(folder, manifest)

    for count, line in enumerate(source.messages(stream, copied.offsets), 1):
        head = source.decode(stream, line, Head)
        require_format(f"{source.name}: a record of {stream}", head.format, FORMAT)
        day = head.recorded_time.date() if head.recorded_time else today
        days[day].append(row_of(stream, source.decode(stream, line, dict)) | {"sequence": count, "json": line})
        size += len(line)
        if size >= _BATCH_BYTES:
            flush()
            size = 0
    flush()
    return count


def _purge(folder: Path, manifest: ArchiveManifest) -> int:
    """Rewrite the parts that hold erased records, since tools such as Spark do not apply the journal's erasures."""
    with ArchiveLedger(folder) as ledger:
        count = sum(head.type == "erasure" for _, head, _ in ledger.heads(JOURNAL))
        erasures = ledger.erasures
    up_to_date = count == manifest.erasures and manifest.purge_version == _PURGE_VERSION
    purged = 0
    # Labels go last, since they alone say which decisions an erased case had.
    for stream in (JOURNAL, QUARANTINE, TRAINING, LABELS):
        copied = manifest.streams[stream]
        for part in copied.parts[copied.purged if up_to_date else 0 :] if erasures else []:
            purged += _purge_part(part.file(folder, stream), stream, erasures)
        copied.purged = len(copied.parts)
    manifest.erasures, manifest.purge_version = count, _PURGE_VERSION
    _commit(folder, manifest)
    return purged


def _purge_part(file: Path, stream: str, erasures: Erasures) -> int:
    """Return how many records were removed, or lost their original."""
    table = read_part(file)
    keep, changed = [], []
    for sequence, line in zip(table["sequence"].to_pylist(), table["json"].cast(pa.binary()).to_pylist(), strict=True):
        left = erasures.left_of(stream, msgspec.json.decode(line, type=Head), line)
        keep.append(left == line)
        if left is not None and left != line:
            changed.append(row_of(stream, msgspec.json.decode(left)) | {"sequence": sequence, "json": left})
    if not all(keep):
        _write(file, pa.concat_tables([table.filter(keep), pa.Table.from_pylist(changed, table.schema)]))
    return keep.count(False)


def _write(file: Path, table: pa.Table) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with _replacing(file) as stream:
        pq.write_table(table, stream, compression="zstd", write_page_checksum=True)


def _commit(folder: Path, manifest: ArchiveManifest) -> None:
    with _replacing(folder / ARCHIVE_MANIFEST) as stream:
        stream.write(to_json(manifest) + b"\n")


@contextmanager
def _replacing(file: Path) -> Iterator[BinaryIO]:
    """Write a file atomically: it is complete and synced to disk before it is renamed into place."""
    draft = file.with_name(f".{file.name}.new")
    with draft.open("wb") as stream:
        yield stream
        stream.flush()
        os.fsync(stream.fileno())
    draft.replace(file)
    directory = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)
