"""One named input: from its messages to checked records."""

import functools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from sidecar.intake import native, refusals
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats import decoders
from sidecar.intake.formats.framing import KEY_HEADER, VALUE_HEADER
from sidecar.intake.formats.tables import without_nulls
from sidecar.intake.forwarded import native_json
from sidecar.intake.left_out import FILTERED, KEPT, MESSAGES, READ, RECORDS, Cause, Key, LeftOut
from sidecar.intake.mapping import RECORDS_PER_MESSAGE, TOO_MANY
from sidecar.intake.message import FORMAT, HeaderValues, Message, Original
from sidecar.intake.rows import minimised, partial_native_records, read_native_fields
from sidecar.intake.systems import SYSTEMS, System
from sidecar.parsing.bounded import MAX_VALUES, TOO_DEEP, check_json_size, values_in
from sidecar.parsing.cells import ValueParser
from sidecar.parsing.faults import Fault, Invalid, TooLarge, Undecodable
from sidecar.parsing.time_formats import TimeFormat
from sidecar.rules import limits
from sidecar.rules.entry_markers import unlisted_note
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import Settings
from sidecar.settings.base import zone_of


class Input:
    def __init__(self, settings: Settings, name: str, declared: DeclaredPaths) -> None:
        self.name, self._declared = name, declared
        self.settings = own = settings.inputs[name]
        self.zone = zone_of(own.timezone or settings.timezone)
        self._values = decoders.for_values(settings.registry, own)
        self._keys = decoders.for_keys(settings.registry, own)
        times = TimeFormat(own.time_format, own.time_unit, own.time_is_local)
        self._parser = ValueParser(own.decimal, False, times)
        self._semicolon_parser = ValueParser(own.decimal, True, times)
        self._system = SYSTEMS.get(own.format, System)(own)
        keeps_messages = not (settings.privacy.pseudonymise or settings.privacy.drop_features)
        self._mappings = [self._system.mapping(one, declared, keeps_messages, self.zone) for one in own.mappings()]
        self._headers = {leaf.header for leaf in own.leaves() if leaf.header}
        self._uses_key = self._system.needs_key or any(leaf.key for leaf in own.leaves())

    def original(
        self, value: Any, origin: Origin, recorded: datetime | None, key: bytes | None, headers: HeaderValues
    ) -> Original:
        """Wrap a message as quarantine would keep it. Headers that are not read are left out: they may be secret."""
        return Original(
            format=FORMAT,
            input=self.name,
            value=self._values.with_prefix(value, headers, VALUE_HEADER),
            key=self._keys.with_prefix(key, headers, KEY_HEADER) if self._uses_key else None,
            headers={
                name: text for name, text in headers.items() if name in self._headers or self._system.needs_header(name)
            },
            source=str(origin.source),
            received=recorded,
        )

    def read(self, original: Original, origin: Origin, recorded: datetime | None, counted: list[Key]) -> list[Item]:
        """Read a message, or a batch of them, and add to `counted` what became of each."""
        items: list[Item] = []
        keys: list[Key] = []
        size = values = 0
        body = None
        try:
            if not original.is_decoded and self._system.skips(original.headers):
                raise LeftOut("other_event")
            body = self._body(original)
            for part, element in _parts(original, body):
                for item in self._read_part(part, element, origin, recorded, keys):
                    items.append(item)
                    size += len(item.raw)
                    values += values_in(item.raw) if isinstance(item, Arrival) else 0
                    if len(items) > RECORDS_PER_MESSAGE:
                        raise TooLarge(TOO_MANY)
                    if size > 2 * limits.DECOMPRESSED_BYTES or values > MAX_VALUES:
                        raise TooLarge("Its records would be too large together: send smaller batches.")
        except LeftOut as left_out:
            keys = [(MESSAGES, self.name, left_out.cause)]
        except (Fault, RecursionError) as error:
            fault = error if isinstance(error, Fault) else TooLarge(TOO_DEEP)
            partial_records = self.partial_records(original, fault.partial_content() if body is None else body)
            items = [*self._refusals(original, origin, recorded, fault, partial_records)]
            keys = [(MESSAGES, self.name, READ)]
        counted += keys or [(MESSAGES, self.name, "no_rows")]
        return items

    def partial_records(self, original: Original, body: Any) -> Iterator[dict[str, Any]]:
        """The names and times of the records in the readable part of a refused message, or of a batch of them."""
        for element in body if isinstance(body, list) else [body]:
            message = self._message(original, element)
            with suppress(Fault, RecursionError):
                if self._unwrap(message):
                    continue
            with suppress(Fault, RecursionError):
                if not self._mappings:
                    yield from partial_native_records(element, message.parser, message.untyped, self._declared)
                for mapping in self._mappings:
                    yield from mapping.partial_records(message)

    def _body(self, original: Original) -> Any:
        if original.is_decoded:
            return original.value
        if not (data := check_json_size(original.data())):
            self._system.check_empty()
            raise Undecodable("The message is empty or a tombstone.")
        return self._system.decode(data, self._values)

    def _unwrap(self, message: Message) -> Cause | None:
        """Take the system's wrapping off the message, or say why it is left out."""
        try:
            return None if self._system.unwrap(message) else "other_event"
        except LeftOut as left_out:
            return left_out.cause

    def _read_part(
        self, part: Original, body: Any, origin: Origin, recorded: datetime | None, counted: list[Key]
    ) -> Iterator[Item]:
        raw, repeated, unlisted = None, 0, 0
        for item in self._items(part, body, origin, recorded, counted):
            if isinstance(item, Arrival):
                item.raw = native_json(item)  # Its times are now in UTC, so it no longer needs the input's zone.
                yield item
            elif raw is None or repeated < limits.RECORD_BYTES:
                item.raw = raw = self._kept(part, body).raw() if raw is None else raw
                item.detail = f"Input {self.name}: {item.detail}"
                repeated += len(raw)
                yield (last := item)
            else:  # Every entry holds the whole message, so past a point the last one stands for the rest.
                unlisted += 1
                if native.bears_on_a_label(item):
                    yield replace(item, raw=b"", detail=f"Input {self.name}: {item.detail}{refusals.NOT_KEPT}")
        if unlisted:
            last.detail += unlisted_note(unlisted)

    def _kept(self, part: Original, body: Any) -> Original:
        """What quarantine keeps of a message.

        Of a native record, the values that are never read are left out. A mapped message is kept whole, since a
        corrected mapping may read any of it.
        """
        if self._mappings or not isinstance(body, dict):
            return part
        if (kept := minimised(body, part.is_row, self._declared)) is None:
            return part
        return replace(part, value=kept, encoding=part.encoding if part.is_row else "document")

    def _items(
        self, part: Original, body: Any, origin: Origin, recorded: datetime | None, counted: list[Key]
    ) -> Iterator[Item]:
        """The records of one message. Its refusals have no original yet: `_read_part` adds that."""

        def refuse(fault: Fault, partial_records: Iterable[dict[str, Any]]) -> list[Refusal]:
            whole = Refusal(recorded or native.UNTIMED, origin, b"", fault.reason, str(fault))
            return refusals.for_message(whole, partial_records, recorded, self.zone, self._declared)

        message = self._message(part, body)
        try:
            if cause := self._unwrap(message):
                counted.append((MESSAGES, self.name, cause))
                return
        except Fault as fault:
            counted.append((MESSAGES, self.name, READ))
            yield from refuse(fault, self.partial_records(part, [body]))
            yield from self._outages(message, origin, recorded)
            return
        results: list[Key] = []
        for number, mapping in enumerate(self._mappings, 1):
            table = (RECORDS, self.name, str(number), mapping.type)
            try:
                for record in mapping.records(message):
                    results.append((*table, FILTERED if record is None else KEPT))
                    if record is not None:
                        yield native.parse_unchecked(record, origin, recorded, self.zone)
            except Fault as fault:
                results.append((*table, KEPT))
                yield from refuse(fault, mapping.partial_records(message))
        is_read = not self._mappings or any(key[-1] == KEPT for key in results)
        counted += [*results, (MESSAGES, self.name, READ if is_read else FILTERED if results else "no_rows")]
        if self._mappings:
            yield from self._outages(message, origin, recorded)
            return
        if isinstance(body, dict):
            record = read_native_fields(body, message.parser, message.untyped, self._declared)
            yield native.parse_unchecked(record, origin, recorded, self.zone)
        else:
            yield from refuse(Invalid("Correct the record: it is not an object."), ())

    def _outages(self, message: Message, origin: Origin, recorded: datetime | None) -> Iterator[Arrival]:
        """In a file, they take their recorded time from the line before, as any line with no usable time does."""
        for path, outage in self._system.outages(message, recorded):
            yield Arrival(recorded or native.UNTIMED, origin, b"", path, None, outage, 0)

    def _message(self, part: Original, body: Any) -> Message:
        parser = self._semicolon_parser if part.encoding == "semicolon-cells" else self._parser
        meta = {"received": part.received and part.received.isoformat(), "source": part.source}
        key = functools.partial(self._key, part.key)
        message = Message(body, part.headers, meta, functools.cache(key) if self._uses_key else key, parser)
        message.untyped_fields = part.untyped
        if part.is_row and isinstance(body, dict):
            message.untyped, message.cells, message.body = True, body, without_nulls(body)
        return message

    def _key(self, key: bytes | None) -> Any:
        kind = self.settings.key_format
        if not key:
            return None
        if kind in ("json", "avro", "protobuf"):
            return self._system.decode_key(key, self._keys)
        if kind == "integer" and len(key) in (2, 4, 8):
            return int.from_bytes(key, signed=True)
        if kind == "text":
            with suppress(UnicodeDecodeError):
                # U+FFFD shows that bytes were replaced upstream, which can make different keys the same.
                if (text := key.decode()).isprintable() and "\ufffd" not in text:
                    return text
        raise ValueError(f"the key is not {kind}: set key_format")

    def _refusals(
        self,
        original: Original,
        origin: Origin,
        recorded: datetime | None,
        fault: Fault,
        partial_records: Iterable[Any],
    ) -> list[Refusal]:
        whole = Refusal(recorded or native.UNTIMED, origin, original.raw(), fault.reason, f"Input {self.name}: {fault}")
        return refusals.for_message(whole, partial_records, recorded, self.zone, self._declared)


def _parts(original: Original, body: Any) -> Iterable[tuple[Original, Any]]:
    """Each message with its body. A list is a batch of them, and each is kept alone if it is quarantined."""
    if original.is_decoded or not isinstance(body, list):
        return [(original, body)]
    if len(body) > RECORDS_PER_MESSAGE:
        raise TooLarge(TOO_MANY)
    return ((replace(original, value=element, encoding="document"), element) for element in body)
