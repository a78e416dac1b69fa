"""What the partitions have last announced in the clock topic. A worker keeps one board for all its partitions.

A chunk takes its sender's watermarks to one receiver. An announcement takes them to all the others at once, so an idle
ledger writes nothing to its log. It is part of a clock report, and commits with the batch that it describes.
"""

from typing import NamedTuple

from msgspec import Struct

from sidecar.rules.ticks import BEGINNING
from sidecar.runtime.live.chunks import Watermarks


class Announcement(Struct, frozen=True):
    """These are fields of `ClockReport`, which explains them."""

    ledger_id: str
    partition: int
    version: int
    watermarks: Watermarks
    chunks_sent: tuple[int, ...]
    chunks_applied: tuple[int, ...]
    has_backlog: bool
    log_end: int
    is_busy: bool
    is_behind: bool


class Posted(NamedTuple):
    announcement: Announcement
    log_ends: tuple[int, ...]
    """For each partition of the log, an offset at or after which the sender's later chunks lie.

    These ends were announced earlier in the clock topic. So the log had reached them before this announcement was
    written, and the sender's next transaction began later still.
    """


class View(NamedTuple):
    """The board at one moment."""

    posts: tuple[Posted, ...] = ()
    """The latest of each partition that has been heard."""
    settled: int = BEGINNING
    """Every watermark of these posts may be raised to this tick."""


class Board:
    def __init__(self, ledger_id: str, partitions: int) -> None:
        self._ledger_id, self._partitions = ledger_id, partitions
        self._posts: dict[int, Posted] = {}
        self._log_ends = [0] * partitions

    def post(self, announcement: Announcement) -> None:
        """Give it only committed announcements, in the order of the clock topic."""
        if announcement.ledger_id == self._ledger_id:  # A ledger that was deleted may have left its clock topic.
            self._log_ends[announcement.partition] = announcement.log_end
            self._posts[announcement.partition] = Posted(announcement, tuple(self._log_ends))

    def view(self) -> View:
        posts = tuple(self._posts[partition] for partition in sorted(self._posts))
        is_whole = len(posts) == self._partitions
        return View(posts, _settled([post.announcement for post in posts]) if is_whole else BEGINNING)


def _settled(announcements: list[Announcement]) -> int:
    """If every chunk that was sent has been applied, the lowest input watermark needs no further hop.

    Each partition would pass it on as its *decisions* watermark, and then as its *cases* watermark, without sending
    anything. So there is no need to wait until they have said so.
    """
    sent_to_each = zip(*(one.chunks_sent for one in announcements), strict=True)
    for one, sent in zip(announcements, sent_to_each, strict=True):
        if one.has_backlog or one.chunks_applied != sent or one.version != announcements[0].version:
            return BEGINNING
    return min(one.watermarks.input for one in announcements)
