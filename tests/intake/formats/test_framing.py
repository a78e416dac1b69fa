"""Schemas that are named by a GUID, in a prefix or a header."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient, header_schema_id_serializer
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from sidecar.intake.reader import Unavailable
from tests.intake.formats.test_messages import EVENT, MAPPED, MAPPING, OLD, with_files, with_registry
from tests.intake.reading import DECISION, avro, read, records, refusal, settings_with, shipped
from tests.services.registry import guid

HEADER, FIRST = "__value_schema_id", b"\1" + guid(1).bytes


def with_header(registry, schema, document, field=MessageField.VALUE):
    client, headers = SchemaRegistryClient({"url": registry.url}), {}
    serializer = AvroSerializer(client, json.dumps(schema), conf={"schema.id.serializer": header_schema_id_serializer})
    return serializer(document, SerializationContext("events", field, headers)), headers


def test_avro_with_its_guid_in_a_header_or_a_prefix(registry):
    value, headers = with_header(registry, OLD, EVENT | {"id": 0})
    assert (value[0], headers) == (0, {HEADER: FIRST})
    expected, settings = [MAPPED | {"decision_id": "0"}], with_registry(registry)
    assert records(read(settings, value, ["events"], headers=headers)) == expected
    assert records(read(settings, FIRST + value, ["events"])) == expected


def test_a_native_record_too(registry):
    value, headers = with_header(registry, shipped("decision"), DECISION | {"event_time": EVENT["at"]})
    assert records(read(with_registry(registry), value, headers=headers)) == [DECISION]


def test_json_with_a_guid(registry):
    registry.add("decisions", {"type": "object"}, schemaType="JSON")
    value = json.dumps(DECISION).encode()
    for settings in (with_registry(registry), settings_with()):
        assert records(read(settings, FIRST + value)) == [DECISION]
        assert records(read(settings, value, headers={HEADER: FIRST})) == [DECISION]


def test_a_header_does_not_change_what_needs_no_registry(registry, tmp_path):
    value, headers = with_header(registry, OLD, EVENT)
    assert records(read(with_files(tmp_path, OLD, form="bare-avro"), value, ["events"], headers=headers)) == [MAPPED]
    as_json = EVENT | {"at": DECISION["event_time"]}
    assert records(read(with_registry(registry), as_json, ["events"], headers=headers)) == [MAPPED]


def test_the_length_of_an_avro_key_does_not_become_part_of_an_id(registry):
    name = str(guid(7))
    key, headers = with_header(registry, "string", name, MessageField.KEY)
    assert key.decode() == "H" + name
    value = registry.add("events-value", OLD) + avro(OLD, EVENT)

    def with_keys_in(form):
        text = f'registry.url = "{registry.url}"\n[inputs.events]\nkey_format = "{form}"'
        return read(settings_with(text + MAPPING.replace('body = "id"', 'key = "@"')), value, ["events"], key, headers)

    assert records(with_keys_in("avro")) == [MAPPED | {"decision_id": name}]
    assert "set key_format" in refusal(with_keys_in("text")).detail


@pytest.mark.parametrize("has_guids", [True, False])
def test_an_unknown_guid_is_refused_only_by_a_registry_that_works(registry, has_guids):
    registry.has_guids, registry.status = has_guids, 404
    with pytest.raises(Unavailable):
        read(with_registry(registry), FIRST + b"x")
    registry.status = None
    assert f"no schema {guid(1)}" in refusal(read(with_registry(registry), FIRST + b"x"), "undecodable").detail


@pytest.mark.parametrize("inputs", [[], ["events"]])
@pytest.mark.parametrize("compression", [b"\0", b"\5"])
def test_glues_framing_is_named(inputs, compression):
    value = b"\3" + compression + guid(1).bytes + avro(OLD, EVENT)
    assert "AWS Glue" in refusal(read(settings_with(MAPPING), value, inputs), "undecodable").detail
