import numpy as np
import pytest
from sklearn.metrics import accuracy_score, roc_auc_score

from sidecar.evidence.measures.delta import deltas
from sidecar.evidence.measures.models import by_model
from tests.evidence.desk import CATEGORY

CLASSES = ["billing", "fraud", "login"]


def test_each_version_is_judged_alone_and_never_on_a_score_made_after_the_answer(desk):
    for n in range(20):
        desk.decide(n, n % 2)
        desk.recommend(n, "good" if n < 10 else "bad", score=n % 2 if n < 10 else 1 - n % 2)
        desk.recommend(n, "guess", shadow=True, score=0.5)
        desk.recommend(n, "hindsight", at=5, shadow=True, score=n % 2)
    with desk.replay().cohort() as cohort:
        rows = by_model(cohort)
    found = {
        r["model_version"]: (r["decisions"], r["live"], r["scored_late"], r["model_quality"].auc.value) for r in rows
    }
    assert found == {
        "good": (10, 10, 0, 1),
        "bad": (10, 10, 0, 0),
        "guess": (20, 0, 0, pytest.approx(0.5)),
        "hindsight": (20, 0, 20, None),
    }


def test_categories_are_judged_on_the_scores_by_class(desk):
    desk.configure(CATEGORY)
    random = np.random.default_rng(2)
    scores = random.dirichlet([1, 1, 2], 90)
    truth = np.array([random.choice(3, p=row) for row in scores])
    for n, row in enumerate(scores):
        desk.decide(n, CLASSES[truth[n]])
        desk.recommend(n, "v1", scores=dict(zip(CLASSES, row, strict=True)))
        desk.recommend(n, "misspelt", shadow=True, scores={"Billing": 0.5, "Fraud": 0.5})
        desk.recommend(n, "logits", shadow=True, scores=dict(zip(CLASSES, np.log(row), strict=True)))
    with desk.replay().cohort() as cohort:
        found = {row["model_version"]: row["model_quality"] for row in by_model(cohort)}
    assert found["v1"].auc.value == pytest.approx(roc_auc_score(truth, scores, multi_class="ovr"))
    assert found["v1"].accuracy.value == pytest.approx(accuracy_score(truth, scores.argmax(1)))
    assert found["v1"].squared_error.value == pytest.approx(((scores - np.eye(3)[truth]) ** 2).sum(1).mean())
    assert (found["logits"].auc, found["logits"].squared_error.value) == (found["v1"].auc, None)
    assert found["misspelt"].accuracy.value is None


def test_opposite_errors_cancel_in_the_delta_and_show_in_its_groups(desk):
    for n in range(40):
        desk.decide(n, n % 2, selected="specialist" if n % 2 else "triage", region="north" if n < 20 else "south")
        desk.outcome(n, 1 - n % 2 if n < 20 else n % 2, "blind")
    with desk.replay().cohort() as cohort:
        found = deltas(cohort)
    assert (found["value"], found["differ"].value) == (0, 0.5)
    assert {row["action"]: row["value"] for row in found["by_action"]} == {"specialist": 0.5, "triage": -0.5}
    assert {row["subgroup"]: row["differ"].value for row in found["by_subgroup"]} == {"north": 1, "south": 0}


def test_categories_have_a_weighted_share_that_differ_and_no_delta(desk):
    desk.configure(CATEGORY)
    for name, found, chance in (("a", "fraud", 0.1), ("b", "billing", 0.5)):
        desk.decide(name, "billing")
        desk.outcome(name, found, "blind", sample_probability=chance)
    with desk.replay().cohort() as cohort:
        found = deltas(cohort)
    assert (found["pairs"], found["value"], found["differ"].value) == (2, None, pytest.approx(10 / 12))
