"""Tries a sample of a source's outcomes against the decisions of the same load, to notice ids that do not match."""

import random
from datetime import datetime, timedelta
from typing import NamedTuple

from sidecar.rules.messages import Arrival
from sidecar.rules.records import Decision, Outcome, Recommendation

_SAMPLE = 1000
_FEWEST = 10


class _Sampled(NamedTuple):
    time: datetime
    id: str


class Matching:
    """Give it every outcome with `note_outcome`, and only then every decision with `note_decision`."""

    def __init__(self, window: timedelta) -> None:
        self._window, self._random, self._seen = window, random.Random(0), 0
        self._sample: list[_Sampled] = []
        self._found: dict[str, bool] = {}
        self._first: datetime | None = None
        self._last: datetime | None = None

    def note_outcome(self, arrival: Arrival, outcome: Outcome) -> None:
        self._seen += 1
        sampled = _Sampled(outcome.event_time, arrival.decision_id or outcome.case_id or "")
        if len(self._sample) < _SAMPLE:
            self._sample.append(sampled)
        elif (at := self._random.randrange(self._seen)) < _SAMPLE:
            self._sample[at] = sampled

    def note_decision(self, arrival: Arrival, record: Decision | Recommendation) -> None:
        found = self._found = self._found or {one.id: False for one in self._sample}
        time = record.event_time
        self._first, self._last = min(time, self._first or time), max(time, self._last or time)
        for name in (arrival.decision_id, record.case_id, arrival.own_case):
            if name in found:
                found[name] = True

    def ids_differ(self) -> bool:
        """Whether under a tenth found their decision, of the outcomes whose whole window the decisions span."""
        if self._first is None or self._last is None:
            return False
        tried = [self._found[one.id] for one in self._sample if self._first + self._window <= one.time <= self._last]
        return len(tried) >= _FEWEST and 10 * sum(tried) < len(tried)
