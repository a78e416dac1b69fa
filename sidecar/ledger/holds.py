"""The holds that the journal records, and the labels on which the training stream has yet to follow them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime

from msgspec import Struct

from sidecar.ledger.base import Ledger
from sidecar.ledger.erasures import Erasures
from sidecar.ledger.heads import Time
from sidecar.ledger.withdrawals import read_withdrawn
from sidecar.rules import holds, ticks
from sidecar.rules.ledger import JOURNAL, LABELS, TRAINING, JournalEntry
from sidecar.rules.records import Hold, Release
from sidecar.rules.rulebook import PathRules


@dataclass
class HoldHistory:
    """The holds and releases of one target, in the order in which they were carried out."""

    orders: list[Hold | Release] = field(default_factory=list)
    periods: list[holds.HeldPeriod] = field(default_factory=list)
    """What is held after the last of them."""


def read_holds(ledger: Ledger, as_of: datetime | None = None) -> defaultdict[tuple[str, str], HoldHistory]:
    """By path and target. It reads only the journal."""
    limit = ledger.as_of(as_of)
    found = [(head, line) for _, head, line in ledger.heads(JOURNAL) if head.type in ("hold", "release", "erasure")]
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
    eligible: bool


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
        """The position in the labels stream of each label that was held and has not come back, by decision id."""

    def labels_to_restore(self) -> Iterator[tuple[str, bytes]]:
        wanted = {number: name for name, number in self.to_restore.items()}
        for number, line in enumerate(self._ledger.lines(LABELS) if wanted else ()):
            if number in wanted:
                yield wanted[number], line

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
        ledger, absent = self._ledger, dict[str, int]()
        withdrawn = read_withdrawn(ledger, {path.name: path})
        for number, head, line in ledger.heads(LABELS):
            if (head.path, head.target) != self._name or head.decision_id is None:
                continue
            absent.pop(head.decision_id, None)
            row = ledger.decode(LABELS, line, _Row)
            if (
                row.eligible
                and rows.get(head.decision_id) != row.decision_time
                and holds.within(self._ever_held, row.decision_time)
                and not holds.within(self._held, row.decision_time)
                # The row of a revision that is past the clock may have been written after training was read.
                and (ledger.clock and head.recorded_time and head.recorded_time <= ledger.clock)
                and ledger.erasures.left_of(LABELS, head, line) is not None
                and not any(one.includes(head) for one in withdrawn.get((head.path, head.decision_id), ()))
            ):
                absent[head.decision_id] = number
        return absent
