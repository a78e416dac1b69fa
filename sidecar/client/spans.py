"""Works out the span of event time that a lost record bears on. When in doubt, it chooses the wider span."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple

from sidecar.client.encoding import as_sent, is_missing
from sidecar.parsing.times import parse_day, parse_time

BEGINNING = datetime(1990, 1, 1, tzinfo=UTC)
"""Where an outage starts when its start cannot be known."""
_MARGIN = timedelta(seconds=5)
"""The default `clock_skew`: an outcome can belong to a decision that is dated this much after it."""
_BEFORE_UTC, _AFTER_UTC = timedelta(hours=14), timedelta(hours=36)
"""How far a local time, or any moment of a local day, can lie from the same text read as UTC."""
_CREDIBLE_LEAD = timedelta(hours=12)
"""A time further ahead than this is a mistake, and says nothing of when the outcome happened."""


class Span(NamedTuple):
    since: datetime
    until: datetime

    def widened(self, other: "Span | None") -> "Span":
        return self if other is None else Span(min(self.since, other.since), max(self.until, other.until))


def bounds(time: object) -> Span | None:
    """The earliest and latest that the sidecar could take a time for, whatever its `timezone`. None if unreadable."""
    time = as_sent(time)
    if isinstance(time, bool) or not isinstance(time, (str, int, float)):
        return None
    with suppress(ValueError):
        if day := parse_day(time, None):
            return Span(*day)
        exact = parse_time(time, None)
        return Span(exact, exact)
    with suppress(ValueError):
        local = parse_time(time, UTC)
        return Span(local - _BEFORE_UTC, local + _AFTER_UTC)
    return None


def lost_with(record: Mapping[str, Any], now: datetime) -> Span:
    """The span of the outage to send in place of a lost outcome, or of a lost outage."""
    span = _past(record.get("event_time"), now)
    if record["type"] == "outage":
        span = span.widened(_past(record.get("since"), now))
    elif _changes_another(record):
        span = Span(BEGINNING, max(span.until, now))
    return Span(span.since - _MARGIN if span.since != BEGINNING else BEGINNING, span.until + _MARGIN)


def is_exact(outage: Mapping[str, Any], now: datetime) -> bool:
    """Whether the sidecar will accept this outage's times, whatever its `timezone` setting."""
    start, end = bounds(outage.get("since")), bounds(outage.get("event_time"))
    if start is None or end is None:
        return False
    return start.since == start.until <= end.since == end.until <= now + _CREDIBLE_LEAD


def _past(time: object, now: datetime) -> Span:
    span = bounds(time)
    if span is None or span.since > now + _CREDIBLE_LEAD:
        return Span(BEGINNING, now)
    return Span(min(span.since, now), span.until if span.since == span.until else min(span.until, now))


def _changes_another(outcome: Mapping[str, Any]) -> bool:
    """A correction, an update or a delete bears on an older outcome, whose time it does not give."""
    replaces = not is_missing(outcome.get("event_id")) and outcome.get("sequence") is not None
    return replaces or not is_missing(outcome.get("corrects"))
