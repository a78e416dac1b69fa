"""Where an archive is: a folder, or a place in an S3 bucket."""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import msgspec
import pyarrow as pa
from deltalake.exceptions import CommitFailedError, DeltaError
from pyarrow import fs

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.base import ARCHIVE_MANIFEST
from sidecar.rules.ledger import to_json
from sidecar.settings import Settings
from sidecar.settings.archive import S3

FORMAT = 2
_LOCK = "_lock"


@dataclass(frozen=True)
class Location:
    """Its methods take names that are relative to it."""

    name: str
    filesystem: Any
    options: dict[str, str] = field(default_factory=dict, repr=False)
    """What `deltalake` needs to reach the same place."""

    @classmethod
    def folder(cls, folder: Path) -> Self:
        return cls(str(folder.resolve()), fs.LocalFileSystem())

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """The one that `archive.location` names. Without keys, S3 is reached with the machine's own AWS role."""
        archive = settings.archive
        name = (archive.location or "").replace("{prefix}", settings.kafka.prefix)
        if not name.startswith(S3):
            return cls.folder(Path(name))
        key, secret = archive.read_keys()
        endpoint = archive.endpoint and archive.endpoint.rstrip("/")
        options = {
            "aws_region": archive.region,
            "aws_endpoint_url": endpoint,
            "aws_allow_http": "true" if endpoint and endpoint.startswith("http://") else None,
            "aws_access_key_id": key,
            "aws_secret_access_key": secret,
        }
        bucket = fs.S3FileSystem(access_key=key, secret_key=secret, region=archive.region, endpoint_override=endpoint)
        return cls(name, bucket, {option: value for option, value in options.items() if value})

    @property
    def is_local(self) -> bool:
        return not self.name.startswith(S3)

    def url(self, name: str) -> str:
        """For `deltalake`, which would take some characters of a folder's name for escapes."""
        if re.search(r"%[0-9A-Fa-f]{2}|\\", self.name):
            raise SidecarError(f"Delta tables cannot be in {self.name}: move it to a folder with no % or backslash")
        return f"{self.name}/{name}"

    def _path(self, name: str) -> str:
        return f"{self.name.removeprefix(S3)}/{name}".rstrip("/")

    def open(self, name: str) -> Any:
        return self.filesystem.open_input_file(self._path(name))

    @contextmanager
    def create(self, name: str) -> Iterator[Any]:
        """Once the block has ended, the file outlasts a loss of power."""
        if self.is_local:
            Path(self._path(name)).parent.mkdir(parents=True, exist_ok=True)
        with self.filesystem.open_output_stream(self._path(name)) as stream:
            yield stream
        self.sync(name)

    def sync(self, name: str) -> None:
        """Put a file on the disk, with the folders that lead to it. Neither Arrow nor `deltalake` does."""
        for part in (Path(name), *Path(name).parents) if self.is_local else ():
            descriptor = os.open(self.name / part, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def delete(self, name: str) -> None:
        with suppress(FileNotFoundError):
            self.filesystem.delete_file(self._path(name))

    def sizes(self, folder: str, *, recursive: bool) -> dict[str, int | None]:
        """The size of everything in a folder, by its name within that folder."""
        base = self._path(folder)
        found = self.filesystem.get_file_info(fs.FileSelector(base, allow_not_found=True, recursive=recursive))
        return {one.path[len(base) + 1 :]: one.size for one in found}

    def format(self) -> int | None:
        """The version of the archive's format, or None if there is no archive here."""
        with self.failures("read"):
            try:
                with self.open(ARCHIVE_MANIFEST) as file:
                    found: int = msgspec.json.decode(file.read(), type=dict).get("format", 0)
            except FileNotFoundError:
                return None
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                raise SidecarError(f"cannot read {self.name}/{ARCHIVE_MANIFEST}: {error}") from None
        require_format(f"the archive in {self.name}", found, FORMAT)
        return found

    def stamp(self) -> None:
        """Declare this an archive of the present format, in one atomic step."""
        draft = f".{ARCHIVE_MANIFEST}.new" if self.is_local else ARCHIVE_MANIFEST
        with self.create(draft) as file:
            file.write(to_json({"format": FORMAT}) + b"\n")
        if self.is_local:
            os.replace(self._path(draft), self._path(ARCHIVE_MANIFEST))
            self.sync(ARCHIVE_MANIFEST)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep a second writer out of a folder. On S3 there is no lock, and one of the two fails at a commit."""
        if not self.is_local:
            yield
            return
        Path(self.name).mkdir(parents=True, exist_ok=True)
        with open(self._path(_LOCK), "w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise SidecarError(f"another `sidecar archive` is writing to {self.name}") from None
            yield

    @contextmanager
    def failures(self, verb: str) -> Iterator[None]:
        """Turn what the libraries raise into an error that names the archive."""
        try:
            yield
        except CommitFailedError as error:
            cause = " ".join(str(error).split())
            raise SidecarError(f"another `sidecar archive` may be writing to {self.name}: {cause}") from None
        except (OSError, DeltaError, pa.ArrowException) as error:
            raise SidecarError(f"cannot {verb} the archive in {self.name}: {' '.join(str(error).split())}") from None
