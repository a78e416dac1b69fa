"""Whatever format a native record came in, quarantine keeps no value that the sidecar would not have read."""

import gzip
import json
import math

import pytest

from sidecar.runtime.replay.run import replay
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    container,
    read,
    read_saved,
    record_schema,
    records,
    refusal,
    settings_with,
    shipped,
    single_object,
)

RECORD = DECISION | {"event_time": "2026-03-01 10:30", "ssn": "SECRET"}
RECORD |= {"attributes": {"region": "north", "faith": "SECRET"}}
SCHEMA = record_schema(**dict.fromkeys(RECORD, "string") | {"attributes": {"type": "map", "values": "string"}})
HEADER = "type,path,decision_id,event_time,selected,ssn"
ROW = "decision,support,d1,2026-03-01 10:30,general,SECRET,"
FILES = {
    "a.jsonl": json.dumps(RECORD).encode(),
    "a.avro": container(SCHEMA, [RECORD]),
    "a.csv": f"{HEADER},Attributes.Region,attributes.faith\n{ROW}north,SECRET".encode(),
    "b.csv": f'{",".join(RECORD)}\n{ROW}"{{""region"": ""north"", ""faith"": ""SECRET""}}"'.encode(),
}


@pytest.mark.parametrize("input_name", [None, "mine"])
@pytest.mark.parametrize("name", FILES)
def test_the_original_keeps_names_and_can_be_sent_again(tmp_path, name, input_name):
    (tmp_path / name).write_bytes(FILES[name])
    replay(settings_with("[inputs.mine]"), [(tmp_path / name, input_name)], tmp_path / "out")
    original = json.loads((tmp_path / "out/quarantine.jsonl").read_text())["record"]
    assert "SECRET" not in original and "ssn" in original and "faith" in original
    [again] = records(read(settings_with('timezone = "Europe/Paris"\n[inputs.mine]'), original.encode()))
    assert again == DECISION | {"attributes": {"region": "north", "faith": None}}


def test_the_rules_are_handed_json_whatever_the_framing():
    document = DECISION | {"event_time": 1772357400 * 10**6, "attributes": {"faith": "x"}}
    for message in (single_object(shipped("decision"), document), gzip.compress(json.dumps(document).encode())):
        assert json.loads(read(settings_with(), message)[0].raw)["attributes"] == {"faith": "x"}


def test_nan_in_an_inputs_avro_file_is_no_deletion_on_a_redrive(tmp_path):
    record, settings = OUTCOME | {"corrects": "e", "value": math.nan}, settings_with("[inputs.mine]")
    content = container(record_schema(**dict.fromkeys(record, "string") | {"value": "double"}), [record])
    refusal(read(settings, refusal(read_saved(settings, tmp_path / "a.avro", content, "mine")).raw))
