"""A folder's manifest, `ledger.json`, which says how much of each stream's file is committed."""

import os
from datetime import datetime
from pathlib import Path

import msgspec
from msgspec import Struct

from sidecar.errors import SidecarError, require_format
from sidecar.rules.ledger import FORMAT, to_json

MANIFEST = "ledger.json"


class Manifest(Struct):
    format: int
    clock: datetime | None
    """The ledger is complete up to this time. None when the sidecar has read nothing yet."""
    rules: str
    sizes: dict[str, int] = {}
    """The committed bytes of each stream's file. A running writer may have added more."""
    inputs: list[tuple[str, str | None]] = []
    """What a replay read: each file, relative to the folder, with the name of its input."""
    unrevised_decisions: int = 0
    """How many decisions have not yet been revised after a change of rules."""
    generation: int = 0
    """How many times erasures have replaced the files. `sizes` describes this generation's: see `draft_of`."""
    purge_due: bool = False
    """The journal has an erasure or a withdrawal that the files do not yet reflect."""
    is_sweeping: bool = False
    """A change of rules or holds has yet to reach every decision."""


def draft_of(folder: Path, stream: str, generation: int) -> Path:
    """Where a new generation of a stream's file is written. Until it is renamed, readers use it as `STREAM.jsonl`."""
    return folder / f".{stream}.jsonl.{generation}"


def write_manifest(folder: Path, manifest: Manifest, *, sync: bool = False) -> None:
    draft = folder / f".{MANIFEST}.new"
    with draft.open("wb") as file:
        file.write(to_json(manifest) + b"\n")
        if sync:
            file.flush()
            os.fsync(file.fileno())
    draft.replace(folder / MANIFEST)


def read_manifest(folder: Path) -> Manifest:
    file = folder / MANIFEST
    try:
        if not (text := file.read_bytes()):
            raise SidecarError(f"{folder} is not a finished ledger: run the command that was writing it again")
        fields = msgspec.json.decode(text, type=dict)
        require_format(f"the ledger in {folder}", fields.get("format"), FORMAT)
        return msgspec.convert(fields, Manifest)
    except FileNotFoundError:
        raise SidecarError(f"{folder} is not a finished ledger: it has no {MANIFEST}") from None
    except (OSError, msgspec.DecodeError) as error:
        raise SidecarError(f"cannot read {file}: {error}") from None
