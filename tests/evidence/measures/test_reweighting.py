import pytest

from sidecar.errors import SidecarError
from sidecar.evidence.measures.other_policy import Threshold
from sidecar.evidence.measures.reweighting import reweighted
from sidecar.evidence.measures.target_policy import read_target_policy
from tests.evidence.desk import SETTINGS

CLEAN = "action,position,probability\na,1,0.75\nb,1,0.25\n"


@pytest.fixture
def policy(tmp_path):
    def write(text):
        (file := tmp_path / "policy.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return file

    return write


def test_each_label_is_weighted_by_the_ratio_of_the_two_chances(desk, policy):
    for name in range(100):
        desk.decide(name, name < 20 or name >= 90, selected="a" if name < 40 else "b", propensity=0.5)
    found = desk.replay().measure(policy(CLEAN))["reweighted"]
    assert found["ipw"] == pytest.approx((20 * 1.5 + 10 * 0.5) / 100)
    assert found["snipw"] == pytest.approx(35 / (40 * 1.5 + 60 * 0.5))
    assert found["effective_n"] == pytest.approx(90**2 / (40 * 1.5**2 + 60 * 0.5**2))
    assert found["warning"] is None


def test_poor_overlap_and_labels_left_out_are_warned_of(desk, policy):
    desk.decide("logged", 1, selected="b", propensity=0.5)
    desk.decide("no propensity", 1, selected="a")
    warning = desk.replay().measure(policy(CLEAN))["reweighted"]["warning"]
    assert "75% of a position goes to actions with no valued label" in warning
    assert "1 of 2 mature labels are left out" in warning
    assert desk.measure(policy("action,probability\nz,1"))["reweighted"]["ipw"] is None


def test_it_needs_approval(desk, policy):
    desk.configure(SETTINGS.replace("reweighting_approved_by", "# "))
    assert desk.replay().measure()["reweighted"] is None
    with pytest.raises(SidecarError, match=r"paths\.support\.reweighting_approved_by"):
        desk.measure(policy(CLEAN))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeffNew policy\r\n\r\n Action ;POSITION;Probability;\r\na;1;0,75;\r\n;;;\r\nb;1,0;0,25;\r\n",
        'probability\taction\tnote\n75%\t"a"\tx\n2.5e-1\tb\n',
    ],
)
def test_a_policy_reads_the_same_however_it_was_saved(text, policy):
    assert read_target_policy(policy(text)) == {("a", 1): 0.75, ("b", 1): 0.25}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no header"),
        ("action,probability\n", "lists no actions"),
        (CLEAN + "a,1,0", "line 4: action a is listed twice"),
        (CLEAN + "c,1,0.5", "position 1 add up to 1.5"),
        (CLEAN + "c,1,nan", "line 4: the probability 'nan'"),
        (CLEAN + "c,0,1", "line 4: the position '0'"),
        (CLEAN + "c,2,0,5", "line 4: there are more cells"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_policy_is_refused_with_its_line(text, message, policy):
    with pytest.raises(SidecarError, match=message):
        read_target_policy(policy(text))


def lend(desk, explored=True, answered=lambda n: True):
    """Of low scores, 3 in 4 are taken and 10% are 1. Of high scores, 1 in 4 are taken and 60% are 1."""
    desk.configure(SETTINGS.replace("audit.positive_actions", "# "))
    for n in range(400):
        high, turn = n >= 200, n % 4
        chance = (0.25 if high else 0.75) if explored else 1 - high
        taken, truth = turn < 4 * chance, int(n // 4 % 10 < (6 if high else 1))
        selected, propensity = ("specialist", chance) if taken else ("general", 1 - chance)
        desk.decide(n, truth if answered(n) else None, score=0.2 + 0.6 * high, selected=selected, propensity=propensity)
    return desk.replay().cohort()


def test_censored_decisions_stay_in_the_denominator(desk, policy):
    with lend(desk) as cohort:
        everyone = reweighted(cohort, policy("action,probability\nspecialist,1"))
        low_only = reweighted(cohort, Threshold(0.5))
    for name in ("ipw", "snipw", "doubly_robust"):
        assert everyone[name] == pytest.approx(0.35, abs=0.01)
        assert low_only[name] == pytest.approx(0.05, abs=0.005)
    assert (everyone["labels"], everyone["warning"]) == (400, None)
    assert low_only["policy"] == "general at a score of 0.5 or more, otherwise specialist"
    assert (low_only["rate_in_view"], low_only["share_censored"].value) == pytest.approx((0.1, 0.5))


def test_a_missing_outcome_is_not_taken_for_0(desk, policy):
    with lend(desk, answered=lambda n: n % 200 < 120) as cohort:
        found = reweighted(cohort, policy("action,probability\nspecialist,1"))
    assert found["ipw"] == pytest.approx(0.35) and "80 labels in view have no value" in found["warning"]


def test_what_the_logs_never_tried_could_be_anything(desk, policy):
    with lend(desk, explored=False) as cohort:
        found = reweighted(cohort, policy("action,probability\nspecialist,1"))
    assert "for about 50% of the decisions, the logs never try" in found["warning"]
    assert all(found[f"{name}_interval"].high > 0.35 for name in ("ipw", "snipw", "doubly_robust"))


def test_a_cut_needs_its_two_actions_where_the_logs_do_not_show_them(desk):
    for n, action in enumerate(["specialist", "general", "triage"]):
        desk.decide(n, 1, score=n / 3, selected=action, propensity=0.3)
    desk.replay()
    with desk.cohort() as cohort, pytest.raises(SidecarError, match="needs --above ACTION and --below ACTION"):
        reweighted(cohort, Threshold(0.5))
    shown = desk.run("measure", "--target-threshold", 0.5, "--above", "triage", "--below", "specialist").output
    assert "triage at a score of 0.5 or more, otherwise specialist" in shown and "doubly_robust" in shown
