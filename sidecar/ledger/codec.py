"""The ledger's records as they stand in Kafka: JSON, or Avro when a schema registry is set."""

import io
from datetime import datetime, timedelta
from typing import Any

import fastavro
import msgspec

from sidecar.errors import SidecarError
from sidecar.intake.formats import schemas
from sidecar.intake.formats.registry import FRAMED, PREFIX_BYTES, Registry, registry_of
from sidecar.parsing.faults import Fault
from sidecar.rules.ledger import JOURNAL, LABELS, QUARANTINE, TRAINING, to_json
from sidecar.rules.records import FREE_FORM
from sidecar.rules.ticks import EPOCH
from sidecar.settings import Settings

SCHEMA_OF = {LABELS: "label", TRAINING: "label", QUARANTINE: "quarantine", JOURNAL: "journal"}
_TIMES = frozenset(
    ["event_time", "recorded_time", "decision_time", "window_end", "since", "until", "day_start", "as_of"]
)
_MICROSECOND = timedelta(microseconds=1)


class LedgerCodec:
    """Converts between a record's JSON and its bytes in Kafka.

    The registry is asked once for each schema. Both methods raise `Unavailable` if it cannot be reached then.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._prefixes: dict[str, bytes] = {}
        self._registry = registry_of(settings.registry)
        self.avro = self._registry is not None and settings.registry.output == "avro"

    def encode(self, stream: str, json_value: bytes) -> bytes:
        if not (self.avro and self._registry):
            return json_value
        out = io.BytesIO()
        out.write(self._prefixes.get(stream) or self._register(self._registry, stream))
        document = _for_avro(msgspec.json.decode(json_value))
        fastavro.schemaless_writer(out, schemas.own(SCHEMA_OF[stream]).parsed, document, strict_allow_default=True)
        return out.getvalue()

    def decode(self, value: bytes) -> bytes:
        """The JSON that was encoded. A topic may hold both forms, if the registry was set along the way."""
        if not value.startswith(FRAMED):
            return value
        if self._registry is None:
            raise SidecarError("the ledger holds Avro records: set registry.url to read them")
        try:
            if (schema := self._registry.schema(int.from_bytes(value[1:PREFIX_BYTES]))) is None:
                return value[PREFIX_BYTES:]
            document = schemas.as_json(schema, schema.read_whole(value[PREFIX_BYTES:]))
        except Fault as error:
            raise SidecarError(f"a record of the ledger cannot be read. {error}") from None
        if isinstance(document, dict) and isinstance(origin := document.get("origin"), dict):
            document["origin"] = {name: part for name, part in origin.items() if part is not None}
        if isinstance(document, dict) and "other_recommendations" in document:
            for one in (document["recommendation"], *document["other_recommendations"]):
                if one and one.get("scores") is None:
                    one.pop("scores", None)
        return to_json(document)

    def _register(self, registry: Registry, stream: str) -> bytes:
        schema_id = registry.register(f"{self._settings.kafka.topic(stream)}-value", schemas.text_of(SCHEMA_OF[stream]))
        self._prefixes[stream] = FRAMED + schema_id.to_bytes(PREFIX_BYTES - 1)
        return self._prefixes[stream]


def _for_avro(record: dict[str, Any]) -> dict[str, Any]:
    for name, value in record.items():
        if not value:
            continue
        if name in _TIMES:
            record[name] = (datetime.fromisoformat(value) - EPOCH) // _MICROSECOND
        elif name in FREE_FORM:
            record[name] = schemas.pack(value)
        elif isinstance(value, dict):
            _for_avro(value)
        elif isinstance(value, list) and isinstance(value[0], dict):
            for item in value:
                _for_avro(item)
    return record
