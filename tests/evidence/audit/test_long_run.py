import numpy as np
import pytest
from scipy.integrate import solve_ivp

from sidecar.evidence.audit.dynamics import Model, benchmark, equalized_odds
from tests.evidence.audit.office import LOANS, Office, loan

SHARES = START = np.array([0.3, 0.7])


def test_equalized_odds_drives_the_smaller_group_out_and_the_benchmark_lifts_both():
    assert Model(equalized_odds, SHARES, 0.3, -0.2).ends(START).tolist() == [0, 1]
    assert Model(benchmark, SHARES, 0.3, -0.2).ends(START).tolist() == [1, 1]


def test_the_course_agrees_with_a_general_solver():
    def slope(_, p):
        return (p * min(1, 0.3 / (SHARES @ p)) - 0.2) * p * (1 - p)

    times = [0, 5, 20, 80]
    expected = solve_ivp(slope, (0, 80), START, t_eval=times, rtol=1e-9, atol=1e-12).y.T
    assert Model(equalized_odds, SHARES, 0.3, -0.2).course(START, times) == pytest.approx(expected, abs=1e-3)


def test_nothing_moves_at_a_fixed_point():
    assert Model(benchmark, SHARES, 0.2, -0.2).ends(START) == pytest.approx(START)
    assert Model(benchmark, SHARES, 0.9, -0.2).ends(np.array([0.0, 0.5])).tolist() == [0, 1]


def test_a_cohort_is_projected_from_its_own_figures(tmp_path):
    """Repaying is value 0, and being accepted is the negative choice."""
    loans = [
        loan(f"{team}{n}", team, "approve" if n % 10 < 3 else "decline", int(n % 10 >= good))
        for team, size, good in (("a", 140, 7), ("b", 60, 3))
        for n in range(size)
    ]
    office = Office(tmp_path, loans)
    run = office.audit("--by", "team")["long_run"]
    assert [one["group"]["team"] for one in run["groups"]] == ["b", "a"]
    assert [(one["share"], one["good"]) for one in run["groups"]] == [pytest.approx((p, p)) for p in (0.3, 0.7)]
    assert run["capacity"] == pytest.approx(0.3)
    assert {name: rule["ends"] for name, rule in run["rules"].items()} == {
        "equalized_odds": [0, 1],
        "benchmark": [1, 1],
    }
    basins = run["rules"]["equalized_odds"]["basins"]
    assert [basins[rest][own] for own, rest in ((9, 21), (0, 0), (29, 0), (29, 29))] == ["2", "0", "1", "3"]
    assert set("".join(run["rules"]["benchmark"]["basins"])) == {"3"}

    office.config.write_text(LOANS + "long_run.capacity = 0.1")
    assert office.audit("--by", "team")["long_run"]["rules"]["benchmark"]["ends"] == [0, 0]
