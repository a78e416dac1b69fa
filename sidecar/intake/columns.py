"""Which columns of a file its input reads, as far as the settings tell."""

import re
from collections.abc import Iterable

from sidecar.intake import rows
from sidecar.intake.expressions import top_level_names
from sidecar.intake.formats.tables import fold
from sidecar.parsing.cells import TIDIED_FIELDS
from sidecar.parsing.faults import Undecodable
from sidecar.settings.inputs import DELETED, InputSettings

_PLAIN_FORMATS = ("json", "avro", "csv", "parquet")
_ANY_COLUMN = re.compile(r"[@\\]|(?<!\[)\*")
"""A JMESPath expression with one of these may read a column that it does not spell out."""


class Columns:
    def __init__(self, own: InputSettings | None) -> None:
        self.are_native = not (own and own.records)
        leaves = list(own.leaves()) if own else []
        self._names = {fold(leaf.column) for leaf in leaves if leaf.column}
        self._expressions = " ".join(leaf.body for leaf in leaves if leaf.body)
        self.are_fixed = bool(own and own.format not in _PLAIN_FORMATS)
        """The format says what a message holds, as Debezium's does, so partitions add nothing to it."""
        self._reads_all = self.are_fixed or bool(_ANY_COLUMN.search(self._expressions))
        self._fields = {
            fold(leaf.column or leaf.body or ""): name
            for record in (own.mappings() if own else ())
            for name, source in record.fields().items()
            if name in TIDIED_FIELDS and source.read_as != "text" and source.values is None
            for leaf in source.leaves()
            if leaf.read_as != "text" and leaf.values is None
        }
        mapped = own.leaves(needed_only=True) if own else ()
        self.needed = list(
            rows.COLUMNS if self.are_native else dict.fromkeys(one.column for one in mapped if one.column)
        )
        """The columns that a table must have."""
        self._tested = _tested(own) if own and not self.are_fixed else set()

    def require_tested(self, columns: Iterable[str]) -> None:
        """A column that is not there would read as empty in every row, and so decide every filter or value alike."""
        if missing := self._tested.difference(columns):
            raise Undecodable(
                f"it has no column {min(missing)!r}, which the input reads by body: "
                "spell it as the file does, or give its source a default"
            )

    def may_read(self, column: str) -> bool:
        if self.are_native:
            return rows.field_of(column) is not None
        return self._reads_all or fold(column) in self._names or column in self._expressions

    def field_of(self, column: str) -> str:
        """The field, such as an id, that takes this column's value with no translation. Empty if there is none."""
        return (rows.field_of(column) if self.are_native else self._fields.get(fold(column))) or ""


def _tested(own: InputSettings) -> set[str]:
    sources = [*own.where, *(one for record in own.mappings() for one in record.where)]
    values = [one for record in own.mappings() for name, one in record.fields().items() if name in ("value", DELETED)]
    leaves = (leaf for source in (*sources, *values) for leaf in source.leaves(needed_only=True))
    return {name for leaf in leaves if leaf.body for name in top_level_names(leaf.body)}
