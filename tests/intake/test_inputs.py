import json

import pytest

from sidecar.intake.reader import Reader
from sidecar.settings import parse_settings
from tests.intake.reading import (
    DECISION,
    NOW,
    ORIGIN,
    ROOT,
    TIME,
    read,
    read_saved,
    records,
    refusal,
    settings_with,
)
from tests.manual import blocks

SCORED, DISPUTES, SLATES = map(parse_settings, blocks("docs/how-to/inputs.md", "toml"))
PAYMENT, CHANGE, SLATE = map(json.loads, blocks("docs/how-to/inputs.md", "json"))


def outcomes(options="", top="", **fields):
    usual = {"decision_id": '{ body = "id" }', "event_time": f'"{TIME}"', "value": "1", "target": '"needed"'}
    lines = "\n".join(f"{name} = {source}" for name, source in (usual | fields).items())
    constants = 'type = "outcome"\npath = "support"\nsource = "helpdesk"'
    return settings_with(f"{top}\n[inputs.mine]\n{options}\n[[inputs.mine.records]]\n{constants}\n{lines}")


def mapped(settings, body, **more):
    return read(settings, {"id": "d1"} | body, ["mine"], **more)


def test_one_message_gives_a_score_and_its_decision():
    items = read(SCORED, PAYMENT, ["scored"])
    score, decision = records(items)
    assert (score["score"], score["attributes"], score["event_time"]) == (0.91, {"country": "PT"}, TIME)
    assert (decision["decision_id"], decision["selected"], decision["policy_version"]) == ("9041", "review", "2026-02")
    assert [(item.origin.offset, item.origin.item) for item in items] == [(7, 1), (7, 2)]
    assert SCORED.input_topics() == {"fraud.scored": ["scored"]}


def test_a_filter_leaves_a_message_out():
    assert read(SCORED, PAYMENT | {"env": "test"}, ["scored"]) == []


def test_a_slate_is_one_decision_for_each_slot():
    found = records(read(SLATES, SLATE, ["slates"]))
    assert [(one["decision_id"], one["position"], one["propensity"]) for one in found] == [
        ("r-5:a7", 1, 0.6),
        ("r-5:b2", 2, 0.3),
    ]
    assert read(SLATES, SLATE | {"slate": []}, ["slates"]) == []
    assert "no list there" in refusal(read(SLATES, SLATE | {"slate": None}, ["slates"])).detail


def test_a_row_is_updated_and_deleted():
    [updated], [deleted] = (read(DISPUTES, CHANGE | {"op": op}, ["disputes"]) for op in "ud")
    assert [(one.record.event_id, one.record.sequence, one.record.value) for one in (updated, deleted)] == [
        ("88", 5120, 12.5),
        ("88", 5120, None),
    ]


def test_half_an_id_is_no_id():
    good, bad = read(SLATES, SLATE | {"slate": [{"sku": "a"}, {"rank": 2}]}, ["slates"])
    assert good.decision_id == "r-5:a"
    assert "decision_id, from body 'request' and row 'sku'" in refusal([bad]).detail


def test_a_record_that_fails_does_not_take_the_others_with_it():
    score, failed = read(SCORED, PAYMENT | {"verdict": "X"}, ["scored"])
    assert score.record.score == 0.91
    assert "'X' is not in its values" in refusal([failed]).detail
    assert (failed.record_type, failed.path, failed.decision_id, failed.case_id) == (
        "decision",
        "payments",
        "9041",
        "c-77",
    )


def test_each_element_of_a_batch_is_a_message_and_is_quarantined_alone():
    good, bad = read(outcomes(), [{"id": 1}, {"other": 2}], ["mine"])
    assert good.decision_id == "1"
    assert json.loads(bad.raw)["value"] == {"other": 2}


@pytest.mark.parametrize(
    ("source", "body", "value"),
    [
        ('{ body = "a.b" }', {"a": {"b": False}}, 0),
        ('{ body = "a[?n == `2`].v | [0]" }', {"a": [{"n": 1, "v": 5}, {"n": 2, "v": 6}]}, 6),
        ('{ column = "Final Status" }', {"finalStatus": "won"}, "won"),
        ('{ body = "v" }', {"v": "1"}, "1"),
        ('{ body = "v", as = "number" }', {"v": "1"}, 1),
        ('{ body = "v", as = "boolean" }', {"v": "No"}, 0),
        ('{ body = "v", as = "text" }', {"v": 7}, "7"),
        ('{ body = "v", default = 0 }', {}, 0),
        ('{ body = "v", values = { true = "yes", 2 = "two" } }', {"v": True}, "yes"),
        ('{ body = "v", values = { true = "yes", 2 = "two" } }', {"v": 2.0}, "two"),
        ('{ body = "v", values = { won = 1 }, otherwise = 0 }', {"v": "lost"}, 0),
        ('{ first = [{ body = "a" }, { body = "b" }, 9] }', {"b": 0}, 0),
        ('{ join = [{ body = "a" }, "x"], separator = "/" }', {"a": 1}, "1/x"),
        ('{ header = "X-Value" }', {}, 0.5),
        ('{ key = "@" }', {}, "007"),
        ('{ meta = "source" }', {}, "topic"),
    ],
)
def test_where_a_value_can_come_from(source, body, value):
    settings = outcomes(value=source, target='"verdict"' if isinstance(value, str) else '"needed"')
    [record] = records(mapped(settings, body, key=b"007", headers={"x-VALUE": b"0.5"}))
    assert (record["value"], type(record["value"])) == (value, type(value))


def test_otherwise_does_not_turn_a_missing_value_into_a_negative():
    settings = outcomes(value='{ body = "v", values = { won = 1 }, otherwise = 0 }')
    assert "has nothing there" in refusal(mapped(settings, {})).detail


def test_an_expression_that_does_not_suit_the_data_is_invalid():
    assert "does not suit" in refusal(mapped(outcomes(value='{ body = "abs(v)" }'), {"v": "x"})).detail


@pytest.mark.parametrize(
    ("form", "source", "key"),
    [("text", "@", b"258"), ("integer", "@", (258).to_bytes(8)), ("json", "id", b'{"id":258}')],
)
def test_forms_of_key(form, source, key):
    settings = outcomes(f'key_format = "{form}"', decision_id=f'{{ key = "{source}" }}')
    assert mapped(settings, {}, key=key)[0].decision_id == "258"


def test_a_binary_key_is_not_taken_for_text():
    assert "key_format" in refusal(mapped(outcomes(decision_id='{ key = "@" }'), {}, key=(7).to_bytes(8))).detail


@pytest.mark.parametrize(
    ("options", "given", "time"),
    [
        ('time_unit = "ms"', 631_238_400_000, "1990-01-02T00:00:00Z"),
        ('time_unit = "d"', 20513, "2026-03-01T14:59:59.999999Z"),
        ('time_unit = "ns"', "1772357400000001999", "2026-03-01T09:30:00.000001Z"),
        ('time_format = "%d/%m/%Y %H:%M"\ntimezone = "Europe/Paris"', "01/03/2026 10:30", TIME),
        ('time_format = "%m/%d/%Y %I:%M %p %z"', "03/01/2026 04:30 AM -0500", TIME),
        ('time_format = "%Y%m%d"', 20260301, "2026-03-01T14:59:59.999999Z"),
        ("", "2026-03-01 18:30:00", TIME),
    ],
)
def test_units_formats_and_zones_of_time(options, given, time):
    settings = outcomes(options, 'timezone = "Asia/Tokyo"', event_time='{ body = "at" }')
    assert records(mapped(settings, {"at": given}))[0]["event_time"] == time
    assert "event_time" in refusal(mapped(settings, {"at": "soon"})).detail


def test_a_message_with_no_time_can_take_that_of_its_arrival():
    settings = outcomes('time_unit = "ms"', event_time='{ meta = "received" }')
    assert mapped(settings, {})[0].record.event_time == NOW


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ('{ body = "n", one_of = [1, 2] }', [1, 2]),
        ('{ body = "n", none_of = [1] }', [2, 3, None]),
        ('[{ body = "n > `1`" }, { body = "n < `3`" }]', [2]),
        ('{ header = "x-test", none_of = [true] }', []),
    ],
)
def test_filters(where, kept):
    settings = outcomes(f"where = {where}")
    assert [n for n in (1, 2, 3, None) if mapped(settings, {"n": n}, headers={"x-test": "TRUE"})] == kept


def test_a_filter_on_rows_keeps_their_numbers():
    identity = '{ join = [{ body = "id" }, { meta = "index" }] }'
    settings = outcomes(each='{ body = "rows" }', where='{ row = "seen" }', decision_id=identity)
    assert [item.decision_id for item in mapped(settings, {"rows": [{}, {"seen": True}]})] == ["d1:1"]


def test_an_input_with_no_records_reads_native_ones_in_its_own_time_format():
    settings = settings_with('[inputs.mine]\ntimezone = "Europe/Paris"\ntime_format = "%d/%m/%Y %H:%M"')
    assert records(read(settings, DECISION | {"event_time": "01/03/2026 10:30"}, ["mine"])) == [DECISION]


def test_a_quarantined_message_goes_through_its_corrected_input_from_a_native_topic_or_file(tmp_path):
    fields = {"decision_id": '{ key = "@" }', "event_time": '{ meta = "received" }', "case_id": '{ header = "x-case" }'}
    headers = {"x-case": b"c1", "x-api-key": b"hunter2"}
    raw = refusal(mapped(outcomes(value='{ body = "vlue" }', **fields), {"value": 3}, key=b"d9", headers=headers)).raw
    assert b"hunter2" not in raw
    corrected = outcomes(value='{ body = "value" }', **fields)
    for items in (Reader(corrected).read(raw, ORIGIN, NOW.replace(day=9)), read_saved(corrected, tmp_path / "f", raw)):
        [record] = records(items)
        assert (record["decision_id"], record["case_id"], record["value"]) == ("d9", "c1", 3)
        assert record["event_time"] == "2026-05-04T12:00:00Z"


def test_messages_quarantined_by_the_first_release_can_still_be_sent_again():
    first, *others = (ROOT / "tests/intake/format_1.jsonl").read_bytes().splitlines()
    for raw in (first, *others):
        assert records(read(outcomes(value='{ column = "value" }'), raw))[0]["value"] == 3
    assert "upgrade" in refusal(read(outcomes(), first.replace(b'"format":1', b'"format":2'))).detail
    assert "no longer have" in refusal(read(settings_with(), first)).detail


def test_entries_do_not_repeat_a_large_message_without_end():
    items = read(SLATES, SLATE | {"slate": [{}] * 5000, "padding": "x" * 300_000}, ["slates"])
    assert len(items) == 4
    assert "Another 4996" in items[-1].detail


def test_privacy_applies_to_mapped_records_unless_the_caller_sees_to_it():
    settings = outcomes(top=f'privacy = {{ pseudonymise = ["case_id"], key = "{"k" * 32}" }}', case_id='{ body = "c" }')
    [hidden] = mapped(settings, {"c": "ann"})
    assert hidden.record.case_id.startswith("pn1_") and b"ann" not in hidden.raw
    assert refusal(mapped(settings, {"c": "ann", "id": []})).raw == b""
    assert Reader(settings, ["mine"], private=False).read(b'{"id":1,"c":"ann"}', ORIGIN, NOW)[0].record.case_id == "ann"


@pytest.mark.parametrize("conversion", ['as = "number"', 'as = "boolean"', 'as = "json"', "values = { bob = 1 }"])
def test_a_refusal_never_quotes_a_case_id(conversion):
    refused = refusal(mapped(outcomes(case_id=f'{{ body = "c", {conversion} }}'), {"c": "annabel"}))
    assert "Correct case_id" in refused.detail and "annabel" not in refused.detail


@pytest.mark.parametrize("source", ['{ body = "id" }', '{ column = "ID" }'])
def test_a_field_that_is_named_as_untyped_is_read_as_a_cell_also_on_a_redrive(source):
    wrong, right = (outcomes(decision_id=source, value=f'{{ body = "{name}" }}') for name in "xv")
    raw = refusal(Reader(wrong, ["mine"]).read_decoded({"id": "7.0", "v": 1}, "document", ORIGIN, ["id"])).raw
    assert read(right, raw)[0].decision_id == "7"
    assert mapped(right, {"id": "7.0", "v": 1})[0].decision_id == "7.0"
