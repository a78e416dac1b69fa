"""Stages a load in an embedded sidecar's folder: `load-ID.blocks`, and then `load-ID.commit`."""

import fcntl
import os
import struct
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from sidecar.errors import SidecarError, require_format
from sidecar.join.loads import Commit, Load
from sidecar.join.store import FORMAT
from sidecar.rules.messages import Item
from sidecar.runtime.loads.blocks import Packer

_LENGTH = struct.Struct(">I")
_NEW_S = 10
"""A file that is no older than this may be about to be locked by its writer."""


class StagingFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def stage_and_commit(self, packer: Packer, items: Iterable[Item]) -> Commit:
        """The file is locked until it is committed, which tells it from one that was abandoned."""
        try:
            with self._new_file(self._blocks(packer.id)) as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                for block in packer.pack(items):
                    file.write(_LENGTH.pack(len(block)) + block)
                file.flush()
                os.fsync(file.fileno())
                self._write_commit(commit := packer.commit(0, file.tell()))
        except OSError as error:
            raise SidecarError(
                f"nothing was loaded, since {self._folder} cannot be written: {error.strerror}"
            ) from None
        return commit

    def commits(self) -> list[Commit]:
        """In the order in which they were made."""
        found = []
        for file in sorted(self._folder.glob("load-*.commit"), key=lambda file: file.stat().st_mtime_ns):
            with suppress(msgspec.DecodeError):
                found.append(commit := msgspec.json.decode(file.read_bytes(), type=Commit))
                require_format(str(file), commit.format, FORMAT)
        return found

    def next_block(self, load: Load) -> tuple[bytes, int] | None:
        """The block at the load's offset, and the offset after it. None if the file is gone or cut short."""
        with suppress(FileNotFoundError, PermissionError), self._blocks(load.commit.id).open("rb") as file:
            if os.fstat(file.fileno()).st_size == load.commit.end:
                file.seek(load.offset)
                return file.read(_LENGTH.unpack(file.read(_LENGTH.size))[0]), file.tell()
        return None

    def clear(self, loads: list[Load]) -> None:
        """Delete the files of those of these loads that are applied or lost, and of any that was abandoned."""
        ended = {self._blocks(load.commit.id).stem for load in loads if load.is_lost or not load.is_pending}
        for file in list(self._folder.glob("load-*.commit")):
            if file.stem in ended:
                file.with_suffix(".blocks").unlink(missing_ok=True)
                file.unlink()
        for file in list(self._folder.glob("load-*.blocks")):
            with suppress(OSError), file.open("rb") as stream:
                fcntl.flock(stream, fcntl.LOCK_SH | fcntl.LOCK_NB)
                if not file.with_suffix(".commit").exists() and time.time() - file.stat().st_mtime > _NEW_S:
                    file.with_suffix(".new").unlink(missing_ok=True)
                    file.unlink()

    def _blocks(self, load_id: str) -> Path:
        return self._folder / f"load-{load_id}.blocks"

    def _new_file(self, name: Path) -> BinaryIO:
        file = name.open("xb")
        if self._folder.stat().st_uid != os.getuid():  # The sidecar runs as another user, and has to read it.
            name.chmod(0o644)
        return file

    def _write_commit(self, commit: Commit) -> None:
        draft = self._blocks(commit.id).with_suffix(".new")
        with self._new_file(draft) as file:
            file.write(msgspec.json.encode(commit))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(draft.with_suffix(".commit"))
        directory = os.open(self._folder, os.O_RDONLY)
        try:
            os.fsync(directory)
        finally:
            os.close(directory)
