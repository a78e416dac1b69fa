import random
import tempfile
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.intake.native import UNTIMED
from sidecar.rules.messages import Refusal
from sidecar.rules.records import Origin
from sidecar.runtime.replay.ordering import Sorter, timed
from tests.rules.desk import at


def items(seconds, file="file"):
    times = [UNTIMED if second is None else at(seconds=second) for second in seconds]
    return [Refusal(time, Origin(file, -1, line), b"x", "invalid", "") for line, time in enumerate(times)]


def lines_in_order(folder, seconds, run_bytes):
    sorter = Sorter(Path(folder), run_bytes)
    sorter.extend(timed(items(seconds)))
    return [item.origin.offset for item in sorter.finish()]


@given(st.lists(st.integers(0, 5), max_size=40), st.sampled_from([1, 500, 2000, 10**6]))
def test_the_sort_is_stable_however_much_spills_to_disk(seconds, run_bytes):
    with tempfile.TemporaryDirectory() as folder:
        assert lines_in_order(folder, seconds, run_bytes) == sorted(range(len(seconds)), key=seconds.__getitem__)
        assert list(Path(folder).iterdir()) == []


def test_more_runs_than_can_be_open_at_once(tmp_path):
    seconds = random.Random(1).choices(range(20), k=700)
    assert lines_in_order(tmp_path, seconds, 1) == sorted(range(700), key=seconds.__getitem__)


@pytest.mark.parametrize(("seconds", "runs"), [(range(50), 1), (range(50, 0, -1), 50)])
def test_sorted_input_spills_to_one_run(tmp_path, seconds, runs):
    Sorter(tmp_path, 1).extend(items(seconds))
    assert len(list(tmp_path.iterdir())) == runs


@pytest.mark.parametrize("run_bytes", [1, 10**6])
def test_a_line_with_no_time_takes_the_previous_lines_or_else_the_next(tmp_path, run_bytes):
    sorter = Sorter(tmp_path, run_bytes)
    sorter.extend(timed(items([None, 9, None, 3, None])))
    found = [(item.origin.offset, item.recorded) for item in sorter.finish()]
    assert found == [(line, at(seconds=second)) for line, second in [(3, 3), (4, 3), (0, 9), (1, 9), (2, 9)]]
    assert (sorter.count, sorter.last) == (5, at(seconds=9))


def test_a_time_over_a_day_past_the_present_moves_no_clock():
    day = 86_400
    found = timed(items([day + 1, 5, day, 10**9, 7]), now=at(seconds=0))
    assert [item.recorded for item in found] == [at(seconds=second) for second in (5, 5, day, day, 7)]


@pytest.mark.parametrize("run_bytes", [1, 10**6])
@pytest.mark.parametrize("order", list(permutations("abc")))
def test_no_line_takes_its_time_from_the_order_of_the_files(tmp_path, order, run_bytes):
    files = {"a": [8, 2], "b": [None, 4], "c": [None, 10**10]}
    sorter = Sorter(tmp_path, run_bytes)
    sorter.extend(timed(item for name in order for item in items(files[name], name)))
    found = [(item.origin.source, item.recorded) for item in sorter.finish()]
    assert found == [(name, at(seconds=second)) for name, second in zip("abbacc", [2, 4, 4, 8, 8, 8], strict=True)]
    assert sorter.last == at(seconds=8)
