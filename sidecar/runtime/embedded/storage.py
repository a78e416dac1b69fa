"""The folder of an embedded sidecar, in which the ledger and the state move together or not at all.

Erasures replace the ledger's files. The new ones are written as drafts, and become the ledger once the checkpoint
has their generation and sizes.
"""

import fcntl
import os
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sidecar.errors import SidecarError, require_format
from sidecar.join.batch import Batch, Progress
from sidecar.join.loads import Load
from sidecar.join.store import Changes
from sidecar.join.stores.sqlite import SqliteStore, peek
from sidecar.ledger.folder import purging
from sidecar.ledger.folder.manifest import MANIFEST, Manifest, draft_of, read_manifest, write_manifest
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.ledger.lines import lines_of
from sidecar.rules import ledger, ticks
from sidecar.rules.rulebook import Rulebook
from sidecar.runtime.embedded.erasing import ErasedIds, next_purge_tick

FORMAT = 2
STATE = "state.sqlite"
CHECKPOINT_KEY = b"#checkpoint"


class Checkpoint(Struct):
    """Stored in the same transaction as the changes that it follows."""

    format: int
    progress: Progress
    rules: Rulebook
    sizes: dict[str, int]
    case_fingerprint: str
    generation: int = 0
    purge_due: bool = True
    """Format 1 lacks it, and left erased records in the files."""
    loads: list[Load] = []


def peek_checkpoint(folder: Path) -> Checkpoint:
    """The last one of a sidecar that may be running."""
    if (stored := peek(folder / STATE, [CHECKPOINT_KEY])[0]) is None:
        raise SidecarError(f"the sidecar in {folder} has not finished starting")
    return _decode_checkpoint(stored, folder)


def _decode_checkpoint(stored: bytes, folder: Path) -> Checkpoint:
    fields = msgspec.json.decode(stored)
    require_format(f"the state in {folder}", fields.get("format"), FORMAT)
    return msgspec.convert(fields, Checkpoint)


class Storage(ExitStack):
    """A context manager. Entering takes the folder for this process, and undoes whatever a crash left unfinished."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder = folder
        self.checkpoint: Checkpoint | None = None
        self._files: dict[str, BinaryIO] = {}
        self._erased = ErasedIds()
        self._next_purge_tick = ticks.BEGINNING

    def __enter__(self) -> "Storage":
        try:
            self._open()
        except BaseException:
            self.close()
            raise
        return self

    def commit(self, batch: Batch, rules: Rulebook, case_fingerprint: str, loads: list[Load]) -> None:
        last = self.checkpoint
        due = self._erased.note(batch.outputs) or (last is not None and last.purge_due)
        self._append(self._erased.left_of(batch.outputs))
        generation = last.generation if last else 0
        checkpoint = Checkpoint(FORMAT, batch.progress, rules, self._sizes(), case_fingerprint, generation, due, loads)
        self._save(checkpoint, batch.changes)
        if due and batch.progress.tick >= self._next_purge_tick:
            self._purge()

    def _append(self, outputs: list[ledger.Output]) -> None:
        for stream, lines in lines_of(outputs).items():  # 1. After a crash here, these lines are cut off.
            file = self._files[stream]
            file.write(lines)
            file.flush()
            os.fsync(file.fileno())

    def _save(self, checkpoint: Checkpoint, changes: Changes | None = None) -> None:
        changes = changes or Changes()
        changes.values[CHECKPOINT_KEY] = msgspec.json.encode(checkpoint)
        self.store.save(changes)  # 2. From here the batch has happened.
        self.checkpoint = checkpoint
        self._publish(checkpoint)  # 3. Readers may now see it. After a crash before this, the next start tells them.

    def _publish(self, checkpoint: Checkpoint, *, sync: bool = False) -> None:
        tick = checkpoint.progress.tick
        manifest = Manifest(
            ledger.FORMAT,
            ticks.time_of(tick - 1) if tick > ticks.BEGINNING else None,
            checkpoint.rules.digest,
            checkpoint.sizes,
            unrevised_decisions=checkpoint.progress.unrevised,
            generation=checkpoint.generation,
            purge_due=checkpoint.purge_due,
            is_sweeping=checkpoint.progress.sweep is not None,
        )
        write_manifest(self.folder, manifest, sync=sync)

    def _purge(self) -> None:
        assert self.checkpoint
        with FolderLedger(self.folder) as current:
            retractions = purging.missing_retractions(current, self.checkpoint.rules.paths)
            erasures = current.erasures
        if retractions:  # They go in first, while the rows that call for them are still there.
            self._append(retractions)
            self._save(replace(self.checkpoint, sizes=self._sizes()))
        generation = self.checkpoint.generation + 1
        with FolderLedger(self.folder) as current:
            current.erasures = erasures
            sizes = purging.write_drafts(current, self.folder, generation)  # After a crash here, they are deleted.
        if sizes:
            os.fsync(self._directory)
            self._save(replace(self.checkpoint, sizes=self._sizes() | sizes, generation=generation))
            self._open_files()  # After a crash before this, the next start does it.
        self.store.purge()
        self._save(replace(self.checkpoint, purge_due=False))
        self._next_purge_tick = next_purge_tick(self.checkpoint.progress.tick, sum(self._sizes().values()))

    def _sizes(self) -> dict[str, int]:
        return {stream: file.tell() for stream, file in self._files.items()}

    def _open(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._directory = directory = os.open(self.folder, os.O_RDONLY)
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
        if stored := self.store.get([CHECKPOINT_KEY])[0]:
            self.checkpoint = _decode_checkpoint(stored, self.folder)
            self._check_sizes(self.checkpoint)
        else:
            self._refuse_a_stranger()
        self.callback(self._close_files)
        self._open_files()
        if self.checkpoint:
            with FolderLedger(self.folder) as current:
                self._erased = ErasedIds(head for _, head, _ in current.heads(ledger.JOURNAL))

    def _open_files(self) -> None:
        """Make the files those of the checkpoint: its drafts take their names, and what came after it goes."""
        self._close_files()
        if self.checkpoint:
            self._publish(self.checkpoint, sync=True)  # Readers must know of a generation before they meet its files.
            os.fsync(self._directory)
        for stream in ledger.STREAMS:
            name = self.folder / f"{stream}.jsonl"
            if self._file(stream) != name:
                self._file(stream).replace(name)
            for abandoned in self.folder.glob(f".{stream}.jsonl.[0-9]*"):
                abandoned.unlink()
            file = self._files[stream] = name.open("ab")
            file.truncate(self.checkpoint.sizes.get(stream, 0) if self.checkpoint else 0)
            file.seek(0, os.SEEK_END)
        os.fsync(self._directory)

    def _close_files(self) -> None:
        while self._files:
            self._files.popitem()[1].close()

    def _file(self, stream: str) -> Path:
        draft = draft_of(self.folder, stream, self.checkpoint.generation if self.checkpoint else 0)
        return draft if draft.exists() else self.folder / f"{stream}.jsonl"

    def _size(self, stream: str) -> int:
        return self._file(stream).stat().st_size if self._file(stream).exists() else 0

    def _refuse_a_stranger(self) -> None:
        if (self.folder / MANIFEST).exists() or any(map(self._size, ledger.STREAMS)):
            raise SidecarError(
                f"{self.folder} holds a ledger but not its state, as after a replay: "
                f"set embedded.folder to an empty folder, or put {STATE} back"
            )

    def _check_sizes(self, checkpoint: Checkpoint) -> None:
        published = None
        with suppress(SidecarError):  # It is not synced to disk, and is about to be written afresh.
            published = read_manifest(self.folder)
        restore = "restore the whole folder from one backup"
        for stream, size in checkpoint.sizes.items():
            if published and (published.generation, published.sizes.get(stream, 0)) > (checkpoint.generation, size):
                raise SidecarError(f"{self.folder / STATE} is older than the ledger beside it: {restore}")
            if self._size(stream) < size:
                raise SidecarError(f"{self._file(stream)} is shorter than the {size} bytes written to it: {restore}")
