"""However an outcome is refused, the refusal says which label it was for."""

import gzip
import json
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.intake.forwarded import wrap
from sidecar.parsing.partial_json import parse_partial_json
from sidecar.rules import limits
from sidecar.runtime.replay.run import replay
from sidecar.settings import parse_settings
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    TIME,
    container,
    read,
    read_saved,
    record_schema,
    refusal,
    settings_with,
    shipped,
    single_object,
)
from tests.intake.test_inputs import mapped, outcomes

SETTINGS = settings_with()
FEED = outcomes(value='{ body = "y" }', event_time='{ body = "at" }')
NAMED = ("outcome", "support", "d1", None, "needed", "helpdesk")
LONG = "x" * (limits.RECORD_BYTES + 1)
FAULTS = {
    "long": (f'"{LONG * 2}"', "too_large"),
    "many values": ("[" + "0," * 1_100_000 + "0]", "too_large"),
    "deep": ('[{"a":' * 50_000 + '"]}"' + "}]" * 50_000, "too_large"),
    "word": ("nan", "invalid"),
    "inner word": ('{"decision_id": -inf}', "invalid"),
    "Python": ("True", "invalid"),
    "nothing": ("", "invalid"),
}
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


def names(item):
    return item.record_type, item.path, item.decision_id, item.case_id, item.target, item.source


def behind(fault, record):
    """The damage comes before every name."""
    return b'{"note": %b, %b' % (fault.encode(), json.dumps(record).encode()[1:])


@pytest.mark.parametrize("fault", FAULTS)
def test_a_native_record(tmp_path, fault):
    text, reason = FAULTS[fault]
    data = behind(text, OUTCOME)
    [in_a_file] = read_saved(SETTINGS, tmp_path / "a.jsonl", data + b"\n")
    assert in_a_file.recorded == datetime.fromisoformat(TIME)
    for items in (read(SETTINGS, data), read(SETTINGS, gzip.compress(data)), [in_a_file]):
        assert names(found := refusal(items, reason)) == NAMED
        assert names(refusal(read(SETTINGS, wrap(found)), reason)) == NAMED


@pytest.mark.parametrize("fault", [name for name in FAULTS if name != "long"])
def test_a_mapped_message(fault):
    text, reason = FAULTS[fault]
    assert names(refusal(read(FEED, behind(text, {"id": "d1", "at": TIME, "y": 1}), ["mine"]), reason)) == NAMED


@pytest.mark.parametrize(
    "data",
    [
        json.dumps(OUTCOME).replace('"value": 1', '"value": 1e999').encode(),
        json.dumps(OUTCOME).encode()[:-2],
        json.dumps(OUTCOME | {"value": "?"}).encode().replace(b"?", b"\xe9"),
        json.dumps(OUTCOME | {"type": "Outcome"}).encode(),
        json.dumps(OUTCOME | {"type": None}).encode(),
        json.dumps([OUTCOME]).encode(),
    ],
    ids=["out of range", "cut short", "latin-1", "capital", "no type", "array"],
)
def test_other_faults_of_a_native_record(data):
    assert [names(item) for item in read(SETTINGS, data)] == [NAMED]


@pytest.mark.parametrize("between", ["", "\r", ","])
def test_records_that_share_a_line_are_each_named(between):
    data = between.join(json.dumps(OUTCOME | {"decision_id": name}) for name in "ab").encode()
    assert [(item.decision_id, item.reason) for item in read(SETTINGS, data)] == [(name, "invalid") for name in "ab"]


def test_an_id_is_read_as_it_would_have_been_and_never_in_part():
    assert refusal(read(SETTINGS, OUTCOME | {"decision_id": 7.0, "value": []})).decision_id == "7"
    assert refusal(read(SETTINGS, b'{"type": "outcome", "decision_id": 12'), "undecodable").decision_id is None


def test_a_case_given_as_a_float_gets_the_pseudonym_of_its_integer():
    settings = settings_with(f'privacy = {{ pseudonymise = ["case_id"], key = "{"k" * 32}" }}')
    found = refusal(read(settings, OUTCOME | {"case_id": 7.0, "value": []}))
    [good] = read(settings, OUTCOME | {"case_id": "7"})
    assert found.case_id == json.loads(found.raw)["case_id"] == good.record.case_id


def test_avro_that_is_too_large_or_cut_short(tmp_path):
    document = OUTCOME | {"event_time": datetime.fromisoformat(TIME)}
    assert names(refusal(read(SETTINGS, single_object(shipped("outcome"), document)[:-2]), "invalid")) == NAMED
    schema = record_schema(note="string", **dict.fromkeys(OUTCOME, "string"))
    (tmp_path / "mine.avsc").write_text(json.dumps(schema))
    settings = settings_with('[inputs.mine]\nschema_files = ["mine.avsc"]', tmp_path / "sidecar.toml")
    message = single_object(schema, OUTCOME | {"note": LONG, "value": "1"})
    assert names(refusal(read(settings, message, ["mine"]), "too_large")) == NAMED
    note_last = record_schema(**dict.fromkeys([*OUTCOME, "note"], "string"))
    for items in (
        read(SETTINGS, single_object(shipped("outcome"), document | {"value": LONG})),
        read_saved(SETTINGS, tmp_path / "a.avro", container(note_last, [OUTCOME | {"note": LONG, "value": "1"}])),
    ):
        assert names(found := refusal(items, "too_large")) == NAMED
        assert b"xx" not in found.raw


def test_an_envelope_of_the_first_release_is_still_read():
    old = b'{"type":"refused","format":1,"reason":"invalid","detail":"Why.","record":"e30=",'
    old += b'"record_type":"outcome","path":"support","decision_id":"d1","case_id":null}'
    found = refusal(read(SETTINGS, old))
    assert (names(found), found.raw, found.detail) == ((*NAMED[:4], None, None), b"{}", "Why.")


def test_garbage_still_names_the_constants_of_its_input():
    assert names(refusal(read(FEED, b"\xff", ["mine"]), "undecodable")) == (*NAMED[:2], None, *NAMED[3:])
    keyed = outcomes(decision_id='{ key = "@" }')
    assert names(refusal(read(keyed, None, ["mine"], key=b"d1"), "invalid")) == NAMED


def test_a_batch_that_is_refused_whole_names_each_of_its_outcomes_but_those_filtered_out():
    settings = outcomes('where = { body = "env", one_of = ["prod"] }')
    batch = b'[{"id": 1, "env": "prod"}, {"id": 2, "env": "test", "y": NaN}, {"id": 3, "en'
    assert [item.decision_id for item in read(settings, batch, ["mine"])] == ["1", "3"]


@pytest.mark.parametrize(("count", "reason"), [(10_001, "too_large"), (3000, "invalid")])
def test_every_row_of_a_large_message_is_named_but_the_message_is_not_repeated_without_end(count, reason):
    settings = outcomes(each='{ body = "rows" }', decision_id='{ row = "@" }', value='{ body = "y" }')
    items = mapped(settings, {"rows": list(range(count))})
    assert [(item.decision_id, item.reason) for item in items] == [(str(n), reason) for n in range(count)]
    assert items[0].raw and sum(len(item.raw) for item in items) < 2 * limits.RECORD_BYTES


def test_a_filter_that_fails_names_its_own_row_and_the_rest_go_on():
    settings = outcomes(each='{ body = "rows" }', decision_id='{ row = "id" }', where='{ row = "abs(n)" }')
    bad, good = mapped(settings, {"rows": [{"id": "d1", "n": "x"}, {"id": "d2", "n": 1}]})
    assert (names(bad), good.decision_id, good.record.value) == (NAMED, "d2", 1)
    assert names(refusal(mapped(outcomes('where = { body = "abs(n)" }'), {"n": "x"}))) == NAMED


@pytest.mark.parametrize(
    "note",
    [b"a,b", b'"open', b'"a"b"', b"caf\xe9", LONG.encode() * 2],
    ids=["comma", "quote", "quotes", "latin-1", "long"],
)
@pytest.mark.parametrize("at", [0, 2, 3, 7])
def test_a_bad_row_wherever_its_fault_is(tmp_path, note, at):
    header, cells = [name.encode() for name in OUTCOME], [str(cell).encode() for cell in OUTCOME.values()]
    header.insert(at, b"note")
    cells.insert(at, note)
    found = read_saved(SETTINGS, tmp_path / "a.csv", b",".join(header) + b"\n" + b",".join(cells) + b"\n")
    assert NAMED in [names(item) for item in found] and len(found) <= 2


@pytest.mark.parametrize("row", [f"d1,{TIME}", f"d1,{TIME},1,5", f'd1,{TIME},"1'])
def test_a_bad_row_of_a_mapped_file(tmp_path, row):
    found = read_saved(FEED, tmp_path / "a.csv", f"id,at,y\n{row}\n", "mine")
    assert [names(item) for item in found] == [NAMED]


@pytest.mark.parametrize(
    "line",
    [
        json.dumps(OUTCOME | {"value": float("nan")}).encode(),
        behind(f'"{LONG}"', OUTCOME),
        json.dumps(OUTCOME | {"event_time": "2962-03-01T00:00:00Z"}).encode(),
    ],
    ids=["NaN", "long", "future"],
)
def test_silence_is_not_read_in_place_of_a_refused_outcome(tmp_path, line):
    source = '{ kind = "exposed", silence = 0, silence_means = "the desk reports every case" }'
    settings = parse_settings(
        f'[paths.support]\nrequires = []\ntargets.needed = {{ window = "1d", sources.helpdesk = {source} }}'
    )
    beat = {
        "type": "heartbeat",
        "path": "support",
        "source": "helpdesk",
        "since": TIME,
        "event_time": "2026-03-05T00:00:00Z",
    }
    (tmp_path / "feed.jsonl").write_bytes(line)
    (tmp_path / "rest.jsonl").write_text("\n".join(map(json.dumps, [DECISION, DECISION | {"decision_id": "d2"}, beat])))
    replay(settings, [(tmp_path / name, None) for name in ("feed.jsonl", "rest.jsonl")], tmp_path / "out")
    labels = map(json.loads, (tmp_path / "out/labels.jsonl").read_text().splitlines())
    last = {label["decision_id"]: (label["value"], label["gaps"]) for label in labels}
    assert last == {"d1": (None, ["unusable_record"]), "d2": (0, [])}


@pytest.mark.slow
@given(st.lists(JSON) | st.dictionaries(st.text(), JSON), st.sampled_from([None, 1]))
def test_partial_parsing_reads_all_of_valid_json(document, indent):
    assert parse_partial_json(json.dumps(document, indent=indent).encode()) == document
