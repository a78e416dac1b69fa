"""The holds that the journal records, and the labels on which the training stream has yet to follow them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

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
        self._ledger, self._ours = ledger, Only(path=path.name, target=target)
        self._held = holds.edges(history.periods)
        self._ever_held = holds.edges(sorted(holds.period_of(one) for one in history.orders if type(one) is Hold))
        self._span = replace(self._ours, decisions=())
        """From the first decision that was ever held to the last. An id's last record may lie outside it."""
        if edges := self._ever_held:
            start, end = (None if abs(at) == ticks.NEVER else ticks.from_micros(at) for at in (edges[0], edges[-1]))
            self._span = replace(self._ours, start=start, end=end)
        rows = self._training_rows()
        self.to_retract = {name: time for name, time in rows.items() if holds.within(self._held, time)}
        """The decision time of each row that is in training although it is held, by decision id."""
        self.to_restore = self._absent_labels(path, rows)
        """The number of the last revision of each label that was held and has not come back, by decision id."""

    def labels_to_restore(self) -> Iterator[tuple[str, bytes]]:
        for number, head, line in find_all(self._ledger, LABELS, replace(self._ours, decisions=self.to_restore)):
            if head.decision_id is not None and self.to_restore[head.decision_id] == number:
                yield head.decision_id, line

    def _training_rows(self) -> dict[str, datetime]:
        """The decision time of each row now in training, in the periods that have ever been held."""
        ledger = self._ledger
        names = {head.decision_id or "" for _, head, _ in find_all(ledger, TRAINING, self._span) if not head.retracted}
        last: dict[str, tuple[int, datetime | None]] = {}
        for number, head, line in find_all(ledger, TRAINING, replace(self._ours, decisions=names)):
            if number >= last.get(name := head.decision_id or "", (0,))[0]:
                last[name] = number, None if head.retracted else ledger.decode(TRAINING, line, _Row).decision_time
        in_order = sorted(last.items(), key=lambda item: item[1][0])
        return {name: time for name, (_, time) in in_order if time and holds.within(self._ever_held, time)}

    def _absent_labels(self, path: PathRules, rows: dict[str, datetime]) -> dict[str, int]:
        ledger = self._ledger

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

        names = {one.decision_id for one in find_revisions(ledger, self._span) if is_absent(one)}
        last: dict[str, Revision] = {}
        for one in find_revisions(ledger, replace(self._ours, decisions=names)):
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
