"""What the routine labels say, what the sample makes of them, and what is true. It needs the extra `analysis`."""

from statistics import fmean
from typing import NamedTuple

from sidecar.demo.desk import GENERAL
from sidecar.demo.history import SAMPLE_SIZE, History
from sidecar.evidence.audit.rounding import rounded
from sidecar.evidence.cohort import Cohort
from sidecar.evidence.measures.corrected import corrected_outcome_rate
from sidecar.evidence.statistics import Ratio

_GROUPS = {
    "all tickets": "true",
    "enterprise plan": "attributes['plan'] = 'enterprise'",
    "left in the general queue": f"action = '{GENERAL}'",
}


class Shares(NamedTuple):
    """The share of a group's tickets that needed a specialist."""

    by_routine_labels: float
    corrected: Ratio
    in_truth: float


def shares(history: History, cohort: Cohort) -> dict[str, Shares]:
    table = {}
    for name, where in _GROUPS.items():
        rows = cohort.rows(f"SELECT decision_id, as_number(routine.value) AS said FROM cohort WHERE {where}")
        table[name] = Shares(
            fmean(row["said"] for row in rows if row["said"] is not None),
            corrected_outcome_rate(cohort, where).rate,
            fmean(history.tickets[row["decision_id"]].needs_specialist for row in rows),
        )
    return table


def comparison(history: History, cohort: Cohort) -> list[str]:
    row = "     {:<27}{:<16}{:<20}{}".format
    return [
        f"1. {cohort.size:,} tickets have only routine labels: a final status from staff who saw the model's score.",
        f"   `sidecar sample` draws {SAMPLE_SIZE} for a blind review, and `sidecar replay` reads the answers back.",
        row("share that needed one", "final status", "with the sample", "the truth"),
        *(
            row(name, f"{routine:.0%}", rounded(corrected, percent=True), f"{truth:.0%}")
            for name, (routine, corrected, truth) in shares(history, cohort).items()
        ),
    ]
