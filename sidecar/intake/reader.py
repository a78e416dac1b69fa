"""The entry point of the intake: it reads one message, and returns its checked records and refusals."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake import native, refusals
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats import framing
from sidecar.intake.formats.avro import SINGLE_OBJECT
from sidecar.intake.formats.messages import Decoder
from sidecar.intake.inputs import Input
from sidecar.intake.left_out import MESSAGES, READ, Key, Tally
from sidecar.intake.message import FORMAT, HeaderValues, Original, header_value, original_in
from sidecar.intake.native import UNTIMED, parse_json
from sidecar.intake.privacy import Privacy
from sidecar.intake.rows import partial_native_records, read_native_fields
from sidecar.parsing.bounded import GZIP, without_bom
from sidecar.parsing.cells import ValueParser
from sidecar.parsing.faults import Fault, TooLarge, Unavailable
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.rules import limits
from sidecar.rules.codes import Reason
from sidecar.rules.messages import Arrival, Item, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import Settings
from sidecar.settings.base import zone_of

__all__ = ["Headers", "Reader", "Unavailable"]

Headers = Sequence[tuple[str, bytes | str | None]]
Decoded = Literal["document", "cells", "semicolon-cells"]
_BRACE = ord("{")
_NOT_PLAIN_JSON = (SINGLE_OBJECT, framing.BY_ID, framing.BY_GUID, GZIP)


class Reader:
    """Reads native records, or the messages of the named inputs. Bad input becomes a refusal.

    Only `Unavailable` is raised. Without `private`, the caller applies the privacy settings itself.
    What became of each message of an input is added to `tally`, which several readers may share.
    """

    def __init__(
        self, settings: Settings, inputs: Sequence[str] = (), private: bool = True, tally: Tally | None = None
    ) -> None:
        if unknown := [name for name in inputs if name not in settings.inputs]:
            known = ", ".join(settings.inputs) or "none"
            raise SidecarError(f"the settings have no input {unknown[0]!r} (they have: {known})")
        self.tally = Tally() if tally is None else tally
        self._zone = zone_of(settings.timezone)
        self._decoder = Decoder(settings.registry)
        self._declared = DeclaredPaths(settings)
        self._known = {name: Input(settings, name, self._declared) for name in inputs or settings.inputs}
        self._inputs = [self._known[name] for name in inputs]
        self.header_names = {leaf.header for name in inputs for leaf in settings.inputs[name].leaves() if leaf.header}
        """The headers that its mappings read."""
        privacy = Privacy(settings) if private else None
        self._privacy = privacy if privacy and privacy.active else None

    def read(
        self,
        value: bytes | None,
        origin: Origin,
        recorded: datetime | None,
        key: bytes | None = None,
        headers: Headers | None = None,
        untyped: Sequence[str] = (),
    ) -> list[Item]:
        """`untyped` names the top-level fields that a mapping is to read as it reads a table's cells."""
        if self._inputs:
            named = _by_name(headers)
            originals = [(one, one.original(value or b"", origin, recorded, key, named)) for one in self._inputs]
            return self._finish(self._read_inputs(originals, origin, recorded, untyped))
        if not value:
            detail = "The message is empty or a tombstone: to delete an outcome, send a record with a null value."
            return [Refusal(recorded or UNTIMED, origin, b"", Reason.UNDECODABLE, detail)]
        if value[0] != _BRACE:
            value = self._decoder.with_prefix(value, _by_name(headers), framing.VALUE_HEADER)
            if value.startswith(_NOT_PLAIN_JSON) or framing.unread_framing(value):
                return self._finish(self._framed(value, origin, recorded))
            value = without_bom(value)
        item = parse_json(value, origin, recorded, self._zone)
        if item.__class__ is Arrival and self._privacy is None:
            return [item]
        if isinstance(item, Refusal) and item.reason == Reason.INVALID and (original := original_in(value)):
            return self._finish(self._read_redriven(original, item, recorded))
        if (
            isinstance(item, Refusal)
            and not item.record_type
            and isinstance(several := parse_partial_json(value, 2), list)
        ):
            return self._finish(self._native_refusals(item, several, recorded))
        return self._finish([item])

    def read_decoded(self, body: Any, kind: Decoded, origin: Origin, untyped: Sequence[str] = ()) -> list[Item]:
        """Read one record of a file that has been decoded as a whole."""
        if self._inputs:
            originals = [
                (one, replace(one.original(body, origin, None, None, {}), encoding=kind)) for one in self._inputs
            ]
            return self._finish(self._read_inputs(originals, origin, None, untyped))
        if kind == "document":
            return self._finish([native.parse_document(body, origin, None, self._zone)])
        try:
            record = read_native_fields(body, ValueParser(semicolons=kind == "semicolon-cells"), True, self._declared)
        except Fault as fault:
            return self.refuse(fault.with_partial_content(lambda: body), b"", origin, kind)
        return self._finish([native.parse_unchecked(record, origin, None, self._zone)])

    def refuse(self, fault: Fault, raw: bytes, origin: Origin, kind: Decoded = "document") -> list[Item]:
        """The refusals for a line or row of a file that could not be decoded."""
        whole, body = Refusal(UNTIMED, origin, raw, fault.reason, str(fault)), fault.partial_content()
        items: list[Item] = []
        for one in self._inputs:
            original = replace(one.original(None, origin, None, None, {}), encoding=kind)
            self.tally[MESSAGES, one.name, READ] += 1
            items += refusals.for_message(
                replace(whole), one.partial_records(original, body), None, one.zone, self._declared
            )
        return self._finish(items or self._native_refusals(whole, body, None, kind))

    def _read_inputs(
        self, originals: list[tuple[Input, Original]], origin: Origin, recorded: datetime | None, untyped: Sequence[str]
    ) -> list[Item]:
        """Nothing is counted until every input has read the message, since after `Unavailable` it is read again."""
        counted: list[Key] = []
        items: list[Item] = []
        for one, original in originals:
            original.untyped = tuple(untyped)
            items += one.read(original, origin, recorded, counted)
        self.tally.update(counted)
        return items

    def _native_refusals(
        self, whole: Refusal, body: Any, recorded: datetime | None, kind: Decoded = "document"
    ) -> list[Item]:
        parser = ValueParser(semicolons=kind == "semicolon-cells")
        partial_records = partial_native_records(body, parser, kind != "document", self._declared)
        return [*refusals.for_message(whole, partial_records, recorded, self._zone, self._declared)]

    def _framed(self, value: bytes, origin: Origin, recorded: datetime | None) -> list[Item]:
        """Read a native record in Avro, gzip or a registry's framing.

        Its original becomes the record as JSON, so that the rules can remove the values that quarantine must not keep.
        """
        try:
            document = self._decoder.decode(value)
        except Fault as fault:
            body = fault.partial_content()
            raw = value[: limits.EXCERPT_BYTES] if len(value) > limits.RECORD_BYTES else value
            if isinstance(fault, TooLarge) and isinstance(body, dict):  # A redrive would refuse it too.
                raw = native.names_only(body)
            whole = Refusal(recorded or UNTIMED, origin, raw, fault.reason, str(fault))
            return self._native_refusals(whole, body, recorded)
        item = native.parse_document(document, origin, recorded, self._zone)
        if isinstance(item, Refusal) and isinstance(document, list):
            return self._native_refusals(item, document, recorded)
        return [item]

    def _read_redriven(self, original: Original, refusal: Refusal, recorded: datetime | None) -> list[Item]:
        """Read a quarantined message of a mapped input that has been sent again, by way of a native topic."""
        if not 1 <= original.format <= FORMAT:
            refusal.detail = f"It has format version {original.format}, from a later release: upgrade the sidecar."
        elif one := self._known.get(original.input):
            if recorded is None and refusal.recorded is not UNTIMED:
                recorded = refusal.recorded
            return self._read_inputs([(one, original)], refusal.origin, recorded, original.untyped)
        else:
            refusal.detail = f"It was read by the input {original.input[:200]!r}, which the settings no longer have."
        return [refusal]

    def _finish(self, items: list[Item]) -> list[Item]:
        """Number the items of a message that has several, and apply the privacy settings."""
        if len(items) > 1:
            for number, item in enumerate(items, 1):
                item.origin = Origin(item.origin.source, item.origin.partition, item.origin.offset, number)
        return [self._privacy.apply(item) for item in items] if self._privacy else items


def _by_name(headers: Headers | None) -> HeaderValues:
    return {name.lower(): header_value(text) for name, text in headers or () if text is not None}
