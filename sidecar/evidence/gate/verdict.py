"""What the gate and its checks answer."""

from typing import Any, Literal, NamedTuple

from msgspec import Struct

from sidecar.evidence.cohort import Scope
from sidecar.evidence.text import paragraph
from sidecar.terminal import counted

FORMAT = 1
Result = Literal["pass", "block", "not_applicable"]
Evidence = Literal["all", "independent"]
GAIN = "gain_not_independent"
"""The one check that is about a candidate. Every other is about the labels."""
_MOST_NAMED = 5


class Finding(NamedTuple):
    verdict: Result
    detail: str
    """A few sentences that give the figures and say what to do."""
    figures: dict[str, Any] | None = None


class Check(Struct, frozen=True):
    name: str
    verdict: Result
    detail: str
    figures: dict[str, Any]


class Verdict(Struct, frozen=True):
    verdict: Literal["pass", "block"]
    """A block if the labels or the candidate are blocked."""
    labels_verdict: Literal["pass", "block"]
    candidate_verdict: Literal["pass", "block"] | None
    """None when no candidate was named."""
    claim: str
    """What the verdict says and no more: of which decisions, and what nothing independent has checked."""
    evidence: Evidence
    checks: list[Check]
    cohort: Scope
    decisions: int
    cases: int
    format: int = FORMAT

    @property
    def blocking(self) -> list[str]:
        return [check.name for check in self.checks if check.verdict == "block"]

    def text(self) -> str:
        lines = [
            paragraph(
                f"{self.cohort.describe()}: {counted(self.decisions, 'decision')} in {counted(self.cases, 'case')}."
            ),
            "",
        ]
        for check in self.checks:
            word = {"pass": "pass", "block": "BLOCK", "not_applicable": "n/a"}[check.verdict]
            lines += [f"{word:<7}{check.name}", paragraph(check.detail, " " * 7)]
        last = f"BLOCK: {', '.join(self.blocking)}" if self.blocking else "PASS"
        return "\n".join([*lines, "", paragraph(self.claim), "", last])


def some(items: list[str], total: int | None = None) -> str:
    """List the first few items, and say how many more there are."""
    more = (len(items) if total is None else total) - len(items[:_MOST_NAMED])
    return "; ".join(items[:_MOST_NAMED]) + (f"; and {more:,} more" if more else "")
