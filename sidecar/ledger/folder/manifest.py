"""A ledger as a folder: one JSON Lines file for each stream, and `ledger.json`, which says how far they go."""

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
    """The ledger is complete up to here. None when it has read nothing."""
    rules: str
    sizes: dict[str, int] = {}
    """The committed bytes of each stream's file. A running writer may have added more."""
    inputs: list[tuple[str, str | None]] = []
    """What a replay read: each file, relative to the folder, with the name of its input."""
    unrevised_decisions: int = 0
    """Those that a change of rules has yet to reach."""
    generation: int = 0
    """How often erasures have replaced files. `sizes` are those of this generation: see `draft_of`."""
    purge_due: bool = False
    """The journal has an erasure or a withdrawal that the files do not yet reflect."""


def draft_of(folder: Path, stream: str, generation: int) -> Path:
    """Where a generation's file is written. Until it has been renamed, it stands in for `STREAM.jsonl`."""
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
        fields = msgspec.json.decode(file.read_bytes(), type=dict)
        require_format(f"the ledger in {folder}", fields.get("format"), FORMAT)
        return msgspec.convert(fields, Manifest)
    except FileNotFoundError:
        raise SidecarError(f"{folder} is not a finished ledger: it has no {MANIFEST}") from None
    except (OSError, msgspec.DecodeError) as error:
        raise SidecarError(f"cannot read {file}: {error}") from None
