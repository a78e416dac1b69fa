"""A filter, and a comparison anywhere in a mapping, means the same by every route."""

from datetime import date
from decimal import Decimal

import pytest
from hypothesis import example, given

from sidecar.intake.reader import Reader
from sidecar.rules.messages import Refusal
from tests.intake.reading import ORIGIN, read, read_saved, records, refusal
from tests.intake.test_fuzz import altered
from tests.intake.test_inputs import mapped, outcomes

TRUE = [True, 1, 1.0, "true", "TRUE", "t", "Yes", "1"]
FALSE = [False, 0, 0.0, "false", "False", "f", "no", "N", "0", "0.00"]
EMPTY = [None, "", " "]


def where(expression):
    return f'{{ body = "{expression}" }}'


@pytest.mark.parametrize(
    ("condition", "kept", "left_out"),
    [
        ('{ column = "x" }', [*TRUE, 2, "word", "007"], [*FALSE, *EMPTY, "NA", "NULL", "None", "nan", "NaT", "[]"]),
        (where("!x"), [*FALSE, *EMPTY], TRUE),
        (where("x && id"), TRUE, FALSE),
        (where("nothing || x"), TRUE, FALSE),
        (where("x == `true`"), TRUE, [*FALSE, *EMPTY, 2, "word"]),
        (where("x != true"), [False, "f", None], [True, "t"]),
        ('{ body = "x", one_of = [false] }', FALSE, [*TRUE, *EMPTY]),
        ('{ body = "x", none_of = ["true"] }', [False, "f", None], [True, "t", "TRUE"]),
        (where("x == `7`"), [7, 7.0, "7", "7.00"], ["007", 70, "seven", None]),
        (where("x == '7'"), [7, 7.0, "7"], ["07", 8]),
        (where("x == '007'"), ["007"], ["7", 7, "07"]),
        ('{ column = "x", one_of = ["007", 2.5] }', ["007", 2.5, "2.50"], [7, "7", "07"]),
        ('{ column = "x", one_of = ["1.1"] }', ["1.1", 1.1], ["1.10"]),
        ('{ column = "x", one_of = [12345678901234567891] }', ["12345678901234567891"], ["12345678901234567890"]),
        ('{ column = "x", none_of = [""] }', [0, False, "NO"], EMPTY),
        (where("x != null"), [0, "a"], EMPTY),
        (where("x > `100`"), [101, "1000", 100.5, "0200", "1e3"], [100, 99, "20", -500, None, "", "NA"]),
        (where("x > limit"), [10, 100], [9, 1]),
        (where("x >= '2026-03-01'"), ["2026-03-02"], ["2026-02-28", None]),
        (where("contains(`[1, 2]`, x)"), [1, 2.0, "2"], [3, "02", None]),
        (where("x >= '2026-03-04T09:00:00'"), ["2026-03-04 10:00:00", "2026-03-05"], ["2026-03-04 08:00:00+00:00"]),
        (where("x < '2026-03-04T09:00:00Z'"), ["2026-03-04 09:30:00.5 +0100"], ["2026-03-04T08:30:00-01:00"]),
        (where("x == '2026-03-04T09:00:00Z'"), ["2026-03-04 10:00:00+01:00"], ["2026-03-04 09:00:01Z"]),
        (where("x.a == `1`"), ['{"a": 1}'], ['{"a": 2}', "{}", "text"]),
        (where("x.a"), ['{"a": true}'], ['{"a": "f"}', "[]"]),
        (where("x[0] == `1` && x[?@ > `1`]"), ["[1, 2]"], ["[1]", "[2, 2]"]),
        (where("contains(x, 'fraud')"), ['["fraud"]', "likely fraud"], ['["not_fraud"]']),
        (where("abs(x) > `5`"), [-6, 6.5], [4]),
        (where("(x || 'other') == 'NO'"), ["NO"], ["SE", None]),
    ],
)
def test_what_a_filter_keeps(send, condition, kept, left_out):
    settings = outcomes(f"where = {condition}")
    passed = [x for x in (*kept, *left_out) if records(send(settings, {"x": x, "limit": 9, "nothing": None}))]
    assert repr(passed) == repr(kept)


@pytest.mark.parametrize("text", ["$150", "lots", "1,500"])
def test_text_that_cannot_be_ordered_is_refused_and_not_left_out(send, text):
    found = refusal(send(outcomes(where=where("x > `100`")), {"x": text}))
    assert "Correct where" in found.detail and found.decision_id == "d1"


def test_a_list_in_a_cell_is_not_searched_as_text(tmp_path):
    settings = outcomes(value=where("contains(x, 'fraud')"))
    assert "not JSON" in refusal(read_saved(settings, tmp_path / "a.csv", "id,x\n1,['not_fraud']\n", "mine")).detail


@pytest.mark.parametrize("word", ["NaT", "Null", "(null)", "[NULL]", "\\\\N"])
def test_an_exports_word_for_null_is_not_some_other_value(send, word):
    settings = outcomes(value='{ body = "x", values = { won = 1 }, otherwise = 0 }')
    assert "Correct value" in refusal(send(settings, {"x": word})).detail


def test_a_filter_follows_the_inputs_decimal_mark(tmp_path):
    settings = outcomes('decimal = ","', where=where("x > `100`"))
    items = read_saved(settings, tmp_path / "a.csv", "id;x\na;1.500\nb;1,500\n", "mine")
    assert [item.decision_id for item in items] == ["a"]


@pytest.mark.parametrize(
    ("expression", "value"), [("x > `1`", Decimal("1.5")), ("x == '2026-03-01'", date(2026, 3, 1))]
)
def test_the_types_of_avro_are_compared_as_json_has_them(expression, value):
    reader = Reader(outcomes(where=where(expression)), ["mine"])
    assert records(reader.read_decoded({"id": 1, "x": value}, "document", ORIGIN))


def test_a_filter_within_an_expression_is_one_too():
    settings = outcomes(each='{ body = "rows[?clicked]" }', decision_id='{ row = "id" }')
    rows = [{"id": at, "clicked": clicked} for at, clicked in enumerate(["false", 0, "t", None])]
    assert [item.decision_id for item in mapped(settings, {"rows": rows})] == ["2"]


@pytest.mark.parametrize(
    ("source", "ones", "zeros"),
    [
        (where("x > `100`"), [1000], [20]),
        (where("x == `1`"), [1, 1.0], [0, 2]),
        (where("x || yes"), [True, False], []),
        (where("x && yes"), [True], [False]),
        ('{ body = "x", values = { true = 1 }, otherwise = 0 }', TRUE, FALSE),
    ],
)
def test_a_value_that_is_worked_out(send, source, ones, zeros):
    settings = outcomes(value=source)
    values = [records(send(settings, {"x": x, "yes": True}))[0]["value"] for x in (*ones, *zeros)]
    assert values == [1] * len(ones) + [0] * len(zeros)


def test_a_comparison_with_the_lost_part_of_a_message_does_not_leave_it_out():
    settings = outcomes(where=where("kind == 'click'"))
    assert refusal(read(settings, b'{"id": "d1", "ki', ["mine"])).decision_id == "d1"
    assert refusal(read(settings, b'{"id": "d1", "kind": "view", "a', ["mine"]), "undecodable").decision_id is None


EVERYTHING = outcomes(
    "time_is_local = true\ntimezone = 'Europe/Paris'",
    each='[{ body = "shops" }, { row = "lines", default = [] }]',
    where='[{ row = "abs(n) > `1` || contains(`[1]`, n) || !n" }, { parent = "name", none_of = [7, true, "x"] }]',
    decision_id='{ join = [{ parent = "name" }, { row = "n" }], as = "lower" }',
    event_time='{ column = "AT" }',
    value='{ first = [{ row = "amount", as = "decimal", scale = 2 }, { row = "n == name", values = { true = 1 } }] }',
)
WHOLE = {"at": 1772357400, "shops": [{"name": "a", "lines": [{"n": 2, "amount": {"scale": 1, "value": "BOI="}}]}]}


@given(altered(WHOLE))
@example(WHOLE)
def test_any_values_give_records_or_refusals(message):
    items = mapped(EVERYTHING, message)
    assert all(isinstance(item, Refusal) or isinstance(item.record.value, (int, float)) for item in items)
    assert message != WHOLE or records(items)[0]["value"] == 125
