"""Records that cannot be used: refused at once, or left to wait and heal."""

import base64
import json

import pytest

from sidecar.rules.ledger import to_json
from tests.rules.desk import START, at

OUTCOME = {"type": "outcome", "path": "support", "decision_id": "d1", "event_time": START, "target": "needed"} | {
    "source": "helpdesk",
    "value": 1,
}


@pytest.mark.parametrize(
    ("change", "reason", "names"),
    [
        ({"value": None}, "invalid", "value"),
        ({"decision_id": None}, "invalid", "decision_id or case_id"),
        ({"decision_id": ""}, "invalid", "decision_id"),
        ({"event_time": "2025-03-01T00:00:00"}, "invalid", "timezone"),
        ({"type": "verdict"}, "invalid", "type"),
        ({"path": "sales"}, "unknown_path", "sales"),
        ({"target": "churn"}, "unknown_target", "churn"),
        ({"event_time": at(days=1, microseconds=1)}, "future_time", "event_time"),
    ],
)
def test_a_refusal_says_what_to_fix_and_keeps_the_original(desk, change, reason, names):
    desk.decide("d1")
    desk.send(OUTCOME | change)
    (entry,) = desk.open_entries()
    assert (entry.reason, entry.record, entry.recorded_time) == (reason, to_json(OUTCOME | change).decode(), START)
    assert names in entry.detail
    assert (entry.origin.file, entry.origin.line, desk.values_on("d1")) == ("events", 5, [])


def test_a_day_ahead_is_not_yet_the_future(desk):
    desk.decide("d1")
    desk.report("d1", event_time=at(days=1))
    assert (desk.values_on("d1"), desk.entries()) == ([1], [])


def test_what_is_not_text_is_kept_in_base64(desk):
    desk.send(b"\xff\x00garbage", b"{not json")
    binary, text = desk.open_entries()
    assert (binary.reason, binary.record_encoding, text.reason) == ("undecodable", "base64", "undecodable")
    assert (base64.b64decode(binary.record), text.record) == (b"\xff\x00garbage", "{not json")


def test_originals_can_be_left_out(desk_with):
    desk = desk_with(more="[privacy]\nredact_quarantine = true")
    desk.send(b"secret")
    desk.act("d1", reason="secret")
    desk.wait(minutes=6)
    assert [entry.record for entry in desk.entries()] == [None, None]


@pytest.mark.parametrize(
    "orphan",
    [
        lambda desk: desk.act("d1"),
        lambda desk: desk.recommend("d1", shadow=True),
        lambda desk: desk.report("d1"),
        lambda desk: desk.report_case("d1"),
    ],
    ids=["action", "shadow", "outcome", "case outcome"],
)
def test_an_orphan_waits_is_quarantined_and_heals(desk, orphan):
    orphan(desk)
    desk.wait(minutes=5)
    assert desk.entries() == []
    desk.wait(microseconds=1)
    assert desk.open_reasons() == ["no_decision"]
    desk.wait(days=29)
    desk.decide("d1", "refund", event_time=START)
    opened, resolved = desk.entries()
    assert (resolved.quarantine_id, resolved.status, resolved.record) == (
        opened.quarantine_id,
        "resolved",
        opened.record,
    )
    label = desk.label("d1")
    assert len(label.actions + label.other_recommendations + label.outcomes) == 2


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_when_the_reason_changes_the_entry_is_written_again_under_the_same_id(desk, report):
    getattr(desk, report)("d1")
    desk.wait(hours=1)
    desk.decide("d1")
    first, second = desk.entries()
    assert (first.reason, second.reason, second.status) == ("no_decision", "outcome_before_decision", "open")
    assert first.quarantine_id == second.quarantine_id


def test_an_earlier_decision_of_the_case_heals_an_outcome_that_came_too_soon(desk):
    desk.decide("d2", case_id="c")
    desk.report_case("c", event_time=at(hours=-1))
    desk.wait(hours=1)
    assert desk.open_reasons() == ["outcome_before_decision"]
    desk.decide("d1", case_id="c", event_time=at(hours=-2))
    assert (desk.open_reasons(), desk.values_on("d1"), desk.values_on("d2")) == ([], [1], [])


@pytest.mark.parametrize("report", ["report", "report_case"])
def test_a_correction_shares_the_fate_of_its_outcome(desk, report):
    getattr(desk, report)("d1", value=0, corrects="o")
    desk.wait(hours=1)
    assert desk.open_reasons() == ["unknown_correction"]
    getattr(desk, report)("d1", value=1, event_id="o")
    desk.wait(hours=1)
    (entry,) = desk.open_entries()
    assert (entry.reason, json.loads(entry.record)["event_id"]) == ("no_decision", "o")
    desk.decide("d1", event_time=START)
    desk.wait_until_mature()
    assert (desk.open_entries(), desk.says("d1")) == ([], ("exposed", 0))


def test_a_resolution_closes_an_entry_under_its_own_id(desk):
    desk.send(OUTCOME | {"path": "sales"})
    desk.wait(hours=1)
    desk.send(desk.record("resolution", entry=desk.entries()[0]))
    opened, resolved = desk.entries()
    assert (resolved.quarantine_id, resolved.status) == (opened.quarantine_id, "resolved")
    assert resolved.recorded_time >= at(hours=1)
