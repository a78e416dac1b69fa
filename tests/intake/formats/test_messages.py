import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from sidecar.errors import SidecarError
from sidecar.intake.formats.avro import Schema
from sidecar.intake.reader import Reader, Unavailable
from sidecar.parsing.faults import TooLarge, Undecodable
from tests.intake.reading import (
    DECISION,
    NOW,
    TIME,
    avro,
    read,
    record_schema,
    records,
    refusal,
    settings_with,
    shipped,
    single_object,
)
from tests.services import free_port

AT = {"type": "long", "logicalType": "timestamp-millis"}
OLD = record_schema(id="long", at=AT, queue="string")
NEW = record_schema(note=["null", "string"], route="string", at=AT, id="long")
EVENT = {"id": 7, "at": datetime.fromisoformat(TIME), "queue": "general", "route": "general", "note": None}
MAPPED = DECISION | {"decision_id": "7"}
MAPPING = """
[[inputs.events.records]]
type = "decision"
path = "support"
decision_id = { body = "id" }
event_time = { body = "at" }
selected = { first = [{ body = "route" }, { body = "queue" }] }
"""


def with_registry(registry):
    return settings_with(f'registry.url = "{registry.url}"\n' + MAPPING)


def with_files(folder, *schemas, form="avro"):
    for number, schema in enumerate(schemas):
        (folder / f"{number}.avsc").write_text(json.dumps(schema))
    files = [f"{number}.avsc" for number in range(len(schemas))]
    return settings_with(f'[inputs.events]\nformat = "{form}"\nschema_files = {files}' + MAPPING, folder / "s.toml")


def test_a_writers_schema_may_evolve(registry):
    client = SchemaRegistryClient({"url": registry.url})
    for schema in (OLD, NEW):
        message = AvroSerializer(client, json.dumps(schema))(EVENT, SerializationContext("events", MessageField.VALUE))
        assert records(read(with_registry(registry), message, ["events"])) == [MAPPED]


def test_a_schema_is_fetched_once(registry):
    message = registry.add("events-value", OLD) + avro(OLD, EVENT)
    for _ in range(3):
        assert records(read(with_registry(registry), message, ["events"])) == [MAPPED]
    assert len(registry.calls) == 1


def test_a_schema_may_refer_to_others(registry):
    queue = {"type": "enum", "name": "Queue", "symbols": ["specialist", "general"]}
    registry.add("queue", queue)
    references = [{"name": "Queue", "subject": "queue", "version": 1}]
    prefix = registry.add("events-value", record_schema(id="long", at=AT, queue="Queue"), references=references)
    message = prefix + avro(record_schema(id="long", at=AT, queue=queue), EVENT)
    assert records(read(with_registry(registry), message, ["events"])) == [MAPPED]


def test_native_records_may_be_framed(registry):
    schema = shipped("decision")
    message = registry.add("decisions", schema) + avro(schema, DECISION | {"event_time": EVENT["at"]})
    assert records(read(with_registry(registry), message)) == [DECISION]
    assert "set registry.url" in refusal(read(settings_with(), message), "undecodable").detail


def test_json_behind_the_prefix_is_read_with_or_without_a_registry(registry):
    message = registry.add("decisions", {"type": "object"}, schemaType="JSON") + json.dumps(DECISION).encode()
    assert records(read(with_registry(registry), message)) == records(read(settings_with(), message)) == [DECISION]


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_an_outage_quarantines_nothing(registry, status):
    message = registry.add("events-value", OLD) + avro(OLD, EVENT)
    registry.status = status
    with pytest.raises(Unavailable, match=str(status)):
        read(with_registry(registry), message, ["events"])
    registry.status = None
    assert records(read(with_registry(registry), message, ["events"])) == [MAPPED]


def test_nor_does_a_registry_that_is_not_there():
    with pytest.raises(Unavailable, match="cannot use the schema registry"):
        read(settings_with(f'registry.url = "http://127.0.0.1:{free_port()}"'), b"\0\0\0\0\1abc")


def test_what_the_registry_cannot_explain_is_undecodable(registry):
    settings = with_registry(registry)
    protobuf = registry.add("other", "syntax", schemaType="PROTOBUF")
    assert 'format = "protobuf"' in refusal(read(settings, protobuf + b"x"), "undecodable").detail
    assert "no schema 99" in refusal(read(settings, b"\0\0\0\0\x63x"), "undecodable").detail
    assert "no schema" in refusal(read(settings, b"\0\xff\xff\xff\xffx"), "undecodable").detail


def test_single_objects_are_read_with_the_file_that_has_their_fingerprint(tmp_path):
    settings = with_files(tmp_path, OLD, NEW)
    for schema in (OLD, NEW):
        assert records(read(settings, single_object(schema, EVENT), ["events"])) == [MAPPED]
    unknown = single_object(record_schema(id="long"), EVENT)
    assert unknown[2:10].hex() in refusal(read(settings, unknown, ["events"]), "undecodable").detail


def test_bare_avro_is_not_mistaken_for_a_framing(tmp_path):
    settings, message = with_files(tmp_path, OLD, form="bare-avro"), avro(OLD, EVENT | {"id": 0})
    assert message[0] == 0
    assert records(read(settings, message, ["events"])) == [MAPPED | {"decision_id": "0"}]
    assert "left over" in refusal(read(settings, message + b"\2", ["events"]), "undecodable").detail
    assert "match its Avro schema" in refusal(read(settings, message[:-2], ["events"]), "undecodable").detail


def test_a_bad_schema_file_is_found_at_the_start(tmp_path):
    settings = with_files(tmp_path, {"type": "record"})
    with pytest.raises(SidecarError, match=r"0\.avsc: The Avro schema cannot be used"):
        Reader(settings, ["events"])
    (tmp_path / "0.avsc").unlink()
    with pytest.raises(SidecarError, match="No such file"):
        Reader(settings, ["events"])


@pytest.mark.parametrize("wrap", [gzip.compress, b"\xef\xbb\xbf".__add__, b" \n".__add__], ids=["gzip", "bom", "space"])
def test_json_may_be_wrapped(wrap):
    assert records(read(settings_with(), wrap(json.dumps(DECISION).encode()))) == [DECISION]


def test_logical_types_become_what_json_would_hold():
    schema = record_schema(
        price={"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        day={"type": "int", "logicalType": "date"},
        local={"type": "long", "logicalType": "local-timestamp-micros"},
        at=AT,
        blob="bytes",
    )
    given = {"price": Decimal("12.50"), "day": date(2026, 3, 1), "local": 0, "at": NOW.astimezone(UTC), "blob": b"\xff"}
    assert Schema(json.dumps(schema)).read_whole(avro(schema, given)) == {
        "price": 12.5,
        "day": "2026-03-01",
        "local": "1970-01-01T00:00:00",
        "at": "2026-05-04T12:00:00Z",
        "blob": "/w==",
    }


def test_a_recursive_schema_is_read():
    schema, chain = record_schema("Node", next=["null", "Node"]), {"next": {"next": None}}
    assert Schema(json.dumps(schema)).read_whole(avro(schema, chain)) == chain


def test_fastavros_private_reader_survives_input_that_would_overflow_the_stack():
    """Its public, compiled reader would kill the process. Run this before moving the pin on fastavro."""
    schema = Schema(json.dumps(record_schema("Node", next=["null", "Node"])))
    with pytest.raises(TooLarge, match="nested"):
        schema.read_whole(b"\2" * 900_000 + b"\0")


@pytest.mark.parametrize("items", ["null", record_schema("Empty"), {"type": "fixed", "name": "Nothing", "size": 0}])
def test_a_schema_in_which_a_few_bytes_could_be_billions_of_values_is_refused(items):
    with pytest.raises(Undecodable, match="take no bytes"):
        Schema(json.dumps(record_schema(all={"type": "array", "items": items})))
