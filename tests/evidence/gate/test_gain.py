import random

import pytest
from sklearn.metrics import roc_auc_score

from sidecar.errors import SidecarError
from sidecar.evidence.gate.verdict import GAIN
from tests.evidence.desk import CATEGORY, SETTINGS
from tests.evidence.gate.lender import CONTEST, Lender

pytestmark = pytest.mark.slow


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


def test_a_failed_candidate_says_nothing_against_the_labels(tmp_path):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(100):
        lender.lend(name, default, score=risk)
        lender.shadow(name, 1 - risk)
        lender.review(name, default, 0.5)
    verdict = lender.judge(**CONTEST)
    assert (verdict.verdict, verdict.labels_verdict, verdict.candidate_verdict) == ("block", "pass", "block")
    assert verdict.text().endswith("Labels: PASS\nCandidate: BLOCK (gain_not_independent)")


@pytest.mark.parametrize("when", [{"at": 3}, {"recorded": 3}], ids=["scored late", "backdated"])
def test_scores_from_after_the_outcome_confirm_nothing(tmp_path, when):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(100):
        lender.lend(name, default, score=risk)
        lender.shadow(name, default, **when if name % 2 else {})
        lender.review(name, default, 1)
    lender.blocks(GAIN, "after an outcome was known", **CONTEST)


@pytest.mark.parametrize("scale", [1, 100], ids=["0 or 1", "amounts"])
def test_a_constant_is_no_gain_on_a_badly_calibrated_model_that_ranks_well(tmp_path, scale):
    lender = Lender(tmp_path)
    for name in range(200):
        default = name % 5 == 0
        lender.lend(name, score=scale * (0.8 + default / 10))
        lender.shadow(name, scale * 0.2)
        lender.review(name, scale * default, 1)
    lender.blocks(GAIN, "tells cases apart less well", **CONTEST)


def test_a_gain_needs_ten_cases_of_each_value(tmp_path):
    lender = Lender(tmp_path)
    for name in range(100):
        lender.lend(name, score=0.3)
        lender.shadow(name, 0.01)
        lender.review(name, name < 2, 1)
    lender.blocks(GAIN, "the rarer has 2", **CONTEST)


@pytest.mark.parametrize("at_random", [True, False])
def test_a_shadow_may_score_a_random_share_and_not_a_chosen_one(tmp_path, at_random):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(300):
        lender.lend(name, default, score=(score := lender.random.random()))
        lender.review(name, default, 1)
        if lender.chance(0.5) if at_random else abs(score - default) > 0.5:
            lender.shadow(name, risk if at_random else 0.5)
    lender.passes(**CONTEST) if at_random else lender.blocks(GAIN, "unlike those that only v1 did", **CONTEST)


def test_a_gain_claims_nothing_of_an_action_that_was_never_reviewed(tmp_path):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(200):
        lender.lend(name, default, "refer" if name < 40 else "approve", score=lender.random.random())
        lender.shadow(name, risk)
        lender.review(name, default, int(name >= 40))
    claim = lender.passes(**CONTEST).claim
    assert "Too few were checked under refer" in claim and "Nothing is shown for decisions under refer" in claim


def test_reviews_of_the_baselines_mistakes_alone_confirm_nothing(tmp_path):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(300):
        lender.lend(name, default, score=risk)
        lender.shadow(name, 0.5)
        if abs(risk - default) > 0.5:
            lender.outcome(name, default, "blind")
    lender.blocks(GAIN, "unlike the decisions that they should stand for", **CONTEST)


@pytest.mark.parametrize(
    ("flaw", "saying"),
    [
        (None, None),
        ("another week", "never ran at the same time"),
        ("a ramp", "of the period"),
        ("another region", "the share with region"),
        ("safer applicants", "the mean independent value"),
        ("hard cases dropped", "the share with an independent label"),
    ],
)
def test_models_side_by_side_must_have_had_like_cases(tmp_path, flaw, saying):
    lender = Lender(tmp_path)
    for name, risk, default in lender.applicants(400):
        at, south = name / 100, lender.chance(0.5)
        shares = {"another week": at >= 2, "a ramp": at / 4, "another region": south, "safer applicants": 1 - risk}
        new = lender.chance(shares.get(flaw, 0.5))
        lender.lend(name, at=at, region="south" if south else "north")
        lender.recommend(name, "v2" if new else "v1", at, score=risk if new else lender.random.random())
        if not (flaw == "hard cases dropped" and new and abs(risk - default) > 0.5):
            lender.review(name, default, 1, at + 1)
    if saying:
        lender.blocks(GAIN, saying, **CONTEST)
    else:
        assert "only if the split was random" in lender.passes(**CONTEST).claim


def test_scores_by_class_are_compared_by_their_squared_error(tmp_path):
    lender = Lender(tmp_path, target='type = "category"')
    for name in range(90):
        true, other = "abc"[name % 3], "abc"[(name + 1) % 3]
        lender.lend(name)
        lender.recommend(name, "v1", scores={"a": 0.4, "b": 0.3, "c": 0.3})
        lender.shadow(name, scores={true: 0.8, other: 0.2})
        lender.review(name, true, 1)
    figures = lender.passes(**CONTEST).checks[-1].figures["independent"]
    assert (figures["candidate"], figures["baseline"]) == pytest.approx((0.08, (0.54 + 2 * 0.74) / 3))
