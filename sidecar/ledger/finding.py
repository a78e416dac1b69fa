"""Finds the records that `Only` describes. An archive is searched by its typed columns, and a tail line by line.

It needs the analysis extra only if the ledger has an archive. Records come in no fixed order, each with its number.
"""

from collections.abc import Collection, Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
from msgspec import Struct

from sidecar.errors import SidecarError, require_format
from sidecar.ledger.heads import Head, LabelHead, Time
from sidecar.ledger.only import TAIL_START, Only
from sidecar.rules.ledger import FORMAT, LABELS

if TYPE_CHECKING:
    from sidecar.ledger.base import Ledger

H = TypeVar("H", bound=Head)
Found = tuple[int, Head, bytes]
"""A record's number, its head and its JSON."""


class _Present(Struct): ...


class Revision(LabelHead, kw_only=True):
    """What tells a label's revisions apart. An archive gives this without reading any JSON."""

    case_id: str
    decision_time: Time
    eligible: bool = False
    has_decision_record: bool = False
    decision: _Present | None = None
    sequence: int = 0


_REVISION = "sequence path decision_id case_id target revision recorded_time decision_time eligible has_decision_record"


def find(ledger: "Ledger", stream: str, only: Only, as_of: datetime | None = None) -> Iterator[Found]:
    """As `Ledger.scan`: the records that were recorded by `as_of`, less what has been erased."""
    if (limit := ledger.as_of(as_of)) is None:
        return
    erasures = ledger.erasures or None
    for number, head, line in find_all(ledger, stream, only):
        if head.recorded_time and head.recorded_time > limit and head.type != "erasure":
            continue
        if (left := line if erasures is None else erasures.left_of(stream, head, line)) is line:
            yield number, head, line
        elif left is not None and only.admits(head := ledger.decode(stream, left, Head)):
            yield number, head, left


def find_in_order(ledger: "Ledger", stream: str, only: Only, as_of: datetime | None = None) -> list[Found]:
    return sorted(find(ledger, stream, only, as_of), key=lambda found: found[0])


def find_all(ledger: "Ledger", stream: str, only: Only) -> Iterator[Found]:
    """As `Ledger.heads`: whatever their time, and even if they are erased."""
    kind = LabelHead if stream == LABELS else Head
    for table in archived_tables(ledger, stream, ["sequence", "json"], only):
        for number, line in zip(table["sequence"].to_pylist(), table["json"].cast("binary").to_pylist(), strict=True):
            head = ledger.decode(stream, line, kind)
            if head.format != FORMAT:
                require_format(f"{ledger.name}: a record of {stream}", head.format, FORMAT)
            yield number, head, line
    for number, head, line in _in_tail(ledger, stream, only, kind):
        is_dated = (only.start or only.end) and not head.retracted
        if not is_dated or only.covers(ledger.decode(stream, line, Revision).decision_time):
            yield number, head, line


def find_revisions(ledger: "Ledger", only: Only) -> Iterator[Revision]:
    """Of labels, whatever their time, and even if they are erased."""
    for table in archived_tables(ledger, LABELS, _REVISION.split(), only):
        try:
            yield from msgspec.convert(table.to_pylist(), list[Revision])
        except msgspec.ValidationError as error:
            raise SidecarError(f"{ledger.name}: a record of {LABELS} is damaged: {error}") from None
    for number, _, line in _in_tail(ledger, LABELS, only, LabelHead):
        revision = ledger.decode(LABELS, line, Revision)
        revision.sequence, revision.has_decision_record = number, revision.decision is not None
        if only.covers(revision.decision_time):
            yield revision


def archived_tables(ledger: "Ledger", stream: str, names: Collection[str], only: Only) -> Iterator[Any]:
    """Arrow tables with these columns of the archived records."""
    if not only.is_nothing and (files := ledger.archived(stream)):
        from sidecar.ledger import row_groups

        yield from row_groups.read(files, names, only)


def _in_tail(ledger: "Ledger", stream: str, only: Only, kind: type[H]) -> Iterator[tuple[int, H, bytes]]:
    decode = msgspec.json.Decoder(kind).decode
    for at, line in enumerate(() if only.is_nothing else ledger.tail(stream)):
        try:
            head = decode(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            if not line.strip():
                continue
            raise SidecarError(f"{ledger.name}: record {at + 1} of {stream} is damaged: {error}") from None
        if head.format != FORMAT:
            require_format(f"{ledger.name}: record {at + 1} of {stream}", head.format, FORMAT)
        if only.admits(head):
            yield TAIL_START + at, head, line
