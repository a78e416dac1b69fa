import numpy as np
import pytest
from scipy import stats

from sidecar.evidence.statistics import Sums, difference, mean, ratio, share
from sidecar.evidence.text import table


def sums(totals, sizes):
    """For cases with `sizes` rows, of which `totals` are 1 and the rest 0."""
    y, m = np.array(totals, float), np.array(sizes, float)
    return Sums(len(y), y.sum(), m.sum(), y @ y, y @ m, m @ m, m.sum(), y.sum(), (y == m).all() * 1, y.any() * 1)


@pytest.mark.parametrize(("hits", "size"), [(0, 1), (0, 40), (7, 40), (40, 40), (2253, 6216)])
def test_separate_cases_get_wilsons_interval(hits, size):
    expected = stats.binomtest(hits, size).proportion_ci(method="wilson")
    found = share(sums([1] * hits + [0] * (size - hits), [1] * size))
    assert (found.low, found.high) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("hits", [0, 7, 40])
def test_repeating_every_case_adds_no_evidence(hits):
    once, often = ratio(hits, 40), share(sums([50] * hits + [0] * (40 - hits), [50] * 40))
    assert often.low <= once.low + 1e-12 and often.high >= once.high - 1e-12
    assert often.high - often.low < 1.1 * (once.high - once.low)


def test_one_case_is_one_observation_however_many_rows_it_has():
    found = share(sums([500], [1000]))
    assert found.low < 0.06 and found.high > 0.94
    assert mean(sums([500], [1000])).low is None


def test_the_interval_covers_the_truth_when_a_cases_rows_are_alike():
    random, clustered, by_row = np.random.default_rng(1), 0, 0
    for _ in range(500):
        sizes = random.integers(1, 30, 40)
        totals = random.binomial(sizes, random.beta(0.6, 1.4, 40))
        ours, naive = share(sums(totals, sizes)), ratio(totals.sum(), sizes.sum())
        clustered += ours.low <= 0.3 <= ours.high
        by_row += naive.low <= 0.3 <= naive.high
    assert 0.92 < clustered / 500 < 0.99
    assert by_row / 500 < 0.7


def test_a_mean_gets_students_interval():
    values = [3.5, 0, 12, 7, 7, 1.25]
    found = mean(sums(values, [1] * 6))
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))


def test_a_difference_lies_around_the_gap_and_needs_both_sides():
    gap = difference(ratio(56, 70), ratio(48, 80))
    assert (gap.value, gap.low, gap.high) == pytest.approx((0.2, 0.0524, 0.3339), abs=1e-4)
    assert difference(ratio(1, 2), ratio(0, 0)).value is None


def test_a_table_keeps_users_text_as_text():
    shown = table(["a\x1b[2J"], [["\x1b]0;x\x07\nPASS\u202e"], ["007"], ["1e3"]])
    assert all(line.isprintable() for line in shown.split("\n"))
    assert [line.strip() for line in shown.split("\n")[3:]] == ["007", "1e3"]
