import random

import pytest
from sklearn.metrics import roc_auc_score

from sidecar.errors import SidecarError
from tests.evidence.desk import CATEGORY, SETTINGS


def contest(desk, blind=120, case=lambda name: name, says=lambda chance: {"score": chance}, value=int, **outcome):
    """Staff repeat a habit that has nothing to do with the need. `echo` has learnt it, and `better` the need."""
    chance, rows = random.Random(5), []
    for name in range(200):
        need, habit, noise = chance.random() < 0.5, chance.random() < 0.5, chance.random() / 5
        desk.decide(name, value(habit), case_id=str(case(name)))
        if name < blind:
            desk.outcome(name, value(need), "blind", **outcome)
        scores = {"v1": 0.4 + noise, "echo": 0.1 + 0.6 * habit + noise, "better": 0.35 + 0.15 * need + noise}
        for version, score in scores.items():
            desk.recommend(name, version, shadow=version != "v1", **says(score))
        rows.append(scores | {"need": need})
    desk.replay()
    return rows[:blind]


def judged(desk, candidate):
    return desk.check("gain_not_independent", candidate, "v1")


def test_a_gain_on_routine_labels_alone_blocks_and_a_real_one_passes(desk):
    rows = contest(desk)
    echo, better = judged(desk, "echo"), judged(desk, "better")
    assert (echo.verdict, better.verdict) == ("block", "pass")
    assert echo.figures["routine"]["gain"].low > 0 and "not confirmed" in echo.detail
    expected = sum((row["v1"] - row["need"]) ** 2 - (row["better"] - row["need"]) ** 2 for row in rows) / len(rows)
    assert better.figures["independent"]["gain"].value == pytest.approx(expected)


@pytest.mark.parametrize(
    "how", [{"blind": 0}, {"blind": 29}, {"case": lambda name: name % 10}, {"saw_model_output": True}]
)
def test_too_few_independent_cases_cannot_tell(desk, how):
    contest(desk, **how)
    check = judged(desk, "better")
    assert check.verdict == "block" and "too few independent cases" in check.detail


@pytest.mark.slow
def test_scores_that_are_not_probabilities_are_compared_by_rank(desk):
    rows = contest(desk, says=lambda chance: {"score": 1000 * chance})
    better = judged(desk, "better")
    assert (better.verdict, better.figures["metric"], judged(desk, "echo").verdict) == ("pass", "AUC", "block")
    new, old = (roc_auc_score([row["need"] for row in rows], [row[name] for row in rows]) for name in ("better", "v1"))
    assert better.figures["independent"]["gain"].value == pytest.approx(new - old)


@pytest.mark.parametrize("value", [int, lambda yes: "specialist" if yes else "general"])
def test_with_no_scores_the_recommended_actions_are_compared(desk, value):
    desk.configure(SETTINGS if value is int else CATEGORY)
    contest(desk, says=lambda chance: {"recommended": "specialist" if chance > 0.5 else "general"}, value=value)
    better = judged(desk, "better")
    assert (better.verdict, better.figures["metric"], judged(desk, "echo").verdict) == ("pass", "accuracy", "block")


def test_models_that_split_the_traffic_are_compared_apart(desk):
    for name in range(160):
        need, version = name % 4 < 2, "v2" if name % 2 else "v1"
        desk.decide(name)
        desk.recommend(name, version, score=(0.2 + 0.6 * need if name % 2 else 0.5) + name / 2000)
        desk.outcome(name, need, "blind")
    check = judged(desk.replay(), "v2")
    assert (check.verdict, check.figures["paired"]) == ("pass", False)
    assert "only if the split was random" in check.detail


def test_a_model_is_no_gain_on_its_own_copy_and_an_unknown_one_blocks(desk):
    for name in range(40):
        desk.decide(name, score=name / 40)
        desk.recommend(name, "copy", shadow=True, score=name / 40)
        desk.recommend(name, "copy", shadow=True, variant="twin", score=name % 2)
        desk.outcome(name, name % 2, "blind")
    assert judged(desk.replay(), "copy").verdict == "block"
    unknown = judged(desk, "v9")
    assert unknown.verdict == "block" and "v9 scored no decision" in unknown.detail
    with pytest.raises(SidecarError, match="both --candidate and --baseline"):
        desk.run("gate", "--candidate", "copy")
