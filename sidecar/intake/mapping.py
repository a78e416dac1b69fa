"""Builds native records from a message, as one `[[inputs.*.records]]` table says."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from sidecar.intake import each, refusals
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.each import RECORDS_PER_MESSAGE, TOO_MANY
from sidecar.intake.formats.tables import NULLS, without_nulls
from sidecar.intake.lookup import Found, Lookup, Use, lookup, predicate
from sidecar.intake.message import Message
from sidecar.intake.native import UncheckedRecord
from sidecar.parsing import cells, native_types
from sidecar.parsing.faults import Fault, Invalid
from sidecar.rules.values import read_value, what_fits
from sidecar.settings.inputs import DELETED, MAPPABLE_TYPES, META, InputSettings, RecordSettings
from sidecar.settings.sources import Condition, Source

__all__ = ["NO_VALUE", "RECORDS_PER_MESSAGE", "TOO_MANY", "Mapping"]

NO_VALUE = "An outcome needs a value of its target's type: to delete one, say so with deleted"
_BASE64 = re.compile(r"(?![A-Z]?[a-z]+$)(?:[A-Za-z0-9+/]{4}){0,10}[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2}")
_BASE64_ADVICE = '. If it is a decimal in base64, map it with as = "decimal" and its scale'
_NAME_THE_CLASS = (
    "files write a float or a boolean in several ways, which would be different classes: "
    "list the target's classes, or name them with values"
)
_PERSONAL = ("case_id", "actor")
"""These fields may identify a person, so the detail of a refusal never quotes their values."""
_NEVER_MASKED = ("decision_id", "case_id", "selected", "action", "value")
"""If the producer masked one of these fields, the placeholder would pass for a real id or value."""


class _Filter(NamedTuple):
    condition: Condition
    by_row: bool
    find: Lookup
    holds: Callable[[Message], bool]


class Mapping:
    def __init__(
        self, settings: InputSettings, record: RecordSettings, declared: DeclaredPaths, checks_values: bool
    ) -> None:
        """With `checks_values`, a value that does not fit its target is refused here, and not later by the rules.

        Quarantine then keeps the message and not the mapped record, so a corrected mapping can read it again.
        """
        use = Use(settings.key_format == "text", has_rows=bool(record.each))
        self.type, self._sources = record.type, record.fields()
        self._declared, self._checks_values = declared, checks_values
        self._each = each.Each(record.each, use) if record.each else None
        self._where = [
            _Filter(
                one,
                use.has_rows and one.reads_rows(),
                lookup(one, use._replace(field="where")),
                predicate(one, use.text_key, use.has_rows),
            )
            for one in (*settings.where, *record.where)
        ]
        # How a value is read depends on the other fields, so it comes last.
        order = sorted(self._sources, key=lambda name: name == "value")
        self._fields = {name: lookup(self._sources[name], use._replace(field=name)) for name in order}
        self._identifying_fields = {
            name: find for name, find in self._fields.items() if name in refusals.IDENTIFYING_FIELDS
        }
        self._entries = {
            name: {key: lookup(source, use) for key, source in entries.items()}
            for name, entries in record.entries.items()
        }
        self._required = set(native_types.required(MAPPABLE_TYPES[record.type]))
        if record.type == "outcome" and self._fields.keys().isdisjoint(["value", DELETED]):
            self._required.add("corrects")  # It maps no value, so every message must withdraw an outcome.
        self._needed = _needed(record)
        self._classes = {name for name, source in record.entries.get("scores", {}).items() if not source.optional}
        # A model server gives one id to a whole batch, so each row's decision gets its index after it.
        named = self._sources.get("decision_id")
        self._numbered = settings.format in META and not (named and named.reads_rows())

    def records(self, message: Message) -> Iterator[UncheckedRecord | None]:
        """A record for each row, or None if it is filtered. Raises a `Fault` if the rows or filters cannot be read."""
        if not self._passes(message, by_row=False):
            yield None
            return
        if self._each is None:
            yield self._record(message)
            return
        rows = self._each.rows(message)
        for index, row in each.visit(rows, message):
            try:
                if row.problem and not self._surely_left_out(message):
                    raise Invalid(row.problem)
                if row.problem or not self._passes(message, by_row=True):
                    yield None
                    continue
                fields, problem = self._record(message)
            except Invalid as fault:
                fields, problem = self._read(self._identifying_fields, message).fields, str(fault)
            yield UncheckedRecord(self._with_index(fields, index, rows), problem)

    def partial_records(self, message: Message) -> Iterator[dict[str, Any]]:
        """The names and times of the records that a refused message may have held."""
        rows = self._each.partial_rows(message) if self._each else [each.Row()]
        for index, _ in each.visit(rows, message):
            if not self._surely_left_out(message):
                yield self._with_index(self._read(self._identifying_fields, message).fields, index, rows)

    def _surely_left_out(self, message: Message) -> bool:
        """Whether a filter rejects a damaged message by a value that can still be read.

        A filter that finds nothing, or fails, does not count, since its field may be in the damaged part.
        """
        for _, _, find, holds in self._where:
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

    def _passes(self, message: Message, by_row: bool) -> bool:
        for condition, reads_rows, _, holds in self._where:
            try:
                if reads_rows == by_row and not holds(message):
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
        for name, why in self._needed.items():
            if name not in fields and (name != "sample_probability" or fields.get("value") is not None):
                problem = problem or (
                    f"Correct {name}, from {self._sources[name]}: the message has nothing there, so {why}. "
                    "If that is meant, set optional = true."
                )
        for name in self._entries:
            try:
                fields[name] = self._map(name, message)
            except Invalid as fault:
                problem = problem or str(fault)
        return UncheckedRecord(fields, problem)

    def _map(self, name: str, message: Message) -> dict[str, Any] | None:
        """A map that is given entry by entry. Scores that lack a class would make another class the likeliest."""
        entries = {}
        for key, find in self._entries[name].items():
            try:
                if (found := find(message)).value is None:
                    continue
                value = message.parser.free_form(found.value) if found.untyped else found.value
                entries[key] = message.parser.number(value) if name == "scores" else value
            except ValueError as error:
                raise Invalid(f"Correct {name}.{key}: {error}.") from None
        if name != "scores":
            return entries
        if entries and (lacking := self._classes - entries.keys()):
            raise Invalid(f"Correct scores.{min(lacking)}: the message has other scores and not this: set its default.")
        return entries or None

    def _value(self, outcome: dict[str, Any], find: Lookup, message: Message) -> Any:
        if outcome.get(DELETED):
            return None
        target = self._declared.target(outcome)
        if message.untyped and target and target.classes and not NULLS.isdisjoint(target.classes):
            message = replace(message, body=without_nulls(message.cells, target.classes), columns=None)
        found = self._found("value", find, message)
        if found.value is None:
            raise ValueError(f"the message has nothing there. {NO_VALUE}")
        if found.has_other_spellings and target and target.type == "category" and not target.classes:
            raise ValueError(_NAME_THE_CLASS)
        value = message.parser.outcome_value(found.value, found.untyped, target)
        checked = self._checks_values and isinstance(value, (str, int, float))
        if target and checked and read_value(target.type, target.classes, value) is None:
            fits = what_fits(target.type, target.classes)
            advice = _BASE64_ADVICE if target.type == "number" and _BASE64.fullmatch(str(value)) else ""
            raise ValueError(f'its target has type = "{target.type}", which takes {fits}{advice}')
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


def _needed(record: RecordSettings) -> dict[str, str]:
    """The optional fields that this mapping must find, each with what the record would wrongly mean without it."""
    fields = record.fields()
    needed = {"sample_probability": "the outcome would not be weighted"}
    if "case_id" in fields:
        needed["decision_id"] = "the outcome would belong to its whole case"
    if "sequence" in fields:
        needed["event_id"] = "the outcome would be added to the one that it updates"
    if record.type != "outcome":
        return {}
    return {name: why for name, why in needed.items() if name in fields and not fields[name].optional}


def _reads_any(source: Source, paths: list[str]) -> bool:
    read = [leaf.body.replace('"', "") + "." for leaf in source.leaves() if leaf.body]
    return any(one.replace("[", ".").startswith(path + ".") for one in read for path in paths)
