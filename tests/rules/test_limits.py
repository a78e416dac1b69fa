"""Past a stated limit a record is refused, and no label passes for whole without it."""

import pytest

from sidecar.rules import limits
from tests.rules.desk import at


def outcomes(desk, count, decision_id=None, **fields):
    usual = {"target": "needed", "source": "helpdesk", "value": 1} | fields
    return [desk.record("outcome", decision_id, **usual, event_time=at(milliseconds=n)) for n in range(count)]


def refused(desk):
    return [entry.reason for entry in desk.open_entries() if entry.subject == "record"]


def test_a_huge_record_is_refused_with_only_its_start_kept(desk):
    desk.recommend("d1", features={"text": "x" * limits.RECORD_BYTES})
    (entry,) = desk.open_entries()
    assert (entry.reason, len(entry.record)) == ("too_large", 4096)


@pytest.mark.parametrize(("depth", "reasons"), [(limits.NESTING, []), (limits.NESTING + 1, ["too_large"])])
def test_nesting(desk, depth, reasons):
    features = 1
    for _ in range(depth - 1):
        features = {"in": features}
    desk.recommend("d1", features=features)
    assert desk.open_reasons() == reasons


def test_the_length_of_an_id(desk):
    desk.decide("x" * limits.ID_CHARACTERS)
    assert desk.entries() == []
    desk.select("x" * (limits.ID_CHARACTERS + 1))
    (entry,) = desk.open_entries()
    assert str(limits.ID_CHARACTERS) in entry.detail


def test_records_of_one_decision(desk):
    desk.decide("d1")
    *fitting, extra = outcomes(desk, limits.RECORDS_PER_DECISION - 2, "d1")
    desk.send(*fitting)
    desk.send(fitting[0])
    assert desk.entries() == []
    desk.send(extra)
    desk.wait_until_mature()
    assert (desk.says("d1"), desk.label("d1").gaps, refused(desk)) == (("unknown", None), ["too_large"], ["too_large"])


def test_bytes_of_one_decision(desk):
    desk.decide("d1")
    size = limits.RECORD_BYTES - 1000
    for number in range(limits.BYTES_PER_DECISION // size + 1):
        assert desk.entries() == []
        desk.act("d1", event_id=number, details={"note": "x" * size})
    assert (desk.label("d1").gaps, refused(desk)) == (["too_large"], ["too_large"])


def test_a_case_cannot_assign_a_decision_more_than_it_may_hold(desk):
    desk.send(*outcomes(desk, limits.RECORDS_PER_DECISION, case_id="c"))
    desk.decide("d1", case_id="c")
    desk.wait_until_mature()
    assert desk.says("d1") == ("unknown", None)
    assert "too_large" in desk.label("d1").gaps


@pytest.mark.slow
def test_outcomes_of_one_case(desk):
    desk.decide("d1", case_id="c", event_time=at(hours=1))
    *fitting, extra = outcomes(desk, limits.OUTCOMES_PER_CASE + 1, case_id="c")
    desk.send(*fitting)
    assert desk.entries() == []
    desk.send(extra)
    desk.decide("d2", case_id="c", event_time=at(hours=2))
    assert (desk.label("d1").gaps, desk.label("d2").gaps, refused(desk)) == (["too_large"],) * 3


def test_bytes_of_one_case(desk_with):
    desk = desk_with(target='type = "category"')
    size = limits.RECORD_BYTES - 1000
    desk.send(*outcomes(desk, limits.BYTES_PER_CASE // size + 1, case_id="c", value="x" * size))
    assert refused(desk) == ["too_large"]


@pytest.mark.slow
def test_decisions_of_one_case(desk_with):
    desk = desk_with(path="requires = []")
    desk.send(*(desk.record("decision", n, case_id="c", selected="a") for n in range(limits.DECISIONS_PER_CASE)))
    assert desk.entries() == []
    desk.select("extra", case_id="c")
    assert [(entry.decision_id, entry.reason) for entry in desk.open_entries()] == [("extra", "too_large")]
