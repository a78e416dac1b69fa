"""From one message to the records in it."""

import codecs
from collections.abc import Sequence
from datetime import datetime
from typing import Any, Literal

from msgspec.structs import replace

from sidecar.errors import SidecarError
from sidecar.intake import native, salvage
from sidecar.intake.declared import Declared
from sidecar.intake.formats.avro import SINGLE_OBJECT
from sidecar.intake.formats.messages import Decoder
from sidecar.intake.formats.registry import FRAMED
from sidecar.intake.inputs import Input, Item
from sidecar.intake.message import FORMAT, Original, original_in
from sidecar.intake.native import UNTIMED, parse_json
from sidecar.intake.privacy import Privacy
from sidecar.intake.rows import native_draft, native_remains
from sidecar.parsing.bounded import GZIP
from sidecar.parsing.cells import Spelling
from sidecar.parsing.faults import Fault, TooLarge, Unavailable
from sidecar.parsing.remains import json_remains
from sidecar.rules import limits
from sidecar.rules.messages import Arrival, Refusal
from sidecar.rules.records import Origin
from sidecar.settings import Settings
from sidecar.settings.base import zone_of

__all__ = ["Headers", "Reader", "Unavailable"]

Headers = Sequence[tuple[str, bytes | str | None]]
Decoded = Literal["document", "cells", "semicolon-cells"]
_BRACE = ord("{")
_NOT_PLAIN_JSON = (SINGLE_OBJECT, FRAMED, GZIP, codecs.BOM_UTF8)


class Reader:
    """Reads native records, or the messages of the named inputs. Bad input becomes a refusal.

    Only `Unavailable` is raised. Without `private`, the caller applies the privacy settings itself.
    """

    def __init__(self, settings: Settings, inputs: Sequence[str] = (), private: bool = True) -> None:
        if unknown := [name for name in inputs if name not in settings.inputs]:
            known = ", ".join(settings.inputs) or "none"
            raise SidecarError(f"the settings have no input {unknown[0]!r} (they have: {known})")
        self._zone = zone_of(settings.timezone)
        self._decoder = Decoder(settings.registry)
        self._declared = Declared(settings)
        self._known = {name: Input(settings, name, self._declared) for name in inputs or settings.inputs}
        self._inputs = [self._known[name] for name in inputs]
        privacy = Privacy(settings) if private else None
        self._privacy = privacy if privacy and privacy.active else None

    def read(
        self,
        value: bytes | None,
        origin: Origin,
        recorded: datetime | None,
        key: bytes | None = None,
        headers: Headers | None = None,
    ) -> list[Item]:
        if self._inputs:
            named = {name.lower(): _text(text) for name, text in headers or () if text is not None}
            originals = [(one, one.original(value or b"", origin, recorded, key, named)) for one in self._inputs]
            return self._finish([item for one, kept in originals for item in one.read(kept, origin, recorded)])
        if not value:
            detail = "The message is empty or a tombstone: to delete an outcome, send a record with a null value."
            return [Refusal(recorded or UNTIMED, origin, b"", "undecodable", detail)]
        if value[0] != _BRACE and value.startswith(_NOT_PLAIN_JSON):
            return self._finish(self._framed(value, origin, recorded))
        item = parse_json(value, origin, recorded, self._zone)
        if item.__class__ is Arrival and self._privacy is None:
            return [item]
        if isinstance(item, Refusal) and item.reason == "invalid" and (original := original_in(value)):
            return self._finish(self._again(original, item, recorded))
        if isinstance(item, Refusal) and not item.record_type and isinstance(several := json_remains(value, 2), list):
            return self._finish(self._natives(item, several, recorded))
        return self._finish([item])

    def read_decoded(self, body: Any, kind: Decoded, origin: Origin) -> list[Item]:
        """Read one record of a file that has been decoded as a whole."""
        items: list[Item] = []
        for one in self._inputs:
            original = one.original(body, origin, None, None, {})
            original.encoding = kind
            items += one.read(original, origin, None)
        if self._inputs:
            return self._finish(items)
        if kind == "document":
            return self._finish([native.parse_document(body, origin, None, self._zone)])
        try:
            draft = native_draft(body, Spelling(semicolons=kind == "semicolon-cells"), True, self._declared)
        except Fault as fault:
            return self.refuse(fault.leaving(lambda: body), b"", origin, kind)
        return self._finish([native.parse_draft(*draft, origin, None, self._zone)])

    def refuse(self, fault: Fault, raw: bytes, origin: Origin, kind: Decoded = "document") -> list[Item]:
        """For a part of a file that could not be decoded."""
        whole, body = Refusal(UNTIMED, origin, raw, fault.reason, str(fault)), fault.remains()
        items: list[Item] = []
        for one in self._inputs:
            original = replace(one.original(None, origin, None, None, {}), encoding=kind)
            items += salvage.refusals(replace(whole), one.remains(original, body), None, one.zone, self._declared)
        return self._finish(items or self._natives(whole, body, None, kind))

    def _natives(self, whole: Refusal, body: Any, recorded: datetime | None, kind: Decoded = "document") -> list[Item]:
        spelling = Spelling(semicolons=kind == "semicolon-cells")
        drafts = native_remains(body, spelling, kind != "document", self._declared)
        return [*salvage.refusals(whole, drafts, recorded, self._zone, self._declared)]

    def _framed(self, value: bytes, origin: Origin, recorded: datetime | None) -> list[Item]:
        """The original is the record as JSON, in which the rules can tell which values quarantine must not keep."""
        try:
            document = self._decoder.decode(value)
        except Fault as fault:
            body, raw = fault.remains(), value[:4096] if len(value) > limits.RECORD_BYTES else value
            if isinstance(fault, TooLarge) and isinstance(body, dict):  # It will never be read again.
                raw = native.outline(body)
            return self._natives(Refusal(recorded or UNTIMED, origin, raw, fault.reason, str(fault)), body, recorded)
        item = native.parse_document(document, origin, recorded, self._zone)
        if isinstance(item, Refusal) and isinstance(document, list):
            return self._natives(item, document, recorded)
        return [item]

    def _again(self, original: Original, refusal: Refusal, recorded: datetime | None) -> list[Item]:
        """A quarantined message of a mapped input, sent again."""
        if not 1 <= original.format <= FORMAT:
            refusal.detail = f"It has format version {original.format}, from a later release: upgrade the sidecar."
        elif one := self._known.get(original.input):
            if recorded is None and refusal.recorded is not UNTIMED:
                recorded = refusal.recorded
            return one.read(original, refusal.origin, recorded)
        else:
            refusal.detail = f"It was read by the input {original.input[:200]!r}, which the settings no longer have."
        return [refusal]

    def _finish(self, items: list[Item]) -> list[Item]:
        if len(items) > 1:
            for number, item in enumerate(items, 1):
                item.origin = Origin(item.origin.source, item.origin.partition, item.origin.offset, number)
        return [self._privacy.apply(item) for item in items] if self._privacy else items


def _text(header: bytes | str) -> str:
    return header.decode(errors="replace") if isinstance(header, bytes) else header.encode(errors="replace").decode()
