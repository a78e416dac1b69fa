"""The watermark of one input partition, on a clock that is moved by hand."""

from dataclasses import dataclass

import pytest
from confluent_kafka import TIMESTAMP_CREATE_TIME, TIMESTAMP_LOG_APPEND_TIME

from sidecar.kafka.input_problems import InputProblem
from sidecar.runtime.live.checkpoint import InputPosition
from sidecar.runtime.live.input_partition import InputPartition

NOW_MS = 100_000


def tick(time_ms):
    return 2000 * time_ms


@dataclass
class Message:
    at: int
    stamp_ms: int
    stamped_by: int = TIMESTAMP_LOG_APPEND_TIME

    def offset(self):
        return self.at

    def timestamp(self):
        return self.stamped_by, self.stamp_ms

    def __len__(self):
        return 100


class Clock:
    seconds = 0.0

    def __call__(self):
        return self.seconds


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def partition(clock):
    """It has been read up to 10 s, and a poll at 100 s found two more messages."""
    one = InputPartition(InputPosition("t", 0, 5, tick(10_000)), clock)
    one.note_end(tick(NOW_MS), 7)
    return one


def read_after(partition, forwarded=0):
    partition.forwarded(forwarded, NOW_MS)
    partition.update_watermark(tick(NOW_MS))
    return partition.position.read


def test_the_brokers_timestamps_carry_the_watermark_through_a_backlog(partition):
    partition.add(Message(5, 20_000), NOW_MS)
    partition.add(Message(6, 30_000), NOW_MS)
    assert [read_after(partition, n) for n in (0, 1, 1)] == [tick(20_000) - 1, tick(30_000) - 1, tick(NOW_MS)]


def test_a_producers_timestamps_carry_it_nowhere(partition):
    partition.add(Message(5, 50_000, TIMESTAMP_CREATE_TIME), NOW_MS)
    partition.add(Message(6, 60_000, TIMESTAMP_CREATE_TIME), NOW_MS)
    assert [read_after(partition, n) for n in (0, 1, 1)] == [tick(10_000), tick(10_000), tick(NOW_MS)]


def test_no_timestamp_carries_it_past_the_last_poll(partition):
    partition.add(Message(5, 500_000), NOW_MS)
    assert read_after(partition) == tick(NOW_MS)


def test_transaction_markers_at_the_end_do_not_hold_it(partition):
    partition.reach_stable_end(7)
    assert (read_after(partition), partition.position.offset) == (tick(NOW_MS), 7)


def test_an_open_transaction_holds_it_and_is_named_after_a_while(partition, clock):
    partition.reach_stable_end(5)
    assert (read_after(partition), partition.problem, partition.horizon_ms(NOW_MS)) == (tick(10_000), None, 10_000)
    clock.seconds = 11
    assert (partition.problem, partition.horizon_ms(NOW_MS)) == (InputProblem.OPEN_TRANSACTION, NOW_MS)
    partition.add(Message(5, 20_000), NOW_MS)
    assert partition.problem is None


def test_a_partition_with_no_leader_is_named_even_if_it_had_no_lag(clock):
    partition = InputPartition(InputPosition("t", 0, 5, tick(10_000)), clock)
    partition.note_end(tick(NOW_MS), None)
    assert read_after(partition) == tick(10_000)
    clock.seconds = 11
    assert partition.problem is InputProblem.NO_ANSWER


def test_after_a_loss_nothing_moves_until_the_outages_are_declared(partition):
    partition.fault = InputProblem.EXPIRED
    partition.reach_stable_end(7)
    assert (read_after(partition), partition.position.offset) == (tick(10_000), 5)
    partition.resume_after_loss("expired")
    partition.add(Message(6, 30_000), NOW_MS)
    assert (read_after(partition), partition.position.offset) == (tick(10_000), 5)
    partition.loss_reason = None
    assert (read_after(partition), partition.position.offset) == (tick(30_000) - 1, 6)


def test_it_pauses_far_ahead_of_the_clock_unless_it_holds_the_clock(partition):
    for offset in range(5, 20_010):
        partition.add(Message(offset, 50_000), NOW_MS)
    partition.forwarded(20_001, NOW_MS)
    assert not partition.is_too_far_ahead(tick(10_000))
    read_after(partition)
    assert [partition.is_too_far_ahead(tick(ms)) for ms in (10_000, 50_001)] == [True, False]
