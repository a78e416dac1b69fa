"""Turns a field's settings into a function that finds its value in a message."""

import re
from collections.abc import Callable
from typing import Any

import jmespath
from msgspec import Struct

from sidecar.intake.formats.tables import fold
from sidecar.intake.message import NOT_UTF8, BinaryHeader, Message
from sidecar.parsing import cells
from sidecar.parsing.cells import BadValue
from sidecar.settings.sources import Condition, Source


class Found(Struct, gc=False):
    value: Any
    """None if the message has nothing there."""
    untyped: bool = False
    """It is text with no type of its own, such as a CSV cell or a header."""


Lookup = Callable[[Message], Found]
"""Raises ValueError if the value is there but cannot be used."""

_DOTTED = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)


def lookup(source: Source, text_key: bool, field: str = "") -> Lookup:
    """Find the source's value, then apply its `default`, `values` and `as`.

    A table's cell is tidied as `field` needs (the id `7.0` becomes `7`), unless `values` or `as` says how to read it.
    """
    find = _locate(source, text_key, field if source.values is None and source.read_as is None else "")
    if source.values is None and source.default is None and source.read_as is None:
        return find

    def converted(message: Message) -> Found:
        found = find(message)
        if (value := found.value) is None:
            return Found(source.default)
        if source.values is not None:
            listed = next((name for name in _texts_of(found, message) if name in source.values), None)
            if listed is None and field == "value" and isinstance(value, str) and value in cells.MISSING:
                raise BadValue(f"{value!r} means missing, which fits no type: if it is a value, list it in values")
            if listed is None and source.otherwise is None:
                raise BadValue(f"{cells.text(value)[:40]!r} is not in its values: add it, or set otherwise")
            found = Found(source.otherwise if listed is None else source.values[listed])
        if source.read_as is None:
            return found
        readers = {"text": cells.text, "number": message.parser.number, "boolean": cells.boolean, "json": cells.json}
        return Found(readers[source.read_as](found.value))

    return converted


def predicate(condition: Condition, text_key: bool) -> Callable[[Message], bool]:
    find = lookup(condition, text_key)
    wanted, unwanted = ({*map(cells.text, listed or ())} for listed in (condition.one_of, condition.none_of))

    def holds(message: Message) -> bool:
        found = find(message)
        if condition.one_of is None and condition.none_of is None:
            return bool(message.parser.free_form(found.value) if found.untyped else found.value)
        texts = () if found.value is None else _texts_of(found, message)
        return unwanted.isdisjoint(texts) and (condition.one_of is None or not wanted.isdisjoint(texts))

    return holds


def _texts_of(found: Found, message: Message) -> tuple[str, ...]:
    """The texts that a value matches in the settings. The cell `TRUE` matches both `TRUE` and `true`."""
    text = cells.text(found.value)
    return (text, cells.text(message.parser.free_form(found.value))) if found.untyped else (text,)


def _locate(source: Source, text_key: bool, field: str) -> Lookup:
    if source.join or source.first:
        parts = [lookup(part, text_key, field) for part in source.join or source.first or ()]
        return _joined(parts, source.separator) if source.join else _first(parts)
    find = _leaf(source, text_key)
    if field not in cells.TIDIED_FIELDS or not (source.column or source.body or source.row):
        return find

    def tidied(message: Message) -> Found:
        found = find(message)
        return Found(message.parser.tidy_cell(field, found.value), untyped=True) if found.untyped else found

    return tidied


def _leaf(source: Source, text_key: bool) -> Lookup:
    if header := source.header:
        return lambda message: Found(_header(message, header), untyped=True)
    if source.column:
        column = fold(source.column)
        return lambda message: Found(
            _columns(message).get(column), message.untyped or column in map(fold, message.untyped_fields)
        )
    if source.constant is not None:
        found = Found(source.constant)
        return lambda message: found
    search = _search(source.body or source.row or source.key or source.meta or "")
    if source.body:
        return lambda message: Found(search(message.body), message.untyped or source.body in message.untyped_fields)
    if source.row:
        return lambda message: Found(search(message.row), message.untyped_rows)
    if source.key:
        return lambda message: Found(search(message.key()), text_key)
    return lambda message: Found(search(message.meta))


def _header(message: Message, name: str) -> str | None:
    value = message.headers.get(name)
    if isinstance(value, BinaryHeader):
        raise ValueError(f"the header {NOT_UTF8}")
    return value or None


def _joined(parts: list[Lookup], separator: str) -> Lookup:
    """The result is absent if any part is, since half an id would join unrelated records."""

    def find(message: Message) -> Found:
        values = [part(message).value for part in parts]
        return Found(None if None in values or "" in values else separator.join(map(cells.text, values)))

    return find


def _first(parts: list[Lookup]) -> Lookup:
    return lambda message: next(
        (found for part in parts if (found := part(message)).value not in (None, "")), Found(None)
    )


def _columns(message: Message) -> dict[str, Any]:
    if message.columns is None:
        body = message.body if isinstance(message.body, dict) else {}
        message.columns = {fold(name): value for name, value in body.items()}
    return message.columns


def _search(expression: str) -> Callable[[Any], Any]:
    """Compile a JMESPath expression. A plain one, such as `txn.id`, is followed directly, which is faster."""
    compiled, names = jmespath.compile(expression), expression.split(".")

    def walk(value: Any) -> Any:
        for name in names:
            value = value.get(name) if isinstance(value, dict) else None
        return value

    def interpret(value: Any) -> Any:
        try:
            return compiled.search(value)
        except (ValueError, TypeError, ArithmeticError) as error:  # Its own message would quote the whole value.
            raise ValueError(f"the expression does not suit the data ({type(error).__name__})") from None

    return walk if _DOTTED.fullmatch(expression) else interpret
