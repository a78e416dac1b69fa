"""Native records whose values need reading first: a row of a CSV file, or times in an input's own format."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sidecar.intake import salvage
from sidecar.intake.declared import Declared
from sidecar.intake.formats.tables import fold, without_nulls
from sidecar.intake.mapping import NO_VALUE, Draft
from sidecar.intake.native import not_finite
from sidecar.parsing import cells
from sidecar.parsing.cells import Spelling
from sidecar.parsing.faults import Fault
from sidecar.rules.originals import REMOVED
from sidecar.settings.inputs import DELETED, MAPS, SHAPES

COLUMNS = ("type", "event_time")
"""By these the header of a native CSV file is found."""
_BY_COLUMN = {fold(name): name for shape in SHAPES.values() for name in ("type", DELETED, *shape.__struct_fields__)}
_TAKES_ANY_TEXT = frozenset([*cells.IDS, "intensity"])


def native_draft(body: dict[str, Any], spelling: Spelling, is_row: bool, declared: Declared) -> Draft:
    """A row's draft is its original in quarantine, and a redrive reads that as JSON.

    So a cell that cannot be read stays, for people to see, and is put in a list where JSON would take it as it is.
    """
    fields, entries = _by_field(without_nulls(body), declared.attributes) if is_row else (dict(body), {})
    shape = SHAPES.get(kind) if isinstance(kind := fields.get("type"), str) else None
    problem = None
    for name in shape.__struct_fields__ if shape else ():
        if (given := fields.get(name)) is not None and (is_row or name in cells.TIMES):
            try:
                value = spelling.cell(name, given) if is_row else given
                fields[name] = None if value is None else spelling.field(name, value, is_row)
            except ValueError as error:
                problem = problem or f"Correct {name}: {error}."
                fields[name] = [given] if name in _TAKES_ANY_TEXT else given
    if kind == "outcome":
        problem = _read_value(fields, body if is_row else None, spelling, declared) or problem
    for name, given in entries.items():
        if isinstance(whole := fields.get(name) or {}, dict):
            fields[name] = whole | spelling.entry(given)
    return fields, problem


def native_remains(body: Any, spelling: Spelling, is_row: bool, declared: Declared) -> Iterator[dict[str, Any]]:
    """The names and times of the records in what is left of a message."""
    for one in body if isinstance(body, list) else [body]:
        if isinstance(one, dict):
            kept = {key: value for key, value in one.items() if _BY_COLUMN.get(fold(str(key))) in salvage.FIELDS}
            yield native_draft(kept, spelling, is_row, declared)[0]


def minimised(body: dict[str, Any], is_row: bool, declared: Declared) -> dict[str, Any] | None:
    """A native record as it was written, without the values that are never read. None if it is no native record."""
    kind = (_by_field(body, ())[0] if is_row else body).get("type")
    if not isinstance(kind, str) or kind not in SHAPES:
        return None
    known, listed = {"type", DELETED, *SHAPES[kind].__struct_fields__}, {*map(fold, declared.attributes)}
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


def _read_value(fields: dict[str, Any], row: dict[str, Any] | None, spelling: Spelling, known: Declared) -> str | None:
    target, name, value = known.target(fields), DELETED, fields.get("value")
    if row is not None and value is None:  # A class may be called NULL.
        value = next((cell for column, cell in row.items() if fold(column) == "value"), "")
    try:
        deleted = row is not None and spelling.cell(DELETED, fields.get(DELETED, ""))
        if deleted and cells.boolean(deleted):
            fields["value"] = None
            return None
        name = "value"
        if row is not None and "value" not in fields and not (target and value in (target.classes or ())):
            fields["value"] = ""
            return f"Correct value: the cell is blank or null. {NO_VALUE}."
        fields["value"] = spelling.value(value, row is not None, target)
    except ValueError as error:
        fields["value"] = [value]
        return f"Correct {name}: {error}."
    return None


def _by_field(row: dict[str, Any], attributes: Sequence[str]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """A column such as `features.amount` is one entry of a map."""
    fields: dict[str, Any] = {}
    entries: dict[str, dict[str, Any]] = {}
    for column, value in row.items():
        head, dot, key = column.partition(".")
        if dot and (name := head.lower()) in MAPS:
            if name == "attributes":
                key = next((known for known in attributes if fold(known) == fold(key)), key)
            elif head != name:  # The header's case has been changed.
                key = key.lower()
            entries.setdefault(name, {})[key] = value
        else:
            fields[_BY_COLUMN.get(fold(column), column)] = value
    if isinstance(kind := fields.get("type"), str):
        fields["type"] = kind.lower()
    return fields, entries
