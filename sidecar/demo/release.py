"""The release gate on the labels and on the two candidates, and the report. These need the extras."""

from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from sidecar.demo.desk import ROUTER
from sidecar.demo.history import ON_BLIND, ON_STATUS, History
from sidecar.evidence.cohort import Cohort, open_cohort
from sidecar.evidence.gate.run import judge
from sidecar.evidence.gate.verdict import GAIN, Evidence, Verdict

_TRAINED_ON = {ON_STATUS: "routine labels", ON_BLIND: "the sample"}


def cohort_of(history: History, period: tuple[datetime, datetime]) -> AbstractContextManager[Cohort]:
    return open_cohort(history.settings, history.ledger, start=period[0], end=period[1])


def of_labels(cohort: Cohort) -> list[str]:
    sets: dict[Evidence, str] = {"all": "with routine labels", "independent": "the sample alone"}
    rows = (f"     {name:<27}{_outcome(judge(cohort, evidence=evidence))}" for evidence, name in sets.items())
    return ["2. `sidecar gate` says whether those tickets may be trained on.", *rows]


def of_candidates(cohort: Cohort) -> list[str]:
    row = "     {:<27}{:<16}{:<15}{}".format
    lines = [
        f"3. Two new models ran as shadows on {cohort.size:,} later tickets. Their error, against the live model's:",
        row("", "routine labels", "blind review", "gate"),
    ]
    for version, labels in _TRAINED_ON.items():
        verdict = judge(cohort, version, ROUTER.version, "independent")
        changes = (_change(verdict, kind) for kind in ("routine", "independent"))
        lines.append(row(f"trained on {labels}", *changes, _outcome(verdict)))
    return lines


def _outcome(verdict: Verdict) -> str:
    return f"blocks: {', '.join(verdict.blocking)}" if verdict.blocking else "passes"


def _change(verdict: Verdict, kind: str) -> str:
    (figures,) = [check.figures[kind] for check in verdict.checks if check.name == GAIN]
    change = figures["candidate"] / figures["baseline"] - 1
    return f"{abs(change):.0%} {'worse' if change > 0 else 'better'}"


def report(cohort: Cohort, file: Path) -> None:
    from sidecar.evidence.report.page import write_report

    write_report(cohort, file, groupings=[("plan",)], candidate=ON_BLIND, baseline=ROUTER.version)
