"""A `[[records]]` table: how one kind of record is made from a message."""

from collections.abc import Iterator
from datetime import UTC
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from sidecar.parsing import native_types
from sidecar.parsing.cells import TIME_FIELDS, ValueParser
from sidecar.parsing.faults import Fault
from sidecar.parsing.times import parse_time
from sidecar.settings.base import Section
from sidecar.settings.sources import KINDS, Condition, Source

MAPPABLE_TYPES = {
    native_type.__name__.lower(): native_type
    for native_type in (
        native_types.Recommendation,
        native_types.Decision,
        native_types.Action,
        native_types.Outcome,
        native_types.Heartbeat,
        native_types.Outage,
        native_types.Policy,
    )
}
DELETED = "deleted"
"""The field by which a CSV row or a mapping deletes an outcome, since neither can tell null from absent."""
MAPS = ("features", "attributes", "details", "definition", "scores")

_EACH_LEVELS = 8
_NEVER_CONSTANT = ("decision_id", "case_id", "event_id", "corrects")

Conditions = Annotated[tuple[Condition, ...], BeforeValidator(lambda one: one if isinstance(one, list) else [one])]


def _levels(given: Any) -> Any:
    is_nested = isinstance(given, list) and given and all(isinstance(one, dict) and _is_source(one) for one in given)
    return given if is_nested else [given]


class RecordSettings(Section):
    """A `[[records]]` table. `WithFields` adds a key for each field of a native record."""

    type: Literal["recommendation", "decision", "action", "outcome", "heartbeat", "outage", "policy"]
    each: Annotated[tuple[Source, ...], BeforeValidator(_levels), Field(max_length=_EACH_LEVELS)] = ()
    """Where the rows are. Each source after the first finds a list within a row of the one before."""
    where: Conditions = ()
    entries: dict[str, dict[str, Source]] = Field({})
    """The maps that are given entry by entry, as in `attributes.region = ...`."""

    @model_validator(mode="before")
    @classmethod
    def _gather_entries(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        entries = {
            name: given[name] for name in MAPS if isinstance(given.get(name), dict) and not _is_source(given[name])
        }
        return {name: value for name, value in given.items() if name not in entries} | {"entries": entries}

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        native_type, fields = MAPPABLE_TYPES[self.type], self.fields()
        given = {*fields, *self.entries}
        if foreign := sorted(given - {*native_type.__struct_fields__, *([DELETED] if self.type == "outcome" else [])}):
            raise ValueError(f"a record of type {self.type} has no {foreign[0]}")
        if missing := [name for name in native_types.required(native_type) if name not in given]:
            raise ValueError(f"a record of type {self.type} needs {', '.join(missing)}")
        if self.type == "outcome" and not (
            given & {"decision_id", "case_id"} and given & {"value", "corrects", DELETED}
        ):
            raise ValueError("an outcome needs decision_id or case_id, and value")
        if DELETED in given and not ("corrects" in given or given >= {"event_id", "sequence"}):
            raise ValueError("deleted needs corrects, or both event_id and sequence, to say which outcome it deletes")
        for name in _NEVER_CONSTANT:
            if name in fields and all(leaf.constant is not None for leaf in fields[name].leaves()):
                raise ValueError(f'{name} cannot be a constant: say where it comes from, as in {{ body = "id" }}')
        for name, source in fields.items():
            if source.constant is not None and source.values is None and not _can_be(name, source.constant):
                raise ValueError(
                    f'{name} cannot be this constant: to read it from the message, write {{ body = "..." }}'
                )
        return self

    @model_validator(mode="after")
    def _has_the_rows_that_it_reads(self) -> Self:
        for depth, source in (*enumerate(self.each), *((len(self.each), one) for one in self.sources(with_each=False))):
            if not depth and source.reads_rows():
                raise ValueError("row, parent and index need each, which says where the rows are")
            for leaf in source.leaves():
                if leaf.parent and leaf.up >= depth:
                    raise ValueError(f"{leaf} goes above the first list of each: to read the message, use body")
        return self

    @model_validator(mode="after")
    def _joins_ids_that_differ(self) -> Self:
        for name, source in self.fields().items():
            nested = [source] if name in _NEVER_CONSTANT else []
            for one in nested:
                if "" in one.boundaries().values():
                    raise ValueError(
                        f"{name} has nothing between its parts, so 1 and 23 would be the same as 12 and 3: "
                        "give a separator, or set unambiguous = true if their lengths are fixed"
                    )
                nested += one.parts()
        return self

    def fields(self) -> dict[str, Source]:
        return {name: value for name, value in self if isinstance(value, Source)}

    def constant(self, field: str) -> str | None:
        """The value that the mapping always gives the field, if there is one."""
        given = self.fields().get(field)
        return None if given is None or given.constant is None or given.values else str(given.constant)

    def is_latest_of_its_key(self) -> bool:
        """Whether each message replaces all that earlier ones with the same Kafka key gave.

        A filter or a list of rows may leave an earlier outcome standing. A message that deletes is usually followed
        by a tombstone, and compaction then removes it.
        """
        fields = self.fields()
        if self.type != "outcome" or self.each or self.where or fields.keys() & {DELETED, "corrects"}:
            return False
        names = (fields[name] for name in ("path", "target", "source", "event_id"))
        return fields.keys() >= {"event_id", "sequence"} and all(
            leaf.key or leaf.constant is not None for source in names for leaf in source.leaves()
        )

    def sources(self, with_each: bool = True) -> Iterator[Source]:
        yield from (*self.fields().values(), *self.where, *(self.each if with_each else ()))
        for entries in self.entries.values():
            yield from entries.values()

    def leaves(self) -> Iterator[Source]:
        return (leaf for source in self.sources() for leaf in source.leaves())


def _can_be(field: str, constant: Any) -> bool:
    try:
        value = ValueParser().field(field, constant, untyped=False)
        if field in TIME_FIELDS:
            parse_time(value, UTC)
    except (ValueError, TypeError, ArithmeticError, Fault):
        return False
    return True


def _is_source(table: dict[str, Any]) -> bool:
    return any(isinstance(table.get(kind), (str, list)) for kind in KINDS) or "constant" in table


_FIELDS: dict[str, Any] = {
    name: (Source | None, None)
    for native_type in MAPPABLE_TYPES.values()
    for name in (*native_type.__struct_fields__, DELETED)
}
WithFields = create_model("RecordSettings", __base__=RecordSettings, **_FIELDS)
