"""A ledger in a folder of JSON Lines files, which a running sidecar may still be adding to."""

import os
from collections.abc import Iterator
from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.ledger.base import Ledger
from sidecar.ledger.folder.manifest import MANIFEST, Manifest, draft_of, read_manifest
from sidecar.ledger.lines import read_lines
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, STREAMS


class FolderLedger(Ledger):
    """The files are held open, so a replay or an erasure that replaces them does not change what is read."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.name = str(folder)
        self._files: dict[str, tuple[int, int]] = {}
        try:
            manifest = self._open_all(folder)
            if manifest:
                self.clock, self.purge_due = manifest.clock, manifest.purge_due
                self.unrevised_decisions = manifest.unrevised_decisions
            else:
                times = (head.recorded_time for s in (LABELS, QUARANTINE, JOURNAL) for _, head, _ in self.heads(s))
                self.clock = max(filter(None, times), default=None)
        except SidecarError:
            self.close()
            raise

    def _open_all(self, folder: Path) -> Manifest | None:
        """Open every stream's file from the same generation, and return its manifest.

        A writer raises the manifest's generation before it replaces any file. So if the generation is unchanged after
        the files are opened, they all belong to it. Otherwise they are opened again.
        """
        manifest = _manifest_in(folder)
        if manifest is None and not (folder / f"{LABELS}.jsonl").exists():
            raise SidecarError(f"{folder} is not a ledger: it has no {LABELS}.jsonl")
        while True:
            opened = {stream: self._open(folder, stream, manifest.generation if manifest else 0) for stream in STREAMS}
            if manifest is None or (now := _manifest_in(folder) or manifest).generation == manifest.generation:
                break
            self.close()
            manifest = now
        for stream, descriptor in opened.items():
            size = 0 if descriptor is None else os.fstat(descriptor).st_size
            committed = manifest.sizes.get(stream, size) if manifest else size
            if size < committed:
                has = "is missing" if descriptor is None else f"is cut short: it has {size} bytes"
                raise SidecarError(f"{folder / stream}.jsonl {has}, and {MANIFEST} says {committed} were written")
            if descriptor is not None:
                self._files[stream] = descriptor, committed
        return manifest

    def _open(self, folder: Path, stream: str, generation: int) -> int | None:
        for file in (draft_of(folder, stream, generation), folder / f"{stream}.jsonl"):
            try:
                return self.enter_context(file.open("rb", buffering=0)).fileno()
            except FileNotFoundError:
                continue
            except OSError as error:
                raise SidecarError(f"cannot read {file}: {error.strerror}") from None
        return None

    def lines(self, stream: str) -> Iterator[bytes]:
        return read_lines(f"{self.name}/{stream}.jsonl", *self._files[stream]) if stream in self._files else iter(())


def _manifest_in(folder: Path) -> Manifest | None:
    return read_manifest(folder) if (folder / MANIFEST).exists() else None
