"""Turns a field's settings into a function that finds its value in a message."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from msgspec import Struct

from sidecar.intake import expressions
from sidecar.intake.comparing import MISSING_WORDS, Comparer, as_boolean, is_blank
from sidecar.intake.expressions import Search, Unknown
from sidecar.intake.formats.tables import fold
from sidecar.intake.message import NOT_UTF8, BinaryHeader, Message
from sidecar.parsing import cells, decimals
from sidecar.parsing.cells import BadValue
from sidecar.parsing.loose import NEVER_NAN
from sidecar.parsing.native_types import EXACT_FLOAT_LIMIT
from sidecar.settings.sources import Condition, Source

_NO_ID = MISSING_WORDS - {"NA"}
"""What programs write as text for an id that they do not have. Outside a table, `NA` is more likely to be a place."""
_STRICT = {"value": expressions.COMPARISONS, "where": expressions.COMPARISONS, "deleted": ("ne",)}
"""The comparisons that have no result for a field if one side is missing."""


class Found(Struct, gc=False):
    value: Any
    """None if the message has nothing there."""
    untyped: bool = False
    """It is text with no type of its own, such as a CSV cell or a header."""
    has_other_spellings: bool = False
    """It is text made from a value such as the float 1.0, which another file may write as `1` or as `1.0`."""


Lookup = Callable[[Message], Found]
"""Raises ValueError if the value is there but cannot be used."""


class Use(NamedTuple):
    """What a source is looked up for."""

    text_key: bool
    has_rows: bool
    field: str = ""
    tidies: bool = True
    """A cell is tidied as the field needs, so that the id `7.0` becomes `7`."""
    is_condition: bool = False


def lookup(source: Source, use: Use) -> Lookup:
    """Find the source's value, then apply its `default`, `values` and `as`."""
    as_written = source.values is not None or source.read_as not in (None, "lower")
    find = _locate(source, use._replace(tidies=False, is_condition=False) if as_written else use)
    if source.values is None and source.default is None and source.read_as is None:
        return find

    def converted(message: Message) -> Found:
        try:
            found = find(message)
        except Unknown:
            if source.default is None:
                raise
            return Found(source.default)
        if found.value is None:
            return Found(source.default)
        if source.values is not None:
            found = Found(_translated(found, source.values, source.otherwise, use.field, message))
        if source.read_as is None:
            return found
        if use.field in cells.ID_FIELDS:
            _require_exact(found.value)
        unsure = found.has_other_spellings or message.parser.has_other_spellings(found.value, untyped=False)
        return Found(_read_as(found.value, source, message), found.untyped and source.read_as == "lower", unsure)

    return converted


def predicate(condition: Condition, text_key: bool, has_rows: bool = False) -> Callable[[Message], bool]:
    wanted, unwanted = condition.one_of, condition.none_of
    is_bare = wanted is None and unwanted is None
    find = lookup(condition, Use(text_key, has_rows, is_condition=is_bare))

    def holds(message: Message) -> bool:
        found = find(message)
        value, comparer = found.value, Comparer(message.parser, found.untyped)
        if is_bare:
            return bool(value) if condition.read_as == "text" else comparer.is_true(value)
        if isinstance(value, (dict, list)):
            raise ValueError("it is a map or a list, where one value is needed")
        if unwanted and any(comparer.are_equal(value, one) for one in unwanted):
            return False
        return wanted is None or any(comparer.are_equal(value, one) for one in wanted)

    return holds


def _translated(found: Found, values: dict[str, Any], otherwise: Any, field: str, message: Message) -> Any:
    """The cell `TRUE` is looked up as itself and then as `true`, and so are `t` and 1."""
    if (text := cells.text(value := found.value)) in values:
        return values[text]
    truth = as_boolean(value)
    spellings = [cells.text(message.parser.free_form(value))] if found.untyped else []
    spellings += [] if truth is None else [cells.text(truth)]
    spellings += [str(int(value))] if isinstance(value, bool) else []
    if (listed := next((name for name in spellings if name in values), None)) is not None:
        return values[listed]
    if field == "value" and text.strip() in MISSING_WORDS:
        raise BadValue(f"{value!r} means missing, which fits no type: if it is a value, list it in values")
    if otherwise is None:
        raise BadValue(f"{text[:40]!r} is not in its values: add it, or set otherwise")
    return otherwise


def _read_as(value: Any, source: Source, message: Message) -> Any:
    match source.read_as:
        case "number":
            return message.parser.number(value)
        case "boolean":
            return cells.boolean(value)
        case "json":
            return cells.json(value)
        case "decimal":
            return decimals.from_base64(value, source.scale)
        case "lower":
            return cells.text(value).lower()
    return cells.text(value)


def _require_exact(value: Any) -> None:
    if isinstance(value, float) and abs(value) >= EXACT_FLOAT_LIMIT:
        raise ValueError("so large a float has been rounded: send it as text or as an integer")


def _locate(source: Source, use: Use) -> Lookup:
    if source.join:
        return _joined(source, use)
    if source.first:
        parts = [lookup(part, use._replace(is_condition=False)) for part in source.first]
        return lambda message: next(
            (found for part in parts if not is_blank((found := part(message)).value)), Found(None)
        )
    if source.constant is not None:
        constant = Found(source.constant)
        return lambda message: constant
    find, field = _leaf(source, use), use.field
    is_id = use.tidies and field in cells.ID_FIELDS
    tidies = use.tidies and field in cells.TIDIED_FIELDS and not (source.header or source.key)

    def tidied(message: Message) -> Found:
        found = find(message)
        if isinstance(value := found.value, str):
            if is_id and value.strip() in _NO_ID:
                return Found(None)
            if tidies and found.untyped:
                return Found(message.parser.tidy_cell(field, value), untyped=True)
        elif isinstance(value, float) and not math.isfinite(value):
            if field in NEVER_NAN:
                raise ValueError("it is not a finite number")
            return Found(None) if math.isnan(value) else found
        return found

    return tidied


def _leaf(source: Source, use: Use) -> Lookup:
    if header := source.header:
        return lambda message: Found(_header(message, header), untyped=True)
    if column := source.column:
        folded = fold(column)
        return lambda message: Found(
            _column(message, column, folded), message.untyped or folded in map(fold, message.untyped_fields)
        )
    expression = source.body or source.row or source.parent or source.key or source.meta or ""
    search = expressions.compiled(expression, use.is_condition, _STRICT.get(use.field, ()))

    if use.has_rows and not (source.row or source.meta or expressions.is_plain(expression)):
        search = _remembered(search)

    def in_body(message: Message) -> Found:
        untyped = message.untyped or expression in message.untyped_fields
        return Found(search(message.body, message, untyped), untyped)

    if source.body:
        return in_body
    if source.row:
        return lambda message: Found(search(message.row, message, message.untyped_rows), message.untyped_rows)
    if source.parent:
        return lambda message: Found(
            search(message.parent(source.up), message, message.untyped_rows), message.untyped_rows
        )
    if source.key:
        return lambda message: Found(search(message.key(), message, use.text_key), use.text_key)
    return lambda message: Found(search(message.meta, message, False))


def _remembered(search: Search) -> Search:
    """Search what many rows share only once, or a large message with many rows would take minutes."""

    def once(data: Any, message: Message, untyped: bool) -> Any:
        searched, result = message.searches.get(once, (once, None))
        if searched is not data:
            try:
                result = search(data, message, untyped)
            except ValueError as error:
                result = error
            message.searches[once] = data, result
        if isinstance(result, ValueError):
            raise result.with_traceback(None)
        return result

    return once


def _header(message: Message, name: str) -> str | None:
    value = message.headers.get(name)
    if isinstance(value, BinaryHeader):
        raise ValueError(f"the header {NOT_UTF8}")
    return value or None


def _joined(source: Source, use: Use) -> Lookup:
    """The result is absent if all that it reads from the message is. Half an id would join unrelated records."""
    parts = source.join or ()
    finders = [lookup(part, use._replace(is_condition=False)) for part in parts]
    variable = [at for at, part in enumerate(parts) if part.constant is None]
    is_id = use.field in cells.ID_FIELDS
    boundaries = source.boundaries() if is_id else {}

    def find(message: Message) -> Found:
        found = [one(message) for one in finders]
        values = [one.value for one in found]
        if missing := [at for at in variable if is_blank(values[at])]:
            if missing == variable:
                return Found(None)
            raise ValueError(f"the message has some of its parts, and nothing at {parts[missing[0]]}")
        for value in values if is_id else ():
            _require_exact(value)
        texts = [cells.text(value) for value in values]
        for at, boundary in boundaries.items():
            if (texts[at] + boundary).index(boundary) < len(texts[at]):
                raise ValueError(
                    f"{parts[at]} holds {boundary!r}, so different parts could give the same id: "
                    "choose another separator, or set unambiguous = true if they cannot"
                )
        unsure = use.field == "value" and any(
            one.has_other_spellings or message.parser.has_other_spellings(one.value, one.untyped) for one in found
        )
        return Found(source.separator.join(texts), has_other_spellings=unsure)

    return find


def _column(message: Message, name: str, folded: str) -> Any:
    """JSON can have both `id` and `_id`. The one that is spelt as in the settings is meant."""
    body = message.body if message.table_row is None else message.table_row
    if not isinstance(body, dict):
        return None
    if name in body:
        return body[name]
    if message.columns is None:
        message.columns = {}
        for key, value in body.items():
            message.columns.setdefault(fold(key), []).append(value)
    value, *others = message.columns.get(folded, [None])
    if others:
        raise ValueError("several fields have nearly that name: spell it exactly as the message does")
    return value
