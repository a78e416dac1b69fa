"""The times at which a source is known to have been reporting, so that its silence is evidence.

A report at 10:00 with a `max_pause` of 2 h covers 08:00 to 10:00. A source can send millions of reports, so close ones
are stored as one *run*, which remembers the longest pause within it. If `max_pause` is later shortened, a run counts
only if its longest pause still fits. All times here are Unix microseconds.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from sidecar.rules import limits

_EXACT_PAUSES = 32
"""Runs are not merged across this many of the longest allowed pauses, in case `max_pause` is shortened later."""
_CLOSE = 8
"""Reports that are within `max_pause / _CLOSE` of each other always share a run."""
_END = attrgetter("end")


class Span(NamedTuple):
    """A span of time that includes both of its ends."""

    start: int
    end: int


class Run(NamedTuple):
    """Reports from `start` to `end`, with at most `longest_pause` between one and the next."""

    start: int
    end: int
    longest_pause: int = 0


class Coverage(Struct, array_like=True, gc=False):
    runs: list[Run] = []
    coarse_runs: list[Run] = []
    """Runs that were merged under a longer `max_pause`. They still count for a target that allows such pauses."""
    vouched: list[Span] = []
    outages: list[Span] = []
    compacted: int = 0
    """How many runs there were after they were last merged."""
    losses: list[Span] = []
    """Outages on our side: the source may have reported, but its records were deleted before we read them."""

    def covered(self, pause: int) -> list[Span]:
        """The spans that are covered when `max_pause` is `pause`, in order."""
        runs = (run for run in (*self.runs, *self.coarse_runs) if run.longest_pause <= pause)
        reported = union([*(Span(run.start - pause, run.end) for run in runs), *self.vouched])
        return difference(reported, union(self.outages + self.losses)) if self.outages or self.losses else reported

    def vouch(self, span: Span, *, by_operator: bool = False) -> None:
        """Cover the span, and cancel each outage that lies wholly within it.

        A source cannot know that we lost its records, so only an operator's vouch cancels a loss.
        """
        self.vouched = union([*self.vouched, span])
        self.outages = [one for one in self.outages if one.start < span.start or one.end > span.end]
        if by_operator:
            self.losses = [one for one in self.losses if one.start < span.start or one.end > span.end]

    def lost_within(self, window: Span) -> Span | None:
        """The span that one vouch would need in order to cancel every loss that overlaps the window."""
        inside = [one for one in self.losses if one.start <= window.end and one.end >= window.start]
        return Span(min(inside).start, max(map(_END, inside))) if inside else None

    def shorten_pause(self, pause: int) -> None:
        """Move the runs with a pause longer than `pause` to `coarse_runs`, where no new report is merged into them."""
        runs, self.runs = self.runs, []
        for run in runs:
            if run.longest_pause <= pause:
                self.runs.append(run)
            else:
                self.coarse_runs.append(run)
                self.runs += [Run(run.start, run.start), Run(run.end, run.end)]

    def is_crowded(self, more_runs: int) -> bool:
        return len(self.runs) + more_runs > limits.HOLES_PER_SOURCE

    def compact(self, pause: int) -> None:
        """Bound the size of the coverage. Past the limit on holes this gives up some coverage, but never adds any."""
        most, kept = limits.HOLES_PER_SOURCE, limits.HOLES_PER_SOURCE * 3 // 4
        if len(self.runs) > min(self.compacted + _EXACT_PAUSES, most):
            self._merge_short_pauses(pause)
            self.compacted = len(self.runs) if len(self.runs) <= most else kept
        if len(self.runs) > most:
            self.runs = sorted(sorted(self.runs[:-1], key=_length)[-kept:]) + self.runs[-1:]
        if len(self.vouched) > most:
            self.vouched = sorted(sorted(self.vouched[:-1], key=_length)[-kept:]) + self.vouched[-1:]
        if len(self.outages) > most:
            outages = sorted(self.outages)
            self.outages = [Span(outages[0].start, max(map(_END, outages[:-kept]))), *outages[-kept:]]

    def _merge_short_pauses(self, pause: int) -> None:
        pauses = (later.start - earlier.end for earlier, later in zip(self.runs, self.runs[1:], strict=False))
        harmless = sorted(length for length in pauses if length <= pause)
        if len(harmless) > _EXACT_PAUSES:
            runs, self.runs = self.runs, []
            for run in runs:
                _insert(self.runs, run, harmless[-_EXACT_PAUSES - 1])


def add_run(runs: list[Run], run: Run, pause: int) -> None:
    _insert(runs, run, pause // _CLOSE)


def _insert(runs: list[Run], run: Run, reach: int) -> None:
    """Insert a run in order, merging it with the runs that are within `reach` of it."""
    start, end, longest = run
    first = last = bisect_left(runs, start - reach, key=_END)
    while last < len(runs) and (other := runs[last]).start <= end + reach:
        if other.start <= run.start and run.end <= other.end:
            return
        longest = max(longest, other.longest_pause, other.start - end, start - other.end)
        start, end, last = min(start, other.start), max(end, other.end), last + 1
    runs[first:last] = [Run(start, end, longest)]


def contains(spans: list[Span] | list[Run], start: int, end: int) -> bool:
    """Whether a single one of `spans`, which are sorted and do not overlap, holds all of `start` to `end`."""
    at = bisect_left(spans, end, key=_END)
    return at < len(spans) and spans[at].start <= start


def union(spans: Iterable[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans):
        if not merged or span.start > merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = Span(merged[-1].start, span.end)
    return merged


def difference(spans: list[Span], without: list[Span]) -> list[Span]:
    return [part for span in spans for part in _parts_outside(span, without)]


def _parts_outside(span: Span, without: list[Span]) -> Iterator[Span]:
    start, at = span.start, bisect_left(without, span.start, key=_END)
    while at < len(without) and without[at].start <= span.end:
        if without[at].start > start:
            yield Span(start, without[at].start - 1)
        start, at = without[at].end + 1, at + 1
    if start <= span.end:
        yield Span(start, span.end)


def to_vouch_for(covered: list[Span], outages: list[Span], window: Span) -> Span | None:
    """The span that one vouch would need to cover the window, or None if it is covered.

    It runs from the start of the first hole to the end of the last, so the labels that share a hole name the same span.
    """
    if contains(covered, *window):
        return None
    first, last = bisect_left(covered, window.start, key=_END), bisect_left(covered, window.end, key=_END)
    if first < len(covered) and covered[first].start <= window.start:
        start = covered[first].end
    else:
        start = covered[first - 1].end if first else window.start
    end = covered[last].start if last < len(covered) else window.end
    inside = [outage for outage in outages if outage.start <= window.end and outage.end >= window.start]
    # Coverage stops one microsecond short of an outage. Name the outage's own ends, which the user knows.
    start += any(outage.start == start + 1 for outage in inside)
    end -= any(outage.end == end - 1 for outage in inside)
    return Span(min([start, *(outage.start for outage in inside)]), max([end, *map(_END, inside)]))


def _length(span: Span | Run) -> int:
    return span.end - span.start
