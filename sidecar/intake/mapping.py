"""Builds native records from a message, as one `[[inputs.*.records]]` table says."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sidecar.intake import refusals
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats.tables import NULLS, without_nulls
from sidecar.intake.lookup import Found, Lookup, lookup, predicate
from sidecar.intake.message import Message
from sidecar.intake.native import UncheckedRecord
from sidecar.parsing import cells, native_types
from sidecar.parsing.faults import Fault, Invalid, TooLarge
from sidecar.rules.values import read_value, what_fits
from sidecar.settings.inputs import DELETED, MAPPABLE_TYPES, META, InputSettings, RecordSettings
from sidecar.settings.sources import Condition, Source

RECORDS_PER_MESSAGE = 10_000
TOO_MANY = f"It would give over {RECORDS_PER_MESSAGE} records: send smaller batches."
NO_VALUE = "An outcome needs a value of its target's type: to delete one, say so with deleted"
_PERSONAL = ("case_id", "actor")
"""These fields may identify a person, so the detail of a refusal never quotes their values."""
_NEVER_MASKED = ("decision_id", "case_id", "selected", "action", "value")
"""If the producer masked one of these fields, the placeholder would pass for a real id or value."""


class _Filter(NamedTuple):
    condition: Condition
    find: Lookup
    holds: Callable[[Message], bool]


class _Each(NamedTuple):
    source: Source
    find: Lookup


class Mapping:
    def __init__(
        self, settings: InputSettings, record: RecordSettings, declared: DeclaredPaths, checks_values: bool
    ) -> None:
        """With `checks_values`, a value that does not fit its target is refused here, and not later by the rules.

        Quarantine then keeps the message and not the mapped record, so a corrected mapping can read it again.
        """
        text_key = settings.key_format == "text"
        self.type, self._sources = record.type, record.fields()
        self._declared, self._checks_values = declared, checks_values
        self._each = _Each(record.each, lookup(record.each, text_key)) if record.each else None
        self._where = [
            _Filter(condition, lookup(condition, text_key), predicate(condition, text_key))
            for condition in (*settings.where, *record.where)
        ]
        # How a value is read depends on the other fields, so it comes last.
        order = sorted(self._sources, key=lambda name: name == "value")
        self._fields = {name: lookup(self._sources[name], text_key, name) for name in order}
        self._identifying_fields = {
            name: find for name, find in self._fields.items() if name in refusals.IDENTIFYING_FIELDS
        }
        self._entries = {
            name: {key: lookup(source, text_key) for key, source in entries.items()}
            for name, entries in record.entries.items()
        }
        self._required = set(native_types.required(MAPPABLE_TYPES[record.type]))
        if record.type == "outcome" and self._fields.keys().isdisjoint(["value", DELETED]):
            self._required.add("corrects")  # It maps no value, so every message must withdraw an outcome.
        # A model server gives one id to a whole batch, so each row's decision gets its index after it.
        self._numbered = settings.format in META and not _by_row(self._sources.get("decision_id"))

    def records(self, message: Message) -> Iterator[UncheckedRecord | None]:
        """A record for each row, or None if it is filtered. Raises a `Fault` if the rows or filters cannot be read."""
        if not self._passes(message, by_row=False):
            yield None
            return
        if self._each is None:
            yield self._record(message)
            return
        rows = self._rows(self._each, message)
        for index, message.row in enumerate(rows):
            message.meta["index"] = index
            try:
                if not self._passes(message, by_row=True):
                    yield None
                    continue
                fields, problem = self._record(message)
            except Invalid as fault:
                fields, problem = self._read(self._identifying_fields, message).fields, str(fault)
            yield UncheckedRecord(self._with_index(fields, index, rows), problem)

    def partial_records(self, message: Message) -> Iterator[dict[str, Any]]:
        """The names and times of the records that a refused message may have held."""
        rows = None
        with suppress(ValueError, Fault):
            rows = self._each and self._each.find(message).value
        rows = rows if isinstance(rows, list) else [None]
        for index, message.row in enumerate(rows):
            message.meta["index"] = index
            if not self._surely_left_out(message):
                yield self._with_index(self._read(self._identifying_fields, message).fields, index, rows)

    def _surely_left_out(self, message: Message) -> bool:
        """Whether a filter rejects a damaged message by a value that can still be read.

        A filter that finds nothing, or fails, does not count, since its field may be in the damaged part.
        """
        for _, find, holds in self._where:
            with suppress(ValueError, Fault):
                if find(message).value is not None and not holds(message):
                    return True
        return False

    def _with_index(self, fields: dict[str, Any], index: int, rows: list[Any]) -> dict[str, Any]:
        if (
            self._numbered
            and len(rows) > 1
            and isinstance(name := native_types.int_if_whole(fields.get("decision_id")), (str, int))
        ):
            fields["decision_id"] = f"{name}:{index}"
        return fields

    def _rows(self, each: _Each, message: Message) -> list[Any]:
        try:
            rows = each.find(message).value
        except ValueError as error:
            raise Invalid(f"Correct each, from {each.source}: {error}.") from None
        if not isinstance(rows, list):
            raise Invalid(f"Correct each, from {each.source}: the message has no list there.")
        if len(rows) > RECORDS_PER_MESSAGE:
            raise TooLarge(TOO_MANY)
        return rows

    def _passes(self, message: Message, by_row: bool) -> bool:
        for condition, _, holds in self._where:
            try:
                if (self._each is not None and _by_row(condition)) == by_row and not holds(message):
                    return False
            except ValueError as error:
                raise Invalid(f"Correct where, on {condition}: {error}.") from None
        return True

    def _read(self, finders: dict[str, Lookup], message: Message) -> UncheckedRecord:
        fields: dict[str, Any] = {"type": self.type}
        problem = None
        for name, find in finders.items():
            try:
                value = self._value(fields, find, message) if name == "value" else self._field(name, find, message)
                if value is not None:
                    fields[name] = value
            except ValueError as error:
                cause = "its value cannot be used" if name in _PERSONAL and isinstance(error, cells.BadValue) else error
                problem = problem or f"Correct {name}, from {self._sources[name]}: {cause}."
        return UncheckedRecord(fields, problem)

    def _record(self, message: Message) -> UncheckedRecord:
        fields, problem = self._read(self._fields, message)
        if fields.pop(DELETED, False):
            fields["value"] = None
        elif DELETED in self._fields and "value" not in fields:
            problem = problem or f"Correct value: it is not deleted, and the mapping has none. {NO_VALUE}."
        for name, entries in self._entries.items():
            fields[name] = {}
            for key, find in entries.items():
                try:
                    found = find(message)
                except ValueError as error:
                    problem = problem or f"Correct {name}.{key}: {error}."
                    continue
                if found.value is not None:
                    fields[name][key] = message.parser.free_form(found.value) if found.untyped else found.value
        return UncheckedRecord(fields, problem)

    def _value(self, outcome: dict[str, Any], find: Lookup, message: Message) -> Any:
        if outcome.get(DELETED):
            return None
        target = self._declared.target(outcome)
        if message.untyped and target and target.classes and not NULLS.isdisjoint(target.classes):
            message = replace(message, body=without_nulls(message.cells, target.classes), columns=None)
        found = self._found("value", find, message)
        if found.value is None:
            raise ValueError(f"the message has nothing there. {NO_VALUE}")
        value = message.parser.outcome_value(found.value, found.untyped, target)
        checked = self._checks_values and isinstance(value, (str, int, float))
        if target and checked and read_value(target.type, target.classes, value) is None:
            fits = what_fits(target.type, target.classes)
            raise ValueError(f'its target has type = "{target.type}", which takes {fits}')
        return value

    def _field(self, name: str, find: Lookup, message: Message) -> Any:
        found = self._found(name, find, message)
        if found.value is None:
            if name in self._required:
                raise ValueError("the message has nothing there")
            return None
        source = self._sources[name]
        if name in cells.TIME_FIELDS and (source.meta or source.constant):
            return found.value  # The input's `time_format` and `time_unit` apply only to the producer's own times.
        return message.parser.field(name, found.value, found.untyped)

    def _found(self, name: str, find: Lookup, message: Message) -> Found:
        source = self._sources[name]
        if message.masked_paths and name in _NEVER_MASKED and _reads_any(source, message.masked_paths):
            raise ValueError("a masking rule of the producer erased or replaced it")
        for leaf in source.leaves() if message.unknown_meta else ():
            if why := message.unknown_meta.get(leaf.meta or ""):
                raise ValueError(why)
        found = find(message)
        if isinstance(found.value, float) and not math.isfinite(found.value):
            raise ValueError("it is not a finite number")
        return found


def _by_row(source: Source | None) -> bool:
    return source is not None and any(leaf.row or leaf.meta == "index" for leaf in source.leaves())


def _reads_any(source: Source, paths: list[str]) -> bool:
    read = [leaf.body.replace('"', "") + "." for leaf in source.leaves() if leaf.body]
    return any(one.replace("[", ".").startswith(path + ".") for one in read for path in paths)
