"""What the gate and its checks answer."""

import math
from collections.abc import Iterable, Sequence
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
MOST_FIGURES = 100
"""The most rows in a list among a check's figures."""
_MOST_NAMED = 5


class Finding(NamedTuple):
    verdict: Result
    detail: str
    """A few sentences that give the figures and say what to do."""
    figures: dict[str, Any] | None = None
    claim: str = ""
    """What a pass must say of this check's subject, so that it claims no more than was shown."""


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
        size = f"{counted(self.decisions, 'decision')} in {counted(self.cases, 'case')}."
        alone = " Independent labels are judged alone." if self.evidence == "independent" else ""
        lines = [paragraph(f"{self.cohort.describe()}: {size}{alone}"), ""]
        for check in self.checks:
            word = {"pass": "pass", "block": "BLOCK", "not_applicable": "n/a"}[check.verdict]
            lines += [f"{word:<7}{check.name}", paragraph(check.detail, " " * 7)]
        against = ", ".join(name for name in self.blocking if name != GAIN)
        lines += ["", paragraph(self.claim, "  "), "", f"Labels: {f'BLOCK ({against})' if against else 'PASS'}"]
        if self.candidate_verdict:
            lines.append(f"Candidate: {f'BLOCK ({GAIN})' if self.candidate_verdict == 'block' else 'PASS'}")
        return "\n".join(lines)


def overall(verdicts: Sequence[Verdict | None]) -> dict[str, Any]:
    """The three verdicts on several cohorts together. None stands for a cohort that could not be judged, and blocks."""

    def worst(results: Iterable[str | None]) -> str | None:
        return min(filter(None, results), key=("block", "pass").index, default=None)

    has_candidate = any(one and one.candidate_verdict for one in verdicts)
    return {
        "verdict": worst(one.verdict if one else "block" for one in verdicts),
        "labels_verdict": worst(one.labels_verdict if one else "block" for one in verdicts),
        "candidate_verdict": worst(one.candidate_verdict if one else "block" for one in verdicts)
        if has_candidate
        else None,
    }


def some(items: list[str], total: int | None = None) -> str:
    """List the first few items, and say how many more there are."""
    more = (len(items) if total is None else total) - len(items[:_MOST_NAMED])
    return "; ".join(items[:_MOST_NAMED]) + (f"; and {more:,} more" if more else "")


def out_of(part: float, whole: float, what: str) -> str:
    """Such as `98 of 100 labels (98%)`. Rounding is down, so a share just under a minimum never seems to meet it."""
    return f"{round(part):,} of {round(whole):,} {what} ({math.floor(10_000 * part / whole + 1e-9) / 100:g}%)"
