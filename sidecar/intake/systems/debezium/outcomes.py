"""Keeps an outcome in step with its row: it is withdrawn when the row is deleted, filtered out or moved.

An outcome is stored with its decision, so a withdrawal has to name that decision. Only the old row can say which it
was. By default PostgreSQL sends none for an update, and for a delete only the key, with a null, a zero or the default
in each other column. Such a change puts every label of the source in doubt, unless the key or the settings show that
the row cannot have named another decision.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import tzinfo
from itertools import chain
from typing import Any

from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats.connect import Unreadable
from sidecar.intake.formats.tables import fold
from sidecar.intake.mapping import Mapping
from sidecar.intake.message import Message
from sidecar.intake.native import UncheckedRecord
from sidecar.intake.systems.debezium import losses
from sidecar.intake.systems.debezium.change import Change, Row
from sidecar.intake.systems.debezium.columns import Columns
from sidecar.intake.systems.debezium.rows import RowMapping, without_filters
from sidecar.parsing.faults import Fault
from sidecar.parsing.native_types import id_as_text
from sidecar.settings.inputs import DELETED, InputSettings, RecordSettings
from sidecar.settings.sources import Source

_SERIES = ("path", "target", "source", "event_id")
_NO_OLD_ROW = (
    "The delete lacks the old row's columns, so it does not say which outcome to withdraw, and the source's labels get "
    "the gap feed_outage. Set the table's REPLICA IDENTITY to FULL, or have the database log whole rows. Then "
    "withdraw the outcome, dismiss this entry, and vouch for the source."
)
_MAY_HAVE_MOVED = (
    "The update lacks the old row's {column}, so its outcome may also stand on another label, and the source's labels "
    "get the gap feed_outage. If no update changes that column, set ids_never_change = true on the input and redrive "
    "this entry. Otherwise send whole rows, unflattened and with REPLICA IDENTITY FULL, withdraw the outcomes that "
    "moved, and dismiss this entry. Then vouch for the source."
)
_NO_DELETES = (
    "The flattened row has no __deleted, so deletes are dropped or sent as bare tombstones. Set the transform's "
    "delete.tombstone.handling.mode to rewrite, or map deleted = false if no row is ever deleted."
)


class OutcomeMapping(RowMapping):
    def __init__(
        self,
        settings: InputSettings,
        record: RecordSettings,
        declared: DeclaredPaths,
        checks_values: bool,
        zone: tzinfo | None,
        siblings: Sequence["OutcomeMapping"],
    ) -> None:
        """`siblings` are all the outcome mappings of the input, in order, including this one."""
        super().__init__(settings, record, declared, checks_values, zone)
        self._siblings = siblings
        self.sources = losses.sources_of(record, declared)
        fields = record.fields()
        self._maps_deleted = DELETED in fields
        owner = fields.get("decision_id") or fields["case_id"]
        self._owner_columns, self._witness_columns = Columns([owner]), Columns([owner, fields["event_time"]])
        self._event_id_columns, self._sequence_columns = Columns([fields["event_id"]]), Columns([fields["sequence"]])
        self._identity_columns = Columns([owner, *(fields[name] for name in _SERIES)])
        self._ids_never_change = settings.ids_never_change
        withdrawal = dict.fromkeys(["value", "day_start", "saw_model_output", "sample_probability"]) | {
            DELETED: Source(constant=True),
            "event_time": Source(first=(fields["event_time"], Source(meta="time"))),
        }
        record = without_filters(record).model_copy(update=withdrawal)
        self._withdrawals = Mapping(without_filters(settings), record, declared, checks_values)

    def records(self, message: Message) -> Iterator[UncheckedRecord | None]:
        change: Change = message.unwrapped
        hides_deletes = not (change.shows_deletes or self._maps_deleted)
        if not hides_deletes and (doubt := self._doubt(message, change)):
            change.in_doubt |= self.sources
            yield doubt  # The new row still applies, so dismissing the entry loses nothing.
        new, withdrawal = self._new_version(message), self._withdrawal(message, change)
        if withdrawal and _identity(withdrawal) in map(_identity, chain([new], self._from_siblings(message))):
            withdrawal = None  # It would conflict with that record, which has the same sequence.
        found = [record for record in (withdrawal, new) if record]
        if hides_deletes:
            found = [UncheckedRecord(record.fields, _NO_DELETES) for record in found]
        yield from found
        if not found:
            yield None

    def _doubt(self, message: Message, change: Change) -> UncheckedRecord | None:
        """The refusal of an update that may have taken its outcome from a label without saying which."""
        if change.op != "u" or change.after is None or self._ids_never_change:
            return None
        if not (unknown := self._unknown_old_ids(change, change.before or {}, change.after)):
            return None
        if not self._may_pass(view := self._view(message, change.after), of_row=False):
            return None
        [record] = self._withdrawals.records(view)
        assert record  # It has no filters.
        return UncheckedRecord(record.fields, _MAY_HAVE_MOVED.format(column=min(unknown)[:100]))

    def _unknown_old_ids(self, change: Change, before: Row, after: Row) -> set[str]:
        """The columns that place the outcome and that an update may have changed unseen. It cannot change the key."""
        key = self._key_columns(change)
        names = self._identity_columns.names(change) - key
        old, new = ({fold(name): value for name, value in row.items()} for row in (before, after))
        sent = {name for name, value in old.items() if not _is_placeholder(value)} - key
        if self._has_ids(change, before, key):
            return set() if self._is_whole(change, before, key) else names - sent
        # An old row with more than its key may have had no ids yet, and so no outcome.
        return {name for name in names if not (sent and name in old and old[name] in (None, new.get(name)))}

    def _key_columns(self, change: Change) -> set[str]:
        return {*map(fold, change.key_columns)} or self._event_id_columns.names(change)

    def _new_version(self, message: Message) -> UncheckedRecord | None:
        return next(super().records(message))

    def _from_siblings(self, message: Message) -> Iterator[UncheckedRecord | None]:
        """A row may leave one mapping for another that gives the same outcome, as from `lost` to `won`."""
        place = self._siblings.index(self)
        for at, sibling in enumerate(self._siblings):
            with suppress(Fault):
                yield sibling._new_version(message) if at != place else None
                yield sibling._withdrawal(message, message.unwrapped) if at < place else None

    def _withdrawal(self, message: Message, change: Change) -> UncheckedRecord | None:
        """Withdraw the outcome that the old row gave. Where it may have given none, withdrawing does no harm."""
        if change.op not in ("u", "d"):
            return None
        key, before = self._key_columns(change), change.before or {}
        has_ids = self._has_ids(change, before, key)
        is_whole = has_ids and self._is_whole(change, before, key)
        if is_whole or (has_ids and change.after):
            row = before
        elif change.after:  # If its ids may have changed, `_doubt` says so.
            row = change.after
        else:
            sent = (name for name in before if fold(name) in key or (has_ids and not _is_placeholder(before[name])))
            row = {name: before[name] for name in sent}
        view = self._view(message, row)
        if not self._may_pass(view, of_row=is_whole):
            return None
        [record] = self._withdrawals.records(view)
        assert record  # It has no filters.
        fields = record.fields
        if change.op == "d":
            if not (has_ids or self._key_is_enough(change, before, key)):
                change.in_doubt |= self.sources
                return UncheckedRecord(fields, _NO_OLD_ROW)
        elif fields.get("decision_id") is None and fields.get("case_id") is None:
            return None
        if row is not change.after and self._sequence_columns.names(change) and type(fields.get("sequence")) is int:
            fields["sequence"] += 1  # It was read from the old row, whose outcome has the same one.
        return UncheckedRecord(fields, self._unclear_time(change, row) or record.problem)

    def _has_ids(self, change: Change, row: Row, key: set[str]) -> bool:
        """Whether the old row has more than its key. An id or a time shows it, since neither has a fixed default."""
        ids = (value for name, value in self._owner_columns.of(change, row).items() if fold(name) not in key)
        if any(value is not None and _is_placeholder(value) for value in ids):
            return False
        witnesses = (value for name, value in self._witness_columns.of(change, row).items() if fold(name) not in key)
        return not all(map(_is_placeholder, witnesses))

    def _is_whole(self, change: Change, row: Row, key: set[str]) -> bool:
        """Whether filters can be trusted on an old row that has its ids. It may have only the columns of an index."""
        proof = (self._time_columns.names(change) - key) or self._filter_columns.names(change)
        return proof <= {fold(name) for name, value in row.items() if not _is_placeholder(value)}

    def _key_is_enough(self, change: Change, row: Row, key: set[str]) -> bool:
        needed = self._identity_columns.names(change) | self._sequence_columns.names(change)
        return needed <= key & {*map(fold, row)}


def _is_placeholder(value: Any) -> bool:
    """Whether it may be what Debezium puts in a column that the database did not send."""
    if isinstance(value, str):
        return value.startswith("1970-01-01") or value == "AA==" or not value.strip("0.-")
    return not value or isinstance(value, Unreadable)


def _identity(record: UncheckedRecord | None) -> list[str | None]:
    fields = record.fields if record else {}
    owner = "decision_id" if fields.get("decision_id") is not None else "case_id"
    return [owner, *(id_as_text(fields.get(name)) for name in (owner, *_SERIES))]
