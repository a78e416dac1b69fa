"""What data frames and databases do to a record's fields, on every format, native and mapped."""

import csv
import io
import json
import math
from datetime import datetime

import pytest

from sidecar.parsing.bounded import json_elements, load_json
from sidecar.parsing.faults import Undecodable
from sidecar.rules import admission
from sidecar.rules.messages import Arrival, Refusal
from tests.intake.reading import (
    DECISION,
    OUTCOME,
    TIME,
    container,
    parquet,
    read,
    read_saved,
    record_schema,
    records,
    refusal,
    settings_with,
)

SETTINGS = settings_with()
SCORE = {"type": "recommendation", "path": "support", "decision_id": "d1", "event_time": TIME}
SCORE |= {"model": "m", "model_version": "1"}
UPDATE = OUTCOME | {"event_id": "e", "sequence": 2}
AVRO_TYPES = {str: "string", int: "long", float: "double", bool: "boolean", dict: {"type": "map", "values": "double"}}


def as_csv(record):
    cells = [json.dumps(cell) if isinstance(cell, (dict, bool)) else cell for cell in record.values()]
    csv.writer(out := io.StringIO()).writerows([record, cells])
    return out.getvalue()


def as_avro(record):
    return container(record_schema(**{name: AVRO_TYPES[type(cell)] for name, cell in record.items()}), [record])


FORMATS = {
    "a.jsonl": json.dumps,
    "a.json": lambda record: json.dumps([record], indent=1),
    "a.csv": as_csv,
    "a.avro": as_avro,
    "a.parquet": lambda record: parquet([record]),
    "message": None,
}


@pytest.fixture(params=[(name, mapped) for name in FORMATS for mapped in (False, True)], ids=str)
def sent(request, tmp_path):
    """Sends a record by one route, and returns it as the rules take it, or its refusal."""
    name, mapped = request.param

    def send(record):
        sources = "".join(f'{field} = {{ column = "{field}" }}\n' for field in record if field != "type")
        settings = settings_with(f'[[inputs.mine.records]]\ntype = "{record["type"]}"\n{sources}')
        if FORMATS[name]:
            [item] = read_saved(settings, tmp_path / name, FORMATS[name](record), "mine" if mapped else None)
        else:
            [item] = read(settings, record, ["mine"] if mapped else [])
            item.recorded = datetime.fromisoformat(TIME)
        return (isinstance(item, Arrival) and admission.objection(settings.rulebook(), item)) or item

    return send


def test_a_decision_from_a_data_frame(sent):
    given = {"decision_id": 7.0, "case_id": math.nan, "selected": True, "position": 2.0, "threshold": math.nan}
    found = sent(DECISION | given | {"propensity": 1.0000001192092896, "consent": "f", "policy_id": 3.0})
    wanted = {"decision_id": "7", "selected": "true", "position": 2, "propensity": 1, "consent": False}
    assert records([found]) == [DECISION | wanted | {"policy_id": "3"}]


def test_a_recommendation_from_a_data_frame(sent):
    given = {"features": {"age": math.nan, "ratio": -math.inf, "n": 2.5}, "scores": {"a": 0.25, "b": math.nan}}
    found = sent(SCORE | given | {"recommended": 2.0, "shadow": 1.0}).record
    assert (found.features, found.scores) == ({"age": None, "ratio": None, "n": 2.5}, {"a": 0.25})
    assert (found.recommended, found.shadow) == ("2", True)


def test_booleans_and_quoted_integers(sent):
    for written, truth in [("t", 1), ("false", 0), (1.0, 1), ("0.0", 0)]:
        found = sent(UPDATE | {"value": written, "saw_model_output": written, "sequence": "12"}).record
        assert (found.value, found.saw_model_output, found.sequence) == (truth, bool(truth), 12)


def test_a_missing_value_is_neither_a_value_nor_a_deletion_even_when_it_is_sent_again(sent):
    for missing in (math.nan, math.inf, "None", "<NA>"):
        found = sent(UPDATE | {"value": missing})
        assert (type(found), found.reason, found.decision_id) == (Refusal, "invalid", "d1")
        [again] = read(SETTINGS, found.raw)
        assert isinstance(again, Refusal) or admission.objection(SETTINGS.rulebook(), again)


@pytest.mark.parametrize(
    "fields", [{"propensity": 1.001}, {"consent": 0.5}, {"position": 1.5}, {"threshold": math.inf}]
)
def test_what_is_not_plainly_meant_is_still_refused(fields):
    assert next(iter(fields)) in refusal(read(SETTINGS, DECISION | fields)).detail


def test_a_nan_in_a_field_of_another_type_is_ignored():
    assert records(read(SETTINGS, DECISION | {"value": math.nan, "sequence": math.nan})) == [DECISION]


def test_a_boolean_candidate_matches_a_boolean_selection():
    [found] = read(SETTINGS, DECISION | {"selected": False, "candidates": [True, False]})
    assert (found.record.selected, found.record.candidates) == ("false", ["true", "false"])


def test_r_writes_na_for_any_missing_cell(tmp_path):
    row = SCORE | dict.fromkeys(["score", "shadow", "features", "scores.b", "attributes.region"], "NA")
    [found] = read_saved(SETTINGS, tmp_path / "a.csv", as_csv(row | {"scores.a": 0.5}))
    assert records([found]) == [SCORE | {"shadow": False, "scores": {"a": 0.5}, "attributes": {"region": "NA"}}]
    assert "rounded" in refusal(read_saved(SETTINGS, tmp_path / "a.csv", as_csv(row | {"decision_id": "1e+05"}))).detail


def test_a_class_that_became_a_float_in_a_cell(tmp_path):
    [found] = read_saved(SETTINGS, tmp_path / "a.csv", as_csv(OUTCOME | {"target": "grade", "value": 3.0}))
    assert found.record.value == "3"


def test_nan_is_read_only_outside_text_and_lets_nothing_else_through():
    assert str(load_json(b'["NaN Infinity", NaN, -Infinity]')) == "['NaN Infinity', nan, -inf]"
    assert json_elements(b' [100, NaN , {"a": "NaN", "b": [-Infinity]}]') == [
        *(b"100", b"NaN", b'{"a": "NaN", "b": [-Infinity]}')
    ]
    for text in (b'[NaN, "\\ud800"]', b"[1NaN]", b'[NaN, "\xff"]', b"[NaN"):
        with pytest.raises(Undecodable):
            load_json(text)
