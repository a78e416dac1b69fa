"""The folder of an embedded sidecar, in which the ledger and the state move together or not at all."""

import fcntl
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct

from sidecar.errors import SidecarError, require_format
from sidecar.join.engine import Batch, Progress
from sidecar.rules import ledger, ticks
from sidecar.rules.rulebook import Rulebook
from sidecar.stores.folder import MANIFEST, Manifest, lines_of, read_manifest, write_manifest
from sidecar.stores.sqlite import SqliteStore

FORMAT = 2
STATE = "state.sqlite"
_CHECKPOINT = b"#checkpoint"


class Checkpoint(Struct):
    """Stored in the same transaction as the changes that it follows."""

    format: int
    progress: Progress
    rules: Rulebook
    sizes: dict[str, int]
    case_fingerprint: str


class Storage(ExitStack):
    """A context manager. Entering takes the folder for this process, and undoes whatever a crash left unfinished."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.checkpoint: Checkpoint | None = None
        self._files: dict[str, BinaryIO] = {}

    def __enter__(self) -> "Storage":
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    def commit(self, batch: Batch, rules: Rulebook, case_fingerprint: str) -> None:
        for stream, lines in lines_of(batch.outputs).items():  # 1. After a crash here, these lines are cut off.
            file = self._files[stream]
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())
        sizes = {stream: file.tell() for stream, file in self._files.items()}
        self.checkpoint = Checkpoint(FORMAT, batch.progress, rules, sizes, case_fingerprint)
        batch.changes.values[_CHECKPOINT] = msgspec.json.encode(self.checkpoint)
        self.store.save(batch.changes)  # 2. From here the batch has happened.
        tick = batch.progress.tick  # 3. Readers may now see it. After a crash before this, the next commit tells them.
        clock = ticks.time_of(tick - 1) if tick > ticks.BEGINNING else None
        manifest = Manifest(ledger.FORMAT, clock, rules.digest, sizes, unrevised_decisions=batch.progress.unrevised)
        write_manifest(self.folder, manifest)

    def _open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        directory = os.open(self.folder, os.O_RDONLY)
        self.callback(os.close, directory)
        try:
            fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SidecarError(
                f"another sidecar is running in {self.folder}: stop it, or set embedded.folder"
            ) from None
        if not (self.folder / STATE).exists():
            self._refuse_a_stranger()
        self.store = self.enter_context(closing(SqliteStore(self.folder / STATE, durable=True)))
        if stored := self.store.get([_CHECKPOINT])[0]:
            fields = msgspec.json.decode(stored)
            require_format(f"the state in {self.folder}", fields.get("format"), FORMAT)
            self.checkpoint = msgspec.convert(fields, Checkpoint)
            self._check_sizes(self.checkpoint.sizes)
        else:
            self._refuse_a_stranger()
        for stream in ledger.STREAMS:
            file = self._files[stream] = self.enter_context(self._file(stream).open("ab"))
            file.truncate(self.checkpoint.sizes.get(stream, 0) if self.checkpoint else 0)
            file.seek(0, os.SEEK_END)
        os.fsync(directory)

    def _file(self, stream: str) -> Path:
        return self.folder / f"{stream}.jsonl"

    def _size(self, stream: str) -> int:
        return self._file(stream).stat().st_size if self._file(stream).exists() else 0

    def _refuse_a_stranger(self) -> None:
        if (self.folder / MANIFEST).exists() or any(map(self._size, ledger.STREAMS)):
            raise SidecarError(
                f"{self.folder} holds a ledger but not its state, as after a replay: "
                f"set embedded.folder to an empty folder, or put {STATE} back"
            )

    def _check_sizes(self, sizes: dict[str, int]) -> None:
        published: dict[str, int] = {}
        with suppress(SidecarError):  # It is not synced to disk, and is about to be written afresh.
            published = read_manifest(self.folder).sizes
        restore = "restore the whole folder from one backup"
        for stream, size in sizes.items():
            if self._size(stream) < size:
                raise SidecarError(f"{self._file(stream)} is shorter than the {size} bytes written to it: {restore}")
            if published.get(stream, 0) > size:
                raise SidecarError(f"{self.folder / STATE} is older than the ledger beside it: {restore}")
