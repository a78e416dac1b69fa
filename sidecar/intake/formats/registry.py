"""A schema registry, through Confluent's client. An outage is `Unavailable`, and never the fault of a message."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sidecar.errors import SidecarError
from sidecar.intake.formats.avro import Schema
from sidecar.parsing.faults import Unavailable, Undecodable
from sidecar.settings.registry import RegistrySettings

FRAMED = b"\x00"
"""A message in Confluent's framing starts with this, then four bytes of schema id."""
PREFIX_BYTES = 5
_NO_SUCH_SCHEMA = 40403
_NOT_REGISTERED = (40401, _NO_SUCH_SCHEMA)
_REFUSED = (409, 422)
_CACHED_SCHEMAS = 1000


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        from confluent_kafka.schema_registry import SchemaRegistryClient  # It takes a second to import.

        self._settings = settings
        try:
            self._client = SchemaRegistryClient(settings.client_config())
        except (OSError, ValueError) as error:
            raise SidecarError(f"registry: cannot use its url, ca_file, cert_file or key_file: {error}") from None
        self.schema = functools.lru_cache(_CACHED_SCHEMAS)(self._schema)

    def register(self, subject: str, text: str) -> int:
        from confluent_kafka.schema_registry import Schema as Registered
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        schema = Registered(text, "AVRO")
        with self._errors_as_unavailable():
            try:
                if self._settings.register_schemas:
                    return self._client.register_schema(subject, schema)
                return int(self._client.lookup_schema(subject, schema).schema_id or 0)
            except SchemaRegistryError as error:
                if error.http_status_code in _REFUSED:
                    raise SidecarError(
                        f"the schema registry refused the schema of {subject}, which may already hold another kind "
                        f"of record: choose another kafka.prefix ({str(error.error_message)[:200]})"
                    ) from None
                if error.error_code in _NOT_REGISTERED:
                    raise SidecarError(
                        f"the schema registry lacks the schema of {subject}: register it from schemas/v2, "
                        "or set registry.register_schemas = true"
                    ) from None
                raise

    def _schema(self, schema_id: int) -> Schema | None:
        """None for a JSON Schema, whose messages are plain JSON after the prefix."""
        from confluent_kafka.schema_registry.error import SchemaRegistryError

        unknown = Undecodable(f"The schema registry has no schema {schema_id}: is it the one that the producer uses?")
        if not 0 < schema_id < 2**31:
            raise unknown
        with self._errors_as_unavailable():
            try:
                found = self._client.get_schema(schema_id)
            except SchemaRegistryError as error:
                # A bare 404 may come from a proxy or a wrong URL, and says nothing about the message.
                if error.error_code == _NO_SUCH_SCHEMA:
                    raise unknown from None
                raise
            if found.schema_type == "JSON":
                return None
            if found.schema_type not in (None, "AVRO"):
                raise Undecodable(f"Schema {schema_id} is {found.schema_type}: send Avro or JSON.")
            if not found.schema_str:
                raise ValueError("its answer holds no schema")
            return Schema(found.schema_str, list(self._references(found, set())))

    def _references(self, schema: Any, seen: set[tuple[str, int]]) -> Iterator[str]:
        for reference in schema.references or ():
            if (key := (reference.subject, reference.version)) not in seen:
                seen.add(key)
                found = self._client.get_version(*key, deleted=True).schema
                yield from self._references(found, seen)
                yield found.schema_str or ""

    @contextmanager
    def _errors_as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except (SidecarError, Undecodable):
            raise
        except Exception as error:  # The client passes on whatever its HTTP library raises.
            status = getattr(error, "http_status_code", None)
            cause = f"it answered {status}" if status else str(error)[:200] or type(error).__name__
            hint = ": check registry.username and its password" if status in (401, 403) else ""
            raise Unavailable(f"cannot use the schema registry at {self._settings.url}: {cause}{hint}") from None


@functools.lru_cache(8)
def registry_of(settings: RegistrySettings) -> Registry | None:
    """The process has one `Registry`, so that all its readers share the connection and the schemas."""
    return Registry(settings) if settings.url else None
