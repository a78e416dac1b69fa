"""How the type of a message is found, and what is said when it cannot be."""

import base64
import json
import re
import subprocess
import sys

import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.serialization import MessageField
from google.protobuf.descriptor_pb2 import FileDescriptorProto

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader, Unavailable
from tests.intake.formats.protobuf.shop import (
    CLOSED,
    FROM_FILES,
    OUTCOME,
    SOURCES,
    bare,
    descriptor_set,
    message,
    serialized,
    settings_in,
    settings_text,
)
from tests.intake.reading import ROOT, read, records, refusal, settings_with

ESCALATED = CLOSED + 'escalated: true agent { name: "ann" } day { year: 2026 month: 3 day: 1 }'
INPUT = ["closed"]


def test_a_registrys_schema_comes_with_its_imports_and_is_fetched_once(registry, tmp_path):
    data = serialized(registry, message(ESCALATED))
    assert sorted(registry.subjects) == ["closed-value", "shop/agent.proto", "shop/base.proto"]
    settings = settings_in(tmp_path, "", registry)
    assert records(read(settings, data, INPUT)) == [OUTCOME]
    registry.status = 500
    assert records(read(settings, data, INPUT)) == [OUTCOME]


def test_a_registry_may_leave_the_types_of_fields_to_be_resolved(registry, tmp_path):
    """Confluent's compiles a schema from its source, and gives each field's type just as the source names it."""
    data = serialized(
        registry, message(ESCALATED + ' verdict: FINE by_flag { value: FINE } extra { fields { key: "a" } }')
    )
    for schema in registry.schemas:
        file = FileDescriptorProto.FromString(base64.b64decode(schema["schema"]))
        file.name = "default"
        for kind in [one for top in file.message_type for one in (top, *top.nested_type)]:
            for field in kind.field:
                field.ClearField("json_name")
                if field.type_name:
                    field.ClearField("type")
                    field.type_name = re.sub(r"^\.(shop\.(\w+\.)?)?", "", field.type_name)
        schema["schema"] = base64.b64encode(file.SerializeToString()).decode()
    settings = settings_in(
        tmp_path, "", registry, value="{ body = \"verdict == by_flag.false && agent.name == 'ann'\" }"
    )
    assert records(read(settings, data, INPUT)) == [OUTCOME]


def test_two_versions_of_a_type_are_each_read_with_their_own(registry, tmp_path, monkeypatch):
    new = serialized(registry, message(CLOSED))
    monkeypatch.setitem(SOURCES, "shop/events.proto", SOURCES["shop/events.proto"].replace("bool escalated = 3;", ""))
    old = serialized(registry, message(CLOSED, compiled=descriptor_set.__wrapped__()))
    settings = settings_in(tmp_path, "", registry)
    assert records(read(settings, new, INPUT)) == [OUTCOME | {"value": 0}]
    assert "nothing there" in refusal(read(settings, old, INPUT)).detail


def test_message_indexes_choose_among_several_types(registry, tmp_path):
    again = serialized(registry, message(CLOSED + "escalated: true", "shop.Reopened.Again"))
    closed = serialized(registry, message(CLOSED))
    assert again[5:8] == b"\x04\x02\x02"
    filtered = settings_in(tmp_path, """where = { body = '"@type"', one_of = ["shop.Reopened.Again"] }""", registry)
    assert (records(read(filtered, again, INPUT)), read(filtered, closed, INPUT)) == ([OUTCOME], [])
    for settings in (settings_in(tmp_path, 'message_type = "shop.Closed"', registry), settings_in(tmp_path)):
        assert records(read(settings, closed, INPUT)) == [OUTCOME | {"value": 0}]
        assert "It is a shop.Reopened.Again" in refusal(read(settings, again, INPUT), "undecodable").detail


@pytest.mark.parametrize("indexes", [b"\x02\x08", b"\x04\x02\x00", b"\x01", b"\xfe\xff\x7f" + bytes(99)])
def test_indexes_that_lead_to_no_type(registry, tmp_path, indexes):
    data = serialized(registry, message(CLOSED))[:5] + indexes + bare(CLOSED)
    assert "message indexes" in refusal(read(settings_in(tmp_path, "", registry), data, INPUT), "undecodable").detail


@pytest.mark.parametrize("status", [401, 404, 503])
def test_an_outage_quarantines_nothing(registry, tmp_path, status):
    data, settings = serialized(registry, message(ESCALATED)), settings_in(tmp_path, registry=registry)
    registry.status = status
    with pytest.raises(Unavailable, match=str(status)):
        read(settings, data, INPUT)
    registry.status = None
    assert records(read(settings, data, INPUT)) == [OUTCOME]


def test_a_registry_that_gives_only_source_needs_a_descriptor_set(registry, tmp_path):
    data, registry.compiles = serialized(registry, message(ESCALATED)), False
    assert "schema_files" in refusal(read(settings_in(tmp_path, "", registry), data, INPUT), "undecodable").detail
    assert records(read(settings_in(tmp_path, registry=registry), data, INPUT)) == [OUTCOME]


def test_ids_in_headers_and_a_key_survive_quarantine(registry, tmp_path):
    headers, in_header = {}, {"schema_id_serializer": header_schema_id_serializer}
    value = serialized(registry, message(CLOSED + "escalated: true", "shop.Reopened.Again"), headers, **in_header)
    key = serialized(registry, message('name: "d1"', "shop.Agent"), headers, MessageField.KEY, **in_header)
    own, by_key = 'key_format = "protobuf"', '{ key = "name" }'
    right = settings_in(tmp_path, own, registry, decision_id=by_key)
    wrong = settings_in(tmp_path, own, registry, decision_id=by_key, value='{ body = "typo" }')
    assert records(read(right, value, INPUT, key, headers)) == [OUTCOME]
    assert records(read(right, refusal(read(wrong, value, INPUT, key, headers)).raw)) == [OUTCOME]


@pytest.mark.parametrize("text", [ESCALATED, 'ticket: "d1" escalated: true'], ids=["binary", "valid UTF-8"])
def test_a_refused_message_is_redriven_with_a_corrected_schema(tmp_path, text):
    wrong = settings_in(tmp_path, FROM_FILES.replace("Closed", "Reopened"))
    right = settings_in(tmp_path, event_time=f'"{OUTCOME["event_time"]}"')
    assert records(read(right, refusal(read(wrong, bare(text), INPUT)).raw)) == [OUTCOME]


def test_privacy_keeps_no_message_and_no_detail_quotes_one(tmp_path):
    privacy = f'[privacy]\npseudonymise = ["case_id"]\nkey = "{"k" * 32}"\n'
    settings = settings_in(tmp_path, more=privacy, case_id='{ body = "agent.name" }')
    data = bare(CLOSED + 'agent { name: "ann@example.com" } big_id: 999')
    [good], bad = read(settings, data, INPUT), refusal(read(settings, data[:-1], INPUT))
    assert bad.raw == b"" and bad.case_id == good.record.case_id
    assert "ann@" not in repr([good, bad])


def test_protobuf_where_it_is_not_expected_gets_a_hint(registry):
    framed, as_json = serialized(registry, message(ESCALATED)), '[inputs.closed]\nformat = "json"\n'
    for start in ("", f'registry.url = "{registry.url}"\n'):
        for data in (framed, bare(ESCALATED)):
            for inputs in ([], INPUT):
                detail = refusal(read(settings_with(start + as_json), data, inputs), "undecodable").detail
                assert 'format = "protobuf"' in detail and "Avro" not in detail


def test_and_so_does_anything_else_where_it_is(registry, tmp_path):
    assert "It is JSON" in refusal(read(settings_in(tmp_path), OUTCOME, INPUT), "undecodable").detail
    assert "Glue" in refusal(read(settings_in(tmp_path), b"\3\0" + bytes(20), INPUT), "undecodable").detail
    assert "no framing" in refusal(read(settings_in(tmp_path, "", registry), bare(CLOSED), INPUT), "undecodable").detail


def test_a_descriptor_set_may_leave_out_the_files_of_google_and_confluent(tmp_path):
    settings = settings_in(tmp_path)
    (tmp_path / "shop.binpb").write_bytes(descriptor_set(*(name for name in SOURCES if name.startswith("shop"))))
    assert records(read(settings, bare(ESCALATED), INPUT)) == [OUTCOME]


@pytest.mark.parametrize(
    ("own", "content", "advice"),
    [
        (FROM_FILES, lambda: SOURCES["shop/base.proto"].encode(), "not a descriptor set: make one with `protoc"),
        (FROM_FILES, lambda: descriptor_set("shop/events.proto"), "agent.proto, which is missing.*--include_imports"),
        (FROM_FILES.replace("shop.Closed", "Closed"), descriptor_set, r"no Closed \(they have: .*shop.Closed"),
        (FROM_FILES.replace("shop.binpb", "none"), descriptor_set, "No such file"),
        ("", descriptor_set, "needs registry.url, or schema_files and message_type"),
        (FROM_FILES + 'key_format = "protobuf"', descriptor_set, "keys needs registry.url"),
    ],
)
def test_bad_settings_are_found_at_the_start(tmp_path, own, content, advice):
    settings = settings_in(tmp_path, own)
    (tmp_path / "shop.binpb").write_bytes(content())
    with pytest.raises(SidecarError, match=advice):
        Reader(settings, INPUT)


@pytest.mark.slow
def test_the_library_is_loaded_only_for_an_input_that_needs_it():
    text = json.dumps(settings_text("").replace("protobuf", "json"))
    program = f"""
import sys
from tests.intake.reading import read, settings_with
assert read(settings_with({text}), b"\\x08\\x01", ["closed"]) and "google.protobuf" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)
