"""Debezium's change events: each is an insert, update or delete of one row in a database's table."""

from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, tzinfo
from decimal import Decimal
from typing import Any

from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats import connect
from sidecar.intake.formats.messages import Decoder
from sidecar.intake.left_out import LeftOut
from sidecar.intake.mapping import Mapping
from sidecar.intake.message import Message
from sidecar.intake.systems.base import System, require_map
from sidecar.intake.systems.debezium import losses
from sidecar.intake.systems.debezium.change import ADDED, OPS, Change, change_in, is_other_event
from sidecar.intake.systems.debezium.outcomes import OutcomeMapping
from sidecar.intake.systems.debezium.positions import sequence_of
from sidecar.intake.systems.debezium.rows import RowMapping
from sidecar.parsing import cells
from sidecar.parsing.faults import Fault, Invalid
from sidecar.parsing.times import in_unit
from sidecar.rules.records import Outage
from sidecar.settings.inputs import InputSettings, RecordSettings

_TRUNCATED = (
    "The table was truncated, and the message does not say which rows it had. The labels of its sources get the gap "
    "feed_outage: withdraw any outcomes that should not count, dismiss this entry, and vouch for each source."
)


class Debezium(System):
    needs_key = True

    def __init__(self, settings: InputSettings) -> None:
        super().__init__(settings)
        self._outcomes: list[OutcomeMapping] = []

    def needs_header(self, header: str) -> bool:
        return header.startswith(ADDED) and not header.startswith("__debezium")

    def mapping(
        self, record: RecordSettings, declared: DeclaredPaths, checks_values: bool, zone: tzinfo | None
    ) -> Mapping:
        if record.type != "outcome":
            return RowMapping(self.settings, record, declared, checks_values, zone)
        self._outcomes.append(OutcomeMapping(self.settings, record, declared, checks_values, zone, self._outcomes))
        return self._outcomes[-1]

    def check_empty(self) -> None:
        """A tombstone only lets Kafka compact the topic. The delete before it has withdrawn the outcome."""
        raise LeftOut("tombstone")

    def decode(self, data: bytes, decoder: Decoder) -> Any:
        document, schema = decoder.decode(data), decoder.writer_schema(data)
        return connect.with_schema(schema, document) if schema else document

    decode_key = decode

    def unwrap(self, message: Message) -> bool:
        payload, schema = connect.split(message.body)
        if payload is None:  # As a tool writes a tombstone to a file.
            raise LeftOut("tombstone")
        if is_other_event(require_map(payload, "change event")):
            return False
        message.unwrapped = change = change_in(payload, schema, message.headers)
        message.meta |= {"op": change.op, "table": change.source.get("table"), "time": _time(change)}
        message.unknown_meta = {}
        if change.op == "r":
            message.unknown_meta["time"] = "a snapshot does not say when its row changed, so map a column of times"
        try:
            message.meta["sequence"] = sequence_of(change.source, change.op)
        except ValueError as error:
            message.unknown_meta["sequence"] = str(error)
        try:
            message.meta["key"] = _key(message, change)
        except (ValueError, Fault) as error:
            message.unknown_meta["key"] = str(error).rstrip(".")
        if change.op == "t":
            change.in_doubt.update(*(mapping.sources for mapping in self._outcomes))
            raise Invalid(_TRUNCATED)
        if change.op not in OPS or (change.op != "d" and change.after is None):
            raise Invalid("It is not a change event with an op and a row: check the input's format.")
        return True

    def outages(self, message: Message, recorded: datetime | None) -> Iterable[tuple[str, Outage]]:
        if not isinstance(change := message.unwrapped, Change) or not change.in_doubt:
            return ()
        # The database's own time comes first, since it is the same when the message is redriven.
        time = min(one for one in (_time(change), recorded, datetime.now(UTC)) if isinstance(one, datetime))
        return losses.outages(change.in_doubt, time, str(message.meta["source"]))


def _time(change: Change) -> date | None:
    """When the database made the change."""
    with suppress(ValueError, ArithmeticError):
        return in_unit(Decimal(str(change.source.get("ts_ms"))[:40]), "ms")
    return None


def _key(message: Message, change: Change) -> str:
    """The row's primary key as text. It also lets a `key` source read the key without its schema."""
    key, schema = connect.split(message.key())
    if key is None:
        raise ValueError("the message has no Kafka key, so map event_id to the columns of the table's primary key")
    if isinstance(key, dict):
        key = connect.read_row(key, schema)
        change.key_columns = tuple(key)
    values: list[Any] = list(key.values()) if isinstance(key, dict) else [key]
    if not values or any(isinstance(value, connect.Unreadable) for value in values):
        raise ValueError("its Kafka key cannot be read")
    message.key = lambda: key
    texts = [cells.text(value) for value in values]
    return texts[0] if len(texts) == 1 else ":".join(text.replace("\\", "\\\\").replace(":", "\\:") for text in texts)
