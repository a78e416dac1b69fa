"""Time never overtakes a record, whether watermarks come with a chunk or in the clock topic."""

from collections import Counter

import pytest
from msgspec.structs import replace

from sidecar.rules.ticks import BEGINNING
from sidecar.runtime.live.board import Announcement, Board
from sidecar.runtime.live.checkpoint import decode_checkpoint
from sidecar.runtime.live.chunks import Watermarks
from sidecar.runtime.live.exchange import Exchange
from sidecar.runtime.live.pace import pace
from tests.runtime.live.simulation import World

IDLE = Announcement("ours", 0, 1, Watermarks(input=90), (0, 0), (0, 0), False, 0, False, False)


def clock_after(*announcements, version=1):
    board, at = Board("ours", 2), decode_checkpoint(None, 2)
    at.version, exchange = version, Exchange("ours", 0, at)
    for announcement in announcements:
        board.post(announcement)
    exchange.hear(board.view())
    return exchange.clock


def test_with_nothing_on_its_way_the_clock_is_the_lowest_input_watermark_and_no_chunk_is_sent():
    assert clock_after(IDLE, replace(IDLE, partition=1, watermarks=Watermarks(input=70))) == 70
    assert Exchange("ours", 0, decode_checkpoint(None, 2)).pack(Watermarks(9, 9, 9), {1: []}) == []


@pytest.mark.parametrize(
    "change",
    [{"chunks_sent": (1, 0)}, {"chunks_sent": (0, 1)}, {"has_backlog": True}, {"version": 2}, {"ledger_id": "old"}],
)
def test_otherwise_time_takes_every_hop(change):
    assert clock_after(IDLE, replace(IDLE, partition=1, **change)) == BEGINNING


def test_watermarks_wait_until_the_receiver_has_the_senders_rules():
    newer = [replace(IDLE, partition=number, version=2, watermarks=Watermarks(9, 9, 9)) for number in range(2)]
    assert (clock_after(*newer, version=1), clock_after(*newer, version=2)) == (BEGINNING, 9)


@pytest.mark.parametrize("partitions", [1, 6, 64, 256])
def test_the_pace_slows_with_the_quiet_and_stays_within_what_status_and_readiness_allow(partitions):
    behind, busy, idle = pace(partitions, 0, is_behind=True), pace(partitions, 0), pace(partitions, 86_400)
    assert busy.with_work_s <= behind.moved_s <= busy.moved_s < idle.moved_s <= idle.unchanged_s < 5


@pytest.mark.slow
def test_under_delays_deaths_and_skips_every_record_comes_before_its_time_and_the_log_is_trimmed():
    seen = Counter()
    for seed in range(25):
        try:
            seen += World(seed).run(3000)
        except AssertionError as error:
            error.add_note(f"with seed {seed}")
            raise
    rare = ("records", "skips", "shortcuts", "transactions left open", "own records through the log")
    assert min(seen[name] for name in rare) > 20
