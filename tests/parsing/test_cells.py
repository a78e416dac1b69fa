"""Ids, values and deletions, as tables and mappings give them."""

import json
import math
from datetime import datetime

import pytest

from sidecar.errors import SidecarError
from sidecar.rules.messages import Refusal
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    TIME,
    read,
    read_saved,
    records,
    refusal,
    settings_with,
    shipped,
    single_object,
)
from tests.intake.test_files import outcome_with
from tests.intake.test_inputs import mapped, outcomes

SETTINGS = settings_with()
MISSING = ["", "NA", "N/A", "<NA>", "None", "NULL", "NaN"]
UPDATE = {"event_id": "e", "sequence": 2}
COLUMNS = {"decision_id": '{ column = "id" }', "value": '{ column = "y" }'}


def row_with(tmp_path, text, options="", **fields):
    return read_saved(outcomes(options, **COLUMNS | fields), tmp_path / "a.csv", text, "mine")


def test_a_whole_float_is_its_integer_in_ids_actions_and_attributes():
    given = {"decision_id": 7.0, "case_id": 1e3, "selected": 2.0, "candidates": [2.0, 2.5], "attributes": {"a": 1.0}}
    wanted = {"decision_id": "7", "case_id": "1000", "selected": "2", "candidates": ["2", 2.5], "attributes": {"a": 1}}
    [found] = records(read(SETTINGS, DECISION | given))
    assert json.dumps(found, sort_keys=True) == json.dumps(DECISION | wanted, sort_keys=True)
    assert records(read(SETTINGS, DECISION | {"decision_id": "7.0"}))[0]["decision_id"] == "7.0"
    assert "rounded" in refusal(read(SETTINGS, DECISION | {"decision_id": float(2**53)})).detail


@pytest.mark.parametrize(
    ("cell", "options", "name"),
    [
        *[("7.0", "", "7"), ("7.00", "", "7"), ("7,0", "", "7"), ("9007199254740991.0", "", "9007199254740991")],
        *[(cell, "", cell) for cell in ("07.0", "7.10", "7.000", "na", "9007199254740993")],
        *[("1.234567E7", "", "12345670"), ("12E7", "", "12E7")],
        *[("7.000", 'decimal = "."', "7"), ("7.000", 'decimal = ","', "7.000")],
    ],
)
def test_an_id_in_a_cell(tmp_path, cell, options, name):
    assert outcome_with(tmp_path, options, decision_id=cell)[0].decision_id == name
    assert row_with(tmp_path, f"id;y\n{cell};1\n", options)[0].decision_id == name


def test_an_action_in_a_cell_loses_its_zero_and_a_version_keeps_it(tmp_path):
    [record] = records(outcome_with(tmp_path, type="decision", selected="2.0", policy_id="3.0", policy_version="1.0"))
    assert (record["selected"], record["policy_id"], record["policy_version"]) == ("2", "3", "1.0")
    assert records(outcome_with(tmp_path, type="decision", selected="None"))[0]["selected"] == "None"


@pytest.mark.parametrize("word", [*MISSING, "NaT", "\\\\N"])
def test_a_word_for_missing_is_an_absent_id(tmp_path, word):
    [record] = records(outcome_with(tmp_path, case_id=word, event_id=word, corrects=word, sequence=word))
    assert record.keys().isdisjoint(["case_id", "event_id", "corrects", "sequence"])
    first = '{ first = [{ column = "old" }, { column = "id" }] }'
    assert row_with(tmp_path, f"old,id,y\n{word},7.0,1\n", decision_id=first)[0].decision_id == "7"


def test_the_parts_of_an_id_are_cells_too_unless_they_are_mapped_as_text(tmp_path):
    joined, text = '{ join = [{ column = "id" }, { body = "n" }] }', '{ column = "c", as = "text" }'
    [arrival] = row_with(tmp_path, "id,n,c,y\n7.0,2.0,NA,1\n", decision_id=joined, case_id=text)
    assert (arrival.decision_id, arrival.record.case_id) == ("7:2", "NA")


@pytest.mark.parametrize("cell", ["3", "007", "true", "1,234", "2.5", "$5"])
def test_a_cell_of_a_category_stays_text(tmp_path, cell):
    assert outcome_with(tmp_path, target="verdict", value=cell)[0].record.value == cell
    text = f"id;y;t\nd1;{cell};verdict\n"
    assert row_with(tmp_path, text, 'decimal = ","', target='{ column = "t" }')[0].record.value == cell


@pytest.mark.parametrize("cell", ["3.0", "3.00", "1.2345678E7", "1.23457E+11"])
def test_a_whole_number_that_was_written_as_a_float_starts_no_class_of_its_own(tmp_path, cell):
    def row(**fields):
        return row_with(tmp_path, f"id,y\nd1,{cell}\n", target='"verdict"', **fields)

    for found in (outcome_with(tmp_path, target="verdict", value=cell), row()):
        assert "list the target's classes" in refusal(found).detail and refusal(found).decision_id
    assert row(value='{ column = "y", as = "text" }')[0].record.value == cell


@pytest.mark.parametrize("how", ['body = "y", as = "text"', 'body = "y", as = "lower"', 'join = ["q", { body = "y" }]'])
def test_a_float_or_a_boolean_has_no_text_that_could_be_its_class(how):
    settings = outcomes(target='"verdict"', value=f"{{ first = [{{ {how} }}] }}")
    for value in (3.0, 3.5, True):
        assert "list the target's classes" in refusal(mapped(settings, {"y": value})).detail
    assert mapped(settings, {"y": 3})[0].record.value == mapped(settings, {"y": "3"})[0].record.value


def test_a_part_of_a_class_is_not_taken_from_a_float_in_a_cell(tmp_path):
    joined = '{ join = [{ column = "y" }, { column = "z" }], separator = "/" }'
    first, second = row_with(tmp_path, "id,y,z\nd1,3.0,a\nd2,3,a\n", target='"verdict"', value=joined)
    assert "list the target's classes" in first.detail and second.record.value == "3/a"


@pytest.mark.parametrize(("target", "more"), [("grade", 'as = "lower"'), ("verdict", 'values = { 3 = "3" }')])
def test_a_class_that_is_named_is_the_same_from_every_format(tmp_path, target, more):
    fields = {"target": f'{{ column = "t", default = "{target}" }}', "value": f'{{ column = "y", {more} }}'}
    found = row_with(tmp_path, "id,y\nd1,3\nd2,3.0\n", **fields)
    found += [mapped(outcomes(**fields), {"y": value})[0] for value in (3, 3.0, "3")]
    assert [one.record.value for one in found] == ["3"] * 5


@pytest.mark.parametrize("word", ["NULL", "NA"])
def test_a_class_may_be_a_word_for_missing(tmp_path, word):
    assert outcome_with(tmp_path, target="grade", value=word)[0].record.value == word
    assert row_with(tmp_path, f"id,y,t\nd1,{word},grade\n", target='{ column = "t" }')[0].record.value == word


@pytest.mark.parametrize(("text", "value"), [("1.234", 1234), ("0,5", 0.5), ("01.234", 1234)])
def test_the_decimal_mark_holds_for_text_in_json_too(text, value):
    settings = outcomes('decimal = ","', value='{ body = "v" }')
    assert mapped(settings, {"v": text})[0].record.value == value
    native = settings_with('[inputs.mine]\ndecimal = ","')
    assert read(native, OUTCOME | {"value": text}, ["mine"])[0].record.value == value


def test_a_value_that_does_not_fit_is_kept_with_its_message_so_that_the_mapping_can_be_mended():
    found = refusal(mapped(outcomes(value='{ body = "v" }'), {"v": "won"}))
    assert 'type = "number"' in found.detail
    assert read(outcomes(value='{ body = "v", values = { won = 1 } }'), found.raw)[0].record.value == 1


@pytest.mark.parametrize("word", MISSING)
def test_otherwise_does_not_turn_a_word_for_missing_into_a_negative(word):
    settings = outcomes(value='{ body = "v", values = { won = 1 }, otherwise = 0 }')
    assert "means missing" in refusal(mapped(settings, {"v": word})).detail


@pytest.mark.parametrize(
    ("cell", "sequence"), [("007", 7), ("7.0", 7), ("-1", -1), ("1772357400123456789", 1772357400123456789)]
)
def test_a_sequence_in_a_cell(tmp_path, cell, sequence):
    for [arrival] in (
        outcome_with(tmp_path, sequence=cell),
        row_with(tmp_path, f"id,y,n\nd1,1,{cell}\n", sequence='{ column = "n" }'),
    ):
        assert (arrival.record.sequence, type(arrival.record.sequence)) == (sequence, int)


@pytest.mark.parametrize(
    "cell", ["1.5", "1.77236E+12", "9223372036854775808", "1772357400123456800.0", "1.7723574e18", "soon"]
)
def test_a_sequence_that_could_tie_or_overflow_is_refused(tmp_path, cell):
    assert "sequence" in refusal(outcome_with(tmp_path, sequence=cell)).detail


@pytest.mark.parametrize("kind", ["heartbeat", "outage"])
def test_since_is_read_in_the_inputs_format_and_zone(tmp_path, kind):
    settings = settings_with(f"""[inputs.mine]
timezone = "Europe/Paris"
time_format = "%d/%m/%Y %H:%M"
[[inputs.mine.records]]
type = "{kind}"
path = "support"
source = "helpdesk"
since = {{ column = "from" }}
event_time = {{ column = "to" }}
""")
    items = read_saved(settings, tmp_path / "a.csv", "from,to\n01/03/2026 10:30,02/03/2026 10:30\n", "mine")
    assert records(items)[0]["since"] == TIME
    assert records(outcome_with(tmp_path, type=kind, since="1 Mar 2026 9:30 AM"))[0]["since"] == TIME


@pytest.mark.parametrize("naming", [UPDATE, {"corrects": "e"}])
class TestDeletion:
    def sources(self, naming):
        return {name: f'{{ column = "{name}" }}' for name in naming}

    @pytest.mark.parametrize("cell", ["", "NULL", "\\N"])
    def test_a_blank_cell_is_none_even_when_it_is_sent_again(self, tmp_path, naming, cell):
        found = refusal(outcome_with(tmp_path, value=cell, **naming))
        assert "deleted" in found.detail
        assert read(SETTINGS, found.raw)[0].record.value == ""

    @pytest.mark.parametrize("body", [{}, {"y": None}, {"op": "u"}])
    def test_nor_is_a_mapping_that_finds_nothing(self, naming, body):
        for more in ({}, {"deleted": "{ body = \"op == 'd'\" }"}):
            settings = outcomes(value='{ body = "y" }', **self.sources(naming), **more)
            assert "nothing there" in refusal(mapped(settings, naming | body)).detail

    def test_nor_is_nan_in_avro(self, naming):
        document = OUTCOME | naming | {"value": math.nan, "event_time": datetime.fromisoformat(TIME)}
        found = refusal(read(SETTINGS, single_object(shipped("outcome"), document)))
        assert isinstance(read(SETTINGS, found.raw)[0], Refusal)

    @pytest.mark.parametrize("cell", ["", "1", "junk"])
    def test_deleted_makes_one_whatever_the_value(self, tmp_path, naming, cell):
        assert outcome_with(tmp_path, value=cell, deleted="TRUE", **naming)[0].record.value is None
        settings = outcomes(value='{ body = "y" }', deleted='{ body = "gone" }', **self.sources(naming))
        assert mapped(settings, naming | {"y": cell, "gone": "true"})[0].record.value is None
        assert mapped(settings, naming | {"y": 1, "gone": "false"})[0].record.value == 1


def test_a_deletion_must_say_what_it_deletes(tmp_path):
    assert "event_id and sequence" in refusal(outcome_with(tmp_path, deleted="yes", event_id="e")).detail
    with pytest.raises(SidecarError, match="deleted needs corrects"):
        outcomes(deleted="true")


@pytest.mark.parametrize(
    "cells", [{"value": "1.234"}, {"decision_id": "1.23457E+11"}, {"deleted": "maybe", **UPDATE}, {"value": "5%"}]
)
def test_a_row_that_was_refused_does_not_pass_as_json_on_a_redrive(tmp_path, cells):
    refusal(read(SETTINGS, refusal(outcome_with(tmp_path, **cells)).raw))
