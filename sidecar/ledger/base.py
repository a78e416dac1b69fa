"""The interface of every form of ledger: a clock, and each stream's records as of a time, without erased ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.erasures import Erasures, read_erasures
from sidecar.ledger.heads import Head, LabelHead
from sidecar.ledger.truncation import Truncation, read_truncation
from sidecar.rules.ledger import FORMAT, LABELS

ARCHIVE_MANIFEST = "_archive.json"
"""The name starts with an underscore so that Spark, Trino and Arrow do not take the file for data."""
T = TypeVar("T")


def rfc3339(time: datetime) -> str:
    return time.isoformat().replace("+00:00", "Z")


@dataclass(frozen=True)
class ArchivedFile:
    """A Parquet file with some of a stream's records in typed columns, in the order of their `sequence`."""

    name: str
    """Where it is, for messages."""
    partition: dict[str, str | None]
    """The columns that are the same in all its rows, such as `path` and `decision_date`. The file leaves them out."""
    last_recorded: datetime | None
    """No row was recorded after this time. None if no row has a time."""
    open: Callable[[], Any]
    """Returns a `pyarrow.NativeFile`."""
    purged_erasures: int
    """It holds nothing of the journal's first so many erasures."""


class Ledger(ExitStack, ABC):
    name: str
    """Where it is, for messages."""
    clock: datetime | None
    """The ledger is complete up to this time. None when the sidecar has read nothing yet."""
    unrevised_decisions = 0
    """How many decisions, as of the clock, have not yet been revised after a change of rules."""
    purge_due = False
    """Whether the files still hold erased records that their writer is about to remove."""

    @abstractmethod
    def lines(self, stream: str) -> Iterator[bytes]:
        """The JSON of every committed record, erased ones included. Each reading gives the same, in the same order."""

    def archived(self, stream: str) -> Sequence[ArchivedFile]:
        """The files that hold the start of the stream, erased records included. Each call gives the same."""
        return ()

    def tail(self, stream: str) -> Iterator[bytes]:
        """Those of `lines` that come after the `archived` files."""
        return self.lines(stream)

    def lost_until(self, stream: str) -> datetime | None:
        """If the stream's oldest records are gone, as under a retention, the time by which they were all written."""
        return None

    def as_of(self, wanted: datetime | None = None) -> datetime | None:
        """The time to read at. Past the clock the answer could still change, so that is refused."""
        if wanted and self.clock and wanted > self.clock:
            raise SidecarError(
                f"--as-of {rfc3339(wanted)} is past the ledger's clock: it is complete up to {rfc3339(self.clock)}"
            )
        return (wanted or self.clock) if self.clock else None

    def records(self, stream: str, as_of: datetime | None = None, **wanted: str | None) -> Iterator[dict[str, Any]]:
        """The records of a stream, such as `records("labels", decision_id="d1")`. See `scan`."""
        fields = [(name, value) for name, value in wanted.items() if value is not None]
        for _, head, line in self.scan(stream, as_of):
            if all(getattr(head, name) == value for name, value in fields):
                yield self.decode(stream, line, dict)

    def scan(self, stream: str, as_of: datetime | None = None) -> Iterator[tuple[int, Head, bytes]]:
        """Yield the position in `lines`, the head and the JSON of each record that was recorded at or before `as_of`.

        Erased records are left out, even if the erasure came after `as_of`.
        """
        if (limit := self.as_of(as_of)) is None:
            return
        erasures = self.erasures or None
        for number, head, line in self.heads(stream):
            if head.recorded_time and head.recorded_time > limit and head.type != "erasure":
                continue
            if (left := line if erasures is None else erasures.left_of(stream, head, line)) is line:
                yield number, head, line
            elif left is not None:
                yield number, self.decode(stream, left, Head), left

    def heads(self, stream: str) -> Iterator[tuple[int, Head, bytes]]:
        """Like `scan`, but yield every record, whatever its time and even if it is erased."""
        decode = msgspec.json.Decoder(LabelHead if stream == LABELS else Head).decode
        for number, line in enumerate(self.lines(stream)):
            try:
                head = decode(line)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if not line.strip():
                    continue
                raise SidecarError(f"{self.name}: record {number + 1} of {stream} is damaged: {error}") from None
            if head.format != FORMAT:
                require_format(f"{self.name}: record {number + 1} of {stream}", head.format, FORMAT)
            yield number, head, line

    def decode(self, stream: str, line: bytes, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise SidecarError(f"{self.name}: a record of {stream} is damaged: {error}") from None

    @cached_property
    def erasures(self) -> Erasures:
        return read_erasures(self)

    @cached_property
    def truncation(self) -> Truncation | None:
        return read_truncation(self)

    def is_whole_from(self, start: datetime | None, skew: timedelta) -> bool:
        """Whether it has all the records of the decisions from `start` on. `skew` is their path's `clock_skew`."""
        return self.truncation is None or (start is not None and start >= self.truncation.whole_from(skew))
