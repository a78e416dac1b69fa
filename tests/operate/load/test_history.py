"""What loads do to labels, with the time of day moved by hand."""

import os
from datetime import timedelta
from itertools import permutations

import pytest

from sidecar.rules.ledger import to_json
from sidecar.runtime.loads import blocks
from sidecar.runtime.loads.folder import StagingFolder
from tests.ledgers import content
from tests.operate.load.cards import SETTINGS, Cards, chargeback, day, heartbeat, payment
from tests.runtime.replay import files

SPAN = (day(-200), day(0))


@pytest.fixture
def cards(tmp_path):
    with Cards(tmp_path) as desk:
        yield desk


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(blocks, "_ITEMS", 1)


def test_history_of_any_age_keeps_its_recorded_times_and_is_dated_by_the_load(cards):
    counts = cards.load(
        chargeback("bad", day(-170), recorded_time=day(-169)),
        payment("bad", day(-180)),
        payment("good", day(-180)),
        payment("open", day(-10)),
        payment("stray", day(-180), recorded_time=day(-100)),
        complete=SPAN,
    )
    assert cards.says() == {"bad": 1, "good": 0, "open": None}
    assert (counts.accepted, counts.quarantined, counts.unjoined) == (5, 1, 0)
    assert cards.open_reasons() == ["too_late"]
    label = cards.labels()["bad"]
    assert label["decision"]["recorded_time"].startswith(str(day(-180).date()))
    assert label["outcomes"][0]["recorded_time"].startswith(str(day(-169).date()))
    assert {(one["revision"], one["recorded_time"][:10]) for one in cards.records("labels")} == {(1, "2026-03-01")}
    cards.send(chargeback("open", None))
    assert len(cards.labels()["open"]["outcomes"]) == 1


PARTS = [
    [payment(f"p{number}", day(-100 + number)) for number in range(4)],
    [chargeback("p0", day(-90)), *(chargeback(f"other{at}", day(at)) for at in range(-101, -60))],
    [chargeback("p1", day(-80)), chargeback(None, day(-75), case_id="p2")],
]


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("parts", list(permutations(PARTS)))
def test_any_order_of_loads_gives_the_labels_of_replay_and_no_false_0(cards, tmp_path, parts, is_live):
    """One part has enough chargebacks to look like a feed that never paused."""
    if is_live:
        cards.send(heartbeat(None, since=day(-200).isoformat()))
        cards.wait(seconds=1)
    for part in parts:
        cards.load(*part, complete=SPAN if part is parts[-1] and part is not PARTS[0] else None)
        cards.wait(days=1)
    if parts[-1] is PARTS[0]:
        assert set(map(str, cards.says().values())) <= {"None", "['feed_outage']"}
        cards.send(heartbeat(None, since=day(-200).isoformat(), event_id="vouch-1"), at=day(0))
    assert [cards.values(f"p{number}") for number in range(4)] == [{1}, {1}, {1}, {0}]
    forever = SETTINGS.replace('"20d"', '"forever"')
    (truth := tmp_path / "truth").mkdir()
    files.run(truth, *parts, [heartbeat(day(0), since=day(-200))], settings=forever)
    assert content(cards.labels()) == content(files.labels(truth))


@pytest.mark.parametrize(("form", "says"), [("{}", 1), ("{:05}", None)])
def test_a_source_whose_ids_match_no_decision_is_not_vouched_for(cards, form, says):
    payments = [payment(str(at), day(at - 150)) for at in range(0, 100, 4)]
    cards.load(*payments, *(chargeback(form.format(at), day(at - 145)) for at in range(0, 100, 4)), complete=SPAN)
    assert set(cards.says().values()) == {says}


def test_outcomes_wait_link_wait_and_keep_from_their_load(cards):
    assert cards.load(chargeback("bad", day(-170)), complete=SPAN).unjoined == 1
    assert cards.open_reasons() == []
    cards.wait(days=19)
    assert cards.open_reasons() == ["no_decision"]
    cards.load(payment("bad", day(-180)), payment("good", day(-180)))
    assert (cards.says(), cards.open_reasons()) == ({"bad": 1, "good": 0}, [])


def test_a_vouch_is_no_evidence_once_the_outcomes_that_came_with_it_were_dropped(cards):
    outcomes = cards.file(chargeback("bad", day(-170)))
    cards.load(outcomes, complete=SPAN)
    cards.wait(days=21)
    cards.load(payment("bad", day(-180)), payment("good", day(-180)))
    assert cards.says() == {"bad": ["feed_outage"], "good": ["feed_outage"]}
    cards.load(outcomes, complete=SPAN)
    assert cards.says() == {"bad": 1, "good": 0}


def test_live_coverage_is_no_evidence_where_live_outcomes_may_have_been_dropped(cards):
    cards.send(chargeback("bad", None))
    cards.report_daily(35)
    cards.load(payment("bad", day(-5)), chargeback("earlier", day(-3)), complete=SPAN)
    assert cards.says() == {"bad": ["feed_outage"]}


def test_a_nightly_file_of_decisions_relies_on_the_live_feed(cards):
    cards.report_daily(25)
    cards.send(chargeback("bad", None))
    cards.load(payment("bad", day(24)), payment("good", day(24)))
    cards.report_daily(32)
    assert cards.says() == {"bad": 1, "good": 0}


def test_loaded_heartbeats_cover_as_in_a_replay(cards):
    cards.report_daily(2)
    beats = [heartbeat(day(at)) for at in range(-100, -20) if not -55 < at < -50]
    cards.load(payment("covered", day(-100)), payment("across", day(-70)), *beats)
    assert cards.says() == {"covered": 0, "across": ["feed_outage"]}


def test_vouches_and_outages_apply_in_the_order_of_their_own_recorded_times(cards):
    def outage(start, **fields):
        return heartbeat(day(start + 1), since=day(start), type="outage", **fields)

    cards.send(to_json(outage(-50)))
    nightly = [heartbeat(day(at + 1), since=day(at)) for at in range(-200, -1)]
    mends, too_early = (heartbeat(day(at + 2), since=day(at - 2)) for at in (-150, -100))
    payments = [payment(name, day(at)) for name, at in {"mended": -160, "later": -110, "live": -60}.items()]
    cards.load(*payments, *nightly, outage(-150), mends, too_early, outage(-100, recorded_time=day(-90)))
    assert cards.says() == {"mended": 0, "later": ["feed_outage"], "live": ["feed_outage"]}
    cards.load(chargeback("mended", day(-150)), complete=SPAN)
    assert cards.says() == {"mended": 1, "later": 0, "live": 0}


def test_a_forgotten_decision_gets_no_second_history_and_other_history_is_welcome(cards):
    history = cards.file(payment("bad", day(-25)), payment("changed", day(-25)), chargeback("changed", day(-20)))
    cards.load(history, complete=SPAN)
    cards.send(chargeback("bad", None))
    cards.report_daily(30)
    before = cards.records("labels")
    others = [payment("changed", day(-25), selected="review"), payment("older", day(-90)), payment("peer", day(-25))]
    counts = cards.load(history, cards.file(*others), complete=(day(-200), day(29)))
    assert (counts.duplicate, counts.quarantined) == (3, 1)
    assert [one["decision_id"] for one in cards.records("labels")[len(before) :]] == ["older", "peer"]
    assert cards.training() == {"bad": 1, "changed": 1, "older": 0, "peer": 0}


def test_loading_a_file_again_changes_nothing_and_reopens_nothing(cards):
    file = cards.file(payment("a", day(-50)), chargeback("a", day(-40), value="maybe"), b"{")
    first = cards.load(file)
    before = [cards.records(stream) for stream in ("labels", "quarantine")]
    again = cards.load(file)
    assert [(one.accepted, one.duplicate, one.quarantined) for one in (first, again)] == [(1, 0, 2), (0, 1, 2)]
    assert [cards.records(stream) for stream in ("labels", "quarantine")] == before


def test_a_refused_outcome_gives_its_gap_to_a_decision_that_is_loaded_later(cards):
    cards.load(chargeback("a", day(-170), value="maybe"), chargeback("b", "some day"), heartbeat(day(0), since=SPAN[0]))
    cards.wait(days=1)
    cards.load(payment("a", day(-180)), payment("b", day(-180)))
    assert cards.says() == {"a": ["unusable_record"], "b": ["unusable_record"]}


def test_nothing_loaded_reaches_a_counter_that_alerts_watch(tmp_path):
    with Cards(tmp_path, SETTINGS.replace("requires = []", "")) as cards:
        cards.send(heartbeat(None))
        cards.load(payment("a", day(-50)), chargeback("a", day(-40)), chargeback("nobody", day(-40)), b"{")
        cards.wait(days=1)
        cards.send(chargeback("a", None))
        assert len(cards.open_reasons()) > 4
        watched = ("decisions", "parts", "source_outcomes", "quarantined", "actions")
        counts = {key: count for key, count in cards.processor.metrics.counts.items() if key[0] in watched and count}
        assert counts == {("source_outcomes", "cards", "chargebacks", "joined"): 1}


def test_a_half_applied_load_concludes_nothing_survives_a_restart_and_lets_live_records_through(tmp_path, small_blocks):
    with Cards(tmp_path) as cards:
        cards.send(heartbeat(None, since=day(-200).isoformat()), payment("known", None), at=day(-40))
        cards.commit(
            cards.file(*(payment(f"p{at}", day(-50)) for at in range(10)), chargeback("known", day(-39))), complete=SPAN
        )
        cards.wait(seconds=1)
        cards.send(payment("live", None))
        assert cards.processor.is_loading and cards.says() == {"known": None, "live": None}
    with cards:
        counts = cards.finish()
        assert (counts.accepted, counts.duplicate) == (12, 0)
        assert len(cards.labels()) == 12
        cards.wait(seconds=1)
        assert not list(cards.folder.glob("load-*"))


def test_a_load_that_was_never_committed_does_nothing_and_is_deleted(cards):
    def interrupted():
        raise KeyboardInterrupt
        yield

    with pytest.raises(KeyboardInterrupt):
        StagingFolder(cards.folder).stage_and_commit(blocks.Packer(), interrupted())
    (left,) = cards.folder.glob("load-*")
    os.utime(left, (0, 0))
    cards.wait(seconds=1)
    assert not left.exists() and not cards.storage.checkpoint.loads


def test_a_load_whose_records_are_gone_holds_the_clock_until_it_is_replaced(cards, small_blocks):
    file = cards.file(*(payment(f"p{at}", day(-50)) for at in range(6)), chargeback("p0", day(-40)))
    commit = cards.commit(file, complete=SPAN)
    cards.wait(seconds=1)
    (cards.folder / f"load-{commit.id}.blocks").unlink()
    cards.commit(cards.file(payment("next", day(-50))))
    cards.wait(days=1)
    cards.wait(days=1)
    assert cards.says() == {} and not cards.processor.is_loading
    cards.now += timedelta(seconds=1)
    cards.load(file, complete=SPAN, replaces=True)
    assert cards.says() == {"p0": 1, "next": 0} | {f"p{at}": 0 for at in range(1, 6)}
