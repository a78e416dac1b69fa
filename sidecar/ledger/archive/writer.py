"""One run of `sidecar archive`. Each step is a commit or can be repeated, so the next run mends any crash."""

from datetime import datetime

from msgspec import Struct

from sidecar.errors import SidecarError
from sidecar.ledger.archive import current, format_1
from sidecar.ledger.archive.location import Location
from sidecar.ledger.archive.purging import purge
from sidecar.ledger.archive.table import FOLDER
from sidecar.ledger.archive.tables import CURRENT, LOST_UNTIL, Archive
from sidecar.ledger.archive.trimming import trim
from sidecar.ledger.topic import LedgerTopic
from sidecar.ledger.topics import TopicLedger
from sidecar.rules import ticks
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, STREAMS, TRAINING
from sidecar.settings import Settings

_REPLACED_HOURS = 6
"""How long a file stays after it was replaced, for whoever is still reading it."""


class Archived(Struct):
    clock: datetime | None
    added: dict[str, int]
    purged: int
    trimmed: dict[str, int]
    """By how many offsets the start of each topic has moved."""
    migrated: bool


def archive(settings: Settings, copy: Location | None = None, *, accept_loss: bool = False) -> Archived:
    """Bring the settings' archive up to date, or else a `copy`, for whose sake nothing is ever trimmed."""
    location, trim_after = (copy, None) if copy else (Location.of(settings), settings.archive.trim_after)
    with TopicLedger(settings) as source, location.failures("write"):
        topics = {stream: source.topic(stream) for stream in STREAMS}
        if location.format() is None:
            _require_no_other_files(location)
            for topic in topics.values():
                topic.starts(None, accept_loss=accept_loss)
        with location.locked():
            migrated = _prepare(location, {stream: topic.id for stream, topic in topics.items()})
            tables = (opened := Archive(location)).tables()
            added = {one: _copy(topics[one], opened, accept_loss) for one in (JOURNAL, LABELS, TRAINING, QUARANTINE)}
            opened.set_clock(source.clock, source.unrevised_decisions)
            purged = purge(opened)
            for stream in STREAMS:
                opened.table(stream).compact()
            # A copy loses what is erased at once. Its folder is locked, so no file there awaits a commit.
            hours, trimmed = 0 if copy and purged else _REPLACED_HOURS, {}
            for table in tables:
                table.vacuum(hours)
            # Current labels can take hours, or all the scratch space. That must not keep erased records anywhere else.
            try:
                if trim_after is not None and source.clock:
                    trimmed = {stream: trim(topics[stream], opened, trim_after) for stream in (LABELS, QUARANTINE)}
            finally:
                current.refresh(opened, settings.rulebook(), settings.archive.current_every)
                opened.table(CURRENT).vacuum(hours)
            return Archived(opened.clock()[0], added, purged, trimmed, migrated)


def _require_no_other_files(location: Location) -> None:
    for name in location.sizes("", recursive=False):
        if name[:1] not in "._" and name not in (FOLDER, "lost+found"):
            raise SidecarError(f"{location.name} holds {name} and is not an archive: choose another place")


def _prepare(location: Location, topic_ids: dict[str, str]) -> bool:
    """Make sure that there is an archive of the present format. Return whether one was migrated."""
    if (found := location.format()) is None:
        Archive.create(location, topic_ids)
    elif found == 1:
        format_1.migrate(location, topic_ids)
    format_1.remove_files(location)
    return found == 1


def _copy(topic: LedgerTopic, opened: Archive, accept_loss: bool) -> int:
    offsets = topic.starts(opened.table(topic.stream), accept_loss=accept_loss)
    counters = {LOST_UNTIL: ticks.micros(topic.lost_until)} if topic.lost_until else {}
    return opened.copy(topic.stream, topic.messages(offsets), offsets, f"topic {topic.name}", **counters)
