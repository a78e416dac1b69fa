import itertools
import random

import pandas as pd
import pytest
from fairlearn import metrics
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, precision_score

from sidecar.errors import SidecarError
from sidecar.evidence.audit.matrix import Cells, Mass, Matrix
from tests.evidence.audit.office import CATEGORY, LOANS, Office, cells, gap, group, loan

STAGES = {"recommendation": "recommended", "decision": "selected", "action": "action"}


@pytest.fixture(scope="module")
def seeded(tmp_path_factory):
    rng, rows = random.Random(8), []
    for id in range(900):
        team, score = rng.choice("aabc"), rng.random()
        bars = {"recommended": 0.5, "selected": 0.6, "action": 0.3 if team == "b" else 0.6}
        choices = {name: "decline" if score > bar else "approve" for name, bar in bars.items()}
        truth = int(rng.random() < score)
        rows.append({"id": id, "team": team, "town": rng.choice("xy"), "score": score, "truth": truth, **choices})
    return Office(tmp_path_factory.mktemp("seeded"), [loan(**row) for row in rows]), pd.DataFrame(rows)


@pytest.mark.slow
@pytest.mark.parametrize(("stage", "by"), [("recommendation", "team"), ("decision", "town"), ("action", "team,town")])
def test_rates_agree_with_fairlearn(seeded, stage, by):
    office, frame = seeded
    expected = metrics.MetricFrame(
        metrics={
            "positive_rate": metrics.selection_rate,
            "fpr": metrics.false_positive_rate,
            "fnr": metrics.false_negative_rate,
            "ppv": precision_score,
            "npv": lambda truth, choice: precision_score(truth, choice, pos_label=0),
            "accuracy": accuracy_score,
        },
        y_true=frame.truth,
        y_pred=(frame[STAGES[stage]] == "decline").astype(int),
        sensitive_features=frame[by.split(",")],
    ).by_group
    expected["mean_score"] = frame.groupby(by.split(",")).score.mean()
    groups = office.audit("--by", by, "--stage", stage)["groups"]
    assert len(groups) == len(expected)
    for one in groups:
        key = tuple(one["group"].values())
        found = {name: one[name] if name == "mean_score" else one[name]["value"] for name in expected}
        assert found == pytest.approx(dict(expected.loc[key if len(key) > 1 else key[0]]))


def test_a_fair_model_can_sit_in_an_unfair_system(seeded):
    office, _ = seeded
    model, system = (office.audit("--by", "team", "--stage", stage) for stage in ("recommendation", "action"))
    assert gap(model, "equalized_odds", "fpr")["verdict"] == "no_clear_gap"
    assert gap(system, "equalized_odds", "fpr")["verdict"] == "gap"


@pytest.mark.slow
def test_the_reference_is_typed_or_declared_or_the_largest(seeded, tmp_path):
    office, _ = seeded
    assert office.audit("--by", "team")["reference"] == {"team": "a"}
    assert office.audit("--by", "team", "--reference", "c")["reference"] == {"team": "c"}
    declared = Office(tmp_path, [loan(1, "a"), loan(2, "a"), loan(3, 7)], LOANS + "reference.team = 7")
    assert declared.audit("--by", "team")["reference"] == {"team": "7"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "choose attributes with --by"),
        (("--by", "race"), "the attribute race is not kept"),
        (("--by", "team", "--given", "team"), "also in --by"),
        (("--by", "team", "--reference", "z"), "z is no group here"),
        (("--by", "team,town", "--reference", "a"), "once for each attribute"),
        (("--flow", "none"), "there is no flow none"),
    ],
)
def test_a_question_that_cannot_be_answered_says_why(tmp_path, arguments, message):
    with pytest.raises(SidecarError, match=message):
        Office(tmp_path, [loan(1, "a")]).audit(*arguments)


@pytest.mark.parametrize(("value", "settings"), [(2.5, LOANS), ("1", CATEGORY)], ids=["amount", "text"])
def test_values_other_than_0_and_1_are_refused(tmp_path, value, settings):
    with pytest.raises(SidecarError, match="the numbers 0 and 1"):
        Office(tmp_path, [loan(1, "a", truth=value)], settings).audit("--by", "team")


def test_an_audit_needs_to_know_which_actions_are_positive(tmp_path):
    office = Office(tmp_path, [loan(1, "a")], LOANS.replace('positive_actions = ["decline"]', ""))
    with pytest.raises(SidecarError, match=r"set paths\.loans\.audit\.positive_actions"):
        office.audit("--by", "team")


def test_labels_without_a_value_are_counted_and_never_placed(tmp_path):
    loans = [
        loan(1, "a", "decline", 1),
        loan(2, "a", "decline", 0),
        loan(3, "a", "approve", 0, source="bank"),
        loan(4, "a", "approve", 1, case=3),
        loan(5, "a", "decline", 1, source="bank"),  # Censored, whatever the bank says.
        loan(6, "a", "refer"),
        loan(7, "a", "decline", 1, day=10),
        loan(8, None),
    ]
    office = Office(tmp_path, loans)
    audit = office.audit("--by", "team")
    a = group(audit, team="a")
    assert (a["decisions"], a["cases"], a["labelled"], a["immature"], cells(a)) == (7, 6, 4, 1, (1, 1, 1, 1))
    assert (a["censored_rate"]["value"], a["unlabelled_rate"]["value"]) == (1 / 6, 2 / 6)
    assert a["positive_rate"]["value"] == 4 / 7
    assert a["bounds"]["fpr"] == {"low": 1 / 3, "high": 2 / 3}
    assert a["small"] and a["mean_score"] is None
    assert group(audit, team=None)["fpr"]["value"] is None
    assert any("only handed the case to a person" in warning for warning in audit["warnings"])
    assert any(warning.startswith("1 of 4 values were observed after") for warning in audit["warnings"])
    assert cells(group(office.audit("--by", "team", "--evidence", "independent"), team="a")) == (1, 1, 0, 1)
    unadvised = group(office.audit("--by", "team", "--stage", "recommendation"), team="a")
    assert (unadvised["no_choice"], cells(unadvised)) == (7, (0, 0, 0, 0))


def test_a_board_is_independent_evidence_only_if_it_is_blind_and_its_cases_were_drawn(tmp_path):
    def ruled(id, saw, sampled, chance=None):
        ruling = loan(id, "a", truth=1, source="board")[-1] | {"saw_model_output": saw, "sample_probability": chance}
        return [*loan(id, "a", truth=0 if sampled else None), ruling]

    office = Office(
        tmp_path, [ruled(1, True, True), ruled(2, True, False), ruled(3, False, False), ruled(4, False, False, 1)]
    )
    assert cells(group(office.audit("--by", "team"), team="a")) == (0, 0, 0, 4)
    assert cells(group(office.audit("--by", "team", "--evidence", "independent"), team="a")) == (0, 0, 1, 1)


def test_error_rates_that_censoring_forces_are_not_called_equal(tmp_path):
    """Only approved loans are ever seen, so both teams have a false positive rate of 0."""
    loans = [
        loan(f"{team}{n}", team, "decline" if n < declined else "approve", n % 2, source="bank")
        for team, declined in (("a", 20), ("b", 60))
        for n in range(100)
    ]
    audit = Office(tmp_path, loans).audit("--by", "team")
    found = gap(audit, "equalized_odds", "fpr")
    assert (found["gap"]["value"], found["verdict"]) == (0, "cannot_tell")
    assert any("after a positive choice" in warning for warning in audit["warnings"])


def test_many_rows_from_a_few_cases_are_not_many_pieces_of_evidence(tmp_path):
    def verdict(cases):
        loans = [
            loan(f"{team}{n}", team, "decline" if n % 30 < declined else "approve", case=f"{team}{n % cases}")
            for team, declined in (("a", 12), ("b", 17))
            for n in range(300)
        ]
        return gap(Office(tmp_path, loans).audit("--by", "team"), "benchmark_test", "positive_rate")["verdict"]

    assert (verdict(300), verdict(30)) == ("gap", "no_clear_gap")


def test_an_empty_cohort_gives_an_empty_audit(tmp_path):
    office = Office(tmp_path, [loan(1, "a")])
    audit = office.audit("--by", "team", "--from", "2026-01-01")
    assert (audit["groups"], audit["reference"], audit["warnings"]) == ([], None, ["The cohort is empty."])
    assert "The cohort is empty." in office.run("audit", "--by", "team", "--from", "2026-01-01")


def test_a_group_cannot_write_to_the_terminal(tmp_path):
    printed = Office(tmp_path, [loan(1, "\x1b[2Jx\nforged"), loan(2, "'); DROP")]).run("audit", "--by", "team")
    assert "\x1b" not in printed and "\nforged" not in printed
    assert r"\x1b[2Jx\nforged" in printed and "'); DROP" in printed


@given(st.lists(st.integers(0, 3), min_size=6, max_size=6))
def test_bounds_are_the_extremes_of_every_way_to_fill_in_the_labels(counts):
    tp, fp, tn, fn, up, down = counts

    def rates(*filled):
        found = Cells()
        for (positive, truth), count in zip([(True, 1), (True, 0), (False, 0), (False, 1)], filled, strict=True):
            found.add(positive, truth, Mass.of(count))
        return found.rates()

    fillings = [
        rates(tp + right, fp + up - right, tn + down - wrong, fn + wrong)
        for right, wrong in itertools.product(range(up + 1), range(down + 1))
    ]
    matrix = Matrix(tp=tp, fp=fp, tn=tn, fn=fn, unlabelled_positive=up, unlabelled_negative=down)
    for name, bounds in matrix.rate_bounds().items():
        possible = [one[name].value for one in fillings if one[name].value is not None]
        assert (bounds and (bounds.low, bounds.high)) == ((min(possible), max(possible)) if possible else None)
