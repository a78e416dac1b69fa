"""The holds that the journal records, and the labels on which the training stream has yet to follow them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from msgspec import Struct

from sidecar.ledger.base import Ledger
from sidecar.ledger.erasures import Erasures
from sidecar.ledger.finding import Revision, find_all, find_revisions
from sidecar.ledger.heads import Time
from sidecar.ledger.only import Only
from sidecar.ledger.withdrawals import read_withdrawn
from sidecar.rules import holds, ticks
from sidecar.rules.ledger import JOURNAL, LABELS, TRAINING, JournalEntry
from sidecar.rules.records import Hold, Release
from sidecar.rules.rulebook import PathRules

_ORDERS = Only(types=("hold", "release", "erasure"))


@dataclass
class HoldHistory:
    """The holds and releases of one target, in the order in which they were carried out."""

    orders: list[Hold | Release] = field(default_factory=list)
    periods: list[holds.HeldPeriod] = field(default_factory=list)
    """What is held after the last of them."""


def read_holds(ledger: Ledger, as_of: datetime | None = None) -> defaultdict[tuple[str, str], HoldHistory]:
    """By path and target. It reads only the journal."""
    limit = ledger.as_of(as_of)
    found = [(head, line) for _, head, line in sorted(find_all(ledger, JOURNAL, _ORDERS), key=itemgetter(0))]
    erasures = Erasures().including(head for head, _ in found)
    entries = [
        ledger.decode(JOURNAL, erasures.left_of(JOURNAL, head, line) or line, JournalEntry)
        for head, line in found
        if head.type != "erasure" and limit and head.recorded_time and head.recorded_time <= limit
    ]
    entries.sort(key=lambda entry: holds.sequence(ticks.reached(entry.recorded_time), holds.order_in(entry)))
    histories: defaultdict[tuple[str, str], HoldHistory] = defaultdict(HoldHistory)
    for entry in entries:
        history = histories[entry.path or "", entry.target or ""]
        history.orders.append(order := holds.order_in(entry))
        history.periods = holds.after(history.periods, order)
    return histories


class _Row(Struct, gc=False):
    decision_time: Time


class Misplaced:
    """Compares a target's training rows with its labels and holds. The join mends all but the forgotten labels."""

    def __init__(self, ledger: Ledger, path: PathRules, target: str, history: HoldHistory) -> None:
        self._ledger, self._name = ledger, (path.name, target)
        self._held = holds.edges(history.periods)
        self._ever_held = holds.edges(sorted(holds.period_of(one) for one in history.orders if type(one) is Hold))
        rows = self._training_rows()
        self.to_retract = {name: time for name, time in rows.items() if holds.within(self._held, time)}
        """The decision time of each row that is in training although it is held, by decision id."""
        self.to_restore = self._absent_labels(path, rows)
        """The number of the last revision of each label that was held and has not come back, by decision id."""

    def labels_to_restore(self) -> Iterator[tuple[str, bytes]]:
        path, target = self._name
        for number, head, line in find_all(
            self._ledger, LABELS, Only(path=path, target=target, decisions=self.to_restore)
        ):
            if head.decision_id is not None and self.to_restore[head.decision_id] == number:
                yield head.decision_id, line

    def _training_rows(self) -> dict[str, datetime]:
        """The decision time of each row now in training, in the periods that have ever been held."""
        rows: dict[str, datetime] = {}
        for _, head, line in self._ledger.heads(TRAINING):
            if (head.path, head.target) == self._name and head.decision_id is not None:
                rows.pop(head.decision_id, None)
                if not head.retracted:
                    time = self._ledger.decode(TRAINING, line, _Row).decision_time
                    if holds.within(self._ever_held, time):
                        rows[head.decision_id] = time
        return rows

    def _absent_labels(self, path: PathRules, rows: dict[str, datetime]) -> dict[str, int]:
        if not self._ever_held:
            return {}
        ledger, target = self._ledger, self._name[1]

        def is_absent(one: Revision) -> bool:
            return (
                one.eligible
                and rows.get(one.decision_id) != one.decision_time
                and holds.within(self._ever_held, one.decision_time)
                and not holds.within(self._held, one.decision_time)
                # The row of a revision that is past the clock may have been written after training was read.
                and ledger.clock is not None
                and one.recorded_time <= ledger.clock
            )

        start, end = (
            None if abs(at) == ticks.NEVER else ticks.from_micros(at)
            for at in (self._ever_held[0], self._ever_held[-1])
        )
        held = find_revisions(ledger, Only(path=path.name, target=target, start=start, end=end))
        names = {one.decision_id for one in held if is_absent(one)}
        # An id's last revision may be in another period.
        last: dict[str, Revision] = {}
        for one in find_revisions(ledger, Only(path=path.name, target=target, decisions=names)):
            if one.sequence >= last.get(one.decision_id, one).sequence:
                last[one.decision_id] = one
        withdrawn = read_withdrawn(ledger, {path.name: path}) if last else {}
        return {
            name: one.sequence
            for name, one in last.items()
            if is_absent(one)
            and ledger.erasures.left_of(LABELS, one, b"") is not None
            and not any(history.includes(one) for history in withdrawn.get((path.name, name), ()))
        }
