"""`[inputs.*]`: a team's own topics, routes and files, and how their messages become records."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, field_validator, model_validator

from sidecar.parsing import native_types
from sidecar.parsing.cells import TIME_FIELDS, ValueParser
from sidecar.parsing.faults import Fault
from sidecar.parsing.times import parse_time
from sidecar.rules.ledger import STREAMS
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.settings.base import File, Section, ZoneName
from sidecar.settings.paths import PathSettings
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
Format = Literal[
    "json",
    "avro",
    "bare-avro",
    "protobuf",
    "csv",
    "parquet",
    "debezium",
    "kserve",
    "opa",
    "sagemaker-capture",
    "sagemaker-ground-truth",
]

_EACH_LEVELS = 8
_NEVER_CONSTANT = ("decision_id", "case_id", "event_id", "corrects")
_OWN_ROUTES = ("/v1/records", "/metrics", "/healthz", "/readyz")
_OF_ONE_FORMAT = {
    "bundle": "opa",
    "component": "kserve",
    "message_type": "protobuf",
    "accept_unknown_fields": "protobuf",
}
_COMMON_META = ("received", "source", "index")
META = {
    "debezium": ("op", "table", "time", "key", "sequence"),
    "kserve": ("id", "time", "model", "model_version", "service", "namespace", "component", "endpoint", "rows"),
    "opa": ("path", "bundle", "revision"),
    "sagemaker-capture": ("id", "time", "endpoint", "variant", "input", "output", "rows"),
    "sagemaker-ground-truth": ("id", "time", "rows"),
}


def _from_meta(**fields: str) -> dict[str, Any]:
    return {field: {"meta": name} for field, name in fields.items()}


_ROWS = _from_meta(each="rows", decision_id="id", event_time="time")
_READY_MADE: dict[str, dict[str, Any]] = {
    "debezium": {"type": "outcome"} | _from_meta(event_id="key", sequence="sequence"),
    "kserve": _ROWS | {"type": "recommendation"} | _from_meta(model="model", model_version="model_version"),
    "opa": {"type": "decision", "event_time": {"body": "timestamp"}, "event_id": {"body": "decision_id"}}
    | _from_meta(policy_id="bundle", policy_version="revision"),
    "sagemaker-capture": _ROWS | {"type": "recommendation"} | _from_meta(model="endpoint", variant="variant"),
    "sagemaker-ground-truth": _ROWS | {"type": "outcome", "value": {"row": "@"}},
}

Conditions = Annotated[tuple[Condition, ...], BeforeValidator(lambda one: one if isinstance(one, list) else [one])]


def _levels(given: Any) -> Any:
    is_nested = isinstance(given, list) and given and all(isinstance(one, dict) and _is_source(one) for one in given)
    return given if is_nested else [given]


class RecordSettings(Section):
    """A `[[records]]` table. `_WithFields` adds a key for each field of a native record."""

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
_WithFields = create_model("RecordSettings", __base__=RecordSettings, **_FIELDS)


class InputSettings(Section):
    topic: str | None = Field(default=None, pattern=r"^[A-Za-z0-9._-]{1,249}$")
    route: str | None = Field(default=None, pattern=r"^(/[A-Za-z0-9._-]+){1,10}$")
    format: Format = "json"
    schema_files: tuple[File, ...] = ()
    message_type: str | None = None
    """Protobuf: the full name of the messages' type."""
    accept_unknown_fields: bool = False
    """Protobuf: read a message even if it has a field or an enum value that its schema lacks."""
    key_format: Literal["text", "integer", "json", "avro", "protobuf"] = "text"
    accept_compaction: bool = False
    where: Conditions = ()
    timezone: ZoneName | None = None
    time_format: str | None = None
    time_unit: Literal["s", "ms", "us", "ns", "d"] | None = None
    time_is_local: bool = False
    """A time that is a number is local time in `timezone`, counted as if that were UTC."""
    decimal: Literal[".", ","] | None = None
    escape: str | None = Field(default=None, pattern=r'^[^\w\s,;|"]$')
    """A table's escape character."""
    columns: tuple[str, ...] = ()
    """The names of the columns, in order, of a table that has no header."""
    bundle: str | None = None
    """OPA: the bundle whose revision is the policy version."""
    component: str = "predictor"
    """KServe: the component whose responses are read."""
    records: tuple[_WithFields, ...] = ()  # type: ignore[valid-type]
    """The mappings. If there are none, the messages are native records."""

    @model_validator(mode="before")
    @classmethod
    def _with_ready_made_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(records := given.get("records"), (list, dict)):
            return given
        ready = _READY_MADE.get(str(given.get("format")), {})
        records = records if isinstance(records, list) else [records]
        if given.get("format") == "debezium":
            given = {"key_format": "json"} | given
        return given | {"records": [_with_defaults(ready, one) if isinstance(one, dict) else one for one in records]}

    @field_validator("time_format")
    @classmethod
    def _reads_a_date(cls, layout: str) -> str:
        sample = datetime(2026, 3, 14, 15, 9, 26, tzinfo=UTC)
        try:
            read = datetime.strptime(sample.strftime(layout), layout)
        except (ValueError, re.error):
            read = datetime.min
        if read.date() != sample.date() or read.hour not in (0, sample.hour) or "%Z" in layout:
            raise ValueError('use strptime codes that give a whole date, such as "%d/%m/%Y %H:%M" (%p with %I; no %Z)')
        return layout

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.format in (*META, "protobuf") and not self.records:
            raise ValueError(f"the format {self.format} needs a [[records]] table, with at least its path")
        if self.where and not self.records:
            raise ValueError("where needs a [[records]] table")
        if any(leaf.parent for condition in self.where for leaf in condition.leaves()):
            raise ValueError("a filter that reads parent belongs in the [[records]] table that has each")
        if self.format == "bare-avro" and len(self.schema_files) != 1:
            raise ValueError("bare-avro needs exactly one file in schema_files, since a message does not say which")
        if self.format in ("csv", "parquet") and (self.topic or self.route):
            raise ValueError(f"{self.format} is read from files only")
        if (self.escape or self.columns) and (self.topic or self.route):
            raise ValueError("escape and columns describe a table, which is read from files only")
        if self.accept_compaction and not self.topic:
            raise ValueError("accept_compaction needs a topic")
        if self.time_format and self.time_unit:
            raise ValueError("give time_format or time_unit, not both")
        outcomes = [record for record in self.mappings() if record.type == "outcome"]
        if self.format == "debezium" and any(one.each or "corrects" in one.fields() for one in outcomes):
            raise ValueError(
                "with the format debezium an outcome follows its row, so it takes neither each nor corrects"
            )
        if self.time_format and self.time_is_local:
            raise ValueError("time_is_local is for Unix times: with time_format, a time with no offset is always local")
        for key, owner in _OF_ONE_FORMAT.items():
            if key in self.model_fields_set and self.format != owner:
                raise ValueError(f"{key} goes with the format {owner}")
        known = (*_COMMON_META, *META.get(self.format, ()))
        for leaf in self.leaves():
            if (name := leaf.meta_name()) and name not in known:
                raise ValueError(f"there is no meta {name!r}: the format {self.format} has {', '.join(known)}")
        return self

    def conflict_with(self, paths: dict[str, PathSettings], prefix: str) -> str | None:
        """Say how this input contradicts the rest of the settings, as by naming an undeclared path. None if not."""
        if self.topic in [f"{prefix}.{name}" for name in (*NATIVE_TOPICS, *STREAMS, "log", "changelog", "clock")]:
            return f"the topic {self.topic} is one of the sidecar's own"
        if self.route in _OWN_ROUTES:
            return f"the route {self.route} is one of the sidecar's own"
        for record in self.mappings():
            named = {name: str(one.constant) for name, one in record.fields().items() if one.constant is not None}
            if "path" not in named:
                continue
            if (path := paths.get(named["path"])) is None:
                return f'there is no path {named["path"]!r}; to read it from the message, write {{ body = "..." }}'
            if "target" in named and named["target"] not in path.targets:
                return f"the path {named['path']} has no target {named['target']!r}"
            targets = [target for name, target in path.targets.items() if name == named.get("target", name)]
            source = path.renamed().get(named.get("source", ""), named.get("source"))
            if source is not None and not any(source in target.sources for target in targets):
                return f"the source {named['source']!r} is not declared for its target"
        return None

    def may_be_compacted(self) -> bool:
        """Debezium follows a delete with a tombstone, and compaction then removes the delete."""
        loses_nothing = (
            self.format != "debezium"
            and not self.where
            and all(record.is_latest_of_its_key() for record in self.mappings())
        )
        return self.accept_compaction or (bool(self.records) and loses_nothing)

    def mappings(self) -> tuple[RecordSettings, ...]:
        return self.records

    def leaves(self, needed_only: bool = False) -> Iterator[Source]:
        for source in (*self.where, *(source for record in self.mappings() for source in record.sources())):
            yield from source.leaves(needed_only)


def _with_defaults(ready: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
    """Add a format's ready-made fields to a `[[records]]` table, leaving out those that its type does not have."""
    native_type = MAPPABLE_TYPES.get(str(record.get("type", ready.get("type"))))
    names = ("type", "each", *(native_type.__struct_fields__ if native_type else ()))
    if ready.get("event_id") == {"meta": "key"} and native_type is not native_types.Outcome:
        names = tuple(name for name in names if name != "event_id")  # Its updates would conflict with it.
    return {name: value for name, value in ready.items() if name in names} | record
