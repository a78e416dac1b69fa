"""A schema registry, through Confluent's client. An outage is `Unavailable`, and never the fault of a message."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sidecar.errors import SidecarError
from sidecar.intake.formats.avro import Schema
from sidecar.intake.formats.framing import BY_ID, SET_UP_PROTOBUF, SchemaId
from sidecar.parsing.faults import Unavailable, Undecodable
from sidecar.settings.registry import RegistrySettings

if TYPE_CHECKING:
    from confluent_kafka.schema_registry import SchemaRegistryClient

FRAMED = BY_ID
"""A message in Confluent's framing starts with this, then four bytes of schema id."""
PREFIX_BYTES = 5
_NO_SUCH_SCHEMA = 40403
_NOT_REGISTERED = (40401, _NO_SUCH_SCHEMA)
_REFUSED = (409, 422)
_CACHED_SCHEMAS = 1000
_AS_DESCRIPTOR = "serialized"
"""The format in which a registry gives a Protobuf schema already compiled."""


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        self._client = self._connect()
        self.schema = functools.lru_cache(_CACHED_SCHEMAS)(self._schema)
        self.protobuf = functools.lru_cache(_CACHED_SCHEMAS)(self._protobuf)

    def _connect(self) -> "SchemaRegistryClient":
        from confluent_kafka.schema_registry import SchemaRegistryClient  # It takes a second to import.

        try:
            return SchemaRegistryClient(self._settings.client_config())
        except (OSError, ValueError) as error:
            raise SidecarError(f"registry: cannot use its url, ca_file, cert_file or key_file: {error}") from None

    @functools.cached_property
    def _descriptor_client(self) -> "SchemaRegistryClient":
        """A client remembers each schema by its id alone, in whichever format it first fetched it."""
        return self._connect()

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

    def _schema(self, schema_id: SchemaId) -> Schema | None:
        """None for a JSON Schema, whose messages are plain JSON after the prefix."""
        with self._errors_as_unavailable():
            found = _fetch(self._client, schema_id)
            if found.schema_type == "JSON":
                return None
            if found.schema_type == "PROTOBUF":
                raise Undecodable(f"Schema {schema_id} is Protobuf: {SET_UP_PROTOBUF}.")
            if found.schema_type not in (None, "AVRO"):
                raise Undecodable(f"Schema {schema_id} is {found.schema_type}: send Avro, Protobuf or JSON.")
            return Schema(_text(found), [text for _, text in _references(self._client, found, set())])

    def _protobuf(self, schema_id: SchemaId) -> tuple[str, tuple[tuple[str, str], ...]] | None:
        """The schema, and the name and schema of each file that it imports. None if it is not Protobuf."""
        with self._errors_as_unavailable():
            if _fetch(self._client, schema_id).schema_type != "PROTOBUF":
                return None
            found = _fetch(self._descriptor_client, schema_id, _AS_DESCRIPTOR)
            return _text(found), tuple(_references(self._descriptor_client, found, set(), _AS_DESCRIPTOR))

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


def _fetch(client: "SchemaRegistryClient", schema_id: SchemaId, form: str | None = None) -> Any:
    from confluent_kafka.schema_registry.error import SchemaRegistryError

    unknown = Undecodable(f"The schema registry has no schema {schema_id}: is it the one that the producer uses?")
    try:
        if not isinstance(schema_id, int):
            return client.get_schema_by_guid(str(schema_id), fmt=form)
        if 0 < schema_id < 2**31:
            return client.get_schema(schema_id, fmt=form)
    except SchemaRegistryError as error:
        if error.error_code == _NO_SUCH_SCHEMA:
            raise unknown from None
        # A bare 404 may come from a proxy or a wrong URL, and says nothing about the message. But a registry that
        # has no GUIDs answers so too, and any bytes that start like one would then hold their partition for ever.
        if error.http_status_code != 404 or isinstance(schema_id, int):
            raise
        client.get_schema_types()
    raise unknown


def _references(
    client: "SchemaRegistryClient", schema: Any, seen: set[tuple[str, str, int]], form: str | None = None
) -> Iterator[tuple[str, str]]:
    """The name and text of each schema that this one needs, each after those that it needs itself."""
    for reference in schema.references or ():
        if (key := (reference.name if form else "", reference.subject, reference.version)) not in seen:
            seen.add(key)
            found = client.get_version(reference.subject, reference.version, deleted=True, fmt=form).schema
            yield from _references(client, found, seen, form)
            yield reference.name, _text(found)


def _text(schema: Any) -> str:
    if not schema.schema_str:
        raise ValueError("its answer holds no schema")
    return str(schema.schema_str)


@functools.lru_cache(8)
def registry_of(settings: RegistrySettings) -> Registry | None:
    """The process has one `Registry`, so that all its readers share the connection and the schemas."""
    return Registry(settings) if settings.url else None
