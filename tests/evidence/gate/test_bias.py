"""Routine labels against independent ones, and the audit's gaps against the path's limits."""

import pytest

from sidecar.errors import SidecarError
from tests.evidence.desk import exported
from tests.evidence.gate.lender import CONTEST, DECLINES, Lender

pytestmark = pytest.mark.slow

CHECK = "routine_labels_biased"


def test_labels_that_echo_the_model_block_and_the_independent_ones_may_be_exported_alone(tmp_path):
    lender, truth = Lender(tmp_path), {}
    for name, _, default in lender.applicants(200):
        echo = lender.chance(0.5)
        lender.lend(name, echo, "refer" if echo else "approve")
        lender.review(name, default, 0.25)
        if name % 3 == 0:
            lender.outcome(name, echo, "board", saw_model_output=True)
        truth[str(name)] = default
    lender.blocks(CHECK, "--evidence independent")
    frame, manifest = exported(lender, "out", "--evidence", "independent")
    assert dict(frame.select("decision_id", "value").rows()).items() <= truth.items()
    assert set(frame.select("source", "observation_state", "weight").rows()) == {("blind", "independent", 4)}
    assert "says nothing of the routine labels" in manifest["gate"]["claim"]


def test_a_bias_in_one_subgroup_blocks_though_the_whole_is_within_the_limit(tmp_path):
    lender = Lender(tmp_path)
    for name, _, default in lender.applicants(500):
        south = name % 10 == 0
        lender.lend(name, 1 if south else default, region="south" if south else "north")
        lender.review(name, default, 0.8)
    lender.blocks(CHECK, "off: for region = south")


def test_a_rare_value_that_is_mostly_missed_blocks(tmp_path):
    lender = Lender(tmp_path)
    for name in range(500):
        lender.lend(name, int(name in (0, 499)))
        if name < 490:
            lender.outcome(name, int(name < 16), "blind")
    lender.blocks(CHECK, "the share of the value 1 that they miss")


def test_a_sample_that_dwells_on_doubtful_cases_is_weighted_before_it_is_judged(tmp_path):
    lender = Lender(tmp_path)
    for name in range(600):
        doubtful, default = name < 24, name % 3 > 0
        lender.lend(name, default and not doubtful)
        lender.review(name, default, 1 if doubtful else 0.04)
    lender.passes()


def test_censored_readings_are_not_held_against_the_labels_or_the_sample(tmp_path):
    lender = Lender(tmp_path, target=DECLINES)
    for name, risk, default in lender.applicants(200):
        lender.lend(name, 0 if risk > 0.6 else default, "decline" if risk > 0.6 else "approve")
        lender.recommend(name, "v1", score=lender.random.random())
        lender.shadow(name, risk)
        lender.review(name, default, 0.7)
    assert "The routine labels were checked" in lender.passes(**CONTEST).claim


@pytest.mark.parametrize(
    ("routine", "saying"),
    [
        (lambda true, noise: true + 20 * noise, None),
        (lambda true, noise: true + 30, "routine minus independent is 30"),
        (lambda true, noise: 5000 + 100 * noise, "the share that differ"),
    ],
    ids=["a little noise", "shifted", "unrelated"],
)
def test_amounts_are_judged_in_standard_deviations(tmp_path, routine, saying):
    lender = Lender(tmp_path)
    for name in range(150):
        amount = lender.random.gauss(5000, 100)
        lender.lend(name, routine(amount, lender.random.gauss(0, 1)))
        lender.review(name, amount, 0.5)
    lender.blocks(CHECK, saying) if saying else lender.passes()


@pytest.mark.parametrize(
    ("routine", "saying"),
    [
        (lambda true, name: "abcd"[name // 4 % 4] if name % 25 == 0 else true, None),
        (lambda true, name: "a" if true == "b" and name % 3 else true, "in the share of a"),
        (lambda true, name: "abcd"[name // 4 % 4], "the share that differ"),
    ],
    ids=["a few slips", "one class for another", "unrelated"],
)
def test_categories_are_judged_class_by_class(tmp_path, routine, saying):
    lender = Lender(tmp_path, target='type = "category"')
    for name in range(300):
        lender.lend(name, routine("abcd"[name % 4], name))
        lender.review(name, "abcd"[name % 4], 0.8)
    lender.blocks(CHECK, saying) if saying else lender.passes()


@pytest.mark.parametrize(
    ("limits", "size", "verdict"),
    [
        ("", 300, "not_applicable"),
        ("equalized_odds = 0.1", 300, "block"),
        ("equalized_odds = 0.5, calibration = 0.1, statistical_parity = 0.1", 300, "pass"),
        ("equalized_odds = 0.1", 20, "not_applicable"),
    ],
)
def test_a_gap_between_groups_blocks_only_past_a_limit_that_the_path_sets(tmp_path, limits, size, verdict):
    lender = Lender(tmp_path, f"gate.max_disparity = {{ {limits} }}")
    for name in range(size):
        south, default = name % 2, name // 2 % 2
        declined = default or (south and name // 4 % 2)
        lender.lend(name, default, "decline" if declined else "approve", region="south" if south else "north")
    check = lender.replay().check("disparity")
    assert check.verdict == verdict and ("fpr is 0.49" in check.detail) == (verdict == "block")


def test_a_limit_on_an_unknown_notion_is_refused(tmp_path):
    with pytest.raises(SidecarError, match=r"max_disparity.*equalized_odds"):
        Lender(tmp_path, "gate.max_disparity = { equalised_odds = 0.1 }")
