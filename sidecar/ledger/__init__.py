"""The ledger: every label revision, training row, quarantine entry and journal entry that was written.

It is stored in a `folder`, or on Kafka (`topics`, with `codec` and `clock_reports`), where an `archive` can take over
its older records. `open_ledger` reads any of them through one interface, `base.Ledger`, which leaves out what has been
erased. Only an archive needs the analysis extra.
"""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from sidecar.errors import SidecarError
from sidecar.ledger.base import ARCHIVE_MANIFEST, Ledger
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.settings import Settings

if TYPE_CHECKING:
    from sidecar.ledger.archive.reader import ArchiveLedger

__all__ = ["Ledger", "open_ledger"]


def open_ledger(settings: Settings, folder: Path | None = None, *, unarchived: Collection[str] = ()) -> Ledger:
    """Open the ledger in `folder`. Without one, open the configured topics, or else the embedded sidecar's folder.

    The topics are read as one with the settings' archive, but for the `unarchived` streams. Use the result as a
    context manager.
    """
    if folder is None and not settings.kafka.bootstrap:
        folder = settings.embedded.folder
        if not folder.is_dir():
            raise SidecarError(f"there is no ledger in {folder}: give --ledger DIR, or set kafka.bootstrap")
    if folder is None:
        from sidecar.ledger.topics import TopicLedger

        return TopicLedger(settings, _archive_of(settings) if settings.archive.location else None, unarchived)
    return _archive_in(folder) if (folder / ARCHIVE_MANIFEST).exists() else FolderLedger(folder)


def _archive_in(folder: Path) -> Ledger:
    from sidecar.ledger.archive import format_1, location, reader, tables

    if (place := location.Location.folder(folder)).format() == 1:
        return format_1.Format1Ledger(folder)
    return reader.ArchiveLedger(tables.Archive(place))


def _archive_of(settings: Settings) -> "ArchiveLedger | None":
    """None until `sidecar archive` has first run."""
    from sidecar.ledger.archive import location, reader, tables

    if (found := (place := location.Location.of(settings)).format()) == 1:
        raise SidecarError(f"the archive in {place.name} has format 1: run `sidecar archive`, which migrates it")
    return reader.ArchiveLedger(tables.Archive(place)) if found else None
