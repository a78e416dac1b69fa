"""History that was loaded keeps its labels, and gains no value that its load had not earned."""

import pytest

from sidecar.errors import SidecarError
from tests.operate.load.cards import SETTINGS, Cards, chargeback, day, payment
from tests.operate.rebuild.ledgers import differences, rebuilt, says

pytestmark = pytest.mark.slow
LONGER = SETTINGS.replace('"30d"', '"40d"')
HISTORY = [payment("good", day(-150)), payment("fraud", day(-150)), chargeback("fraud", day(-115))]


def test_old_decisions_wait_for_their_vouch_however_long_ago_their_windows_ended(tmp_path):
    with Cards(tmp_path) as cards:
        cards.load(*HISTORY, chargeback("other", day(-1)))
        cards.report_daily(3)
        cards.load(chargeback("later", day(-2)), complete=(day(-160), day(0)))
    assert differences(cards.folder, rebuilt(cards.folder, SETTINGS)) == []
    assert says(rebuilt(cards.folder, LONGER), "fraud") == {"good": 0, "fraud": 1}


def test_loaded_outcomes_are_still_no_coverage(tmp_path):
    with Cards(tmp_path) as cards:
        cards.load(*HISTORY, *(chargeback(f"x{at}", day(-at)) for at in range(100, 152)))
        cards.report_daily(1)
    assert says(rebuilt(cards.folder, LONGER), "fraud") == {"good": ["feed_outage"], "fraud": ["feed_outage"]}


def test_a_decision_that_was_loaded_into_covered_time_keeps_its_gap_until_the_vouch(tmp_path):
    with Cards(tmp_path) as cards:
        cards.report_daily(45)
        cards.load(payment("late", day(1)))
        assert says(rebuilt(cards.folder.resolve(), LONGER), "fraud") == cards.says() == {"late": ["feed_outage"]}
        cards.load(chargeback("other", day(2)), complete=(day(0), day(45)))
        assert says(rebuilt(cards.folder, LONGER), "fraud") == cards.says() == {"late": 0}


def test_a_load_that_is_under_way_stops_a_rebuild(tmp_path, monkeypatch):
    monkeypatch.setattr("sidecar.runtime.loads.blocks._ITEMS", 1)
    with Cards(tmp_path) as cards:
        cards.commit(cards.file(*(payment(f"p{at}", day(-at)) for at in range(50))))
        cards.wait(seconds=1)
        assert cards.processor.is_loading
        with pytest.raises(SidecarError, match="still applying"):
            rebuilt(cards.folder, SETTINGS)
