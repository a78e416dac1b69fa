"""When coverage that a feed already had is no evidence for a decision that is loaded afterwards.

A source can have been reporting all along, and its silence about a loaded decision still mean nothing. The decision's
outcomes may be in a file that is yet to come, or may have come long ago and been dropped as orphans. So the coverage
must be *renewed* for history, by an operator's vouch or by loaded heartbeats, no earlier than orphans are kept.
"""

from msgspec import Struct

from sidecar.rules import limits, ticks
from sidecar.rules.coverage import Span, contains, union
from sidecar.rules.rulebook import PathRules

_MOST = 100


class Renewal(Struct, array_like=True, gc=False):
    tick: int
    spans: list[Span]
    is_applied: bool = False
    """The clock has reached it, and the labels that it may change have been queued."""


def add(renewals: list[Renewal], tick: int, span: Span) -> None:
    if last := next((one for one in renewals if one.tick == tick and not one.is_applied), None):
        last.spans = _joined([*last.spans, span])
        return
    renewals.append(Renewal(tick, [span]))
    if len(renewals) > _MOST and all(one.is_applied for one in renewals[: _MOST // 2]):
        oldest = renewals[: _MOST // 2]
        spans = _joined([span for one in oldest for span in one.spans])
        renewals[: _MOST // 2] = [Renewal(max(one.tick for one in oldest), spans, True)]


def lacking(path: PathRules, renewals: list[Renewal], first_tick: int, loaded: int, window: Span) -> Span | None:
    """The span to vouch for, unless a decision that was `loaded` at that tick can rely on the feed's coverage.

    `first_tick` is that of the feed's first report.
    """
    if first_tick >= loaded:
        return None
    kept_since = ticks.BEGINNING if path.keep is None else loaded - ticks.span(path.link_wait + path.keep)
    if first_tick < kept_since and window.start < kept_since // 2:
        needed = Span(window.start, min(window.end, kept_since // 2))
    elif loaded // 2 > (window.start + window.end) // 2:
        needed = Span(window.start, window.start)
    else:
        return None
    renewed = union(span for one in renewals if one.is_applied and one.tick >= kept_since for span in one.spans)
    return None if contains(renewed, *needed) else Span(window.start, min(window.end, loaded // 2))


def _joined(spans: list[Span]) -> list[Span]:
    joined = union(spans)
    if len(joined) > limits.HOLES_PER_SOURCE:
        return sorted(sorted(joined, key=lambda span: span.end - span.start)[-limits.HOLES_PER_SOURCE // 2 :])
    return joined
