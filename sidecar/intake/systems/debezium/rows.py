"""Maps the new row of a change. A delete gives nothing: removing a row does not undo a decision or an action."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime, tzinfo
from typing import Any, TypeVar

from sidecar.intake.declared import DeclaredPaths
from sidecar.intake.formats.connect import Unreadable
from sidecar.intake.formats.tables import fold
from sidecar.intake.lookup import predicate
from sidecar.intake.mapping import Mapping
from sidecar.intake.message import Message
from sidecar.intake.native import UncheckedRecord
from sidecar.intake.systems.debezium.change import OPS, Change, Row
from sidecar.intake.systems.debezium.columns import Columns
from sidecar.parsing.cells import TIME_FIELDS
from sidecar.parsing.faults import Invalid
from sidecar.settings.inputs import InputSettings, RecordSettings

_Section = TypeVar("_Section", InputSettings, RecordSettings)
_FIRST_SECOND = 631_152_000  # Of 1990. A smaller number is no time of day, and its refusal names time_unit.
_BASE64 = re.compile(r"(?:[A-Za-z0-9+/]{4}){0,8}(?:[A-Za-z0-9+/]{2}[A-Za-z0-9+/=]{2})")
_WHICH_CLOCK = (
    "the message has no schema to say whether this number is a Unix time, or a local time as from a DATETIME or "
    "TIMESTAMP column: set time_is_local to false, or to true with the timezone"
)
_WHICH_SCALE = (
    ' If the column is a decimal, the message has no schema to give its scale: map it with as = "decimal" and scale, '
    "or set the connector's decimal.handling.mode to string."
)


class RowMapping(Mapping):
    def __init__(
        self,
        settings: InputSettings,
        record: RecordSettings,
        declared: DeclaredPaths,
        checks_values: bool,
        zone: tzinfo | None,
    ) -> None:
        super().__init__(settings, record, declared, checks_values)
        fields, conditions = record.fields(), (*settings.where, *record.where)
        self._conditions = [(Columns([one]), predicate(one, settings.key_format == "text")) for one in conditions]
        self._filter_columns, self._all_columns = Columns(conditions), Columns(record.sources())
        self._needed_by_filters = Columns(conditions, needed_only=True)
        self._time_columns = Columns(source for name, source in fields.items() if name in TIME_FIELDS)
        self._value_columns = Columns(one for name, one in fields.items() if name == "value" and not one.read_as)
        self._unfiltered = Mapping(without_filters(settings), without_filters(record), declared, checks_values)
        self._has_time_unit = settings.time_unit is not None
        self._knows_clock = _knows_clock(settings, zone)

    def records(self, message: Message) -> Iterator[UncheckedRecord | None]:
        change: Change = message.unwrapped
        if change.after is None:
            yield None
            return
        view = self._view(message, change.after)
        if (problem := self._filter_problem(change, change.after)) and self._may_pass(view, of_row=False):
            raise Invalid(problem)
        problem = _unreadable(self._all_columns.of(change, change.after)) or self._unclear_time(change, change.after)
        for record in super().records(view):
            yield record and UncheckedRecord(record.fields, problem or self._with_advice(record.problem, change))

    def partial_records(self, message: Message) -> Iterator[dict[str, Any]]:
        change: Change | None = message.unwrapped
        if change and (row := change.after or change.before):
            view = self._view(message, row)
            is_damaged = change.op not in OPS  # What a filter reads may be in the part that is lost.
            if is_damaged or self._may_pass(view, of_row=not self._filter_problem(change, row)):
                yield from self._unfiltered.partial_records(view)

    def _view(self, message: Message, row: Row) -> Message:
        """The message as the sources see it. `column` reads this row, and `body` finds it under `after`."""
        change: Change = message.unwrapped
        row = _readable(row)
        if self._has_time_unit:  # The unit is for numbers, and would refuse the text of a date.
            row |= {name: _as_time(value) for name, value in self._time_columns.of(change, row).items()}
        before = change.before and _readable(change.before)
        body = {"after": row} | row if change.envelope is None else change.envelope | {"before": before, "after": row}
        return replace(message, body=body, table_row=row, columns=None)

    def _filter_problem(self, change: Change, row: Row) -> str | None:
        """A new row has all its columns, so one that is not there, as opposed to null, was renamed or dropped."""
        if missing := self._needed_by_filters.names(change) - {*map(fold, row)}:
            return f"Correct where: the row has no column {min(missing)}. If some rows lack it, give it a default."
        return _unreadable(self._filter_columns.of(change, row))

    def _may_pass(self, view: Message, of_row: bool) -> bool:
        """Whether no filter rejects it. Filters on the row's columns are applied only with `of_row`."""
        for columns, holds in self._conditions:
            with suppress(ValueError):
                if (of_row or not columns.names(view.unwrapped)) and not holds(view):
                    return False
        return True

    def _unclear_time(self, change: Change, row: Row) -> str | None:
        if not (change.has_schema or self._knows_clock):
            for name, value in self._time_columns.of(change, row).items():
                if isinstance(value, (int, float)) and value >= _FIRST_SECOND:
                    return f"Correct the column {name[:100]}: {_WHICH_CLOCK}."
        return None

    def _with_advice(self, problem: str | None, change: Change) -> str | None:
        if problem and not change.has_schema:
            values = self._value_columns.of(change, change.after or {}).values()
            if any(isinstance(value, str) and _BASE64.fullmatch(value) for value in values):
                return problem + _WHICH_SCALE
        return problem


def without_filters(section: _Section) -> _Section:
    return section.model_copy(update={"where": ()})


def _knows_clock(settings: InputSettings, zone: tzinfo | None) -> bool:
    """Whether the settings say if a number is local time, or it makes no difference."""
    if "time_is_local" in settings.model_fields_set or settings.time_format:
        return True
    return settings.time_unit is not None if zone is None else str(zone) in ("UTC", "Etc/UTC")


def _readable(row: Row) -> Row:
    return {name: None if isinstance(value, Unreadable) else value for name, value in row.items()}


def _unreadable(columns: Row) -> str | None:
    problems = (
        f"Correct the column {name[:100]}: {one.cause}." for name, one in columns.items() if type(one) is Unreadable
    )
    return next(problems, None)


def _as_time(value: Any) -> Any:
    if isinstance(value, str) and value[4:5] == "-":
        with suppress(ValueError):
            return date.fromisoformat(value) if len(value) == 10 else datetime.fromisoformat(value)
    return value
