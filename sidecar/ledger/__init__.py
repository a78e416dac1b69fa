"""Reads a ledger: from a folder, from the live topics, or from a Parquet archive. Only the last needs an extra."""

from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.ledger.base import ARCHIVE_MANIFEST, Ledger
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.settings import Settings

__all__ = ["Ledger", "open_ledger"]


def open_ledger(settings: Settings, folder: Path | None = None) -> Ledger:
    """The ledger in `folder`, else on the configured topics, else of the embedded sidecar. A context manager."""
    if folder is None and not settings.kafka.bootstrap:
        folder = settings.embedded.folder
        if not folder.is_dir():
            raise SidecarError(f"there is no ledger in {folder}: give --ledger DIR, or set kafka.bootstrap")
    if folder is None:
        from sidecar.ledger.topics import TopicLedger

        return TopicLedger(settings)
    if (folder / ARCHIVE_MANIFEST).exists():
        from sidecar.ledger.archive.reader import ArchiveLedger

        return ArchiveLedger(folder)
    return FolderLedger(folder)
