"""The ledger: every label revision, training row, quarantine entry and journal entry that was written.

It is stored in one of three forms: on Kafka (`topics`, with `codec` and `clock_reports`), in a `folder`, or in a
Parquet `archive`. `open_ledger` reads any of them through one interface, `base.Ledger`, which leaves out what has been
erased. Only the archive needs the analysis extra.
"""

from pathlib import Path

from sidecar.errors import SidecarError
from sidecar.ledger.base import ARCHIVE_MANIFEST, Ledger
from sidecar.ledger.folder.reader import FolderLedger
from sidecar.settings import Settings

__all__ = ["Ledger", "open_ledger"]


def open_ledger(settings: Settings, folder: Path | None = None) -> Ledger:
    """Open the ledger in `folder`. Without one, open the configured topics, or else the embedded sidecar's folder.

    Use the result as a context manager.
    """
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
