import math

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, roc_auc_score

from benchmarks import gain
from sidecar.evidence.gate.sequence import Labelled, Metric, boundary, compare


def models(size=200):
    random = np.random.default_rng(1)
    case, weight, truth = np.arange(size), np.ones(size), (random.random(size) < 0.3).astype(float)
    return [Labelled(case, weight, truth, np.round(skill * truth + random.random(size) / 2, 1)) for skill in (0.3, 0.1)]


@pytest.mark.parametrize(
    ("cases", "bound"), [(30, 19.339557280328), (200, 42.924337188268), (1500, 124.080933464737), (1e6, 4071.919648962)]
)
def test_the_boundary_is_that_of_confseq(cases, bound):
    """The bounds are what confseq's `normal_mixture_bound(cases, 0.05, 200, 0.05, is_one_sided=False)` gives."""
    assert boundary(cases) * math.sqrt(cases) == pytest.approx(bound, rel=1e-10)


def test_a_single_look_is_students_paired_interval_and_the_sequence_is_wider():
    candidate, baseline = models()
    found = compare(Metric.SQUARED_ERROR, candidate, baseline)
    errors = [(rows.said - rows.truth) ** 2 for rows in (baseline, candidate)]
    once, sequence = found.once(), found.sequence()
    assert (once.low, once.high) == pytest.approx(tuple(stats.ttest_rel(*errors).confidence_interval()))
    assert 3 < (found.gain - sequence.low) / found.standard_error < 3.3


def test_a_case_that_is_repeated_adds_no_evidence():
    repeated = [Labelled(*(np.repeat(column, 5) for column in rows[:4])) for rows in models()]
    for metric in (Metric.SQUARED_ERROR, Metric.AUC):
        assert compare(metric, *repeated).sequence().low == pytest.approx(compare(metric, *models()).sequence().low)


def test_weighted_figures_are_those_of_scikit_learn():
    weight = np.random.default_rng(2).choice([1.0, 9.0], 200)
    candidate, baseline = (rows._replace(weight=weight) for rows in models())
    expected = roc_auc_score(candidate.truth, candidate.said, sample_weight=weight)
    assert compare(Metric.AUC, candidate, baseline).candidate == pytest.approx(expected)
    chosen = candidate._replace(said=(candidate.said > 0.4).astype(float))
    above, accuracy = (compare(metric, chosen, chosen).candidate for metric in (Metric.ABOVE_CHANCE, Metric.ACCURACY))
    kappa = cohen_kappa_score(chosen.truth, chosen.said, sample_weight=weight)
    assert above / (1 - (accuracy - above)) == pytest.approx(kappa)


def test_a_rare_outcome_that_the_heavy_cases_have_not_shown_yet_is_allowed_for():
    """Guessing low looks a sure gain, but one outcome among the cases of weight 20 would undo much of it."""
    weight, truth = np.repeat([20.0, 1.0], 50), (np.arange(100) >= 90).astype(float)
    low, high = (Labelled(np.arange(100), weight, truth, np.full(100, guess)) for guess in (0, 0.1))
    found = compare(Metric.SQUARED_ERROR, low, high)
    assert found.gain > 10 * found.standard_error and found.sequence().low < 0


@pytest.mark.slow
def test_equal_models_seldom_pass_in_thirty_looks_and_a_better_one_mostly_does():
    paired = gain.Scenario("paired")
    assert gain.share_passing(paired, gain.BASELINE_NOISE, 60) <= 0.05
    assert gain.share_passing(paired, gain.BASELINE_NOISE, 60, gain.single_look_passes) > 0.05
    assert gain.share_passing(paired, gain.BETTER_NOISE, 20) >= 0.8
