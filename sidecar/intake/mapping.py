"""Builds native records from a message, as one `[[inputs.*.records]]` table says."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sidecar.intake import salvage
from sidecar.intake.declared import Declared
from sidecar.intake.formats.tables import NULLS, without_nulls
from sidecar.intake.lookup import Lookup, lookup, test
from sidecar.intake.message import Message
from sidecar.parsing import cells, shapes
from sidecar.parsing.faults import Fault, Invalid, TooLarge
from sidecar.rules.values import read_value, what_fits
from sidecar.settings.inputs import DELETED, META, SHAPES, InputSettings, RecordSettings
from sidecar.settings.sources import Source

RECORDS_PER_MESSAGE = 10_000
TOO_MANY = f"It would give over {RECORDS_PER_MESSAGE} records: send smaller batches."
NO_VALUE = "An outcome needs a value of its target's type: to delete one, say so with deleted"
_PERSONAL = ("case_id", "actor")
_JOINED_ON = ("decision_id", "case_id", "selected", "action", "value")

Draft = tuple[dict[str, Any], str | None]
"""The fields that could be read, and what is wrong with the first that could not."""


class Mapping:
    def __init__(
        self, settings: InputSettings, record: RecordSettings, declared: Declared, checks_values: bool
    ) -> None:
        """With `checks_values` it refuses a value that does not fit its target, and does not leave that to the rules.

        The entry then holds the message and not the mapped record, so a corrected mapping can read it again.
        """
        text_key = settings.key_format == "text"
        self._type, self._sources = record.type, record.fields()
        self._declared, self._checks_values = declared, checks_values
        self._each = (record.each, lookup(record.each, text_key)) if record.each else None
        self._where = [
            (condition, lookup(condition, text_key), test(condition, text_key))
            for condition in (*settings.where, *record.where)
        ]
        # How a value is read depends on the other fields, so it comes last.
        order = sorted(self._sources, key=lambda name: name == "value")
        self._fields = {name: lookup(self._sources[name], text_key, name) for name in order}
        self._names = {name: find for name, find in self._fields.items() if name in salvage.FIELDS}
        self._entries = {
            name: {key: lookup(source, text_key) for key, source in entries.items()}
            for name, entries in record.entries.items()
        }
        self._required = set(shapes.required(SHAPES[record.type]))
        if record.type == "outcome" and self._fields.keys().isdisjoint(["value", DELETED]):
            self._required.add("corrects")  # Its every message is a withdrawal.
        # A model server gives one id to a whole batch, so each row's decision gets its index after it.
        self._numbered = settings.format in META and not _by_row(self._sources.get("decision_id"))

    def drafts(self, message: Message) -> Iterator[Draft]:
        """One for each row that passes the filters. Raises a `Fault` if the rows or the filters cannot be read."""
        if not self._passes(message, by_row=False):
            return
        if self._each is None:
            yield self._draft(message)
            return
        rows = self._rows(*self._each, message)
        for index, message.row in enumerate(rows):
            message.meta["index"] = index
            try:
                if not self._passes(message, by_row=True):
                    continue
                fields, problem = self._draft(message)
            except Invalid as fault:
                fields, problem = self._read(self._names, message)[0], str(fault)
            yield self._with_index(fields, index, rows), problem

    def remains(self, message: Message) -> Iterator[dict[str, Any]]:
        """The names and times of the records that a refused message may have held."""
        rows = None
        with suppress(ValueError, Fault):
            rows = self._each and self._each[1](message)[0]
        rows = rows if isinstance(rows, list) else [None]
        for index, message.row in enumerate(rows):
            message.meta["index"] = index
            if not self._surely_left_out(message):
                yield self._with_index(self._read(self._names, message)[0], index, rows)

    def _surely_left_out(self, message: Message) -> bool:
        """A filter that finds nothing, or fails, may have lost its field to the damage."""
        for _, find, holds in self._where:
            with suppress(ValueError, Fault):
                if find(message)[0] is not None and not holds(message):
                    return True
        return False

    def _with_index(self, fields: dict[str, Any], index: int, rows: list[Any]) -> dict[str, Any]:
        if self._numbered and len(rows) > 1 and isinstance(name := shapes.whole(fields.get("decision_id")), (str, int)):
            fields["decision_id"] = f"{name}:{index}"
        return fields

    def _rows(self, source: Source, find: Lookup, message: Message) -> list[Any]:
        try:
            rows = find(message)[0]
        except ValueError as error:
            raise Invalid(f"Correct each, from {source}: {error}.") from None
        if not isinstance(rows, list):
            raise Invalid(f"Correct each, from {source}: the message has no list there.")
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

    def _read(self, finders: dict[str, Lookup], message: Message) -> Draft:
        fields: dict[str, Any] = {"type": self._type}
        problem = None
        for name, find in finders.items():
            try:
                value = self._value(fields, find, message) if name == "value" else self._field(name, find, message)
                if value is not None:
                    fields[name] = value
            except ValueError as error:
                cause = "its value cannot be used" if name in _PERSONAL and "'" in str(error) else error
                problem = problem or f"Correct {name}, from {self._sources[name]}: {cause}."
        return fields, problem

    def _draft(self, message: Message) -> Draft:
        fields, problem = self._read(self._fields, message)
        if fields.pop(DELETED, False):
            fields["value"] = None
        elif DELETED in self._fields and "value" not in fields:
            problem = problem or f"Correct value: it is not deleted, and the mapping has none. {NO_VALUE}."
        for name, entries in self._entries.items():
            fields[name] = {}
            for key, find in entries.items():
                try:
                    value, untyped = find(message)
                except ValueError as error:
                    problem = problem or f"Correct {name}.{key}: {error}."
                    continue
                if value is not None:
                    fields[name][key] = message.spelling.entry(value) if untyped else value
        return fields, problem

    def _value(self, outcome: dict[str, Any], find: Lookup, message: Message) -> Any:
        if outcome.get(DELETED):
            return None
        target = self._declared.target(outcome)
        if message.untyped and target and target.classes and not NULLS.isdisjoint(target.classes):
            message = replace(message, body=without_nulls(message.cells, target.classes), columns=None)
        value, untyped = self._found("value", find, message)
        if value is None:
            raise ValueError(f"the message has nothing there. {NO_VALUE}")
        value = message.spelling.value(value, untyped, target)
        checked = self._checks_values and isinstance(value, (str, int, float))
        if target and checked and read_value(target.type, target.classes, value) is None:
            fits = what_fits(target.type, target.classes)
            raise ValueError(f'its target has type = "{target.type}", which takes {fits}')
        return value

    def _field(self, name: str, find: Lookup, message: Message) -> Any:
        value, untyped = self._found(name, find, message)
        if value is None:
            if name in self._required:
                raise ValueError("the message has nothing there")
            return None
        source = self._sources[name]
        if name in cells.TIMES and (source.meta or source.constant):  # Not in the producer's format.
            return value
        return message.spelling.field(name, value, untyped)

    def _found(self, name: str, find: Lookup, message: Message) -> tuple[Any, bool]:
        source = self._sources[name]
        if message.hidden and name in _JOINED_ON and _reads_any(source, message.hidden):
            raise ValueError("a masking rule of the producer erased or replaced it")
        for leaf in source.leaves() if message.unknown else ():
            if why := message.unknown.get(leaf.meta or ""):
                raise ValueError(why)
        value, untyped = find(message)
        if isinstance(value, float) and not math.isfinite(value):
            raise ValueError("it is not a finite number")
        return value, untyped


def _by_row(source: Source | None) -> bool:
    return source is not None and any(leaf.row or leaf.meta == "index" for leaf in source.leaves())


def _reads_any(source: Source, paths: list[str]) -> bool:
    read = [leaf.body.replace('"', "") + "." for leaf in source.leaves() if leaf.body]
    return any(one.replace("[", ".").startswith(path + ".") for one in read for path in paths)
