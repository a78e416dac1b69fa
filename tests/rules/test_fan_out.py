"""A case shares its outcomes among its decisions only up to a limit on the product of the two."""

import itertools
import random

import pytest

from sidecar.rules import limits
from tests.rules.desk import at

LAST = 'requires = []\nattribution = "last"'
TOO_LARGE = ("unknown", None, ["too_large"], [])


@pytest.fixture
def desk(desk_with):
    return desk_with(path="requires = []")


@pytest.fixture
def twelve_copies(monkeypatch):
    monkeypatch.setattr(limits, "COPIES_PER_CASE", 12)


def decisions(desk, count, case_id="c"):
    fields = {"case_id": case_id, "selected": "a"}
    return [desk.record("decision", f"d{n}", **fields, event_time=at(seconds=n - count)) for n in range(count)]


def outcome(desk, number, **fields):
    usual = {"case_id": "c", "target": "needed", "source": "helpdesk", "value": 1, "event_id": f"o{number}"}
    return desk.record("outcome", **usual | {"event_time": at(milliseconds=number)} | fields)


def outcomes(desk, count, **fields):
    return [outcome(desk, number, **fields) for number in range(count)]


def verdict(desk, decision_id):
    label = desk.label(decision_id)
    return label.observation_state, label.value, label.gaps, label.outcomes


def test_a_ranked_list_takes_clicks_up_to_the_limit_and_then_has_no_value(desk):
    *clicks, extra = outcomes(desk, limits.COPIES_PER_CASE // 50 + 1)
    desk.send(*decisions(desk, 50), *clicks)
    desk.wait_until_mature()
    assert (desk.says("d0"), len(desk.label("d0").outcomes), desk.entries()) == (("exposed", 1), len(clicks), [])
    desk.send(extra)
    assert verdict(desk, "d0") == verdict(desk, "d49") == TOO_LARGE
    assert desk.training()[-1][1] == "retracted"


@pytest.mark.usefixtures("twelve_copies")
@pytest.mark.parametrize("seed", range(6))
def test_whatever_the_order_every_label_has_the_gap_and_every_outcome_an_entry(desk, seed):
    records = decisions(desk, 4) + outcomes(desk, 5)
    random.Random(seed).shuffle(records)
    for record in records:
        desk.send(record)
    desk.wait_until_mature()
    assert [verdict(desk, f"d{n}") for n in range(4)] == [TOO_LARGE] * 4
    assert sorted((one.subject, one.reason) for one in desk.open_entries()) == (
        [("gap", "too_large")] * 4 + [("record", "too_large")] * 5
    )
    desk.wait(days=31)
    assert desk.stored_keys() == []


@pytest.mark.usefixtures("twelve_copies")
@pytest.mark.parametrize(
    "fields",
    [{"event_id": "x", "corrects": "o0"}, {"event_id": "o0", "value": 0}, {"value": "no number"}],
    ids=["a correction", "a conflict", "a refused outcome"],
)
def test_whatever_is_shared_counts(desk, fields):
    desk.send(*decisions(desk, 4), *outcomes(desk, 3))
    desk.wait_until_mature()
    assert desk.says("d0") == ("exposed", 1)
    desk.send(outcome(desk, 9, **fields))
    assert verdict(desk, "d0") == TOO_LARGE


def test_bytes_count_and_so_does_an_update_that_adds_some(desk_with):
    desk = desk_with(path="requires = []", target='type = "category"')
    desk.send(*decisions(desk, 20), outcome(desk, 0, value="small", padding="x" * 900_000))
    desk.wait_until_mature()
    assert desk.says("d0") == ("exposed", "small")
    desk.send(outcome(desk, 0, value="x" * (limits.COPIED_BYTES_PER_CASE // 20), sequence=1))
    assert verdict(desk, "d0") == TOO_LARGE


@pytest.mark.usefixtures("twelve_copies")
def test_past_the_limit_no_record_of_the_case_reaches_a_decision(desk, monkeypatch):
    desk.send(*decisions(desk, 4), *outcomes(desk, 4))
    desk.wait_until_mature()
    monkeypatch.setattr(
        "sidecar.rules.decisions.apply_assignment", lambda *_: pytest.fail("a decision was sent a message")
    )
    for fields in [{}, {"value": 0}, {"value": 2, "sequence": 1}, {"event_id": "x", "corrects": "o1"}, {"value": "?"}]:
        desk.send(outcome(desk, 9, **fields))
    for reason in ("invalid", "conflict", "too_large"):
        desk.dismiss(reason)
    assert verdict(desk, "d0") == TOO_LARGE


@pytest.mark.usefixtures("twelve_copies")
def test_a_change_of_attribution_can_take_a_case_past_the_limit(desk_with):
    desk = desk_with(path=LAST)
    desk.send(*decisions(desk, 4), *outcomes(desk, 4))
    desk.wait_until_mature()
    assert desk.says("d3") == ("exposed", 1)
    desk.change_settings(path="requires = []")
    assert verdict(desk, "d0") == verdict(desk, "d3") == TOO_LARGE


@pytest.mark.usefixtures("twelve_copies")
def test_a_decision_that_moves_to_another_case_leaves_the_gap_behind(desk):
    desk.send(*decisions(desk, 4), *outcomes(desk, 4))
    desk.recommend("moved", case_id="c")
    assert desk.gaps("moved") == ["too_large"]
    desk.select("moved", case_id="own")
    desk.report_case("own")
    desk.wait_until_mature()
    assert desk.says("moved") == ("exposed", 1)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_long_history_under_last_has_its_values_whatever_comes_first(desk_with, monkeypatch, order):
    monkeypatch.setattr(limits, "COPIES_PER_CASE", 12)
    monkeypatch.setattr(limits, "RECORDS_PER_DECISION", 5)
    desk = desk_with(path=LAST + '\nclock_skew = "0s"')
    made = decisions(desk, 12)
    parts = [made[:1], made[1:], [outcome(desk, n, value=n, event_time=at(seconds=n - 11.5)) for n in range(12)]]
    for record in itertools.chain(*(parts[number] for number in order)):
        desk.send(record)
    desk.wait_until_mature()
    assert [desk.says(f"d{n}") for n in range(12)] == [("exposed", n) for n in range(12)]
    assert desk.open_entries() == []
