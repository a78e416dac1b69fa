"""How often the gate confirms a gain when it is run again and again: python -m benchmarks.gain [--runs N]

Each run simulates a growing sample and asks the gate's own estimator at every one of 30 looks. It exits 1 if equal
models pass in over 5% of the runs of any scenario.
"""

import argparse
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from sidecar.evidence.gate.gain import obstacle
from sidecar.evidence.gate.sequence import Labelled, Metric, compare
from sidecar.settings.gate import GateSettings

LOOKS = 30
CASES_PER_LOOK = 50
MOST_FALSE_PASSES = 0.05
BASELINE_NOISE, BETTER_NOISE = 1.0, 0.5
"""The standard deviation of a model's error in the log odds, whose own is 1.5."""

Array = NDArray[Any]


class Scenario(NamedTuple):
    name: str
    paired: bool = True
    weighted: bool = False
    """The riskier cases are drawn with six times the probability of the rest."""
    decisions_per_case: int = 1
    centre: float = -1.0
    """The mean of the log odds."""
    metric: Metric = Metric.SQUARED_ERROR
    amounts: bool = False
    opposed: bool = False
    """The candidate guesses too low and the baseline too high. Their difference is then skewed, the hardest case."""


SCENARIOS = [
    Scenario("paired"),
    Scenario("paired, weighted", weighted=True),
    Scenario("side by side", paired=False),
    Scenario("side by side, weighted", paired=False, weighted=True),
    Scenario("paired, five decisions to a case", decisions_per_case=5),
    Scenario("paired, weighted, a rare outcome", weighted=True, centre=-4.5),
    Scenario("paired, weighted, skewed amounts", weighted=True, amounts=True),
    Scenario("side by side, weighted, skewed amounts", paired=False, weighted=True, amounts=True),
    Scenario("paired, weighted, opposed, a rare outcome", weighted=True, centre=-4.5, opposed=True),
    Scenario("paired, weighted, opposed, skewed amounts", weighted=True, amounts=True, opposed=True),
    Scenario("paired, weighted, by AUC", weighted=True, metric=Metric.AUC),
    Scenario("side by side, weighted, by AUC", paired=False, weighted=True, metric=Metric.AUC),
    Scenario("paired, weighted, by accuracy", weighted=True, metric=Metric.ACCURACY),
]


def simulate(scenario: Scenario, noise: float, random: np.random.Generator) -> tuple[Labelled, Labelled]:
    """The candidate's and the baseline's answers on the cases that are drawn, in the order of their arrival."""
    cases = LOOKS * CASES_PER_LOOK
    odds = random.normal(scenario.centre, 1.5, 10 * cases)
    probability = np.where(odds > scenario.centre + 1, 0.9, 0.15) if scenario.weighted else np.ones(len(odds))
    drawn = np.flatnonzero(random.random(len(odds)) < probability)[:cases]
    odds, weight = odds[drawn], 1 / probability[drawn]
    truth = np.exp(odds / 2 + random.normal(0, 0.5, cases)) if scenario.amounts else random.random(cases) < expit(odds)
    case, to_candidate = np.repeat(np.arange(cases), scenario.decisions_per_case), random.random(cases) < 0.5

    def answers(spread: float, own: Array, side: int) -> Labelled:
        guess = (odds + random.normal(0, spread, cases))[case] + random.normal(0, 0.1, len(case))
        said = (
            np.exp(guess / 2) if scenario.amounts else guess > 0 if scenario.metric == Metric.ACCURACY else expit(guess)
        )
        if scenario.opposed:
            expected = np.exp(odds / 2 + 0.5**2 / 2) if scenario.amounts else expit(odds)
            said = expected[case] + side * spread * (0.3 if scenario.amounts else 0.03)
        kept = own[case] | scenario.paired
        return Labelled(case[kept], weight[case][kept], truth[case][kept].astype(float), said[kept].astype(float))

    return answers(noise, to_candidate, -1), answers(BASELINE_NOISE, ~to_candidate, 1)


def gate_passes(scenario: Scenario, candidate: Labelled, baseline: Labelled) -> bool:
    return obstacle(scenario.metric, candidate, baseline, not scenario.amounts, GateSettings().min_independent) is None


def single_look_passes(scenario: Scenario, candidate: Labelled, baseline: Labelled) -> bool:
    """What an ordinary 95% interval would say."""
    return (compare(scenario.metric, candidate, baseline).once().low or 0) > 0


def share_passing(
    scenario: Scenario, noise: float, runs: int, passes: Callable[[Scenario, Labelled, Labelled], bool] = gate_passes
) -> float:
    """The share of runs in which the candidate passes at any look."""
    random, passed = np.random.default_rng(15), 0
    for _ in range(runs):
        models = simulate(scenario, noise, random)
        for look in range(1, LOOKS + 1):
            ends = [np.searchsorted(rows.case, look * CASES_PER_LOOK) for rows in models]
            so_far = [Labelled(*(column[:end] for column in rows[:4])) for rows, end in zip(models, ends, strict=True)]
            if passes(scenario, *so_far):
                passed += 1
                break
    return passed / runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    runs, worst = parser.parse_args().runs, 0.0
    row = "{:<44}{:>14}{:>26}{:>16}".format
    print(row(f"passes in {runs:,} runs of {LOOKS} looks", "equal models", "with a plain interval", "a better model"))
    for scenario in SCENARIOS:
        equal, better = (share_passing(scenario, noise, runs) for noise in (BASELINE_NOISE, BETTER_NOISE))
        plain = share_passing(scenario, BASELINE_NOISE, runs, single_look_passes)
        print(row(scenario.name, f"{equal:.1%}", f"{plain:.1%}", f"{better:.1%}"), flush=True)
        worst = max(worst, equal)
    sys.exit(worst > MOST_FALSE_PASSES)


if __name__ == "__main__":
    main()
