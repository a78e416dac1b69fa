"""Holds in the join. `tests/operate/test_holds.py` has the commands, on running sidecars."""

import pytest

from sidecar.rules import holds, limits
from sidecar.rules.codes import Holder
from sidecar.rules.ledger import to_json
from sidecar.rules.records import Hold
from tests.rules.desk import START, at

FORGETFUL = {"path": 'keep = "1h"'}


def order(desk, kind, since=None, until=None, by="operator", sweep=True, **fields):
    """`since` and `until` are in hours."""
    period = {"since": None if since is None else at(hours=since), "until": None if until is None else at(hours=until)}
    desk.wait(seconds=1)
    desk.control(kind, by=by, reason="why", **period | {"as_of": desk.now if by == "gate" else None} | fields)
    while sweep and desk.is_sweeping:
        desk.sweep(2)


def in_training(desk):
    return [name for name, value in sorted(dict(desk.training()).items()) if value != "retracted"]


def hourly(desk, count=4):
    """The decisions h0, h1 and so on, one at each hour, each with an outcome."""
    for hour in range(count):
        desk.decide(f"h{hour}", case_id=f"case-{hour}")
        desk.report(f"h{hour}", event_id=f"o{hour}")
        desk.wait(hours=1)


@pytest.fixture
def trained(desk):
    hourly(desk)
    desk.wait_until_mature()
    return desk


def test_a_hold_takes_its_period_out_and_a_release_puts_the_same_bytes_back(trained):
    trained.report("h1", value=0, event_id="fix", corrects="o1")
    before = list(trained.outputs)
    order(trained, "hold", 1, 3)
    assert in_training(trained) == ["h0", "h3"]
    assert trained.metric("holds", by="operator") == 1
    order(trained, "release")
    assert trained.metric("holds") == 0

    def last(outputs):
        return {(stream, key): value for stream, key, value in outputs if stream in ("labels", "training")}

    assert last(trained.outputs) == last(before)
    (hold,), (release,) = trained.journal("hold"), trained.journal("release")
    assert (hold.since, hold.until, hold.by, hold.reason) == (at(hours=1), at(hours=3), "operator", "why")
    assert (release.path, release.target, release.since, release.until) == ("support", "needed", None, None)


def test_labels_that_mature_or_change_on_hold_stay_out_and_come_back_as_they_then_are(desk):
    order(desk, "hold", since=0)
    hourly(desk)
    desk.wait_until_mature()
    desk.report("h0", value=0, event_id="fix", corrects="o0")
    desk.report("h1", source="survey", consent=False)
    desk.send(desk.record("erasure", "h2"))
    assert {value for _, value in desk.training()} == {"retracted"}
    assert desk.label("h3").eligible
    order(desk, "release")
    assert dict(desk.training()) == {"h0": 0, "h1": "retracted", "h2": "retracted", "h3": 1}


def test_a_pass_releases_only_its_own_period_and_only_what_the_gate_held(trained):
    order(trained, "hold", by="gate")
    order(trained, "hold", 2, 3)
    order(trained, "release", 1, 9, by="gate")
    assert in_training(trained) == ["h1", "h3"]
    order(trained, "release", 0, 3)
    assert in_training(trained) == ["h0", "h1", "h2", "h3"]


def test_a_pass_as_of_a_time_before_the_block_releases_nothing(trained):
    earlier = trained.now
    order(trained, "hold", by="gate")
    order(trained, "release", by="gate", as_of=earlier)
    assert (in_training(trained), trained.journal("release")) == ([], [])


def test_a_late_copy_of_a_release_does_not_lift_a_newer_hold(trained):
    copy = {"event_time": trained.now, "event_id": "r1"}
    order(trained, "release", **copy)
    order(trained, "hold")
    order(trained, "release", **copy)
    assert in_training(trained) == []


def test_a_verdict_that_changes_nothing_starts_no_sweep(trained):
    order(trained, "release", 0, 2, by="gate", sweep=False)
    assert not trained.is_sweeping and not trained.journal("release")
    order(trained, "hold", 0, 2, by="gate")
    order(trained, "hold", 1, 2, by="gate", sweep=False)
    assert not trained.is_sweeping


def test_blocks_of_a_sliding_period_make_one_hold(trained):
    for hour in range(5):
        order(trained, "hold", hour - 3, hour - 1, by="gate")
    assert (trained.metric("holds"), in_training(trained)) == (1, ["h3"])


def test_a_change_during_a_sweep_reaches_the_decisions_that_it_has_passed(trained):
    order(trained, "hold", sweep=False)
    assert trained.is_sweeping
    trained.sweep(2)
    assert 0 < len(in_training(trained)) < 4
    order(trained, "release")
    assert len(in_training(trained)) == 4


def test_past_the_limit_the_closest_holds_are_joined_and_nothing_is_let_go(monkeypatch):
    monkeypatch.setattr(limits, "HOLDS_PER_TARGET", 2)
    periods = []
    for hour in (0, 10, 12):
        hold = Hold(START, None, "needed", at(hours=hour), at(hours=hour + 1), Holder.GATE, START, "why")
        periods = holds.after(periods, hold)
    assert [(one.since, one.until) for one in periods] == [(at(), at(hours=1)), (at(hours=10), at(hours=13))]


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"target": "other"}, "unknown_target", "no target"),
        ({"since": 2, "until": 2}, "invalid", "period is empty"),
        ({"by": "gate", "as_of": None}, "invalid", "as_of"),
    ],
)
def test_a_hold_that_makes_no_sense_is_quarantined(trained, fields, reason, words):
    order(trained, "hold", **fields)
    (entry,) = trained.open_entries()
    assert (entry.reason, len(in_training(trained))) == (reason, 4) and words in entry.detail


def test_a_hold_in_a_file_is_refused_with_what_to_do(trained):
    trained.send(trained.record("hold", target="needed", by="operator", reason="why"))
    (entry,) = trained.open_entries()
    assert "sidecar export" in entry.detail and len(in_training(trained)) == 4


@pytest.fixture
def forgotten(desk_with):
    """The label of h0 was held, has been forgotten, and its hold is released."""
    desk = desk_with(**FORGETFUL)
    order(desk, "hold")
    hourly(desk, 1)
    desk.wait(days=17)
    order(desk, "release")
    assert (desk.stored_keys(), desk.training()) == ([], [])
    return desk


def restore(desk, as_of, label=None):
    desk.wait(seconds=1)
    desk.control("restoration", "h0", as_of=as_of, label=to_json(label or desk.label("h0")).decode())


def test_a_forgotten_label_comes_back_and_leaves_again_only_while_it_is_held(forgotten):
    restore(forgotten, forgotten.now)
    forgotten.control("retraction", "h0", decision_time=forgotten.label("h0").decision_time)
    assert forgotten.training() == [("h0", 1)]
    order(forgotten, "hold")
    forgotten.control("retraction", "h0", decision_time=forgotten.label("h0").decision_time)
    restore(forgotten, forgotten.now)
    assert forgotten.training() == [("h0", 1), ("h0", "retracted")]


@pytest.mark.parametrize(
    "meanwhile",
    [
        lambda desk: desk.send(desk.record("erasure", "h0")),
        lambda desk: desk.send(desk.record("erasure", case_id="case-0")),
        lambda desk: desk.report("h0", consent=False),
        lambda desk: desk.report_case("case-0", consent=False),
        lambda desk: desk.select("h0", consent=False, event_time=START),
        lambda desk: desk.wait(days=1),
    ],
    ids=["erased", "case erased", "withdrawn", "case withdrawn", "withdrawn too late", "read too long ago"],
)
def test_a_label_is_not_restored_if_this_happened_after_it_was_read(forgotten, meanwhile):
    read = forgotten.now
    forgotten.wait(seconds=1)
    meanwhile(forgotten)
    forgotten.wait(hours=2)
    restore(forgotten, read)
    assert in_training(forgotten) == []
    assert forgotten.metric("records_total", type="restoration", result="accepted") == 1


def test_a_label_that_was_corrected_and_forgotten_after_it_was_read_is_not_restored_as_it_was(desk_with):
    desk = desk_with(**FORGETFUL)
    order(desk, "hold")
    hourly(desk, 1)
    desk.wait(days=14, minutes=10)
    stale, read = desk.label("h0"), desk.now
    desk.wait(minutes=1)
    desk.report("h0", value=0, event_id="fix", corrects="o0")
    desk.wait(hours=2)
    order(desk, "release")
    restore(desk, read, stale)
    assert (stale.value, desk.training()) == (1, [])
    restore(desk, desk.now)
    assert desk.training() == [("h0", 0)]
    desk.wait(days=1)
    assert desk.stored_keys() == []


def test_a_restoration_cannot_bring_in_a_label_that_is_not_eligible(forgotten):
    restore(forgotten, forgotten.now, forgotten.revisions("h0")[0])
    assert (forgotten.training(), forgotten.open_reasons()) == ([], ["invalid"])
