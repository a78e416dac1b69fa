"""Unions, references, invalid defaults, and the types that fastavro alone would misread."""

import json

import pytest

from sidecar.intake.formats.avro import Schema
from sidecar.parsing.faults import TooLarge, Undecodable
from tests.intake.formats.test_messages import AT, EVENT, MAPPED, MAPPING, OLD, with_registry
from tests.intake.reading import (
    DECISION,
    avro,
    framed,
    read,
    read_saved,
    record_schema,
    records,
    refusal,
    settings_with,
    shipped,
    single_object,
)

ROUTED, PARKED = (record_schema(f"desk.{name}", id="long", at=AT, queue="string") for name in ("Routed", "Parked"))
ONLY_ROUTED = """[inputs.events]\nwhere = { body = '"@type"', one_of = ["desk.Routed"] }""" + MAPPING


def union_of(registry, **schemas):
    for name, schema in schemas.items():
        registry.add(name, schema)
    references = [{"name": name, "subject": name, "version": 1} for name in schemas]
    return registry.add("events-value", list(schemas), references=references)


def test_a_union_of_references_says_which_type_each_message_is(registry):
    prefix = union_of(registry, **{"desk.Parked": PARKED, "desk.Routed": ROUTED})
    settings, body = settings_with(f'registry.url = "{registry.url}"\n' + ONLY_ROUTED), avro(ROUTED, EVENT)
    assert records(read(settings, prefix + b"\2" + body, ["events"])) == [MAPPED]
    assert read(settings, prefix + b"\0" + body, ["events"]) == []
    assert refusal(read(settings, prefix + b"\2" + body[:-1], ["events"]), "undecodable").decision_id == "7"
    for index in (b"\1", b"\4"):
        assert "union" in refusal(read(settings, prefix + index + body, ["events"]), "undecodable").detail


def test_a_union_of_native_records(registry):
    schemas = {f"provenance.v1.{name.title()}": shipped(name) for name in ("outcome", "decision")}
    body = avro(shipped("decision"), DECISION | {"event_time": EVENT["at"]})
    assert records(read(with_registry(registry), union_of(registry, **schemas) + b"\2" + body)) == [DECISION]


def test_a_union_in_a_container_file(tmp_path):
    body = avro(ROUTED, EVENT)
    content = framed([PARKED, ROUTED], "null", 2, b"\0" + body + b"\2" + body)
    assert records(read_saved(settings_with(ONLY_ROUTED), tmp_path / "a.avro", content, "events")) == [MAPPED]


@pytest.mark.parametrize(
    ("schema", "data", "expected"),
    [
        ("desk.Id", b"\2", {"n": 1}),
        ({"type": "array", "items": "desk.Id"}, b"\2\2\0", [{"n": 1}]),
        (["null", {"type": "map", "values": "desk.Id"}], b"\2\2\0\2\0", {"": {"n": 1}}),
    ],
)
def test_a_reference_may_stand_anywhere(schema, data, expected):
    assert Schema(json.dumps(schema), [json.dumps(record_schema("desk.Id", n="int"))]).read_whole(data) == expected


def test_a_recursive_reference_keeps_the_limit_on_nesting():
    schema = Schema('["null", "Node"]', [json.dumps(record_schema("Node", next=["null", "Node"]))])
    with pytest.raises(TooLarge, match="nested"):
        schema.read_whole(b"\2" * 900_000 + b"\0")


@pytest.mark.parametrize(
    "field",
    [
        {"type": "string", "default": None},
        {"type": "int", "default": "0"},
        {"type": ["null", "int"], "default": "null"},
        {"type": {"type": "enum", "name": "Size", "symbols": ["S"], "default": "XL"}},
    ],
)
def test_a_default_that_does_not_fit_its_field_is_ignored(registry, tmp_path, field):
    schema, body = OLD | {"fields": [*OLD["fields"], field | {"name": "default"}]}, avro(OLD, EVENT) + b"\0"
    settings = with_registry(registry)
    assert records(read(settings, registry.add("events-value", schema) + body, ["events"])) == [MAPPED]
    assert records(read_saved(settings, tmp_path / "a.avro", framed(schema, "null", 1, body), "events")) == [MAPPED]


def test_any_other_fault_of_a_schema_is_not():
    with pytest.raises(Undecodable, match="cannot be used"):
        Schema(json.dumps(record_schema(size={"type": "enum", "name": "Size", "symbols": ["S", "S"]})))


def test_a_float_is_what_its_producer_wrote():
    kinds = {"a": "float", "b": ["null", "float"], "c": {"type": "float"}, "d": {"type": "array", "items": "float"}}
    schema = record_schema(**kinds, exact="double", kind={"type": "enum", "name": "Kind", "symbols": ["float"]})
    document = {"a": 0.7, "b": 0.1, "c": 0.91, "d": [0.3], "exact": 0.699999988079071, "kind": "float"}
    reader, message = Schema(json.dumps(schema)), single_object(schema, document)
    assert (reader.header, reader.read_whole(message[10:])) == (message[:10], document)


def test_a_local_time_in_nanoseconds_is_in_the_inputs_zone(tmp_path):
    schema = record_schema(id="long", at={"type": "long", "logicalType": "local-timestamp-nanos"}, queue="string")
    body = avro(record_schema(id="long", at="long", queue="string"), EVENT | {"at": (1772357400 + 9 * 3600) * 10**9})
    settings = settings_with('timezone = "Asia/Tokyo"' + MAPPING)
    assert records(read_saved(settings, tmp_path / "a.avro", framed(schema, "null", 1, body), "events")) == [MAPPED]
