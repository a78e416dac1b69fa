"""What a mapping does not find never changes what its record means, unless the settings say that it may."""

import math

import pytest

from sidecar.errors import SidecarError
from sidecar.intake.reader import Reader
from tests.intake.reading import ORIGIN, read, records, refusal
from tests.intake.routes import typed_routes
from tests.intake.test_inputs import mapped, outcomes

NOTHING = [None, "", " ", "None", "null", "NULL", "NaN", "undefined"]
CASE = '{ body = "request" }'


def joined(options="", between=""):
    return f'{{ join = [{{ body = "request" }}, {between}{{ body = "sku" }}]{options} }}'


@pytest.mark.parametrize("options", ["", ", optional = true", ', default = "x"'])
def test_half_an_id_gives_its_case_a_gap_and_no_value(send, options):
    settings = outcomes(decision_id=joined(options), case_id=CASE)
    for sku in NOTHING:
        found = refusal(send(settings, {"request": "r", "sku": sku}))
        assert "nothing at body 'sku'" in found.detail
        assert (found.record_type, found.decision_id, found.case_id) == ("outcome", None, "r")
    assert send(settings, {"request": "r", "sku": 0})[0].decision_id == "r:0"


@pytest.mark.parametrize("field", ["case_id", "event_id", "corrects"])
def test_any_joined_field_has_all_its_parts_or_none(send, field):
    settings = outcomes(**{field: joined(between='"item", ')})
    assert field in refusal(send(settings, {"sku": "a"})).detail
    assert field not in records(send(settings, {}))[0]


def test_first_does_not_pass_over_half_an_id(send):
    settings = outcomes(decision_id=f"{{ first = [{joined()}, {CASE}] }}")
    assert "some of its parts" in refusal(send(settings, {"request": "r"})).detail


def test_an_outcome_falls_back_to_its_case_only_if_that_is_meant(send):
    strict, meant = (
        outcomes(decision_id=f'{{ body = "id"{more} }}', case_id=CASE) for more in ("", ", optional = true")
    )
    for name in NOTHING:
        found = refusal(send(strict, {"id": name, "request": "r"}))
        assert "whole case" in found.detail and found.case_id == "r"
        [record] = records(send(meant, {"id": name, "request": "r"}))
        assert (record.get("decision_id"), record["case_id"]) == (None, "r")
    assert read(meant, found.raw)[0].record.case_id == "r"


def test_an_update_needs_its_name_and_a_sample_its_probability(send):
    update = outcomes(event_id='{ body = "row" }', sequence='{ body = "lsn" }')
    assert "added to the one" in refusal(send(update, {"lsn": 2})).detail
    assert records(send(update, {"row": 1}))[0]["event_id"] == "1"
    assert "not be weighted" in refusal(send(outcomes(sample_probability='{ body = "p" }'), {})).detail


def test_a_word_for_missing_is_not_a_case_that_all_share(send):
    for word in NOTHING:
        assert "case_id" not in records(send(outcomes(case_id=CASE), {"request": word}))[0]
    assert records(send(outcomes(case_id='{ body = "c", as = "text" }'), {"c": "None"}))[0]["case_id"] == "None"


@pytest.mark.parametrize("source", ['{ key = "@" }', '{ header = "x-case" }'])
def test_nor_is_it_in_a_key_or_a_header(source):
    assert mapped(outcomes(case_id=source), {}, key=b"null", headers={"x-case": b"None"})[0].record.case_id is None


@typed_routes
def test_outside_a_table_na_may_be_a_place(send):
    assert send(outcomes(decision_id=joined()), {"request": "NA", "sku": "a"})[0].decision_id == "NA:a"


def test_nan_is_missing_and_never_a_negative():
    def decoded(body, **fields):
        return Reader(outcomes(**fields), ["mine"]).read_decoded({"id": 1} | body, "document", ORIGIN)

    assert "some of its parts" in refusal(decoded({"request": 1, "sku": math.nan}, decision_id=joined())).detail
    assert decoded({"x": math.nan}, where='{ body = "x" }') == []
    for more in ("default = 0", "values = { 1 = 1 }, otherwise = 0"):
        assert "finite" in refusal(decoded({"x": math.nan}, value=f'{{ body = "x", {more} }}')).detail


@pytest.mark.parametrize("expression", ["x == 'won'", "x != 'lost'", "!(x > `5`)", "x == 'won' || id == 'no'"])
def test_a_comparison_with_nothing_is_no_value(send, expression):
    for x in (None, ""):
        assert "lacks" in refusal(send(outcomes(value=f'{{ body = "{expression}" }}'), {"x": x})).detail
    assert records(send(outcomes(value=f'{{ body = "{expression}", default = 0 }}'), {"x": None}))[0]["value"] == 0


def test_a_value_may_ask_whether_a_field_is_there(send):
    settings = outcomes(value='{ body = "refund != null" }')
    assert [records(send(settings, {"refund": one}))[0]["value"] for one in (None, "r1")] == [0, 1]


def test_a_renamed_field_deletes_nothing(send):
    settings = outcomes(deleted="{ body = \"status != 'open'\" }", event_id='{ body = "id" }', sequence="1")
    assert "Correct deleted" in refusal(send(settings, {"status": None, "state": "open"})).detail
    assert send(settings, {"status": "void"})[0].record.value is None


@pytest.mark.parametrize(
    ("source", "first", "second", "name"),
    [
        (joined(), ("a:b", "c"), ("a", "b:c"), "a:b:c"),
        (joined(', separator = "__"'), ("a_", "b"), ("a", "_b"), "a___b"),
        (joined(', separator = ""', '"-", '), ("a-b", "c"), ("a", "b-c"), "a-b-c"),
    ],
)
def test_different_parts_never_give_the_same_id(send, source, first, second, name):
    first, second = ({"request": request, "sku": sku} for request, sku in (first, second))
    assert "another separator" in refusal(send(outcomes(decision_id=source), first)).detail
    assert send(outcomes(decision_id=source), second)[0].decision_id == name
    assert send(outcomes(decision_id=source[:-1] + ", unambiguous = true }"), first)[0].decision_id == name


def test_an_id_needs_something_between_its_parts_and_a_time_does_not():
    with pytest.raises(SidecarError, match="nothing between its parts"):
        outcomes(decision_id=joined(', separator = ""'))
    settings = outcomes(event_time=joined(', separator = ""'))
    assert mapped(settings, {"request": "2026-03-01", "sku": "T09:30:00Z"})[0].record.event_time.hour == 9


@pytest.mark.parametrize("source", [joined(), '{ body = "sku", as = "lower" }'])
def test_a_rounded_number_is_no_part_of_an_id(send, source):
    assert (
        "rounded" in refusal(send(outcomes(decision_id=source), {"request": "r", "sku": 1.2345678901234568e17})).detail
    )


def test_lower_changes_the_letter_case_and_nothing_else(send):
    settings = outcomes(decision_id='{ column = "id", as = "lower" }', case_id=joined(', as = "lower"'))
    [record] = records(send(settings, {"id": "9B1D-EB4D", "request": "R", "sku": 7.0}))
    assert (record["decision_id"], record["case_id"]) == ("9b1d-eb4d", "r:7")
    assert send(settings, {"id": 7.0})[0].decision_id == "7"
    assert "whole case" in refusal(send(settings, {"id": "None", "request": "R", "sku": 1})).detail


@typed_routes
def test_a_column_is_not_confused_with_a_field_of_nearly_its_name(send):
    assert send(outcomes(decision_id='{ column = "id" }'), {"_id": "other"})[0].decision_id == "d1"
    assert "spell it" in refusal(send(outcomes(decision_id='{ column = "ID" }'), {"_id": "other"})).detail
