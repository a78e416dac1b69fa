"""For each way in which too little is observed, a cohort that must block and a like one that must pass."""

import polars as pl
import pytest

from sidecar.runtime.replay.run import replay
from tests.evidence.desk import day, exported
from tests.evidence.gate.lender import DECLINES, Lender

pytestmark = pytest.mark.slow


def weighted_mean(frame):
    return (frame["value"] * frame["weight"]).sum() / frame["weight"].sum()


def test_labels_of_one_value_teach_nothing(tmp_path):
    lender = Lender(tmp_path)
    for name in range(20):
        lender.lend(name, 0)
    lender.blocks("nothing_to_learn", "has the value 0")
    lender.blocks("nothing_to_learn", "No label has an independent reading", evidence="independent")


def test_a_small_sample_alone_passes_and_says_what_it_stands_for(tmp_path):
    lender = Lender(tmp_path)
    for name, _, default in lender.applicants(300):
        lender.lend(name, region="abcde"[name % 5])
        lender.review(name, default, 0.12)
    assert "With their weights they stand for about" in lender.passes().claim


@pytest.mark.parametrize("flaw", ["no probability", "most never came back", "one lucky draw", "only of the declined"])
def test_reviews_that_are_no_sample_of_the_unobserved_do_not_stand_for_them(tmp_path, flaw):
    lender = Lender(tmp_path, target=DECLINES)
    for name in range(300):
        value, declined = name % 2, name >= 200
        lender.lend(name, value if name % 10 < 2 else None, "decline" if declined else "approve")
        if flaw == "no probability" and name % 3 == 0:
            lender.outcome(name, value, "blind")
        elif flaw == "most never came back" and name % 9 == 0:
            lender.outcome(name, value, "blind", sample_probability=0.5)
        elif flaw == "one lucky draw" and name == 5:
            lender.outcome(name, value, "blind", sample_probability=0.001)
        elif flaw == "only of the declined" and declined:
            lender.review(name, value, 0.5)
    lender.blocks("selective_observation")


def explore(lender, rate, approvals=("approve",)):
    """Most are declined, but for a random few. Return the true rate of default."""
    truth = []
    for name, risk, default in lender.applicants(600):
        approval = 1 if risk < 0.15 else rate(risk)
        approved = lender.chance(approval)
        selected = lender.random.choice(approvals) if approved else "decline"
        propensity = approval / len(approvals) if approved else 1 - approval
        lender.lend(name, default, selected, score=risk, propensity=propensity)
        truth.append(default)
    return sum(truth) / len(truth)


@pytest.mark.parametrize("approvals", [("approve",), ("approve", "approve with a limit")])
def test_exploration_in_every_band_passes_and_its_weights_recover_the_rate(tmp_path, approvals):
    lender = Lender(tmp_path, target=DECLINES)
    truth = explore(lender, lambda risk: 0.2, approvals)
    frame, manifest = exported(lender.replay(), "out")
    assert frame["value"].mean() < truth - 0.12 and weighted_mean(frame) == pytest.approx(truth, abs=0.1)
    assert manifest["stands_for"] == 600 and "only if the logged propensities are true" in manifest["gate"]["claim"]


def test_exploration_near_the_cut_alone_blocks(tmp_path):
    lender = Lender(tmp_path, target=DECLINES)
    explore(lender, lambda risk: 0.2 if risk < 0.55 else 0)
    lender.blocks("heavy_censoring", "bands: 0.5 and over")


@pytest.mark.parametrize("among_declined", [True, False])
def test_a_sample_answers_for_censoring_only_if_it_is_of_the_censored(tmp_path, among_declined):
    lender = Lender(tmp_path, target=DECLINES)
    for name, risk, default in lender.applicants(300):
        lender.lend(name, default, "approve" if name % 4 == 0 else "decline", score=risk)
        if among_declined or name % 4 == 0:
            lender.review(name, default, 0.2)
    lender.passes() if among_declined else lender.blocks("heavy_censoring")


@pytest.mark.parametrize("drawn_before", [5, 4])
def test_a_draw_answers_for_censoring_only_if_it_covers_the_period(tmp_path, drawn_before):
    lender, sheet = Lender(tmp_path, target=DECLINES), tmp_path / "reviews.csv"
    for name in range(200):
        lender.lend(name, name // 4 % 2, "approve" if name % 9 == 0 else "decline", at=name / 40)
    lender.replay().run(
        "sample", "--source=blind", "--size=80", f"--to={day(drawn_before).isoformat()}", "--out", sheet
    )
    reviews = pl.read_csv(sheet, infer_schema=False).head(70)
    reviews.with_columns(value=pl.col("decision_id").cast(int) // 4 % 2).write_csv(sheet)
    replay(lender.settings, [(tmp_path / "events.jsonl", None), (sheet, None)], lender.ledger, day(30))
    if drawn_before == 5:
        assert "10 of 80 drawn reviews have not come back" in lender.passes().claim
    else:
        lender.blocks("heavy_censoring", "say nothing about 20.0%")


def test_a_pass_with_some_censoring_claims_nothing_of_the_censored_or_of_bias(tmp_path):
    lender = Lender(tmp_path, target=DECLINES)
    for name in range(100):
        lender.lend(name, name % 2, "decline" if name < 40 else "approve")
    claim = lender.passes().claim
    assert "cover 60 of the cohort's 100" in claim and "Nothing stands for 40 censored decisions" in claim
    assert "Nothing independent has checked the 60 routine labels" in claim


def test_a_drawn_label_stands_for_others_only_where_there_are_no_routine_labels(tmp_path):
    """Three in four are reviewed. The approved, who never default, have routine labels as well."""
    lender = Lender(tmp_path, target=DECLINES)
    for name in range(120):
        declined = name >= 80
        lender.lend(name, None if name < 20 else 0, "decline" if declined else "approve")
        lender.outcome(name, 0, "survey")
        if name % 4:
            lender.outcome(name, int(declined), "blind", sample_probability=0.75)
    for evidence, rows in (("all", 105), ("independent", 90)):
        frame, manifest = exported(lender.replay(), evidence, "--evidence", evidence)
        assert (frame.height, manifest["stands_for"], weighted_mean(frame)) == (rows, 120, pytest.approx(1 / 3))
    assert manifest["left_out"]["not_independent"] == 15


@pytest.mark.parametrize(("approved", "blocks"), [(3, True), (9, False)])
def test_a_subgroup_needs_a_tenth_of_the_others_labels_under_an_action(tmp_path, approved, blocks):
    lender = Lender(tmp_path, target=DECLINES)
    for name in range(200):
        south = name < 80
        selected = "decline" if south and name >= approved else "approve"
        lender.lend(name, name % 2, selected, region="south" if south else "north")
    lender.blocks("subgroup_without_exposure", "region = south has 3") if blocks else lender.passes()


def test_many_small_subgroups_and_a_rare_action_pass(tmp_path):
    lender = Lender(tmp_path)
    for name, _, default in lender.applicants(900):
        selected = "refer" if lender.chance(0.05) else "escalate" if name == 0 else "approve"
        lender.lend(name, default ^ lender.chance(0.03), selected, region=f"r{name % 30}")
        lender.review(name, default, 0.4)
    lender.passes()


def test_a_subgroup_that_is_sampled_thinly_counts_for_its_weight(tmp_path):
    lender = Lender(tmp_path)
    for name in range(300):
        lender.lend(name, region="south" if name < 240 else "north")
        if name >= 240 or name % 20 == 0:
            lender.outcome(name, name // 20 % 2, "blind", sample_probability=1 if name >= 240 else 0.05)
    lender.passes()


@pytest.mark.parametrize(
    ("recorded", "late", "blocks"), [(2, 2, True), (2, 1, False), (0.5, 100, False)], ids=["late", "one", "in time"]
)
def test_features_that_were_logged_after_the_outcome_block(tmp_path, recorded, late, blocks):
    lender = Lender(tmp_path)
    for name in range(100):
        lender.lend(name, name % 2)
        lender.recommend(name, "v1", score=0.5, recorded_time=day(recorded if name < late else 0).isoformat())
        lender.shadow(name, 0.5, recorded=3)
    lender.blocks("leakage", "2 of 100") if blocks else lender.passes()


def test_a_censoring_action_must_occur_in_the_ledger_but_not_in_the_period(tmp_path):
    lender = Lender(tmp_path, target=DECLINES)
    lender.lend("a", 0, at=5)
    lender.lend("b", 1, "declined", at=5)
    lender.blocks("settings_mismatch", "commonest are approve; declined")
    lender.lend("earlier", selected="decline")
    lender.replay().passes(start=day(5))
