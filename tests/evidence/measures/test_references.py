"""The estimators against other people's libraries, on the same labels."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from sidecar.evidence.measures.run import measure
from tests.evidence.desk import Desk

pytestmark = pytest.mark.slow
SIZE = 1500


class Survey:
    """A desk that misses three needs in ten, and a blind sample that favours high scores. Cases come in threes."""

    def __init__(self, folder):
        random, desk = np.random.default_rng(5), Desk(folder)
        self.case, self.score = np.arange(SIZE) // 3, random.beta(1, 2.5, SIZE)
        self.truth = (random.random(SIZE) < self.score).astype(int)
        self.routine = self.truth * (random.random(SIZE) < 0.7)
        chance = np.where(self.score > 0.4, 0.8, 0.3)
        self.drawn, self.weight = random.random(SIZE) < chance, 1 / chance
        for n in range(SIZE):
            desk.decide(n, int(self.routine[n]), score=self.score[n], case_id=f"case-{self.case[n]}")
            if self.drawn[n]:
                desk.outcome(n, int(self.truth[n]), "blind", sample_probability=chance[n])
        with desk.replay().cohort() as cohort:
            self.measures = measure(cohort)
            self.sums = cohort.sums({"rate": ("as_number(independent.value)", "independent_weight")})[0]["rate"]

    def agree(self, ours, theirs):
        """Ours also allows for errors too rare to have been seen, which adds under z² / n at each end."""
        return all(0 < more < 1.96**2 / self.sums.size() for more in (theirs[0] - ours[0], ours[1] - theirs[1]))


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    return Survey(tmp_path_factory.mktemp("survey"))


def test_the_corrected_rate_agrees_with_ppi_python(survey):
    from ppi_py import ppi_mean_ci, ppi_mean_pointestimate

    drawn, predictors = survey.drawn, np.column_stack([survey.routine, survey.score])
    truth, weight = survey.truth[drawn], survey.weight[drawn]
    held = predictors.clip(predictors[drawn].min(0), predictors[drawn].max(0))
    predicted = LinearRegression().fit(predictors[drawn], truth, weight).predict(held)
    ours = survey.measures["corrected_outcome_rate"]
    (theirs,) = ppi_mean_pointestimate(truth, predicted[drawn], predicted, lam=1, w=weight)
    assert ours.value == pytest.approx(theirs, abs=1e-9)
    (low,), (high,) = ppi_mean_ci(truth, predicted[drawn], predicted, alpha=0.05, lam=1, w=weight)
    assert survey.agree((ours.low, ours.high), (low, high))
    assert survey.routine.mean() < ours.low < survey.truth.mean() < ours.high


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_weighted_figures_of_repeated_cases_agree_with_samplics(survey):
    from samplics import PopParam, TaylorEstimator

    def reference(values):
        found, drawn = TaylorEstimator(PopParam.mean), survey.drawn
        found.estimate(values[drawn].astype(float), survey.weight[drawn], psu=survey.case[drawn])
        return found

    rate, theirs = survey.measures["feedback_sensitivity"]["independent_only"]["outcome_rate"], reference(survey.truth)
    assert (rate.value, survey.sums.variance()) == pytest.approx((theirs.point_est, theirs.variance))
    assert (rate.low, rate.high) == pytest.approx((theirs.lower_ci, theirs.upper_ci), abs=0.005)
    delta, theirs = survey.measures["independent_sample_delta"], reference(survey.routine - survey.truth)
    assert delta["value"] == pytest.approx(theirs.point_est)
    assert survey.agree((delta["low"], delta["high"]), (theirs.lower_ci, theirs.upper_ci))


def test_weighted_model_quality_agrees_with_scikit_learn(survey):
    truth, score, weight = (column[survey.drawn] for column in (survey.truth, survey.score, survey.weight))
    quality = survey.measures["by_model"][0]["independent_quality"]
    assert quality.auc.value == pytest.approx(roc_auc_score(truth, score, sample_weight=weight))
    assert quality.squared_error.value == pytest.approx(brier_score_loss(truth, score, sample_weight=weight))
