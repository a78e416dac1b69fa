"""Folders and tables as warehouses write them, and what `replay` and `check` say of files that give nothing."""

import json
import os
from pathlib import Path

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.folders import data_files
from sidecar.rules import limits
from sidecar.settings import parse_settings
from tests.intake.reading import DECISION, OUTCOME, TIME, parquet, read_saved, records, refusal, settings_with
from tests.intake.test_commands import PAYMENT, run
from tests.intake.test_commands import SETTINGS as SCORED
from tests.intake.test_files import LINES, TWO, places
from tests.intake.test_inputs import outcomes
from tests.manual import blocks
from tests.parsing.test_loose import FORMATS

SETTINGS = settings_with()
FILES = [name for name in FORMATS if FORMATS[name]]
COLUMNS = {"decision_id": '{ column = "id" }', "value": '{ column = "y" }'}


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(*names, content="x"):
    for file in map(Path, names):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    return file


@pytest.mark.parametrize("name", FILES)
def test_partitions_are_fields_of_native_records(name):
    folder = "type=decision/case_id=a%2Fb%3A+c/Selected=2.0/position=3/consent=false/attributes.region=7"
    file = written(f"{folder}/policy_id=__HIVE_DEFAULT_PARTITION__/event_time=2020-01-01/dt=1/{name}")
    own = {"path": "support", "decision_id": "d1", "event_time": TIME}
    wanted = {"case_id": "a/b:+c", "selected": "2", "position": 3, "consent": False, "attributes": {"region": 7}}
    assert records(read_saved(SETTINGS, file, FORMATS[name](own))) == [DECISION | wanted]


@pytest.mark.parametrize("name", FILES)
def test_partitions_are_columns_of_a_mapping(name):
    settings = outcomes('where = { column = "closed" }', **COLUMNS, case_id='{ body = "shop" }')
    content = FORMATS[name]({"id": "d1"})
    [found] = read_saved(settings, written(f"closed=true/y=1/shop=7.0/id=other/{name}"), content, "mine")
    assert (found.decision_id, found.record.value, found.record.case_id) == ("d1", 1, "7")
    assert read_saved(settings, written(f"closed=false/y=1/shop=7/{name}"), content, "mine") == []
    file = written(f"closed=true/y=__HIVE_DEFAULT_PARTITION__/shop=7/{name}")
    assert "value" in refusal(read_saved(settings, file, content, "mine")).detail


def test_a_partition_does_not_fill_a_gap_in_the_files_own_column():
    for name, content in [("a.csv", "id,y\nd1,\n"), ("a.parquet", parquet([{"id": "d1", "Y": None}]))]:
        refusal(read_saved(outcomes(**COLUMNS), written(f"y=1/{name}"), content, "mine"))


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl", '{"decision_id": "d1", "va'), ("a.csv", "decision_id,event_time\nd1")]
)
def test_a_damaged_line_still_gives_its_label_a_gap(name, content):
    found = refusal(read_saved(SETTINGS, written(f"type=outcome/path=support/target=needed/{name}"), content))
    assert (found.record_type, found.path, found.decision_id, found.target) == ("outcome", "support", "d1", "needed")


def test_a_partition_that_is_not_text_is_an_error():
    with pytest.raises(SidecarError, match="not UTF-8"):
        read_saved(SETTINGS, written("case_id=%FF/a.jsonl"), LINES)


def test_only_bookkeeping_is_skipped_without_a_word():
    data = ["t/_day=1/part-0.csv", "t/a.csv", "elsewhere/b.csv"]
    hidden = ["t/.old.csv", "t/_late.csv", "t/_temporary/0/part-1.csv", "t/c.csv._COPYING_"]
    written(*data, *hidden, "t/_SUCCESS", "t/.a.csv.crc", "t/_committed_12", "t/_metadata", "t/x_$folder$", "t/._a.csv")
    written("t/.keep", content="")
    os.symlink("../elsewhere", "t/linked")
    os.symlink(".", "t/loop")
    found = data_files(Path("t"), (skipped := []).append)
    assert list(map(str, found)) == [*data[:2], "t/linked/b.csv"]
    assert list(map(str, skipped)) == [name.removesuffix("/0/part-1.csv") for name in hidden]
    os.symlink("gone", "t/broken")
    with pytest.raises(SidecarError, match="t/broken: it is a link"):
        data_files(Path("t"), skipped.append)


def test_what_databricks_overwrote_or_did_not_commit_is_skipped():
    old, new, retried, failed, other = (f"part-{n}-tid-{write}-x.parquet" for n, write in enumerate([1, 2, 2, 3, 4]))
    written(old, new, retried, failed, other, "_started_3")
    written("_committed_1", content=json.dumps({"added": [old], "removed": []}))
    written("_committed_2", content=json.dumps({"added": [new], "removed": [old]}))
    assert list(map(str, data_files(Path(), (skipped := []).append))) == [new, other]
    assert list(map(str, skipped)) == [old, retried, failed]


@pytest.mark.parametrize("named", [".", "t", "t/data/day=1", "t/data/day=1/a.parquet"])
@pytest.mark.parametrize(
    ("kind", "sign"), [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json"), ("Hudi", ".hoodie/a")]
)
def test_a_table_with_a_log_of_its_own_is_not_read_as_plain_files(kind, sign, named):
    written("t/data/day=1/a.parquet", f"t/{sign}")
    with pytest.raises(SidecarError, match=f"{kind}.*deleted"):
        data_files(Path(named), print)


def test_objects_back_to_back_have_origins_of_their_own_and_damage_stays_with_its_object():
    tricky = DECISION | {"selected": '}{"a":1} }{', "attributes": {"}{": "]{"}}
    parts = [json.dumps(tricky), json.dumps(OUTCOME).replace('"helpdesk"', '"help'), json.dumps(TWO[1])]
    items = read_saved(SETTINGS, Path("a"), "".join(parts) + "\n" + LINES)
    assert places(items) == [(1, "ok"), (1, "invalid"), (1, "ok"), (2, "ok"), (3, "ok")]
    assert records(items[:1]) == [tricky] and items[1].decision_id == "d1"
    assert len({item.origin for item in items}) == 5


@pytest.mark.slow
def test_objects_back_to_back_may_run_past_the_limit_on_a_line():
    padded = json.dumps(DECISION | {"padding": "x" * 100_000})
    huge = json.dumps(OUTCOME | {"padding": "x" * (limits.DECOMPRESSED_BYTES + limits.RECORD_BYTES)})
    items = read_saved(SETTINGS, Path("a"), padded * 200 + huge + padded + "\n" + padded)
    assert places(items) == [(1, "ok")] * 200 + [(1, "too_large"), (1, "ok"), (2, "ok")]


def test_the_documented_unload():
    settings = parse_settings(blocks("docs/how-to/files.md", "toml")[1])
    file = written("unload/team=billing/0000_part_00")
    first, second = records(read_saved(settings, file, blocks("docs/how-to/files.md", "text")[0], "handled"))
    assert (first["decision_id"], first["reason"], first["details"]) == ("007", 'said "no" | left', {"team": "billing"})
    assert (second["action"], "reason" in second) == ("escalate", False)


@pytest.mark.parametrize(
    ("cell", "text"),
    [(r'"a \"b\", c"', 'a "b", c'), (r"a\,b", "a,b"), (r'"a\\"', "a\\"), (r"C:\temp", r"C:\temp"), ("a\\\nb", "a\nb")],
)
def test_an_escape_character(cell, text):
    settings = outcomes("escape = '\\'", **COLUMNS, case_id='{ column = "c" }')
    first, second = read_saved(settings, Path("a.csv"), f"id,c,y\nd1,{cell},1\nd2,\\N,0\n", "mine")
    assert (first.record.case_id, first.record.value, second.record.case_id) == (text, 1, None)


def test_without_the_setting_a_refusal_names_it():
    assert (
        "set escape" in refusal(read_saved(outcomes(**COLUMNS), Path("a.csv"), 'id,c,y\nd1,"\\"b\\"",1', "mine")).detail
    )


@pytest.mark.parametrize("content", ["d1\ta,b\t1\nd2\t\t0\n", 'd1,"a\nb",1\nd2,,0', "sep=;\nID;note;y\nd1;;1\nd2;;0\n"])
def test_a_table_with_no_header(content):
    items = read_saved(outcomes('columns = ["id", "note", "y"]', **COLUMNS), Path("part-0"), content, "mine")
    assert [(item.decision_id, item.record.value) for item in items] == [("d1", 1), ("d2", 0)]


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        ("", "d1,1\n", "set columns"),
        ('columns = ["id", "y"]', "d1,x,1\n", "has 2 cells"),
        ('columns = ["id", "y"]', "y,id\n1,0\n", "header that differs"),
        ('columns = ["id", "z"]', "d1,1\n", "do not include 'y'"),
    ],
)
def test_columns_that_do_not_fit_are_an_error(options, content, message):
    with pytest.raises(SidecarError, match=message):
        read_saved(outcomes(options, **COLUMNS), Path("a.csv"), content, "mine")


def test_replay_and_check_say_what_gave_nothing():
    written("sidecar.toml", content=SCORED)
    written("in/good.jsonl", "in/_late.jsonl", content=PAYMENT)
    written("in/test.jsonl", content=PAYMENT.replace("prod", "test") * 2)
    written("in/empty.jsonl", content="\n")
    replayed, checked = (run(f"{command} --input scored in").output for command in ("replay --out ledger", "check"))
    assert "Input scored left out 2 of 3 messages: 2 by filters." in replayed
    assert "everything was left out of in/test.jsonl" in replayed and "no records in in/empty.jsonl" in replayed
    assert "left out all of its 2 messages" in checked and "in/empty.jsonl holds no records" in checked
    assert "in/_late.jsonl is not read" in replayed and "in/_late.jsonl is not read" in checked
    assert "left out all of its 2 messages" in run("replay --out ledger --input scored in/test.jsonl").output
    result = run("check --json --input scored in/test.jsonl")
    assert result.stdout == "" and "left out all" in result.stderr
