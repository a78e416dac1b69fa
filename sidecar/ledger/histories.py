"""Tells apart the decisions that have had one id.

A forgotten id can come back as a new decision, whose revisions count from 1 again. So in order of recorded time, a
revision that is not above the one before it starts a new history: 1, 2, 3, 1, 2 is two labels.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING

from sidecar.ledger.finding import Revision, find_revisions
from sidecar.ledger.heads import Head, Name
from sidecar.ledger.only import Only, ids_in

if TYPE_CHECKING:
    from sidecar.ledger.base import Ledger


@dataclass
class History:
    """The revisions of one label. Its case and decision time are those of the last."""

    path: str | None
    decision_id: str | None
    target: str
    case_id: str
    decision_time: datetime
    has_decision_record: bool
    first_recorded: datetime
    last_recorded: datetime
    previous_end: datetime | None
    next_start: datetime | None = None
    """`previous_end` and `next_start` are the nearest times of other histories with the same id and target."""

    def includes(self, head: Head) -> bool:
        """Whether this label or training row, which has the same path and id, is one of its revisions."""
        time = head.recorded_time
        return head.target == self.target and time is not None and self.first_recorded <= time <= self.last_recorded

    def may_own(self, time: datetime) -> bool:
        """Whether a record that names only the decision id, and was recorded at `time`, could be about this one."""
        return (self.previous_end or time) <= time <= (self.next_start or time)


Histories = dict[Name, list[History]]


def find_histories(
    ledger: "Ledger", decisions: Collection[Name], cases: Collection[Name], cases_erased_by: int | None = None
) -> Histories:
    """Every history, erased or not, under these decision ids and under any id that has been in these cases.

    `cases_erased_by` only saves work: see `Only.erased_by`.
    """
    wanted = set(decisions)
    paths = {path for path, _ in (*decisions, *cases)}
    path = paths.pop() if len(paths) == 1 else None
    for one in find_revisions(ledger, Only(path=path, cases=ids_in(cases), erased_by=cases_erased_by)):
        if (one.path, one.case_id) in cases:
            wanted.add((one.path, one.decision_id))
    revisions: defaultdict[Name, list[Revision]] = defaultdict(list)
    for one in find_revisions(ledger, Only(path=path, decisions=ids_in(wanted))):
        if (name := (one.path, one.decision_id)) in wanted:
            revisions[name].append(one)
    return {name: _split(name, found) for name, found in revisions.items()}


def _split(name: Name, revisions: list[Revision]) -> list[History]:
    path, decision_id = name
    runs: list[list[Revision]] = []
    for one in sorted(revisions, key=lambda one: (one.target, one.recorded_time, one.revision, one.sequence)):
        if not runs or one.target != runs[-1][-1].target or one.revision <= runs[-1][-1].revision:
            runs.append([])
        runs[-1].append(one)
    histories: list[History] = []
    for run in runs:
        last, start = run[-1], run[0].recorded_time
        previous = histories[-1] if histories and histories[-1].target == last.target else None
        if previous:
            previous.next_start = start
        facts = (last.target, last.case_id, last.decision_time, last.has_decision_record)
        previous_end = previous.last_recorded if previous else None
        histories.append(History(path, decision_id, *facts, start, last.recorded_time, previous_end))
    return histories
