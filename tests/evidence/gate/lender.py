"""Small simulated systems whose truth is known, for the gate to judge."""

import random

from sidecar.evidence.gate.run import judge
from tests.evidence.desk import Desk, day

SETTINGS = """
[paths.support]
requires = []
keep = "forever"
attributes = ["region"]
score_bands = [0.5]
audit.positive_actions = ["decline"]
{path}

[paths.support.targets.needed]
window = "10d"
{target}

[paths.support.targets.needed.sources]
helpdesk = {{ kind = "exposed" }}
bureau = {{ kind = "exposed" }}
survey = {{ kind = "proxy" }}
blind = {{ kind = "independent", windowed = false }}
board = {{ kind = "adjudicated" }}
"""
DECLINES = 'censored_by = ["decline"]'
CONTEST = {"candidate": "v2", "baseline": "v1"}


def sound(desk):
    """The fewest decisions with which the plain desk passes the gate."""
    desk.decide("needed", 1)
    desk.decide("not needed", 0)
    desk.decide("censored", selected="general")


def waiving(*checks):
    return [*(f"--waive={check}" for check in checks), "--reason=a trial"]


class Lender(Desk):
    def __init__(self, folder, path="", target=""):
        super().__init__(folder, SETTINGS.format(path=path, target=target))
        self.random = random.Random("1")

    def chance(self, probability):
        return int(self.random.random() < probability)

    def applicants(self, count):
        """Each one's number, risk of default, and whether they would default."""
        for name in range(count):
            risk = self.random.betavariate(0.7, 0.7)
            yield name, risk, self.chance(risk)

    def lend(self, name, value=None, selected="approve", **fields):
        self.decide(name, value, selected=selected, **fields)

    def review(self, name, value, probability, at=2):
        if self.chance(probability):
            self.outcome(name, value, "blind", at, sample_probability=probability)

    def shadow(self, name, score=None, at=0, recorded=None, **fields):
        late = {} if recorded is None else {"recorded_time": day(recorded).isoformat()}
        self.recommend(name, "v2", at, shadow=True, score=score, **fields | late)

    def judge(self, start=None, end=None, **how):
        if not self.ledger.exists():
            self.replay()
        with self.cohort(start=start, end=end) as cohort:
            return judge(cohort, **how)

    def blocks(self, name, saying="", **how):
        (check,) = [check for check in self.judge(**how).checks if check.name == name]
        assert check.verdict == "block" and saying in check.detail, check.detail

    def passes(self, **how):
        verdict = self.judge(**how)
        assert verdict.verdict == "pass", verdict.text()
        return verdict
