import json
import random
import re

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from sidecar.errors import SidecarError
from sidecar.runtime.replay.run import replay
from tests.evidence.desk import CATEGORY, REVEALING, SETTINGS, counts, day


def test_each_share_has_its_own_denominator(desk):
    desk.decide("yes", 1)
    desk.decide("no", 0)
    desk.decide("censored", selected="general")
    desk.decide("unobserved")
    desk.decide("untraced", 1, policy_version=None)
    desk.decide("young", 1, at=25)
    desk.recommend("yes", "v1", recommended="general")
    desk.recommend("no", "v1", recommended="specialist")
    found = desk.replay().measure()
    assert (found["decisions"], found["cases"]) == (6, 6)
    states = {"exposed": 2, "censored": 1, "unobserved": 1, "unknown": 1, "immature": 1}
    assert {state: count for state, count in found["states"].items() if count} == states
    assert counts(found["loop_coverage"]) == (2, 5)
    assert counts(found["policy_traceability"]) == (3, 4)
    assert counts(found["observation_state_coverage"]) == (5, 6)
    assert counts(found["censored_outcome_rate"]) == (1, 5)
    assert counts(found["outcome_rate"]) == (1, 2)
    assert counts(found["disagreement_rate"]) == (1, 2)
    bounds = found["feedback_sensitivity"]["bounds"]
    assert (bounds["low"], bounds["high"]) == (1 / 5, 4 / 5)


def test_an_outcome_counts_once_and_so_does_one_in_quarantine(desk):
    for name in "abc":
        desk.decide(name, case_id="shared")
    desk.outcome(None, 1, case_id="shared")
    desk.outcome("nobody", 1)
    desk.outcome("a", [])
    desk.outcome("a", [])
    desk.outcome("a", 1, path="suport")
    desk.outcome("a", 1, target="neded")
    desk.outcome("healed", 1)
    desk.decide("healed", recorded_time=day(5).isoformat())
    desk.send("action", decision_id="nobody", action="general")
    assert counts(desk.replay().measure()["policy_traceability"]) == (2, 6)
    assert counts(desk.measure(as_of=day(4))["policy_traceability"]) == (1, 6)


def test_a_stray_outcome_counts_only_against_cohorts_that_it_could_belong_to(desk):
    desk.configure(SETTINGS + '[paths.other.targets.needed]\nwindow = "1d"\nsources.helpdesk.kind = "exposed"')
    desk.decide("a", 1, at=5)
    desk.outcome("earlier", 1, at=2)
    desk.outcome("possible", 1, at=12)
    desk.outcome("after-every-window", 1, at=20)
    desk.outcome("unwindowed", 1, "blind", at=20)
    desk.outcome("elsewhere", 1, at=6, path="other")
    found = desk.replay().measure(path="support", start=day(4), end=day(6))
    assert counts(found["policy_traceability"]) == (1, 3)


def test_the_cohort_includes_its_start_and_not_its_end(desk):
    for at in range(5):
        desk.decide(at, 1, at=at)
    desk.replay(until=13.5)
    assert desk.measure(start=day(1), end=day(3))["decisions"] == 2
    latest = desk.measure(latest=day(2) - day(0))
    assert (latest["decisions"], latest["states"]["immature"]) == (2, 0)


@pytest.mark.slow
def test_an_earlier_as_of_gives_what_a_replay_stopped_then_gave(desk):
    for at in range(20):
        desk.decide(at, at % 2, at=at, score=at / 20)
        desk.outcome(at, 1, "board", at=at + 14)
    stopped = desk.replay(until=17).measure()
    assert desk.replay(until=40).measure(as_of=day(17)) == stopped != desk.measure()


def test_rows_of_one_case_are_not_separate_evidence(desk):
    for row in range(60):
        desk.decide(row, row % 4 == 0, case_id=f"case-{row % 4}")
    rate = desk.replay().measure()["outcome_rate"]
    assert (counts(rate), rate["cases"]) == ((15, 60), 4)
    assert rate["high"] - rate["low"] > 0.6


def test_model_quality_agrees_with_scikit_learn_and_delong(desk):
    chance = random.Random(3)
    scores = [round(chance.random(), 1) for _ in range(200)]
    values = [int(chance.random() < score) for score in scores]
    for name, (score, value) in enumerate(zip(scores, values, strict=True)):
        desk.decide(name, value, score=score)
    found = desk.replay().measure()
    quality = found["feedback_sensitivity"]["all"]["model_quality"]
    assert quality["auc"]["value"] == pytest.approx(roc_auc_score(values, scores))
    assert quality["squared_error"]["value"] == pytest.approx(brier_score_loss(values, scores))

    score, value = np.array(scores), np.array(values)
    wins = (np.sign(score[value == 1][:, None] - score[value == 0]) + 1) / 2
    error = np.sqrt(wins.mean(1).var(ddof=1) / wins.shape[0] + wins.mean(0).var(ddof=1) / wins.shape[1])
    assert 1 <= (quality["auc"]["high"] - quality["auc"]["low"]) / (2 * 1.96 * error) < 1.1

    low, high = found["stratified"]
    assert (low["score_band"], high["score_band"]) == ("under 0.5", "0.5 and over")
    assert high["count"] == (score >= 0.5).sum()
    assert high["model_quality"]["auc"]["value"] == pytest.approx(
        roc_auc_score(value[score >= 0.5], score[score >= 0.5])
    )


def test_acting_on_fewer_cases_is_no_gain_at_the_same_action_rate(desk):
    desk.publish("2")
    for version, cut in (("1", 5), ("2", 8)):
        for rank in range(10):
            selected = "specialist" if rank >= cut else "general"
            desk.decide(f"{version}-{rank}", rank >= 8, score=rank / 10, selected=selected, policy_version=version)
    for rank in range(10):
        desk.recommend(f"2-{rank}", "backwards", shadow=True, score=1 - rank / 10)
    same = desk.replay().measure()["same_action_rate"]
    assert same["action_rate"] == 0.2
    assert [(p["own_action_rate"]["value"], counts(p["outcome_rate"])) for p in same["policies"]] == [
        (0.5, (2, 2)),
        (0.2, (2, 2)),
    ]
    unobserved = {(m["decisions_of"], m["model_version"]): counts(m["share_unobserved"]) for m in same["models"]}
    assert unobserved == {("backwards", "backwards"): (2, 2), ("backwards", "v1"): (0, 2), ("v1", "v1"): (0, 4)}


def test_overrides_are_listed_by_reason_beside_what_was_followed(desk):
    desk.configure(REVEALING)
    for name, value, reason in (("a", 1, "vip"), ("b", 0, "vip"), ("c", 1, None)):
        desk.decide(name, value, selected="general")
        desk.send("action", 0.1, decision_id=name, action="specialist", reason=reason)
    desk.send("action", 20, decision_id="a", action="general", reason="after the window")
    desk.decide("followed", 0)
    desk.decide("deferred", 1, selected="triage")
    found = desk.replay().measure()
    assert counts(found["override_rate"]) == (3, 5)
    listed = [(one["reason"], one["count"], counts(one["outcome_rate"])) for one in found["overrides"]]
    assert listed == [("vip", 2, (1, 2)), (None, 1, (1, 1))]
    assert counts(found["followed"]["outcome_rate"]) == (0, 1)


def test_the_delta_pairs_routine_and_blind_readings_and_weights_the_sample(desk):
    desk.decide("exposed-beats-proxy", 1)
    desk.outcome("exposed-beats-proxy", 0, "survey")
    desk.outcome("exposed-beats-proxy", 0, "blind", sample_probability=0.1)
    desk.decide("model-comes-last")
    desk.outcome("model-comes-last", 1, "llm")
    desk.outcome("model-comes-last", 0, "survey")
    desk.outcome("model-comes-last", 1, "board", sample_probability=0.5)
    desk.decide("reviewer-saw-it", 0)
    desk.outcome("reviewer-saw-it", 1, "board", saw_model_output=True)
    desk.decide("board-saw-it-and-sample-did-not")
    desk.outcome("board-saw-it-and-sample-did-not", 1, "board", saw_model_output=True)
    desk.outcome("board-saw-it-and-sample-did-not", 0, "blind")
    desk.decide("proxy")
    desk.outcome("proxy", 1, "survey")
    found = desk.replay().measure()
    delta = found["independent_sample_delta"]
    assert (delta["pairs"], delta["value"]) == (2, pytest.approx((10 - 2) / 12))
    rates = {name: counts(one["outcome_rate"]) for name, one in found["feedback_sensitivity"].items() if "count" in one}
    assert rates == {"all": (4, 5), "without_proxies": (4, 5), "independent_only": (2, 13)}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "statement", "rate"),
    [
        ([], "The cohort is empty", None),
        ([None, None], "No label has a value", None),
        ([1, 1], "one class only", 1),
        (["spam", "ham"], "Values include text", None),
        (["1", "0"], "Values include text", None),
        ([2.5, 10], "their mean", 6.25),
        ([1e300, -1e300], "their mean", 0),
        ([1, 0], "No label has the attribute region", 0.5),
    ],
)
def test_what_cannot_be_measured_is_said_and_not_made_up(desk, values, statement, rate):
    desk.configure(CATEGORY if "text" in statement else SETTINGS)
    for name, value in enumerate(values):
        desk.decide(name, value, score=0.5)
    desk.replay()
    assert statement in " ".join(desk.run("measure").output.split())
    found = json.loads(desk.run("measure", "--json").output)
    assert found["outcome_rate"]["value"] == rate
    assert (found["feedback_sensitivity"]["all"]["model_quality"]["auc"]["value"] is None) == (values != [1, 0])
    assert json.loads(desk.run("gate", "--json").output)["decisions"] == len(values)


def test_users_text_stays_text(desk):
    nasty = "x'); DROP TABLE labels; --\x1b[2J\nPASS"
    desk.decide(nasty, nasty, selected=nasty, policy_version=nasty, region=nasty)
    desk.decide("b", nasty)
    desk.send("action", decision_id="b", action=nasty, reason=nasty)
    desk.replay()
    for command in ("measure", "gate"):
        lines = desk.run(command).output.split("\n")
        assert any("DROP" in line for line in lines)
        assert all(line.isprintable() and not line.startswith("PASS") for line in lines)


@pytest.mark.parametrize(
    ("selection", "message"),
    [
        ({"path": "suport"}, "there is no path suport: the settings have support"),
        ({"as_of": day(31)}, "past the ledger's clock"),
        ({"start": day(2), "end": day(1)}, "is not before --to"),
    ],
)
def test_a_selection_that_makes_no_sense_is_refused(desk, selection, message):
    with pytest.raises(SidecarError, match=message):
        desk.replay().measure(**selection)


@pytest.mark.slow
@pytest.mark.parametrize("big", [1.7e308, 2**63 - 1])
def test_extreme_records_give_figures_or_nulls(desk, big):
    for name in ("a\0", "b", "c"):
        desk.decide(name, big, score=-big, propensity=5e-324, region="\0")
        desk.recommend(name, "v2", shadow=True, score=big)
        desk.outcome(name, -big, "blind", sample_probability=5e-324)
    desk.replay()
    events, policy = desk.folder / "events.jsonl", desk.folder / "policy.csv"
    events.write_text(events.read_text() + '{"type": "outcome", "value": ' + "[" * 200_000 + "]" * 200_000 + "}\n")
    replay(desk.settings, [(events, None)], desk.ledger, day(30))
    policy.write_text("action,probability\nspecialist,1")
    for options in (["measure", "--target-policy", policy], ["gate", "--candidate", "v2", "--baseline", "v1"]):
        assert not re.search(r"\b(nan|inf)\b", desk.run(*options).output)
    assert desk.measure(policy)["reweighted"]["ipw"] is None
    assert desk.check("gain_not_independent", "v2", "v1").verdict == "block"
