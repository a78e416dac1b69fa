"""Each notion finds what is planted for it, and nothing where nothing is."""

import itertools
import random

import numpy as np
import pytest

from sidecar.evidence.audit.process import held_out_auc
from sidecar.evidence.audit.thresholds import implied_threshold
from tests.evidence.audit.office import LOANS, Office, gap, loan

DECLARED = """
protected_features = ["Religion"]
distance = { income = 1, job = 0.05 }
near = 0.06
causal.graph = { team = ["postcode", "job"], postcode = ["rent"], job = ["income"] }
causal.resolving = ["job"]
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The model adds 0.2 for team b, people hold b to a lower bar still, and team c is treated as a is."""
    rng, loans = random.Random(3), []
    for id in range(1400):
        team, risk = rng.choice("aaabbcc"), rng.uniform(0, 0.8)
        score = risk + 0.2 * (team == "b")
        features = {
            "income": risk,
            "job": rng.choice(["clerk", "smith"]),
            "rent": rng.gauss(0, 3 if team == "b" else 0.5),  # Only its spread gives the team away.
            "reference": f"r{id}",
            "religion": "none",
        }
        action, selected = ("decline" if score >= bar else "approve" for bar in (0.4 if team == "b" else 0.5, 0.5))
        more = {"score": score, "features": features, "twin": risk, "selected": selected, "threshold": 0.5}
        loans.append(loan(id, team, action, int(rng.random() < risk), **more))
    return Office(tmp_path_factory.mktemp("planted"), loans, LOANS + DECLARED).audit("--by", "team")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("notion", "measure", "within", "size"),
    [
        ("statistical_parity", "mean_score", None, 0.2),
        ("benchmark_test", "positive_rate", None, 0.375),
        ("calibration", "outcome_rate", "under 0.5", -0.1),
        ("threshold_fairness", "effective_threshold", None, -0.1),
        ("causal_fairness", "twin_score_change", "twin:team", -0.2),
    ],
)
def test_a_planted_gap_is_found_at_its_size(planted, notion, measure, within, size):
    biased, fair = (gap(planted, notion, measure, team, within) for team in "bc")
    assert (biased["verdict"], fair["verdict"]) == ("gap", "no_clear_gap")
    assert biased["gap"]["low"] - 1e-6 <= size <= biased["gap"]["high"] + 1e-6


@pytest.mark.slow
def test_the_logged_threshold_hides_what_overrides_do(planted):
    assert gap(planted, "threshold_fairness", "logged_threshold")["gap"]["value"] == 0


@pytest.mark.slow
def test_only_pairs_across_the_biased_line_are_treated_unalike(planted):
    assert planted["notions"]["individual_fairness"]["details"]["within_groups"]["numerator"] == 0
    assert gap(planted, "individual_fairness", "unlike_scores")["verdict"] == "gap"


@pytest.mark.slow
def test_a_proxy_is_found_and_an_id_is_not_taken_for_one(planted):
    details = planted["notions"]["process_fairness"]["details"]
    assert (details["protected"], details["proxies"]) == (["religion"], ["rent"])


@pytest.mark.slow
def test_a_path_through_a_resolving_variable_is_accepted(planted):
    details = planted["notions"]["causal_fairness"]["details"]
    assert details == {
        "unresolved_paths": [["team", "postcode", "rent"]],
        "inputs_not_in_graph": ["reference", "religion"],
    }


def test_near_pairs_are_counted_as_a_plain_loop_counts_them(tmp_path):
    rng = random.Random(5)
    people = [(rng.random(), rng.choice("xy"), rng.random() / 5, rng.choice("12")) for _ in range(80)]
    loans = [
        loan(id, "ab"[id % 2], score=score, features={"income": income, "job": job}, version=version)
        for id, (income, job, score, version) in enumerate(people)
    ]
    pairs = [
        (abs(one[0] - other[0]) + 0.05 * (one[1] != other[1]), abs(one[2] - other[2]))
        for one, other in itertools.combinations(people, 2)
        if one[3] == other[3]
    ]
    broken = [apart > distance for distance, apart in pairs if distance <= 0.06]
    audit = Office(tmp_path, loans, LOANS + DECLARED).audit("--by", "team")
    found = audit["notions"]["individual_fairness"]["details"]["all_pairs"]
    assert (found["numerator"], found["denominator"]) == (sum(broken), len(broken))
    assert 0 < sum(broken) < len(broken)


def test_a_gap_that_the_strata_explain_vanishes_within_them(tmp_path):
    """The south declines 80% and the north 20%, of either team. Team b mostly applies in the south."""
    sizes = {("a", "north"): 200, ("a", "south"): 50, ("b", "north"): 50, ("b", "south"): 150}
    loans = [
        loan(f"{team}{town}{n}", team, "decline" if n % 5 < (4 if town == "south" else 1) else "approve", town=town)
        for (team, town), size in sizes.items()
        for n in range(size)
    ]
    audit = Office(tmp_path, loans).audit("--by", "team", "--given", "town")
    assert gap(audit, "benchmark_test", "positive_rate")["gap"]["value"] == pytest.approx(0.65 - 0.32)
    for stratum in (None, "north", "south"):
        found = gap(audit, "conditional_parity", "positive_rate", within=stratum)
        assert (found["gap"]["value"], found["verdict"]) == (pytest.approx(0), "no_clear_gap")


def test_a_notion_that_lacks_its_inputs_says_what_to_log(tmp_path):
    audit = Office(tmp_path, [loan(n, "ab"[n % 2]) for n in range(80)]).audit("--by", "team")
    lacking = {name: " ".join(one["needs"]) for name, one in audit["notions"].items() if not one["gaps"]}
    words = {
        "statistical_parity": "`score`",
        "conditional_parity": "--given",
        "equalized_odds": "Log outcomes",
        "predictive_parity": "Log outcomes",
        "accuracy": "Log outcomes",
        "calibration": "`score`",
        "threshold_fairness": "`threshold`",
        "individual_fairness": "audit.distance",
        "process_fairness": "`features`",
        "causal_fairness": "twin:team",
    }
    assert lacking.keys() == words.keys()
    assert [name for name, word in words.items() if word not in lacking[name]] == []
    assert "Log outcomes" in audit["long_run"]["needs"][0]


@pytest.mark.slow
def test_awkward_features_and_scores_are_survived(tmp_path):
    values = [None, True, 10**18, 1e308, -1e308, "x", [1], {"a": {}}, 0]
    loans = [
        loan(n, "ab"[n % 2], "decline" if n % 3 else "approve", n % 2, score=(1e308, -1e308, 5)[n % 3], twin=1e308,
             threshold=1e308, features={"income": values[n % 9], "job": values[n % 5], "": n, "size": 1e149 * (n % 3)})
        for n in range(90)
    ]  # fmt: skip
    office = Office(tmp_path, loans, LOANS + DECLARED)
    assert office.audit("--by", "team", "--given", "town")["notions"]["process_fairness"]["details"]["proxies"] == []
    office.run("report", "--out", tmp_path / "report.html")


def test_the_implied_threshold_follows_a_score_that_runs_downward():
    scores = np.arange(300.0, 800.0, 50)
    found = implied_threshold(scores, scores < 520, rising=False)
    assert (found.value, found.low, found.high) == (500, 500, 550)


def test_the_auc_of_a_known_signal_is_recovered():
    rng = np.random.default_rng(1)
    member = rng.random(6000) < 0.3
    found = held_out_auc((rng.random(6000) < np.where(member, 0.8, 0.2)).astype(int), member)
    assert found.low < 0.8 < found.high < found.low + 0.04
