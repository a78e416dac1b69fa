"""Finds the rows that a mapping's `each` points at, through lists that may be nested."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from sidecar.intake.lookup import Lookup, Use, lookup
from sidecar.intake.message import Message
from sidecar.parsing.bounded import MAX_VALUES
from sidecar.parsing.faults import Invalid, TooLarge
from sidecar.settings.sources import Source

RECORDS_PER_MESSAGE = 10_000
TOO_MANY = f"It would give over {RECORDS_PER_MESSAGE} records: send smaller batches."
_NESTED_ROWS_OF_A_REFUSAL = 2 * RECORDS_PER_MESSAGE
"""How many can still give their labels a gap. Nested lists can multiply past the size of their message."""


class Row(NamedTuple):
    value: Any = None
    parents: tuple[Any, ...] = ()
    """The rows that it is nested in, the outermost first."""
    problem: str | None = None
    """With one, it stands for the rows of a nested list that could not be found."""


class _Rows(NamedTuple):
    rows: list[Row]
    are_all: bool


class Each:
    def __init__(self, sources: Sequence[Source], use: Use) -> None:
        self._levels = [(source, lookup(source, use)) for source in sources]

    def rows(self, message: Message) -> list[Row]:
        """Raises a `Fault` if there is no outer list, or if there are too many rows at any level."""
        if (rows := self._first(RECORDS_PER_MESSAGE, message)).are_all:
            return rows.rows
        raise TooLarge(TOO_MANY)

    def partial_rows(self, message: Message) -> list[Row]:
        """The rows that can be found in a refused message, or else one empty row."""
        try:
            return self._first(MAX_VALUES if len(self._levels) == 1 else _NESTED_ROWS_OF_A_REFUSAL, message).rows
        except Invalid:
            return [Row()]

    def _first(self, limit: int, message: Message) -> _Rows:
        (source, find), *nested = self._levels
        message.row, message.parents = None, ()
        values = _list(source, find, message)
        rows, are_all = [Row(value) for value in values[:limit]], len(values) <= limit
        for source, find in nested:
            inner = (one for row in rows for one in _rows_in(row, source, find, message))
            found = list(islice(inner, limit + 1))
            rows, are_all = found[:limit], are_all and len(found) <= limit
        return _Rows(rows, are_all)


def visit(rows: list[Row], message: Message) -> Iterator[tuple[int, Row]]:
    """Make each row in turn the one that the message's sources read."""
    for index, row in enumerate(rows):
        message.row, message.parents, message.meta["index"] = row.value, row.parents, index
        yield index, row


def _rows_in(row: Row, source: Source, find: Lookup, message: Message) -> Iterable[Row]:
    if row.problem:
        return [row._replace(parents=(*row.parents, None))]
    message.row, message.parents = row.value, row.parents
    parents = (*row.parents, row.value)
    try:
        return (Row(value, parents) for value in _list(source, find, message))
    except Invalid as fault:
        return [Row(None, parents, str(fault))]


def _list(source: Source, find: Lookup, message: Message) -> list[Any]:
    try:
        values = find(message).value
    except ValueError as error:
        raise Invalid(f"Correct each, from {source}: {error}.") from None
    if not isinstance(values, list):
        advice = " If the producer leaves out an empty list, set default = []." if values is None else ""
        raise Invalid(f"Correct each, from {source}: the message has no list there.{advice}")
    return values
