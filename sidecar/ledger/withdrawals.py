"""Which labels the journal's withdrawals of consent reach, whenever they were recorded."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from datetime import timedelta

from msgspec import Struct

from sidecar.ledger.base import Ledger
from sidecar.ledger.finding import find_all
from sidecar.ledger.heads import Name, Time
from sidecar.ledger.histories import Histories, History, find_histories
from sidecar.ledger.only import Only
from sidecar.rules.ledger import JOURNAL
from sidecar.rules.rulebook import PathRules


class Withdrawal(Struct):
    path: str
    event_time: Time
    recorded_time: Time
    decision_id: str | None = None
    case_id: str | None = None
    target: str | None = None


def read_withdrawn(ledger: Ledger, paths: Mapping[str, PathRules]) -> Histories:
    """The withdrawn labels of these paths, by decision id."""
    return reached_by(read_withdrawals(ledger, paths), ledger, paths)


def read_withdrawals(ledger: Ledger, paths: Collection[str]) -> list[Withdrawal]:
    found = find_all(ledger, JOURNAL, Only(types=["withdrawal"]))
    return [ledger.decode(JOURNAL, line, Withdrawal) for _, head, line in found if head.path in paths]


def reached_by(withdrawals: list[Withdrawal], ledger: Ledger, paths: Mapping[str, PathRules]) -> Histories:
    by_id = find_histories(
        ledger,
        {(one.path, one.decision_id) for one in withdrawals if one.decision_id is not None},
        {(one.path, one.case_id) for one in withdrawals if one.decision_id is None},
    )
    by_case: defaultdict[Name, list[History]] = defaultdict(list)
    for histories in by_id.values():
        for history in histories:
            by_case[history.path, history.case_id].append(history)
    withdrawn: Histories = {}
    for one in withdrawals:
        path = paths[one.path]
        if one.decision_id is not None:
            reached = _by_decision(one, by_id.get((one.path, one.decision_id), []), path.clock_skew)
        else:
            reached = _by_case(one, by_case[one.path, one.case_id], path)
        for history in reached:
            known = withdrawn.setdefault((history.path, history.decision_id), [])
            if one.target in (None, history.target) and history not in known:
                known.append(history)
    return withdrawn


def _by_decision(withdrawal: Withdrawal, histories: list[History], skew: timedelta) -> list[History]:
    if earlier := [one for one in histories if one.decision_time <= withdrawal.event_time + skew]:
        return earlier
    # The withdrawal may be on a recommendation, which is dated before its own decision.
    return [
        one for one in histories if one.previous_end is None and one.decision_time <= withdrawal.recorded_time + skew
    ]


def _by_case(withdrawal: Withdrawal, histories: list[History], path: PathRules) -> list[History]:
    earlier = [one for one in histories if one.decision_time <= withdrawal.event_time + path.clock_skew]
    if path.attribution == "all" or not earlier:
        return earlier
    last = max((one.decision_time, one.decision_id or "") for one in earlier)
    return [one for one in earlier if (one.decision_time, one.decision_id) == last]
