"""A redrive of a replayed folder: its files go through again, whole, under today's settings."""

import os
import tempfile
from collections import Counter
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger import open_ledger
from sidecar.ledger.folder.manifest import MANIFEST, read_manifest
from sidecar.operate import text
from sidecar.operate.quarantine.entries import EntryFilter, open_entries
from sidecar.runtime.replay.run import replay
from sidecar.settings import Settings
from sidecar.terminal import counted


class Replayed(Struct):
    files: list[str]
    out: str | None
    """None for a dry run."""
    before: dict[str, int]
    after: dict[str, int]
    """`before` and `after` count the open entries by reason."""


def replay_again(
    settings: Settings, folder: Path, out: Path | None, entry_filter: EntryFilter, as_of: datetime | None
) -> Replayed:
    """Replay all of the folder's files. The filter only narrows what is counted, since a ledger needs every record."""
    manifest = read_manifest(folder) if (folder / MANIFEST).exists() else None
    if manifest is None or not manifest.inputs:
        raise SidecarError(f"{folder} does not say which files it was replayed from: run `sidecar replay` on them")
    # Links are not followed, since the names of a file's folders may give its columns.
    files = [(Path(os.path.normpath(folder.resolve() / file)), name) for file, name in manifest.inputs]
    for file, _ in files:
        if not file.is_file():
            raise SidecarError(f"{folder} was replayed from {file}, which is gone: run `sidecar replay` on its files")
    with open_ledger(settings, folder) as ledger:
        clock = ledger.as_of(as_of)
        before = Counter(entry.reason for entry in entry_filter.select(settings, open_entries(ledger, as_of).values()))
    with tempfile.TemporaryDirectory(prefix="sidecar-") as scratch:
        replay(settings, files, out or Path(scratch), clock)
        with open_ledger(settings, out or Path(scratch)) as ledger:
            after = Counter(entry.reason for entry in open_entries(ledger).values() if entry_filter.matches(entry))
    return Replayed([str(file) for file, _ in files], str(out) if out else None, dict(before), dict(after))


def describe(result: Replayed) -> str:
    row = "{:<28}{:>10}{:>10}".format
    lines = [f"Replayed {counted(len(result.files), 'file')} under these settings.", ""]
    lines.append(row("Open in quarantine", "before", "after"))
    for reason in sorted(result.before | result.after):
        lines.append(row(f"  {reason}", f"{result.before.get(reason, 0):,}", f"{result.after.get(reason, 0):,}"))
    end = f"The new ledger is in {result.out}" if result.out else "Nothing was kept: give --out DIR for the new ledger."
    return text.screen([*lines, "", end])
