"""The examples of docs/how-to/protobuf.md, through the commands and routes that it names."""

import gzip
import json
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from sidecar.cli import cli
from sidecar.errors import SidecarError
from sidecar.runtime.http.routes import MappedRoute
from sidecar.settings import parse_settings
from tests.intake.formats.protobuf.shop import CLOSED, delimited, message, run_protoc, serialized
from tests.intake.reading import TIME, read, read_saved, records
from tests.manual import blocks

PAGE = "docs/how-to/protobuf.md"
SETTINGS, WITH_REGISTRY = blocks(PAGE, "toml")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sidecar.toml").write_text(SETTINGS)
    Path("disputes.proto").write_text(blocks(PAGE, "proto")[0])
    run_protoc(*shlex.split(blocks(PAGE, "sh")[0])[1:])


def dispute(name, was_fraud):
    text = f'txn_id: "{name}" closed_at {{ seconds: 1772357400 }} was_fraud: {was_fraud}'
    return message(text, "shop.v1.DisputeClosed", Path("disputes.binpb").read_bytes())


def values(items):
    return [(record["decision_id"], record["value"]) for record in records(items)]


def run(line):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def test_check():
    Path("one.bin").write_bytes(dispute("t1", False).SerializeToString())
    output = run(blocks(PAGE, "console")[0].removeprefix("$ sidecar "))
    assert '"decision_id":"t1"' in output and "Records: 1 outcome. Quarantined: none." in output


def test_http():
    route = MappedRoute(parse_settings(SETTINGS), "/disputes", ["disputes"])
    assert values(route.read(dispute("t1", False).SerializeToString(), [])) == [("t1", 0)]


@pytest.mark.slow
def test_replay():
    decision = {"type": "decision", "path": "payments", "event_time": "2026-02-01T00:00:00Z", "selected": "approve"}
    after_the_window = {
        "type": "heartbeat",
        "path": "payments",
        "source": "disputes",
        "event_time": "2026-07-01T00:00:00Z",
    }
    lines = [decision | {"decision_id": "t1"}, decision | {"decision_id": "t2"}, after_the_window]
    Path("decisions.jsonl").write_text("\n".join(map(json.dumps, lines)))
    Path("disputes.pb.gz").write_bytes(gzip.compress(delimited(dispute("t1", False), dispute("t2", True))))
    run("replay --config sidecar.toml --out ledger decisions.jsonl --input disputes disputes.pb.gz")
    labels = map(json.loads, Path("ledger/labels.jsonl").read_text().splitlines())
    assert {label["decision_id"]: label["value"] for label in labels} == {"t1": 0, "t2": 1}


def test_a_damaged_message_in_a_file_is_refused_alone():
    content = delimited(dispute("t1", False)) + b"\x02\xff\xff" + delimited(dispute("t" * 200, True))
    first, bad, last = read_saved(parse_settings(SETTINGS), Path("disputes.pb"), content, "disputes")
    assert (values([first, last]), bad.reason, bad.origin.offset) == ([("t1", 0), ("t" * 200, 1)], "undecodable", 2)
    assert records([first])[0]["event_time"] == TIME


def test_a_file_that_is_cut_short_or_has_no_lengths_is_an_error():
    one = dispute("t1", True)
    for content in (delimited(one, one)[:-1], one.SerializeToString(), b"\x80", b"\xff" * 20):
        with pytest.raises(SidecarError, match="preceded by their length"):
            read_saved(parse_settings(SETTINGS), Path("disputes.pb"), content, "disputes")


def test_with_a_registry(registry):
    paths, _, mapping = SETTINGS.split("\n\n")
    settings = parse_settings("\n".join([paths, WITH_REGISTRY, mapping]), {"SIDECAR_REGISTRY__URL": registry.url})
    assert values(read(settings, serialized(registry, dispute("t1", True)), ["disputes"])) == [("t1", 1)]
    assert read(settings, serialized(registry, message(CLOSED)), ["disputes"]) == []
