"""Reads native records whose values need parsing: rows of a table, or times in an input's own format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sidecar.intake import refusals
from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats.tables import fold, without_nulls
from sidecar.intake.mapping import NO_VALUE
from sidecar.intake.native import UncheckedRecord, not_finite
from sidecar.parsing import cells
from sidecar.parsing.cells import ValueParser
from sidecar.parsing.faults import Fault
from sidecar.parsing.loose import NEVER_NAN, is_nan
from sidecar.rules.originals import REMOVED
from sidecar.settings.inputs import DELETED, MAPPABLE_TYPES, MAPS

COLUMNS = ("type", "event_time")
"""The header of a native CSV file is the first line that has these columns."""
_BY_COLUMN = {
    fold(name): name
    for native_type in MAPPABLE_TYPES.values()
    for name in ("type", DELETED, *native_type.__struct_fields__)
}
_TAKES_ANY_TEXT = frozenset([*cells.ID_FIELDS, "intensity"])


def read_native_fields(
    body: dict[str, Any], parser: ValueParser, is_row: bool, declared: DeclaredPaths
) -> UncheckedRecord:
    """Parse each field of a native record.

    Quarantine keeps these fields as the original, and a redrive reads them as JSON. So a cell that cannot be parsed is
    kept for people to see. Where JSON would accept its text, as with the rounded id `1.2E+17`, it is wrapped in a list,
    so that the redrive refuses it too.
    """
    fields, entries = _by_field(without_nulls(body), declared.attributes) if is_row else (dict(body), {})
    native_type = MAPPABLE_TYPES.get(kind) if isinstance(kind := fields.get("type"), str) else None
    problem = None
    for name in native_type.__struct_fields__ if native_type else ():
        if (given := fields.get(name)) is not None and (is_row or name in cells.TIME_FIELDS):
            try:
                value = parser.tidy_cell(name, given) if is_row else given
                fields[name] = None if value is None else parser.field(name, value, is_row)
            except ValueError as error:
                problem = problem or f"Correct {name}: {error}."
                fields[name] = [given] if name in _TAKES_ANY_TEXT else given
    if kind == "outcome":
        problem = _read_value(fields, body if is_row else None, parser, declared) or problem
    return UncheckedRecord(_with_entries(fields, parser.free_form(entries)), problem)


def read_typed_row(row: dict[str, Any], parser: ValueParser, declared: DeclaredPaths) -> UncheckedRecord:
    """Make a native record of a row whose cells have types, as in Parquet. Its times are left for the reader to parse.

    A null value is no deletion, as in any table. A cell that cannot be used is wrapped in a list, which is refused.
    """
    given = {
        column: cell
        for column, cell in row.items()
        if cell is not None and not (is_nan(cell) and field_of(column) not in NEVER_NAN)
    }
    fields, entries = _by_field(given, declared.attributes)
    native_type = MAPPABLE_TYPES.get(kind) if isinstance(kind := fields.get("type"), str) else None
    problem = None
    names = (*(native_type.__struct_fields__ if native_type else ()), *([DELETED] if kind == "outcome" else []))
    for name in names:
        if (cell := fields.get(name)) is not None and name not in cells.TIME_FIELDS:
            try:
                value = parser.tidy_cell(name, cell)
                fields[name] = None if value is None else parser.field(name, value, untyped=False)
            except ValueError as error:
                problem = problem or f"Correct {name}: {error}."
                fields["value" if name == DELETED else name] = [cell]
    if kind == "outcome" and fields.pop(DELETED, None) is True:
        fields["value"] = None
    elif kind == "outcome" and "value" not in fields:
        fields["value"] = [None]
        problem = problem or f"Correct value: the cell is null. {NO_VALUE}."
    return UncheckedRecord(_with_entries(fields, entries), problem)


def typed_cells(row: dict[str, str], parser: ValueParser) -> dict[str, Any]:
    """Give cells of text the types of their native fields, so that they can stand in a record that has types."""
    typed: dict[str, Any] = {}
    for column, cell in without_nulls(row).items():
        name = field_of(column) or ""
        try:
            if "." in column:
                typed[column] = parser.free_form(cell)
            elif (value := parser.tidy_cell(name, cell)) is not None:
                typed[column] = value if name in cells.TIME_FIELDS else parser.field(name, value, untyped=True)
        except (ValueError, Fault):
            typed[column] = [cell]
    return typed


def with_cells(record: dict[str, Any], typed: dict[str, Any], declared: DeclaredPaths) -> dict[str, Any]:
    """Fill in what a native record lacks from the result of `typed_cells`."""
    fields, entries = _by_field(typed, declared.attributes)
    for name, given in entries.items():
        if isinstance(own := record.get(name) or {}, dict):
            record = record | {name: given | own}
    return fields | record


def field_of(column: str) -> str | None:
    """The native field that a column holds, or holds an entry of."""
    head, dot, _ = column.partition(".")
    return (head.lower() if head.lower() in MAPS else None) if dot else _BY_COLUMN.get(fold(column))


def partial_native_records(
    body: Any, parser: ValueParser, is_row: bool, declared: DeclaredPaths
) -> Iterator[dict[str, Any]]:
    """The names and times of the records in the readable part of a refused message."""
    for one in body if isinstance(body, list) else [body]:
        if isinstance(one, dict):
            kept = {
                key: value
                for key, value in one.items()
                if _BY_COLUMN.get(fold(str(key))) in refusals.IDENTIFYING_FIELDS
            }
            yield read_native_fields(kept, parser, is_row, declared).fields


def minimised(body: dict[str, Any], is_row: bool, declared: DeclaredPaths) -> dict[str, Any] | None:
    """A native record as it was written, without the values that are never read. None if it is no native record."""
    kind = (_by_field(body, ())[0] if is_row else body).get("type")
    if not isinstance(kind, str) or kind not in MAPPABLE_TYPES:
        return None
    known, listed = {"type", DELETED, *MAPPABLE_TYPES[kind].__struct_fields__}, {*map(fold, declared.attributes)}
    kept = {}
    for column, value in (body | not_finite(body)).items():
        head, _, key = column.partition(".") if is_row else (column, "", "")
        name = _BY_COLUMN.get(fold(head))
        if name == "attributes" and not key:
            with suppress(ValueError, Fault):
                value = cells.json(value)
            if isinstance(value, dict):
                value = {one: item if fold(one) in listed else None for one, item in value.items()}
        unlisted = name == "attributes" and key and fold(key) not in listed
        kept[column] = None if unlisted else value if name in known else REMOVED
    return kept


def _read_value(
    fields: dict[str, Any], row: dict[str, Any] | None, parser: ValueParser, declared: DeclaredPaths
) -> str | None:
    target, name, value = declared.target(fields), DELETED, fields.get("value")
    if row is not None and value is None:  # A class may be called NULL.
        value = next((cell for column, cell in row.items() if fold(column) == "value"), "")
    try:
        deleted = row is not None and parser.tidy_cell(DELETED, fields.get(DELETED, ""))
        if deleted and cells.boolean(deleted):
            fields["value"] = None
            return None
        name = "value"
        if row is not None and "value" not in fields and not (target and value in (target.classes or ())):
            fields["value"] = ""
            return f"Correct value: the cell is blank or null. {NO_VALUE}."
        fields["value"] = parser.outcome_value(value, row is not None, target)
    except ValueError as error:
        fields["value"] = [value]
        return f"Correct {name}: {error}."
    return None


def _with_entries(fields: dict[str, Any], entries: dict[str, dict[str, Any]]) -> dict[str, Any]:
    for name, given in entries.items():
        if name == "scores":
            given = {key: cell for key, cell in given.items() if not (isinstance(cell, str) and cell in cells.MISSING)}
        if isinstance(whole := fields.get(name) or {}, dict):
            fields[name] = whole | given
    return fields


def _by_field(row: dict[str, Any], attributes: Sequence[str]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """Split a row into its plain fields and the entries of its maps, which are columns such as `features.amount`."""
    fields: dict[str, Any] = {}
    entries: dict[str, dict[str, Any]] = {}
    for column, value in row.items():
        head, dot, key = column.partition(".")
        if dot and (name := head.lower()) in MAPS:
            if name == "attributes":
                key = next((known for known in attributes if fold(known) == fold(key)), key)
            elif head != name:  # A tool changed the header's letter case, as in `FEATURES.AMOUNT`.
                key = key.lower()
            entries.setdefault(name, {})[key] = value
        else:
            fields[_BY_COLUMN.get(fold(column), column)] = value
    if isinstance(kind := fields.get("type"), str):
        fields["type"] = kind.lower()
    return fields, entries
