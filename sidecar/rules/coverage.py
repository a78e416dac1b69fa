"""When a source is known to have been reporting, so that its silence is evidence. Times are Unix microseconds.

A report at 10:00 with a `max_pause` of 2 h covers 08:00 to 10:00. A source can send millions of reports, so close
ones are kept as one run, which remembers its longest pause. A shorter `max_pause` trusts a run only if that fits.
"""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

from sidecar.rules import limits

_EXACT_PAUSES = 32
"""How many of the longest pauses within `max_pause` are kept apart, in case it is shortened."""
_CLOSE = 8
"""Reports within this fraction of `max_pause` always share a run."""
_END = attrgetter("end")


class Span(NamedTuple):
    """Both ends are in it."""

    start: int
    end: int


class Run(NamedTuple):
    """Reports from `start` to `end`, of which no two neighbours are over `longest_pause` apart."""

    start: int
    end: int
    longest_pause: int = 0


class Coverage(Struct, array_like=True, gc=False):
    runs: list[Run] = []
    coarse_runs: list[Run] = []
    """Made under a longer `max_pause`. They still serve a target that allows that."""
    vouched: list[Span] = []
    outages: list[Span] = []
    compacted: int = 0
    """How many runs there were after they were last merged."""
    losses: list[Span] = []
    """Outages that are on our side: the source may have reported, and its records were lost before we read them."""

    def covered(self, pause: int) -> list[Span]:
        runs = (run for run in (*self.runs, *self.coarse_runs) if run.longest_pause <= pause)
        reported = union([*(Span(run.start - pause, run.end) for run in runs), *self.vouched])
        return difference(reported, union(self.outages + self.losses)) if self.outages or self.losses else reported

    def vouch(self, span: Span, *, by_operator: bool = False) -> None:
        """It mends the outages that it spans whole. A source cannot know of a loss, so only an operator mends one."""
        self.vouched = union([*self.vouched, span])
        self.outages = [one for one in self.outages if one.start < span.start or one.end > span.end]
        if by_operator:
            self.losses = [one for one in self.losses if one.start < span.start or one.end > span.end]

    def lost_within(self, window: Span) -> Span | None:
        """The span that one vouch would need to mend every loss that touches the window."""
        inside = [one for one in self.losses if one.start <= window.end and one.end >= window.start]
        return Span(min(inside).start, max(map(_END, inside))) if inside else None

    def shorten_pause(self, pause: int) -> None:
        """Set aside the runs that no longer show enough, so that new reports are not merged into them."""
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
        """Keep it small. Past the limit on holes this gives up coverage, and it never adds any."""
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
    """Put a run in its place, as one with those that are within `reach` of it."""
    start, end, longest = run
    first = last = bisect_left(runs, start - reach, key=_END)
    while last < len(runs) and (other := runs[last]).start <= end + reach:
        if other.start <= run.start and run.end <= other.end:
            return
        longest = max(longest, other.longest_pause, other.start - end, start - other.end)
        start, end, last = min(start, other.start), max(end, other.end), last + 1
    runs[first:last] = [Run(start, end, longest)]


def contains(spans: list[Span] | list[Run], start: int, end: int) -> bool:
    """Whether one of these, which are in order and apart, holds all of `start` to `end`."""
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
    # Cover stops a microsecond short of an outage, and the outage's own ends are the better ones to name.
    start += any(outage.start == start + 1 for outage in inside)
    end -= any(outage.end == end - 1 for outage in inside)
    return Span(min([start, *(outage.start for outage in inside)]), max([end, *map(_END, inside)]))


def _length(span: Span | Run) -> int:
    return span.end - span.start
