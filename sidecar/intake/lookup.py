"""Turns a field's settings into a function that finds its value in a message."""

import re
from collections.abc import Callable
from typing import Any

import jmespath

from sidecar.intake.formats.tables import fold
from sidecar.intake.message import Message
from sidecar.parsing import cells
from sidecar.settings.sources import Condition, Source

Lookup = Callable[[Message], tuple[Any, bool]]
"""Gives the value, None if it is absent, and whether it is text with no type of its own. Raises ValueError."""

_DOTTED = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*", re.ASCII)


def lookup(source: Source, text_key: bool, field: str = "") -> Lookup:
    """A table's cells are tidied as `field` needs, unless the source itself says how to read them."""
    find = _place(source, text_key, field if source.values is None and source.read_as is None else "")
    if source.values is None and source.default is None and source.read_as is None:
        return find

    def refined(message: Message) -> tuple[Any, bool]:
        value, untyped = find(message)
        if value is None:
            return source.default, False
        if source.values is not None:
            listed = next((name for name in _names(message, value, untyped) if name in source.values), None)
            if listed is None and field == "value" and isinstance(value, str) and value in cells.MISSING:
                raise ValueError(f"{value!r} means missing, which fits no type: if it is a value, list it in values")
            if listed is None and source.otherwise is None:
                raise ValueError(f"{cells.text(value)[:40]!r} is not in its values: add it, or set otherwise")
            value, untyped = source.otherwise if listed is None else source.values[listed], False
        if source.read_as is None:
            return value, untyped
        readers = {"text": cells.text, "number": message.spelling.number, "boolean": cells.boolean, "json": cells.json}
        return readers[source.read_as](value), False

    return refined


def test(condition: Condition, text_key: bool) -> Callable[[Message], bool]:
    find = lookup(condition, text_key)
    wanted, unwanted = ({*map(cells.text, listed or ())} for listed in (condition.one_of, condition.none_of))

    def holds(message: Message) -> bool:
        value, untyped = find(message)
        if condition.one_of is None and condition.none_of is None:
            return bool(message.spelling.entry(value) if untyped else value)
        names = () if value is None else _names(message, value, untyped)
        return unwanted.isdisjoint(names) and (condition.one_of is None or not wanted.isdisjoint(names))

    return holds


def _names(message: Message, value: Any, untyped: bool) -> tuple[str, ...]:
    """A cell is also known by what it means: a spreadsheet writes true as TRUE."""
    name = cells.text(value)
    return (name, cells.text(message.spelling.entry(value))) if untyped else (name,)


def _place(source: Source, text_key: bool, field: str) -> Lookup:
    if source.join or source.first:
        parts = [lookup(part, text_key, field) for part in source.join or source.first or ()]
        return _joined(parts, source.separator) if source.join else _first(parts)
    find = _leaf(source, text_key)
    if field not in cells.TIDIED or not (source.column or source.body or source.row):
        return find

    def tidied(message: Message) -> tuple[Any, bool]:
        value, is_cell = find(message)
        return message.spelling.cell(field, value) if is_cell else value, is_cell

    return tidied


def _leaf(source: Source, text_key: bool) -> Lookup:
    if header := source.header:
        return lambda message: (message.headers.get(header) or None, True)
    if source.column:
        column = fold(source.column)
        return lambda message: (_columns(message).get(column), message.untyped)
    if source.constant is not None:
        found = (source.constant, False)
        return lambda message: found
    search = _search(source.body or source.row or source.key or source.meta or "")
    if source.body:
        return lambda message: (search(message.body), message.untyped)
    if source.row:
        return lambda message: (search(message.row), message.untyped_rows)
    if source.key:
        return lambda message: (search(message.key()), text_key)
    return lambda message: (search(message.meta), False)


def _joined(parts: list[Lookup], separator: str) -> Lookup:
    """Absent if any part is, since half an id would join unrelated records."""

    def find(message: Message) -> tuple[Any, bool]:
        values = [part(message)[0] for part in parts]
        return None if None in values or "" in values else separator.join(map(cells.text, values)), False

    return find


def _first(parts: list[Lookup]) -> Lookup:
    return lambda message: next(
        (found for part in parts if (found := part(message))[0] not in (None, "")), (None, False)
    )


def _columns(message: Message) -> dict[str, Any]:
    if message.columns is None:
        body = message.body if isinstance(message.body, dict) else {}
        message.columns = {fold(name): value for name, value in body.items()}
    return message.columns


def _search(expression: str) -> Callable[[Any], Any]:
    """Most paths are plain names, which need no interpreter."""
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
