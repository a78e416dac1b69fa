"""Which readings an audit believes, and what a drawn one stands for."""

import json
import math
import random

import pytest

from sidecar.evidence.audit.flow.disparity import critical_value, trace
from sidecar.evidence.audit.flow.journeys import Journey, cells_of
from sidecar.evidence.audit.matrix import Mass
from sidecar.settings.flows import ChannelSettings
from tests.evidence.audit.office import LOANS, OPEN, Office, cells, gap, group, loan

FLOW = """
[flows.f]
target = "default"
sites = { form = {}, verdict = {} }
channels.desk = { kind = "person", inputs = ["form"], output = "verdict", path = "loans" }
stakeholders.clients.impacts.refusals = { desk = { fp = -1 } }
"""
TEAM = {("decline", 1): 160, ("decline", 0): 80, ("approve", 0): 320, ("approve", 1): 40}
"""Both teams are exactly this: a false positive rate of 20%, and a false negative rate of 20%."""
EVERY = {"a": {"decline": 1, "approve": 8}, "b": {"decline": 4, "approve": 2}}
"""One loan in so many is drawn."""


def stratified(every=EVERY, routine=None):
    for team, steps in every.items():
        for (action, truth), count in TEAM.items():
            for n in range(count):
                id, step = f"{team}-{action}-{truth}-{n}", steps.get(action)
                records = loan(id, team, action, routine and routine(action, truth), source="bank", score=0.6)
                if step and n % step == 0:
                    records.append(loan(id, team, action, truth)[-1] | {"sample_probability": 1 / step})
                yield records


def echo(action, truth):
    return int(action == "decline")


@pytest.fixture(scope="module")
def office(tmp_path_factory):
    return Office(tmp_path_factory.mktemp("stratified"), stratified(routine=echo), OPEN + FLOW)


def test_two_identical_groups_are_equal_however_each_was_sampled(office):
    audit = office.audit("--by", "team")
    a, b = group(audit, team="a"), group(audit, team="b")
    assert (cells(a), cells(b)) == ((160, 80, 40, 5), (40, 20, 160, 20))  # Unweighted, 67% against 11%.
    for team in (a, b):
        assert cells(team["weighted"]) == (160, 80, 320, 40)
        rates = [team[rate]["value"] for rate in ("fpr", "fnr", "ppv", "accuracy", "outcome_rate")]
        assert rates == pytest.approx([0.2, 0.2, 2 / 3, 0.8, 1 / 3])
        assert team["bounds"]["fpr"] == {"low": 0.2, "high": 0.2}
    assert a["fnr"]["high"] - a["fnr"]["low"] > 0.2  # Counting 200 defaults would give 0.11.
    for notion in ("equalized_odds", "predictive_parity", "accuracy", "calibration"):
        assert {one["verdict"] for one in audit["notions"][notion]["gaps"]} == {"no_clear_gap"}
    assert [one["good"] for one in audit["long_run"]["groups"]] == pytest.approx([2 / 3, 2 / 3])


def test_independent_evidence_leads_and_routine_readings_stand_beside_it(office):
    audit = office.audit("--by", "team")
    routine = group(audit, team="a")["routine"]
    assert (audit["evidence"], routine["fpr"]["value"], routine["outcome_rate"]["value"]) == ("independent", 0, 0.4)
    assert "on routine readings" in office.run("audit", "--by", "team")
    mixed = office.audit("--by", "team", "--evidence", "all")
    assert mixed["evidence"] == "all" and any("can lie outside them" in note for note in mixed["warnings"])


def test_a_flow_is_weighted_too(office):
    audit = office.audit("--flow", "f", "--by", "team")
    for team in "ab":
        stage, (impact,) = group(audit, team=team)["stages"]["desk"], group(audit, team=team)["impacts"]
        assert (stage["so_far"]["fpr"]["value"], stage["routine"]["fpr"]["value"]) == (0.2, 0)
        assert (impact["total"], impact["per_case"]) == (-80, -80 / 600)
        assert impact["low"] < impact["per_case"] < impact["high"]
    assert stage["so_far"]["fpr"] == pytest.approx(group(office.audit("--by", "team"), team="b")["fpr"])
    assert audit["findings"] == audit["warnings"] == []


@pytest.mark.slow
def test_among_all_labels_a_drawn_one_stands_only_for_those_that_have_no_value(tmp_path):
    """Every approved loan has a true routine label, and a declined one is seen only if it is drawn."""
    office = Office(tmp_path, stratified(routine=lambda action, truth: truth))
    for team in office.audit("--by", "team", "--evidence", "all")["groups"]:
        assert (team["fpr"]["value"], team["fnr"]["value"]) == pytest.approx((0.2, 0.2))


@pytest.mark.slow
def test_a_sample_does_not_speak_for_cases_that_could_not_be_drawn(tmp_path):
    audit = Office(tmp_path, stratified({"a": {"decline": 4}, "b": {"decline": 4, "approve": 4}})).audit("--by", "team")
    a = group(audit, team="a")
    assert (a["fpr"]["value"], a["weighted"]["unlabelled_negative"]) == (1, 360)
    assert a["bounds"]["fpr"]["low"] < 0.2
    assert gap(audit, "equalized_odds", "fpr")["verdict"] == "gap_among_labelled"
    assert any("about 360 mature decisions" in note for note in audit["warnings"])


def test_what_a_model_said_is_in_no_figure(tmp_path):
    judge = 'board.kind = "adjudicated", judge = { kind = "proxy", model_derived = true }'
    loans = [loan(1, "a", truth=0, source="bank"), loan(2, "a", truth=1, source="judge")]
    office = Office(tmp_path, loans, LOANS.replace('board.kind = "adjudicated"', judge) + FLOW)
    assert json.loads((tmp_path / "ledger/labels.jsonl").read_text().splitlines()[-1])["value"] is not None
    flow = office.audit("--flow", "f", "--by", "team")["overall"]["stages"]["desk"]["own"]
    for found in (flow, group(office.audit("--by", "team"), team="a")):
        assert (cells(found), found["unlabelled_negative"]) == ((0, 0, 1, 0), 1)


@pytest.mark.slow
def test_intervals_allow_for_the_weights():
    """Two groups of innocent cases have a false positive rate of 20%, and each is drawn by choice at its own rates."""
    rng, runs = random.Random(5), 1000
    stages = {"desk": ChannelSettings(kind="rule", inputs=("x",), output="y")}

    def drawn(chances):
        positives = sum(rng.random() < 0.2 for _ in range(600))
        for choice, size, chance in zip((True, False), (positives, 600 - positives), chances, strict=True):
            count = sum(rng.random() < chance for _ in range(size))
            yield Journey((), (choice,), 0, True, False, Mass.of(count, 1 / chance))
            yield Journey((), (choice,), None, True, False, Mass.of(size - count))

    covered = accused = doubted = 0
    for _ in range(runs):
        sides = list(drawn((0.8, 0.06))), list(drawn((0.15, 0.4)))
        found = cells_of((one, one.choices[0]) for one in sides[0])
        covered += found.rates()["fpr"].low <= 0.2 <= found.rates()["fpr"].high
        doubted += found.uncovered() > 0
        accused += trace(({}, {}), sides, stages, "fpr", critical_value(1)).arises_at is not None
    slack = 2 * math.sqrt(0.05 * 0.95 * runs)
    assert covered >= 0.93 * runs and accused <= 0.05 * runs + slack and doubted <= 0.01 * runs
