import pytest

from benchmarks.coverage import LEAST, coverage


@pytest.mark.slow
@pytest.mark.parametrize("world", ["shares", "delta"])
def test_the_intervals_hold_the_truth_often_enough(world):
    """The benchmark has the other worlds, which take minutes."""
    found = {title: covered for title, _, covered, _ in coverage(world, 1000)}
    assert min(found.values()) >= LEAST, found
