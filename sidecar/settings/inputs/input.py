"""One `[inputs.NAME]` table: where its messages come from, and how they are written."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from sidecar.rules.ledger import STREAMS
from sidecar.rules.records import NATIVE_TOPICS
from sidecar.settings.base import File, Section, ZoneName
from sidecar.settings.inputs.formats import COMMON_META, META, OF_ONE_FORMAT, READY_MADE, Format, with_defaults
from sidecar.settings.inputs.records import Conditions, RecordSettings, WithFields
from sidecar.settings.paths import PathSettings
from sidecar.settings.sources import Source

_OWN_ROUTES = ("/v1/records", "/metrics", "/healthz", "/readyz")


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
    ids_never_change: bool = False
    """Debezium: no update moves a row to another decision, case, target or source, so it needs no old row."""
    bundle: str | None = None
    """OPA: the bundle whose revision is the policy version."""
    component: str = "predictor"
    """KServe: the component whose responses are read."""
    records: tuple[WithFields, ...] = ()  # type: ignore[valid-type]
    """The mappings. If there are none, the messages are native records."""

    @model_validator(mode="before")
    @classmethod
    def _with_ready_made_fields(cls, given: Any) -> Any:
        if not isinstance(given, dict) or not isinstance(records := given.get("records"), (list, dict)):
            return given
        ready = READY_MADE.get(str(given.get("format")), {})
        records = records if isinstance(records, list) else [records]
        if given.get("format") == "debezium":
            given = {"key_format": "json"} | given
        return given | {"records": [with_defaults(ready, one) if isinstance(one, dict) else one for one in records]}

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
        for key, owner in OF_ONE_FORMAT.items():
            if key in self.model_fields_set and self.format != owner:
                raise ValueError(f"{key} goes with the format {owner}")
        known = (*COMMON_META, *META.get(self.format, ()))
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
