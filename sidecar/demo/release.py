"""The release gate on the two candidates, and the report. These need the extras."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sidecar.demo.desk import ROUTER
from sidecar.demo.history import ON_BLIND, ON_STATUS, History
from sidecar.evidence.cohort import Cohort, open_cohort
from sidecar.evidence.gate.run import judge
from sidecar.evidence.gate.verdict import Verdict

_TRAINED_ON = {ON_STATUS: "final status", ON_BLIND: "independent labels"}


@contextmanager
def trial(history: History) -> Iterator[Cohort]:
    start, end = history.trial
    with open_cohort(history.settings, history.ledger, start=start, end=end) as cohort:
        yield cohort


def verdicts(cohort: Cohort) -> list[str]:
    row = "{:<34}{:>14}{:>14}   {}".format
    lines = [
        f"Two new models ran as shadows. Their squared error, against that of {ROUTER.version}:",
        row("", "routine labels", "blind sample", "release gate"),
    ]
    for version, labels in _TRAINED_ON.items():
        verdict = judge(cohort, version, ROUTER.version)
        outcome = f"blocks: {', '.join(verdict.blocking)}" if verdict.blocking else "passes"
        changes = (_change(verdict, kind) for kind in ("routine", "independent"))
        lines.append(row(f"  trained on {labels}", *changes, outcome))
    return lines


def _change(verdict: Verdict, kind: str) -> str:
    (figures,) = [check.figures[kind] for check in verdict.checks if check.name == "gain_not_independent"]
    change = figures["candidate"] / figures["baseline"] - 1
    return f"{abs(change):.0%} {'worse' if change > 0 else 'better'}"


def report(cohort: Cohort, file: Path) -> None:
    from sidecar.evidence.report.page import write_report

    write_report(cohort, file, groupings=[("plan",)], candidate=ON_STATUS, baseline=ROUTER.version)
