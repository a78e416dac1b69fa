"""The schemas say what the code's types say, and a released one never changes."""

import io
import json
from datetime import datetime

import fastavro
import msgspec
import pytest
from msgspec import inspect

from sidecar.intake.formats import schemas
from sidecar.intake.formats.avro import Schema
from sidecar.parsing import native_types
from sidecar.rules.ledger import JournalEntry, Label, QuarantineEntry
from sidecar.rules.records import FREE_FORM
from tests.intake.reading import (
    DECISION,
    NOW,
    OUTCOME,
    ROOT,
    TIME,
    avro,
    read,
    records,
    settings_with,
    shipped,
    single_object,
)

IN = {shape.__name__.lower(): shape for shape in native_types.Native.__args__}
OUT = {"label": Label, "quarantine": QuarantineEntry, "journal": JournalEntry}
AVRO = {
    inspect.NoneType: {"null"},
    inspect.BoolType: {"boolean"},
    inspect.IntType: {"int", "long"},
    inspect.FloatType: {"double"},
    inspect.EnumType: {"string"},
    inspect.StrType: {"string"},
    inspect.DateTimeType: {"timestamp-micros"},
    inspect.DictType: {"map"},
    inspect.ListType: {"array"},
    inspect.StructType: {"record"},
}
# These are checked as probabilities on the way in, which makes them floats.
ALWAYS_FLOAT = ("propensity", "sample_probability")
TIME_FIELDS = ("event_time", "recorded_time", "since", "day_start", "until", "as_of", "decision_time")
V1 = {
    "recommendation": "97cc238d2684dc12",
    "decision": "7b36c71f66b41204",
    "action": "1a4da1e9ac42cee9",
    "outcome": "8cacd9e53a23c4c9",
    "heartbeat": "e34e13d8e1fc9828",
    "policy": "674d52994a7a4231",
    "erasure": "1eeed2d84d9261ee",
    "resolution": "c7940111c1514f56",
}
V2 = V1 | {
    "recommendation": "3ac98c36ac9281d9",
    "action": "bf516830237a1098",
    "outcome": "a7a0f1096edc1109",
    "heartbeat": "1144cbf28ed4c157",
    "outage": "9f1617e3d5b7f5e6",
    "resolution": "4b184b199c0dde77",
}


def branches(schema, named):
    options = schema if isinstance(schema, list) else [schema]
    resolved = [named.get(one, {"type": one}) if isinstance(one, str) else one for one in options]
    return {one.get("logicalType", one["type"]): one for one in resolved}


def options_of(kind):
    return kind.types if isinstance(kind, inspect.UnionType) else [kind]


def assert_holds(schema, kind, named, place):
    found = branches(schema, named)
    assert set(found) <= set().union(*(AVRO[type(one)] for one in options_of(kind))), place
    for one in options_of(kind):
        if not (isinstance(one, inspect.IntType) and place.endswith(ALWAYS_FLOAT)):
            assert AVRO[type(one)] & set(found), place
        if isinstance(one, inspect.StructType):
            assert [field["name"] for field in found["record"]["fields"]] == [field.name for field in one.fields]
            for field, ours in zip(found["record"]["fields"], one.fields, strict=True):
                assert_holds(field["type"], ours.type, named, f"{place}.{ours.name}")
        elif isinstance(one, inspect.DictType) or isinstance(getattr(one, "item_type", None), inspect.AnyType):
            assert place.rpartition(".")[2] in FREE_FORM
        elif isinstance(one, inspect.ListType):
            assert_holds(found["array"]["items"], one.item_type, named, place)


def test_there_is_a_schema_for_every_record():
    assert {file.stem for file in (ROOT / "schemas/v2").iterdir()} == {*IN, *OUT}
    assert set(schemas.RECORDS_IN) == set(IN)


@pytest.mark.parametrize("name", OUT)
def test_an_output_schema_holds_exactly_its_type(name):
    schema = schemas.own(name)
    assert_holds(schema.parsed, inspect.type_info(OUT[name]), schema.named, name)


@pytest.mark.parametrize("name", IN)
def test_an_input_schema_has_the_fields_of_its_shape(name):
    fields = {field["name"]: field for field in shipped(name)["fields"]}
    assert fields.pop("type")["type"]["symbols"] == [name]
    assert set(fields) == set(IN[name].__struct_fields__)
    assert {key for key, field in fields.items() if "default" not in field} == set(native_types.required(IN[name]))
    for ours in inspect.type_info(IN[name]).fields:
        if ours.name not in TIME_FIELDS:
            allowed = set().union(*(AVRO[type(one)] for one in options_of(ours.type)))
            assert set(branches(fields[ours.name]["type"], {})) <= allowed, ours.name


@pytest.mark.parametrize("name", [*IN, *OUT])
def test_every_record_and_field_is_documented(name):
    for schema in schemas.own(name).named.values():
        if schema["type"] == "record":
            assert schema["doc"] and all(field["doc"] for field in schema["fields"])


@pytest.mark.parametrize(("version", "marks"), [("v1", V1), ("v2", V2)])
def test_messages_written_with_a_released_schema_stay_readable(version, marks):
    """A producer's messages carry these. To change an input schema, add a version beside it."""
    assert {name: Schema(json.dumps(shipped(name, version))).header[2:].hex() for name in marks} == marks
    assert set(marks.values()) <= {schema.header[2:].hex() for schema in schemas.for_input()}
    message = single_object(shipped("outcome", version), OUTCOME | {"event_time": datetime.fromisoformat(TIME)})
    assert records(read(settings_with(), message)) == [OUTCOME | {"saw_model_output": False}]


@pytest.mark.parametrize("name", [*V1, *OUT])
def test_a_version_only_adds_fields_that_have_a_default(name):
    """That makes it fully compatible in a registry: either version reads what the other wrote."""

    def without_docs(schema, known=None):
        if isinstance(schema, list):
            return [without_docs(item, known) for item in schema]
        if not isinstance(schema, dict):
            return schema
        if known and "fields" in schema:
            fields = [one for one in schema["fields"] if one["name"] in known[schema["name"]] or "default" not in one]
            schema = schema | {"fields": fields}
        return {key: without_docs(item, known) for key, item in schema.items() if key != "doc"}

    old = shipped(name, "v1")
    named = Schema(json.dumps(old)).named
    known = {key.rpartition(".")[2]: [field["name"] for field in named[key].get("fields", ())] for key in named}
    assert without_docs(shipped(name), known) == without_docs(old)


@pytest.mark.parametrize(("writer", "reader"), [("v1", "v2"), ("v2", "v1")])
def test_either_version_reads_the_others_journal(writer, reader):
    entry = {"type": "heartbeat", "event_time": NOW, "recorded_time": NOW, "source": "helpdesk", "since": NOW}
    data = io.BytesIO(avro(shipped("journal", writer), entry))
    found = fastavro.schemaless_reader(data, shipped("journal", writer), shipped("journal", reader))
    assert (found["source"], found["format"], found.get("since")) == ("helpdesk", 1, None)


@pytest.mark.parametrize(
    "record",
    [
        DECISION | {"candidates": ["a", {"sku": 1}], "propensity": 0.25, "position": 2, "intensity": "high"},
        {"type": "recommendation", "path": "support", "decision_id": "007", "model": "m", "model_version": "1"}
        | {"score": 0.1, "features": {"n": 1, "x": 1.0, "on": True, "no": None, "big": 2**63, "in": {"json": "[1]"}}},
        {"type": "action", "path": "support", "decision_id": "d", "action": "a", "saw_model_output": False},
        {"type": "outcome", "path": "support", "case_id": "c", "target": "t", "source": "s", "value": True},
        {"type": "action", "path": "support", "decision_id": "d", "action": "a", "sequence": 2**63 - 1},
        OUTCOME | {"value": None, "event_id": "e", "sequence": 2},
        {"type": "heartbeat", "path": "support", "source": "s"},
        {"type": "heartbeat", "path": "support", "source": "s", "since": TIME, "reason": "backfilled"},
        {"type": "outage", "path": "support", "source": "s", "since": TIME, "reason": "disk full"},
        {"type": "policy", "policy_id": "p", "policy_version": "1", "definition": {"rules": [{"over": 0.5}]}},
        {"type": "erasure", "path": "support", "case_id": "c"},
    ],
    ids=lambda record: record["type"],
)
def test_a_record_in_avro_is_the_same_as_in_json(record):
    record = record | {"event_time": TIME.replace("Z", ".000001Z")}
    document = {key: schemas.pack(value) if key in FREE_FORM else value for key, value in record.items()}
    document |= {name: datetime.fromisoformat(record[name]) for name in TIME_FIELDS if name in record}
    message = single_object(shipped(record["type"]), document)
    [from_avro], [from_json] = read(settings_with(), message), read(settings_with(), json.dumps(record).encode())
    assert msgspec.json.encode(records([from_avro])) == msgspec.json.encode(records([from_json]))
    assert records(read(settings_with(), from_avro.raw)) == records([from_json]) and from_avro.raw.startswith(b"{")
