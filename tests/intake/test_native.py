import json
import math

import pytest

from sidecar.intake.native import UNTIMED, parse_document, parse_json
from sidecar.rules import limits
from tests.intake.reading import DECISION, NOW, ORIGIN, OUTCOME, TIME, read, records, refusal, settings_with

SETTINGS = settings_with()


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


def test_an_integer_id_is_its_decimal_text_and_text_stays_as_it_is():
    given = DECISION | {"decision_id": 7, "case_id": "007", "selected": 2, "policy_version": 3, "candidates": [1, "02"]}
    wanted = {"decision_id": "7", "case_id": "007", "selected": "2", "policy_version": "3", "candidates": ["1", "02"]}
    assert records(read(SETTINGS, given)) == [DECISION | wanted]


def test_null_is_absent_and_unknown_fields_are_ignored():
    assert records(read(SETTINGS, DECISION | {"case_id": None, "colour": {"deep": [1]}})) == [DECISION]


@pytest.mark.parametrize(("given", "held"), [(True, 1), (False, 0), (1.0, 1), (0.5, 0.5), ("1", "1")])
def test_the_value_of_an_outcome(given, held):
    [record] = records(read(SETTINGS, OUTCOME | {"value": given}))
    assert (record["value"], type(record["value"])) == (held, type(held))


def test_a_correction_may_withdraw():
    [arrival] = read(SETTINGS, OUTCOME | {"value": None, "corrects": 5})
    assert (arrival.record.value, arrival.record.corrects) == (None, "5")


@pytest.mark.parametrize(
    ("record", "named"),
    [
        (DECISION | {"selected": None}, "selected"),
        (DECISION | {"decision_id": ""}, "not empty"),
        (DECISION | {"decision_id": 7.5}, "decision_id"),
        (DECISION | {"decision_id": True}, "decision_id"),
        (DECISION | {"decision_id": "x" * (limits.ID_CHARACTERS + 1)}, "decision_id"),
        (DECISION | {"propensity": 0}, "propensity"),
        (DECISION | {"propensity": 1.01}, "propensity"),
        (DECISION | {"position": 0}, "position"),
        (DECISION | {"consent": "maybe"}, "consent"),
        (DECISION | {"attributes": {"n": 2**64}}, "64 bits"),
        (DECISION | {"event_time": "2026-03-01T09:30:00"}, "timezone"),
        (DECISION | {"type": "verdict"}, "verdict"),
        (OUTCOME | {"decision_id": None}, "decision_id or case_id"),
        (OUTCOME | {"value": None}, "needs a value"),
        (OUTCOME | {"value": [1]}, "value"),
        (DECISION | {"type": "erasure", "case_id": "c"}, "either"),
        ({"type": "resolution", "event_time": TIME, "entry": {}}, "quarantine_id"),
        ([DECISION], "object"),
    ],
)
def test_an_invalid_record_is_kept_and_its_fault_named(record, named):
    found = refusal(read(SETTINGS, record))
    assert named in found.detail
    assert json.loads(found.raw) == record


def test_a_refusal_can_be_found_by_its_ids():
    found = refusal(read(SETTINGS, DECISION | {"case_id": 12, "position": "first"}))
    assert (found.record_type, found.path, found.decision_id, found.case_id) == ("decision", "support", "d1", "12")


@pytest.mark.parametrize("value", [None, b"", b"{", b"\xff\xfe", b'{"type": "\xff"}', b'{"value": nan}', b"\xc3\x01"])
def test_garbage_and_tombstones_are_undecodable(value):
    assert refusal(read(SETTINGS, value), "undecodable").raw == (value or b"")


@pytest.mark.parametrize("number", [math.nan, math.inf])
def test_a_number_that_is_not_finite_does_not_become_a_withdrawal(number):
    found = parse_document(OUTCOME | {"value": number, "corrects": "e1"}, ORIGIN, NOW, None)
    assert "finite" in refusal([found]).detail


def test_the_limits_on_nesting_and_bytes_are_exact():
    assert records(read(SETTINGS, DECISION | {"attributes": nested(limits.NESTING - 1)}))
    refusal(read(SETTINGS, DECISION | {"attributes": nested(limits.NESTING)}), "too_large")
    assert records(read(SETTINGS, json.dumps(DECISION).encode().ljust(limits.RECORD_BYTES)))
    refusal(read(SETTINGS, json.dumps(DECISION).encode().ljust(limits.RECORD_BYTES + 1)), "too_large")


def test_recorded_time_is_the_records_own_only_in_a_file():
    def recorded(record, given=None):
        return parse_json(json.dumps(record).encode(), ORIGIN, given, None).recorded

    later = DECISION | {"recorded_time": "2026-03-02T00:00:00Z"}
    assert recorded(later, NOW) == NOW
    assert recorded(later).day == recorded(later | {"selected": None}).day == 2
    assert recorded(DECISION).day == 1
    assert recorded(DECISION | {"event_time": "soon"}) is UNTIMED
