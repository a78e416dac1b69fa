"""Says which records of a stream are wanted, so that an archive can leave the others unread."""

from collections.abc import Collection, Iterable
from datetime import datetime
from hashlib import md5

from msgspec import Struct

from sidecar.ledger.heads import Head, Name

TAIL_START = 2**62
"""The number of the first record that is not archived. Numbers rise in the order in which a key's records came."""


class Only(Struct, frozen=True, kw_only=True):
    """A record must meet every condition that is given."""

    path: str | None = None
    target: str | None = None
    types: Collection[str] | None = None
    """Of journal entries."""
    start: datetime | None = None
    end: datetime | None = None
    """A label's decision is at or after `start`, and before `end`. A retraction has no time, and always fits."""
    recorded_since: datetime | None = None
    decisions: Collection[str] | None = None
    cases: Collection[str] | None = None
    """If both sets of ids are given, a record needs to be in only one."""
    erased_by: int | None = None
    """A promise that the journal's first so many erasures cover every wanted record, so a purged file has none."""

    @property
    def names_ids(self) -> bool:
        return self.decisions is not None or self.cases is not None

    @property
    def is_nothing(self) -> bool:
        return self.names_ids and not (self.decisions or self.cases)

    def admits(self, head: Head) -> bool:
        """It leaves the period aside, since a head has no decision time."""
        return (
            (not self.names_ids or head.decision_id in (self.decisions or ()) or head.case_id in (self.cases or ()))
            and self.path in (None, head.path)
            and self.target in (None, head.target)
            and (self.types is None or head.type in self.types)
            and not (self.recorded_since and head.recorded_time and head.recorded_time < self.recorded_since)
        )

    def covers(self, decision_time: datetime) -> bool:
        return (self.start is None or self.start <= decision_time) and (self.end is None or decision_time < self.end)


def ids_in(names: Iterable[Name]) -> set[str]:
    """The ids without their paths."""
    return {name for _, name in names if name is not None}


def hash_of(name: str) -> int:
    """What the column `decision_hash` or `case_hash` holds for this id."""
    return int.from_bytes(md5(name.encode(errors="surrogatepass"), usedforsecurity=False).digest()[8:], "little") >> 1
