import pytest

from sidecar.errors import SidecarError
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
