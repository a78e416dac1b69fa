"""A feed is what we know of one source: its reports, vouches and outages.

Each of these stays pending until the clock reaches it. Otherwise a heartbeat could overtake an outcome that was sent
before it, and a label would wrongly read silence.
"""

from bisect import bisect_left, insort
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from operator import attrgetter

from msgspec.structs import replace

from sidecar.rules import limits, renewals, ticks
from sidecar.rules.context import Context
from sidecar.rules.coverage import Coverage, Run, Span, add_run, contains, difference, union
from sidecar.rules.entities import FeedState, PendingReports, Revisit, mature_queue
from sidecar.rules.ledger import JournalEntry
from sidecar.rules.messages import Arrival, CoverageDeclaration, SourceProgress
from sidecar.rules.records import Heartbeat, Outage
from sidecar.rules.rulebook import PathRules

_TICK = attrgetter("tick")
_MAX_PENDING_REPORTS = 600
LONG_AGO = datetime(2000, 1, 1, tzinfo=UTC)
"""The start of a loss of input when nothing shows that it started later."""


def shortest_pause(path: PathRules, source: str) -> int:
    """The source's shortest `max_pause` over every window that an open decision may have, in microseconds."""
    pauses = (
        path.targets[name].sources[source].pause(window)
        for windows in path.window_versions
        for name, window in windows.items()
        if source in path.targets[name].sources
    )
    return min(pauses, default=ticks.MICROSECOND) // ticks.MICROSECOND


def silent_windows(path: PathRules, source: str) -> Iterator[tuple[str, int, int]]:
    """Yield the name, window and `max_pause` of each target that reads this source's silence, in microseconds.

    A target comes once for each window that it has had.
    """
    for name, window in {item for windows in path.window_versions for item in windows.items()}:
        if source in (target := path.targets[name]).silent:
            yield name, window // ticks.MICROSECOND, target.sources[source].pause(window) // ticks.MICROSECOND


def note_in_journal(context: Context, arrival: Arrival, record: Heartbeat | Outage) -> None:
    kind = "outage" if type(record) is Outage else "heartbeat" if arrival.covers else "load"
    entry = JournalEntry(
        type=kind,
        event_time=record.event_time,
        recorded_time=arrival.recorded,
        path=arrival.path,
        source=record.source,
        since=record.since,
        reason=record.reason,
        event_id=record.event_id,
        topic=record.topic if type(record) is Outage else None,
    )
    context.journal(entry, arrival.path, record.source)


def enqueue_reports(feed: FeedState, progress: SourceProgress, pause: int) -> None:
    """Add reports to the pending group for their second. A group is applied when the clock reaches its last one."""
    pending, second = feed.pending_reports, progress.tick // ticks.PER_SECOND
    at = bisect_left(pending, second * ticks.PER_SECOND, key=_TICK)
    first_tick = progress.first_tick or progress.tick
    if at == len(pending) or (pending[at].first_tick or pending[at].tick) // ticks.PER_SECOND > second:
        pending.insert(at, PendingReports(progress.tick, progress.up_to, first_tick))
    _merge(pending[at], progress, pause)
    if progress.is_loaded and len(pending[at].runs) > 2 * limits.HOLES_PER_SOURCE:  # It may bring years of them.
        (coverage := Coverage(pending[at].runs)).compact(pause)
        pending[at].runs = coverage.runs
    feed.first_tick = first_tick if feed.latest is None else min(feed.first_tick, first_tick)
    feed.latest = max(progress.up_to, feed.latest or progress.up_to)
    if len(pending) > _MAX_PENDING_REPORTS:
        _coarsen(feed, pause)


def _merge(reports: PendingReports, more: SourceProgress | PendingReports, pause: int) -> None:
    reports.first_tick = min(reports.first_tick or reports.tick, more.first_tick or more.tick)
    reports.tick, reports.up_to = max(reports.tick, more.tick), max(reports.up_to, more.up_to)
    for run in more.runs:
        add_run(reports.runs, run, pause)


def _coarsen(feed: FeedState, pause: int) -> None:
    """Merge neighbouring groups, which would pile up while the clock is stalled. This only delays their reports."""
    pending, feed.pending_reports = feed.pending_reports, []
    step = (pending[-1].tick - pending[0].tick) // (_MAX_PENDING_REPORTS // 2) + 1
    for reports in pending:
        if feed.pending_reports and feed.pending_reports[-1].tick // step == reports.tick // step:
            _merge(feed.pending_reports[-1], reports, pause)
        else:
            feed.pending_reports.append(reports)


def start_of_loss(path: PathRules, source: str, feed: FeedState, unread_since: datetime) -> datetime:
    """The earliest event time of an outcome that reached Kafka after `unread_since`.

    Any outcome may be up to `grace` late. A source that reports in batches may also have sent everything that happened
    since its last report.
    """
    targets = [target for target in path.targets.values() if source in target.sources]
    if any(source in target.silent for target in targets):
        unread_since = min(unread_since, feed.heard or LONG_AGO)
    return unread_since - max([target.grace for target in targets], default=timedelta(0))


def enqueue_declaration(feed: FeedState, declared: CoverageDeclaration) -> None:
    """Add a pending vouch or outage, replacing a copy of it that was recorded later.

    At the same tick a vouch is applied first, because only a vouch that is recorded later cancels an outage.
    """
    feed.pending_declarations = [one for one in feed.pending_declarations if one.digest != declared.digest]
    insort(feed.pending_declarations, declared, key=_order)
    if declared.recorded and not declared.is_outage:
        _join_loaded_vouch(feed, declared)


def _order(declared: CoverageDeclaration) -> tuple[int, int, bool]:
    return declared.tick, declared.recorded or declared.tick, declared.is_outage


def _join_loaded_vouch(feed: FeedState, vouch: CoverageDeclaration) -> None:
    """Make one of a load's consecutive vouches, which may be very many, unless that could cancel an outage."""
    pending = feed.pending_declarations
    if not (at := pending.index(vouch)) or (before := pending[at - 1]).is_outage or not before.recorded:
        return
    outages = [*feed.coverage.outages, *feed.coverage.losses, *(one.span for one in pending if one.is_outage)]
    span, *apart = union([before.span, vouch.span])
    is_clear = not any(outage.start <= span.end and span.start <= outage.end for outage in outages)
    if before.tick == vouch.tick and is_clear and not apart:
        pending[at - 1 : at + 1] = [replace(before, span=span)]


def note_renewal(path: PathRules, source: str, feed: FeedState, message: SourceProgress | CoverageDeclaration) -> None:
    """Note the span for which a loaded heartbeat, or an operator's vouch, renews the coverage."""
    if type(message) is CoverageDeclaration:
        if not message.is_outage and (message.recorded or message.by_operator):
            renewals.add(feed.renewals, message.tick, message.span)
    elif type(message) is SourceProgress and message.is_loaded:
        pause = max((allowed for _, _, allowed in silent_windows(path, source)), default=0)
        renewals.add(feed.renewals, message.tick, Span(message.runs[0].start - pause, message.runs[-1].end))


def apply_renewals(path: PathRules, source: str, feed: FeedState, tick: int, *, has_loads: bool) -> None:
    """Apply those that the clock has reached, and queue the mature labels that may have waited for them."""
    for one in feed.renewals:
        if not one.is_applied and one.tick <= tick:
            one.is_applied = True
            if has_loads and feed.first_tick < one.tick:
                feed.revisits += _revisits_within(path, source, Span(one.spans[0].start, one.spans[-1].end), tick)


def _revisits_within(path: PathRules, source: str, span: Span, tick: int) -> Iterator[Revisit]:
    for name, window, _ in sorted(silent_windows(path, source)):
        yield Revisit(mature_queue(path.name, name), span.start, min(span.end + window, tick // 2))


def next_tick(feed: FeedState) -> int:
    """The tick at which the next pending report or declaration is to be applied."""
    tick = feed.pending_reports[0].tick if feed.pending_reports else ticks.NEVER
    return min(tick, feed.pending_declarations[0].tick) if feed.pending_declarations else tick


def apply_pending(path: PathRules, source: str, feed: FeedState, tick: int, pause: int) -> bool:
    """Apply the reports and declarations that the clock has reached, and queue the mature labels that they affect.

    Return whether the coverage of earlier times may have changed.
    """
    coverage, heard = feed.coverage, ticks.micros(feed.heard) if feed.heard else None
    reports = feed.pending_reports[: bisect_left(feed.pending_reports, tick + 1, key=_TICK)]
    declared = feed.pending_declarations[: bisect_left(feed.pending_declarations, tick + 1, key=_TICK)]
    del feed.pending_reports[: len(reports)], feed.pending_declarations[: len(declared)]
    runs = [run for one in reports for run in one.runs or [_point(one.up_to)]]
    runs = [run for run in runs if not contains(coverage.runs, run.start, run.end)]
    # Most reports only extend the coverage forward, which changes no mature label.
    routine = (
        not declared and not coverage.is_crowded(len(runs)) and all(heard is None or r.start >= heard for r in runs)
    )
    windows = [] if routine or heard is None else sorted(silent_windows(path, source))
    before = [coverage.covered(allowed) for _, _, allowed in windows]
    for run in runs:
        add_run(coverage.runs, run, pause)
    losses = set(coverage.losses)
    for one in declared:
        if one.is_outage:
            (coverage.losses if one.by_operator else coverage.outages).append(one.span)
            feed.outage_ticks.append((one.span, one.recorded or one.tick))
        else:
            _vouch(feed, one)
    for loss in sorted(losses.symmetric_difference(coverage.losses)):
        feed.revisits += _revisits_for_loss(path, source, loss)
    coverage.compact(pause)
    if declared:
        standing = {*coverage.outages, *coverage.losses}
        feed.outage_ticks = [one for one in feed.outage_ticks if one[0] in standing]
    feed.heard = max(filter(None, [feed.heard, *(one.up_to for one in reports)]), default=None)
    for (name, window, allowed), was in zip(windows, before, strict=True):
        assert heard is not None
        mature_until = min(heard, tick // 2 - path.targets[name].grace // ticks.MICROSECOND)
        for ends in union(_window_ends_touched(was, coverage.covered(allowed), declared, window)):
            if ends.start <= mature_until:
                feed.revisits.append(Revisit(mature_queue(path.name, name), ends.start, min(ends.end, mature_until)))
    return not routine


def _vouch(feed: FeedState, vouch: CoverageDeclaration) -> None:
    """A loaded vouch may be older than an outage that is already known, and then leaves that standing."""
    coverage, outages, losses = feed.coverage, feed.coverage.outages, feed.coverage.losses
    coverage.vouch(vouch.span, by_operator=vouch.by_operator)
    if vouch.recorded:
        recorded = dict(sorted(feed.outage_ticks))
        unknown = ticks.BEGINNING if vouch.by_operator else ticks.NEVER
        for before, left in ((outages, coverage.outages), (losses, coverage.losses)):
            left += [one for one in before if one not in left and recorded.get(one, unknown) >= vouch.recorded]


def _revisits_for_loss(path: PathRules, source: str, loss: Span) -> Iterator[Revisit]:
    """A loss of input affects every target of the source, whether or not it reads the source's silence."""
    for name, window in sorted({item for windows in path.window_versions for item in windows.items()}):
        if source in path.targets[name].sources:
            yield Revisit(mature_queue(path.name, name), loss.start, loss.end + window // ticks.MICROSECOND)


def _window_ends_touched(
    was: list[Span], now: list[Span], declared: list[CoverageDeclaration], window: int
) -> Iterator[Span]:
    """Yield the ranges of `window_end` in which `feed_outage` may have opened or closed, or needs another vouch."""
    gained = difference(now, was)
    changed = difference(was, now) + [one.span for one in declared if one.is_outage]
    for span in changed + gained if declared else changed:
        yield Span(span.start, span.end + window)
    # A backfill adds coverage bit by bit, so look only at the windows that are now wholly covered.
    for span in [] if declared else gained:
        whole = now[bisect_left(now, span.end, key=attrgetter("end"))]
        start, end = max(span.start, whole.start + window), min(span.end + window, whole.end)
        if start <= end:
            yield Span(start, end)


def merge_renamed(feed: FeedState, former: FeedState, pause: int) -> None:
    """Add to a feed what was known of its source under an earlier name."""
    former.coverage.shorten_pause(pause)
    for run in former.coverage.runs:
        add_run(feed.coverage.runs, run, pause)
    feed.coverage.coarse_runs += former.coverage.coarse_runs
    feed.coverage.vouched = union(feed.coverage.vouched + former.coverage.vouched)
    feed.coverage.outages += former.coverage.outages
    feed.coverage.losses += former.coverage.losses
    feed.outage_ticks += former.outage_ticks
    feed.renewals += former.renewals
    feed.first_tick = min((one.first_tick for one in (feed, former) if one.latest), default=ticks.BEGINNING)
    feed.heard = max(filter(None, (feed.heard, former.heard)), default=None)
    feed.latest = max(filter(None, (feed.latest, former.latest)), default=None)
    for one in former.pending_reports:
        enqueue_reports(feed, SourceProgress(one.tick, "", "", one.up_to, one.first_tick, one.runs), pause)
    for declared in former.pending_declarations:
        enqueue_declaration(feed, declared)


def adopt(feed: FeedState, pause: int) -> None:
    """Apply a changed `max_pause`. A feed of state format 1 has no coverage, so its last report is added as a run."""
    feed.coverage.shorten_pause(pause)
    if feed.heard:
        add_run(feed.coverage.runs, _point(feed.heard), pause)


def _point(time: datetime) -> Run:
    return Run(ticks.micros(time), ticks.micros(time))
