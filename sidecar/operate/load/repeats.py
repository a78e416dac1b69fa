"""Marks the records of decisions that the ledger already has labels for.

The workers keep nothing of a forgotten decision. Loaded again, it would start a second history, without the outcomes
that the first one got live, and its silence would replace a true positive. Only the ledger can tell, so the command
looks there. The workers heed the mark only if the decision is no longer open.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from sidecar.ledger import Ledger
from sidecar.ledger.finding import find_all
from sidecar.ledger.heads import Time
from sidecar.ledger.only import Only
from sidecar.rules.codes import Repeat
from sidecar.rules.ledger import LABELS
from sidecar.rules.messages import Arrival, Item
from sidecar.rules.records import Action, Decision, Outcome, Recommendation, Value
from sidecar.rules.rulebook import PathRules, Rulebook

_MARGIN = timedelta(days=1)
_RECENT = timedelta(days=7)
"""Whatever is older is looked for even if `keep` is long, since that may once have been shorter."""
_ON_LABELS = (Decision, Recommendation, Action, Outcome)


class _Record(Struct, gc=False):
    """The fields by which a record on a label is recognised."""

    event_time: Time
    event_id: str | None = None
    consent: bool | None = None
    selected: str | None = None
    model: str | None = None
    model_version: str | None = None
    action: str | None = None
    target: str | None = None
    source: str | None = None
    value: Value | None = None


class _Label(Struct, gc=False):
    path: str
    decision_id: str
    decision: _Record | None = None
    recommendation: _Record | None = None
    other_recommendations: list[_Record] = []
    actions: list[_Record] = []
    outcomes: list[_Record] = []


class Repeats:
    def __init__(self, rules: Rulebook, now: datetime) -> None:
        self._old_before = {name: now + _MARGIN - _shortest_life(path) for name, path in rules.paths.items()}
        self._oldest: dict[str, datetime] = {}

    @property
    def are_possible(self) -> bool:
        """Whether any decision that was noted is old enough to have been forgotten."""
        return bool(self._oldest)

    def note(self, arrival: Arrival) -> None:
        if self._is_old_decision(arrival):
            time = arrival.record.event_time
            self._oldest[arrival.path] = min(time, self._oldest.get(arrival.path, time))

    def marked(self, items: Iterable[Item], ledger: Ledger, scratch: Path) -> Iterator[Item]:
        """What the ledger has is noted on disk, so that memory stays flat."""
        with closing(sqlite3.connect(scratch / "ledger.db")) as database:
            database.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; CREATE TABLE known (digest INTEGER PRIMARY KEY)"
            )
            if database.executemany("INSERT OR IGNORE INTO known VALUES (?)", zip(self._digests(ledger))).rowcount < 1:
                yield from items
                return

            def is_known(digest: int) -> bool:
                return bool(database.execute("SELECT 1 FROM known WHERE digest = ?", (digest,)).fetchone())

            for item in items:
                if type(item) is Arrival and item.decision_id and type(item.record) in _ON_LABELS:
                    if is_known(_digest(item.path, item.decision_id, item.record)):
                        item.repeats = Repeat.RECORD
                    elif self._is_old_decision(item) and is_known(_digest(item.path, item.decision_id)):
                        item.repeats = Repeat.ID
                yield item

    def _is_old_decision(self, arrival: Arrival) -> bool:
        is_decision = type(arrival.record) is Decision or type(arrival.record) is Recommendation
        limit = self._old_before.get(arrival.path)
        return is_decision and limit is not None and arrival.record.event_time < limit

    def _digests(self, ledger: Ledger) -> Iterator[int]:
        """A label from well before the load's decisions is of an earlier use of its id, which may be replaced."""
        for path, oldest in self._oldest.items():
            for _, _, line in find_all(ledger, LABELS, Only(path=path, start=oldest - _MARGIN)):
                label = ledger.decode(LABELS, line, _Label)
                yield _digest(label.path, label.decision_id)
                parts = (label.decision, label.recommendation, *label.other_recommendations, *label.actions)
                for record in filter(None, (*parts, *label.outcomes)):
                    yield _digest(label.path, label.decision_id, record)


def _shortest_life(path: PathRules) -> timedelta:
    return _RECENT if path.keep is None else min(_RECENT, min(path.window_versions[-1].values()) + path.keep)


def _digest(path: str, decision_id: str, record: Any = None) -> int:
    fields = record and [getattr(record, name, None) for name in _Record.__struct_fields__]
    return xxh3_64_intdigest(msgspec.json.encode((path, decision_id, fields))) >> 1
